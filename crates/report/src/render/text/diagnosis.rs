//! The headline and the rows of the diagnosis.

mod arguments;
mod copy;
mod hang;
mod launch;
mod platform;
mod why;

use super::page::{Page, counted, shortened};
use super::stack;
use crate::missing::MissingLog;
use crate::model::{Access, Buffer, CauseKind, Confidence, Culprit, Kind, Report};
use crate::stacks::short_name;
use crate::units::bytes;

const MAX_CANDIDATE_LINES: usize = 3;

/// Writes the headline and the rows.
pub(super) fn write(report: &Report, failures: &MissingLog, page: &mut Page) {
    if !page.part(failures, "the text of the diagnosis", |page| {
        findings(report, page)
    }) {
        page.headline("GPU report");
    }
    page.part(failures, "the text of the launch", |page| {
        launch::write(report, page);
        platform::write(report, page);
    });
}

fn findings(report: &Report, page: &mut Page) {
    page.headline(headline(report));
    platform::blame(report, page);
    if let Some(copy) = &report.copy {
        copy::write(
            if copy.source.is_some() {
                "copy"
            } else {
                "fill"
            },
            copy,
            page,
        );
    } else if launch::comes_first(report) {
        report.dispatch.iter().for_each(|it| launch::site(it, page));
    }
    if let Some(message) = report
        .message
        .as_ref()
        .filter(|_| matches!(report.kind, Kind::QueueError | Kind::Unrecognised(_)))
    {
        page.row("error", message);
    }
    match (&report.hang, &report.culprit) {
        (Some(state), _) => hang::write(state, page),
        (None, Some(culprit)) => {
            // The inside of the runtime's copy kernel tells its user nothing.
            if report.copy.is_none() {
                place(culprit, page);
                thread(culprit, page);
            }
            address(report, culprit, page);
            report
                .cause
                .iter()
                .for_each(|cause| why::write(cause, page));
        }
        (None, None) => {}
    }
}

fn headline(report: &Report) -> String {
    let culprit = report.culprit.as_ref();
    let what = match report.kind {
        Kind::MemoryFault => format!("GPU memory fault{}", fault_summary(report)),
        Kind::BadAccess => format!("GPU bad access{}", fault_summary(report)),
        Kind::Trap if culprit.is_some_and(is_assertion) => "GPU trap: failed assertion".to_owned(),
        Kind::Trap => "GPU trap".to_owned(),
        Kind::IllegalInstruction => "GPU illegal instruction".to_owned(),
        Kind::AluException => "GPU arithmetic exception".to_owned(),
        Kind::QueueError => "GPU queue error".to_owned(),
        Kind::Unknown => "GPU abort of unknown cause".to_owned(),
        Kind::HardwareException => format!(
            "GPU hardware exception: {}",
            report.message.as_deref().unwrap_or("cause unknown")
        ),
        Kind::Unrecognised(kind) => format!("GPU {kind}"),
        Kind::Hang | Kind::Requested => return hang::headline(report),
    };
    if report
        .cause
        .as_ref()
        .is_some_and(|it| it.kind == CauseKind::LostMapping)
    {
        return what;
    } else if let Some(copy) = &report.copy {
        return format!("{what} in {}", copy.what);
    }
    match culprit.and_then(|culprit| culprit.kernel.as_deref()) {
        Some(kernel) if culprit.is_some_and(|culprit| !culprit.candidate_kernels.is_empty()) => {
            format!("{what}, probably in {}", short_name(kernel))
        }
        Some(kernel) => format!("{what} in {}", short_name(kernel)),
        None if report.kind == Kind::MemoryFault
            && culprit.is_none_or(|culprit| culprit.wave.is_none()) =>
        {
            format!("{what}, by a kernel or a copy")
        }
        None => what,
    }
}

fn is_assertion(culprit: &Culprit) -> bool {
    culprit.frames.iter().any(|frame| {
        frame
            .function
            .as_deref()
            .is_some_and(|name| name.starts_with("__assert_fail"))
    })
}

fn fault_summary(report: &Report) -> String {
    let access = report.culprit.as_ref().and_then(|culprit| culprit.access);
    let (verb, to) = match access {
        Some(Access::Read) => ("read", "of"),
        Some(Access::Write) => ("write", "to"),
        Some(Access::Atomic) => ("atomic", "on"),
        Some(Access::Unrecognised(_)) | None => ("access", "to"),
    };
    let Some(cause) = &report.cause else {
        return access
            .map(|_| format!(": {verb} {to} a bad address"))
            .unwrap_or_default();
    };
    let whole = match &cause.allocation {
        Some(buffer) => match &buffer.name {
            Some(label) if buffer.kind == "declared" => format!("\"{label}\"").into(),
            Some(name) => shortened(name),
            None => format!("a {}", buffer.noun()).into(),
        },
        None if cause.candidates.is_empty() => "an array".into(),
        None => "a buffer".into(),
    };
    match cause.kind {
        CauseKind::UseAfterFree
            if cause
                .allocation
                .as_ref()
                .is_some_and(|it| it.kind == "code") =>
        {
            ": launch of an unloaded kernel".to_owned()
        }
        CauseKind::NullPointer => format!(": {verb} through a null pointer"),
        CauseKind::UseAfterFree if whole == "a tensor" => format!(": {verb} {to} a freed tensor"),
        CauseKind::UseAfterFree => format!(": {verb} {to} freed memory"),
        CauseKind::Overrun => format!(": {verb} past the end of {whole}"),
        CauseKind::Underrun => format!(": {verb} before the start of {whole}"),
        CauseKind::IndexWrap => format!(": {verb} at a 32-bit offset that wrapped"),
        CauseKind::HostMemory => format!(": {verb} {to} host memory"),
        CauseKind::OtherGpu => format!(": {verb} {to} another GPU's memory"),
        CauseKind::ReadOnly => format!(": {verb} {to} read-only memory"),
        CauseKind::StackOverflow => ": stack overflow".to_owned(),
        CauseKind::Wild => format!(": {verb} {to} a wild address"),
        CauseKind::Misaligned => ": misaligned atomic".to_owned(),
        CauseKind::BadCall => ": call through a bad pointer".to_owned(),
        CauseKind::LostMapping => format!(": a valid {verb} faulted, which is the platform's bug"),
        CauseKind::MisplacedBase => format!(": {verb} through an out-of-range base address"),
        CauseKind::FailedCheck => String::new(),
        CauseKind::Unrecognised(kind) => format!(": {kind}"),
    }
}

fn place(culprit: &Culprit, page: &mut Page) {
    if let Some(place) = stack::device_place(&culprit.frames) {
        page.row("at", place);
        let how = match (culprit.confidence, &culprit.evidence) {
            (Some(Confidence::Matched), Some(evidence)) => format!("   (matched: {evidence})"),
            (Some(Confidence::Computed), Some(evidence)) => format!("   (computed: {evidence})"),
            (Some(Confidence::Candidate), Some(evidence)) => format!("   (candidate: {evidence})"),
            (Some(Confidence::Unrecognised(level)), Some(evidence)) => {
                format!("   ({level}: {evidence})")
            }
            (Some(Confidence::Unrecognised(level)), None) => format!("   ({level})"),
            _ => String::new(),
        };
        culprit
            .instruction
            .iter()
            .for_each(|instruction| page.more(format!("{instruction}{how}")));
        stack::device_callers(&culprit.frames, page);
    } else if let Some(place) = stack::device_place(&culprit.stopped_at) {
        page.row("stopped", place);
        page.more("(where the wave stopped, which is past the faulting instruction)");
        stack::device_callers(&culprit.stopped_at, page);
    }
    for (index, access) in culprit
        .candidate_accesses
        .iter()
        .rev()
        .take(MAX_CANDIDATE_LINES)
        .rev()
        .enumerate()
    {
        let place = stack::leading_position(&access.frames).unwrap_or_default();
        page.row(
            if index == 0 { "maybe" } else { "" },
            format!("{place}   {}", access.instruction),
        );
    }
}

fn coordinates([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn thread(culprit: &Culprit, page: &mut Page) {
    let others = culprit
        .waves
        .filter(|&waves| waves > 1)
        .map(|waves| format!("; {waves} waves stopped alike"))
        .unwrap_or_default();
    let lanes = culprit
        .lanes
        .map(|lanes| format!("; {} of its wave", counted(lanes.into(), "lane")))
        .unwrap_or_default();
    match (
        culprit.thread.map(coordinates),
        culprit.block.map(coordinates),
    ) {
        (Some(thread), Some(block)) => page.row(
            "thread",
            format!("{thread} of block {block}{lanes}{others}"),
        ),
        (Some(thread), None) => page.row("thread", format!("{thread} of its block{lanes}{others}")),
        (None, Some(block)) => page.row("block", format!("{block}{lanes}{others}")),
        (None, None) => {}
    }
}

fn address(report: &Report, culprit: &Culprit, page: &mut Page) {
    let evidence = report
        .cause
        .as_ref()
        .map(|cause| format!(", {}", cause.evidence))
        .unwrap_or_default();
    match (culprit.address, culprit.page) {
        (Some(address), _) => page.row("address", format!("{address}{evidence}")),
        (None, Some(address)) => page.row("page", format!("{address}{evidence}")),
        (None, None) => report
            .cause
            .iter()
            .filter(|cause| cause.kind != CauseKind::FailedCheck)
            .for_each(|cause| page.row("cause", &cause.evidence)),
    }
    report
        .cause
        .iter()
        .filter_map(|cause| cause.allocation.as_ref())
        .for_each(|buffer| stacks(buffer, page));
    let candidates = report.cause.iter().flat_map(|cause| &cause.candidates);
    for buffer in candidates.take(MAX_CANDIDATE_LINES) {
        page.row(
            "maybe",
            format!(
                "the {} of {} at {}",
                buffer.noun(),
                bytes(buffer.size),
                buffer.address
            ),
        );
        stacks(buffer, page);
    }
}

fn stacks(buffer: &Buffer, page: &mut Page) {
    for (event, frames) in [
        ("allocated", &buffer.allocation_stack),
        ("freed", &buffer.free_stack),
    ] {
        if !frames.is_empty() {
            stack::host_row("", &format!("{event:9}  "), frames, page);
        }
    }
}
