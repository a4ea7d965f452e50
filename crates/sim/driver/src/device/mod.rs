//! The GPUs at work: one thread gives each active queue a turn, then delivers the interrupts.

mod aql;
mod bus;
mod dispatch;
mod image;
mod occupancy;
mod save_area;
mod sdma;
mod touched;
mod truth;
mod wave_record;

use std::time::{Duration, Instant};
use std::{mem, panic};

use rocr_sim_machine::Gpu;
use rocr_sim_shader::{Shader, Target, TrapSetup};

pub use self::aql::AqlEngine;
use self::bus::{Bus, Interrupt};
pub use self::sdma::SdmaEngine;
use crate::address_space::PageFault;
use crate::debug::PRECISE_MEMORY;
use crate::driver::Driver;
use crate::exceptions::ResetCause;
use crate::host;
use crate::process::Process;

/// Rounds that queues keep running after a page fault: the driver evicts them from a work queue.
const FAULT_LATENCY: u32 = 4;
const SHORTEST_POLL: Duration = Duration::from_micros(20);
const LONGEST_POLL: Duration = Duration::from_millis(4);

/// What executes a queue's packets.
pub enum Engine {
    Aql(Box<AqlEngine>),
    Sdma(SdmaEngine),
}

/// How much a turn did, least first.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Activity {
    /// Nothing can happen until the host acts.
    Idle,
    /// Waves run, but only to sleep again.
    Dozing,
    Busy,
}

/// The GPUs' 100 MHz counter.
pub fn clock() -> u64 {
    host::nanoseconds() / 10
}

fn target(gpu: &Gpu) -> Target {
    let isa = gpu.model.isa;
    Target::from_name(isa).unwrap_or_else(|| {
        host::fatal(format!("a simulated {isa} can be listed, but runs no code"))
    })
}

/// The part of a GPU that only the device's thread touches.
#[derive(Default)]
struct Core {
    shader: Option<Shader>,
    interrupts: Vec<Interrupt>,
    /// A page fault on its way to the driver, and the rounds since.
    fault: Option<(PageFault, u32)>,
    first_dispatch: Option<Instant>,
}

/// The device's thread. Doorbells are plain stores, so it polls, less often the longer it idles.
pub fn run(driver: &'static Driver) {
    let _ = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        let mut process = driver.lock();
        let mut cores: Vec<_> = process.devices.iter().map(|_| Core::default()).collect();
        let mut last_busy = Instant::now();
        loop {
            let rounds = cores
                .iter_mut()
                .enumerate()
                .map(|(gpu, core)| core.round(&mut process, gpu));
            let activity = rounds.max().unwrap_or(Activity::Idle);
            if activity != Activity::Idle {
                last_busy = Instant::now();
            }
            let pause = match activity {
                Activity::Busy if !driver.is_contended() => continue,
                Activity::Idle if process.queues.is_empty() => Duration::MAX,
                Activity::Idle => (last_busy.elapsed() / 8).clamp(SHORTEST_POLL, LONGEST_POLL),
                Activity::Busy | Activity::Dozing => SHORTEST_POLL,
            };
            process = driver.pause(process, pause);
        }
    }));
    host::fatal("the device has crashed");
}

impl Core {
    fn round(&mut self, process: &mut Process, gpu: usize) -> Activity {
        let activity = self.run_queues(process, gpu);
        let mut is_reset = false;
        for interrupt in mem::take(&mut self.interrupts) {
            match interrupt {
                Interrupt::Wave { m0, is_privileged } => {
                    process.wave_interrupt(gpu, m0, is_privileged)
                }
                Interrupt::BadPacket {
                    doorbell_id,
                    exception,
                } => {
                    process.queue_exception(gpu, doorbell_id, exception);
                }
                Interrupt::PageFault(fault) => {
                    let (reported, _) = self.fault.get_or_insert((fault, 0));
                    if process.unknowns.reports_last_fault {
                        *reported = fault;
                    }
                }
                Interrupt::Hang => is_reset = true,
                Interrupt::Dispatch => _ = self.first_dispatch.get_or_insert_with(Instant::now),
            }
        }
        let is_due = |delay: Option<u64>| {
            let timer = self.first_dispatch.zip(delay.map(Duration::from_millis));
            timer.is_some_and(|(since, delay)| since.elapsed() >= delay)
                && !process.devices[gpu].is_evicted
        };
        let faults = &process.machine.faults;
        if is_due(faults.ecc_error) {
            process.reset(gpu, ResetCause::Ecc);
        } else if is_reset || is_due(faults.foreign_reset) {
            process.reset(gpu, ResetCause::Hang);
        }
        match self.fault.take() {
            Some((fault, rounds)) if rounds < FAULT_LATENCY && activity == Activity::Busy => {
                self.fault = Some((fault, rounds + 1));
            }
            Some((fault, _)) => process.page_fault(gpu, fault),
            None => {}
        }
        activity
    }

    fn run_queues(&mut self, process: &mut Process, gpu: usize) -> Activity {
        if mem::take(&mut process.devices[gpu].has_lost_vmid) {
            self.shader.iter_mut().for_each(Shader::invalidate_code);
        }
        let controls = process.controls();
        let device = &process.devices[gpu];
        device.memory.begin_round(process.xnack);
        let trap_setup = TrapSetup {
            handler: device.trap_handler.code,
            memory: device.trap_handler.memory,
            debug: controls.is_some(),
            traps_off: controls.is_none() && device.gpu.model.traps_need_session(),
            precise_memory: controls.is_some_and(|controls| controls.flags & PRECISE_MEMORY != 0),
            xnack: process.xnack,
            is_first_level: !device.has_cwsr,
        };
        let mut activity = Activity::Idle;
        for queue in process
            .queues
            .values_mut()
            .filter(|queue| queue.gpu == gpu && queue.is_active)
        {
            let doorbell = queue.take_doorbell(device);
            let mut bus = Bus {
                machine: process.machine,
                unknowns: &process.unknowns,
                gpu: &device.gpu,
                memory: &device.memory,
                events: &process.events,
                runtime: &process.runtime,
                queue: &queue.properties,
                doorbell_id: queue.doorbell_id,
                trap_setup,
                controls,
                interrupts: &mut self.interrupts,
            };
            let turn = match &mut queue.engine {
                Engine::Aql(engine) => engine.turn(&mut bus, &mut self.shader, doorbell),
                Engine::Sdma(engine) => engine.turn(&mut bus, doorbell),
            };
            activity = activity.max(turn);
        }
        activity
    }
}
