//! What an instruction acts on: a wave during its turn, and all that it can reach.

use crate::decode::{Operand, Place, Type};
use crate::device::{Device, TrapSetup};
use crate::isa::Columns;
use crate::shader::Stop;
use crate::trap::Pending;
use crate::unknowns::Unknowns;
use crate::wave::{Lanes, Wave};

/// Something that an instruction leaves for the run loop to deal with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    Stop(Stop),
    Trap(u8),
    Illegal,
    Return,
    Unsupported,
    Erratum(&'static str),
}

pub(crate) struct Unit<'a> {
    /// Its pc is already past the executing instruction.
    pub wave: &'a mut Wave,
    pub lds: &'a mut [u8],
    pub device: &'a mut dyn Device,
    pub columns: &'a mut Columns,
    pub unknowns: Unknowns,
    pub setup: TrapSetup,
    pub event: Option<Event>,
    pub pending: Option<Pending>,
}

/// The indices of the bits that are set.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Copies a register in halves, which unlike the whole are short enough to be copied inline.
#[inline]
pub(crate) fn copy_lanes(to: &mut Lanes, from: &Lanes, lanes: usize) {
    to[..32].copy_from_slice(&from[..32]);
    if lanes == 64 {
        to[32..].copy_from_slice(&from[32..]);
    }
}

impl Unit<'_> {
    /// The bits of an operand that is the same in all lanes, zero-extended.
    #[inline]
    pub fn scalar(&self, operand: &Operand, kind: Type) -> u64 {
        let wide = kind.bits() == 64;
        match operand.place {
            Place::Scalar(slot) if wide => self.wave.pair(slot),
            Place::Scalar(slot) => self.wave.scalars[slot].into(),
            Place::Integer(value) if wide => value.cast_unsigned(),
            Place::Integer(value) => (value as u32).into(),
            Place::Literal(bits) => match kind {
                Type::F64 => u64::from(bits) << 32,
                Type::Signed(64) => i64::from(bits.cast_signed()).cast_unsigned(),
                _ => bits.into(),
            },
            Place::Float(value) if wide => value.to_bits(),
            Place::Float(value) if kind == Type::F16 => half::f16::from_f64(value).to_bits().into(),
            Place::Float(value) => (value as f32).to_bits().into(),
            Place::Scc => self.wave.hardware.scc.into(),
            Place::Null | Place::Vector(_) | Place::Accumulator(_) => 0,
        }
    }

    pub fn word(&self, operand: &Operand) -> u32 {
        self.scalar(operand, Type::U32) as u32
    }

    /// Writes as many scalar registers as the operand spans.
    #[inline]
    pub fn set_scalar(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Scalar(slot) if operand.count == 1 => self.wave.scalars[slot] = value as u32,
            Place::Scalar(slot) => self.wave.set_pair(slot, value),
            Place::Scc => self.wave.hardware.scc = value & 1 != 0,
            _ => {}
        }
    }

    /// Every lane's value of a 32-bit operand.
    pub fn lanes(&self, operand: &Operand) -> Lanes {
        match self.wave.vector(operand.place) {
            Some(register) => *register,
            None => [self.word(operand); 64],
        }
    }

    /// Writes the lanes in `mask` of one vector register.
    pub fn set_lanes(&mut self, operand: &Operand, mask: u64, values: &Lanes) {
        self.wave.merge(operand.place, mask, values);
    }

    /// Bits that no program should depend on.
    pub fn garbage(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.wave.seed ^ (self.wave.pc % 256))
    }
}

impl Wave {
    pub(crate) fn vector(&self, place: Place) -> Option<&Lanes> {
        match place {
            Place::Vector(index) => self.vgprs.get(index),
            Place::Accumulator(index) => self.agprs.get(index),
            _ => None,
        }
    }

    pub(crate) fn vector_mut(&mut self, place: Place) -> Option<&mut Lanes> {
        match place {
            Place::Vector(index) => self.vgprs.get_mut(index),
            Place::Accumulator(index) => self.agprs.get_mut(index),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn merge(&mut self, place: Place, mask: u64, values: &Lanes) {
        let Some(register) = self.vector_mut(place) else {
            return;
        };
        match mask {
            u64::MAX => copy_lanes(register, values, 64),
            0xffff_ffff => copy_lanes(register, values, 32),
            _ => lanes_of(mask).for_each(|lane| register[lane] = values[lane]),
        }
    }
}
