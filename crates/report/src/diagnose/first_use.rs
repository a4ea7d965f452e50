//! Where a pointer is used when nothing has gone wrong yet.

use rocr_debug_emulate::expression::{Base, Expression, Made, Number, Part};
use rocr_debug_emulate::instruction::Reg;
use rocr_debug_emulate::memory::Memory;

use super::emulated_wave::EmulatedWave;

/// The first address that is computed from a pointer.
#[derive(Default)]
pub struct FirstUse {
    /// The guilty thread's.
    pub own: Option<Number>,
    /// That of the launch's first thread.
    pub at_origin: Option<u64>,
    /// That of a thread whose ids are all 1.
    pub off_edge: Option<u64>,
    /// The first thread's, had the indices that it read been ordinary.
    pub home: Option<u64>,
}

impl FirstUse {
    /// That of the pointer of `address`, among the thread's `earliest` addresses.
    pub fn of(
        emulated: &EmulatedWave,
        expression: &Expression,
        address: Number,
        earliest: &[Number],
        ids: &[Part],
    ) -> Option<Self> {
        let bases = expression.bases(address).found;
        let own = *earliest
            .iter()
            .find(|it| expression.bases(**it).found == bases)?;
        let loaded = bases.iter().filter_map(|base| match base {
            Base::Loaded(words) => Some(*words),
            Base::Fixed(_) | Base::Held(_) => None,
        });
        let pointers: Vec<Number> = loaded.collect();
        let ordinary_index = |part: Part| {
            let (load, place) = expression.load(part)?;
            let is_pointer = pointers.iter().any(|it| it.parts().any(|it| it == part));
            // 1 is in bounds whether the array starts at 0 or at 1. A high word is 0.
            (!emulated.is_constant(place?) && !is_pointer)
                .then_some((part, u32::from(load.distance % 8 == 0)))
        };
        let with_ids = |value: u32| ids.iter().map(move |&part| (part, value));
        let supposing = |changes: Vec<_>| moved(expression, own, &pointers, &changes);
        // Before gfx90a each axis has a register, and from then on ten bits of one.
        let packed = if emulated.wave.isa.packs_thread_ids {
            1 | 1 << 10 | 1 << 20
        } else {
            1
        };
        let one = |(part, value)| {
            (
                part,
                if matches!(expression[part].made, Made::Launch(Reg::V0)) {
                    packed
                } else {
                    value
                },
            )
        };
        Some(Self {
            own: Some(own),
            at_origin: supposing(with_ids(0).collect()),
            off_edge: supposing(with_ids(1).map(one).collect()),
            home: supposing(
                with_ids(0)
                    .chain(expression.parts().filter_map(ordinary_index))
                    .collect(),
            ),
        })
    }
}

/// What an address would be after some changes, unless it would then come from another pointer.
fn moved(
    expression: &Expression,
    address: Number,
    pointers: &[Number],
    changes: &[(Part, u32)],
) -> Option<u64> {
    let moved = expression.value_if(address, changes)?;
    let has_effect = |pointer: &Number| {
        let other = (
            pointer.low,
            !expression[pointer.low].value.unwrap_or_default(),
        );
        expression.value_if(address, &[changes, &[other]].concat()) != Some(moved)
    };
    pointers.iter().all(has_effect).then_some(moved)
}
