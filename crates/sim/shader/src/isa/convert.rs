//! Conversions to and from `bf16` and the 8-bit and 4-bit floats, of one value or of a pair.

use super::column::{Sources, each_lane};
use super::cross_lane::Dpp;
use super::lanewise::{Lanewise, Unused};
use super::minifloat::Minifloat;
use crate::decode::{Field, Operand, Syntax, Type};

/// One side of a conversion: `f32`, or a narrower format.
#[derive(Clone, Copy)]
struct Side(Option<Minifloat>);

impl Side {
    fn named(name: &str, syntax: &Syntax) -> Option<Self> {
        match name {
            "f32" => Some(Self(None)),
            _ => Minifloat::named(name, syntax.target).map(Some).map(Self),
        }
    }

    fn bits(self) -> u32 {
        self.0.map_or(32, |format| format.bits)
    }
}

/// The part of a source, `width` bits wide, that any family's modifiers select.
fn source_field(syntax: &Syntax, width: u32) -> Option<Field> {
    if let Some(selector) = syntax.modifier("src0_sel") {
        return Field::from_selector(selector);
    }
    let chosen = |index| u32::from(syntax.is_set("op_sel", index));
    let index = match width {
        8 => syntax
            .number("byte_sel")
            .map_or(chosen(1) << 1 | chosen(0), |byte| byte as u32),
        16 => chosen(0),
        _ => return None,
    };
    let shift = index * width;
    Some(Field { shift, width })
}

/// From `v_cvt_f32_bf16`, `v_cvt_pk_fp8_f32` or `v_cvt_scalef32_pk_f16_fp4`.
pub(super) fn look_up(syntax: &Syntax) -> Option<Lanewise> {
    let name = syntax.mnemonic.strip_prefix("v_cvt_")?;
    let (is_scaled, name) = (
        name.starts_with("scalef32_"),
        name.trim_start_matches("scalef32_"),
    );
    let (count, name) = name.strip_prefix("pk_").map_or((1, name), |name| (2, name));
    if matches!(name, "f16_f32" | "f32_f16") {
        return None;
    }
    let (to, from) = name.split_once('_')?;
    let (to, from) = (Side::named(to, syntax)?, Side::named(from, syntax)?);
    let (destination, operands) = syntax.operands.split_first()?;
    let mut sources: Vec<(Operand, Type)> = operands.iter().map(|&it| (it, Type::F32)).collect();
    let scale_index = sources.len().checked_sub(1)?;
    if from.0.is_some() {
        // A modifier of a 16-bit value acts on bit 15.
        let width = from.bits() * count;
        sources[0].1 = Type::Unsigned(width.max(16));
        sources[0].0.field = source_field(syntax, width);
    }

    let convert = move |sources: &Sources, lane: usize, index: u32| {
        let value = match from.0 {
            Some(format) => format.widen(sources.value::<u32>(0, lane) >> (index * format.bits)),
            None => sources.value(index as usize, lane),
        };
        // Only the scale's exponent counts. It multiplies what is widened, and divides the rest.
        let exponent = match is_scaled {
            true => (sources.value::<u32>(scale_index, lane) >> 23) as u8,
            false => 127,
        };
        let power = (i32::from(exponent) - 127) * if to.bits() > from.bits() { 1 } else { -1 };
        let value = match exponent {
            127 => value,
            u8::MAX => f32::NAN,
            _ => (f64::from(value) * 2f64.powi(power)) as f32,
        };
        let bits = to.0.map_or(value.to_bits(), |format| {
            format.narrow(value, sources.saturates)
        });
        u64::from(bits) << (index * to.bits())
    };

    let width = to.bits() * count;
    let chosen = |index| u32::from(syntax.is_set("op_sel", index));
    let shift = match width {
        8 => 8 * (chosen(3) << 1 | chosen(2)),
        _ => 16 * (chosen(sources.len()) | syntax.number("halves").unwrap_or(0) as u32 >> 3),
    };
    let field = (width < 32).then_some(Field { shift, width });
    let kind = match (to.0, count) {
        (None, 1) => Type::F32,
        _ => Type::Unsigned(width.max(32)),
    };
    Some(Lanewise {
        kernel: each_lane(move |sources, lane| {
            (0..count).fold(0, |bits, index| bits | convert(sources, lane, index))
        }),
        sources,
        result: (
            Operand {
                field,
                ..*destination
            },
            kind,
        ),
        second_result: None,
        unused: Unused::Keep,
        clamp: false,
        scale: None,
        dpp: Dpp::parse(syntax).map(Box::new),
        zero_divisor: None,
    })
}
