//! The reporting thread's loop, and what it does for each kind of incident.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::SeqCst;

use rocr_debug_report::beacon::{Beacon, DUMP_REQUEST};
use rocr_debug_report::model::{Progress, Report};
use rocr_debug_report::snapshot::Incident;
use rocr_debug_report::{Context, View};

use super::hang_watch::HangWatch;
use super::output::Output;
use super::{
    ABORTS, DUMPS, FATAL, INCIDENTS, LAST_FATAL_NS, REPORTS, RUNNING, TERMINATION, THREAD_ID,
};
use crate::agent::Agent;
use crate::boundary::contain;
use crate::capture::{self, Capture};
use crate::debugger::probes;
use crate::log::log;
use crate::patience::lock;
use crate::{os, signals};

struct Worker<'a> {
    agent: &'a Agent,
    output: Output,
    hang_watch: Option<HangWatch>,
    /// Queues whose error has had its report, by `hsa_queue_t.id`.
    failed_queues: BTreeSet<u64>,
}

pub(super) fn run(agent: &Agent, (pipe, writer): &(File, File)) {
    THREAD_ID.store(os::thread_id(), SeqCst);
    let mut beacon = Beacon {
        pipe: writer.as_raw_fd() as u32,
        dumps: 0,
    };
    show(beacon);
    let hang_watch = agent.settings.options.hang_timeout.map(HangWatch::new);
    let mut worker = Worker {
        agent,
        output: Output::default(),
        hang_watch,
        failed_queues: BTreeSet::new(),
    };

    while RUNNING.load(SeqCst) {
        if !drain(pipe) {
            log!(
                Error,
                "the program closed the agent's pipe; GPU faults will not be reported"
            );
            RUNNING.store(false, SeqCst);
        }
        let abort = ABORTS.waiting();
        worker.serve_fatal();
        if let Some(ticket) = abort {
            worker.serve_abort();
            ABORTS.serve(ticket);
        }
        if let Some(ticket) = DUMPS.waiting() {
            let termination = TERMINATION.swap(0, SeqCst);
            worker.report(Incident::Requested, |_| true);
            if termination != 0 {
                signals::terminate(termination);
            }
            DUMPS.serve(ticket);
            beacon = beacon.advanced();
            show(beacon);
        }
        worker.watch_for_hangs();
        if RUNNING.load(SeqCst) {
            os::poll(
                [Some(pipe.as_fd()), None],
                worker.hang_watch.as_ref().map(HangWatch::interval),
            );
        }
    }
    // Nobody may be left waiting for a thread that has gone.
    lock(&INCIDENTS).clear();
    for tickets in [&FATAL, &ABORTS, &DUMPS] {
        tickets
            .waiting()
            .into_iter()
            .for_each(|ticket| tickets.serve(ticket));
    }
    THREAD_ID.store(0, SeqCst);
}

fn show(beacon: Beacon) {
    os::name_thread(&CString::new(beacon.to_string()).unwrap_or_default());
}

/// Empties the pipe, takes a ticket for `rocr-debug dump`, and says whether the pipe still works.
fn drain(mut pipe: &File) -> bool {
    let mut bytes = [0; 256];
    match pipe.read(&mut bytes) {
        Ok(count) => {
            if bytes[..count].contains(&DUMP_REQUEST) {
                DUMPS.issue();
            }
            count > 0
        }
        Err(error) => error.kind() == ErrorKind::WouldBlock,
    }
}

impl Worker<'_> {
    fn serve_fatal(&mut self) {
        while let Some(incident) = { lock(&INCIDENTS).pop_front() } {
            let page_fault = matches!(incident, Incident::MemoryFault { .. });
            self.report(incident, |_| true);
            if page_fault {
                // The runtime's own core dump, which comes next, needs the session.
                self.agent.held_session.close();
            }
            LAST_FATAL_NS.store(os::monotonic_ns(), SeqCst);
            FATAL.serve(FATAL.served.load(SeqCst) + 1);
        }
    }

    /// The abort may come from a damaged heap, so nothing is allocated unless a GPU is involved.
    fn serve_abort(&mut self) {
        if capture::has_unreported_failure(self.agent, &self.failed_queues) {
            self.report(Incident::Abort, |_| true);
        }
    }

    fn watch_for_hangs(&mut self) {
        let Some(stall) = self
            .hang_watch
            .as_mut()
            .and_then(|watch| watch.look(self.agent, &self.failed_queues))
        else {
            return;
        };
        // A kernel that was slow when first reported may get stuck later.
        let mut stuck = true;
        self.report(
            Incident::Hang {
                stalled_ms: stall.duration.as_millis() as u64,
            },
            |report| {
                stuck = report
                    .hang
                    .as_ref()
                    .is_none_or(|hang| hang.state != Progress::Slow);
                stuck || stall.first_look
            },
        );
        if stuck {
            self.hang_watch.iter_mut().for_each(HangWatch::settle);
            if self.agent.settings.options.abort_on_hang {
                std::process::abort();
            }
        }
    }

    /// Stops the GPUs, and writes a report if it turns out `wanted`.
    fn report(&mut self, incident: Incident, wanted: impl FnOnce(&Report) -> bool) {
        let ticket = REPORTS.issue();
        let made = contain(|| {
            let capture = Capture::take(
                self.agent,
                incident,
                &self.failed_queues,
                super::made_progress,
            );
            let context = Context::new(&capture.snapshot, &capture.target);
            let options = &self.agent.settings.options;
            let view = View {
                format: options.format.unwrap_or_default(),
                all: options.all,
                registers: options.registers,
                colour: false,
            };
            let mut report = context.analyse(&view);
            super::made_progress();
            if wanted(&report) {
                self.output.write(self.agent, &mut report, &context, view);
                announce(&report);
            }
            self.failed_queues.extend(capture.acknowledge());
        });
        if made.is_none() {
            log!(Error, "the report is lost to a bug in the agent");
        }
        REPORTS.serve(ticket);
    }
}

fn announce(report: &Report) {
    let text = |text: &str| CString::new(text).unwrap_or_default();
    let kind = serde_json::json!(report.kind);
    let culprit = report.culprit.as_ref();
    let kernel = culprit
        .and_then(|culprit| culprit.kernel.as_deref())
        .unwrap_or_default();
    let address = culprit.and_then(|culprit| culprit.address.or(culprit.page));
    probes::gpu_incident(
        &text(kind.as_str().unwrap_or_default()),
        &text(kernel),
        address.map_or(0, |address| address.0),
    );
}
