//! The reporting thread's loop, and what it does for each kind of incident.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::sync::Arc;
use std::time::Instant;

use rocr_debug_report::View;
use rocr_debug_snapshot::Incident;

use super::errands::{self, Errand};
use super::hang_watch::HangWatch;
use super::inbox::Request;
use super::output::{self, Output};
use super::waker::Waker;
use super::{INBOX, breakpoints, saved_objects};
use crate::agent::Agent;
use crate::capture::{self, Capture};
use crate::debugger::{self, lists, mailbox, probes};
use crate::files::Sink;
use crate::helper::{Helper, Launcher, Summary, Task};
use crate::ledger::queues;
use crate::log::log;
use crate::sys::boundary::contain;
use crate::sys::descriptor::Spares;
use crate::sys::{signal, thread};

/// How often to try resuming waves from a breakpoint. The last resort ends their queue.
const TRIES_TO_RESUME: usize = 3;
/// What a report needs at once: the session's pipe, the helper's socket, a file to write and one to
/// read, and the copy that the start of a session or of a helper takes.
const SPARE_DESCRIPTORS: usize = 6;

pub struct Worker {
    agent: Arc<Agent>,
    waker: Waker,
    launcher: Arc<Launcher>,
    spares: Spares<SPARE_DESCRIPTORS>,
    output: Output,
    hang_watch: Option<HangWatch>,
    /// Queues whose error has had its report, by `hsa_queue_t.id`.
    failed_queues: BTreeSet<u64>,
    /// The last incident that ended any queues, and those queues.
    last_failure: Option<(Incident, Vec<u64>)>,
}

impl Worker {
    pub fn new(agent: Arc<Agent>) -> Self {
        Self {
            waker: Waker::new(&INBOX),
            launcher: Arc::new(Launcher::new()),
            spares: Spares::take(),
            output: Output::default(),
            hang_watch: agent.settings.options.hang_timeout.map(HangWatch::new),
            failed_queues: BTreeSet::new(),
            last_failure: None,
            agent,
        }
    }

    pub fn run(mut self) {
        INBOX.attend(|| {
            self.waker.announce();
            while INBOX.is_open() {
                self.waker.collect();
                INBOX.serve_all(|request| self.serve(request));
                errands::serve_one(|errand| {
                    _ = INBOX.reporting(|| contain(|| self.run_errand(errand)))
                });
                self.serve_debugger();
                self.serve_breakpoints(true);
                self.watch_for_hangs();
                if INBOX.is_open() {
                    let session = self.agent.held_session.get();
                    let events = session.as_ref().and_then(|session| session.event_file());
                    self.waker
                        .sleep(events, self.hang_watch.as_ref().map(HangWatch::interval));
                }
            }
            mailbox::close();
        });
    }

    fn serve(&mut self, request: Request) {
        match request {
            Request::Fatal(incident @ Incident::MemoryFault { .. }) => {
                self.report(incident, &mut None, |_| true);
                // The runtime's own core dump, which comes next, needs the session. Closing it
                // discards its events, and another GPU's waves may be waiting on one.
                self.serve_breakpoints(false);
                self.agent.held_session.close();
            }
            // Its report came ahead of the runtime's core dump.
            Request::Fatal(Incident::QueueError { queue, .. })
                if self.failed_queues.contains(&queue) => {}
            // An ECC error comes as two events.
            Request::Fatal(incident)
                if self
                    .last_failure
                    .as_ref()
                    .is_some_and(|it| it.0 == incident) => {}
            Request::Fatal(incident) => self.report(incident, &mut None, |_| true),
            // It may come from a damaged heap, so nothing is allocated unless a GPU is involved.
            Request::Abort => {
                if capture::has_unreported_failure(&self.agent, &self.failed_queues) {
                    self.report(Incident::Abort, &mut None, |_| true);
                }
            }
            Request::Dump { then_die_of } => {
                let mut reply = self.waker.take_reply();
                self.report(Incident::Requested, &mut reply, |_| true);
                reply.inspect(|unanswered| output::reply(unanswered, None));
                then_die_of.into_iter().for_each(signal::terminate);
                self.waker.count_dump();
            }
        }
    }

    fn view(&self) -> View {
        let options = &self.agent.settings.options;
        View {
            format: options.format.unwrap_or_default(),
            all: options.all,
            registers: options.registers,
            colour: false,
        }
    }

    fn run_errand(&mut self, errand: Errand) {
        let (settings, view) = (&self.agent.settings, self.view());
        match errand {
            Errand::Write(text) => self.output.write_plain(settings, &text),
            Errand::Report(snapshot, target) => {
                let mut helper = Helper::new(&snapshot, &target, &self.launcher, made_progress);
                let missing = output::write_data(settings, &mut helper, view, false);
                self.output.write_text(settings, &mut helper, view, missing);
            }
        }
    }

    fn watch_for_hangs(&mut self) {
        let watch = self.hang_watch.as_mut();
        let Some(stall) = watch.and_then(|watch| watch.look(&self.failed_queues)) else {
            return;
        };
        // A kernel that was slow when first reported may get stuck later.
        let hang = Incident::Hang {
            stalled_ms: stall.duration.as_millis() as u64,
            only_copies: stall.only_copies,
        };
        let mut is_stuck = None;
        self.report(hang, &mut None, |summary| {
            let lasts = stall.lasts();
            is_stuck = if lasts { summary.is_stuck } else { Some(false) };
            is_stuck == Some(true) || lasts && stall.first_look
        });
        if is_stuck == Some(false) {
            return;
        }
        self.hang_watch.iter_mut().for_each(HangWatch::settle);
        match is_stuck {
            _ if !self.agent.settings.options.abort_on_hang => {}
            Some(_) => std::process::abort(),
            None => log!(
                Warning,
                "--abort-on-hang does not abort: without a diagnosis, the work may be only slow"
            ),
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
        self.while_stopped(
            |agent| thread::alone(|| capture(agent, incident, &BTreeSet::new())),
            |_, _, helper| debugger::answer(helper),
        );
        mailbox::answer_all(|_| Err("The answer is lost to a bug in the agent.".into()));
    }

    fn serve_breakpoints(&mut self, mut announce: bool) {
        let session = self.agent.held_session.get();
        let Some(session) = session.filter(|_| self.agent.settings.options.breakpoints) else {
            return;
        };
        // `exit` does not wait for this, and gdb 13 dies on a thread that starts during an exit.
        let mut events = thread::alone(|| session.take_events());
        if events.is_empty() {
            return;
        }
        let failed = self.failed_queues.clone();
        let attempt = |_| {
            let announce = std::mem::take(&mut announce);
            self.while_stopped(
                |agent| capture(agent, Incident::Breakpoint, &failed),
                |_, _, helper| breakpoints::resume(helper, &mut events, &failed, announce),
            )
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

    /// Stops the GPUs, and writes a report if it turns out `wanted`. It takes the `reply` if it
    /// gives that a copy.
    fn report(
        &mut self,
        incident: Incident,
        reply: &mut Option<Sink>,
        wanted: impl FnOnce(&Summary) -> bool,
    ) {
        let view = self.view();
        let failed = self.failed_queues.clone();
        let made = self.while_stopped(
            |agent| capture(agent, incident, &failed),
            |worker, capture, helper| {
                worker.acknowledge(capture);
                let summary = helper.value(&Task::Summary(view))?;
                if wanted(&summary) {
                    worker.write(capture, helper, view, reply);
                    let note = |_: &mut Helper| summary.headline.clone().into_bytes();
                    debugger::offer(helper, note, || announce(&summary));
                }
                Ok(())
            },
        );
        if let Err(why) = made.unwrap_or_else(|| Err("a bug in the agent".to_owned())) {
            log!(Error, "the report is lost: {why}");
        }
    }

    /// Notes the queues that the incident has ended, so that no later report shows them again.
    fn acknowledge(&mut self, capture: &Capture) {
        let ended = capture.acknowledge();
        for queue in &capture.snapshot.queues {
            if ended.contains(&queue.id) {
                lists::mark_failed(queue.state.descriptor.address as usize);
            }
        }
        self.failed_queues.extend(&ended);
        if !ended.is_empty() {
            self.last_failure = Some((capture.snapshot.incident.clone(), ended));
        }
    }

    /// The text comes last, since it tells of any file that failed.
    fn write(
        &mut self,
        capture: &Capture,
        helper: &mut Helper,
        view: View,
        reply: &mut Option<Sink>,
    ) {
        let settings = &self.agent.settings;
        let missing = output::write_data(settings, helper, view, true);
        if settings.options.save_code_objects.is_some() {
            let used: Vec<u64> = helper.value(&Task::UsedCodeObjects).unwrap_or_default();
            for entry in used
                .into_iter()
                .filter_map(|id| capture.target.entry(id).ok())
            {
                match entry.storage.read_all() {
                    Ok(file) => saved_objects::save(settings, &entry.object, &file),
                    Err(why) => log!(Error, "cannot save {}: {why}", entry.object.uri),
                }
                INBOX.made_progress();
            }
        }
        self.output
            .write_text(settings, helper, view, missing.clone());
        if let Some(replies) = reply.take() {
            output::reply(&replies, Some((helper, Task::Text(view, missing))));
        }
    }

    /// Runs work while the GPUs are stopped. Nothing that it reads is destroyed meanwhile, and its
    /// time does not count towards a hang.
    fn while_stopped<T>(
        &mut self,
        stop: impl FnOnce(&Agent) -> Capture,
        work: impl FnOnce(&mut Self, &Capture, &mut Helper) -> T,
    ) -> Option<T> {
        let (agent, launcher) = (Arc::clone(&self.agent), Arc::clone(&self.launcher));
        INBOX.reporting(|| {
            let start = Instant::now();
            self.spares.release();
            let outcome = contain(|| {
                let mut capture = stop(&agent);
                if let Some(watch) = &self.hang_watch {
                    watch.time(&mut capture.snapshot.copy_queues);
                }
                work(
                    self,
                    &capture,
                    &mut Helper::new(&capture.snapshot, &capture.target, &launcher, made_progress),
                )
            });
            self.spares = Spares::take();
            self.hang_watch
                .iter_mut()
                .for_each(|it| it.discount(start.elapsed()));
            outcome
        })
    }
}

fn capture<'a>(agent: &'a Agent, incident: Incident, failed: &BTreeSet<u64>) -> Capture<'a> {
    Capture::take(agent, incident, failed, made_progress)
}

fn made_progress() {
    INBOX.made_progress();
}

fn announce(summary: &Summary) {
    let text = |text: &str| CString::new(text).unwrap_or_default();
    probes::gpu_incident(
        &text(&summary.kind),
        &text(&summary.kernel),
        summary.address,
    );
}
