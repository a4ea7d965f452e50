//! Why a value is not known, and what could be done to know it.

use std::ops::{BitOr, BitOrAssign};

/// Why a part of a launch could not be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// An address or a branch rests on memory that could not be read on trust.
    Data,
    /// It rests on what other threads do: shared memory, a shuffle, a vote or an atomic.
    OtherThreads,
    /// It rests on an instruction, a register or a call that is not modelled.
    Instruction,
    /// A pointer leads to memory whose bounds are not known.
    Bounds,
    /// The work allowed for one launch did not suffice.
    Effort,
}

impl Reason {
    const ALL: [Self; 5] = [
        Self::Data,
        Self::OtherThreads,
        Self::Instruction,
        Self::Bounds,
        Self::Effort,
    ];
}

/// Some [`Reason`]s, and some sites: loads that could be read, operations that could be kept, and
/// loops that could be unrolled. Sites share bits, which costs only work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Doubt(u64);

const REASON_BITS: u64 = 5;
const REASONS: u64 = (1 << REASON_BITS) - 1;

impl Doubt {
    pub const NONE: Self = Self(0);

    /// No reason: it marks the high word of a flat pointer to the stack.
    pub const STACK: Self = Self(1 << 63);

    /// Nor is this: it marks an offset from a pointer, which is then among the sites.
    pub const OFFSET: Self = Self(1 << 62);

    /// That of what is loaded from an address with this doubt.
    pub fn of_contents(self) -> Self {
        Self(self.0 & !(Self::STACK.0 | Self::OFFSET.0))
    }

    /// The site at an instruction.
    pub fn site(pc: u64) -> Self {
        Self(1 << (REASON_BITS + pc / 4 % (62 - REASON_BITS)))
    }

    /// Its sites, unless there is also a reason that no work on them would remove.
    pub fn curable(self) -> Self {
        if self.0 & REASONS == 0 {
            self.of_contents()
        } else {
            Self::NONE
        }
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    /// The first of its reasons. Sites that are left over stand for a lack of effort.
    pub fn reason(self) -> Option<Reason> {
        let first = Reason::ALL.into_iter().find(|&it| self.covers(it.into()));
        first.or((self != Self::NONE).then_some(Reason::Effort))
    }
}

impl From<Reason> for Doubt {
    fn from(reason: Reason) -> Self {
        Self(1 << reason as u64)
    }
}

impl BitOr for Doubt {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Doubt {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
