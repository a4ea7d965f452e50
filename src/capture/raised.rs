//! Queue errors that the driver has raised, and that the runtime has not called back for yet.

use rocr_debug_snapshot::Incident;

use super::QueueIndices;
use crate::agent::Agent;
use crate::driver::{DriverQueue, queues};
use crate::sys::process_memory;

/// `kfd_context_save_area_header.err_payload_addr`
const ERROR_WORD_POINTER: u64 = 24;

/// The status for each of KFD's exception codes, in the order in which the runtime tries them
/// (ROCr `amd_aql_queue.cpp: ExceptionHandler`). It leaves a page fault to the system event.
const STATUSES: [(u32, Option<u32>); 13] = [
    (1, Some(0x1016)),
    (2, Some(0x1016)),
    (3, Some(0x1016)),
    (4, Some(42)),
    (5, None),
    (6, Some(41)),
    (16, Some(0x100d)),
    (17, Some(0x1003)),
    (18, Some(0x1010)),
    (20, Some(0x1009)),
    (21, Some(0x1001)),
    (22, Some(0x100f)),
    (23, Some(0x1009)),
];

/// An incident for each such queue.
pub fn raised_errors(agent: &Agent) -> Vec<Incident> {
    let incident = |queue: &DriverQueue| {
        let word = process_memory::value(queue.save_area + ERROR_WORD_POINTER)?;
        let raised: i64 = process_memory::value(word)?;
        // The runtime writes a negative value to end its handler.
        let is_raised = |code: u32| raised > 0 && raised >> (code - 1) & 1 != 0;
        let status = STATUSES.iter().find(|(code, _)| is_raised(*code))?.1?;
        Some(Incident::QueueError {
            queue: QueueIndices::read(queue)?.id,
            status,
            message: agent.runtime.status_text(status)?,
        })
    };
    queues::all().iter().filter_map(incident).collect()
}
