//! Stacks as their reader thinks of them: which frames are the user's, and what to call them.
//!
//! [`mark_libraries`] sets [`Frame::library`](crate::model::Frame::library), and all else goes by that.

mod known;
mod libraries;
mod names;
mod openmp;
mod outline;
mod pytorch;
#[cfg(test)]
mod tests;

pub(crate) use known::HIP_HEADERS;
pub(crate) use libraries::kernel_library;
pub use libraries::{mark_launchers_own, mark_libraries, mark_report};
pub(crate) use names::{is_closure, is_openmp_region, without_template_arguments};
pub use names::{position, short_name};
pub(crate) use outline::call_sites;
pub use outline::{Outline, Step, leading_frame};
pub use pytorch::{autograd_node, operation};
