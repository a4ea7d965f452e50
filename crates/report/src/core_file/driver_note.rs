//! The `AMDGPU` note: the driver's own description of the runtime, the GPUs and the queues.
//!
//! The structures are those of `kfd_ioctl.h`, laid out as ROCdbgapi `os_driver.cpp` reads them.

use rocr_debug_snapshot::amd_queue;
use rocr_debug_snapshot::kfd::{AQL_QUEUE, DeviceEntry, QueueEntry, RuntimeInfo};
use rocr_debug_snapshot::{Gpu, Queue, Snapshot};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

const NOTE_VERSION: u64 = 1;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    version: u64,
    kfd_version: [u32; 2],
    runtime_info_size: u64,
    device_count: u32,
    device_entry_size: u32,
    queue_count: u32,
    queue_entry_size: u32,
}

pub(super) struct DriverNote {
    pub kfd_version: [u32; 2],
    pub runtime: RuntimeInfo,
    pub devices: Vec<DeviceEntry>,
    pub queues: Vec<QueueEntry>,
}

impl DriverNote {
    pub fn of(snapshot: &Snapshot) -> Self {
        let runtime = &snapshot.runtime;
        let queue_entry = |queue: &Queue| {
            let descriptor = queue.state.descriptor.address;
            Some(QueueEntry {
                exception_status: queue.exception_status,
                ring: queue.state.ring.address,
                write_pointer: descriptor.wrapping_add(amd_queue::WRITE_INDEX as u64),
                read_pointer: descriptor.wrapping_add(amd_queue::READ_INDEX as u64),
                save_area: Some(queue.save_area_address).filter(|&address| address != 0)?,
                id: queue.driver_id,
                gpu_id: snapshot.gpus.get(queue.gpu? as usize)?.gpu_id,
                ring_size: queue.state.ring.bytes.len() as u32,
                kind: AQL_QUEUE,
                save_area_size: queue.save_area_size,
                reserved: 0,
            })
        };
        let known = |gpu: &&Gpu| !gpu.device_entry.is_empty();
        Self {
            kfd_version: runtime.kfd_version.into(),
            runtime: RuntimeInfo {
                r_debug: runtime.r_debug.unwrap_or(0),
                // Without a session the driver was not asked; a runtime that new enables itself.
                runtime_state: runtime
                    .runtime_state
                    .unwrap_or((runtime.r_version >= Some(8)).into()),
                ttmp_setup: runtime.launch_ids_requested.into(),
            },
            devices: snapshot
                .gpus
                .iter()
                .filter(known)
                .map(|gpu| resized(&gpu.device_entry))
                .collect(),
            queues: snapshot.queues.iter().filter_map(queue_entry).collect(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = Header {
            version: NOTE_VERSION,
            kfd_version: self.kfd_version,
            runtime_info_size: size_of::<RuntimeInfo>() as u64,
            device_count: self.devices.len() as u32,
            device_entry_size: size_of::<DeviceEntry>() as u32,
            queue_count: self.queues.len() as u32,
            queue_entry_size: size_of::<QueueEntry>() as u32,
        };
        [
            header.as_bytes(),
            self.runtime.as_bytes(),
            self.devices.as_bytes(),
            self.queues.as_bytes(),
        ]
        .concat()
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (header, mut rest) = Header::read_from_prefix(bytes).ok()?;
        if header.version != NOTE_VERSION {
            return None;
        }
        Some(Self {
            kfd_version: header.kfd_version,
            runtime: entries(&mut rest, 1, header.runtime_info_size)?.pop()?,
            devices: entries(
                &mut rest,
                header.device_count,
                header.device_entry_size.into(),
            )?,
            queues: entries(
                &mut rest,
                header.queue_count,
                header.queue_entry_size.into(),
            )?,
        })
    }
}

/// Takes an array off the front of `rest`. A later driver's entries may be longer than ours.
fn entries<T: FromBytes + IntoBytes>(rest: &mut &[u8], count: u32, size: u64) -> Option<Vec<T>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let size = usize::try_from(size)
        .ok()
        .filter(|&size| size >= size_of::<T>())?;
    let array = rest.split_off(..size.checked_mul(count as usize)?)?;
    Some(array.chunks_exact(size).map(resized).collect())
}

fn resized<T: FromBytes + IntoBytes>(bytes: &[u8]) -> T {
    let mut value = <T as FromZeros>::new_zeroed();
    let size = bytes.len().min(size_of::<T>());
    value.as_mut_bytes()[..size].copy_from_slice(&bytes[..size]);
    value
}
