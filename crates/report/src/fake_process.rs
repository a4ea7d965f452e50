//! A stand-in for a process, for unit tests.

use rocr_debug_snapshot::CodeObject;
use rocr_debug_snapshot::target::{SharedBytes, Target};

/// A process with a few pieces of memory, and no code object.
#[derive(Default)]
pub struct FakeProcess {
    pub memory: Vec<(u64, Vec<u8>)>,
}

impl FakeProcess {
    /// Adds 64-bit words at an address.
    pub fn with(mut self, address: u64, words: &[u64]) -> Self {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        self.memory.push((address, bytes.collect()));
        self
    }
}

impl Target for FakeProcess {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut pieces = self.memory.iter();
        let rest =
            pieces.find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..));
        let rest = rest.unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    }

    fn code_object_bytes(&self, _: &CodeObject) -> Result<SharedBytes, String> {
        Err("there is none".into())
    }
}
