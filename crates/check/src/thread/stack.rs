//! The thread's stack, as far as it is reached at fixed offsets.

use rocr_debug_emulate::instruction::{Access, MemoryOp};

use super::Thread;
use super::operations::Lanes;
use super::state::{Home, Location, Part, State};
use super::values::{CellId, Leaf};
use crate::algebra::{Condition, Form};
use crate::formula::Number;
use crate::span::{Int, Span};
use crate::unknown::{Doubt, Reason};

impl Thread<'_> {
    /// Makes an access in the threads for which `case` holds, and gives the words that it loads.
    pub(super) fn access_stack(
        &mut self,
        op: &MemoryOp,
        offset: Result<Form, Doubt>,
        case: Condition,
        state: &mut State,
        lanes: Lanes,
    ) -> Vec<CellId> {
        let (words, size) = (op.size.div_ceil(4), op.size.min(4));
        let fixed = offset
            .ok()
            .and_then(Form::value)
            .and_then(|it| u32::try_from(it).ok());
        let Some(first) =
            fixed.filter(|&it| op.plain && op.access != Access::Atomic && it < 1 << 30)
        else {
            // With its loops unrolled, the offset may be fixed.
            let doubt = match offset {
                Ok(_) if self.loops == Doubt::NONE => Reason::Instruction.into(),
                _ => offset.err().unwrap_or_default() | self.loops,
            };
            if op.access != Access::Read {
                let span = offset.map_or(Span::ALL, |it| self.values.algebra.span(it));
                let span = Span::new(span.low, span.high + Int::from(op.size) - 1);
                self.overwrite(state, span, doubt);
            }
            return vec![self.values.unknown(doubt); words as usize];
        };
        let homes = (0..words).map(|word| Home::Stack(first + 4 * word));
        if op.access == Access::Read {
            let loaded = homes.enumerate().map(|(word, home)| {
                let register = op.result.map(|it| Home::Register(it.0.plus(word as u16)));
                register
                    .into_iter()
                    .for_each(|it| state.replace_lanes(it, state.lanes(home)));
                self.extended(state.at(Location(home, Part::Own(size))), op, lanes.active)
            });
            return loaded.collect();
        }
        let is_written = self.values.algebra.and(lanes.exec, case);
        for ((home, register), offset) in homes.zip(op.stored()).zip((first..).step_by(4)) {
            let location = Location(home, Part::Own(size));
            let cell = self
                .values
                .choice(is_written, state.get(register), state.at(location));
            let bytes = Span::new(offset.into(), (offset + size - 1).into());
            self.overwrite(state, bytes, Reason::Instruction.into());
            state.put(location, cell);
            state.replace_lanes(home, state.lanes(Home::Register(register)));
        }
        Vec::new()
    }

    fn extended(&mut self, cell: CellId, op: &MemoryOp, care: Condition) -> CellId {
        if op.size >= 4 {
            return cell;
        }
        let stored = self.values.read(cell, care);
        let cases = self
            .values
            .each([&stored], care, |values, [leaf]| match leaf {
                Leaf::Number(form, _) => {
                    Leaf::number(Number(8 * op.size, op.signed).of(&mut values.algebra, form))
                }
                other => other,
            });
        self.values.store(&cases)
    }

    /// Forgets what some bytes held. No index of the program's reaches a spilt scalar.
    fn overwrite(&mut self, state: &mut State, bytes: Span, doubt: Doubt) {
        let bound = |offset: Int| Home::Stack(offset.clamp(0, u32::MAX.into()) as u32);
        let near = Location(bound(bytes.low - 3), Part::Own(0))
            ..=Location(bound(bytes.high), Part::Own(4));
        let unknown = self.values.unknown(doubt);
        for (location, cell) in state.others.range_mut(near) {
            if let Location(Home::Stack(offset), Part::Own(size)) = *location
                && Int::from(offset + size) > bytes.low
            {
                *cell = unknown;
            }
        }
    }
}
