//! Random instructions on variables, held against the emulator's functions on numbers.

use rocr_debug_emulate::instruction::{Dialect, Instruction, Place, Reg, Source};

use super::{Algebra, Condition, Form};
use crate::formula::Formula;
use crate::search::{Answer, Searcher};
use crate::span::{Int, Span};

/// `A`, `B` and `C` are words, `K` is a constant, `N` a small one, and `P` a pair.
#[rustfmt::skip]
const INSTRUCTIONS: &[&str] = &[
    "v_add_u32 v8, A, B", "v_sub_u32 v8, A, K", "v_subrev_u32 v8, A, B", "v_sub_u32 v8, A, B clamp",
    "v_add_co_u32 v8, vcc, A, B", "v_sub_co_u32 v8, vcc, A, B", "v_subrev_co_u32 v8, vcc, K, B",
    "v_mul_lo_u32 v8, A, K", "v_mul_lo_u32 v8, A, B", "v_mul_hi_u32 v8, A, K", "v_mul_hi_u32 v8, A, K",
    "v_mul_hi_i32 v8, A, K", "v_mul_u32_u24 v8, K, B", "v_mad_i32_i24 v8, A, K, C", "v_mul_hi_u32_u24 v8, A, K",
    "v_mad_u64_u32 v[8:9], vcc, A, K, P", "v_mad_i64_i32 v[8:9], vcc, A, B, P", "v_lshl_add_u64 v[8:9], P, 3, P",
    "v_lshlrev_b32 v8, N, B", "v_lshrrev_b32 v8, N, B", "v_lshrrev_b32 v8, N, B", "v_ashrrev_i32 v8, N, B",
    "v_lshlrev_b64 v[8:9], N, P", "v_lshrrev_b64 v[8:9], N, P", "v_ashrrev_i64 v[8:9], N, P",
    "v_lshl_add_u32 v8, A, N, C", "v_add_lshl_u32 v8, A, B, N", "v_lshl_or_b32 v8, A, N, C", "v_alignbit_b32 v8, A, B, N",
    "v_and_b32 v8, K, B", "v_and_b32 v8, A, B", "v_or_b32 v8, K, B", "v_or_b32 v8, A, B", "v_xor_b32 v8, A, B",
    "v_xor_b32 v8, K, B", "v_not_b32 v8, A", "v_xnor_b32 v8, A, B", "v_and_or_b32 v8, A, K, C", "v_or3_b32 v8, A, B, C",
    "v_xad_u32 v8, A, B, C", "v_bfe_u32 v8, A, N, N", "v_bfe_i32 v8, A, N, N", "v_min_i32 v8, A, B", "v_max_u32 v8, K, B",
    "v_min3_u32 v8, A, B, C", "v_med3_i32 v8, A, B, C", "v_add_u16 v8, A, B", "v_sub_u16 v8, A, K", "v_mul_lo_u16 v8, A, K",
    "v_lshrrev_b16 v8, N, B", "v_lshlrev_b16 v8, N, B", "v_ashrrev_i16 v8, N, B",
    "s_abs_i32 s8, A", "s_lshl2_add_u32 s8, A, B", "s_bfe_u32 s8, A, 0x50003", "s_andn2_b32 s8, A, B", "s_mul_i32 s8, A, K",
];

fn constant(random: &mut fastrand::Rng) -> u32 {
    let divisor = random.u64(2..300);
    match random.u8(..7) {
        0 => random.u32(..),
        1 => random.i32(-9..300) as u32,
        2 => (u32::MAX >> random.u32(..32)) << random.u32(..8),
        3 => 1 << random.u32(..32),
        4 => ((1 << 32) / divisor) as u32,
        5 => (1_u64 << (32 + (divisor - 1).ilog2())).div_ceil(divisor) as u32,
        _ => !(u32::MAX >> random.u32(20..32)),
    }
}

/// A register as a form, and its number at each of the points.
type Word = (Form, Vec<u64>);

struct Trial {
    algebra: Algebra,
    random: fastrand::Rng,
    variables: Vec<Word>,
    words: Vec<Word>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let (mut algebra, mut random) = (Algebra::new(), fastrand::Rng::with_seed(seed));
        let variables =
            [1, 1, 5, [63, 1000, 70_000, 50_000_000][random.usize(..4)]].map(|high: u64| {
                let values = [0, high]
                    .into_iter()
                    .chain((0..6).map(|_| random.u64(..=high)));
                (
                    algebra.variable(Span::new(0, high.into()), false),
                    values.collect(),
                )
            });
        Self {
            algebra,
            random,
            words: variables.to_vec(),
            variables: variables.into(),
        }
    }

    fn input(&mut self, registers: &[Word], source: Source) -> Word {
        let word = |register: Reg| registers[usize::from(register.0 - Reg::V0.0)].clone();
        match source {
            Source::Constant(value) => (Form::constant(value.into()), vec![value; 8]),
            Source::Place(Place::Word(register)) => word(register),
            Source::Place(Place::Pair(first)) => {
                let (low, high) = (word(first), word(first.plus(1)));
                let form = self.algebra.unsigned(low.0, 32);
                let values = low
                    .1
                    .iter()
                    .zip(&high.1)
                    .map(|(low, high)| low | high << 32);
                (
                    self.algebra.add_times(form, high.0, 1 << 32),
                    values.collect(),
                )
            }
            other => panic!("{other:?}"),
        }
    }

    fn step(&mut self) -> usize {
        let mut text = INSTRUCTIONS[self.random.usize(..INSTRUCTIONS.len())].to_owned();
        let (large, small) = (
            constant(&mut self.random).to_string(),
            self.random.u32(1..32).to_string(),
        );
        for (letter, operand) in [
            ("A", "v0"),
            ("B", "v1"),
            ("C", "v2"),
            ("P", "v[2:3]"),
            ("K", &large),
            ("N", &small),
        ] {
            text = text.replace(letter, operand);
        }
        let recent = self.words.len().saturating_sub(5)..self.words.len();
        let registers = [(); 4].map(|()| self.words[self.random.usize(recent.clone())].clone());
        let instruction = Instruction::lower(
            0,
            4,
            &text,
            Dialect {
                lanes: 64,
                rdna: false,
            },
        );
        let mut checked = 0;
        for (index, assign) in instruction.assigns.iter().enumerate() {
            let formula = Formula::of(&text, index, assign);
            assert!(index > 0 || formula != Formula::None, "{text}");
            if formula == Formula::None {
                continue;
            }
            let bits = if matches!(assign.to, Place::Pair(_)) {
                64
            } else {
                32
            };
            let inputs = assign.from.map(|it| self.input(&registers, it));
            let Some(form) =
                formula.apply(&mut self.algebra, inputs.each_ref().map(|it| it.0), bits)
            else {
                continue;
            };
            let result = |point: usize| {
                assign
                    .op
                    .apply(0, inputs.each_ref().map(|it| it.1[point]))
                    .unwrap()
            };
            for shift in (0..bits).step_by(32) {
                let half = self.algebra.quotient(form, 1 << shift);
                let word = (
                    self.algebra.congruent(half, 32),
                    (0..8).map(|it| result(it) >> shift & 0xffff_ffff).collect(),
                );
                self.compare(&word, &text);
                self.words.push(word);
                checked += 1;
            }
        }
        checked
    }

    /// The search must find that the word has its number at a point, and no other.
    fn compare(&mut self, (form, values): &Word, text: &str) {
        let (word, point) = (self.algebra.unsigned(*form, 32), self.random.usize(..8));
        let mut is_here = Condition::TRUE;
        for (variable, values) in &self.variables {
            let is_so = self
                .algebra
                .equal(*variable, Form::constant(values[point].into()));
            is_here = self.algebra.and(is_here, is_so);
        }
        let is_right = self
            .algebra
            .equal(word, Form::constant(Int::from(values[point])));
        let goals = [
            self.algebra.and(is_here, is_right),
            self.algebra.unless(is_here, is_right),
        ];
        let [right, wrong] = goals.map(|it| Searcher::new(usize::MAX).find(&mut self.algebra, it));
        let agrees = matches!(right, Answer::At(_)) && matches!(wrong, Answer::Never);
        assert!(
            agrees || self.algebra.is_spent,
            "{text}, with the seed {}",
            self.random.get_seed()
        );
    }
}

#[test]
fn forms_have_the_values_that_the_instructions_give() {
    let checked: usize = (0..3000)
        .map(|seed| {
            let mut trial = Trial::new(seed);
            let count: usize = (0..10).map(|_| trial.step()).sum();
            if trial.algebra.is_spent { 0 } else { count }
        })
        .sum();
    assert!(checked > 25_000, "{checked}");
}

#[test]
fn the_search_finds_the_least_thread_or_shows_that_there_is_none() {
    for seed in 0..400 {
        let (mut algebra, mut random) = (Algebra::new(), fastrand::Rng::with_seed(seed));
        let [block, thread] = [39, 24].map(|high| algebra.variable(Span::new(0, high), false));
        let (width, pitch, count) = (
            random.i128(2..40),
            random.i128(1..50),
            random.i128(..1100).rem_euclid(1100),
        );
        let (limit, index) = (random.i128(0..1500), algebra.add_times(thread, block, 25));
        let (row, column) = (
            algebra.quotient(index, width),
            algebra.remainder(index, width),
        );
        let offset = algebra.add_times(row, column, pitch);
        let (is_guarded, is_past) = (
            algebra.at_least(Form::constant(count), index),
            algebra.at_least(offset, Form::constant(limit)),
        );
        let (goal, mut searcher) = (algebra.and(is_guarded, is_past), Searcher::new(usize::MAX));
        let found = match searcher.find(&mut algebra, goal) {
            Answer::At(point) => searcher
                .least(&mut algebra, goal, index, point)
                .0
                .value(&algebra, index),
            Answer::Never => None,
            Answer::Open => panic!("seed {seed}"),
        };
        let first = (0..=count.min(999)).find(|it| it / width + it % width * pitch >= limit);
        assert_eq!(found, first, "seed {seed}");
        let facts = algebra.facts(is_guarded).unwrap();
        let span = algebra.span_under(offset, &facts);
        assert!(
            (0..=count.min(999))
                .all(|it| Span::only(it / width + it % width * pitch).is_within(span))
        );
    }
}
