//! The headline and the rows of a dump or a hang.

mod poll;

use super::launch::name;
use super::{coordinates, copy};
use crate::model::{Activity, Finding, Hang, Kind, Progress, Report, Signal};
use crate::render::text::page::{Page, counted};
use crate::render::text::stack;
use crate::units::duration;

/// No finding starts after this many lines.
const MAX_LINES: usize = 13;

pub(super) fn headline(report: &Report) -> String {
    let title = if report.kind == Kind::Hang {
        "GPU hang"
    } else {
        "GPU dump"
    };
    let Some(hang) = &report.hang else {
        return title.to_owned();
    };
    let advancing = hang
        .findings
        .iter()
        .find(|finding| finding.kind == Activity::Advancing);
    match (hang.state, hang.findings.first(), advancing) {
        (Progress::Idle, ..) => format!("{title}: idle, with no work in any queue"),
        (Progress::Stuck, Some(finding), _) => format!("{title}: stuck, {}", summary(finding)),
        (Progress::Slow, _, Some(finding)) => {
            format!("{title}: slow, not stuck, {}", summary(finding))
        }
        (Progress::Slow, ..) => format!("{title}: slow, not stuck"),
        (Progress::Unrecognised(state), ..) => format!("{title}: {state}"),
        _ => format!("{title}: progress unknown"),
    }
}

fn summary(finding: &Finding) -> String {
    let doing = match finding.kind {
        Activity::Halted => "halted by a trap or an exception",
        Activity::Spinning if finding.polls.is_empty() => "in an endless loop",
        Activity::Spinning => "spinning",
        Activity::Barrier => "waiting at a barrier",
        Activity::Signal => "waiting for a signal",
        Activity::Stalled => "standing still",
        Activity::Advancing => "advancing",
        Activity::Unknown => "pending",
        Activity::Unrecognised(activity) => &format!("({activity})"),
    };
    let kernel = finding
        .kernel
        .as_ref()
        .map(|_| format!(" in {}", name(&finding.kernel)))
        .unwrap_or_default();
    match finding.waves {
        0 if let Some(copy) = &finding.copy => format!("{} {doing}", copy.what),
        0 if finding.copy_engine => format!("a copy engine {doing}"),
        0 => format!("queue {} {doing}{kernel}", finding.queue),
        waves => format!("{} {doing}{kernel}", counted(waves, "wave")),
    }
}

pub(super) fn write(hang: &Hang, page: &mut Page) {
    let start = page.len();
    for (index, finding) in hang.findings.iter().enumerate() {
        if page.len() - start > MAX_LINES && !page.shows_whole_stacks() {
            page.more(format!(
                "and {}, which --json lists",
                counted((hang.findings.len() - index) as u64, "more finding")
            ));
            break;
        }
        write_finding(finding, page);
    }
    if let Some(interval) = hang.interval_ms.filter(|_| hang.state != Progress::Idle) {
        page.row("samples", format!("two, {interval} ms apart"));
    }
}

fn write_finding(finding: &Finding, page: &mut Page) {
    let label = match finding.kind {
        Activity::Halted => "halted",
        Activity::Spinning => "spin",
        Activity::Barrier => "barrier",
        Activity::Signal => "blocked",
        Activity::Stalled => "stalled",
        Activity::Advancing => "busy",
        Activity::Unknown => "pending",
        Activity::Unrecognised(_) => "other",
    };
    let block = finding
        .block
        .map(|block| format!(", the first in block {}", coordinates(block)))
        .unwrap_or_default();
    let queue = if finding.waves == 0 {
        String::new()
    } else {
        format!(", queue {}", finding.queue)
    };
    page.row(label, format!("{}{queue}{block}", summary(finding)));
    if let Some(place) = stack::device_place(&finding.frames) {
        page.more(place);
        stack::device_callers(&finding.frames, page);
    }
    finding.copy.iter().for_each(|it| copy::write("", it, page));
    let stands = matches!(finding.kind, Activity::Signal | Activity::Stalled);
    if finding.copy_engine && finding.copy.is_none() && stands {
        page.more("at a copy that is no longer remembered");
    }
    if let Some(stalled) = finding.stalled_ms {
        let time = duration(stalled.saturating_mul(1_000_000));
        page.more(format!("the engine has not moved for {time}"));
    }
    poll::write(finding, page);
    if let Some(place) = stack::leading_position(&finding.waiting_for) {
        page.more(format!("a wave of the same block is at {place} instead"));
    }
    finding
        .signals
        .iter()
        .take(2)
        .for_each(|signal| write_signal(signal, page));
    for waiter in finding.waiters.iter().take(2) {
        let lead = format!("host thread {} waits for it   ", waiter.thread);
        stack::host_row("", &lead, &waiter.stack, page);
    }
}

fn write_signal(signal: &Signal, page: &mut Page) {
    page.more(format!(
        "signal {} is {}; the queue goes on when it is {}",
        signal.handle, signal.value, signal.condition
    ));
    if let Some(copy) = &signal.completed_by_copy {
        return stack::host_row(
            "",
            &format!("{} completes it   ", copy.what),
            &copy.stack,
            page,
        );
    }
    match (signal.completed_by_queue, &signal.completed_by) {
        (Some(queue), Some(launch)) => {
            let lead = format!(
                "queue {queue} completes it after {}   ",
                name(&launch.kernel)
            );
            stack::host_row("", &lead, &launch.launch_stack, page);
        }
        (Some(queue), None) => page.more(format!("a packet in queue {queue} completes it")),
        (None, _) => page.more("no pending packet completes it, so the host or a copy must"),
    }
}
