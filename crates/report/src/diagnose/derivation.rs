//! How one thread computed the faulting address, and which tests let it get there.

use rocr_debug_emulate::expression::{Compared, Expression, Made, Number, Part};
use rocr_debug_emulate::instruction::{Flow, Reg};
use rocr_debug_emulate::memory::Memory;
use rocr_debug_emulate::trace::{AccessRecord, Slicer, Trace};

use super::access::Suspect;
use super::emulated_wave::EmulatedWave;
use super::first_use::FirstUse;
use super::retrace::{self, Retraced};
use super::{extrapolation, shared_values};

/// How many branches before an access are asked whether they bound it.
const MAX_BRANCHES: usize = 4;
/// How many of the wave's first accesses are asked whether they used the same pointer.
const MAX_EARLIEST: usize = 32;

pub struct Derivation {
    pub expression: Expression,
    pub address: Number,
    pub first_use: FirstUse,
    /// Where the trace is not whole, the same access early in its loop.
    pub early_turn: Option<Number>,
    /// The comparisons on the way to the access, the latest first.
    pub guards: Vec<Compared>,
    /// In a loop, the step of the same access in the turn before.
    pub previous_turn: Option<usize>,
    ids: Vec<Part>,
}

impl Derivation {
    pub fn of(suspect: &Suspect) -> Option<Self> {
        let (emulated, access) = (&suspect.emulated, suspect.access()?);
        let Retraced {
            trace,
            callers,
            step,
        } = retrace::access(emulated, access)?;
        let steps = &trace.steps()[..=step];
        let is_same = |step: &usize| steps[*step].instruction.address == access.pc;
        let lane = access.address_lane;
        let takes_part = |access: &AccessRecord| {
            let is_argument = access
                .addresses
                .get(lane)
                .is_none_or(|it| emulated.is_constant(it));
            access.exec.ones >> lane & 1 != 0 && !access.is_local && !is_argument
        };
        let is_whole = Some(steps[0].instruction.address) == emulated.entry();
        let earliest = (trace.accesses())
            .take_while(|it| is_whole && it.step <= step)
            .filter(takes_part)
            .take(MAX_EARLIEST);

        let mut expression = Expression::default();
        let (address, truths, earliest) =
            emulated.slice((&trace, &callers), lane, &mut expression, |slicer| {
                let address = slicer.address(step)?;
                let truths = truths(slicer, &trace, step);
                let earliest: Vec<_> = earliest.filter_map(|it| slicer.address(it.step)).collect();
                Some((address, truths, earliest))
            })?;
        expression.recover(address, access.flat, emulated);
        shared_values::follow(emulated, &mut expression, address);
        let early =
            (!is_whole).then(|| extrapolation::early_address(emulated, access, &mut expression));
        let ids = launch_ids(emulated, &expression);
        let guards = expression.deciding(&truths);
        Some(Self {
            first_use: FirstUse::of(emulated, &expression, address, &earliest, &ids)
                .unwrap_or_default(),
            early_turn: early.flatten(),
            previous_turn: (0..step).rfind(is_same),
            expression,
            address,
            guards,
            ids,
        })
    }

    /// Whether the address rests on the thread's ids, on an argument or on memory.
    pub fn is_indexed(&self) -> bool {
        let mut parts = self.expression.parts_of(self.address).into_iter();
        parts.any(|part| self.expression.load(part).is_some() || self.ids.contains(&part))
    }

    /// Whether a word is one of the thread's or the block's ids.
    pub fn is_id(&self, part: Part) -> bool {
        self.ids.contains(&part)
    }
}

/// The lane's bit of exec at a step, and what the last branches before it tested.
pub fn truths(slicer: &mut Slicer, trace: &Trace, step: usize) -> Vec<Part> {
    let is_branch = |step: &usize| {
        let flow = trace.steps()[*step].instruction.flow;
        matches!(
            flow,
            Flow::Branch {
                condition: Some(_),
                ..
            }
        )
    };
    let branches = (0..step).rev().filter(is_branch);
    let mut truths = vec![slicer.exec(step)];
    truths.extend(
        branches
            .filter_map(|step| slicer.test(step))
            .take(MAX_BRANCHES),
    );
    truths
}

/// The words that hold the thread's and the block's ids.
pub fn launch_ids(emulated: &EmulatedWave, expression: &Expression) -> Vec<Part> {
    let at_launch = emulated.at_launch();
    let is_id = |register: Reg| {
        emulated
            .block_id_register()
            .is_some_and(|first| register >= first)
            && !(Reg::EXEC..Reg::V0).contains(&register)
            && at_launch.iter().any(|it| it.0 == register)
    };
    (expression.parts())
        .filter(|&part| matches!(expression[part].made, Made::Launch(register) if is_id(register)))
        .collect()
}
