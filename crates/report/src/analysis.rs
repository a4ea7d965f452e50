//! Builds the report: the kind of incident, the diagnosis, then the waves.

mod groups;
mod listing;
mod trap_entries;

use rocr_debug_snapshot::Incident;

use crate::model::{GpuName, Kind, Report, SCHEMA_VERSION};
use crate::wave::Reasons;
use crate::{Context, View, diagnosis};

// `hsa_status_t` values that a queue's callback is given (ROCr `amd_aql_queue.cpp: ExceptionHandler`).
const MEMORY_APERTURE_VIOLATION: u32 = 41;
const ILLEGAL_INSTRUCTION: u32 = 42;
const MEMORY_FAULT: u32 = 43;
const EXCEPTION: u32 = 0x1016;

impl Context<'_> {
    /// Works out the report. It does not fail: what cannot be learned is listed in it.
    pub fn analyse(&self, view: &View) -> Report {
        let snapshot = self.snapshot();
        let mut report = Report {
            schema_version: SCHEMA_VERSION,
            kind: self.kind(),
            process: snapshot.process.clone(),
            time_ms: Some(snapshot.unix_time_ns / 1_000_000).filter(|&time| time != 0),
            message: message(&snapshot.incident),
            gpu: self.incident_gpu(),
            wave_count: self.waves().len() as u64,
            ..Report::default()
        };
        (report.trap_records, report.trap_records_dropped) = trap_entries::collect(self);
        diagnosis::diagnose(self, &mut report);
        report.wave_groups = groups::collect(self, &report, view);
        report.missing = self.all_missing();
        report
    }

    fn kind(&self) -> Kind {
        match self.snapshot().incident {
            Incident::MemoryFault { .. } => Kind::MemoryFault,
            Incident::QueueError { status, queue, .. } => match status {
                MEMORY_APERTURE_VIOLATION | MEMORY_FAULT => Kind::MemoryFault,
                ILLEGAL_INSTRUCTION => Kind::IllegalInstruction,
                EXCEPTION => {
                    let reasons = self.reasons(Some(queue));
                    let alu = reasons.intersects(Reasons::ALU)
                        && !reasons.intersects(Reasons::ASSERT_TRAP);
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
                let reasons = self.reasons(None);
                kinds
                    .iter()
                    .find(|(some, _)| reasons.intersects(*some))
                    .map_or(Kind::Unknown, |pair| pair.1)
            }
            Incident::Breakpoint => Kind::Trap,
            Incident::Hang { .. } => Kind::Hang,
            Incident::Requested => Kind::Requested,
        }
    }

    /// Every reason for which a wave stopped, on one queue or on any.
    fn reasons(&self, queue: Option<u64>) -> Reasons {
        let on_queue = |wave: &&_| {
            queue
                .zip(self.queue(wave))
                .is_none_or(|(id, queue)| queue.id == id)
        };
        self.waves()
            .iter()
            .filter(on_queue)
            .fold(Reasons::default(), |all, wave| all.with(wave.reasons))
    }

    fn incident_gpu(&self) -> Option<GpuName> {
        let snapshot = self.snapshot();
        let named = match snapshot.incident {
            Incident::MemoryFault { gpu, .. } | Incident::HardwareException { gpu, .. } => gpu,
            Incident::QueueError { queue, .. } => snapshot
                .queues
                .iter()
                .find(|other| other.id == queue)
                .and_then(|queue| queue.gpu),
            _ => None,
        };
        let index = named.or_else(|| {
            Some(
                self.waves()
                    .iter()
                    .find(|wave| !wave.reasons.is_empty())?
                    .gpu as u32,
            )
        })?;
        let gpu = snapshot.gpus.get(index as usize)?;
        Some(GpuName {
            index,
            node: gpu.node,
            isa: gpu.isa.clone(),
        })
    }
}

fn message(incident: &Incident) -> Option<String> {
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
