//! Decodes an ioctl on `/dev/kfd`, and injects the faults that the user asked for.

use std::thread;
use std::time::Duration;

use rocr_sim_machine::{Call, Effect};
use zerocopy::{FromBytes, IntoBytes};

use crate::abi::{
    ClockCounters, CreateEvent, DebugTrap, Errno, PcSample, PcSampleMethod, Result, TileConfig,
    Version,
};
use crate::driver::Driver;
use crate::host::{self, Span};
use crate::{debug, device};

/// Runs `call` on the structure that `bytes` start with, and keeps its changes even if it fails.
pub fn with<A: FromBytes + IntoBytes, T>(
    bytes: &mut [u8],
    call: impl FnOnce(&mut A) -> Result<T>,
) -> Result<T> {
    let (mut args, _) = A::read_from_prefix(bytes).map_err(|_| Errno(libc::EINVAL))?;
    let result = call(&mut args);
    bytes[..size_of::<A>()].copy_from_slice(args.as_mut_bytes());
    result
}

/// The interface version that brought a call (kfd_ioctl.h).
fn first_minor(call: Call) -> u32 {
    match call {
        Call::AvailableMemory => 9,
        Call::ExportDmabuf => 12,
        Call::RuntimeEnable | Call::DbgTrap => 13,
        _ => 0,
    }
}

impl Driver {
    /// As in the kernel, the number alone picks the call, and a short structure is zero-extended.
    pub fn ioctl(&'static self, request: u32, argument: u64) -> Result<u32> {
        const COPIES_IN: u32 = 1 << 30;
        const COPIES_OUT: u32 = 1 << 31;
        const LARGEST_STRUCTURE: usize = 128;
        self.check_owner()?;
        let call =
            Call::ioctl(request as u8).filter(|&call| first_minor(call) <= self.machine.kfd_minor);
        let call = call.ok_or(Errno(libc::EINVAL))?;
        self.disturb(call)?;

        let size = (request >> 16 & 0x3fff) as usize;
        // Words, so that structures can be read in place.
        let mut words = vec![0u64; size.max(LARGEST_STRUCTURE).div_ceil(8)];
        let bytes = words.as_mut_bytes();
        let user = Span::user(argument, size as u64)?;
        if request & COPIES_IN != 0 {
            user.read(&mut bytes[..size]);
        }
        let result = match call {
            Call::DbgTrap => with(bytes, |args| self.debug_trap(args)),
            Call::Svm => self.svm(&mut bytes[..size]).map(|()| 0),
            _ => self.perform(call, bytes).map(|()| 0),
        };
        if request & COPIES_OUT != 0 {
            user.write(&bytes[..size]);
        }
        result
    }

    fn disturb(&self, call: Call) -> Result {
        let injections = self.machine.faults.injections.iter().enumerate();
        for (index, injection) in injections.filter(|(_, injection)| injection.call == call) {
            let mut counts = self
                .injected_calls
                .lock()
                .unwrap_or_else(|error| error.into_inner());
            let count = *counts
                .entry(index)
                .and_modify(|count| *count += 1)
                .or_insert(1);
            drop(counts);
            match (count.checked_sub(injection.first), injection.effect) {
                (Some(_), Effect::Fail(errno)) => return Err(Errno(errno)),
                (Some(nth), Effect::Interrupt) if nth % 2 == 0 => return Err(Errno(libc::EINTR)),
                (Some(_), Effect::Stall(time)) => thread::sleep(Duration::from_millis(time)),
                (Some(_), Effect::Reset) => self.preempt(|_| false)?,
                _ => {}
            }
        }
        let preempts = matches!(
            call,
            Call::CreateQueue
                | Call::DestroyQueue
                | Call::UpdateQueue
                | Call::DebugEnable
                | Call::SuspendQueues
        );
        if preempts && self.machine.no_cwsr {
            return self.preempt(|process| !process.has_running_waves());
        }
        Ok(())
    }

    fn svm(&self, bytes: &mut [u8]) -> Result {
        if self.machine.no_svm {
            return Err(Errno(libc::EPERM));
        }
        self.shared_ranges().ioctl(&mut self.lock(), bytes)
    }

    fn debug_trap(&self, args: &mut DebugTrap) -> Result<u32> {
        let operation = Call::debug_operation(args.operation).ok_or(Errno(libc::EINVAL))?;
        match self.disturb(operation) {
            Err(Errno(libc::ETIME)) if operation == Call::SuspendQueues => {
                return with(args.arguments.as_mut_bytes(), |it| {
                    debug::fail_suspension(it)
                });
            }
            outcome => outcome?,
        }
        // The device lives in this process, so no other can be debugged from here.
        if args.pid != self.pid {
            return Err(Errno(libc::EPERM));
        }
        self.lock_and_wake()
            .debug_operation(operation, args.arguments.as_mut_bytes())
    }

    fn perform(&'static self, call: Call, bytes: &mut [u8]) -> Result {
        let minor = self.machine.kfd_minor;
        match call {
            Call::GetVersion => with(bytes, |args| {
                *args = Version { major: 1, minor };
                Ok(())
            }),
            Call::AcquireVm | Call::SetMemoryPolicy | Call::SetScratchBackingVa => Ok(()),
            Call::GetClockCounters => with(bytes, |args| {
                let now = host::nanoseconds();
                *args = ClockCounters {
                    gpu: device::clock(),
                    cpu: now,
                    system: now,
                    system_frequency: 1_000_000_000,
                };
                Ok(())
            }),
            Call::GetTileConfig => with(bytes, |args: &mut TileConfig| {
                (args.tile_count, args.macro_tile_count) = (0, 0);
                Ok(())
            }),
            Call::SetXnackMode => with(bytes, |mode| self.lock().set_xnack(mode)),
            Call::GetProcessApertures => with(bytes, |args| self.lock().list_apertures(args)),
            Call::SetTrapHandler => with(bytes, |args| self.lock().set_trap_handler(args)),
            Call::RuntimeEnable => with(bytes, |args| self.set_runtime_enabled(args)),
            Call::PcSample if self.machine.pc_sampling => with(bytes, pc_sample),

            Call::AllocMemory => with(bytes, |args| self.allocate(args)),
            Call::FreeMemory => with(bytes, |handle| self.free(*handle)),
            Call::MapMemory => with(bytes, |args| self.lock().set_mapped(args, true)),
            Call::UnmapMemory => with(bytes, |args| self.lock().set_mapped(args, false)),
            Call::AvailableMemory => with(bytes, |args| self.lock().available_memory(args)),
            Call::ExportDmabuf => with(bytes, |args| self.export_dmabuf(args)),
            Call::GetDmabufInfo => with(bytes, |args| self.describe_dmabuf(args)),
            Call::ImportDmabuf => with(bytes, |args| self.import_dmabuf(args)),
            Call::IpcExportHandle => with(bytes, |args| self.export_ipc(args)),
            Call::IpcImportHandle => with(bytes, |args| self.import_ipc(args)),

            Call::CreateEvent => with(bytes, |args| self.create_event(args)),
            Call::DestroyEvent => with(bytes, |id| self.events.destroy(*id)),
            Call::SetEvent => with(bytes, |id| self.events.set(*id)),
            Call::ResetEvent => with(bytes, |id| self.events.reset(*id)),
            Call::WaitEvents => with(bytes, |args| self.events.wait(args, minor >= 14)),

            Call::CreateQueue => with(bytes, |args| {
                self.start_device()?;
                self.lock_and_wake().create_queue(args)
            }),
            Call::DestroyQueue => with(bytes, |id| self.destroy_queue(*id)),
            Call::UpdateQueue => with(bytes, |args| self.lock_and_wake().update_queue(args)),
            Call::SetCuMask => with(bytes, |args| self.lock().set_cu_mask(args)),
            Call::AllocQueueGws => with(bytes, |args| self.lock().allocate_gws(args)),
            Call::GetQueueWaveState => with(bytes, |args| self.lock().wave_state(args)),
            _ => Err(Errno(libc::EINVAL)),
        }
    }

    fn create_event(&self, args: &mut CreateEvent) -> Result {
        let page = match args.page {
            0 => None,
            handle => Some(self.lock().allocations.get(handle)?.pages.clone()),
        };
        self.events.create(args, page)
    }
}

/// Accepts sampling sessions, so that the runtime installs its sampling trap handler.
fn pc_sample(args: &mut PcSample) -> Result {
    const QUERY: u32 = 0;
    const CREATE: u32 = 1;
    const STOP: u32 = 4;
    const HOST_TRAP: u32 = 1;
    const MICROSECONDS: u32 = 0;
    match args.operation {
        QUERY => {
            if args.method_count > 0 && args.methods != 0 {
                let method = PcSampleMethod {
                    interval_min: 1,
                    interval_max: u64::MAX,
                    method: HOST_TRAP,
                    unit: MICROSECONDS,
                    ..PcSampleMethod::default()
                };
                host::write_user(args.methods, &method)?;
            }
            args.method_count = 1;
        }
        CREATE => args.trace_id = 1,
        operation if operation <= STOP => {}
        _ => return Err(Errno(libc::EINVAL)),
    }
    Ok(())
}
