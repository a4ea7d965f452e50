//! What an instruction acts on: a wave during its turn, and all that it can reach.

use crate::decode::{Operand, Place, Type};
use crate::device::{Device, FailedAccess, TrapSetup};
use crate::isa::{Columns, GridBarrier, Transfer};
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
    /// The address of the executing instruction.
    pub pc: u64,
    pub lds: &'a mut [u8],
    pub device: &'a mut dyn Device,
    pub columns: &'a mut Columns,
    /// A memory instruction takes this while it runs.
    pub transfer: Option<&'a mut Transfer>,
    pub grid_barriers: &'a mut [GridBarrier; 64],
    pub unknowns: Unknowns,
    pub setup: TrapSetup,
    pub event: Option<Event>,
    pub pending: Option<Pending>,
    pub failed: &'a mut Vec<FailedAccess>,
}

/// The indices of the bits that are set.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The bit of each lane in one half of a mask.
pub(crate) const LANE_BITS: [u32; 32] = {
    let mut bits = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

impl Unit<'_> {
    #[inline(always)]
    pub fn scalar(&self, operand: &Operand, kind: Type) -> u64 {
        self.wave.scalar(operand, kind)
    }

    #[inline(always)]
    pub fn word(&self, operand: &Operand) -> u32 {
        self.scalar(operand, Type::U32) as u32
    }

    #[inline(always)]
    pub fn set_scalar(&mut self, operand: &Operand, value: u64) {
        self.wave.set_scalar(operand, value);
    }

    #[inline(always)]
    pub fn lanes(&self, operand: &Operand) -> Lanes {
        self.wave.lanes_of_operand(operand)
    }

    /// Writes the lanes in `mask` of one vector register.
    #[inline(always)]
    pub fn set_lanes(&mut self, operand: &Operand, mask: u64, values: &Lanes) {
        self.wave.merge(operand.place, mask, values);
    }

    /// Bits that no program should depend on.
    pub fn garbage(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.wave.seed ^ (self.wave.pc % 256))
    }
}

impl Wave {
    /// The bits of an operand that is the same in all lanes, zero-extended.
    #[inline(always)]
    pub(crate) fn scalar(&self, operand: &Operand, kind: Type) -> u64 {
        let mask = if kind.bits() == 64 {
            u64::MAX
        } else {
            u32::MAX.into()
        };
        match operand.place {
            Place::Scalar(slot) => self.pair(slot) & mask,
            Place::Integer(value) => value.cast_unsigned() & mask,
            place => self.rarer_scalar(place, kind),
        }
    }

    fn rarer_scalar(&self, place: Place, kind: Type) -> u64 {
        match place {
            Place::Literal(bits) => match kind {
                Type::F64 => u64::from(bits) << 32,
                Type::Signed(64) => i64::from(bits.cast_signed()).cast_unsigned(),
                _ => bits.into(),
            },
            Place::Float(value) if kind.bits() == 64 => value.to_bits(),
            Place::Float(value) if kind == Type::F16 => half::f16::from_f64(value).to_bits().into(),
            Place::Float(value) => (value as f32).to_bits().into(),
            Place::Scc => self.hardware.scc.into(),
            _ => 0,
        }
    }

    /// Writes as many scalar registers as the operand spans.
    #[inline(always)]
    pub(crate) fn set_scalar(&mut self, operand: &Operand, value: u64) {
        match operand.place {
            Place::Scalar(slot) if operand.count == 1 => self.scalars[slot] = value as u32,
            Place::Scalar(slot) => self.set_pair(slot, value),
            Place::Scc => self.hardware.scc = value & 1 != 0,
            _ => {}
        }
    }

    /// Every lane's value of a 32-bit operand.
    #[inline(always)]
    pub(crate) fn lanes_of_operand(&self, operand: &Operand) -> Lanes {
        match self.vector(operand.place) {
            Some(register) => *register,
            None => [self.scalar(operand, Type::U32) as u32; 64],
        }
    }

    #[inline(always)]
    pub(crate) fn vector(&self, place: Place) -> Option<&Lanes> {
        match place {
            Place::Vector(index) => self.vgprs.get(index),
            Place::Accumulator(index) => self.agprs.get(index),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn vector_mut(&mut self, place: Place) -> Option<&mut Lanes> {
        match place {
            Place::Vector(index) => self.vgprs.get_mut(index),
            Place::Accumulator(index) => self.agprs.get_mut(index),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn merge(&mut self, place: Place, mask: u64, values: &Lanes) {
        let Some(register) = self.vector_mut(place) else {
            return;
        };
        let halves = register.as_chunks_mut::<32>().0.iter_mut();
        for (half, (old, new)) in halves.zip(values.as_chunks::<32>().0).enumerate() {
            match (mask >> (32 * half)) as u32 {
                0 => {}
                u32::MAX => *old = *new,
                mask => {
                    for lane in 0..32 {
                        let chosen = u32::from(mask & LANE_BITS[lane] != 0).wrapping_neg();
                        old[lane] ^= (old[lane] ^ new[lane]) & chosen;
                    }
                }
            }
        }
    }
}
