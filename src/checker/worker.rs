//! The checking thread: asks the helper about each launch, and has new findings reported.

use std::sync::Arc;

use rocr_debug_snapshot::Region;
use rocr_debug_snapshot::check::{Answer, Coverage, Question};
use rocr_debug_snapshot::options::Suppressions;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Incident, Snapshot};

use super::book::SHARED;
use super::launch::{self, Launch};
use super::verdicts::Verdict;
use crate::agent::Agent;
use crate::capture::{self, LiveProcess, OneLaunch};
use crate::helper::{Checks, Launched, Launcher};
use crate::ledger::code_objects::{self, Entry};
use crate::log::log;
use crate::reporter::errands;
use crate::sys::boundary::contain;
use crate::sys::process_memory;

/// Further sites are only counted.
const MAX_REPORTS: usize = 100;

pub struct Worker {
    agent: Arc<Agent>,
    helper: Checks,
    suppressions: Suppressions,
    reports: usize,
    has_warned: bool,
}

/// One launch, for the helper's questions.
struct Subject<'a> {
    agent: &'a Agent,
    launch: &'a Launch,
}

impl Subject<'_> {
    fn capture(&self, incident: Incident) -> (Snapshot, LiveProcess) {
        let Launch {
            question,
            code,
            queue,
            index,
            launched,
            ..
        } = self.launch;
        let arguments = DispatchPacket::parse(&question.packet)
            .map(|it| (it.kernarg_address, &question.arguments[..]));
        let contents = question.contents.iter().map(|it| (it.0, &it.1[..]));
        let copies = contents
            .chain(arguments)
            .chain([(question.packet_address, &question.packet[..])]);
        let launch = OneLaunch {
            code,
            queue: *queue,
            index: *index,
            packet: (question.packet_address, &question.packet),
            launched,
            copies: copies
                .map(|(address, bytes)| Region {
                    address,
                    bytes: bytes.to_vec(),
                })
                .collect(),
            is_held: self.launch.is_held(),
        };
        capture::of_launch(self.agent, launch, incident)
    }
}

impl Launched for Subject<'_> {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        let is_own_code = || {
            code_objects::containing(address).is_some_and(|it| Arc::ptr_eq(&it, &self.launch.code))
        };
        let is_sound = || is_own_code() || self.launch.is_held() && launch::is_readable(address);
        let count = if is_sound() {
            process_memory::read(address, buffer)
        } else {
            0
        };
        if is_sound() { count } else { 0 }
    }

    fn code_object(&self, id: u64) -> Option<Arc<Entry>> {
        let own = Some(Arc::clone(&self.launch.code)).filter(|it| it.object.id == id);
        own.or_else(|| {
            code_objects::all()
                .ok()?
                .into_iter()
                .find(|it| it.object.id == id)
        })
    }

    fn snapshot(&self) -> Snapshot {
        self.capture(Incident::Requested).0
    }

    fn is_gpus(&self, address: u64) -> bool {
        self.agent.runtime.knows_memory_at(address)
    }
}

impl Worker {
    pub fn new(agent: Arc<Agent>, launcher: Launcher, suppressions: Suppressions) -> Self {
        Self {
            agent,
            helper: Checks::new(launcher),
            suppressions,
            reports: 0,
            has_warned: false,
        }
    }

    pub fn run(mut self) {
        while let Some(launch) = SHARED.next() {
            let inherited = SHARED.with(|book| book.inherited(&launch)).flatten();
            let is_new = inherited.is_none();
            let verdict = inherited.or_else(|| contain(|| self.check(&launch)));
            let verdict = verdict.unwrap_or_else(|| {
                self.verdict(&launch, Answer::unchecked("of a bug in the agent".into()))
            });
            SHARED.with(|book| book.settle(verdict, is_new));
        }
    }

    fn check(&mut self, launch: &Launch) -> Verdict {
        let (agent, object) = (Arc::clone(&self.agent), &launch.code.object);
        let device = object.gpu.and_then(|it| agent.devices.get(it as usize));
        let question = Question {
            isa: device.map(|it| it.isa.clone()).unwrap_or_default(),
            object: object.clone(),
            ..launch.question.clone()
        };
        let answer = self.helper.ask(
            &question,
            &Subject {
                agent: &agent,
                launch,
            },
        );
        self.verdict(launch, answer.unwrap_or_else(Answer::unchecked))
    }

    fn verdict(&mut self, launch: &Launch, answer: Answer) -> Verdict {
        if let Coverage::Nothing(why) = &answer.coverage
            && answer.matters == 0
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log!(Warning, "--check cannot check a launch: {why}");
        }
        let mut sites = Vec::new();
        for (site, access) in answer.findings {
            let is_suppressed = self.suppressions.cover(&answer.kernel, &site);
            let Some((number, is_new)) = SHARED
                .with(|it| it.tally.site(&answer.kernel, site, is_suppressed))
                .flatten()
            else {
                continue;
            };
            sites.extend((!sites.contains(&number)).then_some(number));
            if is_new && self.reports < MAX_REPORTS {
                self.reports += 1;
                let subject = Subject {
                    agent: &self.agent,
                    launch,
                };
                let (snapshot, target) = subject.capture(Incident::BadAccess(Box::new(access)));
                errands::report(snapshot, target);
            }
        }
        Verdict {
            kernel: answer.kernel.into(),
            coverage: answer.coverage,
            sites,
            matters: answer.matters,
            rests_on_data: answer.rests_on_data,
            looked_up: answer.looked_up,
        }
    }
}
