//! From an instruction's text to its results, its waits and its successors.

mod inputs;
mod scalar;
mod vector;

use super::operand::{Operand, Syntax};
use super::recipe::{Flag, Recipe};
use super::{
    Assign, Condition, Counter, Dialect, Flow, Instruction, MemoryOp, Op, Place, Reg, Source,
};

const SCC: Place = Place::Word(Reg::SCC);
const ZERO: Source = Source::ZERO;

/// Scalar opcodes whose first operand is no destination.
const SCALAR_WITHOUT_RESULT: [&str; 9] = [
    "s_wait",
    "s_setreg",
    "s_dcache",
    "s_prefetch",
    "s_buffer_prefetch",
    "s_atc",
    "s_barrier",
    "s_sleep",
    "s_setvskip",
];

/// Opcodes that choose their registers or their successor in a way that is not modelled.
const OPAQUE: [&str; 9] = [
    "v_movreld",
    "v_movrelsd",
    "v_swaprel",
    "s_movreld",
    "s_movrelsd",
    "s_set_gpr_idx",
    "s_call",
    "s_rfe",
    "s_subvector",
];

impl Instruction {
    /// The meaning of `text`, which is the disassembly of `size` bytes at `address`.
    pub fn lower(address: u64, size: u32, text: &str, dialect: Dialect) -> Self {
        let text = text
            .split("//")
            .next()
            .unwrap_or(text)
            .split(';')
            .next()
            .unwrap_or(text)
            .trim();
        let mut instruction = Self {
            address,
            next: address.wrapping_add(size.into()),
            text: text.to_owned(),
            assigns: Vec::new(),
            memory: None,
            flow: Flow::Next,
            waits: [None; Counter::COUNT],
        };
        // The two halves of a dual-issue instruction read before either writes, like any assigns.
        for half in text.split(" :: ") {
            let syntax = Syntax::parse(half);
            Lowering {
                out: &mut instruction,
                syntax: &syntax,
                dialect,
            }
            .run();
        }
        instruction
    }
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

struct Lowering<'a> {
    out: &'a mut Instruction,
    syntax: &'a Syntax<'a>,
    dialect: Dialect,
}

impl Lowering<'_> {
    fn run(&mut self) {
        let name = self.syntax.name;
        if name.is_empty() || starts_with_any(name, &OPAQUE) {
            self.out.flow = Flow::Opaque;
        } else if let Some(memory) = MemoryOp::parse(self.syntax, self.dialect) {
            self.out.memory = Some(memory);
        } else if let Some(flow) = self.flow() {
            self.out.flow = flow;
        } else if starts_with_any(name, &SCALAR_WITHOUT_RESULT) {
            self.waits();
            if name.ends_with("_isfirst") || name == "s_barrier_leave" {
                self.assign(SCC, Op::Unknown, [ZERO; 3]);
            }
        } else if let Some(name) = name.strip_prefix("s_") {
            self.scalar(name);
        } else if let Some(name) = name
            .strip_prefix("v_dual_")
            .or_else(|| name.strip_prefix("v_"))
        {
            self.vector(name);
        } else if matches!(name, "ds_bpermute_b32" | "ds_permute_b32") {
            self.gather();
        } else {
            self.lose(0, Op::Unknown);
        }
    }

    /// Assigns a recipe's result to the first operand, and its second result to `flag`.
    fn apply(&mut self, recipe: &Recipe, from: [Source; 3], flag: Option<Place>) {
        let to = match self.syntax.operand(0) {
            Operand::Registers(first, 2) => Some(Place::Pair(first)),
            Operand::Registers(first, 1) => Some(Place::Word(first)),
            _ => None,
        };
        match to {
            Some(to) => self.assign(to, recipe.op, from),
            None => self.lose(0, Op::Unknown),
        }
        match (recipe.flag, flag, to) {
            (Flag::None, ..) | (_, None, _) => {}
            (Flag::NonZero, _, Some(to)) => self.flag_nonzero(to),
            (Flag::Computed(op), Some(flag), _) => self.assign(flag, op, from),
            (_, Some(flag), _) => self.assign(flag, Op::Unknown, [ZERO; 3]),
        }
    }

    fn flag_nonzero(&mut self, result: Place) {
        self.assign(SCC, Op::NonZero, [Source::Place(result), ZERO, ZERO]);
    }

    fn assign(&mut self, to: Place, op: Op, from: [Source; 3]) {
        self.out.assigns.push(Assign { to, op, from });
    }

    /// Makes the registers of an operand unknown.
    fn lose(&mut self, index: usize, op: Op) {
        if let Some((first, count)) = self.syntax.operand(index).registers() {
            (0..count).for_each(|n| self.assign(Place::Word(first.plus(n)), op, [ZERO; 3]));
        }
    }

    fn flow(&mut self) -> Option<Flow> {
        let branch = |condition| match self.syntax.operand(0) {
            // A signed count of words, which LLVM prints unsigned.
            Operand::Integer(words) => Flow::Branch {
                target: self
                    .out
                    .next
                    .wrapping_add_signed(i64::from(words as i16) * 4),
                condition,
            },
            _ => Flow::Opaque,
        };
        let test = |place, taken_if_set| {
            branch(Some(Condition {
                place,
                taken_if_set,
            }))
        };
        let pair = |index| self.syntax.operand(index).registers().map(|pair| pair.0);
        Some(match self.syntax.name {
            "s_branch" => branch(None),
            "s_cbranch_scc0" => test(SCC, false),
            "s_cbranch_scc1" => test(SCC, true),
            "s_cbranch_vccz" => test(Place::Mask(Reg::VCC), false),
            "s_cbranch_vccnz" => test(Place::Mask(Reg::VCC), true),
            "s_cbranch_execz" => test(Place::Mask(Reg::EXEC), false),
            "s_cbranch_execnz" => test(Place::Mask(Reg::EXEC), true),
            "s_setpc_b64" => pair(0).map_or(Flow::Opaque, Flow::Jump),
            "s_swappc_b64" => {
                let flow = pair(1).map_or(Flow::Opaque, Flow::Call);
                self.next_address();
                flow
            }
            "s_getpc_b64" => {
                self.next_address();
                Flow::Next
            }
            "s_trap" if self.syntax.operand(0) == Operand::Integer(2) => Flow::End,
            "s_code_end" => Flow::End,
            name if name.starts_with("s_endpgm") => Flow::End,
            name if name.starts_with("s_cbranch") => Flow::Opaque,
            _ => return None,
        })
    }

    fn next_address(&mut self) {
        if let Some((first, 2)) = self.syntax.operand(0).registers() {
            self.assign(
                Place::Pair(first),
                Op::Copy,
                [Source::Constant(self.out.next), ZERO, ZERO],
            );
        }
    }

    fn waits(&mut self) {
        use Counter::{Load, Scalar, Shared, Store};
        let mut wait = |counters: &[Counter], count: Option<u32>| {
            counters
                .iter()
                .for_each(|&counter| self.out.waits[counter as usize] = count);
        };
        let immediate = match self.syntax.operand(self.syntax.len().saturating_sub(1)) {
            Operand::Integer(count) => u32::try_from(count).ok(),
            _ => None,
        };
        match self.syntax.name {
            "s_waitcnt" => {
                let named = |name: &str| {
                    let mut modifiers = self.syntax.modifiers.iter();
                    modifiers
                        .find_map(|text| text.strip_prefix(name)?.strip_suffix(')')?.parse().ok())
                };
                wait(&[Load], named("vmcnt("));
                wait(&[Scalar, Shared], named("lgkmcnt("));
            }
            "s_waitcnt_vscnt" | "s_wait_storecnt" => wait(&[Store], immediate),
            "s_wait_loadcnt" => wait(&[Load], immediate),
            "s_wait_kmcnt" => wait(&[Scalar], immediate),
            "s_wait_dscnt" => wait(&[Shared], immediate),
            name @ ("s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt") => {
                let counter = if name.contains("load") { Load } else { Store };
                wait(&[counter], immediate.map(|counts| counts >> 8 & 63));
                wait(&[Shared], immediate.map(|counts| counts & 63));
            }
            _ => {}
        }
    }
}
