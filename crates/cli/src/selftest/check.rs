//! Holds a step's report to the truth.

use std::fmt::Debug;
use std::path::Path;

use rocr_debug_report::model::{
    Access, Activity, Address, CauseKind, Confidence, Culprit, Frame, Kind, Progress, Report,
};

use super::child::Played;
use super::machine::Machine;
use super::scene::{BLOCK, GRID, GUILTY_BLOCK, GUILTY_THREAD, THREADS};
use super::step::{ABORTED, Step, Truth};
use super::{kernels, probe};

/// How a step's facts compare.
#[derive(Default)]
pub struct Findings {
    /// The names of those that are right.
    pub right: Vec<&'static str>,
    /// Those that the report lacks, as it is documented to on this machine, and why.
    pub excused: Vec<(&'static str, String)>,
    /// Those that it lacks otherwise.
    pub missing: Vec<&'static str>,
    /// What the report itself says that it lacks.
    pub admissions: Vec<String>,
    /// What it says that is not so.
    pub wrong: Vec<String>,
    /// How the step went astray, if it did.
    pub failures: Vec<String>,
}

impl Findings {
    fn compare<T: PartialEq + Debug>(
        &mut self,
        name: &'static str,
        said: Option<T>,
        truth: T,
        excuse: &Excuse,
    ) {
        match (said, excuse) {
            (Some(said), _) if said == truth => self.right.push(name),
            (Some(said), _) => {
                let text = format!("{name}: the report says {said:?}, the truth is {truth:?}");
                self.wrong.push(text);
            }
            (None, Some(excuse)) => self.excused.push((name, excuse.clone())),
            (None, None) => self.missing.push(name),
        }
    }

    fn require<T: PartialEq + Debug>(&mut self, name: &'static str, said: Option<T>, truth: T) {
        self.compare(name, said, truth, &None);
    }
}

/// Why a report may lack a fact.
type Excuse = Option<String>;

/// What a report may lack on this machine.
struct Excuses {
    /// For what only a wave tells.
    waves: Excuse,
    /// For the guilty access, and all that follows from it.
    access: Excuse,
    /// For the block and the thread.
    ids: Excuse,
}

impl Excuses {
    fn new(machine: &Machine, step: Step, report: &Report) -> Self {
        let admitted = |what: &str| {
            let entry = report.missing.iter().find(|it| it.what == what);
            entry.map(|it| it.why.clone())
        };
        let may_run_on = machine.has_traps_off()
            && report.kind == Kind::MemoryFault
            && !has_unread_waves(report);
        let waves = if !machine.has_cwsr {
            Some("amdgpu.cwsr_enable is 0, so there are no waves".into())
        } else if may_run_on && report.wave_groups.is_empty() {
            Some("this GPU runs no trap handler, and no wave was left at the fault".into())
        } else {
            None
        };
        let ids = (machine.may_lack_launch_ids()).then(|| {
            format!(
                "without debug support {} may give waves no ids",
                machine.isa.name
            )
        });
        // These loads overwrite their own addresses, which are then computed again from the ids.
        let address = ids
            .clone()
            .filter(|_| matches!(step, Step::BadIndex | Step::Aperture));
        let access = waves
            .clone()
            .or_else(|| admitted("disassembly"))
            .or(address);
        let ids = ids.or_else(|| match step {
            Step::Trap | Step::IllegalInstruction | Step::Hang => waves.clone(),
            _ => access.clone(),
        });
        Self { waves, access, ids }
    }
}

/// Whether some waves could not be read, so that their absence does not show that they had ended.
pub fn has_unread_waves(report: &Report) -> bool {
    report.missing.iter().any(|it| it.what == "wave state")
}

/// Compares all that the step's truth covers.
pub fn check(machine: &Machine, played: &Played) -> Findings {
    let mut findings = Findings::default();
    findings.failures.extend(wrong_ending(played));
    let (report, truth) = match (&played.report, &played.truth) {
        (Ok(report), Some(truth)) => (report, truth),
        (report, _) => {
            let why = report.as_ref().err().cloned();
            findings
                .failures
                .push(why.unwrap_or("it ended before its launch".into()));
            return findings;
        }
    };
    let mut checker = Checker {
        findings,
        machine,
        step: played.step,
        report,
        truth,
        culprit: report.culprit.clone().unwrap_or_default(),
        excuses: Excuses::new(machine, played.step, report),
    };
    checker.all();
    if played.step == Step::LoadProbe {
        // These stay even where a fault stops no wave, so nothing excuses their absence.
        let has_waves = !probe::waves(played).is_empty();
        checker
            .findings
            .require("registers", has_waves.then_some(()), ());
    }
    let admissions = report
        .missing
        .iter()
        .map(|it| format!("{}: {}", it.what, it.why));
    Findings {
        admissions: admissions.collect(),
        ..checker.findings
    }
}

/// The agent must leave a program's outcome as it is.
pub fn wrong_ending(played: &Played) -> Option<String> {
    let expected = match played.step {
        Step::Healthy | Step::Hang => 0,
        _ => ABORTED,
    };
    match played.status {
        None => Some("it did not end within the time limit".into()),
        Some(status) if status.code() == Some(expected) => None,
        Some(status) if status.code() == Some(1) => Some(played.last_words.clone()),
        Some(status) => Some(format!("it ended with {status}: {}", played.last_words)),
    }
}

/// An address that is printed in hexadecimal.
#[derive(PartialEq)]
struct Hex(u64);

impl Debug for Hex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

fn hex(address: Address) -> Hex {
    Hex(address.0)
}

struct Checker<'a> {
    findings: Findings,
    machine: &'a Machine,
    step: Step,
    report: &'a Report,
    truth: &'a Truth,
    culprit: Culprit,
    excuses: Excuses,
}

impl Checker<'_> {
    fn all(&mut self) {
        let kind = match self.step {
            Step::Healthy => Kind::Requested,
            Step::Trap => Kind::Trap,
            Step::IllegalInstruction => Kind::IllegalInstruction,
            Step::Hang => Kind::Hang,
            _ => Kind::MemoryFault,
        };
        self.findings.require("kind", Some(self.report.kind), kind);
        match self.step {
            Step::Healthy => self.idle_gpu(),
            Step::Hang => self.hang(),
            Step::LoadProbe | Step::StoreProbe => self.incident(),
            Step::Trap | Step::IllegalInstruction => {
                self.incident();
                self.place(&self.excuses.waves.clone());
                self.trap_record();
            }
            Step::BadIndex | Step::UseAfterFree | Step::Aperture => {
                self.incident();
                self.place(&self.excuses.access.clone());
                self.access();
            }
        }
    }

    fn idle_gpu(&mut self) {
        let (findings, card) = (&mut self.findings, &self.machine.card);
        findings.require("GPU", Some(&card.pci), &self.truth.pci);
        findings.require(
            "ISA",
            card.runs_as.as_ref().or(Some(&card.isa)),
            &self.truth.isa,
        );
        findings.require(
            "state",
            self.report.hang.as_ref().map(|it| it.state),
            Progress::Idle,
        );
        let is_near = |&(bits, number): &(&u32, u32)| {
            (f64::from(f32::from_bits(*bits)) * f64::from(number) - 1.0).abs() < 1e-5
        };
        match self
            .truth
            .reciprocals
            .iter()
            .zip(1..)
            .filter(is_near)
            .count()
        {
            THREADS => findings.right.push("results"),
            right => {
                (findings.failures).push(format!("only {right} of {THREADS} results are right"))
            }
        }
    }

    fn incident(&mut self) {
        let (findings, culprit) = (&mut self.findings, &self.culprit);
        let gpu = self
            .report
            .gpu
            .as_ref()
            .and_then(|it| Some((it.index as usize, it.pci.as_ref()?)));
        findings.require("GPU", gpu, (self.machine.index, &self.truth.pci));
        let only_candidate = match &*culprit.candidate_kernels {
            [only] => only.kernel.as_deref(),
            _ => None,
        };
        // The store probe's waves may all have ended.
        let may_have_ended = self.step == Step::StoreProbe
            && self.report.wave_count == 0
            && !has_unread_waves(self.report);
        let excuse = may_have_ended.then(|| "its waves had ended".to_owned());
        let excuse = excuse.or(self.excuses.waves.clone());
        let kernel = culprit.kernel.as_deref().or(only_candidate);
        findings.compare("kernel", kernel, self.step.kernel(), &excuse);
        let launch = self
            .report
            .dispatch
            .as_ref()
            .map(|it| (it.packet_index, it.grid, it.block));
        findings.compare(
            "launch",
            launch,
            (self.truth.packet_index, GRID, BLOCK),
            &excuse,
        );
        match (self.step, self.truth.fault) {
            (Step::Aperture | Step::Trap | Step::IllegalInstruction, _) => {}
            (_, Some(fault)) => findings.require("page", culprit.page.map(hex), Hex(fault.page)),
            (_, None) => findings
                .failures
                .push("the runtime heard of no page fault".into()),
        }
    }

    fn line(&mut self, frames: &[Frame], excuse: &Excuse) {
        let said = frames.iter().find_map(|frame| {
            let file = Path::new(frame.file.as_ref()?).file_name()?.to_str()?;
            Some(format!("{file}:{}", frame.line?))
        });
        let line = kernels::line_to_blame(self.step.kernel()).unwrap_or_default();
        let truth = format!("{}:{line}", kernels::FILE_NAME);
        self.findings.compare("line", said, truth, excuse);
    }

    fn place(&mut self, excuse: &Excuse) {
        self.line(&self.culprit.frames.clone(), excuse);
        let (findings, culprit) = (&mut self.findings, &self.culprit);
        findings.compare("block", culprit.block, GUILTY_BLOCK, &self.excuses.ids);
        findings.compare("thread", culprit.thread, GUILTY_THREAD, &self.excuses.ids);
        // A replay of the launch finds the same facts without any wave, but cannot prove them.
        let is_proven = matches!(
            culprit.confidence,
            Some(Confidence::Exact | Confidence::Matched)
        );
        findings.compare("proof", is_proven.then_some(()), (), excuse);
    }

    fn access(&mut self) {
        let (findings, truth, excuse) = (&mut self.findings, self.truth, &self.excuses.access);
        let (access, kind) = match self.step {
            Step::UseAfterFree => (Access::Write, CauseKind::UseAfterFree),
            _ if truth.address < truth.buffer => (Access::Read, CauseKind::Underrun),
            _ => (Access::Read, CauseKind::Overrun),
        };
        findings.compare("access", self.culprit.access, access, excuse);
        findings.compare(
            "address",
            self.culprit.address.map(hex),
            Hex(truth.address),
            excuse,
        );
        let cause = self.report.cause.as_ref();
        findings.compare("cause", cause.map(|it| it.kind), kind, excuse);
        let buffer = cause.and_then(|it| Some(hex(it.allocation.as_ref()?.address)));
        findings.compare("buffer", buffer, Hex(truth.buffer), excuse);
    }

    fn trap_record(&mut self) {
        let records = &self.report.trap_records;
        let excuse = self.machine.why_no_trap_records().map(String::from);
        let Some(record) = records.first() else {
            return self.findings.compare("record", None, (), &excuse);
        };
        // Both come from the hardware, by different ways: the handler's entry and the saved wave.
        if let Some(saved_pc) = self.culprit.pc {
            self.findings
                .require("record", Some(hex(record.pc)), hex(saved_pc));
        }
        let excuse = &self.excuses.ids;
        self.findings
            .compare("record's block", record.block, GUILTY_BLOCK, excuse);
    }

    fn hang(&mut self) {
        let hang = self.report.hang.as_ref();
        let excuse = self.excuses.access.clone();
        let state = hang
            .map(|it| it.state)
            .filter(|it| *it != Progress::Unknown);
        self.findings
            .compare("state", state, Progress::Stuck, &excuse);
        let waves = hang
            .and_then(|it| it.findings.first())
            .cloned()
            .unwrap_or_default();
        let findings = &mut self.findings;
        findings.require("kernel", waves.kernel.as_deref(), self.step.kernel());
        findings.compare("block", waves.block, GUILTY_BLOCK, &self.excuses.ids);
        let activity =
            Some(waves.kind).filter(|it| ![Activity::Unknown, Activity::Stalled].contains(it));
        findings.compare("spin", activity, Activity::Spinning, &excuse);
        let polled = waves.polls.first().map(|it| hex(it.address));
        findings.compare("address", polled, Hex(self.truth.address), &excuse);
        self.line(&waves.frames, &excuse);
    }
}
