//! A thread's ids, as variables or as constants.

use crate::algebra::{Algebra, Condition, Form, Substitution};
use crate::launch::Launch;
use crate::span::{Int, Span};

/// One thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// The block's index in the grid.
    pub block: [u32; 3],
    /// The thread's index in the block.
    pub thread: [u32; 3],
}

pub struct Ids {
    pub block: [Form; 3],
    pub thread: [Form; 3],
    /// The thread's number in its block. Not known where a ragged grid has blocks of other shapes.
    pub number: Option<Form>,
    /// Its number in the launch.
    pub order: Form,
    /// Whether the grid has such a thread.
    pub exists: Condition,
    /// The digits that are zero in a wave's first lane, if there are such.
    lane_digits: Option<Vec<Form>>,
}

impl Ids {
    /// A thread's index is a sum of bits as far as the block's size allows, which makes the shifts
    /// and masks of it sums too.
    pub fn of_any(algebra: &mut Algebra, launch: &Launch, lanes: u32) -> Self {
        let mut digits = Vec::new();
        for (axis, size) in launch.block.into_iter().enumerate() {
            let bits = size.trailing_zeros();
            digits.extend((0..bits).map(|bit| (axis, 1 << bit, 2)));
            digits.extend((size >> bits > 1).then_some((axis, 1 << bits, size >> bits)));
        }
        let mut counts = digits.iter().scan(1, |count, digit| {
            *count *= digit.2;
            Some(*count)
        });
        let in_wave = match launch.block.iter().product::<u32>() <= lanes {
            true => Some(digits.len()),
            false => counts
                .position(|count| count == lanes)
                .map(|place| place + 1),
        };
        let (mut thread, mut all) = ([Form::ZERO; 3], Vec::new());
        for (place, &(axis, weight, size)) in digits.iter().enumerate() {
            let digit = algebra.variable(
                Span::new(0, Int::from(size) - 1),
                in_wave.is_none_or(|it| place < it),
            );
            thread[axis] = algebra.add_times(thread[axis], digit, weight);
            all.push(digit);
        }
        let block = blocks(launch).map(|count| match count {
            1 => Form::ZERO,
            _ => algebra.variable(Span::new(0, Int::from(count) - 1), false),
        });
        Self::new(
            algebra,
            launch,
            block,
            thread,
            in_wave.map(|it| all[..it].to_vec()),
        )
    }

    pub fn of_one(algebra: &mut Algebra, launch: &Launch, position: Position) -> Self {
        let [block, thread] =
            [position.block, position.thread].map(|it| it.map(|it| Form::constant(it.into())));
        Self::new(algebra, launch, block, thread, None)
    }

    fn new(
        algebra: &mut Algebra,
        launch: &Launch,
        block: [Form; 3],
        thread: [Form; 3],
        lane_digits: Option<Vec<Form>>,
    ) -> Self {
        let mut flat = |ids: [Form; 3], sizes: [u32; 3]| {
            (0..3).rev().fold(Form::ZERO, |outer, axis| {
                algebra.add_times(ids[axis], outer, sizes[axis].into())
            })
        };
        let (number, block_number) = (flat(thread, launch.block), flat(block, blocks(launch)));
        let mut exists = Condition::TRUE;
        for axis in 0..3 {
            let global = algebra.add_times(thread[axis], block[axis], launch.block[axis].into());
            let is_inside =
                algebra.at_least(Form::constant(Int::from(launch.grid[axis]) - 1), global);
            exists = algebra.and(exists, is_inside);
        }
        let is_whole = |axis: usize| launch.grid[axis].is_multiple_of(launch.block[axis]);
        let keeps_shape =
            (0..2).all(|axis| is_whole(axis) || launch.block[axis + 1..].iter().all(|&it| it == 1));
        Self {
            block,
            thread,
            number: keeps_shape.then_some(number),
            order: algebra.add_times(
                number,
                block_number,
                launch.block.iter().product::<u32>().into(),
            ),
            exists,
            lane_digits: lane_digits.filter(|_| keeps_shape),
        }
    }

    /// What turns a thread's value into that of the first lane of its wave.
    pub fn to_first_lane(&self) -> Option<Substitution> {
        let digits = self.lane_digits.as_ref()?.iter();
        Some(Substitution::of(digits.map(|it| (it.node, Form::ZERO))))
    }
}

impl Position {
    /// The thread in the first lane of its wave.
    pub(crate) fn first_of_wave(self, launch: &Launch, lanes: u32) -> Self {
        let ([x, y, z], [width, height, _]) = (self.thread, launch.block);
        let first = (x + width * (y + height * z)) / lanes * lanes;
        Self {
            thread: [
                first % width,
                first / width % height,
                first / width / height,
            ],
            ..self
        }
    }
}

fn blocks(launch: &Launch) -> [u32; 3] {
    [0, 1, 2].map(|axis| launch.grid[axis].div_ceil(launch.block[axis]))
}
