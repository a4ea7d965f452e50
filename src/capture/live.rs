//! Answers diagnosis's questions from the live process.

use std::sync::Arc;

use rocr_debug_report::snapshot::CodeObject;
use rocr_debug_report::target::{SharedBytes, Target};

use crate::agent::Agent;
use crate::code_objects::Entry;

/// This process, with the code objects that it had when the GPUs were stopped.
pub struct LiveProcess<'a> {
    agent: &'a Agent,
    /// In order of their ids.
    entries: Vec<Arc<Entry>>,
}

impl<'a> LiveProcess<'a> {
    pub(super) fn new(agent: &'a Agent) -> Self {
        Self {
            agent,
            entries: agent.code_objects.all(),
        }
    }

    pub(super) fn code_objects(&self) -> Vec<CodeObject> {
        self.entries
            .iter()
            .map(|entry| entry.object.clone())
            .collect()
    }
}

impl Target for LiveProcess<'_> {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.agent.memory.read(address, buffer)
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        let index = self
            .entries
            .binary_search_by_key(&object.id, |entry| entry.object.id);
        self.entries[index.map_err(|_| "it is not loaded")?].bytes(self.agent)
    }
}
