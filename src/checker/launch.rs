//! What is taken of a launch while its doorbell waits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rocr_debug_snapshot::bytes::u64_at;
use rocr_debug_snapshot::check::{Extent, Question};
use rocr_debug_snapshot::{AllocationKind, HostEvent};
use smallvec::SmallVec;

use crate::ledger::code_objects::{self, Entry};
use crate::ledger::extents::{self, Listed};
use crate::ledger::{LaunchLog, blocks, buffers};
use crate::sys::process_memory;

/// HIP allows 4 KiB, and adds some of its own.
const MAX_ARGUMENT_BYTES: u32 = 8 << 10;
/// For a kernel that does not say. Those that Tensile generates have far less.
const ASSUMED_ARGUMENT_BYTES: u32 = 512;
/// Buffers so small hold a scalar or a few pointers, and take no time to copy.
const SMALL_BUFFER: u64 = 512;
const MAX_SMALL_BUFFERS: usize = 8;

/// One item for each pointer, mostly without an allocation.
type Few<T> = SmallVec<[T; 8]>;

pub struct Launch {
    /// Without its code object and its processor, which are added only if it is asked.
    pub question: Question,
    pub code: Arc<Entry>,
    pub queue: u64,
    pub index: u64,
    pub launched: HostEvent,
    /// How often the buffers had changed by then.
    pub changes: u64,
    /// For each of the question's buffers, the number of the pointer's word.
    places: Few<usize>,
    is_released: AtomicBool,
}

/// Whether the host sees what a GPU does at an address. Of these kinds it may have a placeholder.
pub fn is_readable(address: u64) -> bool {
    let holder = buffers::holder(address);
    holder.is_some_and(|it| !matches!(it.kind, AllocationKind::Mapped | AllocationKind::Ipc))
}

/// The live buffer or block at each address.
pub fn extents_at(addresses: &[u64]) -> impl Iterator<Item = Option<Extent>> + use<> {
    let mut found = Few::from_elem(None, addresses.len());
    blocks::look_up(addresses, &mut found);
    buffers::look_up(addresses, &mut found);
    found.into_iter().map(|listed| {
        let Listed { range, kind, .. } = listed.filter(|it| !it.is_cut)?;
        Some(Extent {
            range,
            is_tensor: kind == AllocationKind::Tensor,
        })
    })
}

impl Launch {
    /// None unless the packet launches a kernel.
    pub fn read(log: &LaunchLog, index: u64) -> Option<Self> {
        let packet = log.queue.packet(index).filter(|it| it.is_launch())?;
        let code = code_objects::containing(packet.kernel_object())?;
        let size = match code.argument_bytes(packet.kernel_object())? {
            _ if packet.kernarg_address() == 0 => 0,
            0 => ASSUMED_ARGUMENT_BYTES,
            // The compiler may widen its last load.
            size => size.min(MAX_ARGUMENT_BYTES).next_multiple_of(16),
        };
        let arguments = LaunchLog::read_arguments(packet.kernarg_address(), size as usize);
        let mut launch = Self {
            question: Question {
                packet: packet.bytes().to_vec(),
                packet_address: log.queue.packet_address(index),
                arguments,
                ..Question::default()
            },
            code,
            queue: log.id,
            index,
            launched: log.launched(index)?,
            changes: 0,
            places: Few::new(),
            is_released: AtomicBool::new(false),
        };
        let pointers = launch
            .words()
            .enumerate()
            .filter(|it| (1..1 << 15).contains(&(it.1 >> 32)));
        let (places, addresses): (Few<_>, Few<_>) = pointers.unzip();
        launch.question.buffers.reserve(places.len());
        for ((place, &address), extent) in places
            .into_iter()
            .zip(&addresses)
            .zip(extents_at(&addresses))
        {
            if let Some(extent) = extent {
                launch.question.buffers.push((address, extent));
                launch.places.push(place);
            }
        }
        launch.changes = extents::changes();
        Some(launch)
    }

    /// Tells its kernel from all that the process has had.
    pub fn kernel(&self) -> (u64, u64) {
        (
            self.code.object.id,
            u64_at(&self.question.packet, 32).unwrap_or_default(),
        )
    }

    /// That, and the packet's sizes.
    pub fn shape(&self) -> [u64; 6] {
        let word = |index: usize| u64_at(&self.question.packet, 8 * index).unwrap_or_default();
        [
            self.code.object.id,
            word(4),
            word(0) >> 32,
            word(1),
            word(2),
            word(3),
        ]
    }

    /// The arguments, eight bytes at a time.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        (self.question.arguments.as_chunks().0.iter()).map(|&word| u64::from_le_bytes(word))
    }

    /// Those that point into a buffer, by their number.
    pub fn pointers(&self) -> impl Iterator<Item = (usize, &Extent)> {
        self.places
            .iter()
            .copied()
            .zip(self.question.buffers.iter().map(|it| &it.1))
    }

    pub fn copy_small_buffers(&mut self) {
        let ranges = self.question.buffers.iter().map(|it| &it.1.range);
        let small = ranges.filter(|it| it.end - it.start <= SMALL_BUFFER && is_readable(it.start));
        let copies = small.take(MAX_SMALL_BUFFERS).filter_map(|range| {
            let region =
                process_memory::region(range.start, (range.end - range.start) as usize).ok()??;
            Some((region.address, region.bytes.into()))
        });
        self.question.contents = copies.collect();
    }

    pub fn has_data(&self) -> bool {
        self.question.is_held || !self.question.contents.is_empty()
    }

    /// Whether memory is still as the kernel will find it.
    pub fn is_held(&self) -> bool {
        self.question.is_held && !self.is_released.load(Ordering::SeqCst)
    }

    pub fn release(&self) {
        self.is_released.store(true, Ordering::SeqCst);
    }
}
