//! The node of PyTorch's backward pass that made a launch.

use rocr_debug_snapshot::{HostEvent, Snapshot};

use crate::elf::demangle;
use crate::process_memory::ProcessMemory;

const MAX_NAME_BYTES: u64 = 512;

/// Such as `AddBackward0`. A node that is written in Python is named by the stack instead.
pub fn node(launched: &HostEvent, snapshot: &Snapshot, memory: &ProcessMemory) -> Option<String> {
    let mut nodes = snapshot.autograd_nodes.iter();
    let &(_, address) = nodes.rfind(|(span, _)| span.made(launched))?;
    let byte = |offset| memory.read(address.wrapping_add(offset), 1)?.pop();
    let bytes: Vec<_> = (0..MAX_NAME_BYTES)
        .map_while(byte)
        .take_while(|&it| it != 0)
        .collect();
    // GCC puts a star before the name of a type that is local to its file.
    let mangled = str::from_utf8(&bytes).ok()?.trim_start_matches('*');
    let symbol = demangle(&format!("_ZTS{mangled}"));
    let name = symbol.strip_prefix("typeinfo name for ")?;
    let name = (name.replace("torch::autograd::generated::", "")).replace("torch::autograd::", "");
    (name != "PyNode").then_some(name)
}
