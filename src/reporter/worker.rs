//! The reporting thread's loop, and what it does for each kind of incident.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use rocr_debug_report::beacon::{Beacon, DUMP_REQUEST};
use rocr_debug_report::model::{Progress, Report};
use rocr_debug_report::snapshot::Incident;
use rocr_debug_report::{Context, View, write_text};

use super::hang_watch::HangWatch;
use super::output::Output;
use super::{
    ABORTS, DUMPS, FATAL, INCIDENTS, LAST_FATAL_NS, REPORTS, RUNNING, TERMINATION, THREAD_ID,
    breakpoints,
};
use crate::agent::Agent;
use crate::boundary::contain;
use crate::capture::{self, Capture};
use crate::debugger::{self, lists, mailbox, probes};
use crate::log::log;
use crate::patience::{self, lock};
use crate::{os, queues, signals};

/// How often to try resuming waves from a breakpoint. The last resort ends their queue.
const TRIES_TO_RESUME: usize = 3;

struct Worker<'a> {
    agent: &'a Agent,
    output: Output,
    hang_watch: Option<HangWatch>,
    /// Queues whose error has had its report, by `hsa_queue_t.id`.
    failed_queues: BTreeSet<u64>,
    /// The last incident that ended any queues, and those queues.
    last_failure: Option<(Incident, Vec<u64>)>,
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
        last_failure: None,
    };
    mailbox::open(os::thread_id(), beacon.pipe);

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
        worker.serve_debugger();
        worker.serve_breakpoints(breakpoints::announce);
        worker.watch_for_hangs();
        if RUNNING.load(SeqCst) {
            let session = agent.held_session.get();
            let events = session.as_ref().map(|session| session.event_file());
            os::poll(
                [Some(pipe.as_fd()), events],
                worker.hang_watch.as_ref().map(HangWatch::interval),
            );
        }
    }
    mailbox::close();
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

impl<'a> Worker<'a> {
    fn serve_fatal(&mut self) {
        while let Some(incident) = { lock(&INCIDENTS).pop_front() } {
            let page_fault = matches!(incident, Incident::MemoryFault { .. });
            self.report(incident, |_| true);
            if page_fault {
                // The runtime's own core dump, which comes next, needs the session. Closing it
                // discards its events, and another GPU's waves may be waiting on one.
                self.serve_breakpoints(|_| {});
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
        let (agent, mut stuck) = (self.agent, false);
        self.report(
            Incident::Hang {
                stalled_ms: stall.duration.as_millis() as u64,
            },
            |report| {
                if !stall.lasts(agent) {
                    return false;
                }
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

    /// Answers gdb where it has stopped the program for a reason of its own.
    fn serve_debugger(&mut self) {
        if !mailbox::has_question() {
            return;
        }
        // At the abort that follows a fault, the user still wants to hear of the fault.
        let failure = self.last_failure.as_ref();
        let failure = failure.filter(|(_, ended)| ended.iter().any(|&id| queues::is_programs(id)));
        let incident = failure.map_or(Incident::Requested, |(incident, _)| incident.clone());
        self.while_stopped(|worker| {
            let capture = patience::on_this_thread(|| worker.capture(incident, &BTreeSet::new()));
            debugger::answer(&Context::new(&capture.snapshot, &capture.target));
        });
        mailbox::answer_all(|_| Err("The answer is lost to a bug in the agent.".into()));
    }

    fn serve_breakpoints(&mut self, mut announce: fn(&Context)) {
        let session = self.agent.held_session.get();
        let Some(session) = session.filter(|_| self.agent.settings.options.breakpoints) else {
            return;
        };
        // `exit` does not wait for this, and gdb 13 dies on a thread that starts during an exit.
        let mut events = patience::on_this_thread(|| session.take_events());
        if events.is_empty() {
            return;
        }
        let attempt = |_| {
            self.while_stopped(|worker| {
                let capture = worker.capture(Incident::Breakpoint, &worker.failed_queues);
                let context = Context::new(&capture.snapshot, &capture.target);
                std::mem::replace(&mut announce, |_| {})(&context);
                breakpoints::resume(&context, &mut events, &worker.failed_queues)
            })
            .unwrap_or_else(|| Err("a bug in the agent".into()))
        };
        let failures = (0..TRIES_TO_RESUME).map(attempt).map_while(Result::err);
        if let Some(why) = { failures }.nth(TRIES_TO_RESUME - 1) {
            log!(
                Error,
                "a GPU trap is fatal, though it may be a breakpoint: {why}"
            );
        }
        breakpoints::forward(&session, &events);
    }

    /// Stops the GPUs, and writes a report if it turns out `wanted`.
    fn report(&mut self, incident: Incident, wanted: impl FnOnce(&Report) -> bool) {
        let made = self.while_stopped(|worker| {
            let capture = worker.capture(incident, &worker.failed_queues);
            let context = Context::new(&capture.snapshot, &capture.target);
            let options = &worker.agent.settings.options;
            let view = View {
                format: options.format.unwrap_or_default(),
                all: options.all,
                registers: options.registers,
                colour: false,
            };
            let mut report = context.analyse(&view);
            super::made_progress();
            let ended = capture.acknowledge();
            for queue in &capture.snapshot.queues {
                if ended.contains(&queue.id) {
                    lists::mark_failed(queue.state.descriptor.address as usize);
                }
            }
            if wanted(&report) {
                let output = &mut worker.output;
                output.write(worker.agent, &mut report, &context, view);
                debugger::offer(&context, || headline(&report), || announce(&report));
            }
            worker.failed_queues.extend(&ended);
            if !ended.is_empty() {
                worker.last_failure = Some((capture.snapshot.incident.clone(), ended));
            }
        });
        if made.is_none() {
            log!(Error, "the report is lost to a bug in the agent");
        }
    }

    fn capture(&self, incident: Incident, failed: &BTreeSet<u64>) -> Capture<'a> {
        Capture::take(self.agent, incident, failed, super::made_progress)
    }

    /// Runs work that stops the GPUs. Nothing that it reads is destroyed meanwhile, and its time
    /// does not count towards a hang.
    fn while_stopped<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let (ticket, start) = (REPORTS.issue(), Instant::now());
        let outcome = contain(|| work(self));
        if let Some(watch) = &mut self.hang_watch {
            watch.discount(start.elapsed());
        }
        REPORTS.serve(ticket);
        outcome
    }
}

/// The first line of the brief report.
fn headline(report: &Report) -> Vec<u8> {
    let mut text = Vec::new();
    let _ = write_text(report, None, &View::default(), &mut text);
    let mut lines = text
        .trim_ascii_start()
        .split_inclusive(|&byte| byte == b'\n');
    lines.next().unwrap_or_default().to_vec()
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
