//! The row for a bug report to AMD, and the rows that say when one is due.

use crate::model::{CauseKind, Kind, Report};
use crate::render::text::page::Page;

/// `GPU 0 (gfx942, 0000:c1:00.0)`. Its number differs with each variable that hides GPUs.
pub(super) fn gpu(report: &Report, index: u32, isa: &str) -> String {
    match report
        .platform
        .as_ref()
        .and_then(|it| it.gpus.get(index as usize))
    {
        Some(card) => format!("GPU {index} ({isa}, {})", card.pci),
        None => format!("GPU {index} ({isa})"),
    }
}

/// Whose bug it is, where that may not be the program's.
pub(super) fn blame(report: &Report, page: &mut Page) {
    let is_ecc = report.message.as_ref().is_some_and(|it| it.contains("ECC"));
    let text = match (report.kind, report.cause.as_ref().map(|it| it.kind)) {
        (Kind::HardwareException, _) if is_ecc => {
            "the GPU's memory, not the program; see dmesg, and tell whoever runs the machine"
        }
        (Kind::HardwareException, _) => {
            "not known: what hung the GPU may belong to another process; dmesg says more"
        }
        (_, Some(CauseKind::LostMapping)) => {
            "the driver or the firmware, not the program; send AMD this report and dmesg"
        }
        (_, Some(CauseKind::MisplacedBase)) => {
            "either a negative index into a member array, or the compiler (LLVM 153001); if the index is right, use LLVM 22 or later, or -O0"
        }
        _ => return,
    };
    page.row("blame", text);
}

pub(super) fn write(report: &Report, page: &mut Page) {
    let Some(platform) = &report.platform else {
        return;
    };
    let index = (report.gpu.as_ref().map(|gpu| gpu.index))
        .or_else(|| report.dispatch.as_ref()?.gpu)
        .or_else(|| report.hang.as_ref()?.findings.first()?.gpu)
        .or((platform.gpus.len() == 1).then_some(0));
    let card = index.and_then(|index| platform.gpus.get(index as usize));
    let named =
        |name: &str, version: &Option<String>| Some(format!("{name} {}", version.as_ref()?));
    let parts = [
        card.map(|card| match &card.runs_as {
            Some(other) => format!("{} run as {other} at {}", card.isa, card.pci),
            None => format!("{} at {}", card.isa, card.pci),
        }),
        platform
            .xnack
            .map(|on| format!("XNACK {}", if on { "on" } else { "off" })),
        (!platform.cwsr).then(|| "CWSR off".to_owned()),
        Some(format!("Linux {}", platform.linux)),
        named("amdgpu", &platform.amdgpu).or_else(|| named("KFD", &platform.kfd)),
        card.map(|card| format!("firmware {}", card.firmware)),
        named("ROCr", &platform.rocr),
        named("HIP", &platform.hip),
        Some(format!("agent {}", platform.agent)),
    ];
    page.row(
        "system",
        parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
    );
}
