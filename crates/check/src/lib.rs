//! Works out which bytes a launch will touch, and holds that against its buffers.
//!
//! The kernel is run once, for a thread whose ids are variables. A search then looks for ids at
//! which an access leaves its buffer, and that one thread is replayed to confirm it. The caller
//! supplies the code and the [`World`]; nothing here knows of snapshots, files or reports.

mod algebra;
mod confirm;
mod formula;
mod graph;
mod ids;
mod judge;
mod launch;
mod search;
mod span;
mod thread;
mod unknown;

use rustc_hash::FxHashMap;

pub use confirm::{Finding, Wrong};
pub use ids::Position;
pub use launch::{Launch, Place, Readable, Words, World};
pub use thread::{Code, Pointer};
pub use unknown::Reason;

use judge::Judge;
use thread::{Base, Plan};
use unknown::Doubt;

/// Each run after the first reads the tables and unrolls the loops that the one before has lacked.
const MAX_RUNS: usize = 5;
/// For one launch. An unrolled loop without line numbers counts once.
const MAX_SUSPECTS: usize = 16;

/// What a launch will do.
#[derive(Debug, Default)]
pub struct Verdict {
    /// One for each line, kind of access and pointer.
    pub findings: Vec<Finding>,
    /// Why some accesses could not be checked.
    pub unchecked: Option<Reason>,
    /// The arguments that all this rests on. Other values of the rest change nothing.
    pub matters: Words,
    /// Whether it rests on memory that kernels can write.
    pub rests_on_data: bool,
    /// Whether it rests on how far apart two buffers lie.
    pub rests_on_distances: bool,
    /// Whether no access at all could be checked.
    pub is_void: bool,
}

/// Checks a launch. The result does not depend on the time that this takes.
pub fn check(code: &Code, launch: &Launch, world: &dyn World) -> Verdict {
    let (mut refined, mut distrusted) = (Doubt::NONE, Vec::new());
    let mut verdict = Verdict {
        unchecked: Some(Reason::Effort),
        is_void: true,
        ..Verdict::default()
    };
    for number in 0..MAX_RUNS {
        let plan = Plan {
            code,
            launch,
            world,
            refined,
            distrusted: &distrusted,
            replay: None,
        };
        let mut run = thread::run(plan);
        verdict.matters |= run.matters;
        verdict.rests_on_distances |=
            run.related
                .iter()
                .any(|tags| match tags.map(|it| run.bases.get(&it)) {
                    [Some(Base::One(a)), Some(Base::One(b))] => {
                        world.place(a.value) != world.place(b.value)
                    }
                    _ => false,
                });
        if run.algebra.is_spent || run.is_cut && number > 0 {
            break;
        }
        let mut judge = Judge::new(&mut run, launch, world);
        let overwritten = judge.overwritten();
        judge.judge();
        if judge.run.algebra.is_spent {
            break;
        }
        let is_refinable = !refined.covers(judge.curable);
        refined |= judge.curable;
        if overwritten.is_empty() {
            conclude(plan, &judge, &mut verdict);
            if !is_refinable {
                break;
            }
        } else if !is_refinable {
            distrusted.extend(overwritten);
        }
    }
    verdict
}

fn conclude(plan: Plan, judge: &Judge, verdict: &mut Verdict) {
    let (mut replays, mut doubt) = (FxHashMap::default(), judge.doubt);
    verdict.findings.clear();
    for (number, suspect) in judge.suspects.iter().enumerate() {
        let confirmed = (number < MAX_SUSPECTS).then(|| {
            let replay = || confirm::replay(plan, suspect.position, &judge.run.first_lanes);
            let replayed = replays.entry(suspect.position).or_insert_with(replay);
            confirm::confirm(plan, replayed, suspect).filter(|_| !replayed.algebra.is_spent)
        });
        match confirmed.flatten() {
            Some(finding) => verdict.findings.push(finding),
            None => doubt |= Reason::Effort.into(),
        }
    }
    verdict.unchecked = doubt.reason();
    verdict.rests_on_data = !judge.run.trusted.is_empty();
    verdict.is_void = false;
}
