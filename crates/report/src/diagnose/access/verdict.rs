//! Holding the accesses of one trace against the fault.

use std::rc::Rc;

use rocr_debug_emulate::instruction::{Access, Addressing, Flow, MemoryOp, Reg};
use rocr_debug_emulate::memory::Space;
use rocr_debug_emulate::trace::{AccessRecord, Trace};
use rocr_debug_emulate::value::lanes_of;

use crate::diagnose::buffers::Buffers;
use crate::diagnose::emulated_wave::EmulatedWave;
use crate::diagnose::way::Way;
use crate::process_memory::PAGE_SIZE;

/// What the driver or the runtime said of a fault.
pub struct Fault<'b> {
    /// None for an aperture violation, which comes with no address.
    pub page: Option<u64>,
    /// Whether the page can be read, so that only a write can have faulted.
    pub writes_only: bool,
    /// Whether the page was unmapped while the kernel ran, so that early accesses were sound.
    pub recent_only: bool,
    pub buffers: &'b Buffers<'b>,
}

/// An access that went wrong.
#[derive(Clone, Debug)]
pub struct BadAccess {
    pub pc: u64,
    /// The guilty lanes. The first of them is the one described.
    pub lanes: u64,
    /// Its address in virtual memory, or else its flat address.
    pub address: u64,
    pub space: Space,
    /// The flat address, and the lane that has it. For a spill that may be an idle one.
    pub flat: u64,
    pub address_lane: usize,
    /// The way to the stop on which it was found; none if a replay found it.
    pub way: Option<Rc<Way>>,
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    /// Whether it rests on memory still holding what the wave read from it.
    pub reread: bool,
}

impl BadAccess {
    pub fn lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.pc, self.lane(), self.address) == (other.pc, other.lane(), other.address)
    }
}

/// What one wave's accesses have to do with the fault.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// The first access that is the fault's.
    pub hit: Option<BadAccess>,
    /// Failing that, an unfinished access to some other address that no buffer holds.
    pub stray: Option<BadAccess>,
    /// Unfinished accesses, before the hit if there is one, that may have been the fault's.
    pub doubts: Vec<u64>,
    /// Whether the trace went back to the launch, so that no access was left out.
    pub complete: bool,
}

impl Verdict {
    /// Whether the wave is proved to have made no bad access.
    pub fn is_clean(&self) -> bool {
        self.complete && self.hit.is_none() && self.stray.is_none() && self.doubts.is_empty()
    }
}

/// GPU addresses have 48 bits, sign-extended; between the two halves is a hole.
fn is_canonical(address: u64) -> bool {
    matches!(address as i64 >> 47, 0 | -1)
}

/// Only an atomic needs alignment (the ISA manuals, "Alignment").
pub fn is_misaligned(op: &MemoryOp, address: u64) -> bool {
    op.access == Access::Atomic && !address.is_multiple_of(op.size.into())
}

fn space_of(access: &AccessRecord, address: u64) -> Space {
    match access.op.addressing {
        Addressing::Global | Addressing::Scalar => Space::Global(address),
        // The aperture is chosen before the instruction's offset is added (llvm-project 153001).
        Addressing::Flat
            if matches!(
                Space::of(address.wrapping_add_signed(-access.op.offset)),
                Space::Global(_)
            ) =>
        {
            Space::Global(address)
        }
        _ => Space::of(address),
    }
}

/// Those of some guilty lanes that have more wrong with them than a base register outside the
/// aperture of shared memory or the stack; or all, if none has.
fn worst_lanes(emulated: &EmulatedWave, access: &AccessRecord, lanes: u64) -> u64 {
    let is_inside = |&lane: &usize| {
        let flat = access.addresses.values[lane];
        match Space::of(flat) {
            meant
                if access.op.addressing != Addressing::Flat || meant == space_of(access, flat) =>
            {
                false
            }
            Space::Shared(offset) => emulated
                .packet
                .is_some_and(|it| offset < it.group_segment_size),
            Space::Private(offset) => emulated
                .stack_size()
                .is_some_and(|size| u64::from(offset) < size),
            Space::Global(_) => false,
        }
    };
    let outside = lanes_of(lanes)
        .filter(is_inside)
        .fold(lanes, |lanes, lane| lanes & !(1 << lane));
    if outside == 0 { lanes } else { outside }
}

impl Fault<'_> {
    /// The lanes whose address explains the fault, active or not.
    pub fn lanes_hit(&self, emulated: &EmulatedWave, access: &AccessRecord) -> u64 {
        if access.op.addressing == Addressing::Shared
            || self.writes_only && access.op.access == Access::Read
        {
            return 0;
        }
        let size = u64::from(access.op.size);
        let explains =
            |lane: usize| match (self.page, space_of(access, access.addresses.values[lane])) {
                (Some(page), Space::Global(address)) => {
                    let touches = |byte: u64| (byte ^ page) << 16 >> 16 < PAGE_SIZE;
                    is_canonical(address)
                        && (touches(address) || touches(address.wrapping_add(size - 1)))
                }
                (Some(page), Space::Private(offset)) => {
                    (0..access.op.size).step_by(4).any(|word| {
                        let address = emulated
                            .wave
                            .private_address(lane as u32, offset.wrapping_add(word));
                        address.is_some_and(|address| address / PAGE_SIZE == page / PAGE_SIZE)
                    })
                }
                (Some(_), Space::Shared(_)) => false,
                (None, Space::Global(address)) => {
                    !is_canonical(address) || is_misaligned(access.op, address)
                }
                (None, Space::Private(offset)) => emulated
                    .stack_size()
                    .is_some_and(|size| u64::from(offset) >= size),
                (None, Space::Shared(offset)) => emulated
                    .packet
                    .is_some_and(|packet| offset >= packet.group_segment_size),
            };
        lanes_of(access.addresses.known)
            .filter(|&lane| explains(lane))
            .fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// The active lanes whose address is mapped nowhere, as far as the ledger and the host know.
    fn lanes_astray(&self, emulated: &EmulatedWave, access: &AccessRecord) -> u64 {
        let mut last = None;
        let mut is_astray = |lane: usize| match space_of(access, access.addresses.values[lane]) {
            Space::Global(address) => match last {
                Some((page, astray)) if page == address / PAGE_SIZE => astray,
                _ => {
                    last.insert((
                        address / PAGE_SIZE,
                        self.buffers.is_unmapped(address, emulated.wave.gpu),
                    ))
                    .1
                }
            },
            Space::Private(_) | Space::Shared(_) => false,
        };
        lanes_of(access.exec.ones & access.addresses.known)
            .filter(|&lane| is_astray(lane))
            .fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// `callers` are the return addresses before the trace's first step, innermost first.
    pub fn judge(&self, emulated: &EmulatedWave, trace: &Trace, callers: &[u64]) -> Verdict {
        // The wave may have stopped just past the wait that its access never satisfied.
        let in_flight = trace.in_flight(trace.steps().len().saturating_sub(1));
        let describe = |access: &AccessRecord, lanes: u64| {
            let lanes = worst_lanes(emulated, access, lanes);
            let lane = lanes.trailing_zeros() as usize;
            let flat = access.addresses.values[lane];
            let space = space_of(access, flat);
            let address = match space {
                Space::Private(offset) => emulated
                    .wave
                    .private_address(lane as u32, offset)
                    .unwrap_or(flat),
                _ => flat,
            };
            BadAccess {
                pc: access.pc,
                lanes: trace.threads_behind(access, lanes),
                address,
                space,
                address_lane: lane,
                flat,
                way: None,
                callers: callers_at(trace, access.step, callers),
                reread: trace.rereads(),
            }
        };
        let mut verdict = Verdict::default();
        for access in trace
            .accesses()
            .filter(|access| in_flight[access.step] || !self.recent_only)
        {
            let lanes = self.lanes_hit(emulated, &access);
            if lanes & access.exec.ones != 0 {
                verdict.hit = Some(describe(&access, lanes & access.exec.ones));
                break;
            }
            if !in_flight[access.step] || access.is_local {
                continue;
            }
            let innocent = self.writes_only && access.op.access == Access::Read;
            let unknown = access.unknown_lanes() & emulated.program.dialect.all_lanes();
            if (lanes & !access.exec.zeros != 0 || unknown != 0)
                && !innocent
                && !verdict.doubts.contains(&access.pc)
            {
                verdict.doubts.push(access.pc);
            }
            if verdict.stray.is_none() {
                let lanes = self.lanes_astray(emulated, &access);
                verdict.stray = (lanes != 0).then(|| describe(&access, lanes));
            }
        }
        verdict
    }
}

/// The return addresses at one step, given those before the first.
fn callers_at(trace: &Trace, step: usize, at_start: &[u64]) -> Vec<u64> {
    let mut outermost_first: Vec<u64> = at_start.iter().rev().copied().collect();
    for pair in trace.steps()[..=step].windows(2) {
        let (instruction, next) = (&pair[0].instruction, pair[1].instruction.address);
        match instruction.flow {
            Flow::Call(_) => outermost_first.push(instruction.next),
            Flow::Jump(pair)
                if pair == Reg::RETURN_ADDRESS || outermost_first.last() == Some(&next) =>
            {
                outermost_first.pop();
            }
            _ => {}
        }
    }
    outermost_first.reverse();
    outermost_first
}
