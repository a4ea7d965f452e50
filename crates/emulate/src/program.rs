//! Functions, disassembled when first needed, and the edges between their instructions.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use crate::instruction::{Dialect, Flow, Instruction, Reg};
use crate::memory::{Memory, NoMemory};
use crate::trace::{StackAtStart, Trace};

/// A symbol any larger is corrupt.
const MAX_FUNCTION_BYTES: u64 = 16 << 20;
/// How far before a call its target may have been computed.
const MAX_TARGET_DISTANCE: usize = 256;

/// One machine instruction, as a disassembler gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disassembled {
    /// Its loaded address.
    pub address: u64,
    /// Its size in bytes.
    pub size: u32,
    /// Its assembly in LLVM's syntax; absent if it is not a valid instruction.
    pub text: Option<String>,
}

/// Where a [`Program`] gets its functions.
pub trait Code {
    /// The addresses of the function that holds `pc`.
    fn function_range(&self, pc: u64) -> Option<Range<u64>>;

    /// The instructions of such a range, by rising address.
    fn disassemble(&self, range: Range<u64>) -> Option<Vec<Disassembled>>;
}

/// One function's code.
pub struct Body {
    /// Its addresses.
    pub range: Range<u64>,
    dialect: Dialect,
    listing: Vec<Disassembled>,
    lowered: Vec<OnceCell<Rc<Instruction>>>,
    edges: OnceCell<Edges>,
}

#[derive(Default)]
struct Edges {
    /// The branches to each address.
    sources: HashMap<u64, Vec<Rc<Instruction>>>,
    /// The jumps that leave the function.
    exits: Vec<Rc<Instruction>>,
}

impl Body {
    fn index(&self, pc: u64) -> Option<usize> {
        self.listing
            .binary_search_by_key(&pc, |instruction| instruction.address)
            .ok()
    }

    fn nth(&self, index: usize) -> Rc<Instruction> {
        let raw = &self.listing[index];
        let lower = || {
            Instruction::lower(
                raw.address,
                raw.size,
                raw.text.as_deref().unwrap_or(""),
                self.dialect,
            )
        };
        Rc::clone(self.lowered[index].get_or_init(|| Rc::new(lower())))
    }

    /// The instruction that starts at `pc`.
    pub fn at(&self, pc: u64) -> Option<Rc<Instruction>> {
        Some(self.nth(self.index(pc)?))
    }

    /// The instruction that ends at `pc`.
    pub fn before(&self, pc: u64) -> Option<Rc<Instruction>> {
        let index = self
            .listing
            .partition_point(|instruction| instruction.address < pc)
            .checked_sub(1)?;
        Some(self.nth(index)).filter(|instruction| instruction.next == pc)
    }

    /// The instructions of this function that can run just before `pc`; a call stands for its callee.
    pub fn predecessors(&self, pc: u64) -> Vec<Rc<Instruction>> {
        let falls_through = |instruction: &Rc<Instruction>| match instruction.flow {
            Flow::Branch { target, condition } => condition.is_some() && target != pc,
            Flow::Next | Flow::Call(_) | Flow::Opaque => true,
            Flow::Jump(_) | Flow::End => false,
        };
        let branches = self.edges().sources.get(&pc).into_iter().flatten().cloned();
        self.before(pc)
            .filter(falls_through)
            .into_iter()
            .chain(branches)
            .collect()
    }

    /// The instructions from which no way leaves the function but through `pc`, and that one.
    pub fn leading_only_to(&self, pc: u64) -> HashSet<u64> {
        let is_end = |text: &String| text.starts_with("s_endpgm") || text == "s_trap 2";
        let ends = self
            .listing
            .iter()
            .filter(|it| it.text.as_ref().is_some_and(is_end));
        let exits = self.exits().iter().map(|exit| exit.address);
        let escaping = self.leading_to(ends.map(|it| it.address).chain(exits).collect(), Some(pc));
        &self.leading_to(vec![pc], None) - &escaping
    }

    /// Whether the instruction at `pc` can run again without the function having been left.
    pub fn is_in_loop(&self, pc: u64) -> bool {
        let earlier = self.predecessors(pc).iter().map(|it| it.address).collect();
        self.leading_to(earlier, None).contains(&pc)
    }

    /// These instructions, and those from which one can be reached without passing `stop`.
    fn leading_to(&self, mut open: Vec<u64>, stop: Option<u64>) -> HashSet<u64> {
        let mut seen = HashSet::new();
        while let Some(next) = open.pop() {
            if Some(next) != stop && seen.insert(next) {
                open.extend(self.predecessors(next).iter().map(|it| it.address));
            }
        }
        seen
    }

    /// The returns and tail calls.
    pub fn exits(&self) -> &[Rc<Instruction>] {
        &self.edges().exits
    }

    /// Where a call or jump goes, if the code just before it computes that from the pc.
    /// `memory` serves the global offset table.
    pub fn target(&self, instruction: &Instruction, memory: &dyn Memory) -> Option<u64> {
        let (Flow::Call(pair) | Flow::Jump(pair)) = instruction.flow else {
            return None;
        };
        let end = self.index(instruction.address)?;
        let straight = (end.saturating_sub(MAX_TARGET_DISTANCE)..end)
            .rev()
            .map(|index| self.nth(index));
        let mut steps = Vec::new();
        for step in straight.take_while(|step| step.flow == Flow::Next) {
            let reads_pc = step.text.starts_with("s_getpc");
            steps.push(step);
            if reads_pc {
                let mut trace = Trace::new(self.dialect, memory, StackAtStart::Unknown);
                steps.iter().rev().for_each(|step| _ = trace.execute(step));
                return trace.pair(pair);
            }
        }
        None
    }

    fn edges(&self) -> &Edges {
        self.edges.get_or_init(|| {
            let mut edges = Edges::default();
            let jumps = |text: &str| {
                ["s_branch", "s_cbranch", "s_setpc"]
                    .iter()
                    .any(|stem| text.starts_with(stem))
            };
            for index in (0..self.listing.len())
                .filter(|&index| self.listing[index].text.as_deref().is_some_and(jumps))
            {
                let instruction = self.nth(index);
                let target = match instruction.flow {
                    Flow::Branch { target, .. } => Some(target),
                    Flow::Jump(Reg::RETURN_ADDRESS) => None,
                    _ => self.target(&instruction, &NoMemory),
                };
                match target.filter(|target| self.range.contains(target)) {
                    Some(target) => edges.sources.entry(target).or_default().push(instruction),
                    None => edges.exits.push(instruction),
                }
            }
            edges
        })
    }
}

/// The loaded code, as waves of one processor and size run it.
pub struct Program<'c> {
    code: Box<dyn Code + 'c>,
    /// How its instructions are read.
    pub dialect: Dialect,

    /// By their first address.
    bodies: RefCell<BTreeMap<u64, Rc<Body>>>,
}

impl<'c> Program<'c> {
    /// Reads nothing yet.
    pub fn new(code: impl Code + 'c, dialect: Dialect) -> Self {
        Self {
            code: Box::new(code),
            dialect,
            bodies: RefCell::default(),
        }
    }

    /// The function that holds `pc`.
    pub fn body(&self, pc: u64) -> Option<Rc<Body>> {
        if let Some((_, body)) = self
            .bodies
            .borrow()
            .range(..=pc)
            .next_back()
            .filter(|known| pc < known.1.range.end)
        {
            return Some(Rc::clone(body));
        }
        let range = self.code.function_range(pc)?;
        if range.end - range.start > MAX_FUNCTION_BYTES {
            return None;
        }
        let listing = self.code.disassemble(range.clone())?;
        let lowered = vec![OnceCell::new(); listing.len()];
        let body = Rc::new(Body {
            range,
            dialect: self.dialect,
            listing,
            lowered,
            edges: OnceCell::new(),
        });
        self.bodies
            .borrow_mut()
            .insert(body.range.start, Rc::clone(&body));
        Some(body)
    }

    /// The instruction at `pc`.
    pub fn at(&self, pc: u64) -> Option<Rc<Instruction>> {
        self.body(pc)?.at(pc)
    }

    /// The call that returns to `address`.
    pub fn call_before(&self, address: u64) -> Option<Rc<Instruction>> {
        let call = self.body(address.checked_sub(4)?)?.before(address)?;
        matches!(call.flow, Flow::Call(_)).then_some(call)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Functions by their first address. Every instruction takes four bytes.
    struct Listing(&'static [(u64, &'static [&'static str])]);

    impl Code for Listing {
        fn function_range(&self, pc: u64) -> Option<Range<u64>> {
            let mut ranges = self
                .0
                .iter()
                .map(|&(start, lines)| start..start + 4 * lines.len() as u64);
            ranges.find(|range| range.contains(&pc))
        }

        fn disassemble(&self, range: Range<u64>) -> Option<Vec<Disassembled>> {
            let (_, lines) = self.0.iter().find(|function| function.0 == range.start)?;
            let listed = range.step_by(4).zip(*lines);
            Some(
                listed
                    .map(|(address, &text)| Disassembled {
                        address,
                        size: 4,
                        text: Some(text.into()),
                    })
                    .collect(),
            )
        }
    }

    pub fn program(functions: &'static [(u64, &'static [&'static str])]) -> Program<'static> {
        Program::new(
            Listing(functions),
            Dialect {
                lanes: 64,
                rdna: false,
            },
        )
    }

    #[test]
    fn an_instruction_is_reached_by_branches_and_by_falling_through() {
        let program = program(&[(
            0x100,
            &[
                "s_cbranch_scc1 2",
                "s_branch 2",
                "s_nop 0",
                "s_nop 0",
                "s_endpgm",
            ],
        )]);
        let before = |pc| -> Vec<u64> {
            let found = program.body(pc).unwrap().predecessors(pc);
            found
                .iter()
                .map(|instruction| instruction.address)
                .collect()
        };
        assert_eq!(before(0x108), [0; 0]);
        assert_eq!(before(0x10c), [0x108, 0x100]);
        assert_eq!(before(0x110), [0x10c, 0x104]);
        assert!(program.at(0x102).is_none() && program.at(0x114).is_none());
    }

    #[test]
    fn a_call_has_a_target_only_if_it_is_computed_from_the_pc() {
        let program = program(&[(
            0x100,
            &[
                "s_getpc_b64 s[4:5]",
                "s_add_u32 s4, s4, 0xfc",
                "s_addc_u32 s5, s5, 0",
                "s_swappc_b64 s[30:31], s[4:5]",
                "s_swappc_b64 s[30:31], s[6:7]",
                "s_endpgm",
            ],
        )]);
        let target = |returns_to| {
            let call = program.call_before(returns_to).unwrap();
            program.body(0x100).unwrap().target(&call, &NoMemory)
        };
        assert_eq!((target(0x110), target(0x114)), (Some(0x200), None));
    }
}
