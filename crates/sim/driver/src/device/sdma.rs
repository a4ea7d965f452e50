//! The copy engine (packet layouts: ROCr's sdma_registers.h).

use rocr_sim_machine::Generation;

use super::bus::Bus;
use super::{Activity, truth};
use crate::address_space::{Access, AddressSpace};
use crate::host;

const NOP: u32 = 0;
const COPY: u32 = 1;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const ATOMIC: u32 = 10;
const FILL: u32 = 11;
const TIMESTAMP: u32 = 13;
const CACHE_CONTROL: u32 = 17;

const COPY_LINEAR: u32 = 0;
const COPY_RECTANGLE: u32 = 4;
const ATOMIC_ADD_64: u32 = 47;

const CHUNK: usize = 1 << 16;

#[derive(Default)]
pub struct SdmaEngine {
    /// In bytes, without wrapping.
    read: u64,
    write: u64,
    has_faulted: bool,
}

impl SdmaEngine {
    pub fn turn(&mut self, bus: &mut Bus, doorbell: Option<u64>) -> Activity {
        self.write = doorbell.unwrap_or(self.write);
        let start = self.read;
        if !self.has_faulted
            && let Err(fault) = self.drain(bus)
        {
            self.has_faulted = true;
            truth::of_engine(bus, "copy_engine", fault);
            bus.report(fault);
        }
        if self.read == start {
            Activity::Idle
        } else {
            Activity::Busy
        }
    }

    fn drain(&mut self, bus: &Bus) -> Access {
        while self.read < self.write {
            let mut packet = [0; 13];
            for (word, offset) in packet.iter_mut().zip((self.read..self.write).step_by(4)) {
                *word = bus
                    .memory
                    .load(bus.queue.ring + offset % u64::from(bus.queue.ring_size))?;
            }
            let Some(words) = execute(bus, &packet)? else {
                break;
            };
            self.read += 4 * u64::from(words);
            bus.memory.store(bus.queue.read_pointer, self.read)?;
        }
        Ok(())
    }
}

fn address(packet: &[u32], at: usize) -> u64 {
    u64::from(packet[at]) | u64::from(packet[at + 1]) << 32
}

/// Returns the packet's length in words, or nothing if it has to wait.
fn execute(bus: &Bus, packet: &[u32; 13]) -> Access<Option<u32>> {
    let (memory, header) = (bus.memory, packet[0]);
    let byte_count = |word: u32| (word & 0x3fff_ffff) as usize + 1;
    let words = match (header & 0xff, header >> 8 & 0xff) {
        (NOP, _) => 1 + (header >> 16 & 0x3fff),
        (COPY, COPY_LINEAR)
            if bus.machine.faults.stuck_copy == Some(byte_count(packet[1]) as u64) =>
        {
            return Ok(None);
        }
        (COPY, COPY_LINEAR) => {
            copy(
                memory,
                address(packet, 3),
                address(packet, 5),
                byte_count(packet[1]),
            )?;
            7
        }
        (COPY, COPY_RECTANGLE) => {
            copy_rectangle(
                memory,
                packet,
                bus.gpu.model.generation == Generation::Gfx12,
            )?;
            13
        }
        (FENCE, _) => {
            memory.store(address(packet, 1), packet[3])?;
            4
        }
        (TRAP, _) => {
            bus.events.interrupt(packet[1] & 0x0fff_ffff);
            2
        }
        (POLL, _) => {
            // The register form only flushes the host data path.
            let polls_memory = header >> 31 != 0;
            if polls_memory
                && !compare(
                    header >> 28 & 7,
                    memory.load::<u32>(address(packet, 1))? & packet[4],
                    packet[3],
                )
            {
                return Ok(None);
            }
            6
        }
        (ATOMIC, _) if header >> 25 == ATOMIC_ADD_64 => {
            memory.update(address(packet, 1), 8, |old| {
                old.wrapping_add(address(packet, 3))
            })?;
            8
        }
        (FILL, _) => {
            // The count is that of the last word's offset, whatever its low bits say.
            let pattern = packet[3]
                .to_le_bytes()
                .repeat(byte_count(packet[4]).div_ceil(4));
            memory.write(address(packet, 1), &pattern)?;
            5
        }
        (TIMESTAMP, _) => {
            memory.store(address(packet, 1), super::clock())?;
            3
        }
        (CACHE_CONTROL, _) => 5,
        _ => host::fatal(format!("the SDMA packet {header:#010x} is not simulated")),
    };
    Ok(Some(words))
}

fn compare(function: u32, value: u32, reference: u32) -> bool {
    match function {
        1 => value < reference,
        2 => value <= reference,
        3 => value == reference,
        4 => value != reference,
        5 => value >= reference,
        6 => value > reference,
        _ => true,
    }
}

fn copy(memory: &AddressSpace, source: u64, destination: u64, size: usize) -> Access {
    let mut buffer = vec![0; size.min(CHUNK)];
    for offset in (0..size).step_by(CHUNK) {
        let chunk = &mut buffer[..CHUNK.min(size - offset)];
        memory.read(source.wrapping_add(offset as u64), chunk)?;
        memory.write(destination.wrapping_add(offset as u64), chunk)?;
    }
    Ok(())
}

fn copy_rectangle(memory: &AddressSpace, packet: &[u32; 13], is_gfx12: bool) -> Access {
    let (depth_mask, pitch_shift) = if is_gfx12 { (0x3fff, 16) } else { (0x7ff, 13) };
    let element = 1 << (packet[0] >> 29);
    let row = |at: usize, y: u32, z: u32| {
        let (x, y) = (packet[at + 2] & 0xffff, (packet[at + 2] >> 16) + y);
        let z = (packet[at + 3] & depth_mask) + z;
        let (pitch, slice) = (
            u64::from(packet[at + 3] >> pitch_shift) + 1,
            u64::from(packet[at + 4]) + 1,
        );
        address(packet, at) + (u64::from(x) + u64::from(y) * pitch + u64::from(z) * slice) * element
    };
    let row_bytes = (u64::from(packet[11] & 0xffff) + 1) * element;
    for z in 0..=packet[12] & depth_mask {
        for y in 0..=packet[11] >> 16 {
            copy(memory, row(1, y, z), row(6, y, z), row_bytes as usize)?;
        }
    }
    Ok(())
}
