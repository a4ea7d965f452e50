//! Follows branches and calls.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rocr_debug_emulate::instruction::{self, Flow, Place, Reg, Source};

use super::Thread;
use super::state::State;
use super::values::Leaf;
use crate::algebra::Condition;
use crate::graph::{Block, Exit, Graph};
use crate::launch::Words;
use crate::unknown::{Doubt, Reason};

/// Instructions, for one run.
const MAX_STEPS: usize = 250_000;
const MAX_CALL_DEPTH: usize = 32;
/// Stands for a block where a function has returned.
const RETURNED: usize = usize::MAX;

/// States by the block that they are about to run.
#[derive(Default)]
pub struct Pending(pub BTreeMap<usize, State>);

/// How one pass through a loop's body has ended.
#[derive(Default)]
pub struct Turn {
    pub again: Option<State>,
    pub exits: Pending,
}

impl Thread<'_> {
    pub(super) fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS || self.values.algebra.is_spent
    }

    /// Whether there are steps to spare for what is not sure to be of use.
    pub(super) fn has_steps_to_spare(&self) -> bool {
        self.steps < MAX_STEPS / 3 && self.values.algebra.has_work_to_spare()
    }

    pub(super) fn add(&mut self, pending: &mut Pending, block: usize, state: State) {
        match pending.0.entry(block) {
            Entry::Vacant(place) => _ = place.insert(state),
            Entry::Occupied(mut known) => known.get_mut().join(&state, &mut self.values),
        }
    }

    /// The state of the threads that return.
    pub(super) fn function(&mut self, entry: u64, state: State) -> Option<State> {
        let graph = self.plan.code.graph(entry);
        self.region(&graph, None, state).exits.0.remove(&RETURNED)
    }

    /// Runs one turn of the loop with this header, or else the whole function.
    pub(super) fn region(&mut self, graph: &Graph, header: Option<usize>, state: State) -> Turn {
        let (mut open, mut turn) = (Pending::default(), Turn::default());
        open.0.insert(header.unwrap_or(0), state);
        while let Some((index, state)) = open.0.pop_first() {
            let block = &graph.0[index];
            let successors = match Some(index) != header && !block.members.is_empty() {
                true => self.run_loop(graph, index, state).0.into_iter().collect(),
                false => self.block(block, state),
            };
            for (next, state) in successors {
                let is_inside =
                    header.map_or(next != RETURNED, |it| graph.0[it].members.contains(&next));
                match &mut turn.again {
                    Some(again) if Some(next) == header => again.join(&state, &mut self.values),
                    None if Some(next) == header => turn.again = Some(state),
                    _ if !is_inside => self.add(&mut turn.exits, next, state),
                    _ if next > index => self.add(&mut open, next, state),
                    _ => self.lose(block.address, state.path, Reason::Instruction.into()),
                }
            }
        }
        turn
    }

    fn block(&mut self, block: &Block, mut state: State) -> Vec<(usize, State)> {
        self.steps += block.steps.len() + 4;
        if self.is_spent() {
            self.lose(block.address, state.path, Reason::Effort.into());
            return Vec::new();
        }
        for step in &block.steps {
            let instruction = &*step.instruction;
            self.pc = instruction.address;
            if instruction.assigns.is_empty()
                && instruction.memory.is_none()
                && !is_other_access(&instruction.text)
            {
                continue;
            }
            self.values.rests_on = Words::default();
            let lanes = self.active_lanes(&state);
            let callee = match instruction.flow {
                Flow::Call(pair) => Some(self.address_in(&state, pair)),
                _ => None,
            };
            match &instruction.memory {
                Some(op) => self.access(instruction, op, &mut state, lanes),
                None => self.compute(step, &mut state, lanes),
            }
            if instruction.memory.is_none() && is_other_access(&instruction.text) {
                self.lose(
                    instruction.address,
                    lanes.active,
                    Reason::Instruction.into(),
                );
            }
            if let Some(callee) = callee {
                match self.call(instruction.next, callee, state) {
                    Some(returned) => state = returned,
                    None => return Vec::new(),
                }
            }
        }
        let end = block
            .steps
            .last()
            .map_or(block.address, |it| it.instruction.next);
        match block.exit {
            Exit::Go(next) => vec![(next, state)],
            Exit::Branch(condition, both) => self.branch(condition, both, state),
            Exit::End => Vec::new(),
            Exit::Leave(pair) => match self.address_in(&state, pair) {
                target
                    if pair == Reg::RETURN_ADDRESS
                        || target.ok() == self.callers.last().copied() =>
                {
                    vec![(RETURNED, state)]
                }
                callee => Vec::from_iter(self.call(end, callee, state).map(|it| (RETURNED, it))),
            },
            Exit::Lost => {
                self.lose(end, state.path, Reason::Instruction.into());
                Vec::new()
            }
        }
    }

    fn address_in(&mut self, state: &State, pair: Reg) -> Result<u64, Doubt> {
        self.values.rests_on = Words::default();
        let cases = self.input(state, Source::Place(Place::Pair(pair)), state.path);
        self.matters |= self.values.rests_on;
        match self.values.joined(&cases) {
            Leaf::Unknown(doubt) => Err(doubt),
            Leaf::Number(form, _) if form.value().is_some() => Ok(form.offset as u64),
            _ => Err(Reason::Instruction.into()),
        }
    }

    fn call(&mut self, returns_to: u64, callee: Result<u64, Doubt>, state: State) -> Option<State> {
        let is_too_deep = self.callers.len() == MAX_CALL_DEPTH;
        match callee.and_then(|it| {
            if is_too_deep {
                Err(Reason::Effort.into())
            } else {
                Ok(it)
            }
        }) {
            Ok(entry) => {
                let inner = self.callers.iter().copied().chain([returns_to]).collect();
                let outer = std::mem::replace(&mut self.callers, inner);
                let returned = self.function(entry, state);
                self.callers = outer;
                returned
            }
            Err(doubt) => {
                self.lose(returns_to, state.path, doubt);
                None
            }
        }
    }

    fn branch(
        &mut self,
        test: instruction::Condition,
        both: [usize; 2],
        state: State,
    ) -> Vec<(usize, State)> {
        self.values.rests_on = Words::default();
        let lanes = self.active_lanes(&state);
        self.values.algebra.assume(state.path);
        let is_set = match test.place {
            Place::Mask(Reg::EXEC) => lanes.exec,
            Place::Mask(first) => self.in_any_lane(&state, first, lanes),
            _ => self.mask(&state, Reg::SCC, state.path),
        };
        self.matters |= self.values.rests_on;
        let algebra = &mut self.values.algebra;
        let paths: [Condition; 2] = [
            algebra.unless(state.path, is_set),
            algebra.and(state.path, is_set),
        ];
        match paths.map(|it| algebra.may_hold(it)) {
            [true, true] => {
                let clear = State {
                    path: paths[0],
                    ..state.clone()
                };
                vec![
                    (both[0], clear),
                    (
                        both[1],
                        State {
                            path: paths[1],
                            ..state
                        },
                    ),
                ]
            }
            [_, is_set] => vec![(both[usize::from(is_set)], state)],
        }
    }
}

/// Whether an instruction of which no access is known makes one all the same.
fn is_other_access(text: &str) -> bool {
    let is_shared = text.starts_with("ds_")
        && !["permute", "swizzle", "nop"]
            .iter()
            .any(|it| text.contains(it));
    is_shared || text.starts_with("image_") || text.starts_with("tbuffer_")
}
