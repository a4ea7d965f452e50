//! Finds the runtime's trap handler, for which the driver has no getter.
//!
//! An `hsa_agent_t` points to the runtime's `GpuAgent`, where the handler's address, its size and
//! the old path's TMA are three adjacent words (ROCr `amd_gpu_agent.h: trap_code_buf_`). That
//! layout is private, so only a single, fully plausible candidate counts.

use rocr_debug_snapshot::RuntimeHandler;
use rocr_debug_snapshot::isa::{ISAS, Isa};
use zerocopy::IntoBytes;

use crate::hsa::Gpu;
use crate::sys::process_memory;

const PAGE: u64 = 4096;
/// More than a `GpuAgent` has before those words in any known release.
const WORDS_TO_SCAN: usize = 256;
const LARGEST_HANDLER: u64 = 16 * PAGE;

/// Why the scan failed.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum NotFound {
    /// The runtime has none for this GPU, or keeps it elsewhere.
    #[error("the runtime's own trap handler, which the agent's must call, was not found")]
    Nothing,
    /// It cannot be told which is meant.
    #[error("the runtime's own trap handler, which the agent's must call, has several candidates")]
    Several,
}

/// Scans the object behind a GPU's handle, up to the next of `all`.
pub fn find(gpu: &Gpu, all: &[Gpu]) -> Result<RuntimeHandler, NotFound> {
    let start = gpu.agent.handle;
    let distances = all
        .iter()
        .filter_map(|other| other.agent.handle.checked_sub(start));
    let size = distances
        .filter(|&distance| distance > 0)
        .min()
        .unwrap_or(u64::MAX);
    match scan(gpu, size) {
        // After a restart, the remains of an earlier `GpuAgent` can lie just past this one. The
        // word before a block of glibc's heap is its size.
        Err(NotFound::Several) => {
            let block: u64 = process_memory::value(start.wrapping_sub(8)).unwrap_or(0);
            scan(gpu, size.min(block)).map_err(|_| NotFound::Several)
        }
        outcome => outcome,
    }
}

fn scan(gpu: &Gpu, size: u64) -> Result<RuntimeHandler, NotFound> {
    let mut words = [0u64; WORDS_TO_SCAN];
    let readable = process_memory::read(gpu.agent.handle, words.as_mut_bytes()).min(size as usize);
    let mut candidates = words[..readable / size_of::<u64>()]
        .windows(3)
        .map(|words| RuntimeHandler {
            address: words[0],
            size: words[1],
            tma: words[2],
        })
        .filter(|candidate| is_handler(candidate, Isa::named(&gpu.isa)));
    match (candidates.next(), candidates.next()) {
        (Some(handler), None) => Ok(handler),
        (None, _) => Err(NotFound::Nothing),
        _ => Err(NotFound::Several),
    }
}

/// Every handler ends with `s_rfe_b64 ttmp[0:1]`. A GPU that only `--trap-handlers` knows may
/// encode that as any known one does.
fn is_handler(candidate: &RuntimeHandler, isa: Option<&Isa>) -> bool {
    let RuntimeHandler { address, size, tma } = *candidate;
    let encodings = isa.map_or(ISAS, std::slice::from_ref);
    let is_return = |word: &[u8; 4]| {
        encodings
            .iter()
            .any(|isa| isa.traps.return_instruction.to_le_bytes() == *word)
    };
    [address, size, tma].iter().all(|word| word % PAGE == 0)
        && (PAGE..=LARGEST_HANDLER).contains(&size)
        && matches!(process_memory::region(address, size as usize), Ok(Some(code)) if code.bytes.as_chunks().0.iter().any(is_return))
}
