//! What a load, store or atomic does with its registers, whichever memory it reaches.

use super::access::{self, Addresses, Failures, Staging};
use super::addressing::wide_lanes;
use super::atomic::Update;
use super::{Class, Counter};
use crate::decode::{Field, Operand, Type};
use crate::device::{Access, FailedAccess};
use crate::trap::Fault;
use crate::unit::{Unit, lanes_of};
use crate::unknowns::FailedLoad;
use crate::wave::{Lanes, Wave};

/// The bits of `m0` that hold an LDS address, on the GPU with the most LDS.
const LDS_BASE_MASK: u32 = 0x3_ffff;

/// How bytes in memory correspond to registers.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub size: usize,
    signed: bool,
    /// For a `d16` access, the half of the register.
    half: Option<Field>,
}

impl Format {
    /// Reads what follows `load_` or `store_` in any family's mnemonic.
    pub fn parse(name: &str) -> Option<Self> {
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
        // Anything more, such as `tr`, is another instruction.
        sizes.next().is_none().then_some(Self {
            size: kind.bits() as usize / 8,
            signed: kind.is_signed(),
            half: name
                .contains("d16")
                .then(|| Field::half(name.contains("hi"))),
        })
    }

    pub fn whole(size: usize) -> Self {
        Self {
            size,
            signed: false,
            half: None,
        }
    }

    /// Every lane's register number `word` of what has been loaded.
    #[inline(always)]
    fn gather(self, staging: &Staging, word: usize, lanes: usize, values: &mut Lanes) {
        let (halves, words) = (staging.as_chunks().0, staging.as_chunks().0);
        macro_rules! each {
            (|$lane:ident| $value:expr) => {
                for $lane in 0..32 << usize::from(lanes == 64) {
                    values[$lane] = $value;
                }
            };
        }
        match (self.size, self.signed) {
            (1, false) => each!(|lane| staging[lane].into()),
            (1, true) => each!(|lane| staging[lane].cast_signed() as u32),
            (2, false) => each!(|lane| u16::from_le_bytes(halves[lane]).into()),
            (2, true) => each!(|lane| i16::from_le_bytes(halves[lane]) as u32),
            (4, _) => each!(|lane| u32::from_le_bytes(words[lane])),
            (8, _) => each!(|lane| u32::from_le_bytes(words[lane * 2 + word % 2])),
            (12, _) => each!(|lane| u32::from_le_bytes(words[lane * 3 + word % 4])),
            _ => each!(|lane| u32::from_le_bytes(words[lane * 4 + word % 4])),
        }
    }

    /// Lays out every lane's register number `word` for a store.
    #[inline(always)]
    fn scatter(self, values: &Lanes, word: usize, lanes: usize, staging: &mut Staging) {
        let shift = self.half.map_or(0, |half| half.shift);
        macro_rules! each {
            ($type:ty, $count:expr) => {
                for lane in 0..32 << usize::from(lanes == 64) {
                    staging.as_chunks_mut().0[lane * $count + word.min($count - 1)] =
                        ((values[lane] >> shift) as $type).to_le_bytes();
                }
            };
        }
        match self.size {
            1 => each!(u8, 1),
            2 => each!(u16, 1),
            4 => each!(u32, 1),
            8 => each!(u32, 2),
            12 => each!(u32, 3),
            _ => each!(u32, 4),
        }
    }

    #[inline(always)]
    fn stage(self, wave: &Wave, data: Operand, staging: &mut Staging) {
        for word in 0..self.size.div_ceil(4) {
            let register = wave.vector(data.word(word).place);
            self.scatter(register.unwrap_or(&[0; 64]), word, wave.lanes, staging);
        }
    }

    /// Writes what has been loaded to the lanes in `writing`.
    #[inline(always)]
    fn deliver(self, unit: &mut Unit, result: Operand, writing: u64, staging: &Staging) {
        for word in 0..self.size.div_ceil(4) {
            let values = &mut unit.columns.results[0][0];
            self.gather(staging, word, unit.wave.lanes, values);
            if let (Some(half), Some(old)) = (self.half, unit.wave.vector(result.place)) {
                let kept = if unit.wave.target.has_sram_ecc() {
                    0
                } else {
                    !half.mask()
                };
                for (value, old) in values.iter_mut().zip(old) {
                    *value = *value << half.shift & half.mask() | old & kept;
                }
            }
            unit.wave.merge(result.word(word).place, writing, values);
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
pub(super) enum Action {
    Load(Operand, Format),
    /// Each lane's data goes to LDS, in order, from `m0` and this offset on.
    LoadToLds(i64, Format),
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
    pub fn atomic(operation: (Update, usize), data: Operand, result: Option<Operand>) -> Self {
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

    #[inline(always)]
    pub fn size(&self) -> usize {
        match *self {
            Self::Load(_, format) | Self::LoadToLds(_, format) | Self::Store(_, format) => {
                format.size
            }
            Self::Atomic { operation, .. } => operation.1,
        }
    }

    /// The register that receives something, and in what format.
    fn result(self) -> Option<(Operand, Format)> {
        match self {
            Self::Load(result, format) => Some((result, format)),
            Self::LoadToLds(..) | Self::Store(..) => None,
            Self::Atomic { result, .. } => Some((result?, Format::whole(self.size()))),
        }
    }

    fn is_load(self) -> bool {
        matches!(self, Self::Load(..) | Self::LoadToLds(..))
    }

    /// Whether nothing comes back.
    pub fn is_store(self) -> bool {
        !self.is_load() && self.result().is_none()
    }

    pub fn class(self, counter: Counter) -> Class {
        let (stores, returns) = (!self.is_load(), self.result().is_some());
        Class::Memory {
            counter,
            stores,
            returns,
        }
    }

    #[inline(always)]
    fn access_lanes(
        &self,
        unit: &mut Unit,
        addresses: &Addresses,
        staging: &mut Staging,
    ) -> Failures {
        let access = match *self {
            Self::Load(..) | Self::LoadToLds(..) => Access::Read,
            Self::Store(data, format) => {
                format.stage(unit.wave, data, staging);
                Access::Write
            }
            Self::Atomic {
                operation, sources, ..
            } => {
                let values = sources.map(|source| wide_lanes(unit, &source));
                return access::update_lanes(unit, addresses, operation, &values, staging);
            }
        };
        access::load_or_store(unit, access, addresses, self.size(), staging)
    }

    #[inline(always)]
    pub fn execute_vector(
        &self,
        unit: &mut Unit,
        addresses: &Addresses,
        staging: &mut Staging,
        counter: Counter,
    ) {
        let failures = self.access_lanes(unit, addresses, staging);
        let mut writing = unit.wave.active();
        if failures.lanes != 0 {
            writing = self.fail(unit, addresses, &failures, staging, counter);
        }
        if let Self::LoadToLds(offset, format) = *self {
            return copy_to_lds(unit, offset, format, writing, staging);
        }
        let Some((result, format)) = self.result() else {
            return;
        };
        format.deliver(unit, result, writing, staging);
    }

    /// Loads or stores for every lane at consecutive addresses. Returns false, with no register
    /// changed, if that fails or this is another kind of action.
    #[inline(always)]
    pub fn execute_piece(&self, unit: &mut Unit, address: u64, staging: &mut Staging) -> bool {
        let (access, format) = match *self {
            Self::Load(_, format) => (Access::Read, format),
            Self::Store(data, format) => {
                format.stage(unit.wave, data, staging);
                (Access::Write, format)
            }
            _ => return false,
        };
        let bytes = &mut staging[..format.size * unit.wave.lanes];
        let is_done = access::transfer(unit, access, address, bytes).is_ok();
        if let (true, &Self::Load(result, _)) = (is_done, self) {
            format.deliver(unit, result, unit.wave.all_lanes(), staging);
        }
        is_done
    }

    fn note_failure(self, unit: &mut Unit, lane: Option<usize>, address: u64, is_violation: bool) {
        unit.failed.push(FailedAccess {
            pc: unit.pc,
            lane,
            address,
            size: self.size(),
            access: if self.is_load() {
                Access::Read
            } else {
                Access::Write
            },
            is_violation,
        });
    }

    /// Raises the fault, and returns the lanes that still receive something.
    #[cold]
    fn fail(
        self,
        unit: &mut Unit,
        addresses: &Addresses,
        failures: &Failures,
        staging: &mut Staging,
        counter: Counter,
    ) -> u64 {
        let mut writing = unit.wave.active();
        for lane in lanes_of(failures.lanes) {
            let is_violation = failures.violations >> lane & 1 != 0;
            self.note_failure(unit, Some(lane), addresses.of_lane(lane), is_violation);
        }
        if let Some(fault) = failures.first {
            unit.memory_fault(fault, counter, self.is_store());
        }
        let failed = if unit.unknowns.drops_good_lanes {
            writing
        } else {
            failures.lanes
        };
        for lane in lanes_of(failed) {
            if !fill_failed(unit, &mut staging[lane * self.size()..][..self.size()]) {
                writing &= !(1 << lane);
            }
        }
        writing
    }

    pub fn execute_scalar(self, unit: &mut Unit, address: u64) {
        let size = self.size();
        let address = address & !(size.min(4) as u64 - 1);
        let mut bytes = [0; 64];
        let outcome = match self {
            Self::Load(..) | Self::LoadToLds(..) => {
                access::transfer(unit, Access::Read, address, &mut bytes[..size])
            }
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
            self.note_failure(unit, None, address, fault == Fault::Violation);
            unit.memory_fault(fault, Counter::Scalar, self.is_store());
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

/// A lane's place is one word, or four if it loads more than one (the CDNA ISA manuals, "Memory
/// Buffer Load to LDS").
fn copy_to_lds(unit: &mut Unit, offset: i64, format: Format, lanes: u64, staging: &Staging) {
    let base = (unit.wave.m0() & LDS_BASE_MASK).wrapping_add(offset as u32) as usize;
    let pitch = if format.size > 4 { 16 } else { 4 };
    for lane in lanes_of(lanes) {
        for byte in (0..format.size).step_by(4) {
            let place = unit.lds.get_mut(base + lane * pitch + byte..);
            if let Some(place) = place.and_then(<[u8]>::first_chunk_mut) {
                *place = format
                    .word(&staging[lane * format.size + byte..])
                    .to_le_bytes();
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
