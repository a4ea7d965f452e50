//! Routes what the device reports to a debugger or to the runtime (kfd_debug.c).

use std::io::Write;

use rocr_sim_machine::FaultReason;

use crate::abi::{
    DebugEvent, Errno, HardwareException, MemoryException, Result, SaveAreaHeader, exception,
};
use crate::address_space::PageFault;
use crate::events;
use crate::host::{self, PAGE, Span};
use crate::process::Process;
use crate::session::RUNTIME_ENABLED;

/// What an exception belongs to.
#[derive(Clone, Copy)]
pub enum Source {
    /// A queue by its id; none if an interrupt named a doorbell that no queue has.
    Queue(Option<u32>),
    Device(usize),
    Process,
}

/// `kfd_hsa_hw_exception_data.reset_cause`.
#[derive(Clone, Copy, PartialEq)]
pub enum ResetCause {
    Hang,
    Ecc,
}

impl Process {
    /// Notes exceptions for the session, and tells whether it subscribes to any (kfd_dbg_ev_raise).
    pub fn tell_debugger(&mut self, source: Source, exceptions: u64) -> bool {
        if self.session.is_none() {
            return false;
        }
        if let Some(status) = self.exception_status(source) {
            *status |= exceptions;
        }
        self.wake_debugger(exceptions)
    }

    pub fn wake_debugger(&self, exceptions: u64) -> bool {
        let subscriber = self
            .session
            .as_ref()
            .filter(|session| session.subscribed & exceptions != 0);
        if let Some(mut pipe) = subscriber.and_then(|session| session.pipe.as_ref()) {
            let _ = pipe.write(b".");
        }
        subscriber.is_some()
    }

    pub fn exception_status(&mut self, source: Source) -> Option<&mut u64> {
        match source {
            Source::Queue(id) => self.queues.get_mut(&id?).map(|queue| &mut queue.exceptions),
            Source::Device(gpu) => Some(&mut self.devices[gpu].exceptions),
            Source::Process => Some(&mut self.exceptions),
        }
    }

    /// `s_sendmsg MSG_INTERRUPT` (kfd_int_process_v9.c: event_interrupt_wq_v9).
    pub fn wave_interrupt(&mut self, gpu: usize, m0: u32, is_privileged: bool) {
        let (doorbell_id, exceptions) = (m0 & 0x3ff, u64::from(m0 >> 10 & 0x1ff));
        if !(is_privileged && self.queue_exception(gpu, doorbell_id, exceptions)) {
            self.events.interrupt(m0 & 0xff_ffff);
        }
    }

    /// Tells whether anyone was told (kfd_set_dbg_ev_from_interrupt).
    pub fn queue_exception(&mut self, gpu: usize, doorbell_id: u32, exceptions: u64) -> bool {
        let mut queues = self.queues.iter();
        let queue = queues.find(|(_, queue)| queue.gpu == gpu && queue.doorbell_id == doorbell_id);
        let id = queue.map(|(&id, _)| id);
        if self.tell_debugger(Source::Queue(id), exceptions) {
            return true;
        }
        let is_for_runtime =
            exceptions & exception::OF_QUEUE != 0 && self.runtime.state == RUNTIME_ENABLED;
        id.filter(|_| is_for_runtime)
            .map(|id| self.tell_runtime(id, exceptions))
            .is_some()
    }

    /// kfd_process.c: send_exception_work_handler, which drops its errors too.
    fn tell_runtime(&self, queue_id: u32, exceptions: u64) {
        let Some(queue) = self.queues.get(&queue_id) else {
            return;
        };
        let _ = host::read_user(queue.properties.save_area).and_then(|header: SaveAreaHeader| {
            Span::user(header.error_word, 8)?.update(|word| word | exceptions);
            self.events.set(header.error_event_id)
        });
    }

    pub fn page_fault(&mut self, gpu: usize, fault: PageFault) {
        let (not_present, read_only) = match self.unknowns.fault_reason {
            FaultReason::PageTable => (!fault.is_present, fault.is_present && fault.is_write),
            FaultReason::Access => (false, fault.is_write),
            FaultReason::None => (false, false),
        };
        let data = MemoryException {
            not_present: not_present.into(),
            read_only: read_only.into(),
            // The interrupt has room for 36 bits of page number.
            address: fault.address & ((1 << 48) - PAGE),
            gpu_id: self.devices[gpu].gpu.id(),
            ..MemoryException::default()
        };
        if self.session.is_some() {
            self.devices[gpu].fault.get_or_insert(data);
        }
        if !self.tell_debugger(Source::Device(gpu), exception::DEVICE_MEMORY_VIOLATION) {
            self.evict(gpu);
            self.events.broadcast(events::MEMORY, &data);
        }
    }

    /// A whole-GPU reset (kfd_events.c: kfd_signal_reset_event). No wave survives it, and each save
    /// area keeps its last save, however old.
    pub fn reset(&mut self, gpu: usize, cause: ResetCause) {
        const SRAM_ECC: u32 = 1;
        for queue in self.queues.values_mut().filter(|queue| queue.gpu == gpu) {
            queue.is_active = false;
        }
        self.evict(gpu);
        let gpu_id = self.devices[gpu].gpu.id();
        if cause == ResetCause::Ecc {
            let data = MemoryException {
                imprecise: 1,
                error_type: SRAM_ECC,
                gpu_id,
                ..Default::default()
            };
            self.events.broadcast(events::MEMORY, &data);
        }
        let data = HardwareException {
            reset_cause: cause as u32,
            memory_lost: 1,
            gpu_id,
            ..Default::default()
        };
        self.events.broadcast(events::HARDWARE_EXCEPTION, &data);
    }

    /// A debugger passes exceptions on (kfd_dbg_send_exception_to_runtime).
    pub fn forward(&mut self, args: &DebugEvent) -> Result {
        if args.exceptions & exception::DEVICE_MEMORY_VIOLATION != 0 {
            let gpu = self
                .gpu_index(args.gpu_id)
                .map_err(|_| Errno(libc::ENODEV))?;
            let unknown = MemoryException {
                imprecise: 1,
                gpu_id: args.gpu_id,
                ..Default::default()
            };
            self.evict(gpu);
            self.events
                .broadcast(events::MEMORY, &self.devices[gpu].fault.unwrap_or(unknown));
        }
        if args.exceptions & exception::RUNTIME != 0 {
            self.runtime_acknowledgements += 1;
        }
        let rest = args.exceptions & !(exception::DEVICE_MEMORY_VIOLATION | exception::RUNTIME);
        if rest != 0 {
            self.tell_runtime(args.queue_id, rest);
        }
        Ok(())
    }
}
