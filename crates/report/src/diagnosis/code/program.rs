//! Functions, disassembled when first needed, and the edges between their instructions.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use rocr_debug_snapshot::isa::Isa;

use super::{Dialect, Flow, Instruction, Reg};
use crate::Context;
use crate::diagnosis::trace::{Memory, NoMemory, StackAtStart, Trace};
use crate::wave::Wave;

/// A symbol any larger is corrupt.
const MAX_FUNCTION_BYTES: u64 = 16 << 20;
/// How far before a call its target may have been computed.
const MAX_TARGET_DISTANCE: usize = 256;

/// One function's code.
pub struct Body {
    pub range: Range<u64>,
    dialect: Dialect,
    listing: Vec<crate::code::Instruction>,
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
pub struct Program<'c, 's> {
    pub cx: &'c Context<'s>,
    pub dialect: Dialect,
    isa: &'static Isa,
    /// By their first address.
    bodies: RefCell<BTreeMap<u64, Rc<Body>>>,
}

impl Program<'_, '_> {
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
        let range = self.cx.function_at(pc)?.range;
        if range.end - range.start > MAX_FUNCTION_BYTES {
            return None;
        }
        let listing = self
            .cx
            .instructions(self.isa, self.dialect.lanes, range.clone())?;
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

/// One [`Program`] for each kind of wave, so that no function is disassembled twice.
pub struct Programs<'c, 's> {
    pub cx: &'c Context<'s>,
    programs: RefCell<Vec<Rc<Program<'c, 's>>>>,
}

impl<'c, 's> Programs<'c, 's> {
    pub fn new(cx: &'c Context<'s>) -> Self {
        Self {
            cx,
            programs: RefCell::default(),
        }
    }

    pub fn of(&self, wave: &Wave) -> Rc<Program<'c, 's>> {
        let mut programs = self.programs.borrow_mut();
        let serves = |program: &&Rc<Program>| {
            program.isa.name == wave.isa.name && program.dialect.lanes == wave.lanes
        };
        if let Some(program) = programs.iter().find(serves) {
            return Rc::clone(program);
        }
        let dialect = Dialect {
            lanes: wave.lanes,
            rdna: wave.isa.has_wave32,
        };
        let program = Rc::new(Program {
            cx: self.cx,
            dialect,
            isa: wave.isa,
            bodies: RefCell::default(),
        });
        programs.push(Rc::clone(&program));
        program
    }
}
