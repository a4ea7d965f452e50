//! The forms of loads, stores and atomics: scalar, global, flat, scratch, buffer and LDS.

use super::action::{Action, Format};
use super::addressing::{Addressing, Buffer, Space, wide_lanes};
use super::atomic::{self, Update};
use super::{Class, Counter, Semantics, simd};
use crate::decode::{Operand, Place, Syntax, Type};
use crate::unit::Unit;

pub(super) fn look_up(syntax: &Syntax) -> Option<(Class, Semantics)> {
    if ["gds", "tfe"].iter().any(|modifier| syntax.has(modifier)) {
        return None;
    }
    match syntax.mnemonic.split_once('_')? {
        ("s", name) => scalar(syntax, name),
        ("ds", name) => Some((Class::Lds, lds(syntax, name)?)),
        (space @ ("global" | "flat" | "scratch" | "buffer"), name) => vector(syntax, space, name),
        _ => None,
    }
}

/// An atomic's operation, from a mnemonic with `atomic_` in it.
fn named_atomic(syntax: &Syntax) -> Option<(Update, usize)> {
    let (stem, _, kind) = syntax.stem();
    atomic::look_up(stem.split_once("atomic_")?.1, kind)
}

/// The action of scalar and buffer instructions, whose first operand is both data and result.
fn in_place(syntax: &Syntax, name: &str) -> Option<Action> {
    let data = syntax.operand(0)?;
    let returns = syntax.has("glc")
        || syntax.has("sc0")
        || syntax
            .modifier("th")
            .is_some_and(|hint| hint.contains("RETURN"));
    Some(match name.split_once('_')? {
        ("load", format) => Action::Load(data, Format::parse(format)?),
        ("store", format) => Action::Store(data, Format::parse(format)?),
        _ => Action::atomic(named_atomic(syntax)?, data, returns.then_some(data)),
    })
}

fn scalar(syntax: &Syntax, name: &str) -> Option<(Class, Semantics)> {
    let buffer_name = name.strip_prefix("buffer_");
    let action = in_place(syntax, buffer_name.unwrap_or(name))?;
    let (base, added) = (syntax.operand(1)?, syntax.operand(2).unwrap_or_default());
    let (offset, is_buffer) = (syntax.number("offset").unwrap_or(0), buffer_name.is_some());
    // An immediate is signed, but a register is not.
    let added_type = if matches!(added.place, Place::Scalar(_)) {
        Type::U32
    } else {
        Type::U64
    };
    let execute: Semantics = Box::new(move |unit| {
        let base = if is_buffer {
            Buffer::read(unit, &base).base
        } else {
            unit.scalar(&base, Type::U64)
        };
        action.execute_scalar(
            unit,
            base.wrapping_add(unit.scalar(&added, added_type))
                .wrapping_add_signed(offset),
        );
    });
    Some((action.class(Counter::Scalar), execute))
}

/// Runs the parts of an instruction. One may overwrite the address, so all are resolved first.
fn in_parts<const N: usize>(parts: [(Action, Addressing); N], counter: Counter) -> Semantics {
    simd::semantics(
        #[inline(always)]
        move |unit| {
            let transfer = unit.transfer.take().expect("instructions do not nest");
            if let [(action, addressing)] = &parts[..]
                && let Some(address) = addressing.one_piece(unit.wave, action.size())
                && action.execute_piece(unit, address, &mut transfer.staging)
            {
                unit.transfer = Some(transfer);
                return;
            }
            for ((action, addressing), addresses) in parts.iter().zip(&mut transfer.addresses) {
                addressing.resolve(unit, action.size(), addresses);
            }
            for ((action, _), addresses) in parts.iter().zip(&transfer.addresses) {
                action.execute_vector(unit, addresses, &mut transfer.staging, counter);
            }
            unit.transfer = Some(transfer);
        },
    )
}

fn vector(syntax: &Syntax, space: &str, name: &str) -> Option<(Class, Semantics)> {
    let offset = syntax.number("offset").unwrap_or(0);
    let mut operands = syntax.operands.clone();
    let scalar = if space == "flat" {
        Operand::default()
    } else {
        operands.pop()?
    };
    // A load straight to LDS names no register for its data.
    let to_lds = match name.strip_prefix("load_lds_") {
        None if syntax.has("lds") => Some(name.strip_prefix("load_")?),
        format => format,
    };
    let to_lds = match to_lds {
        Some(format) => Some(Action::LoadToLds(offset, Format::parse(format)?)),
        None => None,
    };
    let (action, vector, space) = if space == "buffer" {
        let (descriptor, indexed) = (operands.pop()?, syntax.has("idxen"));
        (
            to_lds.or_else(|| in_place(syntax, name))?,
            operands.pop()?,
            Space::Buffer {
                descriptor,
                indexed,
            },
        )
    } else if name.contains("addtid") {
        (
            in_place(syntax, name)?,
            Operand::default(),
            Space::GlobalByLane,
        )
    } else {
        let (action, vector) = match (name.split_once('_')?, &operands[..]) {
            (("load", _), &[address]) => (to_lds?, address),
            (("load", format), &[result, address]) => {
                (Action::Load(result, Format::parse(format)?), address)
            }
            (("store", format), &[address, data]) => {
                (Action::Store(data, Format::parse(format)?), address)
            }
            (_, &[ref result @ .., address, data]) => (
                Action::atomic(named_atomic(syntax)?, data, result.first().copied()),
                address,
            ),
            _ => return None,
        };
        let space = match space {
            "flat" => Space::Flat,
            "scratch" => Space::Scratch,
            _ => Space::Global,
        };
        (action, vector, space)
    };
    let addressing = Addressing {
        space,
        vector,
        scalar,
        offset,
    };
    let counter = match action.is_store() && syntax.family.is_rdna() {
        true => Counter::VectorStore,
        false => Counter::VectorLoad,
    };
    Some((
        action.class(counter),
        in_parts([(action, addressing)], counter),
    ))
}

/// gfx950's `ds_read_b64_tr_*`. What each 16 lanes have read, in order, is a matrix of 16 columns
/// of `bits`-bit entries, and each lane gets a column.
fn transpose(unit: &mut Unit, result: &Operand, bits: usize) {
    let (read, entries) = (wide_lanes(unit, result), 64 / bits);
    let column = |lane: usize| {
        (0..entries).fold(0, |column, row| {
            let index = row * 16 + lane % 16;
            let entry = read[(lane & !15) + index / entries] >> (index % entries * bits);
            column | (entry & ((1 << bits) - 1)) << (row * bits)
        })
    };
    let columns: [u64; 64] = std::array::from_fn(column);
    for word in 0..2 {
        let values = columns.map(|column| (column >> (32 * word)) as u32);
        unit.set_lanes(&result.word(word), unit.wave.active(), &values);
    }
}

fn lds(syntax: &Syntax, name: &str) -> Option<Semantics> {
    let operand = |index| syntax.operand(index);
    let at = |vector, offset| Addressing {
        space: Space::Lds,
        vector,
        scalar: Operand::default(),
        offset,
    };
    let offset = syntax.number("offset").unwrap_or(0);
    // gfx11 renamed `read2st64` to `load_2addr_stride64`, and so on.
    let name = name
        .replace("load", "read")
        .replace("store_", "write_")
        .replace("_2addr", "2")
        .replace("_stride64", "st64");
    if let Some(bits) = name.strip_prefix("read_b64_tr_b") {
        let (result, bits) = (operand(0)?, bits.parse().ok()?);
        let load = (
            Action::Load(result, Format::whole(8)),
            at(operand(1)?, offset),
        );
        let load = in_parts([load], Counter::Scalar);
        return Some(Box::new(move |unit| {
            load(unit);
            transpose(unit, &result, bits);
        }));
    }
    let (action, addressing) = match name.split_once('_')? {
        ("read", format) => (
            Action::Load(operand(0)?, Format::parse(format)?),
            at(operand(1)?, offset),
        ),
        ("write", format) => (
            Action::Store(operand(1)?, Format::parse(format)?),
            at(operand(0)?, offset),
        ),
        (kind @ ("read2" | "read2st64" | "write2" | "write2st64"), format) => {
            let format = Format::parse(format)?;
            let step = format.size as i64 * if kind.ends_with("st64") { 64 } else { 1 };
            let part = |index: usize| {
                let offset = syntax.number(&format!("offset{index}")).unwrap_or(0) * step;
                Some(match kind.starts_with("read") {
                    true => (
                        Action::Load(operand(0)?.word(index * format.size / 4), format),
                        at(operand(1)?, offset),
                    ),
                    false => (
                        Action::Store(operand(1 + index)?, format),
                        at(operand(0)?, offset),
                    ),
                })
            };
            return Some(in_parts([part(0)?, part(1)?], Counter::Scalar));
        }
        _ => {
            let (stem, _, kind) = syntax.stem();
            let returns = stem.contains("_rtn");
            let (stem, first) = (stem.replace("_rtn", ""), usize::from(returns));
            let mut sources = [operand(first + 1)?, operand(first + 2).unwrap_or_default()];
            if stem == "cmpst" {
                sources.reverse();
            }
            let (operation, result) = (
                atomic::look_up(&stem, kind)?,
                operand(0).filter(|_| returns),
            );
            (
                Action::Atomic {
                    operation,
                    sources,
                    result,
                },
                at(operand(first)?, offset),
            )
        }
    };
    Some(in_parts([(action, addressing)], Counter::Scalar))
}
