//! The parts of libdrm that the runtime calls (xf86drm.h, amdgpu.h).
//!
//! Handles are opaque to the caller: a device's is its GPU's index plus one, and a buffer
//! object's is its id.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_ulong};
use std::sync::Mutex;

use rocr_sim_machine::{Generation, Gpu, Machine};

use super::{files, status};
use crate::abi::{Errno, Result};
use crate::driver::{self, Driver};
use crate::host::{self, PAGE};

/// Which GPU each render descriptor was opened for.
static RENDER_NODES: Mutex<BTreeMap<c_int, Gpu>> = Mutex::new(BTreeMap::new());

/// libdrm returns a negative errno.
fn attempt(call: impl FnOnce(&'static Driver) -> Result) -> c_int {
    let driver = Driver::current().ok_or(Errno(libc::ENODEV));
    driver
        .and_then(|driver| driver::inside(|| call(driver)))
        .map_or_else(|Errno(errno)| -errno, |()| 0)
}

fn render_nodes() -> std::sync::MutexGuard<'static, BTreeMap<c_int, Gpu>> {
    RENDER_NODES
        .lock()
        .unwrap_or_else(|error| error.into_inner())
}

/// The GPU of a device handle.
fn gpu_of(device: usize) -> Result<Gpu> {
    let gpus = driver::machine().map(Machine::gpus).unwrap_or_default();
    let gpu = gpus.get(device.wrapping_sub(1)).copied();
    gpu.ok_or(Errno(libc::EINVAL))
}

pub fn open_render_node(machine: &'static Machine, gpu: Gpu) -> Result<c_int> {
    files::open_node(machine).inspect(|&fd| _ = render_nodes().insert(fd, gpu))
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    let open = |machine: &'static Machine| {
        Some(open_render_node(
            machine,
            machine.render_node(minor as u32)?,
        ))
    };
    status(
        driver::machine()
            .and_then(open)
            .unwrap_or(Err(Errno(libc::ENOENT))),
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmClose(fd: c_int) -> c_int {
    // SAFETY: the caller owns the descriptor and gives it up.
    unsafe { libc::close(fd) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(fd: c_int, major: u64, minor: u64, device: u64) -> c_int {
    attempt(|_| {
        // The caller may close the descriptor, and get the same number for the next GPU.
        let gpu = render_nodes().get(&fd).copied();
        let gpu = gpu.ok_or(Errno(libc::EBADF))?;
        host::write_user(major, &3u32)?;
        host::write_user(minor, &59u32)?;
        host::write_user(device, &(gpu.index as u64 + 1))
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(_device: usize) -> c_int {
    0
}

/// The library's own descriptor, which outlives the one that the device was made from.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(_device: usize) -> c_int {
    let machine = driver::machine().ok_or(Errno(libc::ENODEV));
    status(machine.and_then(files::open_node))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: usize) -> *const c_char {
    c"Simulated AMD GPU".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(device: usize, info: u64) -> c_int {
    const FAMILY: usize = 3;
    const CLOCK_KHZ: usize = 18;
    attempt(|_| {
        let model = gpu_of(device)?.model;
        let mut words = [0u32; CLOCK_KHZ + 1];
        // amdgpu_drm.h: AMDGPU_FAMILY_*.
        words[FAMILY] = match model.generation {
            Generation::Gfx8 => 130,
            Generation::Gfx10 => 143,
            Generation::Gfx11 => 145,
            Generation::Gfx12 => 152,
            _ => 141,
        };
        words[CLOCK_KHZ] = 100_000;
        host::write_user(info, &words)
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(device: usize, _kind: c_int, dmabuf: c_int, result: u64) -> c_int {
    attempt(|driver| {
        let (id, size) = driver.import_object(gpu_of(device)?.index, dmabuf)?;
        host::write_user(result, &[u64::from(id), size])
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(object: usize, _kind: c_int, handle: u64) -> c_int {
    attempt(|_| host::write_user(handle, &(object as u32)))
}

/// ROCr 7 tells a live IPC handle from a stale one by a number that it keeps in the metadata.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_query_info(object: usize, info: u64) -> c_int {
    attempt(|driver| {
        let size = driver.lock().imports.object_span(object as u32)?.size;
        // The alignment follows, then the heap and the flags, which the runtime does not read.
        let head = [size, PAGE, 0, 0];
        host::write_user(info, &head)?;
        host::write_user(
            info + size_of_val(&head) as u64,
            &driver.object_metadata(object as u32)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(object: usize, metadata: u64) -> c_int {
    attempt(|driver| driver.set_object_metadata(object as u32, &host::read_user(metadata)?))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_cpu_map(object: usize, pointer: u64) -> c_int {
    attempt(|driver| {
        let span = driver.lock().imports.object_span(object as u32)?;
        host::write_user(pointer, &span.address())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(object: usize) -> c_int {
    attempt(|driver| driver.lock().imports.free_object(object as u32))
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(
    object: usize,
    offset: u64,
    size: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    // libdrm ignores the flags and maps with every permission (amdgpu_bo.c: amdgpu_bo_va_op).
    attempt(|driver| match operation {
        MAP => {
            driver
                .lock()
                .map_object(object as u32, offset, size.next_multiple_of(PAGE), address)
        }
        UNMAP => driver.lock().unmap_object(object as u32, address),
        _ => Err(Errno(libc::EINVAL)),
    })
}

#[unsafe(no_mangle)]
extern "C" fn drmCommandWriteRead(
    _fd: c_int,
    command: c_ulong,
    data: u64,
    _size: c_ulong,
) -> c_int {
    const GEM_MMAP: c_ulong = 1;
    attempt(|driver| match command {
        GEM_MMAP => host::write_user(
            data,
            &driver
                .lock()
                .imports
                .object_mmap_offset(host::read_user(data)?)?,
        ),
        _ => Err(Errno(libc::EINVAL)),
    })
}
