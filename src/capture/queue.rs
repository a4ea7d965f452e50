//! Copies one queue: its descriptor, its ring and its context save areas.

use std::mem::offset_of;

use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::kfd::{DOORBELL_MASK, WaveStateHeader};
use rocr_debug_snapshot::{self as snapshot, Missing, QueueState, Region, amd_queue};
use zerocopy::{FromBytes, IntoBytes};

use crate::agent::Agent;
use crate::driver::{DriverQueue, WaveState};
use crate::hsa::sys::{amd_queue_t, hsa_queue_t};
use crate::ledger::queues;
use crate::sys::allocator::OutOfMemory;
use crate::sys::{clock, process_memory};

/// `amd_signal_t.hardware_doorbell_ptr`.
const DOORBELL_POINTER: u64 = 8;

/// How a queue was stopped.
pub(super) enum Hold {
    /// By the debug session, which also refreshes its save areas.
    Suspended,
    /// By being set to 0%.
    Paused,
    /// Not by us. A fault may have stopped it all the same.
    Failed(String),
    /// Its waves are not in its save area, which may hold older ones.
    Unsaved(&'static str),
}

/// The fields of an `amd_queue_t` that say how far it has got.
pub struct QueueIndices {
    /// `hsa_queue_t.id`.
    pub id: u64,
    /// The oldest unfinished packet.
    pub read_index: u64,
    /// The next packet to be written.
    pub write_index: u64,
    doorbell_signal: u64,
}

impl QueueIndices {
    /// Reads a queue's descriptor. Allocates nothing.
    pub fn read(queue: &DriverQueue) -> Option<Self> {
        let words: [u64; amd_queue::SIZE / 8] = process_memory::value(queue.descriptor)?;
        let field = |offset: usize| words[offset / 8];
        // Else the queue is gone, and its memory holds something new.
        (field(offset_of!(hsa_queue_t, base_address)) == queue.ring).then(|| Self {
            id: field(offset_of!(hsa_queue_t, id)),
            read_index: field(offset_of!(amd_queue_t, read_dispatch_id)),
            write_index: field(offset_of!(amd_queue_t, write_dispatch_id)),
            doorbell_signal: field(offset_of!(hsa_queue_t, doorbell_signal)),
        })
    }
}

/// Copies a queue; `None` if it is being destroyed.
pub(super) fn read(
    agent: &Agent,
    queue: &DriverQueue,
    hold: &Hold,
    waves_wanted: impl Fn(u64) -> bool,
    missing: &mut Vec<Missing>,
) -> Option<snapshot::Queue> {
    let QueueIndices {
        id,
        read_index,
        write_index,
        doorbell_signal,
    } = QueueIndices::read(queue)?;
    let gpu = agent.gpu_of_driver_id(queue.gpu_id);
    let mut save_areas = Vec::new();
    if waves_wanted(id) {
        match read_save_areas(agent, queue, gpu, hold) {
            Ok(areas) => save_areas = areas,
            Err(why) if read_index < write_index => missing.push(match hold {
                Hold::Unsaved(_) => Missing::new("wave state", why),
                _ => Missing::new(format!("wave state of queue {id}"), why),
            }),
            Err(_) => {}
        }
    }
    let doorbell: Option<u64> =
        process_memory::value(doorbell_signal.wrapping_add(DOORBELL_POINTER));
    let mut copy = |address, size| {
        let lacking =
            |why: OutOfMemory| missing.push(Missing::new(format!("queue {id}"), why.to_string()));
        process_memory::region(address, size)
            .map_err(lacking)
            .ok()?
    };
    Some(snapshot::Queue {
        id,
        driver_id: queue.id,
        gpu,
        internal: !queues::is_programs(id),
        doorbell_id: doorbell.map(|address| (address / 8) as u32 & DOORBELL_MASK),
        save_area_address: queue.save_area,
        save_area_size: queue.save_area_size,
        exception_status: queue.exception_status,
        state: QueueState {
            time_ns: clock::monotonic_ns(),
            read_index,
            write_index,
            descriptor: copy(queue.descriptor, amd_queue::SIZE)?,
            ring: copy(queue.ring, queue.ring_size as usize)?,
            save_areas,
        },
        earlier: None,
    })
}

fn read_save_areas(
    agent: &Agent,
    queue: &DriverQueue,
    gpu: Option<u32>,
    hold: &Hold,
) -> Result<Vec<Region>, String> {
    let device = gpu
        .and_then(|index| agent.devices.get(index as usize))
        .ok_or("its GPU is unknown")?;
    let areas = device.node.xcc_count();
    let asked = || agent.kfd.wave_state(queue, areas);
    let state = match hold {
        Hold::Suspended => None,
        Hold::Unsaved(why) => return Err((*why).into()),
        Hold::Paused => Some(asked().map_err(|error| error.to_string())?),
        Hold::Failed(why) => Some(asked().map_err(|_| why.clone())?),
    };
    let stack_from_driver =
        Isa::named(&device.isa).is_some_and(|isa| isa.driver.control_stack_in_kernel);

    let read_area = |xcc: u32| {
        let offset = xcc as usize * queue.save_area_size as usize;
        let address = queue.save_area + offset as u64;
        let header = match &state {
            Some(state) => header_from_driver(state, offset, queue),
            None => process_memory::value(address),
        };
        let header = header.ok_or(UNREADABLE)?;
        // A header that is out of bounds is kept for the decoder to name.
        let size = header
            .wave_state_offset
            .min(queue.save_area_size)
            .max(HEADER_SIZE);
        let area =
            process_memory::host_region(address, size as usize).map_err(|why| why.to_string())?;
        let mut area = area.ok_or(UNREADABLE)?;
        if let Some(state) = state.as_ref().filter(|_| stack_from_driver) {
            let start = header.control_stack_offset as usize;
            let stack = start..start + header.control_stack_size as usize;
            let parts = area
                .bytes
                .get_mut(stack.clone())
                .zip(state.buffer[offset..].get(stack));
            parts
                .map(|(to, from)| to.copy_from_slice(from))
                .ok_or(UNREADABLE)?;
        }
        header
            .write_to_prefix(&mut area.bytes)
            .map_err(|_| UNREADABLE)?;
        Ok(area)
    };
    (0..areas).map(read_area).collect()
}

const UNREADABLE: &str = "its waves' saved state is corrupt or cannot be read";

/// The whole `kfd_context_save_area_header`.
const HEADER_SIZE: u32 = 40;

/// Before KFD 1.13 the driver gives two sizes and no header. The control stack then ends, and the
/// wave data begins, where the room for the stack ends.
fn header_from_driver(
    state: &WaveState,
    offset: usize,
    queue: &DriverQueue,
) -> Option<WaveStateHeader> {
    let (header, _) = WaveStateHeader::read_from_prefix(state.buffer.get(offset..)?).ok()?;
    let boundary = header
        .control_stack_offset
        .checked_add(header.control_stack_size);
    let is_header = header.wave_state_offset != 0
        && boundary == header.wave_state_offset.checked_sub(header.wave_state_size);
    let Some(room) = queue
        .control_stack_size
        .filter(|_| !is_header && offset == 0)
    else {
        return Some(header);
    };
    Some(WaveStateHeader {
        control_stack_offset: room.checked_sub(state.control_stack_used)?,
        control_stack_size: state.control_stack_used,
        wave_state_offset: room.checked_add(state.wave_data_used)?,
        wave_state_size: state.wave_data_used,
    })
}
