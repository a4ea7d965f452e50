//! The packet processor of an AQL queue.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use rocr_sim_machine::{Generation, Gpu};
use rocr_sim_shader::{Kernel, Launch, Shader};

use super::bus::{Bus, Interrupt, signal};
use super::dispatch::{Dispatch, DispatchPacket, Preload, Scratch};
use super::image::is_runtime_kernel;
use super::occupancy::{Occupancy, Resources};
use super::save_area::SavedContext;
use super::{Activity, clock, target, truth};
use crate::abi::{CreateQueue, exception, structures};
use crate::address_space::{Access, AddressSpace};
use crate::process::Device;
use crate::session::RUNTIME_DISABLED;

const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;
const BARRIER_BIT: u32 = 1 << 8;
const PACKET_BYTES: u64 = 64;
const COMPLETION_SIGNAL: u64 = 56;

const PROFILING: u32 = 1 << 3;
const USE_SCRATCH_ONCE: u32 = 1 << 4;

/// Values for the queue's inactive signal (ROCr: AqlQueue::DynamicQueueEventsHandler).
const NEEDS_SCRATCH_WAVE64: u64 = 1;
const NEEDS_SCRATCH_WAVE32: u64 = 0x401;
const SCRATCH_USED: u64 = 512;

/// `amd_queue_t` starts this far below its read index.
const READ_INDEX_OFFSET: u64 = 128;
/// Threads ring a shared doorbell out of order, and a poll sees only the last value. So after this
/// long, the write index as it was at the ring counts too.
const DOORBELL_GRACE: Duration = Duration::from_millis(5);

structures! {
    QueueTail {
        read_index: u64, read_index_offset: u32, tmpring_size: u32, scratch_descriptor: [u32; 4],
        scratch_base: u64, scratch_bytes_per_xcc: u64, scratch_bytes_per_lane: u32,
        properties: u32, reserved: u64, inactive_signal: u64,
    }
    BarrierValue { header: u32, reserved: u32, signal: u64, value: i64, mask: i64, condition: u64 }
}

/// A malformed packet: its exception code, and its value on the old path.
#[derive(Clone, Copy)]
struct BadPacket(u32, u64);

impl BadPacket {
    const DIMENSIONS: Self = Self(16, 2);
    const LDS_SIZE: Self = Self(17, 4);
    const CODE: Self = Self(18, 8);
    const TYPE: Self = Self(20, 32);
    const GROUP_SIZE: Self = Self(21, 64);
    const REGISTERS: Self = Self(22, 128);
    const VENDOR_FORMAT: Self = Self(23, 256);
}

/// What becomes of the next packet.
enum Outcome {
    Wait,
    Done,
    Launch(Box<Dispatch>),
    Reject(BadPacket),
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    AwaitingScratch,
    ReturningScratch,
    /// For good, after a bad packet or a fault of the packet processor's own.
    Stopped,
}

/// A packet that has been taken up but not retired.
struct InFlight {
    completion_signal: u64,
    started: u64,
    dispatch: Option<Box<Dispatch>>,
}

pub struct AqlEngine {
    state: State,
    read_index: u64,
    /// The index after the last packet that the doorbell announced.
    announced: u64,
    written_at_ring: Option<(u64, Instant)>,
    in_flight: VecDeque<InFlight>,
    occupancy: Occupancy,
    /// By descriptor address.
    is_runtime_kernel: HashMap<u64, bool>,
    pub saved: SavedContext,
}

impl AqlEngine {
    pub fn new(gpu: &Gpu) -> Self {
        Self {
            state: State::Running,
            read_index: 0,
            announced: 0,
            written_at_ring: None,
            in_flight: VecDeque::new(),
            occupancy: Occupancy::new(gpu),
            is_runtime_kernel: HashMap::new(),
            saved: SavedContext::default(),
        }
    }

    pub fn has_waves(&self) -> bool {
        let mut running = self.in_flight.iter().flat_map(|it| &it.dispatch);
        running.any(|dispatch| !dispatch.groups.is_empty())
    }

    pub fn save(&mut self, device: &Device, queue: &CreateQueue) {
        if !device.has_cwsr {
            return;
        }
        self.saved = SavedContext::save(
            device,
            queue,
            &mut dispatches(&mut self.in_flight).collect::<Vec<_>>(),
        );
    }

    pub fn restore(&mut self, device: &Device) {
        self.saved.restore(device, dispatches(&mut self.in_flight));
    }

    pub fn turn(
        &mut self,
        bus: &mut Bus,
        shader: &mut Option<Shader>,
        doorbell: Option<u64>,
    ) -> Activity {
        let before = (self.read_index, self.in_flight.len(), self.state);
        if let Err(fault) = self.process_packets(bus, shader, doorbell) {
            self.state = State::Stopped;
            truth::of_engine(bus, "packet_processor", fault);
            bus.report(fault);
        }
        let has_moved = before != (self.read_index, self.in_flight.len(), self.state);
        let mut activity = if has_moved {
            Activity::Busy
        } else {
            Activity::Idle
        };
        for dispatch in dispatches(&mut self.in_flight) {
            let shader =
                shader.get_or_insert_with(|| Shader::new(target(bus.gpu), bus.unknowns.shader));
            dispatch.launch_groups(bus, &mut self.occupancy);
            activity = activity.max(dispatch.run(bus, shader, &mut self.occupancy));
            bus.interrupts
                .extend(dispatch.watched_since.map(|_| Interrupt::Dispatch));
            if let (Some(since), Some(limit)) =
                (dispatch.watched_since, bus.machine.faults.reset_after)
                && since.elapsed() >= Duration::from_millis(limit)
            {
                bus.interrupts.push(Interrupt::Hang);
            }
        }
        activity
    }

    fn process_packets(
        &mut self,
        bus: &mut Bus,
        shader: &mut Option<Shader>,
        doorbell: Option<u64>,
    ) -> Access {
        if let Some(last) = doorbell {
            self.announced = self.announced.max(last + 1);
            let since = self
                .written_at_ring
                .map_or_else(Instant::now, |(_, since)| since);
            self.written_at_ring = Some((bus.memory.load(bus.queue.write_pointer)?, since));
        }
        if let Some((written, _)) = self
            .written_at_ring
            .take_if(|(_, since)| since.elapsed() > DOORBELL_GRACE)
        {
            self.announced = self.announced.max(written);
        }
        self.state = match self.state {
            State::AwaitingScratch
                if bus
                    .memory
                    .load::<u64>(queue_tail(bus)?.inactive_signal + signal::VALUE)?
                    == 0 =>
            {
                State::Running
            }
            State::ReturningScratch if queue_tail(bus)?.properties & USE_SCRATCH_ONCE == 0 => {
                State::Running
            }
            state => state,
        };
        while self.state == State::Running && (self.retire(bus)? || self.take_up(bus, shader)?) {}
        Ok(())
    }

    /// Retires the oldest packet, if it is finished.
    fn retire(&mut self, bus: &Bus) -> Access<bool> {
        let is_finished = |packet: &mut InFlight| {
            packet
                .dispatch
                .as_ref()
                .is_none_or(|dispatch| dispatch.is_complete())
        };
        let Some(packet) = self.in_flight.pop_front_if(is_finished) else {
            return Ok(false);
        };
        let tail = queue_tail(bus)?;
        bus.memory
            .store(packet_address(bus, self.read_index), u16::from(INVALID))?;
        self.read_index += 1;
        bus.memory.store(bus.queue.read_pointer, self.read_index)?;
        if packet.dispatch.is_some() && tail.properties & USE_SCRATCH_ONCE != 0 {
            self.state = State::ReturningScratch;
            bus.change_signal(tail.inactive_signal, |_| SCRATCH_USED)?;
        }
        if packet.completion_signal != 0 {
            if tail.properties & PROFILING != 0 {
                bus.memory.store(
                    packet.completion_signal + signal::START_TIME,
                    packet.started,
                )?;
                bus.memory
                    .store(packet.completion_signal + signal::END_TIME, clock())?;
            }
            bus.change_signal(packet.completion_signal, |value| value.wrapping_sub(1))?;
        }
        Ok(true)
    }

    /// Takes up the next packet, if it can start.
    fn take_up(&mut self, bus: &mut Bus, shader: &mut Option<Shader>) -> Access<bool> {
        let index = self.read_index + self.in_flight.len() as u64;
        let last_dispatch = self
            .in_flight
            .back()
            .and_then(|packet| packet.dispatch.as_ref());
        let is_launching = last_dispatch.is_some_and(|dispatch| !dispatch.is_fully_launched());
        let is_ring_full = self.in_flight.len() as u64 * PACKET_BYTES >= bus.queue.ring_size.into();
        if index >= self.announced || is_launching || is_ring_full {
            return Ok(false);
        }
        let address = packet_address(bus, index);
        let header: u32 = bus.memory.load(address)?;
        if !self.in_flight.is_empty()
            && (header & BARRIER_BIT != 0 || queue_tail(bus)?.properties & USE_SCRATCH_ONCE != 0)
        {
            return Ok(false);
        }
        let done_if = |is_ready| {
            if is_ready {
                Outcome::Done
            } else {
                Outcome::Wait
            }
        };
        let outcome = match (header as u8, (header >> 16) as u8) {
            (INVALID, _) => Outcome::Wait,
            (DISPATCH, _) => self.prepare_dispatch(bus, index)?,
            (kind @ (BARRIER_AND | BARRIER_OR), _) => {
                done_if(is_barrier_open(bus.memory, address, kind == BARRIER_AND)?)
            }
            (VENDOR, VENDOR_BARRIER_VALUE) => done_if(is_value_reached(bus.memory, address)?),
            // The runtime sends PM4 only to invalidate caches, once it has loaded code.
            (VENDOR, VENDOR_PM4) => {
                shader.iter_mut().for_each(Shader::invalidate_code);
                Outcome::Done
            }
            (VENDOR, _) => Outcome::Reject(BadPacket::VENDOR_FORMAT),
            _ => Outcome::Reject(BadPacket::TYPE),
        };
        let dispatch = match outcome {
            Outcome::Wait => return Ok(false),
            Outcome::Done => None,
            Outcome::Launch(dispatch) => Some(dispatch),
            Outcome::Reject(_) if !self.in_flight.is_empty() => return Ok(false),
            Outcome::Reject(error) => return self.reject(bus, error).map(|()| false),
        };
        let completion_signal = bus.memory.load(address + COMPLETION_SIGNAL)?;
        self.in_flight.push_back(InFlight {
            completion_signal,
            started: clock(),
            dispatch,
        });
        Ok(true)
    }

    fn reject(&mut self, bus: &mut Bus, BadPacket(code, old_value): BadPacket) -> Access {
        self.state = State::Stopped;
        if bus.runtime.state == RUNTIME_DISABLED {
            return bus.change_signal(queue_tail(bus)?.inactive_signal, |_| old_value);
        }
        bus.interrupts.push(Interrupt::BadPacket {
            doorbell_id: bus.doorbell_id,
            exception: exception::bit(code),
        });
        Ok(())
    }

    fn prepare_dispatch(&mut self, bus: &Bus, index: u64) -> Access<Outcome> {
        let address = packet_address(bus, index);
        let packet: DispatchPacket = bus.memory.load(address)?;
        let work_items: u64 = packet
            .group_size
            .iter()
            .map(|&size| u64::from(size))
            .product();
        let checks = [
            (packet.setup & 3 == 0, BadPacket::DIMENSIONS),
            (
                packet.lds_size > bus.gpu.model.lds_bytes(),
                BadPacket::LDS_SIZE,
            ),
            (packet.kernel_object == 0, BadPacket::CODE),
            (!(1..=1024).contains(&work_items), BadPacket::GROUP_SIZE),
        ];
        if let Some(&(_, error)) = checks.iter().find(|(is_bad, _)| *is_bad) {
            return Ok(Outcome::Reject(error));
        }
        let mut kernel = Kernel::parse(
            target(bus.gpu),
            packet.kernel_object,
            &bus.memory.load(packet.kernel_object)?,
        );
        let waves = work_items.div_ceil(kernel.lanes as u64) as u32;
        if !Resources::of_unit(bus.gpu).covers(&Resources::of_workgroup(&kernel, waves, 0)) {
            return Ok(Outcome::Reject(BadPacket::REGISTERS));
        }
        let cares_whose = bus.machine.skip_kernels || bus.machine.faults.are_timed();
        let known = self.is_runtime_kernel.entry(packet.kernel_object);
        let is_programs = cares_whose
            && !*known.or_insert_with(|| is_runtime_kernel(bus.memory, packet.kernel_object));
        if is_programs && bus.machine.skip_kernels {
            return Ok(Outcome::Done);
        }

        let tail = queue_tail(bus)?;
        let scratch = tail.scratch(bus.gpu);
        if u64::from(packet.private_size) * kernel.lanes as u64 > scratch.bytes_per_wave.into() {
            // The runtime looks for the packet at the read index.
            if self.in_flight.is_empty() {
                self.state = State::AwaitingScratch;
                let request = if kernel.lanes == 32 {
                    NEEDS_SCRATCH_WAVE32
                } else {
                    NEEDS_SCRATCH_WAVE64
                };
                bus.change_signal(tail.inactive_signal, |_| request)?;
            }
            return Ok(Outcome::Wait);
        }
        let launch = Launch {
            packet: address,
            queue: bus.queue.read_pointer - READ_INDEX_OFFSET,
            kernarg: packet.kernarg,
            dispatch_id: index,
            private_size: packet.private_size,
            group_count: packet.group_count(),
            ..Launch::default()
        };
        Ok(Outcome::Launch(Box::new(Dispatch {
            preload: Preload::read(bus, &mut kernel, &packet)?,
            kernel,
            packet,
            scratch,
            launch,
            ring_index: ((address - bus.queue.ring) / PACKET_BYTES) as u32,
            watched_since: is_programs.then(Instant::now),
            groups_launched: 0,
            groups: Vec::new(),
        })))
    }
}

impl QueueTail {
    /// COMPUTE_TMPRING_SIZE counts the slots of an XCC, or from gfx11 on those of an engine.
    fn scratch(&self, gpu: &Gpu) -> Scratch {
        let (slots, size) = (self.tmpring_size & 0xfff, self.tmpring_size >> 12);
        let (slots_per_engine, bytes_per_wave) = if gpu.model.generation >= Generation::Gfx11 {
            (slots, size * 256)
        } else {
            (slots / gpu.shape.engines, size * 1024)
        };
        Scratch {
            descriptor: self.scratch_descriptor,
            base: self.scratch_base,
            // ROCr 7 no longer fills this in.
            bytes_per_xcc: match self.scratch_bytes_per_xcc {
                0 => u64::from(slots) * u64::from(bytes_per_wave),
                bytes => bytes,
            },
            bytes_per_wave,
            slots_per_engine,
        }
    }
}

fn dispatches(in_flight: &mut VecDeque<InFlight>) -> impl Iterator<Item = &mut Dispatch> {
    in_flight
        .iter_mut()
        .filter_map(|packet| packet.dispatch.as_deref_mut())
}

fn queue_tail(bus: &Bus) -> Access<QueueTail> {
    bus.memory.load(bus.queue.read_pointer)
}

fn packet_address(bus: &Bus, index: u64) -> u64 {
    bus.queue.ring + index.wrapping_mul(PACKET_BYTES) % u64::from(bus.queue.ring_size)
}

fn is_barrier_open(memory: &AddressSpace, packet: u64, needs_all: bool) -> Access<bool> {
    let signals: [u64; 5] = memory.load(packet + 8)?;
    for signal in signals.into_iter().filter(|&signal| signal != 0) {
        let has_dropped = memory.load::<u64>(signal.wrapping_add(signal::VALUE))? == 0;
        if has_dropped != needs_all {
            return Ok(has_dropped);
        }
    }
    Ok(needs_all || signals == [0; 5])
}

fn is_value_reached(memory: &AddressSpace, packet: u64) -> Access<bool> {
    let packet: BarrierValue = memory.load(packet)?;
    if packet.signal == 0 {
        return Ok(true);
    }
    let value = memory.load::<i64>(packet.signal.wrapping_add(signal::VALUE))? & packet.mask;
    // hsa_signal_condition_t.
    Ok(match packet.condition as u32 {
        0 => value == packet.value,
        1 => value != packet.value,
        2 => value < packet.value,
        _ => value >= packet.value,
    })
}
