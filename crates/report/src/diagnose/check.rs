//! The comparison that led a thread to a trap.

mod wording;

use std::cell::Cell;

use rocr_debug_emulate::expression::{Compared, Expression, Number};
use rocr_debug_emulate::instruction::Comparison;
use rocr_debug_emulate::trace::Trace;

use super::budget::Budget;
use super::buffers::Buffers;
use super::derivation::{launch_ids, truths};
use super::emulated_wave::EmulatedWave;
use super::launch::{Launches, Packet};
use super::names::Names;
use super::replay::{Ending, Manner, Replay};
use super::shared_values;
use super::way::Way;
use super::why::{Item, Why};
use crate::model::{Cause, CauseKind, Input};
use wording::Outcome;

const MAX_STEPS: usize = 200_000;
const MAX_INPUTS: usize = 3;

/// None if the trap is unconditional, or the way to it cannot be told.
pub fn failed(
    emulated: &EmulatedWave,
    buffers: &Buffers,
    launches: &Launches,
    packet: Option<Packet>,
) -> Option<Cause> {
    let lane = (emulated.wave.exec != 0).then_some(emulated.wave.exec.trailing_zeros() as usize)?;
    let (trace, step, callers) = [Manner::REREADING, Manner::PATIENT]
        .into_iter()
        .find_map(|manner| replayed(emulated, lane, manner))
        .or_else(|| backtracked(emulated))?;
    let mut expression = Expression::default();
    let truths = emulated.slice((&trace, &callers), lane, &mut expression, |slicer| {
        truths(slicer, &trace, step)
    });
    expression.reread(emulated);
    let guard = *expression.deciding(&truths).first()?;
    (guard.sides.iter()).for_each(|&side| shared_values::follow(emulated, &mut expression, side));
    let why = Why {
        names: &Names::new(emulated, &expression, buffers),
        launches,
        packet,
    };
    describe(&why, guard)
}

/// The place in the user's code that a wave does not come back from: the trap, or else the call of
/// the function that reports a failed `assert`.
fn point_of_no_return(emulated: &EmulatedWave) -> u64 {
    let is_reporter = |pc: &u64| {
        let name = emulated.code.function_at(*pc).map(|it| it.name);
        name.is_some_and(|it| {
            it.starts_with("__assert") || it == "abort" || it.starts_with("abort(")
        })
    };
    let calls = emulated.callers().into_iter().map(|it| it.wrapping_sub(4));
    let mut sites = std::iter::once(emulated.wave.site()).chain(calls);
    sites
        .find(|pc| !is_reporter(pc))
        .unwrap_or(emulated.wave.site())
}

/// The wave's run, up to the step from which a lane could only go on to that place.
fn replayed<'m>(
    emulated: &'m EmulatedWave,
    lane: usize,
    manner: Manner,
) -> Option<(Trace<'m>, usize, Vec<u64>)> {
    let site = point_of_no_return(emulated);
    let doomed = emulated.program.body(site)?.leading_only_to(site);
    let arrival = Cell::new(None);
    let goal = &|trace: &mut Trace| {
        let step = trace.steps().len() - 1;
        let is_doomed = doomed.contains(&trace.steps()[step].instruction.address);
        arrival.set((is_doomed && trace.exec_at(step).ones >> lane & 1 != 0).then_some(step));
        arrival.get().is_some()
    };
    let replay = Replay {
        emulated,
        budget: &Budget::new(MAX_STEPS),
        manner,
        goal,
    };
    let (mut trace, ending) = replay.run()?;
    if arrival.get().is_none() && ending == Ending::AtStop {
        trace.execute(&emulated.program.at(emulated.wave.pc)?);
        arrival.set(Some(trace.steps().len() - 1));
    }
    Some((trace, arrival.get()?, Vec::new()))
}

/// The last steps of the wave, as far back as only one way fits its registers.
fn backtracked<'m>(emulated: &'m EmulatedWave) -> Option<(Trace<'m>, usize, Vec<u64>)> {
    if point_of_no_return(emulated) != emulated.wave.site() {
        return None;
    }
    let budget = Budget::new(MAX_STEPS);
    let way = Way::only_one(emulated, &budget)?;
    let mut trace = way.solve(emulated, &budget, true)?;
    trace.append(&emulated.program.at(emulated.wave.pc)?, None);
    Some((trace, way.len(), way.callers()))
}

fn describe(why: &Why, guard: Compared) -> Option<Cause> {
    let expression = why.names.expression;
    let ids = launch_ids(why.names.emulated, expression);
    // The value that was tested comes first: one from memory, else the thread's, else an argument.
    let weight = |side: Number| {
        let items = why.items(side);
        let has_id = expression
            .parts_of(side)
            .iter()
            .any(|part| ids.contains(part));
        (
            items.iter().any(|it| it.field.is_none()),
            has_id,
            !items.is_empty(),
        )
    };
    let (mut relation, [mut subject, mut bound]) = (guard.relation, guard.sides);
    if weight(subject) < weight(bound) {
        (relation, subject, bound) = (relation.mirrored(), bound, subject);
    }
    let values = [expression.value(subject)?, expression.value(bound)?];
    // `if (i < n)` guards a kernel's whole body, and checks nothing.
    let is_guard = matches!(weight(subject), (false, true, _))
        && relation.outcomes & Comparison::BELOW != 0
        && relation.outcomes & Comparison::ABOVE == 0
        && values[0] >> (relation.bits - 1) == 0;
    if is_guard || weight(subject) == (false, false, false) {
        return None;
    }
    let direct = |side: Number| {
        let is_it =
            |it: &Item| expression.original(side.low) == it.words.low && side.modifier.is_none();
        why.items(side).into_iter().find(is_it)
    };
    let (mut own, other) = (direct(subject), direct(bound).map(|it| why.describe(&it)));
    let outcome = Outcome {
        relation,
        values,
        is_literal: expression.is_constant(bound.low),
        is_unsigned: own.as_ref().is_some_and(|it| why.is_declared_unsigned(it)),
    };
    let mut remark = outcome.remark(other.as_ref());
    if let ([only], None, false) = (&why.items(subject)[..], &own, weight(subject).1)
        && let Some(range) = why
            .addend(subject, only)
            .and_then(|it| outcome.of_range(it))
    {
        (own, remark) = (Some(only.clone()), range);
    }
    let (own, value) = (own.map(|it| why.describe(&it)), outcome.value());
    let (evidence, inputs) = match own {
        Some(own) => {
            let evidence = format!("{} = {}, {remark}", own.name, own.value);
            let remark = Some(
                own.remark
                    .as_ref()
                    .map_or(remark.clone(), |it| format!("{remark}, and {it}")),
            );
            (
                evidence,
                [Input { remark, ..own }].into_iter().chain(other).collect(),
            )
        }
        None => {
            let items = [subject, bound]
                .into_iter()
                .flat_map(|side| why.items(side));
            let result = Number::new(guard.part, None);
            let passes = |it| Some(it) != expression.value(result);
            let items = items.filter(|it| why.mends(it, result, passes));
            let inputs = items.take(MAX_INPUTS).map(|it| why.describe(&it));
            (
                format!("the thread computed {value}, {remark}"),
                inputs.collect(),
            )
        }
    };
    Some(Cause {
        inputs,
        ..Cause::new(CauseKind::FailedCheck, evidence)
    })
}
