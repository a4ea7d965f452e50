//! The KFD driver: its ioctls, its debug session, its topology, and the queues made through it.

pub mod copy_queues;
mod kfd;
pub mod queues;
mod session;
pub mod topology;

pub use kfd::{DriverError, Kfd, Pause, WaveState};
pub use queues::DriverQueue;
pub use session::{QueueEvent, Session, SessionState, Suspension};
