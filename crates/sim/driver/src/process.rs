//! What the driver keeps for a process, and for each GPU in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use rocr_sim_machine::{DebugSession, Generation, Gpu, Machine, Unknowns};
use rocr_sim_shader::{LDS_APERTURE, PRIVATE_APERTURE};

use crate::abi::{
    Apertures, Errno, MemoryException, NodeApertures, ProcessApertures, Result, RuntimeInfo,
    TrapHandler,
};
use crate::address_space::AddressSpace;
use crate::events::Events;
use crate::host::{self, View};
use crate::memory::{self, Allocations, Pages};
use crate::queue::Queue;
use crate::session::Session;
use crate::sharing::Imports;

/// One GPU, as this process has it.
pub struct Device {
    pub gpu: Gpu,
    pub memory: AddressSpace,
    pub doorbells: Arc<Pages>,
    pub free_vram: u64,
    pub trap_handler: TrapHandler,
    /// Exceptions that a debugger has yet to clear.
    pub exceptions: u64,
    /// The first page fault that a debugger was there for.
    pub fault: Option<MemoryException>,
    /// A page fault or a reset has stopped its queues for good.
    pub is_evicted: bool,
    /// Its last queue has gone, and with it the VMID that tagged the cached code
    /// (kfd_device_queue_manager.c: destroy_queue_nocpsch_locked).
    pub has_lost_vmid: bool,
    /// Whether a preemption saves waves. If not, it waits for them to end.
    pub has_cwsr: bool,
}

impl Device {
    /// kfd_flat_memory.c: kfd_init_apertures_vi, kfd_init_apertures_v9.
    pub fn apertures(&self) -> Apertures {
        let (lds_base, scratch_base, address_bits) = match self.gpu.model.generation {
            Generation::Gfx8 => (1 << 61, (1 << 61) + (1 << 32), 40),
            _ => (LDS_APERTURE, PRIVATE_APERTURE, 47),
        };
        Apertures {
            lds_base,
            lds_limit: lds_base | 0xffff_ffff,
            scratch_base,
            scratch_limit: scratch_base | 0xffff_ffff,
            gpuvm_base: 0x10000,
            gpuvm_limit: (1 << address_bits) - 1,
        }
    }
}

pub struct Process {
    pub machine: &'static Machine,
    pub unknowns: Unknowns,
    pub events: Arc<Events>,
    pub devices: Vec<Device>,
    pub allocations: Allocations,
    pub imports: Imports,
    pub queues: BTreeMap<u32, Queue>,
    pub runtime: RuntimeInfo,
    /// How many changes of the runtime's state a debugger has acknowledged in advance.
    pub runtime_acknowledgements: u32,
    pub session: Option<Session>,
    /// Exceptions of the whole process that a debugger has yet to clear.
    pub exceptions: u64,
    pub xnack: bool,
}

impl Process {
    pub fn new(machine: &'static Machine, file: &File, events: Arc<Events>) -> Result<Self> {
        let device = |gpu: Gpu| {
            let offset = memory::doorbell_offset(gpu.index);
            Ok(Device {
                gpu,
                memory: AddressSpace::default(),
                doorbells: Pages::shared(View::new(file, offset, memory::DOORBELL_BYTES)?, offset),
                free_vram: gpu.vram_bytes(),
                trap_handler: TrapHandler::default(),
                exceptions: 0,
                fault: None,
                is_evicted: false,
                has_lost_vmid: false,
                has_cwsr: !machine.no_cwsr,
            })
        };
        let is_taken = machine.faults.debug_session == DebugSession::Taken;
        Ok(Self {
            machine,
            unknowns: Unknowns::chosen(&machine.unknowns),
            events,
            devices: machine
                .gpus()
                .into_iter()
                .map(device)
                .collect::<Result<_>>()?,
            allocations: Allocations::default(),
            imports: Imports::default(),
            queues: BTreeMap::new(),
            runtime: RuntimeInfo::default(),
            runtime_acknowledgements: 0,
            session: is_taken.then(Session::default),
            exceptions: 0,
            xnack: machine.has_xnack(false),
        })
    }

    /// kfd_chardev.c: kfd_ioctl_set_xnack_mode. A negative mode is a query.
    pub fn set_xnack(&mut self, mode: &mut i32) -> Result {
        match *mode {
            _ if self.machine.no_svm => return Err(Errno(libc::EPERM)),
            ..=-1 => *mode = self.xnack.into(),
            _ if !self.queues.is_empty() => return Err(Errno(libc::EBUSY)),
            1.. if !self.machine.has_xnack(true) => return Err(Errno(libc::EPERM)),
            _ => self.xnack = *mode != 0,
        }
        Ok(())
    }

    pub fn gpu_index(&self, gpu_id: u32) -> Result<usize> {
        let index = self
            .devices
            .iter()
            .position(|device| device.gpu.id() == gpu_id);
        index.ok_or(Errno(libc::EINVAL))
    }

    pub fn set_trap_handler(&mut self, args: &TrapHandler) -> Result {
        let gpu = self.gpu_index(args.gpu_id)?;
        self.devices[gpu].trap_handler = *args;
        Ok(())
    }

    pub fn list_apertures(&self, args: &mut ProcessApertures) -> Result {
        let wanted = if args.node_count == 0 {
            usize::MAX
        } else {
            args.node_count as usize
        };
        let describe = |device: &Device| NodeApertures {
            apertures: device.apertures(),
            gpu_id: device.gpu.id(),
            pad: 0,
        };
        let nodes: Vec<_> = self.devices.iter().take(wanted).map(describe).collect();
        if args.node_count != 0 {
            host::write_user(args.nodes, nodes.as_slice())?;
        }
        args.node_count = nodes.len() as u32;
        Ok(())
    }
}
