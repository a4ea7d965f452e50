//! The memory that our handler runs in and writes to, as `trap_handlers/layout.inc` lays it out.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rocr_debug_snapshot::RuntimeHandler;
use rocr_debug_snapshot::trap_record::{TrapRecord, TrapRing};
use zerocopy::{FromBytes, IntoBytes};

use crate::hsa::{Gpu, Runtime, Status};

const SLOTS: usize = 256;
const SLOT_WORDS: usize = 32;
const ORDER_WORD: usize = std::mem::offset_of!(TrapRecord, order) / size_of::<u32>();
const TMA_SIZE: usize = size_of::<Rings>();

#[repr(C, align(128))]
struct Header {
    /// The host's own note of how many arrivals a report has shown.
    reported: AtomicU32,
    arrivals: AtomicU32,
    runtime_handler: AtomicU64,
    runtime_tma: AtomicU64,
    hide_debug_flag: AtomicU32,
}

/// One ring. A GPU writes it, so every word is atomic.
#[repr(C)]
pub struct Ring {
    header: Header,
    slots: [[AtomicU32; SLOT_WORDS]; SLOTS - 1],
}

/// The TMA.
#[repr(C)]
pub struct Rings {
    /// Faults, exceptions and aborts.
    pub faults: Ring,
    /// `s_trap 3`.
    pub debug_traps: Ring,
}

/// One GPU's copy of the handler, and its TMA.
pub struct HandlerMemory {
    code: NonNull<u8>,
    rings: NonNull<Rings>,
}

// SAFETY: the code is never written again, and the rings are all atomics.
unsafe impl Send for HandlerMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for HandlerMemory {}

impl HandlerMemory {
    /// Copies `image` to where the GPU can run it, set to chain to `original`.
    pub fn new(
        runtime: &Runtime,
        gpu: &Gpu,
        image: &[u8],
        original: &RuntimeHandler,
    ) -> Result<Self, Status> {
        // The handler needs the TMA aligned to its size, which pools do not offer.
        let code = runtime.allocate_for(gpu, image.len() + 2 * TMA_SIZE)?;
        // SAFETY: the allocation is new, and holds the image and one aligned TMA after it.
        let memory = unsafe {
            ptr::copy_nonoverlapping(image.as_ptr(), code.as_ptr(), image.len());
            let end = code.add(image.len());
            let rings = end.add(end.align_offset(TMA_SIZE)).cast::<Rings>();
            rings.write_bytes(0, 1);
            Self { code, rings }
        };
        let header = &memory.rings().faults.header;
        header
            .runtime_handler
            .store(original.address, Ordering::Release);
        header.runtime_tma.store(original.tma, Ordering::Release);
        Ok(memory)
    }

    /// The handler's first instruction.
    pub fn code_address(&self) -> u64 {
        self.code.addr().get() as u64
    }

    /// The handler's TMA.
    pub fn tma_address(&self) -> u64 {
        self.rings.addr().get() as u64
    }

    /// The rings.
    pub fn rings(&self) -> &Rings {
        // SAFETY: `new` zeroed them, and they stay allocated until `free` consumes `self`.
        unsafe { self.rings.as_ref() }
    }

    /// Frees the memory, once the driver no longer sends waves to it.
    pub fn free(self, runtime: &Runtime) {
        // SAFETY: `self` is the host's only way to this allocation.
        unsafe { runtime.free(self.code.as_ptr()) };
    }
}

impl Rings {
    pub(super) fn hide_debug_session(&self, hide: bool) {
        self.faults
            .header
            .hide_debug_flag
            .store(hide.into(), Ordering::SeqCst);
    }
}

impl Ring {
    /// Copies the finished records.
    pub fn read(&self) -> TrapRing {
        let arrivals = self.header.arrivals.load(Ordering::Acquire);
        let finished =
            |slot: &&[AtomicU32; SLOT_WORDS]| slot[ORDER_WORD].load(Ordering::Acquire) != 0;
        let record = |slot: &[AtomicU32; SLOT_WORDS]| {
            let words = slot.each_ref().map(|word| word.load(Ordering::Relaxed));
            TrapRecord::read_from_prefix(words.as_bytes())
                .ok()
                .map(|(record, _)| record)
        };
        let records = self.slots.iter().take(arrivals as usize).filter(finished);
        TrapRing {
            records: records.filter_map(record).collect(),
            arrivals,
        }
    }

    /// Whether a wave has arrived since [`Ring::mark_reported`].
    pub fn has_news(&self) -> bool {
        self.header.arrivals.load(Ordering::Acquire) != self.header.reported.load(Ordering::Relaxed)
    }

    /// Notes that a report shows the arrivals so far.
    pub fn mark_reported(&self) {
        self.header.reported.store(
            self.header.arrivals.load(Ordering::Acquire),
            Ordering::Relaxed,
        );
    }

    /// Makes room by keeping only some records. The GPU's queues must be stopped.
    pub fn retain(&self, keep: impl FnMut(&TrapRecord) -> bool) {
        let mut kept = self.read().records;
        kept.retain(keep);
        self.slots
            .iter()
            .flatten()
            .for_each(|word| word.store(0, Ordering::Relaxed));
        for ((slot, record), order) in self.slots.iter().zip(&kept).zip(1..) {
            let record = TrapRecord { order, ..*record };
            for (word, bytes) in slot.iter().zip(record.as_bytes().as_chunks().0) {
                word.store(u32::from_le_bytes(*bytes), Ordering::Relaxed);
            }
        }
        self.header
            .arrivals
            .store(kept.len() as u32, Ordering::Release);
        self.mark_reported();
    }
}
