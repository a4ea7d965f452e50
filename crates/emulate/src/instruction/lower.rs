//! From an instruction's text to its results, its waits and its successors.

use super::arithmetic::{self, Flag, Recipe};
use super::operand::{Operand, Syntax};
use super::{
    Assign, Condition, Counter, Dialect, Flow, Instruction, MemoryOp, Op, Place, Reg, Source,
};
use super::{PRIVATE_APERTURE, SHARED_APERTURE};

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

struct Lowering<'a> {
    out: &'a mut Instruction,
    syntax: &'a Syntax<'a>,
    dialect: Dialect,
}

impl Lowering<'_> {
    fn run(&mut self) {
        let name = self.syntax.name;
        if name.is_empty() || OPAQUE.iter().any(|prefix| name.starts_with(prefix)) {
            self.out.flow = Flow::Opaque;
        } else if let Some(memory) = MemoryOp::parse(self.syntax, self.dialect) {
            self.out.memory = Some(memory);
        } else if let Some(flow) = self.flow() {
            self.out.flow = flow;
        } else if SCALAR_WITHOUT_RESULT
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            self.waits();
        } else if let Some(name) = name.strip_prefix("s_") {
            self.scalar(name);
        } else if let Some(name) = name
            .strip_prefix("v_dual_")
            .or_else(|| name.strip_prefix("v_"))
        {
            self.vector(name);
        } else if !name.starts_with("ds_write") && !name.starts_with("ds_store") {
            self.lose(0, Op::Unknown);
        }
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

    fn scalar(&mut self, name: &str) {
        if name.starts_with("cmp") || name.starts_with("bitcmp") {
            return self.scalar_comparison(name);
        }
        let Operand::Registers(to, _) = self.syntax.operand(0) else {
            // A result may go to `null` and still set scc.
            if self.syntax.len() > 1 {
                self.assign(SCC, Op::Unknown, [ZERO; 3]);
            }
            return;
        };
        if self.bitwise(name, to) {
            return;
        }
        let word = Place::Word(to);
        let short = match self.syntax.operand(1) {
            Operand::Integer(value) => Source::Constant(u64::from(value as i16 as u32)),
            _ => Source::Unknown,
        };
        match (name, arithmetic::scalar(name)) {
            ("movk_i32", _) => self.assign(word, Op::Copy, [short, ZERO, ZERO]),
            ("mulk_i32", _) => self.assign(
                word,
                Op::Function(|a, b, _| a * b),
                [Source::word(to), short, ZERO],
            ),
            ("addk_i32" | "addk_co_i32", _) => {
                self.assign(word, Op::Add, [Source::word(to), short, ZERO]);
                self.assign(SCC, Op::Unknown, [ZERO; 3]);
            }
            ("getreg_b32", _) => self.aperture(word),
            (_, Some(recipe)) => {
                let mut from = self.inputs(&recipe, 1);
                if matches!(name, "addc_u32" | "subb_u32") || name.contains("_ci_") {
                    from[2] = Source::Place(SCC);
                }
                self.apply(&recipe, from, Some(SCC));
            }
            (_, None) => {
                self.lose(0, Op::Unknown);
                self.assign(SCC, Op::Unknown, [ZERO; 3]);
                if name.contains("exec") {
                    self.assign(Place::Pair(Reg::EXEC), Op::Unknown, [ZERO; 3]);
                }
            }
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

    fn scalar_comparison(&mut self, name: &str) {
        let (left, right) = (self.syntax.operand(0), self.syntax.operand(1));
        let (stem, suffix) = name.split_once('_').unwrap_or_default();
        let (op, from) = match (stem, arithmetic::comparison(suffix), right) {
            ("cmp", Some((test, true)), _) => {
                (Op::Function(test), [left.pair(), right.pair(), ZERO])
            }
            ("cmpk", Some((test, _)), Operand::Integer(value)) if suffix.ends_with("i32") => (
                Op::Function(test),
                [
                    left.word(),
                    Operand::Integer(i64::from(value as i16)).word(),
                    ZERO,
                ],
            ),
            ("cmp" | "cmpk", Some((test, _)), _) => {
                (Op::Function(test), [left.word(), right.word(), ZERO])
            }
            ("bitcmp0" | "bitcmp1", ..) if suffix == "b32" => {
                let wanted = Source::Constant(u64::from(stem == "bitcmp1"));
                (
                    Op::Function(|a, b, c| u64::from(a >> (b & 31) & 1 == c)),
                    [left.word(), right.word(), wanted],
                )
            }
            _ => (Op::Unknown, [ZERO; 3]),
        };
        self.assign(SCC, op, from);
    }

    /// Moves, selects and logic, a word at a time so that partly known masks stay partly known.
    fn bitwise(&mut self, name: &str, to: Reg) -> bool {
        let (stem, words) = match name.rsplit_once('_') {
            Some((stem, "b32")) => (stem, 1),
            Some((stem, "b64")) => (stem, 2),
            _ => return false,
        };
        let saves_exec = stem.strip_suffix("_saveexec");
        let op = match (stem, arithmetic::truth_table(saves_exec.unwrap_or(stem))) {
            (_, Some(table)) => Op::Bitwise(table),
            ("mov" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov", _) => Op::Copy,
            ("cselect", _) => Op::Select,
            _ => return false,
        };
        for half in 0..words {
            let input = |index| match index {
                _ if index >= self.syntax.len() => ZERO,
                _ if words == 2 => self.syntax.operand(index).half(half),
                _ => self.selected(index - 1, self.syntax.operand(index).word()),
            };
            let (first, second, to) = (input(1), input(2), Place::Word(to.plus(half)));
            let exec = Reg::EXEC.plus(half);
            match op {
                _ if saves_exec.is_some() => {
                    self.assign(to, Op::Copy, [Source::word(exec), ZERO, ZERO]);
                    self.assign(Place::Word(exec), op, [first, Source::word(exec), ZERO]);
                }
                Op::Select => self.assign(to, op, [second, first, Source::Place(SCC)]),
                _ => self.assign(to, op, [first, second, ZERO]),
            }
        }
        if matches!(op, Op::Bitwise(_)) && !to.is_vector() {
            let result = if saves_exec.is_some() { Reg::EXEC } else { to };
            self.flag_nonzero(if words == 2 {
                Place::Pair(result)
            } else {
                Place::Word(result)
            });
        }
        true
    }

    fn flag_nonzero(&mut self, result: Place) {
        self.assign(SCC, Op::NonZero, [Source::Place(result), ZERO, ZERO]);
    }

    /// gfx90a's way to move 64 bits: one chosen half of each source.
    fn packed_move(&mut self, to: Reg) {
        let selection = self.syntax.setting("op_sel").unwrap_or("[0,0]").as_bytes();
        for half in 0..2 {
            let chosen = u16::from(selection.get(1 + 2 * half) == Some(&b'1'));
            let source = match self.syntax.operand(1 + half) {
                source @ (Operand::Registers(..) | Operand::Integer(0)) => source.half(chosen),
                _ => Source::Unknown,
            };
            self.assign(
                Place::Word(to.plus(half as u16)),
                Op::Copy,
                [source, ZERO, ZERO],
            );
        }
    }

    fn vector(&mut self, name: &str) {
        if let ("pk_mov_b32", Operand::Registers(to, 2)) = (name, self.syntax.operand(0))
            && self
                .syntax
                .modifiers
                .iter()
                .all(|modifier| modifier.starts_with("op_sel:"))
        {
            return self.packed_move(to);
        }
        let modelled = self.syntax.modifiers.iter().all(|modifier| {
            modifier.starts_with("src")
                || *modifier == "dst_sel:DWORD"
                || modifier.starts_with("dst_unused")
        }) && !name.contains("dpp");
        if name.starts_with("cmp") {
            return self.vector_comparison(name, modelled);
        }
        if let (true, Operand::Registers(to, _)) = (modelled, self.syntax.operand(0)) {
            if self.bitwise(name, to) {
                return;
            }
            // A shift by zero is how gfx942 adds two 64-bit numbers.
            if name == "lshl_add_u64" && self.syntax.operand(2) == Operand::Integer(0) {
                let [a, b] = [1, 3].map(|index| self.syntax.operand(index).pair());
                return self.assign(Place::Pair(to), Op::Add, [a, b, ZERO]);
            }
            if let Some(function) = arithmetic::half_word(name) {
                let input = |index: usize| match self.syntax.operand(index + 1) {
                    Operand::Float(_) => Source::Unknown,
                    operand => self.selected(index, operand.word()),
                };
                // From gfx10, the destination keeps its high half.
                let kept = if self.dialect.rdna {
                    Source::word(to)
                } else {
                    ZERO
                };
                return self.assign(
                    Place::Word(to),
                    Op::Function(function),
                    [input(0), input(1), kept],
                );
            }
            if let Some(recipe) = arithmetic::vector(name) {
                let has_flag = !matches!(recipe.flag, Flag::None);
                let mut from = self.inputs(&recipe, 1 + usize::from(has_flag));
                // The dual-issue form leaves vcc unwritten.
                if name == "cndmask_b32" && self.syntax.len() == 3 {
                    from[2] = Source::Place(Place::Mask(Reg::VCC));
                }
                let flag = self
                    .syntax
                    .operand(1)
                    .registers()
                    .map(|flag| Place::Mask(flag.0));
                return self.apply(&recipe, from, flag);
            }
        }
        let matrix = ["mfma", "smfmac", "wmma", "swmmac", "permlane", "writelane"]
            .iter()
            .any(|stem| name.starts_with(stem));
        let op = if matrix {
            Op::UnknownEverywhere
        } else {
            Op::Unknown
        };
        self.lose(0, op);
        if ["_co_", "div_scale", "mad_u64", "mad_i64", "swap"]
            .iter()
            .any(|part| name.contains(part))
        {
            self.lose(1, op);
        }
    }

    fn vector_comparison(&mut self, name: &str, modelled: bool) {
        let (stem, suffix) = name.split_once('_').unwrap_or_default();
        let only_exec = stem == "cmpx" && self.dialect.rdna;
        let first = usize::from(!only_exec);
        let (op, from) = match arithmetic::comparison(suffix).filter(|_| modelled) {
            Some((test, wide)) => {
                let recipe = Recipe {
                    op: Op::Function(test),
                    operands: if wide { "dd" } else { "ww" },
                    reversed: false,
                    flag: Flag::None,
                };
                (recipe.op, self.inputs(&recipe, first))
            }
            None => (Op::Unknown, [ZERO; 3]),
        };
        if let (false, Some((to, _))) = (only_exec, self.syntax.operand(0).registers()) {
            self.assign(Place::Mask(to), op, from);
        }
        if stem == "cmpx" {
            self.assign(Place::Mask(Reg::EXEC), op, from);
        }
    }

    fn inputs(&self, recipe: &Recipe, first: usize) -> [Source; 3] {
        let mut from = [ZERO; 3];
        for (index, (source, width)) in from.iter_mut().zip(recipe.operands.bytes()).enumerate() {
            let operand = self.syntax.operand(first + index);
            *source = match width {
                b'd' => operand.pair(),
                b'm' => operand.mask(),
                _ => self.selected(index, operand.word()),
            };
        }
        if recipe.reversed {
            from.swap(0, 1);
        }
        from
    }

    /// Narrows input `index` to the part that an SDWA modifier selects.
    fn selected(&self, index: usize, source: Source) -> Source {
        let Some(selection) = ["src0_sel", "src1_sel"]
            .get(index)
            .and_then(|key| self.syntax.setting(key))
        else {
            return source;
        };
        let (shift, bits) = match selection
            .split_once('_')
            .map(|(unit, n)| (unit, n.parse::<u8>()))
        {
            None => return source,
            Some(("BYTE", Ok(n @ 0..4))) => (8 * n, 8),
            Some(("WORD", Ok(n @ 0..2))) => (16 * n, 16),
            _ => return Source::Unknown,
        };
        match source {
            Source::Place(Place::Word(register)) => Source::Modified(
                Place::Word(register),
                super::Modifier::Field {
                    shift,
                    bits,
                    signed: false,
                },
            ),
            Source::Constant(value) => Source::Constant(value >> shift & ((1 << bits) - 1)),
            _ => Source::Unknown,
        }
    }

    fn apply(&mut self, recipe: &Recipe, from: [Source; 3], flag: Option<Place>) {
        let to = match self.syntax.operand(0) {
            Operand::Registers(first, 2) => Place::Pair(first),
            Operand::Registers(first, _) => Place::Word(first),
            _ => return,
        };
        self.assign(to, recipe.op, from);
        match (recipe.flag, flag) {
            (Flag::NonZero, _) => self.flag_nonzero(to),
            (Flag::Computed(function), Some(flag)) => {
                self.assign(flag, Op::Function(function), from)
            }
            (Flag::Unknown, Some(flag)) => self.assign(flag, Op::Unknown, [ZERO; 3]),
            _ => {}
        }
    }
}
