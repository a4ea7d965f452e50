//! Owns what is read about one snapshot, and makes the report from it part by part.

use std::cell::OnceCell;
use std::rc::Rc;

use rocr_debug_snapshot::target::Target;
use rocr_debug_snapshot::{Allocation, CodeObject, Missing, Queue, Snapshot};

use crate::answers::Answers;
use crate::code::{CodeFile, Depth, LoadedCode};
use crate::describe::groups::Grouping;
use crate::describe::{incident, trap_entries, wave_state};
use crate::diagnose::{self, Diagnosis, Evidence};
use crate::host_symbols::HostSymbols;
use crate::missing::{MissingLog, WAVE_GROUPS};
use crate::model::{Address, Frame, Report, SCHEMA_VERSION, WaveState};
use crate::process_memory::ProcessMemory;
use crate::stacks;
use crate::view::View;
use crate::wave::{self, Edit, Wave, WaveDecoder};

/// A snapshot and its target. Each answer of the target is kept, so that a core file can give the
/// same report again.
pub struct Context<'s> {
    snapshot: &'s Snapshot,
    target: &'s dyn Target,
    pub(crate) missing: Rc<MissingLog>,
    pub(crate) memory: Rc<ProcessMemory<'s>>,
    pub(crate) code: LoadedCode<'s>,
    host_symbols: HostSymbols<'s>,
    /// None if they could not be decoded.
    waves: OnceCell<Option<Vec<Wave<'s>>>>,
    /// What the writer of a core file made of the snapshot.
    recorded: Option<Diagnosis>,
    recorded_missing: Vec<Missing>,
}

impl<'s> Context<'s> {
    /// Starts on a snapshot. Nothing is decoded or read until it is needed.
    pub fn new(snapshot: &'s Snapshot, target: &'s dyn Target) -> Self {
        let memory = ProcessMemory::live(target);
        Self::assemble(
            snapshot,
            target,
            memory,
            Answers::default(),
            Depth::Everything,
        )
    }

    /// Like [`Self::new`], for a report of the waves alone, which lists `why` as missing.
    ///
    /// It opens no disassembler, debug info, source or host file: only the symbol tables of code
    /// objects. Its core file holds what `show` needs to try the diagnosis.
    pub fn without_diagnosis(snapshot: &'s Snapshot, target: &'s dyn Target, why: Missing) -> Self {
        let memory = ProcessMemory::live(target);
        let context = Self::assemble(snapshot, target, memory, Answers::default(), Depth::Symbols);
        context.missing.note(why);
        context
    }

    pub(crate) fn of_core(
        snapshot: &'s Snapshot,
        core: &'s dyn Target,
        mut answers: Answers,
    ) -> Self {
        let memory = ProcessMemory::saved(core, std::mem::take(&mut answers.unreadable_pages));
        Self::assemble(snapshot, core, memory, answers, Depth::Everything)
    }

    fn assemble(
        snapshot: &'s Snapshot,
        target: &'s dyn Target,
        memory: ProcessMemory<'s>,
        mut answers: Answers,
        depth: Depth,
    ) -> Self {
        let missing = Rc::new(MissingLog::new(snapshot.missing.clone()));
        let memory = Rc::new(memory);
        let host_frames = std::mem::take(&mut answers.host_frames);
        Self {
            snapshot,
            target,
            recorded_missing: std::mem::take(&mut answers.missing),
            recorded: answers
                .diagnosis
                .as_deref()
                .and_then(|json| serde_json::from_str(json).ok()),
            code: LoadedCode::new(
                &snapshot.code_objects,
                target,
                &memory,
                &missing,
                answers,
                depth,
            ),
            host_symbols: HostSymbols::new(&snapshot.host_modules)
                .with_python(&snapshot.python)
                .with_executable(target.executable())
                .knowing(host_frames),
            missing,
            memory,
            waves: OnceCell::new(),
        }
    }

    /// Works out the report. It does not fail: what cannot be learned is listed in it, and so is
    /// any part that panics.
    pub fn report(&self, view: &View) -> Report {
        let mut report = self.unmarked_report(view);
        let mark = || stacks::mark_report(&mut report);
        if self.missing.attempt("library frames", mark).is_none() {
            report.missing = self.all_missing();
        }
        report
    }

    /// The report, before libraries' frames are told from the user's.
    fn unmarked_report(&self, view: &View) -> Report {
        let (snapshot, waves) = (self.snapshot, self.waves());
        let records = || trap_entries::collect(snapshot, &self.code);
        let (trap_records, trap_records_dropped) = self
            .missing
            .attempt("trap records", records)
            .unwrap_or_default();
        let Diagnosis {
            mut culprit,
            cause,
            dispatch,
            copy,
            hang,
        } = self.diagnose();
        // The driver gave it, so it stands even without a diagnosis.
        if let Some(page) = snapshot.incident.page() {
            culprit.get_or_insert_default().page = Some(Address(page));
        }
        let kind = incident::kind(snapshot, waves);
        let grouping = Grouping {
            snapshot,
            code: &self.code,
            missing: &self.missing,
            dispatch: dispatch.as_ref(),
        };
        let guilty = culprit.as_ref().and_then(|culprit| culprit.wave);
        let groups = || grouping.collect(waves, kind, guilty, view);
        let wave_groups = self
            .missing
            .attempt(WAVE_GROUPS, groups)
            .unwrap_or_default();
        Report {
            schema_version: SCHEMA_VERSION,
            kind,
            process: snapshot.process.clone(),
            time_ms: Some(snapshot.unix_time_ns / 1_000_000).filter(|&time| time != 0),
            message: incident::message(&snapshot.incident),
            gpu: incident::gpu(snapshot, waves),
            platform: snapshot.platform.clone(),
            culprit,
            cause,
            dispatch,
            copy,
            hang,
            wave_groups,
            wave_count: waves.len() as u64,
            trap_records,
            trap_records_dropped,
            missing: self.all_missing(),
            library_paths: snapshot.library_paths.clone(),
            waves: Vec::new(),
        }
    }

    fn evidence<'e>(&'e self, waves: &'e [Wave<'s>]) -> Evidence<'e> {
        Evidence {
            snapshot: self.snapshot,
            waves,
            kind: incident::kind(self.snapshot, waves),
            gpu: incident::gpu(self.snapshot, waves).map(|gpu| gpu.index),
            code: &self.code,
            memory: &self.memory,
            host_symbols: &self.host_symbols,
            missing: &self.missing,
        }
    }

    /// The tensors and other blocks as they were for the snapshot's first launch.
    pub(crate) fn blocks_at_launch(&self) -> Vec<Allocation> {
        diagnose::blocks_at_launch(&self.evidence(&[]))
    }

    fn diagnose(&self) -> Diagnosis {
        // To a diagnosis, waves that were lost would look like an idle GPU.
        let waves = self.decoded_waves();
        let Some(waves) = waves.filter(|_| self.code.depth == Depth::Everything) else {
            return Diagnosis::default();
        };
        let evidence = self.evidence(waves);
        let missing_before = self.missing.lines();
        let own = self
            .missing
            .attempt("diagnosis", || diagnose::diagnose(&evidence));
        let own = own.unwrap_or_default();
        // Where the core answered every question, a fact that is gone was withdrawn on purpose.
        let went_unanswered = self.memory.gaps() != 0 || self.code.has_gaps();
        match &self.recorded {
            Some(recorded) if went_unanswered && own.lacks_facts_of(recorded) => {
                let why = "the core file lacks what it needs, so this is the one that was saved";
                // What the discarded diagnosis lacked is not what this one lacks.
                self.missing.replace(missing_before);
                for line in &self.recorded_missing {
                    self.missing.note(line.clone());
                }
                self.missing.note(Missing::new("a fresh diagnosis", why));
                recorded.clone()
            }
            _ => own,
        }
    }

    /// The snapshot.
    pub fn snapshot(&self) -> &'s Snapshot {
        self.snapshot
    }

    /// Every wave: those of the save areas, then those that only a trap record tells of.
    pub fn waves(&self) -> &[Wave<'s>] {
        self.decoded_waves().unwrap_or_default()
    }

    fn decoded_waves(&self) -> Option<&[Wave<'s>]> {
        let (snapshot, missing) = (self.snapshot, &self.missing);
        let decode = |code: &LoadedCode| {
            WaveDecoder {
                snapshot,
                code,
                missing,
            }
            .waves()
        };
        let without_files = || {
            let (objects, answers) = (&snapshot.code_objects, Answers::default());
            decode(&LoadedCode::new(
                objects,
                self.target,
                &self.memory,
                missing,
                answers,
                Depth::Memory,
            ))
        };
        let waves = self.waves.get_or_init(|| {
            let waves = missing.attempt("the kernels of waves", || decode(&self.code));
            waves.or_else(|| missing.attempt("wave state", without_files))
        });
        waves.as_deref()
    }

    /// Whether [`Self::waves`] has every wave of a queue.
    pub fn has_all_waves(&self, queue: &Queue) -> bool {
        self.decoded_waves().is_some() && wave::are_all_saved(self.snapshot, queue)
    }

    /// A wave's queue.
    pub fn queue(&self, wave: &Wave) -> Option<&'s Queue> {
        wave.queue_in(self.snapshot)
    }

    /// A wave as the report gives it.
    pub fn wave_state(&self, wave: &Wave, with_registers: bool) -> WaveState {
        wave_state::of(
            wave,
            self.snapshot,
            &self.code,
            &self.missing,
            with_registers,
        )
    }

    /// What makes a wave go on, if it is [`Wave::at_debug_trap`] on the new exception path.
    pub fn resumption(&self, wave: &Wave) -> Option<Edit> {
        wave.resumption(self.queue(wave)?)
    }

    /// The code objects that have been read so far, with their files.
    pub fn code_objects_used(&self) -> impl Iterator<Item = (&'s CodeObject, &CodeFile)> {
        self.code.files_used()
    }

    /// The frames of a host stack, innermost first, with inlined calls.
    pub fn host_frames(&self, stack: &[u64]) -> Vec<Frame> {
        self.host_symbols.stack(stack)
    }

    /// A 32-bit word of the process's memory.
    pub fn read_u32(&self, address: u64) -> Option<u32> {
        self.memory.read_u32(address)
    }

    pub(crate) fn all_missing(&self) -> Vec<Missing> {
        for caveat in self.code.caveats() {
            self.missing.note(caveat);
        }
        self.missing.lines()
    }

    /// Asks whatever `show --all` will want to know, and gives the answers.
    pub(crate) fn answers(&self) -> Answers {
        let report = self.unmarked_report(&View {
            all: true,
            ..View::default()
        });
        let diagnosis = Diagnosis {
            culprit: report.culprit,
            cause: report.cause,
            dispatch: report.dispatch,
            copy: report.copy,
            hang: report.hang,
        };
        Answers {
            host_frames: self.host_symbols.known_frames(),
            unreadable_pages: self.memory.unreadable_pages(),
            diagnosis: serde_json::to_string(&diagnosis).ok(),
            missing: report.missing,
            ..self.code.answers()
        }
    }
}
