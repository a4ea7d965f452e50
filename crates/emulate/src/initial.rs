//! The state in which a thread starts.

/// What a register starts with.
#[derive(Clone, Copy, Debug)]
pub enum Initial {
    /// In this register and the next: the address of the arguments or of the packet.
    Address(u64),
    /// The word of the arguments at this address.
    Argument(u64),
    /// The last word of the descriptor through which the stack is reached.
    StackDescriptor,
    /// The block's index along an axis.
    Block(usize),
    /// That along y, and above it that along z.
    BlockYz,
    /// The wave's number in its block, from bit 25.
    Wave,
    /// The thread's index along an axis.
    Thread(usize),
    /// Those along so many axes, ten bits each.
    Threads(usize),
}
