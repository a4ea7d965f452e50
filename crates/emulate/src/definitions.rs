//! Which instructions can have written a register last, by the code alone.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use crate::instruction::{Flow, Instruction, Op, Reg, Source};
use crate::program::Program;
use crate::trace::{Definition, Point, Untraced};

/// Instructions visited for all the registers of one expression.
const MAX_VISITS: usize = 400_000;
/// The compiler leaves out the branch around an `if` of up to 12 instructions.
const MAX_UNBRANCHED: usize = 32;

/// Searches the code of one wave.
pub struct Definitions<'p> {
    program: &'p Program<'p>,
    entry: Option<u64>,
    /// Return addresses, innermost first.
    callers: &'p [u64],
    visits: Cell<usize>,
}

impl<'p> Definitions<'p> {
    /// `entry` is the wave's first instruction.
    pub fn new(program: &'p Program<'p>, entry: Option<u64>, callers: &'p [u64]) -> Self {
        Self {
            program,
            entry,
            callers,
            visits: Cell::new(0),
        }
    }

    fn writes(&self, instruction: &Instruction, register: Reg, lane: u8) -> bool {
        let writes_other_lane = instruction.assigns.iter().any(|assign| {
            matches!((assign.op, assign.from[1]), (Op::WriteLane, Source::Constant(its)) if its != u64::from(lane))
        });
        !writes_other_lane && (instruction.writes(self.program.dialect)).any(|it| it == register)
    }

    /// Whether an instruction is in an `if` that has no branch around it, so that some lanes keep
    /// what they had although every way leads through it.
    fn is_conditional(&self, instruction: &Instruction, point: Point) -> bool {
        let Some(body) = self.program.body(point.pc) else {
            return false;
        };
        let sets_exec =
            |it: &Instruction| it.writes(self.program.dialect).any(|it| it == Reg::EXEC);
        let restores = |it: &Instruction| it.text.starts_with("s_or_");
        let nearest = |first, next: &dyn Fn(&Instruction) -> Option<_>| {
            std::iter::successors(first, |it: &Rc<Instruction>| next(it))
                .take(MAX_UNBRANCHED)
                .take_while(|it| it.flow == Flow::Next)
                .find(|it| sets_exec(it))
        };
        nearest(body.at(instruction.next), &|it| body.at(it.next)).is_some_and(|it| restores(&it))
            && nearest(body.before(point.pc), &|it| body.before(it.address))
                .is_some_and(|it| !restores(&it))
    }
}

impl Untraced for Definitions<'_> {
    fn instruction(&self, pc: u64) -> Option<Rc<Instruction>> {
        self.program.at(pc)
    }

    fn reaching(&self, point: Point, register: Reg, lane: u8) -> Vec<Definition> {
        let (mut open, mut seen, mut found) = (vec![point], HashSet::new(), Vec::new());
        let mut add = |it: Definition| found.extend((!found.contains(&it)).then_some(it));
        while let Some(Point { pc, returns }) = open.pop() {
            if !seen.insert((pc, returns)) {
                continue;
            }
            self.visits.set(self.visits.get() + 1);
            let body = self.program.body(pc);
            let Some(body) = body.filter(|_| self.visits.get() < MAX_VISITS) else {
                return vec![Definition::Unknown];
            };
            if Some(pc) == self.entry {
                add(Definition::Launch);
                continue;
            } else if pc == body.range.start {
                let caller = self.callers.get(returns);
                match caller.and_then(|&address| self.program.call_before(address)) {
                    Some(call) => open.push(Point {
                        pc: call.address,
                        returns: returns + 1,
                    }),
                    None => add(Definition::Unknown),
                }
            }
            for before in body.predecessors(pc) {
                let point = Point {
                    pc: before.address,
                    returns,
                };
                match before.flow {
                    Flow::Opaque => add(Definition::Unknown),
                    Flow::Call(_) if !is_kept_by_callee(register) => add(Definition::Unknown),
                    _ if self.writes(&before, register, lane) => {
                        add(Definition::Instruction(point));
                        let is_partial =
                            register.is_vector() && self.is_conditional(&before, point);
                        open.extend(is_partial.then_some(point));
                    }
                    _ => open.push(point),
                }
            }
        }
        found
    }
}

/// LLVM's AMDGPUUsage, "Non-Kernel Functions": from v40, every other eight VGPRs; from s32, SGPRs.
fn is_kept_by_callee(register: Reg) -> bool {
    match register.0.checked_sub(Reg::V0.0) {
        Some(number) => number >= 40 && number % 16 >= 8,
        None => (Reg::STACK_POINTER..Reg::VCC).contains(&register),
    }
}
