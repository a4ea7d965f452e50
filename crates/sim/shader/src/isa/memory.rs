//! Loads, stores and atomics: scalar, global, flat, scratch, buffer and LDS.

use std::array::from_fn;

use super::access::{self, Addresses, Failures, Staging};
use super::addressing::{Addressing, Buffer, Space, wide_lanes};
use super::atomic::{self, Update};
use super::{Class, Counter, Semantics};
use crate::decode::{Field, Operand, Place, Syntax, Type};
use crate::device::Access;
use crate::unit::{Unit, lanes_of};
use crate::unknowns::FailedLoad;
use crate::wave::Lanes;

const STAGING: Staging = [0; size_of::<Staging>()];

/// How bytes in memory correspond to registers.
#[derive(Clone, Copy)]
struct Format {
    size: usize,
    signed: bool,
    /// For a `d16` access, the half of the register.
    half: Option<Field>,
}

impl Format {
    /// Reads what follows `load_` or `store_` in any family's mnemonic.
    fn parse(name: &str) -> Option<Self> {
        let parts = || name.split('_').filter(|part| *part != "addtid");
        let mut sizes = parts().filter(|part| !matches!(*part, "d16" | "hi"));
        let kind = match sizes.next()? {
            "ubyte" | "byte" => Type::Unsigned(8),
            "sbyte" => Type::Signed(8),
            "ushort" | "short" => Type::Unsigned(16),
            "sshort" => Type::Signed(16),
            "dword" => Type::U32,
            size => match size.strip_prefix("dwordx") {
                Some(words) => Type::Unsigned(32 * words.parse::<u32>().ok()?),
                None => Type::parse(size)?,
            },
        };
        Some(Self {
            size: kind.bits() as usize / 8,
            signed: kind.is_signed(),
            half: name
                .contains("d16")
                .then(|| Field::half(name.contains("hi"))),
        })
    }

    fn whole(size: usize) -> Self {
        Self {
            size,
            signed: false,
            half: None,
        }
    }

    /// Every lane's register number `word` of what has been loaded.
    fn gather(self, staging: &Staging, word: usize) -> Lanes {
        let words = staging.as_chunks().0;
        match self.size {
            1 | 2 => from_fn(|lane| self.word(&staging[lane * self.size..])),
            4 => from_fn(|lane| u32::from_le_bytes(words[lane])),
            size => from_fn(|lane| u32::from_le_bytes(words[lane * (size / 4) + word])),
        }
    }

    /// Lays out every lane's register number `word` for a store.
    fn scatter(self, values: &Lanes, word: usize, staging: &mut Staging) {
        let shift = self.half.map_or(0, |half| half.shift);
        let values = values.iter().map(|value| value >> shift).enumerate();
        match self.size {
            1 => values.for_each(|(lane, value)| staging[lane] = value as u8),
            2 => values.for_each(|(lane, value)| {
                staging.as_chunks_mut().0[lane] = (value as u16).to_le_bytes()
            }),
            4 => values
                .for_each(|(lane, value)| staging.as_chunks_mut().0[lane] = value.to_le_bytes()),
            size => values.for_each(|(lane, value)| {
                staging.as_chunks_mut().0[lane * (size / 4) + word] = value.to_le_bytes()
            }),
        }
    }

    /// One register's worth of the value at the start of `bytes`.
    fn word(self, bytes: &[u8]) -> u32 {
        match (self.size, self.signed) {
            (1, false) => bytes[0].into(),
            (1, true) => bytes[0].cast_signed() as u32,
            (2, false) => u16::from_le_bytes([bytes[0], bytes[1]]).into(),
            (2, true) => i16::from_le_bytes([bytes[0], bytes[1]]) as u32,
            _ => u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
        }
    }
}

#[derive(Clone, Copy)]
enum Action {
    Load(Operand, Format),
    Store(Operand, Format),
    Atomic {
        operation: (Update, usize),
        /// The data, and the value to compare with.
        sources: [Operand; 2],
        result: Option<Operand>,
    },
}

impl Action {
    /// `data` holds the value to compare with after the data, if the operation has one.
    fn atomic(operation: (Update, usize), data: Operand, result: Option<Operand>) -> Self {
        let count = operation.1 / 4;
        let part = |first| Operand {
            count,
            ..data.word(first)
        };
        let expected = if data.count > count {
            part(count)
        } else {
            Operand::default()
        };
        let result = result.map(|result| Operand { count, ..result });
        Self::Atomic {
            operation,
            sources: [part(0), expected],
            result,
        }
    }

    fn size(self) -> usize {
        match self {
            Self::Load(_, format) | Self::Store(_, format) => format.size,
            Self::Atomic { operation, .. } => operation.1,
        }
    }

    /// The register that receives something, and in what format.
    fn result(self) -> Option<(Operand, Format)> {
        match self {
            Self::Load(result, format) => Some((result, format)),
            Self::Store(..) => None,
            Self::Atomic { result, .. } => Some((result?, Format::whole(self.size()))),
        }
    }

    fn class(self, counter: Counter) -> Class {
        let (stores, returns) = (!matches!(self, Self::Load(..)), self.result().is_some());
        Class::Memory {
            counter,
            stores,
            returns,
        }
    }

    fn access_lanes(
        self,
        unit: &mut Unit,
        addresses: &Addresses,
        staging: &mut Staging,
    ) -> Failures {
        match self {
            Self::Load(..) => {
                access::load_or_store(unit, Access::Read, addresses, self.size(), staging)
            }
            Self::Store(data, format) => {
                let size = format.size;
                for word in 0..size.div_ceil(4) {
                    format.scatter(&unit.lanes(&data.word(word)), word, staging);
                }
                access::load_or_store(unit, Access::Write, addresses, size, staging)
            }
            Self::Atomic {
                operation, sources, ..
            } => {
                let values = sources.map(|source| wide_lanes(unit, &source));
                access::update_lanes(unit, addresses, operation, &values, staging)
            }
        }
    }

    fn execute_vector(self, unit: &mut Unit, addresses: &Addresses, counter: Counter) {
        let mut staging = STAGING;
        let mut failures = self.access_lanes(unit, addresses, &mut staging);
        let mut writing = unit.wave.active();
        if let Some(fault) = failures.first {
            unit.memory_fault(fault, counter, self.result().is_none());
            if unit.unknowns.drops_good_lanes {
                failures.lanes = writing;
            }
            for lane in lanes_of(failures.lanes) {
                if !fill_failed(unit, &mut staging[lane * self.size()..][..self.size()]) {
                    writing &= !(1 << lane);
                }
            }
        }
        let Some((result, format)) = self.result() else {
            return;
        };
        for word in 0..format.size.div_ceil(4) {
            let mut values = format.gather(&staging, word);
            if let Some(half) = format.half {
                let old = unit.lanes(&result);
                values = from_fn(|lane| {
                    values[lane] << half.shift & half.mask() | old[lane] & !half.mask()
                });
            }
            unit.set_lanes(&result.word(word), writing, &values);
        }
    }

    fn execute_scalar(self, unit: &mut Unit, address: u64) {
        let size = self.size();
        let address = address & !(size.min(4) as u64 - 1);
        let mut bytes = [0; 64];
        let outcome = match self {
            Self::Load(..) => access::transfer(unit, Access::Read, address, &mut bytes[..size]),
            Self::Store(data, _) => {
                for (word, own) in bytes[..size].as_chunks_mut().0.iter_mut().enumerate() {
                    *own = unit.word(&data.word(word)).to_le_bytes();
                }
                access::transfer(unit, Access::Write, address, &mut bytes[..size])
            }
            Self::Atomic {
                operation: (update, _),
                sources,
                ..
            } => {
                let [data, expected] =
                    sources.map(|source| unit.scalar(&source, Type::Unsigned(8 * size as u32)));
                let old =
                    access::update_word(unit, address, size, &|old| update(old, data, expected));
                old.map(|old| bytes[..8].copy_from_slice(&old.to_le_bytes()))
            }
        };
        if let Err(fault) = outcome {
            unit.memory_fault(fault, Counter::Scalar, self.result().is_none());
            if !fill_failed(unit, &mut bytes) {
                return;
            }
        }
        if let Some((result, format)) = self.result() {
            for word in 0..size.div_ceil(4) {
                unit.set_scalar(&result.word(word), format.word(&bytes[word * 4..]).into());
            }
        }
    }
}

/// Puts in `bytes` what a failed load delivers. Returns false if it delivers nothing.
fn fill_failed(unit: &Unit, bytes: &mut [u8]) -> bool {
    match unit.unknowns.failed_load {
        FailedLoad::Zero => bytes.fill(0),
        FailedLoad::Garbage => unit.garbage().fill(bytes),
        FailedLoad::Keep => return false,
    }
    true
}

pub(super) fn look_up(syntax: &Syntax) -> Option<(Class, Semantics)> {
    if ["lds", "gds", "tfe"]
        .iter()
        .any(|modifier| syntax.has(modifier))
    {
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

fn vector(syntax: &Syntax, space: &str, name: &str) -> Option<(Class, Semantics)> {
    let mut operands = syntax.operands.clone();
    let scalar = if space == "flat" {
        Operand::default()
    } else {
        operands.pop()?
    };
    let (action, vector, space) = if space == "buffer" {
        let (descriptor, indexed) = (syntax.operand(2)?, syntax.has("idxen"));
        (
            in_place(syntax, name)?,
            syntax.operand(1)?,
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
    let offset = syntax.number("offset").unwrap_or(0);
    let addressing = Addressing {
        space,
        vector,
        scalar,
        offset,
    };
    let counter = match action.result() {
        None if syntax.family.is_rdna() => Counter::VectorStore,
        _ => Counter::VectorLoad,
    };
    let execute: Semantics = Box::new(move |unit| {
        action.execute_vector(unit, &addressing.resolve(unit, action.size()), counter)
    });
    Some((action.class(counter), execute))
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
            let parts = [part(0)?, part(1)?];
            return Some(Box::new(move |unit| {
                // The first load may overwrite the address, so both are resolved before it.
                let resolved = parts
                    .map(|(action, addressing)| (action, addressing.resolve(unit, format.size)));
                for (action, addresses) in &resolved {
                    action.execute_vector(unit, addresses, Counter::Scalar);
                }
            }));
        }
        _ => {
            let (stem, _, kind) = syntax.stem();
            let returning = stem.strip_suffix("_rtn");
            let (stem, first) = (returning.unwrap_or(stem), usize::from(returning.is_some()));
            let mut sources = [operand(first + 1)?, operand(first + 2).unwrap_or_default()];
            if stem == "cmpst" {
                sources.reverse();
            }
            let (operation, result) = (atomic::look_up(stem, kind)?, returning.and(operand(0)));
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
    Some(Box::new(move |unit| {
        action.execute_vector(
            unit,
            &addressing.resolve(unit, action.size()),
            Counter::Scalar,
        )
    }))
}
