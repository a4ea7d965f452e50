//! How each kind of vector memory instruction forms its addresses.

use super::access::Addresses;
use crate::decode::{Operand, Place, Type};
use crate::device::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::target::Family;
use crate::unit::{Unit, lanes_of};
use crate::wave::Wave;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Space {
    Global,
    /// Global, at four times the lane's number from the scalar base.
    GlobalByLane,
    Flat,
    Scratch,
    Buffer {
        descriptor: Operand,
        indexed: bool,
    },
    Lds,
}

/// The parts of an address. An absent operand reads as zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Addressing {
    pub space: Space,
    pub vector: Operand,
    pub scalar: Operand,
    pub offset: i64,
}

/// Every lane's value of a 32-bit or 64-bit vector operand.
pub(super) fn wide_lanes(unit: &Unit, operand: &Operand) -> [u64; 64] {
    let mut values = [0; 64];
    widen(unit, operand, 0, &mut values);
    values
}

#[inline(always)]
fn widen(unit: &Unit, operand: &Operand, added: u64, values: &mut [u64; 64]) {
    let register = |word| {
        unit.wave
            .vector(operand.word(word).place)
            .filter(|_| word < operand.count)
    };
    let (low, high) = (
        register(0).unwrap_or(&[0; 64]),
        register(1).unwrap_or(&[0; 64]),
    );
    for lane in 0..32 << usize::from(unit.wave.lanes == 64) {
        values[lane] = (u64::from(low[lane]) | u64::from(high[lane]) << 32).wrapping_add(added);
    }
}

/// A buffer resource descriptor (ROCr `registers.h`: SQ_BUF_RSRC_WORD0 to 3).
pub(super) struct Buffer {
    pub base: u64,
    stride: u64,
    swizzled: bool,
    records: u64,
    index_stride: u64,
    adds_lane: bool,
    /// OOB_SELECT, from gfx10 on.
    check: u64,
}

impl Buffer {
    pub fn read(unit: &Unit, descriptor: &Operand) -> Self {
        let [low, high, records, flags] =
            [0, 1, 2, 3].map(|word| u64::from(unit.word(&descriptor.word(word))));
        Self {
            base: low | (high & 0xffff) << 32,
            stride: high >> 16 & 0x3fff,
            swizzled: high >> 31 != 0,
            records,
            index_stride: 8 << (flags >> 21 & 3),
            adds_lane: flags >> 23 & 1 != 0,
            check: flags >> 28 & 3,
        }
    }

    /// How many bytes are in range from `offset` of record `index` on ("Range Checking" in the ISA
    /// manuals). Before gfx10 the kind of check follows from the access.
    fn room(&self, family: Family, indexed: bool, index: u64, offset: u64) -> u64 {
        let check = match family.is_rdna() {
            true => self.check,
            false if self.stride != 0 && (indexed || self.adds_lane) => 1,
            false => 3,
        };
        match check {
            0 | 1 if index >= self.records => 0,
            0 => self.stride.saturating_sub(offset),
            2 if self.records == 0 => 0,
            1 | 2 => u64::MAX,
            _ => self.records.saturating_sub(offset),
        }
    }
}

impl Addressing {
    /// The first address of a global access by every lane, if each follows the last. That is
    /// usual, and a test with no early exit is vectorised.
    #[inline(always)]
    pub fn one_piece(&self, wave: &Wave, size: usize) -> Option<u64> {
        if self.space != Space::Global || wave.active() != wave.all_lanes() {
            return None;
        }
        let low = wave.vector(self.vector.place)?;
        let high = match self.vector.count {
            1 => &[0; 64],
            _ => wave.vector(self.vector.word(1).place)?,
        };
        low[0].checked_add(64 * size as u32)?;
        let (mut differences, mut expected) = (0, low[0]);
        for lane in 0..32 << usize::from(wave.lanes == 64) {
            differences |= low[lane] ^ expected | high[lane] ^ high[0];
            expected += size as u32;
        }
        let first = u64::from(low[0]) | u64::from(high[0]) << 32;
        let uniform = wave
            .scalar(&self.scalar, Type::U64)
            .wrapping_add_signed(self.offset);
        (differences == 0).then_some(first.wrapping_add(uniform))
    }

    /// Fills `addresses` with those of the active lanes, for an access of `size` bytes.
    #[inline(always)]
    pub fn resolve(&self, unit: &Unit, size: usize, addresses: &mut Addresses) {
        addresses.clear();
        let active = unit.wave.active();
        let scalar_type = match self.space {
            Space::Global | Space::GlobalByLane => Type::U64,
            _ => Type::U32,
        };
        let uniform = unit
            .scalar(&self.scalar, scalar_type)
            .wrapping_add_signed(self.offset);
        widen(unit, &self.vector, uniform, &mut addresses.base);
        match self.space {
            Space::Global => addresses.linear = active,
            Space::GlobalByLane => {
                addresses.base = std::array::from_fn(|lane| uniform.wrapping_add(4 * lane as u64));
                addresses.linear = active;
            }
            Space::Scratch => make_private(unit, addresses, active),
            Space::Flat => sort_by_aperture(unit, addresses, size, self.offset),
            Space::Lds => {
                addresses
                    .base
                    .iter_mut()
                    .for_each(|address| *address &= 0xffff_ffff);
                addresses.lds = active;
            }
            Space::Buffer {
                descriptor,
                indexed,
            } => {
                self.place_in_buffer(
                    unit,
                    addresses,
                    &Buffer::read(unit, &descriptor),
                    indexed,
                    size,
                );
            }
        }
    }

    fn place_in_buffer(
        &self,
        unit: &Unit,
        addresses: &mut Addresses,
        buffer: &Buffer,
        indexed: bool,
        size: usize,
    ) {
        let indices = if indexed {
            unit.lanes(&self.vector)
        } else {
            [0; 64]
        };
        let has_offsets =
            self.vector.place != Place::Null && self.vector.count > usize::from(indexed);
        let offsets = if has_offsets {
            unit.lanes(&self.vector.word(indexed.into()))
        } else {
            [0; 64]
        };
        let base = buffer.base + u64::from(unit.word(&self.scalar));
        addresses.stride = 4 * buffer.index_stride;
        for lane in lanes_of(unit.wave.active()) {
            let index = u64::from(indices[lane]) + if buffer.adds_lane { lane as u64 } else { 0 };
            let offset = offsets[lane].wrapping_add(self.offset as u32);
            if buffer.swizzled {
                let within = index & (buffer.index_stride - 1);
                addresses.base[lane] = base + (index - within) * buffer.stride + within * 4;
                addresses.offset[lane] = offset;
                addresses.interleaved |= 1 << lane;
            } else {
                let room = buffer.room(unit.wave.target.family, indexed, index, offset.into());
                addresses.base[lane] = base + index * buffer.stride + u64::from(offset);
                if room >= size as u64 {
                    addresses.linear |= 1 << lane;
                } else if room >= 4 {
                    addresses.offset[lane] = room as u32 & !3;
                    addresses.partial |= 1 << lane;
                }
            }
        }
    }
}

/// Takes the addresses of `lanes` for offsets into private memory.
fn make_private(unit: &Unit, addresses: &mut Addresses, lanes: u64) {
    let scratch = unit.wave.flat_scratch();
    for lane in lanes_of(lanes) {
        addresses.offset[lane] = addresses.base[lane] as u32;
        addresses.base[lane] = scratch.wrapping_add(4 * lane as u64);
    }
    addresses.interleaved = lanes;
    addresses.stride = 4 * unit.wave.lanes as u64;
}

/// The aperture is chosen before the instruction's offset is added (llvm-project 153001).
fn sort_by_aperture(unit: &Unit, addresses: &mut Addresses, size: usize, offset: i64) {
    let mut private = 0;
    for lane in lanes_of(unit.wave.active()) {
        let address = &mut addresses.base[lane];
        let lanes = match address.wrapping_add_signed(-offset) & !0xffff_ffff {
            PRIVATE_APERTURE => &mut private,
            LDS_APERTURE if (*address as u32 as usize) + size > unit.lds.len() => {
                &mut addresses.violating
            }
            LDS_APERTURE => {
                *address &= 0xffff_ffff;
                &mut addresses.lds
            }
            _ => &mut addresses.linear,
        };
        *lanes |= 1 << lane;
    }
    make_private(unit, addresses, private);
}
