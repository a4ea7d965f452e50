//! What the caller says of a launch and of the memory around it.

use std::ops::Range;

use rocr_debug_emulate::initial::Initial;
use rocr_debug_emulate::instruction::Reg;

/// One launch of a kernel.
pub struct Launch {
    /// The first instruction.
    pub entry: u64,
    /// Threads in a block.
    pub block: [u32; 3],
    /// Threads in the grid.
    pub grid: [u32; 3],
    /// A block's shared memory, the dynamic part included.
    pub shared_bytes: u32,
    /// Where the arguments are.
    pub arguments: Range<u64>,
    /// The registers that are set when a thread starts.
    pub registers: Vec<(Reg, Initial)>,
}

/// What lay at an address when the launch was made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A live buffer or a variable.
    Buffer(Range<u64>),
    /// One of PyTorch's tensors, which are not reached through pointers that lie far from them.
    Tensor(Range<u64>),
    /// A buffer that had been freed, or given back to a caching allocator.
    Freed(Range<u64>),
    /// Host memory that the GPU cannot reach.
    Host,
    /// Memory that the GPU may be able to reach, but which is in no known buffer.
    Unlisted,
    /// No memory.
    Nothing,
}

impl Place {
    /// The bytes of a live buffer.
    pub fn live(&self) -> Option<Range<u64>> {
        match self {
            Self::Buffer(range) | Self::Tensor(range) => Some(range.clone()),
            _ => None,
        }
    }
}

/// Memory that holds what the kernel will find there when it starts.
pub struct Readable {
    /// Its bytes.
    pub range: Range<u64>,
    /// Whether no kernel can write it.
    pub is_constant: bool,
}

/// The process, as a launch meets it.
pub trait World {
    /// The stretch of such memory around an address.
    fn readable(&self, address: u64) -> Option<Readable>;

    /// Bytes of such a stretch.
    fn read(&self, range: Range<u64>) -> Option<Vec<u8>>;

    /// Whether the 8 bytes at `address`, which hold `value`, are a pointer.
    fn is_pointer(&self, address: u64, value: u64) -> bool;

    /// What lies at an address.
    fn place(&self, address: u64) -> Place;

    /// The source line of an instruction, in any form that tells one from another.
    fn line(&self, pc: u64) -> String;
}

/// Which words of the arguments something rests on. Words that lie 512 bytes apart share a bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words(pub u128);

impl Words {
    /// The word at an offset.
    pub fn at(offset: u64) -> Self {
        Self(1 << (offset / 4 % 128))
    }
}

impl std::ops::BitOrAssign for Words {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
