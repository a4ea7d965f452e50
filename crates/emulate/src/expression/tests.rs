//! Short programs, run from their launch or taken up in the middle, and what their slices say.

use super::{Base, Expression, Number};
use crate::definitions::Definitions;
use crate::instruction::{Comparison, Reg};
use crate::memory::{Memory, Space};
use crate::program::tests::program;
use crate::trace::{Slicer, StackAtStart, Surroundings, Trace};
use crate::value::{Bits, Value};

const ENTRY: u64 = 0x100;
/// The arguments, at s[0:1]: a pointer, a second one, and two ints.
const ARGUMENTS: u64 = 0x2000;
const POINTER: u64 = 0x7f00_0000_0000;
const WORDS: [u32; 6] = [0, 0x7f00, 0, 0x7e00, 70_000, 40_000];

struct Arguments;

impl Memory for Arguments {
    fn is_constant(&self, address: u64) -> bool {
        address.wrapping_sub(ARGUMENTS) < 24
    }

    fn read(&self, space: Space, _: u32, _: usize) -> Option<u64> {
        let index = space.flat().checked_sub(ARGUMENTS)? / 4;
        WORDS.get(index as usize).map(|&word| word.into())
    }
}

type Listing = &'static [(u64, &'static [&'static str])];

/// Slices lane 1 of a trace that runs from the `first`th instruction to the last.
fn sliced<T>(
    code: Listing,
    first: u64,
    cut: impl FnOnce(&mut Slicer, usize) -> T,
) -> (Expression, T) {
    let program = program(code);
    let scalar = |word: u64| Value::Scalar(Bits::exactly(word));
    let ids = Value::Vector {
        known: u64::MAX,
        words: (0..64).collect(),
    };
    let at_launch = [
        (Reg(0), scalar(ARGUMENTS)),
        (Reg(1), scalar(0)),
        (Reg::EXEC, scalar(0xffff_ffff)),
        (Reg::EXEC.plus(1), scalar(0xffff_ffff)),
        (Reg::V0, ids),
    ];
    let mut trace = match first {
        0 => Trace::at_launch(program.dialect, &Arguments, &at_launch),
        _ => Trace::new(program.dialect, &Arguments, StackAtStart::Unknown),
    };
    let mut pc = Some(ENTRY + 4 * first);
    while let Some(instruction) = pc.and_then(|pc| program.at(pc)) {
        pc = trace.execute(&instruction);
    }
    let last = trace.steps().len() - 1;
    trace.exec_at(last);
    let surroundings = Surroundings {
        code: &Definitions::new(&program, Some(ENTRY), &[]),
        at_launch: &at_launch,
        preloaded: &[],
    };
    let mut expression = Expression::default();
    let result = cut(
        &mut Slicer::new(&trace, &surroundings, 1, &mut expression),
        last,
    );
    expression.settle(&Arguments);
    (expression, result)
}

fn last_address(code: Listing, first: u64) -> (Expression, Number) {
    sliced(code, first, |slicer, last| slicer.address(last).unwrap())
}

fn pointers((expression, address): &(Expression, Number)) -> Vec<u64> {
    let value = |base| match base {
        Base::Loaded(words) => expression.value(words).unwrap(),
        Base::Fixed(value) | Base::Held(value) => value,
    };
    expression
        .bases(*address)
        .found
        .into_iter()
        .map(value)
        .collect()
}

const LOOP: Listing = &[(
    ENTRY,
    &[
        "s_load_dwordx4 s[4:7], s[0:1], 0x0",
        "s_mov_b32 s8, 3",
        "s_add_u32 s4, s4, 0x1000",
        "s_addc_u32 s5, s5, 0",
        "s_add_i32 s8, s8, -1",
        "s_cmp_eq_u32 s8, 0",
        "s_cbranch_scc0 65531",
        "global_load_dword v1, v0, s[4:5]",
    ],
)];

#[test]
fn a_pointer_that_a_loop_advances_is_found_with_the_trace_and_without() {
    let whole = last_address(LOOP, 0);
    assert_eq!(whole.0.value(whole.1), Some(POINTER + 0x3001));
    assert_eq!(pointers(&whole), [POINTER]);
    assert_eq!(pointers(&last_address(LOOP, 7)), [POINTER]);
}

#[test]
fn a_choice_of_pointers_has_one_base_if_the_way_is_known_and_else_both() {
    const CHOICE: Listing = &[(
        ENTRY,
        &[
            "s_load_dwordx4 s[4:7], s[0:1], 0x0",
            "s_cmp_eq_u32 s1, 0",
            "s_cbranch_scc1 1",
            "s_mov_b64 s[4:5], s[6:7]",
            "global_load_dword v1, v0, s[4:5]",
        ],
    )];
    assert_eq!(pointers(&last_address(CHOICE, 0)), [POINTER]);
    let mut both = pointers(&last_address(CHOICE, 4));
    both.sort_unstable();
    assert_eq!(both, [0x7e00_0000_0000, POINTER]);
}

#[test]
fn a_variables_address_is_the_linkers_sum_and_no_later_one() {
    const VARIABLE: Listing = &[(
        ENTRY,
        &[
            "s_getpc_b64 s[4:5]",
            "s_add_u32 s4, s4, 0xefc",
            "s_addc_u32 s5, s5, lit(0x0)",
            "s_add_u32 s4, s4, 0x4000",
            "s_addc_u32 s5, s5, 0",
            "global_load_dword v1, v0, s[4:5]",
        ],
    )];
    assert_eq!(pointers(&last_address(VARIABLE, 0)), [0x1000]);
}

#[test]
fn only_a_sign_extended_overflow_is_a_wrap() {
    const NARROW: Listing = &[(
        ENTRY,
        &[
            "s_load_dwordx8 s[4:11], s[0:1], 0x0",
            "s_mul_i32 s2, s8, s9",
            "s_ashr_i32 s3, s2, 31",
            "s_add_u32 s4, s4, s2",
            "s_addc_u32 s5, s5, s3",
            "global_load_dword v1, v0, s[4:5]",
        ],
    )];
    const WIDE: Listing = &[(
        ENTRY,
        &[
            "s_load_dwordx8 s[4:11], s[0:1], 0x0",
            "s_mul_i32 s2, s8, s9",
            "s_mul_hi_i32 s3, s8, s9",
            "s_add_u32 s4, s4, s2",
            "s_addc_u32 s5, s5, s3",
            "global_load_dword v1, v0, s[4:5]",
        ],
    )];
    let unwrapped = |(expression, address): (Expression, Number)| expression.unwrapped(address);
    assert_eq!(
        unwrapped(last_address(NARROW, 0)),
        [POINTER + 2_800_000_001]
    );
    assert_eq!(unwrapped(last_address(WIDE, 0)), []);
}

#[test]
fn a_load_is_solved_for_when_memory_cannot_give_it() {
    const GATHER: Listing = &[(
        ENTRY,
        &[
            "s_load_dwordx4 s[4:7], s[0:1], 0x0",
            "global_load_dword v1, v0, s[6:7]",
            "v_lshlrev_b32_e32 v1, 3, v1",
            "global_load_dword v1, v1, s[4:5]",
        ],
    )];
    let index_for = |offset| {
        let (mut expression, address) = last_address(GATHER, 0);
        expression.recover(address, POINTER + offset, &Arguments);
        let mut parts = expression
            .parts()
            .filter(|&it| expression[it].pc == Some(ENTRY + 4));
        expression[parts.next().unwrap()].value
    };
    assert_eq!([index_for(8000), index_for(8004)], [Some(1000), None]);
}

#[test]
fn of_two_tests_joined_by_or_the_true_one_decides() {
    const CHECK: Listing = &[(
        ENTRY,
        &[
            "v_cmp_lt_u32_e64 s[4:5], v0, 2",
            "v_cmp_gt_u32_e64 s[6:7], v0, 50",
            "s_or_b64 s[4:5], s[6:7], s[4:5]",
            "s_and_saveexec_b64 s[8:9], s[4:5]",
            "s_trap 2",
        ],
    )];
    let (expression, exec) = sliced(CHECK, 0, |slicer, last| slicer.exec(last));
    let [only] = expression.deciding(&[exec])[..] else {
        panic!("one comparison decides");
    };
    assert_eq!(only.relation.outcomes, Comparison::BELOW);
    assert_eq!(
        only.sides.map(|it| expression.value(it)),
        [Some(1), Some(2)]
    );
}
