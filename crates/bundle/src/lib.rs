//! Bundles of device code: the container, the attributes that say which image serves which GPU,
//! and (with the `build` feature) the clang build that makes the images.

mod attributes;
#[cfg(feature = "build")]
pub mod build;
mod container;
mod handlers;

pub use attributes::{Attributes, AttributesError, ImageAttributes};
pub use container::{ContainerError, MAX_IMAGES, pack, parse};
pub use handlers::{HandlerBundle, HandlerBundleError};
