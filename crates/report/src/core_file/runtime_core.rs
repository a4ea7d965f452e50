//! Makes a snapshot of a core that has only the driver's note: the runtime's `gpucore.PID`.
//!
//! That file holds the GPU's mappings alone, so much depends on the host's core being there too.

use object::{Object, ObjectSegment};
use rocr_debug_snapshot::amd_queue;
use rocr_debug_snapshot::bytes::{u32_at, u64_at};
use rocr_debug_snapshot::kfd::{
    AQL_QUEUE, DeviceEntry, QueueEntry, WaveStateHeader, processor_name,
};
use rocr_debug_snapshot::uri::Uri;
use rocr_debug_snapshot::{
    CodeObject, Gpu, Incident, Missing, Queue, QueueState, Region, Runtime, Snapshot,
};
use zerocopy::{FromBytes, IntoBytes};

use super::driver_note::DriverNote;
use super::segments::{LoadedSegments, link_maps};
use crate::bytes::Bytes;
use crate::elf::Elf;
use crate::file;

const MAX_XCCS: u32 = 8;
const ADD_HOST_CORE: &str = "give the same process's own core file with --host-core";

/// `budget` bounds what is copied; `why` says what is wrong with our note, if there is one.
pub(super) fn snapshot(
    note: &DriverNote,
    memory: &LoadedSegments,
    mut budget: u64,
    why: Option<&str>,
) -> Snapshot {
    let r_debug = note.runtime.r_debug;
    let mut snapshot = Snapshot {
        // The runtime writes its core on the way to aborting, and does not say why.
        incident: Incident::Abort,
        runtime: Runtime {
            kfd_version: note.kfd_version.into(),
            r_debug: Some(r_debug),
            r_version: u32_at(&memory.copy(r_debug, 4), 0),
            runtime_state: Some(note.runtime.runtime_state),
            launch_ids_requested: note.runtime.ttmp_setup != 0,
            ..Runtime::default()
        },
        gpus: note.devices.iter().map(gpu).collect(),
        ..Snapshot::default()
    };
    let lacking = "the faulting page, buffers, host stacks and trap records";
    snapshot.missing.push(match why {
        Some(why) => Missing::new(lacking, why),
        None => Missing::new(lacking, "the runtime's core file does not hold them")
            .remedy("run the program with rocr-debug run --core=FILE"),
    });

    let limit = budget;
    let mut copy = |address, size: u64| {
        let bytes = memory.copy(address, size.min(budget));
        budget -= bytes.len() as u64;
        bytes
    };
    for (id, map) in (1..).zip(link_maps(r_debug, &mut copy)) {
        let file = code_object(&map.uri, memory, limit).ok();
        let (start, end) = file.as_deref().and_then(loaded_range).unwrap_or_else(|| {
            snapshot.missing.push(Missing::new(
                format!("the symbols of {}", map.uri),
                "it cannot be read on this machine",
            ));
            (0, 0)
        });
        snapshot.code_objects.push(CodeObject {
            id,
            gpu: None,
            load_base: map.load_delta.wrapping_add(start),
            load_size: end - start,
            load_delta: map.load_delta,
            uri: map.uri,
        });
    }
    if snapshot.code_objects.is_empty() {
        let missing = Missing::new(
            "kernel names and source lines",
            "the list of code objects lies in host memory",
        );
        snapshot.missing.push(missing.remedy(ADD_HOST_CORE));
    }

    let mut lacks_waves = false;
    for entry in note.queues.iter().filter(|entry| entry.kind == AQL_QUEUE) {
        let gpu = note
            .devices
            .iter()
            .position(|device| device.gpu_id == entry.gpu_id);
        let xccs = gpu.map_or(1, |gpu| note.devices[gpu].num_xcc.clamp(1, MAX_XCCS));
        let queue = queue(entry, gpu, xccs, &mut copy);
        lacks_waves |= queue.state.save_areas.is_empty();
        snapshot.queues.push(queue);
    }
    if lacks_waves {
        let missing = Missing::new("wave state", "the driver saves waves in host memory");
        snapshot.missing.push(missing.remedy(ADD_HOST_CORE));
    }
    snapshot
}

/// The ELF file that a URI names: in the core's memory, or on this machine.
pub(super) fn code_object(uri: &str, memory: &LoadedSegments, limit: u64) -> Result<Bytes, String> {
    let uri = Uri::parse(uri).ok_or("its URI is malformed")?;
    let Some(path) = &uri.path else {
        return Ok(memory
            .copy(uri.offset, uri.size.unwrap_or(0).min(limit))
            .into());
    };
    file::read_part(path, uri.offset, uri.size).map_err(|error| error.to_string())
}

fn loaded_range(file: &[u8]) -> Option<(u64, u64)> {
    let elf = Elf::parse(file).ok()?;
    let start = elf.segments().map(|segment| segment.address()).min()?;
    Some((
        start,
        elf.segments()
            .map(|segment| segment.address().saturating_add(segment.size()))
            .max()?,
    ))
}

fn gpu(entry: &DeviceEntry) -> Gpu {
    Gpu {
        isa: processor_name(entry.gfx_target_version),
        gpu_id: entry.gpu_id,
        num_xcc: entry.num_xcc,
        array_count: entry.array_count,
        simd_arrays_per_engine: entry.simd_arrays_per_engine,
        capability: entry.capability,
        debug_prop: entry.debug_prop.into(),
        device_entry: entry.as_bytes().to_vec(),
        ..Gpu::default()
    }
}

fn queue(
    entry: &QueueEntry,
    gpu: Option<usize>,
    xccs: u32,
    copy: &mut impl FnMut(u64, u64) -> Vec<u8>,
) -> Queue {
    let mut region = |address, size| Region {
        address,
        bytes: copy(address, size),
    };
    let descriptor = region(
        entry
            .read_pointer
            .wrapping_sub(amd_queue::READ_INDEX as u64),
        amd_queue::SIZE as u64,
    );
    let ring = region(entry.ring, entry.ring_size.into());
    let save_area = |xcc: u32| {
        let address = entry
            .save_area
            .wrapping_add(u64::from(xcc) * u64::from(entry.save_area_size));
        let size = size_of::<WaveStateHeader>() as u64;
        let header = WaveStateHeader::read_from_bytes(&region(address, size).bytes).ok()?;
        Some(region(address, size.max(header.wave_state_offset.into())))
    };
    let save_areas = (0..xccs).map_while(save_area).collect();
    let field = |offset| u64_at(&descriptor.bytes, offset);
    Queue {
        id: field(amd_queue::ID).unwrap_or(entry.id.into()),
        driver_id: entry.id,
        gpu: gpu.map(|index| index as u32),
        save_area_address: entry.save_area,
        save_area_size: entry.save_area_size,
        exception_status: entry.exception_status,
        state: QueueState {
            read_index: field(amd_queue::READ_INDEX).unwrap_or(0),
            write_index: field(amd_queue::WRITE_INDEX).unwrap_or(0),
            descriptor,
            ring,
            save_areas,
            ..QueueState::default()
        },
        ..Queue::default()
    }
}
