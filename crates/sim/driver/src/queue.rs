//! Queues as the driver manages them (kfd_process_queue_manager.c, kfd_device_queue_manager.c).

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use crate::abi::{CreateQueue, CuMask, Errno, QueueGws, Result, UpdateQueue, WaveState, exception};
use crate::device::{AqlEngine, Engine, SdmaEngine};
use crate::driver::Driver;
use crate::exceptions::{ResetCause, Source};
use crate::host::{self, PAGE};
use crate::memory;
use crate::process::{Device, Process};

const SDMA: u32 = 1;
const AQL: u32 = 2;
const SDMA_XGMI: u32 = 3;
const SDMA_BY_ENGINE: u32 = 4;

const DOORBELL_COUNT: u32 = 1024;
/// What a doorbell holds until it is rung.
const SILENT: u64 = u64::MAX;

pub struct Queue {
    pub gpu: usize,
    pub properties: CreateQueue,
    pub doorbell_id: u32,
    pub engine: Engine,
    /// Exceptions that a debugger has yet to clear.
    pub exceptions: u64,
    pub is_suspended: bool,
    pub is_dying: bool,
    pub has_gws: bool,
    pub has_cu_mask: bool,
    /// Whether it is mapped to the hardware. If not, its waves are in its save area.
    pub is_active: bool,
}

impl Queue {
    /// The value last written to the doorbell, if it has been rung since the last look.
    pub fn take_doorbell(&self, device: &Device) -> Option<u64> {
        let doorbell = device
            .doorbells
            .span()
            .part(8 * u64::from(self.doorbell_id), 8);
        doorbell.update(|_| SILENT).filter(|&value| value != SILENT)
    }

    /// Maps or unmaps the queue, as its properties now demand (kfd_priv.h: QUEUE_IS_ACTIVE).
    pub fn reschedule(&mut self, device: &Device) {
        let properties = &self.properties;
        let is_wanted = properties.ring != 0 && properties.percentage & 0xff != 0;
        let is_active = is_wanted && !self.is_suspended && !device.is_evicted;
        if let Engine::Aql(engine) = &mut self.engine {
            match (self.is_active, is_active) {
                (true, false) => engine.save(device, properties),
                (false, true) => engine.restore(device),
                _ => {}
            }
        }
        self.is_active = is_active;
    }
}

fn check_properties(ring_size: u32, percentage: u32, priority: u32) -> Result {
    let is_valid = (ring_size == 0 || ring_size.is_power_of_two())
        && percentage & 0xff <= 100
        && priority <= 15;
    if is_valid {
        Ok(())
    } else {
        Err(Errno(libc::EINVAL))
    }
}

impl Process {
    pub fn create_queue(&mut self, args: &mut CreateQueue) -> Result {
        check_properties(args.ring_size, args.percentage, args.priority)?;
        let gpu = self.gpu_index(args.gpu_id)?;
        let device = &self.devices[gpu];
        let engine = match args.queue_type {
            AQL => Engine::Aql(Box::new(AqlEngine::new(&device.gpu))),
            SDMA | SDMA_XGMI | SDMA_BY_ENGINE => Engine::Sdma(SdmaEngine::default()),
            _ => host::fatal("only AQL and SDMA queues are simulated"),
        };
        let id = (0..DOORBELL_COUNT).find(|id| !self.queues.contains_key(id));
        let id = id.ok_or(Errno(libc::ENOMEM))?;
        // From gfx9 on the two are unrelated, so they differ here too.
        let doorbell_id = id ^ 0x26;
        args.queue_id = id;
        args.doorbell_offset = memory::doorbell_offset(gpu) + 8 * u64::from(doorbell_id);
        let mut queue = Queue {
            gpu,
            properties: *args,
            doorbell_id,
            engine,
            exceptions: exception::QUEUE_NEW,
            is_suspended: false,
            is_dying: false,
            has_gws: false,
            has_cu_mask: false,
            is_active: false,
        };
        queue.take_doorbell(device);
        queue.reschedule(device);
        self.queues.insert(id, queue);
        self.tell_debugger(Source::Queue(Some(id)), exception::QUEUE_NEW);
        Ok(())
    }

    pub fn update_queue(&mut self, args: &UpdateQueue) -> Result {
        check_properties(args.ring_size, args.percentage, args.priority)?;
        let queue = self
            .queues
            .get_mut(&args.queue_id)
            .ok_or(Errno(libc::EFAULT))?;
        let device = &self.devices[queue.gpu];
        let ring_size = args.ring_size.max(1024);
        // The ring must be one whole mapping (kfd_queue.c: kfd_queue_buffer_get).
        let is_whole = device.memory.mapping(args.ring).is_some_and(|(range, _)| {
            let size = u64::from(ring_size);
            range.start / PAGE == args.ring / PAGE
                && (size < PAGE || range.end - range.start == size)
        });
        if args.ring != 0 && !is_whole {
            return Err(Errno(libc::EFAULT));
        }
        queue.properties = CreateQueue {
            ring: args.ring,
            ring_size,
            percentage: args.percentage,
            priority: args.priority,
            ..queue.properties
        };
        queue.reschedule(device);
        Ok(())
    }

    /// The mask limits nothing here, but it conflicts with a debug session as it does on hardware.
    pub fn set_cu_mask(&mut self, args: &CuMask) -> Result {
        if args.bit_count == 0 || !args.bit_count.is_multiple_of(32) {
            return Err(Errno(libc::EINVAL));
        }
        let is_debugged = self.is_debugged();
        let queue = self
            .queues
            .get_mut(&args.queue_id)
            .ok_or(Errno(libc::EFAULT))?;
        if is_debugged && self.devices[queue.gpu].gpu.model.traps_need_session() {
            return Err(Errno(libc::EBUSY));
        }
        queue.has_cu_mask = true;
        Ok(())
    }

    pub fn allocate_gws(&mut self, args: &mut QueueGws) -> Result {
        let queue = self
            .queues
            .get_mut(&args.queue_id)
            .ok_or(Errno(libc::EINVAL))?;
        if self.session.is_some()
            && !self.devices[queue.gpu]
                .gpu
                .model
                .can_debug_cooperative_queues()
        {
            return Err(Errno(libc::EBUSY));
        }
        queue.has_gws = args.count != 0;
        args.first = 0;
        Ok(())
    }

    pub fn wave_state(&self, args: &mut WaveState) -> Result {
        let queue = self.queues.get(&args.queue_id).ok_or(Errno(libc::EFAULT))?;
        let (Engine::Aql(engine), false) = (&queue.engine, queue.is_active || self.machine.no_cwsr)
        else {
            return Err(Errno(libc::EINVAL));
        };
        let gpu = &self.devices[queue.gpu].gpu;
        let extents = engine
            .saved
            .publish(self.machine, gpu, &queue.properties, args.buffer)?;
        args.control_stack_used = extents.control_stack_size;
        args.wave_data_used = extents.wave_data_size;
        Ok(())
    }

    pub fn has_running_waves(&self) -> bool {
        let mut active = self.queues.values().filter(|queue| queue.is_active);
        active.any(|queue| matches!(&queue.engine, Engine::Aql(engine) if engine.has_waves()))
    }

    /// Stops a GPU's queues for good (kfd_dqm_evict_pasid).
    pub fn evict(&mut self, gpu: usize) {
        self.devices[gpu].is_evicted = true;
        for queue in self.queues.values_mut().filter(|queue| queue.gpu == gpu) {
            queue.reschedule(&self.devices[gpu]);
        }
    }
}

impl Driver {
    /// Waits for the GPUs to give up their queues, and resets them if they do not
    /// (unmap_queues_cpsch).
    pub fn preempt(&self, is_done: impl Fn(&Process) -> bool) -> Result {
        const POLL: Duration = Duration::from_millis(1);
        let (start, limit) = (Instant::now(), self.machine.preemption_timeout);
        while start.elapsed() < Duration::from_millis(limit) {
            if is_done(&self.lock()) {
                return Ok(());
            }
            thread::sleep(POLL);
        }
        let mut process = self.lock_and_wake();
        let busy: BTreeSet<_> = process.queues.values().map(|queue| queue.gpu).collect();
        for gpu in busy {
            process.reset(gpu, ResetCause::Hang);
        }
        Err(Errno(libc::ETIME))
    }

    /// Blocks while a debugger has the queue suspended (wait_on_destroy_queue).
    pub fn destroy_queue(&self, id: u32) -> Result {
        let mut process = self.lock();
        let queue = process.queues.get_mut(&id).ok_or(Errno(libc::EINVAL))?;
        if std::mem::replace(&mut queue.is_dying, true) {
            return Err(Errno(libc::EBUSY));
        }
        let gpu = queue.gpu;
        let mut process = self.wait_until(process, |process| !process.queues[&id].is_suspended);
        process.queues.remove(&id);
        if process.queues.values().all(|queue| queue.gpu != gpu) {
            process.devices[gpu].has_lost_vmid = true;
        }
        process.tell_debugger(Source::Device(gpu), exception::QUEUE_DELETE);
        Ok(())
    }
}
