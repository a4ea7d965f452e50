//! The KFD driver: its ioctls, its debug session, its topology, and the queues made through it.

mod abi;
mod imports;
mod kfd;
mod session;
pub mod topology;
pub mod watch;

pub use abi::{DeviceEntry, WaveStateHeader, exception};
pub use kfd::{DriverError, Kfd, Pause, WaveState};
pub use session::{QueueEvent, Session, SessionState, Suspension};
pub use watch::DriverQueue;
