//! Walks back from where a wave stopped, along every way that it can have come.
//!
//! A way whose instructions contradict the saved registers is dropped. What the rest agree on holds.

use std::rc::Rc;

use rocr_debug_emulate::instruction::{Flow, Instruction, Reg};
use rocr_debug_emulate::trace::{StackAtStart, Trace};

use super::{Fault, Verdict};
use crate::diagnose::budget::Budget;
use crate::diagnose::emulated_wave::EmulatedWave;

/// The first way is this long, and each later one at most four times its parent.
const FIRST_LENGTH: usize = 24;
const MAX_LENGTH: usize = 1500;
/// How many times to look further back without learning anything, with a hit and without one.
const FRUITLESS_LOOKS_WITH_HIT: u32 = 3;
const FRUITLESS_LOOKS: u32 = 7;

/// A way to the stop.
#[derive(Clone)]
struct Way {
    /// The last instruction first.
    steps: Vec<Rc<Instruction>>,
    start: u64,
    /// The return addresses at `start`, the innermost last.
    callers: Vec<u64>,
}

/// An instruction that can have run just before a way.
struct Edge {
    instruction: Rc<Instruction>,
    callers: Vec<u64>,
}

enum Frontier {
    Launch,
    /// Every edge that leads here; none if nothing does.
    Edges(Vec<Edge>),
    Unknown,
}

impl Way {
    fn prepend(&mut self, edge: Edge) {
        (self.start, self.callers) = (edge.instruction.address, edge.callers);
        self.steps.push(edge.instruction);
    }
}

struct Walk<'w> {
    emulated: &'w EmulatedWave<'w>,
    fault: &'w Fault<'w>,
    budget: &'w Budget,
    reread: bool,
}

/// With `reread`, loads from global memory are taken to have returned what it holds now.
pub fn from_stop(
    emulated: &EmulatedWave,
    fault: &Fault,
    budget: &Budget,
    reread: bool,
) -> Option<Verdict> {
    emulated.program.at(emulated.wave.pc)?;
    let callers = emulated.callers().into_iter().rev().collect();
    let way = Way {
        steps: Vec::new(),
        start: emulated.wave.pc,
        callers,
    };
    Walk {
        emulated,
        fault,
        budget,
        reread,
    }
    .explore(way, &Verdict::default(), 0)
}

impl Walk<'_> {
    /// None if the wave cannot have come this way.
    fn explore(&self, mut way: Way, parent: &Verdict, fruitless: u32) -> Option<Verdict> {
        let limit = (way.steps.len() * 4).clamp(FIRST_LENGTH, MAX_LENGTH);
        let frontier = loop {
            match self.frontier(&way) {
                Frontier::Edges(mut edges) if edges.len() == 1 && way.steps.len() < limit => {
                    way.prepend(edges.remove(0))
                }
                Frontier::Edges(edges) if edges.is_empty() => return None,
                frontier => break frontier,
            }
        };
        let verdict = self.judge(&way, matches!(frontier, Frontier::Launch))?;
        let moved = verdict
            .hit
            .as_ref()
            .is_some_and(|hit| parent.hit.as_ref().is_none_or(|known| !known.is_same(hit)));
        let fruitless = if moved { 0 } else { fruitless + 1 };
        let allowed = if verdict.hit.is_some() && verdict.doubts.is_empty() {
            FRUITLESS_LOOKS_WITH_HIT
        } else {
            FRUITLESS_LOOKS
        };
        let Frontier::Edges(edges) = frontier else {
            return Some(verdict);
        };
        if fruitless >= allowed || way.steps.len() >= MAX_LENGTH || self.budget.is_spent() {
            return Some(verdict);
        }
        let mut longer: Vec<Verdict> = Vec::new();
        for edge in edges {
            let mut way = way.clone();
            way.prepend(edge);
            longer.extend(self.explore(way, &verdict, fruitless));
        }
        (!longer.is_empty()).then(|| self.merge(verdict, longer))
    }

    /// Joins the verdicts of all the feasible ways that end in the one that gave `own`.
    fn merge(&self, own: Verdict, mut longer: Vec<Verdict>) -> Verdict {
        // A wave that faulted did not come by a way without a bad access.
        if !self.emulated.wave.reasons.is_empty() && !longer.iter().all(Verdict::is_clean) {
            longer.retain(|verdict| !verdict.is_clean());
        }
        if longer.len() == 1 {
            return longer.remove(0);
        }
        let mut merged = Verdict {
            complete: longer.iter().all(|verdict| verdict.complete),
            ..own
        };
        let hits: Vec<_> = longer
            .iter()
            .filter_map(|verdict| verdict.hit.as_ref())
            .collect();
        let unanimous = hits
            .first()
            .filter(|first| hits.iter().all(|hit| hit.is_same(first)));
        let mut doubts: Vec<u64> = longer
            .iter()
            .flat_map(|verdict| verdict.doubts.clone())
            .collect();
        match unanimous {
            Some(&hit) if hits.len() == longer.len() => {
                let mut hit = hit.clone();
                hit.lanes = hits
                    .iter()
                    .fold(hit.lanes, |lanes, other| lanes & other.lanes);
                hit.origins
                    .retain(|origin| hits.iter().all(|other| other.origins.contains(origin)));
                if hits.iter().any(|other| other.callers != hit.callers) {
                    hit.callers.clear();
                }
                merged.hit = Some(hit);
            }
            _ => doubts.extend(hits.iter().map(|hit| hit.pc)),
        }
        doubts.sort_unstable();
        doubts.dedup();
        Verdict { doubts, ..merged }
    }

    fn judge(&self, way: &Way, from_launch: bool) -> Option<Verdict> {
        let mut trace = self.trace(way, from_launch);
        self.budget
            .spend(trace.solve() * way.steps.len() * 2 + FIRST_LENGTH);
        if trace.is_contradicted() {
            return None;
        }
        if self.reread {
            let (mut bolder, rewritten) = (trace.clone(), trace.rewritten_words());
            bolder.reread_memory(rewritten.clone());
            self.budget.spend(bolder.solve() * way.steps.len() * 2);
            if !bolder.is_contradicted() && bolder.rewritten_words().is_subset(&rewritten) {
                trace = bolder;
            }
        }
        let callers: Vec<u64> = way.callers.iter().rev().copied().collect();
        Some(Verdict {
            complete: from_launch,
            ..self.fault.judge(self.emulated, &trace, &callers)
        })
    }

    fn trace(&self, way: &Way, from_launch: bool) -> Trace<'_> {
        let emulated = self.emulated;
        let mut trace = Trace::new(
            emulated.program.dialect,
            emulated,
            StackAtStart::CurrentUnlessWritten,
        );
        let at_start = if from_launch {
            emulated.at_launch()
        } else {
            emulated.invariant()
        };
        at_start
            .iter()
            .for_each(|(register, value)| trace.assume_at_start(*register, value));
        for (index, instruction) in way.steps.iter().enumerate().rev() {
            let next = index
                .checked_sub(1)
                .map_or(emulated.wave.pc, |later| way.steps[later].address);
            trace.append(instruction, Some(next));
        }
        // What an unfinished load leaves in its destination is not defined.
        let in_flight = trace.in_flight(way.steps.len().saturating_sub(1));
        for (register, value) in emulated.saved() {
            if trace.writer(*register).is_none_or(|step| !in_flight[step]) {
                trace.assume_at_end(*register, value);
            }
        }
        trace
    }

    fn frontier(&self, way: &Way) -> Frontier {
        let Some(body) = self.emulated.program.body(way.start) else {
            return Frontier::Unknown;
        };
        let before = body.predecessors(way.start);
        if Some(way.start) == self.emulated.entry() {
            return Frontier::Launch;
        }
        let mut edges = Vec::new();
        if way.start == body.range.start {
            let Some(edge) = self.call_into(way) else {
                return Frontier::Unknown;
            };
            edges.push(edge);
        }
        for instruction in before {
            match instruction.flow {
                Flow::Opaque => return Frontier::Unknown,
                Flow::Call(_) => {
                    let callee = body
                        .target(&instruction, self.emulated)
                        .and_then(|target| self.emulated.program.body(target));
                    let Some(callee) = callee else {
                        return Frontier::Unknown;
                    };
                    if callee
                        .exits()
                        .iter()
                        .any(|exit| exit.flow != Flow::Jump(Reg::RETURN_ADDRESS))
                    {
                        return Frontier::Unknown;
                    }
                    let callers = [&way.callers[..], &[way.start]].concat();
                    edges.extend(callee.exits().iter().map(|exit| Edge {
                        instruction: Rc::clone(exit),
                        callers: callers.clone(),
                    }));
                }
                _ => edges.push(Edge {
                    instruction,
                    callers: way.callers.clone(),
                }),
            }
        }
        // Forward edges first: they lead towards the launch.
        edges.sort_by_key(|edge| edge.instruction.address >= way.start);
        Frontier::Edges(edges)
    }

    /// The call that entered the function at the way's start, unless a tail call may lie between.
    fn call_into(&self, way: &Way) -> Option<Edge> {
        let (&address, callers) = way.callers.split_last()?;
        let call = self.emulated.program.call_before(address)?;
        let target = self
            .emulated
            .program
            .body(call.address)?
            .target(&call, self.emulated)?;
        (target == way.start).then(|| Edge {
            instruction: call,
            callers: callers.to_vec(),
        })
    }
}
