//! One operation on one case of each operand.

use rocr_debug_emulate::instruction::{Assign, Comparison, Op, PRIVATE_APERTURE, Place, Source};

use super::{UNEQUAL, Work};
use crate::algebra::{AND, Algebra, Condition, Form, OR};
use crate::formula::{Formula, HIGH_HALF, Number};
use crate::span::{Int, Span};
use crate::thread::inputs::{bits_of, is_bit};
use crate::thread::values::{Leaf, Tag, Values};
use crate::unknown::{Doubt, Reason};

pub(super) fn operate(
    values: &mut Values,
    work: &Work,
    mut leaves: [Leaf; 3],
    is_refined: bool,
) -> Leaf {
    let Assign { op, from, to } = *work.assign;
    let algebra = &mut values.algebra;
    let compared = match op {
        Op::Compare(comparison) => {
            Number::compared(comparison.kind, comparison.bits).map(|it| (comparison, it))
        }
        _ => None,
    };
    if let (Formula::Half(_), [Leaf::Number(..), Leaf::Number(..), Leaf::Unknown(doubt)]) =
        (work.formula, leaves)
    {
        let high = algebra.unknown(HIGH_HALF, doubt);
        leaves[2] = Leaf::number(algebra.times(high, 1 << 16));
    }
    let site = Doubt::site(work.pc);
    let numbers = leaves.map(Leaf::as_number);
    let [Ok(a), Ok(b), Ok(c)] = numbers else {
        let is_stack = |it: &(Form, Tag)| it.0.value() == Some((PRIVATE_APERTURE >> 32).into());
        let own = match work.formula == Formula::None && compared.is_none() {
            true => site,
            false if numbers.iter().flatten().any(is_stack) => Doubt::STACK,
            false => {
                let tags = numbers
                    .iter()
                    .flatten()
                    .map(|it| it.1)
                    .filter(|&it| it != Tag::NONE);
                tags.fold(Doubt::NONE, |all, it| all | it.as_doubt())
            }
        };
        return Leaf::Unknown(
            numbers
                .iter()
                .filter_map(|it| it.err())
                .fold(own, |all, it| all | it),
        );
    };
    if (compared.is_some() || work.formula == Formula::Subtract) && a.1 != b.1 {
        values
            .related
            .extend(Some([a.1, b.1]).filter(|it| !it.contains(&Tag::NONE)));
    }
    let (forms, bits) = (
        [a.0, b.0, c.0],
        if matches!(to, Place::Pair(_)) { 64 } else { 32 },
    );
    let unsigned =
        |algebra: &mut Algebra| [0, 1, 2].map(|it| algebra.unsigned(forms[it], bits_of(from[it])));
    let form = if forms.iter().all(|it| it.value().is_some()) {
        match op.apply(0, unsigned(algebra).map(|it| it.offset as u64)) {
            Some(value) => Form::constant(value.into()),
            None => return Leaf::Unknown(Reason::Instruction.into()),
        }
    } else if let Some((comparison, number)) = compared {
        return Leaf::Mask(compare(algebra, comparison.outcomes, number, a.0, b.0));
    } else if let Some(form) = algebra.attempt(|it| {
        let form = work.formula.apply(it, forms, bits)?;
        Some(it.congruent(form, bits))
    }) {
        form
    } else if is_refined {
        let inputs = unsigned(algebra);
        algebra.function(op, inputs, if is_bit(Source::Place(to)) { 1 } else { bits })
    } else {
        return Leaf::Unknown(site);
    };
    match is_bit(Source::Place(to)) {
        true if compared.is_some() => Leaf::Mask((form != Form::ZERO).into()),
        true => Leaf::Carry(form),
        false => Leaf::Number(
            algebra.congruent(form, bits),
            tag(algebra, work.formula, [a, b, c]),
        ),
    }
}

/// An offset leaves a pointer one, and so does its alignment.
fn tag(algebra: &Algebra, formula: Formula, [a, b, c]: [(Form, Tag); 3]) -> Tag {
    let rest = b.1.0.wrapping_add(c.1.0);
    let is_small = |form: Form| algebra.span(form).is_within(Span::new(-(1 << 16), 1 << 16));
    let aligns = |form: Form| form.value().is_some_and(|it| it as u32 >> 16 == 0xffff);
    match formula {
        Formula::Add => Tag(a.1.0.wrapping_add(rest)),
        Formula::Subtract => Tag(a.1.0.wrapping_sub(rest)),
        Formula::Bitwise(OR) if is_small(a.0) || is_small(b.0) => Tag(a.1.0 ^ b.1.0),
        Formula::Bitwise(AND) if aligns(a.0) || aligns(b.0) => Tag(a.1.0 ^ b.1.0),
        Formula::Multiply
        | Formula::MultiplyOf(_)
        | Formula::ShiftLeft(_)
        | Formula::ShiftBy(_)
        | Formula::XorThenAdd => c.1,
        _ => Tag::NONE,
    }
}

fn compare(algebra: &mut Algebra, outcomes: u8, number: Number, a: Form, b: Form) -> Condition {
    let outcomes = outcomes & (UNEQUAL | Comparison::EQUAL);
    let difference = if matches!(outcomes, Comparison::EQUAL | UNEQUAL) {
        let difference = algebra.subtract(a, b);
        let difference = algebra.congruent(difference, number.0);
        algebra.signed(difference, number.0)
    } else {
        let [a, b] = [a, b].map(|it| number.of(algebra, it));
        algebra.subtract(a, b)
    };
    let [below, equal, above] =
        [Comparison::BELOW, Comparison::EQUAL, Comparison::ABOVE].map(|it| outcomes & it != 0);
    let mut from =
        |threshold: Int, under: bool, over: Condition| match Condition::from(under) == over {
            true => over,
            false => {
                let test = algebra.at_least_zero(difference.plus(-threshold));
                algebra.choose(test, over, under.into())
            }
        };
    let not_below = from(1, equal, above.into());
    from(0, below, not_below)
}
