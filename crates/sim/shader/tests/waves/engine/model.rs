//! What the engine's reading of an instruction says of a wave's registers.

use rocr_debug_emulate::instruction::{Assign, Op, Place, Reg, Source};
use rocr_sim_shader::{Family, HardwareRegister, Wave};

/// The register that holds SCC, and its bit.
pub fn scc(wave: &Wave) -> (HardwareRegister, u32) {
    match wave.target.family {
        Family::Gfx12 => (HardwareRegister::StatePriv, 9),
        _ => (HardwareRegister::Status, 0),
    }
}

pub fn word(wave: &Wave, register: Reg, lane: usize) -> Option<u32> {
    let half = |pair: u64| Some((pair >> (32 * (register.0 & 1))) as u32);
    match Reg(register.0 & !1) {
        Reg::VCC => half(wave.vcc()),
        Reg::EXEC => half(wave.exec()),
        Reg::SCC => Some(wave.register(scc(wave).0) >> scc(wave).1 & 1),
        _ if register.is_vector() => {
            Some(wave.vgprs.get(usize::from(register.0 - Reg::V0.0))?[lane])
        }
        _ => wave.sgprs().get(usize::from(register.0)).copied(),
    }
}

fn place(wave: &Wave, place: Place, lane: usize) -> Option<u64> {
    let word = |register| word(wave, register, lane).map(u64::from);
    Some(match place {
        Place::Word(first) => word(first)?,
        Place::Pair(first) => word(first)? | word(first.plus(1))? << 32,
        Place::Mask(first) => word(first.plus(lane as u16 / 32))? >> (lane % 32) & 1,
    })
}

fn source(wave: &Wave, source: Source, lane: usize) -> Option<u64> {
    match source {
        Source::Place(from) => place(wave, from, lane),
        Source::Modified(from, modifier) => Some(modifier.apply(place(wave, from, lane)?)),
        Source::Constant(value) => Some(value),
        Source::Unknown => None,
    }
}

/// The engine's result in a lane that is written, if it has one.
fn result(assign: &Assign, before: &Wave, after: &Wave, lane: usize) -> Option<u64> {
    let wave = if let Op::NonZero = assign.op {
        after
    } else {
        before
    };
    let input = |number: usize, lane: usize| source(wave, assign.from[number], lane % wave.lanes);
    match assign.op {
        Op::ReadLane => input(0, input(1, 0)? as usize),
        Op::ReadFirstLane => input(0, wave.exec().trailing_zeros() as usize),
        Op::Gather => {
            let from = (input(1, lane)? + input(2, lane)?) as usize / 4 % wave.lanes;
            input(0, from).filter(|_| wave.exec() >> from & 1 != 0)
        }
        op => op.apply(lane, [input(0, lane)?, input(1, lane)?, input(2, lane)?]),
    }
}

/// Whether any result was there to compare, or else the first difference.
pub fn compare(assign: &Assign, before: &Wave, after: &Wave) -> Result<bool, String> {
    let (is_vector, width) = match assign.to {
        Place::Word(first) => (first.is_vector(), u32::MAX.into()),
        Place::Pair(first) => (first.is_vector(), u64::MAX),
        Place::Mask(_) => (true, u64::MAX),
    };
    let written = match assign.op {
        Op::UnknownEverywhere => return Ok(false),
        Op::WriteLane => match source(before, assign.from[1], 0) {
            Some(lane) => 1 << (lane as usize % before.lanes),
            None => return Ok(false),
        },
        _ if is_vector => before.exec(),
        _ => 1,
    };
    let mut compared = false;
    for lane in 0..if is_vector { before.lanes } else { 1 } {
        let is_written = written >> lane & 1 != 0;
        let expected = match assign.to {
            _ if is_written => result(assign, before, after, lane),
            Place::Mask(_) => Some(0),
            _ => place(before, assign.to, lane),
        };
        let (Some(expected), Some(actual)) = (expected, place(after, assign.to, lane)) else {
            continue;
        };
        let units = match assign.op {
            Op::Approximate(_, units) if is_written => units.into(),
            _ => 0,
        };
        if (expected & width).abs_diff(actual) > units {
            let inputs = assign.from.map(|from| source(before, from, lane));
            return Err(format!(
                "{:?} from {inputs:x?}: the engine has {:#x}, the simulator {actual:#x}",
                assign.to,
                expected & width
            ));
        }
        compared |= is_written;
    }
    Ok(compared)
}
