//! Finds the runtime's host copy of a loaded code object.
//!
//! `hsa_ven_amd_loader_query_host_address` would tell, but it walks every executable there has
//! ever been, without their locks, and so can crash beside a load on another thread. The object's
//! handle leads there too, through private layouts, so each step must show values that are known.

use zerocopy::IntoBytes;

use super::LoadedObject;
use crate::sys::process_memory;

/// More than any of the three objects has before the words that are sought.
const WORDS: usize = 16;

/// The address of the copy, which has the loaded range's size. On an APU there may be none.
pub fn host_copy(loaded: &LoadedObject) -> Option<u64> {
    let (file, range) = (
        (loaded.storage_base, loaded.storage_size),
        (loaded.load_base, loaded.load_size),
    );
    // ROCr `executable.hpp: LoadedCodeObjectImpl`: the file, and a vector of one segment.
    let segments = find(loaded.handle, |&[base, size, first, end]| {
        ((base, size) == file && end.wrapping_sub(first) == 8).then_some(first)
    })?;
    // `Segment`: its memory, its size and its ELF address.
    let start = loaded.load_base.wrapping_sub(loaded.load_delta);
    let memory = find(
        process_memory::value(segments)?,
        |&[memory, size, address]| ((size, address) == (loaded.load_size, start)).then_some(memory),
    )?;
    // `amd_loader_context.cpp: RegionMemory`
    find(memory, |&[base, copy, size]| {
        ((base, size) == range && copy != 0).then_some(copy)
    })
}

fn find<const N: usize>(object: u64, pick: impl Fn(&[u64; N]) -> Option<u64>) -> Option<u64> {
    let mut words = [0u64; WORDS];
    let count = process_memory::read(object, words.as_mut_bytes()) / size_of::<u64>();
    words[..count].array_windows().find_map(pick)
}
