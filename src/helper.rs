//! The helper process, which turns a snapshot into a report.
//!
//! That needs much memory, opens a disassembler with `dlopen`, and maps files that may change.
//! In the program's own process each of those could hang or end it. So the agent's library is also
//! run as a program, once for each report, and is told what to write over a socket.

mod breakpoints;
mod checks;
mod client;
mod launcher;
mod protocol;
mod questions;
mod report_writer;
mod server;

pub use checks::{Checks, Launched};
pub use client::Helper;
pub use launcher::Launcher;
pub use protocol::{Resumption, Summary, Task};
pub use server::serve;
