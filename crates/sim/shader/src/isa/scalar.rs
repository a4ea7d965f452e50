//! The scalar ALU.

use super::{Semantics, vector};
use crate::decode::{Operand, Place, Syntax, Type};
use crate::wave::slot;

/// An instruction's operands, with the types of its two sources.
struct Form {
    result: Operand,
    sources: [(Operand, Type); 2],
}

impl Form {
    /// `operation` takes both sources, zero-extended, and SCC. It gives the result and SCC.
    fn with_scc(
        self,
        operation: impl Fn(u64, u64, bool) -> (u64, bool) + Send + 'static,
    ) -> Semantics {
        Box::new(move |unit| {
            let [(a, a_type), (b, b_type)] = &self.sources;
            let (a, b) = (unit.scalar(a, *a_type), unit.scalar(b, *b_type));
            let (value, scc) = operation(a, b, unit.wave.hardware.scc);
            unit.wave.hardware.scc = scc;
            unit.set_scalar(&self.result, value);
        })
    }

    /// Leaves SCC alone.
    fn plain(self, operation: impl Fn(u64, u64) -> u64 + Send + 'static) -> Semantics {
        self.with_scc(move |a, b, scc| (operation(a, b), scc))
    }

    /// Sets SCC if the result is not zero.
    fn testing(self, operation: impl Fn(u64, u64) -> u64 + Send + 'static) -> Semantics {
        let mask = if self.result.count == 1 {
            u32::MAX.into()
        } else {
            u64::MAX
        };
        self.with_scc(move |a, b, _| {
            let value = operation(a, b) & mask;
            (value, value != 0)
        })
    }

    /// For a second source that is a count or a bit position, whatever the size of the first.
    fn counted(mut self) -> Self {
        self.sources[1].1 = Type::U32;
        self
    }
}

fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)).cast_signed() >> (64 - bits)
}

/// The two-input logic that plain and `saveexec` instructions share.
fn logic(stem: &str) -> Option<fn(u64, u64) -> u64> {
    Some(match stem {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "andn2" | "and_not1" => |a, b| a & !b,
        "orn2" | "or_not1" => |a, b| a | !b,
        "andn1" | "and_not0" => |a, b| !a & b,
        "orn1" | "or_not0" => |a, b| !a | b,
        "nand" => |a, b| !(a & b),
        "nor" => |a, b| !(a | b),
        "xnor" => |a, b| !(a ^ b),
        "not" => |a, _| !a,
        _ => return None,
    })
}

fn form(syntax: &Syntax) -> Form {
    let (stem, _, kind) = syntax.stem();
    let [first, second, third] = [0, 1, 2].map(|index| syntax.operand(index).unwrap_or_default());
    let constant = Operand::integer(match kind {
        Type::Signed(_) => syntax.immediate.cast_signed().into(),
        _ => syntax.immediate.into(),
    });
    let (result, sources) = match stem {
        "movk" => (first, [constant, third]),
        "cmovk" | "addk" | "addk_co" | "mulk" => (first, [constant, first]),
        "cmov" => (first, [second, first]),
        "bitset0" | "bitset1" => (first, [first, second]),
        _ if stem.starts_with("cmpk") => (Operand::default(), [first, constant]),
        _ if stem.contains("cmp") => (Operand::default(), [first, second]),
        _ => (first, [second, third]),
    };
    let sources = sources.map(|source| (source, kind));
    Form { result, sources }
}

pub(super) fn look_up(syntax: &Syntax) -> Option<Semantics> {
    let (stem, result_type, kind) = syntax.stem();
    if (result_type.is_float() || kind.is_float()) && !stem.starts_with("pack") {
        return vector::look_up(syntax);
    }
    let form = form(syntax);
    let (bits, signed) = (kind.bits(), kind.is_signed());
    let position = move |count: u64| count as u32 & (bits - 1);
    let number = move |value| {
        if signed {
            sign_extend(value, bits).into()
        } else {
            i128::from(value)
        }
    };
    // SCC is the carry of an unsigned sum, and the overflow of a signed one.
    let fit = move |exact: i128| (exact as u64, number(exact as u32 as u64) != exact);
    let found = |index: u32, limit: u32| u64::from(if index < limit { index } else { u32::MAX });

    if let Some(operation) = logic(stem) {
        return Some(form.testing(operation));
    }
    if let Some((name, kept @ ("saveexec" | "wrexec"))) = stem.rsplit_once('_') {
        return Some(change_exec(form, logic(name)?, kept == "saveexec"));
    }
    if let Some(("cmp" | "cmpk", name)) = stem.split_once('_') {
        let holds = vector::Predicate::from_name(name)?;
        return Some(form.with_scc(move |a, b, _| (0, holds.of(number(a), number(b)))));
    }
    Some(match stem {
        "mov" | "movk" => form.plain(|a, _| a),
        "cselect" | "cmov" | "cmovk" => form.with_scc(|a, b, scc| (if scc { a } else { b }, scc)),
        "movrels" | "movreld" => move_relative(form, stem == "movrels"),
        "add" | "add_co" | "addk" | "addk_co" => {
            form.with_scc(move |a, b, _| fit(number(a) + number(b)))
        }
        "sub" | "sub_co" => form.with_scc(move |a, b, _| fit(number(a) - number(b))),
        "addc" | "add_co_ci" => {
            form.with_scc(move |a, b, scc| fit(number(a) + number(b) + i128::from(scc)))
        }
        "subb" | "sub_co_ci" => {
            form.with_scc(move |a, b, scc| fit(number(a) - number(b) - i128::from(scc)))
        }
        "add_nc" => form.plain(u64::wrapping_add),
        "sub_nc" => form.plain(u64::wrapping_sub),
        "lshl1_add" | "lshl2_add" | "lshl3_add" | "lshl4_add" => {
            let shift: u32 = stem[4..5].parse().ok()?;
            form.with_scc(move |a, b, _| fit(((a << shift) + b).into()))
        }
        "mul" | "mulk" => form.plain(u64::wrapping_mul),
        "mul_hi" => form.plain(move |a, b| ((number(a) * number(b)) >> 32) as u64),
        "min" => form.with_scc(move |a, b, _| {
            if number(a) < number(b) {
                (a, true)
            } else {
                (b, false)
            }
        }),
        "max" => form.with_scc(move |a, b, _| {
            if number(a) > number(b) {
                (a, true)
            } else {
                (b, false)
            }
        }),
        "abs" => form.testing(|a, _| (a as i32).unsigned_abs().into()),
        "absdiff" => form.testing(|a, b| (a.wrapping_sub(b) as i32).unsigned_abs().into()),
        "sext" => form.plain(move |a, _| sign_extend(a, bits).cast_unsigned()),
        "lshl" => form.counted().testing(move |a, b| a << position(b)),
        "lshr" | "ashr" => form
            .counted()
            .testing(move |a, b| (number(a) >> position(b)) as u64),
        "bfm" => Form {
            sources: form.sources.map(|(source, _)| (source, Type::U32)),
            ..form
        }
        .plain(move |a, b| ((1 << position(a)) - 1) << position(b)),
        "bfe" => form.counted().testing(move |a, b| {
            let shifted = (number(a) >> position(b)) as u64;
            match (b >> 16 & 0x7f).min(64) as u32 {
                0 => 0,
                width if signed => sign_extend(shifted, width).cast_unsigned(),
                width => shifted & u64::MAX >> (64 - width),
            }
        }),
        "bitcmp0" => form
            .counted()
            .with_scc(move |a, b, _| (0, a >> position(b) & 1 == 0)),
        "bitcmp1" => form
            .counted()
            .with_scc(move |a, b, _| (0, a >> position(b) & 1 == 1)),
        "bitset0" => form.counted().plain(move |a, b| a & !(1 << position(b))),
        "bitset1" => form.counted().plain(move |a, b| a | 1 << position(b)),
        "brev" => form.plain(move |a, _| a.reverse_bits() >> (64 - bits)),
        "bcnt0" => form.testing(move |a, _| (bits - a.count_ones()).into()),
        "bcnt1" => form.testing(|a, _| a.count_ones().into()),
        "ff0" => form.plain(move |a, _| found(a.trailing_ones(), bits)),
        "ff1" | "ctz" => form.plain(move |a, _| found(a.trailing_zeros(), bits)),
        "flbit" | "clz" | "cls" => form.plain(move |a, _| {
            let differing = if number(a) < 0 { !a } else { a };
            found((differing << (64 - bits)).leading_zeros(), bits)
        }),
        "pack_ll" => form.plain(|a, b| a & 0xffff | b << 16),
        "pack_lh" => form.plain(|a, b| a & 0xffff | b & 0xffff_0000),
        "pack_hl" => form.plain(|a, b| a >> 16 | b << 16),
        "pack_hh" => form.plain(|a, b| a >> 16 | b & 0xffff_0000),
        _ => return None,
    })
}

fn change_exec(form: Form, operation: fn(u64, u64) -> u64, keeps_old: bool) -> Semantics {
    let (source, kind) = form.sources[0];
    let exec = Operand::new(Place::Scalar(slot::EXEC), kind.bits() as usize / 32);
    Box::new(move |unit| {
        let old = unit.scalar(&exec, kind);
        unit.set_scalar(&exec, operation(unit.scalar(&source, kind), old));
        let new = unit.scalar(&exec, kind);
        unit.set_scalar(&form.result, if keeps_old { old } else { new });
        unit.wave.hardware.scc = new != 0;
    })
}

/// Moves with `m0` added to the number of the source or of the destination.
fn move_relative(form: Form, indexes_source: bool) -> Semantics {
    Box::new(move |unit| {
        let ((mut source, kind), mut result) = (form.sources[0], form.result);
        let indexed = if indexes_source {
            &mut source
        } else {
            &mut result
        };
        if let Place::Scalar(first) = indexed.place {
            let first = first + unit.wave.m0() as usize;
            let in_range = first + indexed.count <= slot::VCC;
            indexed.place = if in_range {
                Place::Scalar(first)
            } else {
                Place::Null
            };
        }
        unit.set_scalar(&result, unit.scalar(&source, kind));
    })
}
