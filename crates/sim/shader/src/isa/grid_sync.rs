//! Global wave sync: the barriers across a grid that `grid.sync()` uses before gfx942 and gfx11.

use super::{Class, Semantics};
use crate::decode::Syntax;
use crate::shader::Stop;
use crate::unit::{Event, Unit, lanes_of};

/// One of a GPU's 64 resources, as a barrier.
#[derive(Clone, Copy, Default)]
pub(crate) struct GridBarrier {
    /// How many more waves must wait before one opens it.
    missing: u32,
    openings: u32,
}

pub(super) fn look_up(syntax: &Syntax) -> Option<(Class, Semantics)> {
    let is_init = match syntax.mnemonic.as_str() {
        "ds_gws_init" => true,
        "ds_gws_barrier" => false,
        _ => return None,
    };
    let (data, offset) = (
        syntax.operand(0)?,
        syntax.number("offset").unwrap_or(0) as usize,
    );
    let execute = move |unit: &mut Unit| {
        let Some(lane) = lanes_of(unit.wave.active()).next() else {
            return;
        };
        let count = unit.lanes(&data)[lane];
        let barrier = &mut unit.grid_barriers[((unit.wave.m0() >> 16) as usize + offset) % 64];
        let waiting = &mut unit.wave.hardware.awaited_opening;
        match *waiting {
            _ if is_init => barrier.missing = count,
            Some(opening) => *waiting = Some(opening).filter(|&it| it == barrier.openings),
            None if barrier.missing == 0 => {
                (barrier.missing, barrier.openings) = (count, barrier.openings.wrapping_add(1));
            }
            None => (barrier.missing, *waiting) = (barrier.missing - 1, Some(barrier.openings)),
        }
        // A waiting wave executes the instruction again in each turn.
        if waiting.is_some() {
            (unit.wave.pc, unit.event) = (unit.pc, Some(Event::Stop(Stop::Sleeping)));
        }
    };
    Some((Class::Yield, Box::new(execute)))
}
