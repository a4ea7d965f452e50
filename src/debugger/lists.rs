//! Keeps `_r_rocm_debug_info`: linked lists of the GPUs, their queues, and the executables.
//!
//! The probes on these lists fire under their lock. A debugger can stop us anywhere else too, so
//! an entry is complete before it is linked, and freed only after it is unlinked.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};
use std::sync::{Arc, Mutex};

use rocr_debug_snapshot::isa::Isa;
use zerocopy::FromZeros;

use super::layout::{self, DebugInfo, Links, text};
use super::probes;
use crate::agent::{Agent, Device};
use crate::driver::queues;
use crate::ledger::code_objects::Entry;
use crate::sys::wait::lock;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static mut _r_rocm_debug_info: DebugInfo = DebugInfo {
    version: 1,
    gpus: 0,
    executables: 0,
    displaced_stepping_buffer: 0,
};

/// Children come before their parents, since they unlink from a head inside them.
struct Lists {
    queues: BTreeMap<usize, Linked<layout::Queue>>,
    gpus: BTreeMap<u64, Linked<layout::Gpu>>,
    executables: BTreeMap<u64, (Vec<Linked<layout::CodeObject>>, Linked<layout::Executable>)>,
}

static LISTS: Mutex<Lists> = Mutex::new(Lists {
    queues: BTreeMap::new(),
    gpus: BTreeMap::new(),
    executables: BTreeMap::new(),
});

/// An entry that is in a list for as long as it lives. `T` ends with its [`Links`].
struct Linked<T> {
    entry: *mut T,
    head: *mut u64,
}

// SAFETY: entries and heads are touched only under the lock of `LISTS`.
unsafe impl<T> Send for Linked<T> {}

impl<T> Linked<T> {
    /// Puts `entry` at the front of a list.
    ///
    /// # Safety
    /// `head` starts a list of `T` and outlives the result, and the caller holds the lock.
    unsafe fn new(head: *mut u64, entry: T) -> Self {
        let entry = Box::into_raw(Box::new(entry));
        let address = entry.expose_provenance() as u64;
        // SAFETY: the new entry is ours, and the rest is the caller's promise.
        unsafe {
            let next = head.read_unaligned();
            *Self::links(address) = Links { next, previous: 0 };
            compiler_fence(Ordering::Release);
            head.write_unaligned(address);
            if next != 0 {
                (*Self::links(next)).previous = address;
            }
        }
        Self { entry, head }
    }

    fn links(address: u64) -> *mut Links {
        ptr::with_exposed_provenance_mut(address as usize + size_of::<T>() - size_of::<Links>())
    }
}

impl<T> Drop for Linked<T> {
    fn drop(&mut self) {
        // SAFETY: the neighbours are live entries, as each unlinks itself before it is freed.
        unsafe {
            let Links { next, previous } = *Self::links(self.entry.addr() as u64);
            if next != 0 {
                (*Self::links(next)).previous = previous;
            }
            match previous {
                0 => self.head.write_unaligned(next),
                _ => (*Self::links(previous)).next = next,
            }
            drop(Box::from_raw(self.entry));
        }
    }
}

/// Lists the GPUs, in the runtime's order.
pub fn add_gpus(agent: &Agent) {
    let mut lists = lock(&LISTS);
    for device in agent.devices.iter().rev() {
        // SAFETY: the head is a static.
        let linked = unsafe { Linked::new(&raw mut _r_rocm_debug_info.gpus, describe_gpu(device)) };
        lists.gpus.insert(device.gpu.agent.handle, linked);
    }
}

fn describe_gpu(Device { gpu, node, .. }: &Device) -> layout::Gpu {
    let (simds, isa) = (node.number("simd_per_cu"), Isa::named(&gpu.isa));
    layout::Gpu {
        unsupported: isa.is_none().into(),
        agent: gpu.agent.handle,
        node: gpu.node,
        gpu_id: node.gpu_id,
        name: text(gpu.isa.as_bytes()),
        chip_id: node.number("device_id"),
        compute_units: node.number("simd_count") / simds.max(1),
        engine_mhz: node.number("max_engine_clk_fcompute"),
        memory_mhz: gpu.memory_mhz,
        waves_per_compute_unit: node.number("max_waves_per_simd") * simds,
        simds_per_compute_unit: simds,
        shader_engines: node.number("array_count") / node.number("simd_arrays_per_engine").max(1),
        has_agprs: isa.is_some_and(Isa::has_agprs).into(),
        ..layout::Gpu::new_zeroed()
    }
}

/// Lists a new queue.
pub fn add_queue(agent: u64, address: usize, id: u64) {
    let mut entry = layout::Queue {
        queue: address as u64,
        id,
        ..layout::Queue::new_zeroed()
    };
    if let Some(queue) = queues::all()
        .iter()
        .find(|queue| queue.descriptor == address as u64)
    {
        let stack_size = queue.control_stack_size.unwrap_or(0);
        entry.save_area_header = queue.save_area;
        (entry.control_stack, entry.control_stack_size) = (queue.save_area, stack_size);
        entry.wave_data = queue.save_area + u64::from(stack_size);
        entry.wave_data_size = queue.save_area_size.saturating_sub(stack_size);
    }
    let mut lists = lock(&LISTS);
    let Some(gpu) = lists.gpus.get(&agent).map(|linked| linked.entry) else {
        return;
    };
    // SAFETY: the GPU's entry is live, and `clear` drops the queues before it.
    let linked = unsafe {
        (entry.node, entry.gpu_id) = ((*gpu).node, (*gpu).gpu_id);
        Linked::new(&raw mut (*gpu).queues, entry)
    };
    probes::queue_create(linked.entry.cast());
    lists.queues.insert(address, linked);
}

/// Notes that an error has stopped a queue for good.
pub fn mark_failed(address: usize) {
    if let Some(linked) = lock(&LISTS).queues.get(&address) {
        // SAFETY: the entry is live, and we hold the lock.
        unsafe { (*linked.entry).failed = 1 };
    }
}

/// Takes a queue off its list.
pub fn remove_queue(address: usize) {
    let mut lists = lock(&LISTS);
    if let Some(linked) = lists.queues.remove(&address) {
        probes::queue_destroy(linked.entry.cast());
    }
}

/// Lists a frozen executable.
pub fn add_executable(agent: &Agent, id: u64, objects: &[Arc<Entry>]) {
    let gpu = objects
        .first()
        .and_then(|entry| agent.devices.get(entry.object.gpu? as usize));
    let node = gpu.map_or(0, |device| device.gpu.node);
    let entry = layout::Executable {
        id,
        node,
        ..layout::Executable::new_zeroed()
    };
    let mut lists = lock(&LISTS);
    // SAFETY: the first head is a static; the second is in the executable's entry, which comes
    // after its code objects in the pair and so is dropped after them.
    let pair = unsafe {
        let executable = Linked::new(&raw mut _r_rocm_debug_info.executables, entry);
        let head = &raw mut (*executable.entry).code_objects;
        let link = |entry: &Arc<Entry>| Linked::new(head, describe_code_object(entry));
        (objects.iter().rev().map(link).collect(), executable)
    };
    probes::exec_load(pair.1.entry.cast());
    lists.executables.insert(id, pair);
}

fn describe_code_object(
    Entry {
        object,
        storage,
        saved,
        ..
    }: &Entry,
) -> layout::CodeObject {
    layout::CodeObject {
        load_delta: object.load_delta,
        path: text(
            saved
                .as_ref()
                .map_or(object.uri.as_bytes(), |path| path.as_os_str().as_bytes()),
        ),
        file_address: storage.address(),
        file_size: storage.size as u64,
        load_base: object.load_base,
        load_size: object.load_size,
        ..layout::CodeObject::new_zeroed()
    }
}

/// Takes an executable off the list.
pub fn remove_executable(id: u64) {
    let mut lists = lock(&LISTS);
    if let Some(pair) = lists.executables.remove(&id) {
        probes::exec_unload(pair.1.entry.cast());
    }
}

/// Empties the lists.
pub fn clear() {
    let mut lists = lock(&LISTS);
    lists.queues.clear();
    lists.gpus.clear();
    lists.executables.clear();
}
