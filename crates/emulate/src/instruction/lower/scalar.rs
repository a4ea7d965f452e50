//! The results of scalar instructions.

use super::{Lowering, SCC, ZERO, starts_with_any};
use crate::instruction::operand::Operand;
use crate::instruction::recipe::Recipe;
use crate::instruction::{Op, PRIVATE_APERTURE, Place, Reg, SHARED_APERTURE, Source};
use crate::instruction::{arithmetic, comparison, floating, logic};

/// Opcodes whose result is not modelled, and which leave scc alone.
const KEEPING_SCC: [&str; 7] = [
    "bitreplicate",
    "cvt_",
    "get_",
    "memrealtime",
    "memtime",
    "movrels_",
    "sendmsg",
];

impl Lowering<'_> {
    /// `name` is without `s_`.
    pub(super) fn scalar(&mut self, name: &str) {
        if name.starts_with("cmp") || name.starts_with("bitcmp") {
            let (op, from) = self.scalar_test(name).unwrap_or((Op::Unknown, [ZERO; 3]));
            return self.assign(SCC, op, from);
        }
        if let Operand::Registers(to, _) = self.syntax.operand(0) {
            if name == "getreg_b32" {
                return self.aperture(Place::Word(to));
            }
            if self.scalar_logic(name, to).is_some() || self.set_bit(name, to).is_some() {
                return;
            }
        }
        if let Some(recipe) = arithmetic::scalar(name).or_else(|| floating::recipe(name))
            && let Some(from) = self.inputs(&recipe, 1)
        {
            return self.apply(&recipe, from, Some(SCC));
        }
        self.lose(0, Op::Unknown);
        // A result may go to `null` and still set scc.
        let has_result = self.syntax.len() > 1 || self.syntax.operand(0).registers().is_some();
        let keeps_scc = starts_with_any(name, &KEEPING_SCC) || name.ends_with("_f16");
        if has_result && !keeps_scc || name == "alloc_vgpr" {
            self.assign(SCC, Op::Unknown, [ZERO; 3]);
        }
        if name.contains("exec") {
            self.assign(Place::Pair(Reg::EXEC), Op::Unknown, [ZERO; 3]);
        }
    }

    /// Older compilers read the top 16 bits of an aperture from a hardware register.
    fn aperture(&mut self, to: Place) {
        let base = match self.syntax.modifiers.first() {
            Some(&"hwreg(HW_REG_SH_MEM_BASES, 0, 16)") => Source::Constant(PRIVATE_APERTURE >> 48),
            Some(&"hwreg(HW_REG_SH_MEM_BASES, 16, 16)") => Source::Constant(SHARED_APERTURE >> 48),
            _ => Source::Unknown,
        };
        self.assign(to, Op::Copy, [base, ZERO, ZERO]);
    }

    fn scalar_test(&self, name: &str) -> Option<(Op, [Source; 3])> {
        let bit_test = |function, inputs| Recipe::new(Op::Function(function), inputs);
        let recipe = match name.split_once('_')? {
            ("cmp", suffix) => comparison::recipe(suffix)?,
            ("cmpk", suffix) => Recipe {
                inputs: if suffix.ends_with("i32") { "wi" } else { "wu" },
                ..comparison::recipe(suffix)?
            },
            ("bitcmp0", "b32") => bit_test(|a, b, _| !a >> (b & 31) & 1, "ww"),
            ("bitcmp1", "b32") => bit_test(|a, b, _| a >> (b & 31) & 1, "ww"),
            ("bitcmp0", "b64") => bit_test(|a, b, _| !a >> (b & 63) & 1, "dw"),
            ("bitcmp1", "b64") => bit_test(|a, b, _| a >> (b & 63) & 1, "dw"),
            _ => return None,
        };
        Some((recipe.op, self.inputs(&recipe, 0)?))
    }

    /// A constant bit is set or cleared as by logic, since the word may be part of a pointer.
    fn set_bit(&mut self, name: &str, to: Reg) -> Option<()> {
        let (value, width) = name.strip_prefix("bitset")?.split_once('_')?;
        let Source::Constant(bit) = self.syntax.operand(1).word() else {
            return None;
        };
        let word = to.plus(u16::from(width == "b64" && bit & 32 != 0));
        let mask = 1_u32 << (bit & 31);
        let (table, mask) = if value == "1" {
            (logic::OR, mask)
        } else {
            (logic::AND, !mask)
        };
        let from = [Source::word(word), Source::Constant(mask.into()), ZERO];
        self.assign(Place::Word(word), Op::Bitwise(table), from);
        Some(())
    }

    /// Moves, selects and logic, a word at a time so that partly known masks stay partly known.
    fn scalar_logic(&mut self, name: &str, to: Reg) -> Option<()> {
        let (stem, words) = match name.rsplit_once('_')? {
            (stem, "b32") => (stem, 1),
            (stem, "b64") => (stem, 2),
            _ => return None,
        };
        let (saves_exec, copies_exec) =
            (stem.strip_suffix("_saveexec"), stem.strip_suffix("_wrexec"));
        let on_exec = saves_exec.or(copies_exec);
        let op = match stem {
            "mov" => Op::Copy,
            "cselect" | "cmov" => Op::Select,
            _ => Op::Bitwise(logic::of_two(on_exec.unwrap_or(stem))?),
        };
        for half in 0..words {
            let [first, second] = [1, 2].map(|index| match index {
                _ if index >= self.syntax.len() => ZERO,
                _ if words == 2 => self.half_of(index, half),
                _ => self.syntax.operand(index).word(),
            });
            let (to, exec) = (
                Place::Word(to.plus(half)),
                Place::Word(Reg::EXEC.plus(half)),
            );
            let from = match op {
                _ if on_exec.is_some() => [first, Source::Place(exec), ZERO],
                Op::Select if stem == "cmov" => [Source::Place(to), first, Source::Place(SCC)],
                Op::Select => [second, first, Source::Place(SCC)],
                _ => [first, second, ZERO],
            };
            match saves_exec {
                Some(_) => self.assign(to, Op::Copy, [Source::Place(exec), ZERO, ZERO]),
                None => self.assign(to, op, from),
            }
            if on_exec.is_some() {
                self.assign(exec, op, from);
            }
        }
        if matches!(op, Op::Bitwise(_)) {
            let result = if on_exec.is_some() { Reg::EXEC } else { to };
            self.flag_nonzero(if words == 2 {
                Place::Pair(result)
            } else {
                Place::Word(result)
            });
        }
        Some(())
    }
}
