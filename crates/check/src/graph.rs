//! A function's basic blocks, in an order in which each comes after all that lead to it, but for
//! the edges that close loops.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rocr_debug_emulate::instruction::{Condition, Flow, Instruction, Place, Reg};
use rocr_debug_emulate::memory::NoMemory;
use rocr_debug_emulate::program::Program;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::formula::Formula;

pub struct Step {
    pub instruction: Rc<Instruction>,
    /// For each of its results.
    pub formulas: SmallVec<[Formula; 2]>,
    /// Whether scc is written again before anything reads it.
    pub is_scc_dead: bool,
}

#[derive(Clone, Copy)]
pub enum Exit<T = usize> {
    Go(T),
    /// Where it leads if the condition is clear, and if it is set.
    Branch(Condition, [T; 2]),
    /// A return, or a tail call.
    Leave(Reg),
    End,
    /// What comes next is not modelled.
    Lost,
}

impl<T: Copy> Exit<T> {
    fn successors(&self) -> &[T] {
        match self {
            Self::Go(next) => std::slice::from_ref(next),
            Self::Branch(_, both) => both,
            _ => &[],
        }
    }
}

pub struct Block {
    pub address: u64,
    pub steps: Vec<Step>,
    pub exit: Exit,
    /// The blocks of the loop that starts here. It is empty if none does.
    pub members: BTreeSet<usize>,
}

/// The entry is block 0.
pub struct Graph(pub Vec<Block>);

impl Graph {
    pub fn of(program: &Program, entry: u64) -> Self {
        let (mut reached, mut starts) = (BTreeMap::new(), BTreeSet::from([entry]));
        let mut open = vec![(entry, Indexing::Off)];
        while let Some((pc, mut indexing)) = open.pop() {
            if reached.contains_key(&pc) {
                continue;
            }
            let instruction = program.at(pc).map(|it| indexing.without(it, program));
            let exit = instruction
                .as_ref()
                .map_or(Some(Exit::Lost), |it| exit_of(program, it));
            match &exit {
                Some(exit) => {
                    starts.extend(exit.successors());
                    open.extend(exit.successors().iter().map(|&it| (it, indexing)));
                }
                None => open.extend(instruction.as_ref().map(|it| (it.next, indexing))),
            }
            reached.insert(pc, (instruction, exit));
        }
        let block = |&start: &u64| {
            let (mut pc, mut instructions) = (start, Vec::new());
            loop {
                let (instruction, exit) = &reached[&pc];
                instructions.extend(instruction.clone());
                pc = instruction.as_ref().map_or(pc, |it| it.next);
                if let Some(exit) = exit.or(starts.contains(&pc).then_some(Exit::Go(pc))) {
                    return (start, (instructions, exit));
                }
            }
        };
        let mut found: FxHashMap<_, _> = starts.iter().map(block).collect();
        let order = in_order(entry, |pc| found[&pc].1.successors().to_vec());
        let index: FxHashMap<u64, usize> = order.iter().copied().zip(0..).collect();
        let blocks = order.iter().filter_map(|&address| {
            let (instructions, exit) = found.remove(&address)?;
            let exit = match exit {
                Exit::Go(next) => Exit::Go(index[&next]),
                Exit::Branch(condition, both) => Exit::Branch(condition, both.map(|it| index[&it])),
                Exit::Leave(pair) => Exit::Leave(pair),
                Exit::End => Exit::End,
                Exit::Lost => Exit::Lost,
            };
            Some(Block {
                address,
                steps: steps(program, instructions),
                exit,
                members: BTreeSet::new(),
            })
        });
        let mut graph = Self(blocks.collect());
        graph.find_loops();
        graph
    }

    /// A loop that can be entered at two blocks is left out, and is lost at its closing edge.
    fn find_loops(&mut self) {
        let mut sources = vec![Vec::new(); self.0.len()];
        for (index, block) in self.0.iter().enumerate() {
            (block.exit.successors().iter()).for_each(|&next| sources[next].push(index));
        }
        for (header, block) in self.0.iter_mut().enumerate() {
            let mut open: Vec<_> = sources[header]
                .iter()
                .copied()
                .filter(|&it| it >= header)
                .collect();
            block.members.extend((!open.is_empty()).then_some(header));
            while let Some(member) = open.pop() {
                if member < header {
                    block.members.clear();
                    break;
                } else if block.members.insert(member) {
                    open.extend(&sources[member]);
                }
            }
        }
    }
}

/// Which operand's register a move chooses by an index, as for a small array of the thread's own.
#[derive(Clone, Copy, PartialEq)]
enum Indexing {
    Off,
    Source,
    Destination,
}

impl Indexing {
    /// An instruction that instead makes unknown all that this one may write.
    fn without(&mut self, instruction: Rc<Instruction>, program: &Program) -> Rc<Instruction> {
        /// The largest array that the compiler keeps in registers.
        const MAX_ARRAY: u32 = 32;
        let Instruction {
            text,
            address,
            next,
            ..
        } = &*instruction;
        let first = text
            .split([' ', ','])
            .nth(1)
            .and_then(|it| it.strip_prefix('v')?.parse::<u32>().ok());
        let text = match (*self, first) {
            _ if text.starts_with("s_set_gpr_idx_o") => {
                *self = match text {
                    _ if text.ends_with("off") => Self::Off,
                    _ if text.contains("DST") => Self::Destination,
                    _ => Self::Source,
                };
                "s_nop 0".to_owned()
            }
            (mode, Some(first)) if text.starts_with("v_movreld") || mode == Self::Destination => {
                format!("v_indexed v[{first}:{}]", (first + MAX_ARRAY - 1).min(255))
            }
            (Self::Source, Some(first)) => format!("v_indexed v{first}"),
            _ => return instruction,
        };
        Rc::new(Instruction::lower(
            *address,
            (next - address) as u32,
            &text,
            program.dialect,
        ))
    }
}

/// None if the next instruction follows.
fn exit_of(program: &Program, instruction: &Instruction) -> Option<Exit<u64>> {
    Some(match instruction.flow {
        Flow::Next | Flow::Call(_) => return None,
        Flow::Branch {
            target,
            condition: None,
        } => Exit::Go(target),
        Flow::Branch {
            target,
            condition: Some(condition),
        } => {
            let mut both = [target, instruction.next];
            both.rotate_left(condition.taken_if_set.into());
            Exit::Branch(condition, both)
        }
        Flow::Jump(pair) => {
            let body = program.body(instruction.address)?;
            let target = body.target(instruction, &NoMemory);
            (target.filter(|it| body.range.contains(it))).map_or(Exit::Leave(pair), Exit::Go)
        }
        Flow::End => Exit::End,
        Flow::Opaque => Exit::Lost,
    })
}

/// Reverse postorder.
fn in_order(entry: u64, successors: impl Fn(u64) -> Vec<u64>) -> Vec<u64> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::from([entry]));
    let sorted = |pc| {
        let mut all = successors(pc);
        all.sort_unstable();
        (pc, all)
    };
    let mut path = vec![sorted(entry)];
    while let Some((pc, left)) = path.last_mut() {
        match left.pop() {
            Some(next) => path.extend(seen.insert(next).then(|| sorted(next))),
            None => {
                order.push(*pc);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

fn steps(program: &Program, instructions: Vec<Rc<Instruction>>) -> Vec<Step> {
    let mut is_scc_dead = false;
    let step = |instruction: Rc<Instruction>| {
        let assigns = instruction.assigns.iter().enumerate();
        let step = Step {
            formulas: assigns
                .map(|(index, it)| Formula::of(&instruction.text, index, it))
                .collect(),
            is_scc_dead,
            instruction,
        };
        let Instruction { assigns, flow, .. } = &*step.instruction;
        is_scc_dead |= assigns.iter().any(|it| it.to == Place::Word(Reg::SCC));
        is_scc_dead &= !matches!(flow, Flow::Branch { .. })
            && step
                .instruction
                .reads(program.dialect)
                .all(|it| it != Reg::SCC);
        step
    };
    let mut steps: Vec<_> = instructions.into_iter().rev().map(step).collect();
    steps.reverse();
    steps
}
