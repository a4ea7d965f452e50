//! The operations of the debug ioctl (kfd_chardev.c: kfd_ioctl_set_debug_trap).

use std::mem;

use rocr_sim_machine::{Call, Generation, Gpu, capability};
use zerocopy::{Immutable, IntoBytes};

use crate::abi::{
    DebugEvent, DeviceEntry, Errno, ExceptionInfo, LaunchOverride, QueueEntry, Result,
    ResumeQueues, Snapshot, SuspendQueues, exception,
};
use crate::device::Engine;
use crate::exceptions::Source;
use crate::host;
use crate::ioctl::with;
use crate::process::Process;
use crate::session::{Controls, RUNTIME_ENABLED};

pub const PRECISE_MEMORY: u32 = 1;
const PRECISE_ALU: u32 = 2;
pub const LAUNCH_HALTED: u32 = 1;
pub const LAUNCH_STEPPING: u32 = 3;
const QUEUE_ERROR: u32 = 1 << 30;
const QUEUE_INVALID: u32 = 1 << 31;

/// A preemption that fails marks the queues, and is no error of the call (`suspend_queues`).
pub fn fail_suspension(args: &SuspendQueues) -> Result<u32> {
    let mut ids: Vec<u32> = host::read_user_array(args.queue_ids, args.count)?;
    ids.iter_mut().for_each(|id| *id |= QUEUE_ERROR);
    host::write_user(args.queue_ids, ids.as_slice()).map(|()| 0)
}

impl Process {
    pub fn debug_operation(&mut self, operation: Call, bytes: &mut [u8]) -> Result<u32> {
        use Call::{
            ClearAddressWatch, ResumeQueues, SetAddressWatch, SetFlags, SetWaveLaunchMode,
            SetWaveLaunchOverride, SuspendQueues,
        };
        if operation != Call::DebugEnable && self.session.is_none() {
            return Err(Errno(libc::EINVAL));
        }
        let needs_runtime = matches!(
            operation,
            SetWaveLaunchOverride
                | SetWaveLaunchMode
                | SuspendQueues
                | ResumeQueues
                | SetAddressWatch
                | ClearAddressWatch
                | SetFlags
        );
        if needs_runtime && self.runtime.state != RUNTIME_ENABLED {
            return Err(Errno(libc::EPERM));
        }
        match operation {
            SuspendQueues => return with(bytes, |args| self.suspend_queues(args)),
            ResumeQueues => return with(bytes, |args| self.resume_queues(args)),
            Call::DebugEnable => with(bytes, |args| self.open_session(args))?,
            Call::DebugDisable => self.close_session(),
            Call::SendRuntimeEvent => with(bytes, |args| self.forward(args))?,
            Call::SetExceptionsEnabled => with(bytes, |mask| self.subscribe(*mask))?,
            SetWaveLaunchOverride => with(bytes, |args| self.override_launch(args))?,
            SetWaveLaunchMode => with(bytes, |mode| self.set_launch_mode(*mode))?,
            SetAddressWatch => host::fatal("address watch points are not simulated"),
            SetFlags => with(bytes, |flags| self.set_flags(flags))?,
            Call::QueryDebugEvent => with(bytes, |args| self.next_event(args))?,
            Call::QueryExceptionInfo => with(bytes, |args| self.exception_info(args))?,
            Call::QueueSnapshot => with(bytes, |args| self.snapshot_queues(args))?,
            Call::DeviceSnapshot => with(bytes, |args| self.snapshot_devices(args))?,
            _ => return Err(Errno(libc::EINVAL)),
        }
        Ok(0)
    }

    /// Returns the controls as they were.
    fn change_controls(&mut self, change: impl FnOnce(&mut Controls)) -> Controls {
        let previous = self.controls().unwrap_or_default();
        if let Some(controls) = self
            .session
            .as_mut()
            .and_then(|session| session.controls.as_mut())
        {
            change(controls);
        }
        previous
    }

    /// Each source's pending exceptions, in the order in which the driver searches them.
    fn pending(&self) -> impl Iterator<Item = (Source, u64)> {
        let queues = self
            .queues
            .iter()
            .map(|(&id, queue)| (Source::Queue(Some(id)), queue.exceptions));
        let devices = self
            .devices
            .iter()
            .map(|device| (Source::Device(device.gpu.index), device.exceptions));
        queues
            .chain(devices)
            .chain([(Source::Process, self.exceptions)])
    }

    fn subscribe(&mut self, mask: u64) -> Result {
        self.session.as_mut().ok_or(Errno(libc::EINVAL))?.subscribed = mask;
        self.wake_debugger(
            self.pending()
                .fold(0, |all, (_, exceptions)| all | exceptions),
        );
        Ok(())
    }

    fn next_event(&mut self, args: &mut DebugEvent) -> Result {
        let clear = mem::take(args).exceptions;
        let subscribed = self
            .session
            .as_ref()
            .map_or(0, |session| session.subscribed);
        let event = self
            .pending()
            .find(|(_, exceptions)| exceptions & subscribed != 0);
        let (source, exceptions) = event.ok_or(Errno(libc::EAGAIN))?;
        let (gpu_id, queue_id) = match source {
            Source::Queue(Some(id)) => (self.queues[&id].properties.gpu_id, id),
            Source::Device(gpu) => (self.devices[gpu].gpu.id(), 0),
            _ => (0, 0),
        };
        *args = DebugEvent {
            exceptions,
            gpu_id,
            queue_id,
        };
        if let Some(status) = self.exception_status(source) {
            *status &= !clear;
        }
        Ok(())
    }

    /// As in Linux 6.12, a page fault's record is kept but its size is not, so none is returned.
    fn exception_info(&mut self, args: &mut ExceptionInfo) -> Result {
        let invalid = Errno(libc::EINVAL);
        if args.info == 0 || !(1..64).contains(&args.code) {
            return Err(invalid);
        }
        let bit = exception::bit(args.code);
        let source = match bit {
            _ if bit & exception::OF_QUEUE != 0 => Source::Queue(Some(args.source_id)),
            _ if bit & exception::OF_DEVICE != 0 => Source::Device(self.gpu_index(args.source_id)?),
            _ if bit & exception::OF_PROCESS != 0 => Source::Process,
            _ => return Err(invalid),
        };
        let status = self.exception_status(source).ok_or(invalid)?;
        if *status & bit == 0 {
            return Err(Errno(libc::ENODATA));
        }
        if args.clear != 0 {
            *status &= !bit;
            if let (Source::Device(gpu), exception::DEVICE_MEMORY_VIOLATION) = (source, bit) {
                self.devices[gpu].fault = None;
            }
        }
        if bit == exception::RUNTIME {
            return self.copy_runtime_info(args.info, &mut args.info_size);
        }
        args.info_size = 0;
        Ok(())
    }

    fn set_flags(&mut self, flags: &mut u32) -> Result {
        let wanted = mem::replace(flags, self.controls().unwrap_or_default().flags);
        let lacks = |flag: u32, capability: u32| {
            wanted & flag != 0
                && self
                    .devices
                    .iter()
                    .any(|device| device.gpu.capability() & capability == 0)
        };
        if lacks(PRECISE_MEMORY, capability::PRECISE_MEMORY)
            || lacks(PRECISE_ALU, capability::PRECISE_ALU)
        {
            return Err(Errno(libc::EACCES));
        }
        self.change_controls(|controls| controls.flags = wanted);
        Ok(())
    }

    fn set_launch_mode(&mut self, mode: u32) -> Result {
        if !matches!(mode, 0 | LAUNCH_HALTED | LAUNCH_STEPPING) {
            return Err(Errno(libc::EINVAL));
        }
        self.change_controls(|controls| controls.launch_mode = mode);
        Ok(())
    }

    /// amdgpu_amdkfd_*.c: validate_trap_override_request. Traps on a wave's start and end, which
    /// the newest chips add, are not simulated and so not offered.
    fn override_launch(&mut self, args: &mut LaunchOverride) -> Result {
        const OR: u32 = 0;
        const REPLACE: u32 = 1;
        const ADDRESS_WATCH: u32 = 0x80;
        const ALU_WATCH_AND_MEMORY: u32 = 0x1ff;
        let is_limited = self.devices.iter().any(|device| {
            matches!(
                device.gpu.model.generation,
                Generation::Gfx9 | Generation::Gfx908 | Generation::Gfx10
            )
        });
        let supported = if is_limited {
            ADDRESS_WATCH
        } else {
            ALU_WATCH_AND_MEMORY
        };
        let requested = mem::replace(&mut args.supported, supported);
        if args.mode != OR && (args.mode != REPLACE || is_limited) {
            return Err(Errno(libc::EPERM));
        }
        if requested & !supported != 0 {
            return Err(Errno(libc::EACCES));
        }
        let previous = self.change_controls(|controls| {
            controls.launch_exceptions =
                controls.launch_exceptions & !requested | args.enabled & requested;
            controls.replaces_exceptions = args.mode == REPLACE;
        });
        args.enabled = previous.launch_exceptions;
        Ok(())
    }

    /// Calls `act` with each id of the caller's array, and marks there those that it refuses.
    fn for_listed_queues(
        &mut self,
        array: u64,
        count: u32,
        mut act: impl FnMut(&mut Self, u32) -> bool,
    ) -> Result<u32> {
        let mut ids: Vec<u32> = host::read_user_array(array, count)?;
        let mut done = 0;
        for id in &mut ids {
            *id &= !QUEUE_INVALID;
            if act(self, *id) {
                done += 1;
            } else {
                *id |= QUEUE_INVALID;
            }
        }
        host::write_user(array, ids.as_slice())?;
        Ok(done)
    }

    fn suspend_queues(&mut self, args: &SuspendQueues) -> Result<u32> {
        let count = self.for_listed_queues(args.queue_ids, args.count, |process, id| {
            let Some(queue) = process.queues.get_mut(&id) else {
                return false;
            };
            let refuses = queue.exceptions & exception::QUEUE_NEW != 0 || queue.is_dying;
            if refuses && !queue.is_suspended {
                return false;
            }
            queue.is_suspended = true;
            queue.exceptions &= !args.clear;
            queue.reschedule(&process.devices[queue.gpu]);
            true
        })?;
        // Every queue's header is refreshed, even a running one's (copy_context_work_handler).
        for queue in self
            .queues
            .values()
            .filter(|_| count > 0 && !self.machine.no_cwsr)
        {
            if let Engine::Aql(engine) = &queue.engine {
                let (gpu, properties) = (&self.devices[queue.gpu].gpu, &queue.properties);
                let _ = engine
                    .saved
                    .publish(self.machine, gpu, properties, properties.save_area);
            }
        }
        Ok(count)
    }

    fn resume_queues(&mut self, args: &ResumeQueues) -> Result<u32> {
        let resume = |process: &mut Self, id| {
            let Some(queue) = process.queues.get_mut(&id) else {
                return false;
            };
            queue.is_suspended = false;
            queue.reschedule(&process.devices[queue.gpu]);
            true
        };
        if args.queue_ids != 0 {
            return self.for_listed_queues(args.queue_ids, args.count, resume);
        }
        let ids: Vec<u32> = self.queues.keys().copied().collect();
        Ok(ids.into_iter().filter(|&id| resume(self, id)).count() as u32)
    }

    fn snapshot_queues(&mut self, args: &mut Snapshot) -> Result {
        if args.entry_size == 0 {
            return Err(Errno(libc::EINVAL));
        }
        let clear = args.clear;
        let entries = self.queues.values_mut().map(|queue| {
            let (properties, exceptions) = (queue.properties, queue.exceptions);
            queue.exceptions &= !clear;
            QueueEntry {
                exceptions,
                ring: properties.ring,
                write_pointer: properties.write_pointer,
                read_pointer: properties.read_pointer,
                save_area: properties.save_area,
                queue_id: properties.queue_id,
                gpu_id: properties.gpu_id,
                ring_size: properties.ring_size,
                queue_type: properties.queue_type,
                save_area_size: properties.save_area_size,
                reserved: 0,
            }
        });
        write_snapshot(args, entries)
    }

    fn snapshot_devices(&mut self, args: &mut Snapshot) -> Result {
        if args.buffer == 0 {
            return Err(Errno(libc::EINVAL));
        }
        let clear = args.clear;
        let entries = self.devices.iter_mut().map(|device| {
            let (gpu, exceptions) = (device.gpu, device.exceptions);
            device.exceptions &= !clear;
            DeviceEntry {
                exceptions,
                apertures: device.apertures(),
                gpu_id: gpu.id(),
                location_id: gpu.location_id(),
                vendor_id: Gpu::VENDOR_ID,
                device_id: gpu.model.device_id,
                revision_id: 0,
                subsystem_vendor_id: Gpu::VENDOR_ID,
                subsystem_device_id: 0,
                firmware_version: gpu.firmware_version(),
                gfx_target_version: gpu.model.version,
                simd_count: gpu.simd_count(),
                max_waves_per_simd: gpu.model.waves_per_simd(),
                // Unlike sysfs, this counts the arrays of one XCC.
                array_count: gpu.array_count(),
                arrays_per_engine: gpu.shape.arrays,
                xcc_count: gpu.shape.xccs,
                capability: gpu.capability(),
                debug_properties: gpu.debug_properties(),
            }
        });
        write_snapshot(args, entries)
    }
}

/// Takes only the entries that fit, at the caller's stride, and reports how many there are.
fn write_snapshot<T: IntoBytes + Immutable>(
    args: &mut Snapshot,
    entries: impl ExactSizeIterator<Item = T>,
) -> Result {
    let room = mem::replace(&mut args.count, entries.len() as u32);
    let stride = u64::from(args.entry_size);
    args.entry_size = args.entry_size.min(size_of::<T>() as u32);
    for (index, entry) in (0..u64::from(room)).zip(entries) {
        host::write_user(
            args.buffer + index * stride,
            &entry.as_bytes()[..args.entry_size as usize],
        )?;
    }
    Ok(())
}
