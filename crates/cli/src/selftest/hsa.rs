//! As much of the HSA interface as it takes to run a kernel. Nothing is ever released but on
//! request: the process ends with its step.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{ptr, thread};

use anyhow::{Context, Result, ensure};
use libloading::os::unix::Library;

use super::step::Fault;

/// Calls a function of the runtime, whose parameters are given with their types.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let function = $library.get::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name));
        function.context("it is not the ROCm runtime")?($($argument),*)
    }};
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let status = call!($library, $name($($argument => $type),*) -> u32);
        ensure!(status == 0, "{} fails with status {status:#x}", stringify!($name));
    }};
}

// From hsa.h and hsa_ext_amd.h.
const AGENT_NAME: u32 = 0;
const AGENT_DEVICE: u32 = 17;
const AGENT_BDFID: u32 = 0xa006;
const AGENT_DOMAIN: u32 = 0xa00f;
const DEVICE_CPU: u32 = 0;
const DEVICE_GPU: u32 = 1;
const POOL_SEGMENT: u32 = 0;
const POOL_FLAGS: u32 = 1;
const SEGMENT_GLOBAL: u32 = 0;
const FLAG_KERNARG: u32 = 1;
const FLAG_COARSE_GRAINED: u32 = 4;
const PROFILE_FULL: u32 = 1;
const SYMBOL_KERNEL_OBJECT: u32 = 22;
const MEMORY_FAULT_EVENT: u32 = 0;
const STATUS_ERROR: u32 = 0x1000;
/// A kernel dispatch of three dimensions, with a barrier, and both fences at the system's scope.
const DISPATCH_HEADER: u32 = 2 | 1 << 8 | 2 << 9 | 2 << 11 | 3 << 16;
const QUEUE_PACKETS: u32 = 64;

/// The start of `hsa_queue_t`.
#[repr(C)]
struct Queue {
    kind_and_features: [u32; 2],
    ring: *mut Packet,
    doorbell: u64,
}

/// `hsa_kernel_dispatch_packet_t`.
#[repr(C)]
struct Packet {
    header: u32,
    body: PacketBody,
}

#[repr(C, packed(4))]
struct PacketBody {
    block: [u16; 4],
    grid: [u32; 3],
    private_and_shared_bytes: [u32; 2],
    kernel: u64,
    arguments: u64,
    reserved: u64,
    completion: u64,
}

/// `hsa_amd_event_t`, as it is for a memory fault.
#[repr(C)]
struct Event {
    kind: u32,
    agent: u64,
    address: u64,
    reasons: u32,
}

type Out = *mut c_void;
type Visit = extern "C" fn(u64, &mut Vec<u64>) -> u32;
type Listener = extern "C" fn(Fault);
type OnEvent = extern "C" fn(&Event, Listener) -> u32;

extern "C" fn collect(handle: u64, handles: &mut Vec<u64>) -> u32 {
    handles.push(handle);
    0
}

fn out<T>(value: &mut T) -> Out {
    ptr::from_mut(value).cast()
}

/// The started runtime.
#[derive(Clone, Copy)]
pub struct Runtime(&'static Library);

impl Runtime {
    pub fn start(library: &'static Library) -> Result<Self> {
        // SAFETY: a library with these symbols is ROCr, whose headers give them
        // these types.
        unsafe { call!(library, hsa_init()) };
        Ok(Self(library))
    }

    /// Has `listener` hear of a page fault, on which the runtime then aborts as usual.
    pub fn on_fault(self, listener: Listener) -> Result<()> {
        extern "C" fn hear(event: &Event, listener: Listener) -> u32 {
            if event.kind == MEMORY_FAULT_EVENT {
                listener(Fault {
                    page: event.address,
                    reasons: event.reasons,
                });
            }
            STATUS_ERROR
        }
        // SAFETY: the runtime passes the second argument to the first unchanged.
        unsafe {
            call!(self.0, hsa_amd_register_system_event_handler(hear => OnEvent, listener => Listener));
        }
        Ok(())
    }

    pub fn gpus(self) -> Result<Vec<u64>> {
        self.agents(DEVICE_GPU)
    }

    fn agents(self, device: u32) -> Result<Vec<u64>> {
        let (mut all, mut chosen) = (Vec::new(), Vec::new());
        // SAFETY: the runtime passes the vector to `collect`, during the call only.
        unsafe { call!(self.0, hsa_iterate_agents(collect => Visit, &mut all => &mut Vec<u64>)) };
        for agent in all {
            chosen.extend((self.number(agent, AGENT_DEVICE)? == device).then_some(agent));
        }
        Ok(chosen)
    }

    fn attribute(self, agent: u64, attribute: u32) -> Result<[u8; 64]> {
        let mut value = [0u64; 8];
        // SAFETY: no attribute that this module names is larger than 64 bytes.
        unsafe {
            call!(self.0, hsa_agent_get_info(agent => u64, attribute => u32, out(&mut value) => Out));
        }
        Ok(value.map(u64::to_ne_bytes).as_flattened().try_into()?)
    }

    fn number(self, agent: u64, attribute: u32) -> Result<u32> {
        let [a, b, c, d, ..] = self.attribute(agent, attribute)?;
        Ok(u32::from_ne_bytes([a, b, c, d]))
    }

    pub fn isa(self, agent: u64) -> Result<String> {
        let name = self.attribute(agent, AGENT_NAME)?;
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }

    pub fn pci_address(self, agent: u64) -> Result<String> {
        let (domain, id) = (
            self.number(agent, AGENT_DOMAIN)?,
            self.number(agent, AGENT_BDFID)?,
        );
        let (bus, slot, function) = (id >> 8 & 0xff, id >> 3 & 0x1f, id & 7);
        Ok(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}"))
    }

    fn pool(self, agent: u64, flag: u32) -> Result<u64> {
        let mut pools = Vec::new();
        // SAFETY: the runtime passes the vector to `collect`, during the call only.
        unsafe {
            call!(self.0, hsa_amd_agent_iterate_memory_pools(agent => u64, collect => Visit, &mut pools => &mut Vec<u64>));
        }
        let number = |pool: u64, attribute: u32| {
            let mut value = 0u32;
            // SAFETY: both attributes have 32 bits.
            unsafe {
                call!(self.0, hsa_amd_memory_pool_get_info(pool => u64, attribute => u32, out(&mut value) => Out));
            }
            Ok(value)
        };
        for pool in pools {
            if number(pool, POOL_SEGMENT)? == SEGMENT_GLOBAL
                && number(pool, POOL_FLAGS)? & flag != 0
            {
                return Ok(pool);
            }
        }
        anyhow::bail!("the runtime offers no memory pool with flag {flag}")
    }
}

/// Host memory that the GPU can reach too.
#[derive(Clone, Copy)]
pub struct Shared(&'static [AtomicU32]);

impl Shared {
    pub fn address(self) -> u64 {
        self.0.as_ptr() as u64
    }

    /// Sets an element of 64 bits.
    pub fn set(self, index: usize, value: u64) {
        self.0[index * 2].store(value as u32, Ordering::SeqCst);
        self.0[index * 2 + 1].store((value >> 32) as u32, Ordering::SeqCst);
    }

    pub fn words(self) -> Vec<u32> {
        self.0.iter().map(|it| it.load(Ordering::SeqCst)).collect()
    }
}

/// One GPU, with a queue and the kernels.
pub struct Gpu {
    library: &'static Library,
    agent: u64,
    host_pool: u64,
    device_pool: u64,
    executable: u64,
    queue: &'static Queue,
    completion: u64,
}

/// A launch that lacks only its packet.
pub struct Launch {
    kernel: u64,
    arguments: Shared,
}

impl Gpu {
    pub fn open(runtime: Runtime, agent: u64, code: &'static [u8]) -> Result<Self> {
        let library = runtime.0;
        let cpus = runtime.agents(DEVICE_CPU)?;
        // A NUMA node may have no memory.
        let mut host_pools = cpus.iter().map(|&cpu| runtime.pool(cpu, FLAG_KERNARG));
        let host_pool = host_pools.find_map(Result::ok);
        let (mut reader, mut executable, mut completion) = (0u64, 0u64, 0u64);
        let mut queue: Option<&'static Queue> = None;
        let none: Out = ptr::null_mut();
        // SAFETY: each result has its handle's size, the code lasts, and no queue is destroyed.
        unsafe {
            call!(library, hsa_code_object_reader_create_from_memory(
                code.as_ptr() => *const u8, code.len() => usize, out(&mut reader) => Out));
            call!(library, hsa_executable_create_alt(
                PROFILE_FULL => u32, 0 => u32, none => Out, out(&mut executable) => Out));
            call!(library, hsa_executable_load_agent_code_object(
                executable => u64, agent => u64, reader => u64, none => Out, none => Out));
            call!(library, hsa_executable_freeze(executable => u64, none => Out));
            call!(library, hsa_signal_create(0 => i64, 0 => u32, none => Out, out(&mut completion) => Out));
            call!(library, hsa_queue_create(agent => u64, QUEUE_PACKETS => u32, 0 => u32, none => Out,
                none => Out, u32::MAX => u32, u32::MAX => u32, out(&mut queue) => Out));
        }
        Ok(Self {
            library,
            agent,
            host_pool: host_pool.context("the runtime offers no memory for kernel arguments")?,
            device_pool: runtime.pool(agent, FLAG_COARSE_GRAINED)?,
            executable,
            queue: queue.context("the runtime made no queue")?,
            completion,
        })
    }

    /// The address of the queue's packets.
    pub fn ring(&self) -> u64 {
        self.queue.ring as u64
    }

    fn allocate(&self, pool: u64, bytes: usize) -> Result<u64> {
        let mut address = 0u64;
        // SAFETY: the result is a pointer.
        unsafe {
            call!(self.library, hsa_amd_memory_pool_allocate(
                pool => u64, bytes => usize, 0 => u32, out(&mut address) => Out));
        }
        Ok(address)
    }

    /// Device memory, with `value` in each word.
    pub fn device_words(&self, count: usize, value: u32) -> Result<u64> {
        let address = self.allocate(self.device_pool, count * 4)?;
        // SAFETY: the buffer has that many words.
        unsafe {
            call!(self.library, hsa_amd_memory_fill(address => u64, value => u32, count => usize))
        };
        Ok(address)
    }

    /// The address of device memory that has been freed.
    pub fn freed_memory(&self, bytes: usize) -> Result<u64> {
        let address = self.allocate(self.device_pool, bytes)?;
        // SAFETY: the host has no reference to it.
        unsafe { call!(self.library, hsa_amd_memory_pool_free(address => u64)) };
        Ok(address)
    }

    /// Zeroed host memory.
    pub fn shared_words(&self, count: usize) -> Result<Shared> {
        let words = self.allocate(self.host_pool, count * 4)? as *mut AtomicU32;
        // SAFETY: the buffer has that many words, is aligned, and is never freed.
        unsafe {
            call!(self.library, hsa_amd_agents_allow_access(
                1 => u32, &self.agent => &u64, ptr::null_mut() => Out, words.cast() => Out));
            words.write_bytes(0, count);
            Ok(Shared(std::slice::from_raw_parts(words, count)))
        }
    }

    /// Prepares a launch of a kernel that has neither private nor shared memory. Its arguments,
    /// of 64 bits each, are set later.
    pub fn prepare(&self, kernel: &str) -> Result<Launch> {
        let name = CString::new(format!("{kernel}.kd"))?;
        let (mut symbol, mut kernel) = (0u64, 0u64);
        // SAFETY: the name ends in a NUL, and both results have 64 bits.
        unsafe {
            call!(self.library, hsa_executable_get_symbol_by_name(self.executable => u64,
                name.as_ptr() => *const libc::c_char, &self.agent => &u64, out(&mut symbol) => Out));
            call!(self.library, hsa_executable_symbol_get_info(
                symbol => u64, SYMBOL_KERNEL_OBJECT => u32, out(&mut kernel) => Out));
        }
        let arguments = self.shared_words(1024)?;
        Ok(Launch { kernel, arguments })
    }

    /// Starts a launch. The one before must have ended.
    pub fn submit(
        &self,
        launch: &Launch,
        blocks: [u32; 3],
        block: [u32; 3],
        arguments: &[u64],
    ) -> Result<()> {
        for (index, &argument) in arguments.iter().enumerate() {
            launch.arguments.set(index, argument);
        }
        let body = PacketBody {
            block: [block[0] as u16, block[1] as u16, block[2] as u16, 0],
            grid: [0, 1, 2].map(|axis| blocks[axis] * block[axis]),
            private_and_shared_bytes: [0, 0],
            kernel: launch.kernel,
            arguments: launch.arguments.address(),
            reserved: 0,
            completion: self.completion,
        };
        // SAFETY: the ring has at least so many packets, and is idle. The header is written last,
        // since it hands the packet to the GPU.
        unsafe {
            call!(self.library, hsa_signal_store_screlease(self.completion => u64, 1 => i64) -> ());
            let index = call!(self.library, hsa_queue_add_write_index_relaxed(self.queue => &Queue, 1 => u64) -> u64);
            ensure!(index < QUEUE_PACKETS.into(), "the queue is used up");
            let packet = self.queue.ring.add(index as usize);
            (&raw mut (*packet).body).write(body);
            AtomicU32::from_ptr(&raw mut (*packet).header)
                .store(DISPATCH_HEADER, Ordering::Release);
            call!(self.library, hsa_signal_store_screlease(self.queue.doorbell => u64, index as i64 => i64) -> ());
        }
        Ok(())
    }

    /// Waits for the launch to end. The limit is that of the whole process.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the signal is never destroyed.
        while unsafe {
            call!(self.library, hsa_signal_load_scacquire(self.completion => u64) -> i64)
        } != 0
        {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }
}
