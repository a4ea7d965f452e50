//! The results of vector instructions.

use super::inputs::modified;
use super::{Lowering, ZERO, starts_with_any};
use crate::instruction::narrow::{self, Part};
use crate::instruction::operand::Operand;
use crate::instruction::recipe::{Flag, Recipe};
use crate::instruction::{Modifier, Op, Place, Reg, Source};
use crate::instruction::{arithmetic, comparison, floating, logic, packed};

/// The modifiers that are modelled for some opcodes. DPP and the scaling of a result are for none.
const MODELLED: [&str; 7] = [
    "src0_sel",
    "src1_sel",
    "dst_sel",
    "dst_unused",
    "op_sel",
    "clamp",
    "bitop3",
];

/// Opcodes that may write inactive lanes.
const IGNORING_EXEC: [&str; 6] = ["mfma", "smfmac", "wmma", "swmmac", "permlane", "writelane"];

/// Parts of the names of opcodes whose second operand is a destination too.
const WITH_TWO_RESULTS: [&str; 5] = ["_co_", "div_scale", "mad_u64", "mad_i64", "swap"];

impl Lowering<'_> {
    /// `name` is without `v_` or `v_dual_`.
    pub(super) fn vector(&mut self, name: &str) {
        if name.starts_with("cmp") {
            return self.vector_comparison(name);
        }
        if self.modelled(name).is_some() {
            return;
        }
        let op = match starts_with_any(name, &IGNORING_EXEC) {
            true => Op::UnknownEverywhere,
            false => Op::Unknown,
        };
        self.lose(0, op);
        if WITH_TWO_RESULTS.iter().any(|part| name.contains(part)) {
            self.lose(1, op);
        }
    }

    /// Assigns all of an instruction's results, or none.
    fn modelled(&mut self, name: &str) -> Option<()> {
        let (to, _) = self.syntax.operand(0).registers()?;
        if let Some(name) = name.strip_prefix("pk_") {
            return self.packed(name, to);
        }
        if !self.syntax.has_only(&MODELLED) {
            return None;
        }
        let clamped = self.syntax.has("clamp");
        let part = match self.syntax.setting("dst_sel") {
            None | Some("DWORD") => None,
            Some(selection) => Some(Part::named(selection)?),
        };
        if let Some(recipe) = narrow::half_word(name, clamped, Part::half(false)) {
            let part = part.unwrap_or(Part::half(self.writes_high(&recipe)));
            return self.write_part(&narrow::half_word(name, clamped, part)?, to);
        }
        if let (Some(recipe), false) = (narrow::of_three(name), clamped) {
            return self.write_in_place(name, &recipe, to);
        }
        let recipe = match (part, clamped) {
            (Some(_), true) => return None,
            (Some(part), false) => return self.write_part(&narrow::word(name, part)?, to),
            (None, true) => arithmetic::clamped(name).or_else(|| floating::clamped(name))?,
            (None, false) => match arithmetic::vector(name) {
                Some(recipe) => recipe,
                None => match floating::recipe(name.strip_prefix("s_").unwrap_or(name)) {
                    Some(recipe) => recipe,
                    None => return self.vector_logic(name, to),
                },
            },
        };
        self.write_whole(name, recipe)
    }

    fn write_whole(&mut self, name: &str, mut recipe: Recipe) -> Option<()> {
        if self.syntax.bit("op_sel", recipe.operands()) == Some(true) {
            return None;
        }
        // Families differ on whether these can take their count from an upper half.
        if name.starts_with("align") && self.syntax.setting("op_sel").is_some() {
            return None;
        }
        let has_flag = !matches!(recipe.flag, Flag::None);
        let mut from = self.inputs(&recipe, 1 + usize::from(has_flag))?;
        // A shift by zero is how gfx942 adds two 64-bit numbers, either of which may be a pointer.
        if name.starts_with("lshl_add_") && from[1] == ZERO {
            (recipe.op, from) = (Op::Add, [from[0], from[2], ZERO]);
        }
        let flag = self.syntax.operand(1).registers();
        self.apply(&recipe, from, flag.map(|flag| Place::Mask(flag.0)));
        Some(())
    }

    fn write_part(&mut self, recipe: &Recipe, to: Reg) -> Option<()> {
        let [a, b, _] = self.inputs(recipe, 1)?;
        let keeps_the_rest = match (
            self.syntax.setting("dst_unused"),
            self.syntax.setting("dst_sel"),
        ) {
            (Some("UNUSED_PAD"), _) => false,
            (Some("UNUSED_PRESERVE"), Some(selection)) if selection != "DWORD" => true,
            (Some(_), _) => return None,
            // Before gfx10, these opcodes clear the high half.
            (None, _) => self.dialect.rdna,
        };
        let rest = if keeps_the_rest {
            Source::word(to)
        } else {
            ZERO
        };
        self.assign(Place::Word(to), recipe.op, [a, b, rest]);
        Some(())
    }

    fn writes_high(&self, recipe: &Recipe) -> bool {
        self.syntax.marked(0).1.half == Some(1)
            || self.syntax.bit("op_sel", recipe.operands()) == Some(true)
    }

    /// Writes half of a register that is one of three inputs too.
    fn write_in_place(&mut self, name: &str, recipe: &Recipe, to: Reg) -> Option<()> {
        let mut from = self.inputs(recipe, 1)?;
        let (holder, reads_high) = (0..3).find_map(|number| match from[number] {
            Source::Place(place) if place == Place::Word(to) => Some((number, false)),
            Source::Modified(place, _) if place == Place::Word(to) => Some((number, true)),
            _ => None,
        })?;
        from[holder] = Source::word(to);
        let op = narrow::in_place(name, holder, reads_high, self.writes_high(recipe));
        self.assign(Place::Word(to), op, from);
        Some(())
    }

    /// Operations on both halves of a word.
    fn packed_halves(&mut self, name: &str, to: Reg) -> Option<()> {
        if !self.syntax.has_only(&["op_sel", "op_sel_hi", "clamp"]) {
            return None;
        }
        let choices = [("op_sel", false), ("op_sel_hi", true)].map(|(key, default)| {
            let bit = |number| u8::from(self.syntax.bit(key, number).unwrap_or(default)) << number;
            (0..3).map(bit).sum()
        });
        let [a, b, c] = [1, 2, 3].map(|index| match self.syntax.operand(index) {
            // Releases of LLVM differ on which bits they print as a float.
            Operand::Float(_) => Source::Unknown,
            operand => operand.word(),
        });
        let (op, third) = match (name, self.syntax.has("clamp")) {
            ("mad_u16" | "mad_i16", false) => (packed::multiply_add(choices), c),
            (_, clamped) => (
                packed::of_two(name, clamped)?,
                Source::Constant(u16::from_le_bytes(choices).into()),
            ),
        };
        self.assign(Place::Word(to), op, [a, b, third]);
        Some(())
    }

    /// Moves and logic.
    fn vector_logic(&mut self, name: &str, to: Reg) -> Option<()> {
        let immediate = self.syntax.number("bitop3").unwrap_or(0) as u8;
        if let Some(table) = logic::of_three(name, immediate) {
            let from = self.inputs(&Recipe::new(Op::Unknown, "www"), 1)?;
            let (op, from) = logic::simplest(table, from);
            self.assign(Place::Word(to), op, from);
            return Some(());
        }
        let recipe = match name {
            "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => {
                Recipe::new(Op::Copy, "w")
            }
            "mov_b64" => {
                for half in 0..2 {
                    let from = [self.half_of(1, half), ZERO, ZERO];
                    self.assign(Place::Word(to.plus(half)), Op::Copy, from);
                }
                return Some(());
            }
            "swap_b32" => {
                let (other, _) = self.syntax.operand(1).registers()?;
                for (to, from) in [(to, other), (other, to)] {
                    self.assign(Place::Word(to), Op::Copy, [Source::word(from), ZERO, ZERO]);
                }
                return Some(());
            }
            _ => {
                let table = logic::of_two(name.strip_suffix("_b32")?)?;
                Recipe::new(
                    Op::Bitwise(table),
                    if name == "not_b32" { "w" } else { "ww" },
                )
            }
        };
        self.write_whole(name, recipe)
    }

    /// gfx90a's operations on two words at once, each of which takes a chosen half of each source.
    fn packed(&mut self, name: &str, to: Reg) -> Option<()> {
        let recipe = match name {
            "mov_b32" if self.syntax.has_only(&["op_sel"]) => Recipe::new(Op::Copy, "w"),
            "add_f32" | "mul_f32" | "fma_f32" => floating::recipe(name)?,
            _ => return self.packed_halves(name, to),
        };
        if !self
            .syntax
            .has_only(&["op_sel", "op_sel_hi", "neg_lo", "neg_hi"])
        {
            return None;
        }
        for (half, choice, negation) in [(0, "op_sel", "neg_lo"), (1, "op_sel_hi", "neg_hi")] {
            let from = std::array::from_fn(|number| {
                if number >= recipe.operands() {
                    return ZERO;
                }
                // A move takes one word from each source.
                if let Op::Copy = recipe.op {
                    return self
                        .packed_input(1 + half, self.syntax.bit("op_sel", half) == Some(true));
                }
                let high = self.syntax.bit(choice, number).unwrap_or(half == 1);
                let sign = Modifier::Sign {
                    bit: 31,
                    absolute: false,
                    negated: self.syntax.bit(negation, number) == Some(true),
                };
                modified(self.packed_input(1 + number, high), sign)
            });
            self.assign(Place::Word(to.plus(half as u16)), recipe.op, from);
        }
        Some(())
    }

    fn packed_input(&self, index: usize, high: bool) -> Source {
        match self.syntax.operand(index) {
            operand @ (Operand::Registers(..) | Operand::Integer(0)) => operand.half(high.into()),
            _ if high => Source::Unknown,
            // The disassembler prints a move's float as 64 bits wide.
            Operand::Float(_) if self.syntax.name.ends_with("b32") => Source::Unknown,
            operand => operand.word(),
        }
    }

    fn vector_comparison(&mut self, name: &str) {
        let (stem, suffix) = name.split_once('_').unwrap_or_default();
        let only_exec = stem == "cmpx" && self.dialect.rdna;
        let (op, from) = comparison::recipe(suffix)
            .filter(|_| self.syntax.has_only(&["src0_sel", "src1_sel", "op_sel"]))
            .and_then(|recipe| Some((recipe.op, self.inputs(&recipe, usize::from(!only_exec))?)))
            .unwrap_or((Op::Unknown, [ZERO; 3]));
        if let (false, Some((to, _))) = (only_exec, self.syntax.operand(0).registers()) {
            self.assign(Place::Mask(to), op, from);
        }
        if stem == "cmpx" {
            self.assign(Place::Mask(Reg::EXEC), op, from);
        }
    }

    /// `ds_bpermute_b32 result, address, data`.
    pub(super) fn gather(&mut self) {
        // From gfx10, it depends on the family whether a wave of 64 lanes permutes as two halves.
        let is_whole = !self.dialect.rdna || self.dialect.lanes == 32;
        match self.syntax.operand(0) {
            Operand::Registers(to, 1) if is_whole && self.syntax.has_only(&["offset"]) => {
                let [address, data] = [1, 2].map(|index| self.syntax.operand(index).word());
                let offset = Source::Constant((self.syntax.offset() as u16).into());
                // `ds_permute` names the lane to send to, so the one to take from is not known.
                let is_backward = self.syntax.name == "ds_bpermute_b32";
                let address = if is_backward {
                    address
                } else {
                    Source::Unknown
                };
                self.assign(Place::Word(to), Op::Gather, [data, address, offset]);
            }
            _ => self.lose(0, Op::Unknown),
        }
    }
}
