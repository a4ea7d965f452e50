//! A GPU, as the runtime, the driver and the agent each know it.

use rocr_debug_host::topology::Node;

use crate::hsa::Gpu;
use crate::trap_handler::TrapHandler;

/// One of the runtime's GPUs.
pub struct Device {
    /// As the runtime describes it.
    pub gpu: Gpu,
    /// As the driver does.
    pub node: Node,
    /// Its real processor.
    pub isa: String,
    /// Its second-level trap handler.
    pub trap_handler: TrapHandler,
}
