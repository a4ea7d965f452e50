//! The forms of vector ALU instructions: plain, SDWA, packed, mixed and dual-issue.
//!
//! What each computes is in [`integer`], [`float`], [`dot`] and [`convert`].

use super::column::{Kernel, Value, binary};
use super::control::MODE_GPR_INDEX;
use super::cross_lane::Dpp;
use super::lanewise::{Lanewise, Unused};
use super::{Semantics, convert, dot, float, integer};
use crate::decode::{Field, Operand, Place, Syntax, Type};
use crate::trap::alu;
use crate::unit::Unit;
use crate::wave::slot;

/// The outcomes of a comparison for which it holds.
#[derive(Clone, Copy)]
pub(super) struct Predicate {
    less: bool,
    equal: bool,
    greater: bool,
    unordered: bool,
}

impl Predicate {
    pub fn from_name(name: &str) -> Option<Self> {
        // In the order of their opcodes, whose low four bits are the outcomes.
        const NAMES: [&str; 16] = [
            "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq",
            "nlt", "tru",
        ];
        let name = match name {
            "ne" => "lg",
            "t" => "tru",
            name => name,
        };
        let outcomes = NAMES.iter().position(|&known| known == name)?;
        let [less, equal, greater, unordered] = [1, 2, 4, 8].map(|bit| outcomes & bit != 0);
        Some(Self {
            less,
            equal,
            greater,
            unordered,
        })
    }

    pub fn of<T: PartialOrd>(self, a: T, b: T) -> bool {
        let (less, equal, greater) = (a < b, a == b, a > b);
        let unordered = !(less | equal | greater);
        less & self.less | equal & self.equal | greater & self.greater | unordered & self.unordered
    }

    fn kernel<T: Value + PartialOrd>(self) -> Kernel {
        binary(move |a: T, b: T| self.of(a, b))
    }
}

/// An entry of the table: what is computed, and the types of result and sources.
pub(super) struct Operation {
    pub kernel: Kernel,
    pub result: Type,
    pub sources: [Type; 3],
}

fn comparison(name: &str, kind: Type) -> Option<Operation> {
    let mut sources = [kind; 3];
    let kernel = match (Predicate::from_name(name), kind) {
        (None, _) if name == "class" => {
            sources[1] = Type::Unsigned(kind.bits().min(32));
            // It tells a denormal from zero in every mode.
            if kind == Type::F32 {
                sources[0] = Type::U32;
            }
            float::class(kind)
        }
        (None, _) => return None,
        (Some(holds), Type::F64) => holds.kernel::<f64>(),
        (Some(holds), Type::Float(_)) => holds.kernel::<f32>(),
        (Some(holds), Type::Signed(64)) => holds.kernel::<i64>(),
        (Some(holds), Type::Signed(_)) => holds.kernel::<i32>(),
        (Some(holds), Type::U64) => holds.kernel::<u64>(),
        (Some(holds), _) => holds.kernel::<u32>(),
    };
    Some(Operation {
        kernel,
        result: Type::Mask,
        sources,
    })
}

fn mask_register(slot: usize, syntax: &Syntax) -> Operand {
    Operand::new(Place::Scalar(slot), syntax.lanes / 32)
}

/// Looks `stem` up, and spells out the operands that the syntax leaves implicit.
fn plain(syntax: &Syntax, stem: &str, result: Type, source: Type) -> Option<Lanewise> {
    let stem = stem.replace("_nc", "").replace("_num", "");
    let mut operands = syntax.operands.clone();
    let mut second_result = None;
    let clamp = syntax.has("clamp");
    let operation = match stem.split_once('_') {
        Some(("cmp", name)) if syntax.mnemonic.starts_with("s_") => {
            operands.insert(0, Operand::new(Place::Scc, 1));
            Operation {
                result: Type::U32,
                ..comparison(name, source)?
            }
        }
        Some(("cmp", name)) => comparison(name, source)?,
        Some(("cmpx", name)) => {
            if syntax.family.is_rdna() {
                operands.insert(0, Operand::default());
            }
            second_result = Some(mask_register(slot::EXEC, syntax));
            comparison(name, source)?
        }
        _ if stem.starts_with("dot") => {
            if operands.len() == 3 {
                operands.push(operands[0]);
            }
            // LLVM does not say whether a constant stands in one half or in both.
            if operands
                .get(1..3)?
                .iter()
                .any(|it| matches!(it.place, Place::Float(_)))
            {
                return None;
            }
            if syntax.mnemonic.ends_with("bf16_bf16")
                && let Place::Float(value) = operands.get(3)?.place
            {
                operands[3].place = Place::Literal((value as f32).to_bits() >> 16);
            }
            dot::look_up(syntax)?
        }
        _ => {
            if stem.contains("_co") || stem == "div_scale" || (stem == "mad" && result.bits() == 64)
            {
                second_result = (operands.len() > 1).then(|| operands.remove(1));
            } else if stem.contains("mac") {
                operands.push(*operands.first()?);
            } else if stem == "cndmask" && operands.len() == 3 {
                operands.push(mask_register(slot::VCC, syntax));
            }
            match result.is_float() || source.is_float() || stem.starts_with("cvt_f32") {
                true => float::look_up(&stem, result, source)?,
                false => integer::look_up(syntax, &stem, result, source)?,
            }
        }
    };
    let (&destination, sources) = operands.split_first()?;
    // gfx9 kept gfx8's zeroing of the upper half, except in its new three-source encodings.
    let keeps_half = syntax.family.is_rdna() || sources.len() == 3 && !stem.ends_with("legacy");
    let mut lanewise = Lanewise {
        kernel: operation.kernel,
        sources: sources.iter().copied().zip(operation.sources).collect(),
        result: (destination, operation.result),
        second_result,
        unused: if keeps_half {
            Unused::Keep
        } else {
            Unused::Zero
        },
        clamp: clamp || stem == "cvt",
        scale: (syntax.number("mul").map(|factor| factor as f32))
            .or(syntax.has("div").then_some(0.5)),
        dpp: Dpp::parse(syntax).map(Box::new),
        zero_divisor: match stem.as_str() {
            "rcp" | "rsq" | "log" => Some(alu::DIVIDE_BY_ZERO),
            "rcp_iflag" => Some(alu::INTEGER_DIVIDE_BY_ZERO),
            _ => None,
        },
    };
    // Conversions to an integer always saturate.
    lanewise.clamp &= clamp || !operation.result.is_float();
    if operation.result.bits() == 16 {
        lanewise.result.0.field.get_or_insert(Field::half(false));
    }
    Some(lanewise)
}

/// Applies `op_sel`, `halves` and the SDWA selections.
fn select_fields(lanewise: &mut Lanewise, syntax: &Syntax) {
    let halves = syntax.number("halves").unwrap_or(0);
    // A shift's count is read as a word, though it may lie in either half.
    let count = match syntax.stem() {
        ("alignbit" | "alignbyte", ..) => Some(2),
        ("lshlrev" | "lshrrev" | "ashrrev", kind, _) if kind.bits() == 16 => Some(0),
        _ => None,
    };
    let is_upper = |bit: usize, kind: Type| {
        (kind.bits() == 16 || count == Some(bit)) && halves >> bit & 1 != 0
    };
    // The bit of `halves` for each source, where the text does not list them as they are encoded.
    let bits = match syntax.stem().0 {
        "fmac" => [0, 1, 3],
        "fmamk" => [0, 2, 1],
        _ => [0, 1, 2],
    };
    for (index, (source, kind)) in lanewise.sources.iter_mut().enumerate() {
        if let Some(selector) = syntax.modifier(&format!("src{index}_sel")) {
            source.field = Field::from_selector(selector);
        } else if syntax.entry("op_sel", index) == Some(1) || is_upper(bits[index], *kind) {
            source.field = Some(Field::half(true));
        }
    }
    let (result, kind) = &mut lanewise.result;
    if let Some(selector) = syntax.modifier("dst_sel") {
        result.field =
            Field::from_selector(selector).or((kind.bits() == 16).then(|| Field::half(false)));
        lanewise.unused = match syntax.modifier("dst_unused") {
            Some("UNUSED_PRESERVE") => Unused::Keep,
            Some("UNUSED_SEXT") => Unused::Sign,
            _ => Unused::Zero,
        };
    } else if syntax.entry("op_sel", lanewise.sources.len()) == Some(1) || is_upper(3, *kind) {
        result.field = Some(Field::half(true));
        lanewise.unused = Unused::Keep;
    }
}

pub(super) fn look_up(syntax: &Syntax) -> Option<Semantics> {
    if let Some(conversion) = convert::look_up(syntax) {
        return Some(conversion.into_semantics());
    }
    if syntax.mnemonic == "s_cvt_hi_f32_f16" {
        let mut lanewise = plain(syntax, "cvt", Type::F32, Type::F16)?;
        lanewise.sources.first_mut()?.0.field = Some(Field::half(true));
        return Some(lanewise.into_semantics());
    }
    let (stem, result, source) = syntax.stem();
    if let Some(stem) = stem.strip_prefix("pk_") {
        return packed(syntax, stem, source);
    }
    let lanewise = match stem.split_once("_mix") {
        Some((stem, half)) => mixed(syntax, stem, half)?,
        None => {
            // `v_s_rcp_f32` and its kin are vector operations on scalar registers.
            let mut lanewise = plain(
                syntax,
                stem.strip_prefix("s_").unwrap_or(stem),
                result,
                source,
            )?;
            select_fields(&mut lanewise, syntax);
            lanewise
        }
    };
    let (result, source) = (lanewise.result.0, lanewise.sources.first().copied());
    let execute = lanewise.into_semantics();
    Some(match source {
        Some((source, _)) if stem == "mov" && !syntax.family.is_rdna() => {
            Box::new(move |unit| match unit.wave.hardware.mode & MODE_GPR_INDEX {
                0 => execute(unit),
                _ => move_indexed(result, source, unit),
            })
        }
        _ => execute,
    })
}

/// gfx9's `s_set_gpr_idx_on`, which compilers apply only to `v_mov_b32`.
fn move_indexed(result: Operand, source: Operand, unit: &mut Unit) {
    let m0 = unit.wave.m0() as usize;
    let indexed = |operand: Operand, bit: usize| match operand.place {
        Place::Vector(_) if m0 >> bit & 1 != 0 => operand.word(m0 & 0xff),
        _ => operand,
    };
    let values = unit.lanes(&indexed(source, 12));
    unit.set_lanes(&indexed(result, 15), unit.wave.active(), &values);
}

/// `v_fma_mix`: each source is an `f32` or either `f16` of its register.
fn mixed(syntax: &Syntax, stem: &str, half: &str) -> Option<Lanewise> {
    let mut lanewise = plain(syntax, stem, Type::F32, Type::F32)?;
    for (index, (source, kind)) in lanewise.sources.iter_mut().enumerate() {
        let is_upper = syntax.is_set("op_sel", index);
        if syntax.is_set("op_sel_hi", index) {
            *kind = Type::F16;
            source.field = Some(Field::half(is_upper));
        }
    }
    if !half.is_empty() {
        lanewise.result.1 = Type::F16;
        lanewise.result.0.field = Some(Field::half(half == "hi"));
        lanewise.unused = Unused::Keep;
    }
    Some(lanewise)
}

/// A packed instruction is the plain one, once for each half.
fn packed(syntax: &Syntax, stem: &str, kind: Type) -> Option<Semantics> {
    let half = |high: bool| {
        let mut lanewise = plain(syntax, stem, kind, kind)?;
        let (mut select, negate) = if high {
            ("op_sel_hi", "neg_hi")
        } else {
            ("op_sel", "neg_lo")
        };
        if stem == "mov" {
            select = "op_sel";
        }
        let narrow = |operand: &mut Operand, high: bool| match kind.bits() {
            16 => operand.field = Some(Field::half(high)),
            _ => *operand = operand.word(high.into()),
        };
        for (index, (source, _)) in lanewise.sources.iter_mut().enumerate() {
            narrow(
                source,
                syntax
                    .entry(select, index)
                    .map_or(select == "op_sel_hi", |bit| bit == 1),
            );
            source.negate = syntax.entry(negate, index) == Some(1);
        }
        if stem == "mov" && high {
            lanewise.sources.remove(0);
        }
        narrow(&mut lanewise.result.0, high);
        lanewise.unused = Unused::Keep;
        Some(lanewise)
    };
    Some(Lanewise::together([half(false)?, half(true)?]))
}

/// The two halves of a dual-issue instruction.
pub(super) fn dual(first: &Syntax, second: &Syntax) -> Option<Semantics> {
    let half = |syntax: &Syntax| {
        let (stem, result, source) = syntax.stem();
        plain(syntax, stem.strip_prefix("dual_")?, result, source)
    };
    Some(Lanewise::together([half(first)?, half(second)?]))
}
