//! Answers the diagnosis's questions from the live process.

use std::sync::Arc;

use rocr_debug_snapshot::target::{SharedBytes, Target};
use rocr_debug_snapshot::{CodeObject, HostMapping, Missing};

use crate::ledger::code_objects::Entry;
use crate::sys::{allocator, maps, process_memory};

/// This process, with the code objects that it had when the GPUs were stopped, in order of id.
pub struct LiveProcess(pub(super) Vec<Arc<Entry>>);

impl LiveProcess {
    pub(super) fn code_objects(&self) -> Result<Vec<CodeObject>, Missing> {
        allocator::collect(self.0.iter().map(|entry| entry.object.clone()))
            .map_err(|why| Missing::new("code objects", why.to_string()))
    }

    /// The code object with this id.
    pub fn entry(&self, id: u64) -> Result<&Entry, String> {
        let index = self.0.binary_search_by_key(&id, |entry| entry.object.id);
        Ok(&self.0[index.map_err(|_| "it is not loaded")?])
    }
}

impl Target for LiveProcess {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        process_memory::read(address, buffer)
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        let file = self.entry(object.id)?.storage.read_all()?;
        Ok(Arc::new(
            allocator::copy(&file).map_err(|why| why.to_string())?,
        ))
    }
}

/// The mappings that the host can read, which tell ordinary host memory from a wild address.
pub(super) fn host_mappings() -> Result<Vec<HostMapping>, Missing> {
    let lacking = |why| Missing::new("host mappings", why);
    let all = maps::read().map_err(|error| lacking(format!("{}: {error}", maps::PATH)))?;
    let readable = all.filter(|it| it.is_readable).map(|it| HostMapping {
        start: it.range.start,
        end: it.range.end,
        name: it.name.to_string_lossy().into_owned(),
    });
    allocator::collect(readable).map_err(|why| lacking(why.to_string()))
}
