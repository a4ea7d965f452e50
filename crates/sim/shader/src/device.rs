//! What a wave can reach outside itself.

/// Base of the 4 GiB of flat addresses that mean LDS (KFD `kfd_flat_memory.c`).
pub const LDS_APERTURE: u64 = 1 << 48;
/// Base of the 4 GiB of flat addresses that mean a lane's private memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// The kind of a memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load.
    Read,
    /// A store or an atomic.
    Write,
    /// An instruction fetch.
    Execute,
}

/// The page is not mapped, or does not allow the access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageFault;

/// One lane's access that failed, with all that no hardware would tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedAccess {
    /// The address of the instruction.
    pub pc: u64,
    /// The lane, unless the wave made the access as a whole.
    pub lane: Option<usize>,
    /// Its first byte.
    pub address: u64,
    /// How many bytes it has.
    pub size: usize,
    /// Its kind.
    pub access: Access,
    /// It was no page fault: the address is in no aperture, or an atomic is misaligned.
    pub is_violation: bool,
}

/// What the driver has set up for traps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TrapSetup {
    /// The second-level handler's code, or 0.
    pub handler: u64,
    /// The second-level handler's TMA.
    pub memory: u64,
    /// The flag that tells the handler that a debugger is attached.
    pub debug: bool,
    /// No handler runs and `s_trap` does nothing, as on gfx1100 without a debug session.
    pub traps_off: bool,
    /// A memory fault stops the wave at the very next instruction.
    pub precise_memory: bool,
    /// An access that meets a page fault is retried, so the wave stops on it.
    pub xnack: bool,
    /// The handler is bound as the first level, as it is without CWSR.
    pub is_first_level: bool,
}

/// The rest of the GPU, as the waves of one queue see it.
///
/// No access crosses a 4 KiB boundary. A refused access must have no side effect:
/// [`Device::page_fault`] follows if it counts as a fault.
pub trait Device {
    /// Reads data.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), PageFault>;

    /// Reads code, which a page table may forbid where it allows reading data.
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), PageFault> {
        self.read(address, bytes)
    }

    /// Writes data. The host may be polling, so an aligned 4 or 8 bytes must not tear.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), PageFault>;

    /// Atomically replaces the aligned word of `size` (4 or 8) bytes, and returns its old value.
    fn atomic(
        &mut self,
        address: u64,
        size: usize,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, PageFault>;

    /// The VM fault interrupt: once per faulting instruction, with its first bad address.
    fn page_fault(&mut self, address: u64, access: Access);

    /// `s_sendmsg MSG_INTERRUPT`, with the wave's `m0` and its `STATUS.PRIV`. KFD looks for
    /// exception bits only in the messages of privileged waves.
    fn interrupt(&mut self, m0: u32, privileged: bool);

    /// The doorbell id of the wave's queue.
    fn doorbell_id(&self) -> u32;

    /// The 100 MHz real-time counter.
    fn clock(&self) -> u64;

    /// The present trap set-up.
    fn trap_setup(&self) -> TrapSetup;
}
