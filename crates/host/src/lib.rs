//! What the agent and `rocr-debug` both know of the host: the driver's ioctls, parameters and topology, the
//! runtime's list of tools, and how one asks the other for a dump.

pub mod dump_request;
pub mod ioctl;
pub mod module;
pub mod tool_list;
pub mod topology;
