//! The kind of an incident, its GPU, and what the runtime said of it.

use rocr_debug_snapshot::{Incident, Snapshot};

use crate::model::{GpuName, Kind};
use crate::wave::{Reasons, Wave};

// `hsa_status_t` values that a queue's callback is given (ROCr `amd_aql_queue.cpp: ExceptionHandler`).
const MEMORY_APERTURE_VIOLATION: u32 = 41;
const ILLEGAL_INSTRUCTION: u32 = 42;
const MEMORY_FAULT: u32 = 43;
const EXCEPTION: u32 = 0x1016;

pub fn kind(snapshot: &Snapshot, waves: &[Wave]) -> Kind {
    match snapshot.incident {
        Incident::MemoryFault { .. } => Kind::MemoryFault,
        Incident::QueueError { status, queue, .. } => match status {
            MEMORY_APERTURE_VIOLATION | MEMORY_FAULT => Kind::MemoryFault,
            ILLEGAL_INSTRUCTION => Kind::IllegalInstruction,
            EXCEPTION => {
                let reasons = reasons(snapshot, waves, Some(queue));
                let alu =
                    reasons.intersects(Reasons::ALU) && !reasons.intersects(Reasons::ASSERT_TRAP);
                if alu { Kind::AluException } else { Kind::Trap }
            }
            _ => Kind::QueueError,
        },
        Incident::HardwareException { .. } => Kind::HardwareException,
        Incident::Abort => {
            let kinds = [
                (Reasons::MEMORY, Kind::MemoryFault),
                (Reasons::ILLEGAL_INSTRUCTION, Kind::IllegalInstruction),
                (Reasons::ASSERT_TRAP, Kind::Trap),
                (Reasons::ALU, Kind::AluException),
                (Reasons::ANY_TRAP, Kind::Trap),
            ];
            let reasons = reasons(snapshot, waves, None);
            kinds
                .iter()
                .find(|(some, _)| reasons.intersects(*some))
                .map_or(Kind::Unknown, |pair| pair.1)
        }
        Incident::Breakpoint => Kind::Trap,
        Incident::BadAccess(_) => Kind::BadAccess,
        Incident::Hang { .. } => Kind::Hang,
        Incident::Requested => Kind::Requested,
    }
}

/// Every reason for which a wave stopped, on one queue or on any.
fn reasons(snapshot: &Snapshot, waves: &[Wave], queue: Option<u64>) -> Reasons {
    let on_queue = |wave: &&Wave| {
        queue
            .zip(wave.queue_in(snapshot))
            .is_none_or(|(id, queue)| queue.id == id)
    };
    waves
        .iter()
        .filter(on_queue)
        .fold(Reasons::default(), |all, wave| all.union(wave.reasons))
}

pub fn gpu(snapshot: &Snapshot, waves: &[Wave]) -> Option<GpuName> {
    let named = match snapshot.incident {
        Incident::MemoryFault { gpu, .. } | Incident::HardwareException { gpu, .. } => gpu,
        Incident::QueueError { queue, .. } => snapshot
            .queues
            .iter()
            .find(|other| other.id == queue)
            .and_then(|queue| queue.gpu),
        Incident::BadAccess(_) => snapshot.queues.first().and_then(|queue| queue.gpu),
        _ => None,
    };
    let index =
        named.or_else(|| Some(waves.iter().find(|wave| !wave.reasons.is_empty())?.gpu as u32))?;
    let gpu = snapshot.gpus.get(index as usize)?;
    Some(GpuName {
        index,
        node: gpu.node,
        isa: gpu.isa.clone(),
        pci: (snapshot.platform.as_ref())
            .and_then(|it| Some(it.gpus.get(index as usize)?.pci.clone())),
    })
}

pub fn message(incident: &Incident) -> Option<String> {
    match incident {
        Incident::QueueError { message, .. } if !message.is_empty() => Some(message.clone()),
        Incident::QueueError { status, .. } => Some(format!("HSA status {status:#x}")),
        Incident::HardwareException { cause, .. } => Some(
            match cause & 3 {
                1 => "the GPU hung and was reset",
                2 | 3 => "an uncorrectable ECC error",
                _ => "the GPU was reset",
            }
            .to_owned(),
        ),
        _ => None,
    }
}
