//! One way by which a wave can have come to its stop, built backwards from there.

use std::rc::Rc;

use rocr_debug_emulate::instruction::{Flow, Instruction, Reg};
use rocr_debug_emulate::trace::{StackAtStart, Trace};

use super::budget::Budget;
use super::emulated_wave::EmulatedWave;

/// Setting up a trace costs about as much as this many steps.
const STEPS_TO_START: usize = 24;

/// A way to the stop.
#[derive(Clone, Debug)]
pub struct Way {
    /// The last instruction first.
    steps: Vec<Rc<Instruction>>,
    start: u64,
    /// The return addresses at `start`, the innermost last.
    callers: Vec<u64>,
}

/// An instruction that can have run just before a way.
pub struct Edge {
    instruction: Rc<Instruction>,
    callers: Vec<u64>,
}

pub enum Frontier {
    Launch,
    /// Every edge that leads here; none if nothing does.
    Edges(Vec<Edge>),
    Unknown,
}

impl Way {
    /// The way of no steps, or of the access that the wave stopped on; none if the code at the stop cannot be read.
    pub fn at_stop(emulated: &EmulatedWave) -> Option<Self> {
        emulated.program.at(emulated.wave.pc)?;
        Some(Self {
            steps: emulated.replayed_access().into_iter().collect(),
            start: emulated.wave.pc,
            callers: emulated.callers().into_iter().rev().collect(),
        })
    }

    /// The way back as far as every fork has just one branch that fits the saved registers.
    pub fn only_one(emulated: &EmulatedWave, budget: &Budget) -> Option<Self> {
        Self::at_stop(emulated)?.while_only_one(emulated, budget)
    }

    /// The same, going on from this way.
    pub fn while_only_one(self, emulated: &EmulatedWave, budget: &Budget) -> Option<Self> {
        const MAX_LENGTH: usize = 600;
        let longer = |mut way: Self| Some((way.extend(emulated, MAX_LENGTH)?, way));
        let (mut frontier, mut way) = longer(self)?;
        while let Frontier::Edges(edges) = frontier {
            let fitting = edges.into_iter().filter_map(|edge| {
                let mut way = way.clone();
                way.prepend(edge);
                longer(way).filter(|it| it.1.solve(emulated, budget, false).is_some())
            });
            match <[_; 1]>::try_from(fitting.collect::<Vec<_>>()) {
                Ok([only]) if way.len() < MAX_LENGTH && !budget.is_spent() => {
                    (frontier, way) = only
                }
                _ => break,
            }
        }
        Some(way)
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// The return addresses at its start, innermost first.
    pub fn callers(&self) -> Vec<u64> {
        self.callers.iter().rev().copied().collect()
    }

    pub fn prepend(&mut self, edge: Edge) {
        (self.start, self.callers) = (edge.instruction.address, edge.callers);
        self.steps.push(edge.instruction);
    }

    /// Goes back while there is no choice, up to a length. None if nothing leads there.
    pub fn extend(&mut self, emulated: &EmulatedWave, limit: usize) -> Option<Frontier> {
        loop {
            match self.frontier(emulated) {
                Frontier::Edges(mut edges) if edges.len() == 1 && self.len() < limit => {
                    self.prepend(edges.remove(0))
                }
                Frontier::Edges(edges) if edges.is_empty() => return None,
                frontier => return Some(frontier),
            }
        }
    }

    /// Its trace, unless that contradicts the saved registers. With `reread`, loads from global
    /// memory are taken to have returned what it holds now, if nothing speaks against that.
    pub fn solve<'m>(
        &self,
        emulated: &'m EmulatedWave,
        budget: &Budget,
        reread: bool,
    ) -> Option<Trace<'m>> {
        let mut trace = self.trace(emulated);
        budget.spend(trace.solve() * self.len() * 2 + STEPS_TO_START);
        if trace.is_contradicted() {
            return None;
        }
        if reread {
            let (mut bolder, rewritten) = (trace.clone(), trace.rewritten_words());
            bolder.reread_memory(rewritten.clone());
            budget.spend(bolder.solve() * self.len() * 2);
            if !bolder.is_contradicted() && bolder.rewritten_words().is_subset(&rewritten) {
                return Some(bolder);
            }
        }
        Some(trace)
    }

    /// The way's trace, with all that is known at its two ends, and not yet solved.
    fn trace<'m>(&self, emulated: &'m EmulatedWave) -> Trace<'m> {
        let mut trace = Trace::new(
            emulated.program.dialect,
            emulated,
            StackAtStart::CurrentUnlessWritten,
        );
        let at_start = if Some(self.start) == emulated.entry() {
            emulated.at_launch()
        } else {
            emulated.invariant()
        };
        at_start
            .iter()
            .for_each(|(register, value)| trace.assume_at_start(*register, value));
        for (index, instruction) in self.steps.iter().enumerate().rev() {
            let next = index
                .checked_sub(1)
                .map_or_else(|| emulated.next_pc(), |later| self.steps[later].address);
            trace.append(instruction, Some(next));
        }
        // What an unfinished load leaves in its destination is not defined.
        let in_flight = trace.in_flight(self.steps.len().saturating_sub(1));
        for (register, value) in emulated.saved() {
            if trace.writer(*register).is_none_or(|step| !in_flight[step]) {
                trace.assume_at_end(*register, value);
            }
        }
        trace
    }

    /// What lies before the way.
    fn frontier(&self, emulated: &EmulatedWave) -> Frontier {
        let Some(body) = emulated.program.body(self.start) else {
            return Frontier::Unknown;
        };
        let before = body.predecessors(self.start);
        if Some(self.start) == emulated.entry() {
            return Frontier::Launch;
        }
        let mut edges = Vec::new();
        if self.start == body.range.start {
            let Some(edge) = self.call_into(emulated) else {
                return Frontier::Unknown;
            };
            edges.push(edge);
        }
        for instruction in before {
            match instruction.flow {
                Flow::Opaque => return Frontier::Unknown,
                Flow::Call(_) => {
                    let callee = body
                        .target(&instruction, emulated)
                        .and_then(|target| emulated.program.body(target));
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
                    let callers = [&self.callers[..], &[self.start]].concat();
                    edges.extend(callee.exits().iter().map(|exit| Edge {
                        instruction: Rc::clone(exit),
                        callers: callers.clone(),
                    }));
                }
                _ => edges.push(Edge {
                    instruction,
                    callers: self.callers.clone(),
                }),
            }
        }
        // Forward edges first: they lead towards the launch.
        edges.sort_by_key(|edge| edge.instruction.address >= self.start);
        Frontier::Edges(edges)
    }

    /// The call that entered the function at the way's start, unless a tail call may lie between.
    fn call_into(&self, emulated: &EmulatedWave) -> Option<Edge> {
        let (&address, callers) = self.callers.split_last()?;
        let call = emulated.program.call_before(address)?;
        let target = emulated
            .program
            .body(call.address)?
            .target(&call, emulated)?;
        (target == self.start).then(|| Edge {
            instruction: call,
            callers: callers.to_vec(),
        })
    }
}
