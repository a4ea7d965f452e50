//! Short traces, with the facts that must follow from them and those that must not.

use std::rc::Rc;

use proptest::prelude::*;

use super::{StackAtStart, Trace};
use crate::instruction::{Dialect, Instruction, Reg};
use crate::memory::NoMemory;
use crate::value::{Bits, Value};

const GFX9: Dialect = Dialect {
    lanes: 64,
    rdna: false,
};
const RDNA: Dialect = Dialect {
    lanes: 32,
    rdna: true,
};

fn trace(dialect: Dialect, lines: &[&str]) -> Trace<'static> {
    let mut trace = Trace::new(dialect, &NoMemory, StackAtStart::Unknown);
    for (index, text) in (0..).zip(lines) {
        trace.append(
            &Rc::new(Instruction::lower(4 * index, 4, text, dialect)),
            Some(4 * index + 4),
        );
    }
    trace
}

/// States registers at the end, each the same in every lane, and solves.
fn solved(dialect: Dialect, lines: &[&str], saved: &[(Reg, u32)]) -> Trace<'static> {
    let mut trace = trace(dialect, lines);
    for &(register, word) in saved
        .iter()
        .chain(&[(Reg::EXEC, u32::MAX), (Reg::EXEC.plus(1), u32::MAX)])
    {
        let value = match register.is_vector() {
            true => Value::Vector {
                known: dialect.all_lanes(),
                words: vec![word; 64],
            },
            false => Value::Scalar(Bits::exactly(word.into())),
        };
        trace.assume_at_end(register, &value);
    }
    trace.solve();
    trace
}

fn first_address(trace: &Trace) -> Option<u64> {
    trace.accesses().next().unwrap().addresses.get(0)
}

fn v(number: u16) -> Reg {
    Reg::V0.plus(number)
}

#[test]
fn every_kind_of_access_has_its_address() {
    let saved = [
        (v(0), 0x1000),
        (v(1), 7),
        (Reg(4), 0x200),
        (Reg(5), 9),
        (Reg(6), 0x10_0000),
        (Reg(7), 0),
        (Reg(8), 0x30),
    ];
    for (dialect, text, address) in [
        (
            GFX9,
            "global_store_dword v[0:1], v2, off offset:-8",
            0x7_0000_0ff8,
        ),
        (
            GFX9,
            "global_load_dwordx2 v[2:3], v0, s[4:5] offset:16",
            0x9_0000_1210,
        ),
        (
            GFX9,
            "global_atomic_add v3, v0, v2, s[4:5] glc",
            0x9_0000_1200,
        ),
        (
            GFX9,
            "flat_atomic_add_x2 v[0:1], v[2:3] offset:4",
            0x7_0000_1004,
        ),
        (
            GFX9,
            "s_load_dwordx2 s[0:1], s[4:5], s8 offset:0x10",
            0x9_0000_0240,
        ),
        (
            GFX9,
            "buffer_load_dword v2, v0, s[4:7], s8 offen offset:4",
            0x9_0000_1234,
        ),
        (RDNA, "s_buffer_load_b32 s0, s[4:7], 0x8", 0x9_0000_0208),
        (
            RDNA,
            "scratch_store_b32 v0, v2, s8 offset:4",
            0x2_0000_0000_1034,
        ),
        (
            RDNA,
            "global_atomic_add_u32 v3, v[0:1], v2, off th:TH_ATOMIC_RETURN scope:SCOPE_DEV",
            0x7_0000_1000,
        ),
    ] {
        assert_eq!(
            first_address(&solved(dialect, &[text], &saved)),
            Some(address),
            "{text}"
        );
    }
}

#[test]
fn an_incremented_pointer_is_undone_across_its_carry() {
    let lines = [
        "global_store_dword v[0:1], v2, off",
        "v_add_co_u32_e32 v0, vcc, 8, v0",
        "v_addc_co_u32_e32 v1, vcc, 0, v1, vcc",
    ];
    assert_eq!(
        first_address(&solved(GFX9, &lines, &[(v(0), 4), (v(1), 3)])),
        Some(0x2_ffff_fffc)
    );
}

#[test]
fn an_address_that_a_load_overwrote_is_recomputed_or_unknown() {
    let lines = [
        "v_lshlrev_b32_e32 v1, 2, v0",
        "global_load_b32 v1, v1, s[4:5]",
    ];
    let base = [(Reg(4), 0x100), (Reg(5), 0), (v(1), 0)];
    assert_eq!(first_address(&solved(RDNA, &lines, &base)), None);
    assert_eq!(
        first_address(&solved(RDNA, &lines, &[&base[..], &[(v(0), 5)]].concat())),
        Some(0x114)
    );
}

#[test]
fn lanes_that_rejoined_after_a_store_are_not_blamed() {
    let lines = [
        "s_and_saveexec_b32 s0, vcc_lo",
        "global_store_b32 v[0:1], v2, off",
        "s_or_b32 exec_lo, exec_lo, s0",
    ];
    let active = |saved: &[(Reg, u32)]| {
        solved(RDNA, &lines, saved)
            .accesses()
            .next()
            .unwrap()
            .exec
            .ones
    };
    assert_eq!(active(&[(Reg(0), u32::MAX)]), 0);
    assert_eq!(active(&[(Reg(0), u32::MAX), (Reg::VCC, 0b100)]), 0b100);
}

#[test]
fn an_unmodelled_instruction_hides_what_it_overwrote() {
    for text in [
        "v_sin_f32_e32 v0, v0",
        "v_mov_b32_dpp v0, v0 row_shr:1",
        "v_swap_b32 v5, v1",
        "ds_read2_b32 v[1:2], v4 offset1:1",
    ] {
        let trace = solved(
            GFX9,
            &["global_store_dword v[0:1], v2, off", text],
            &[(v(0), 0), (v(1), 1), (v(2), 2)],
        );
        assert_eq!(first_address(&trace), None, "{text}");
    }
}

#[test]
fn a_path_that_the_registers_contradict_is_refused() {
    let lines = ["s_cmp_lt_i32 s0, 5", "s_cbranch_scc1 9"];
    assert!(solved(GFX9, &lines, &[(Reg(0), 4)]).is_contradicted());
    assert!(!solved(GFX9, &lines, &[(Reg(0), 5)]).is_contradicted());
}

#[test]
fn a_wait_leaves_only_the_latest_accesses_in_flight() {
    let load = "global_load_dword v2, v[0:1], off";
    let lines = [
        "global_store_dword v[0:1], v2, off",
        load,
        load,
        "s_waitcnt vmcnt(1)",
    ];
    assert_eq!(
        trace(GFX9, &lines).in_flight(4),
        [false, false, true, false]
    );
    assert_eq!(trace(RDNA, &lines).in_flight(4), [true, false, true, false]);
}

fn mangled_instruction() -> impl Strategy<Value = String> {
    let mnemonic = "(s_(mov_b64|and_saveexec_b64|add_u32|lshl_b64|bfe_i32|mulk_i32|mul_hi_u32|cmpk_lt_i32|load_dwordx16|buffer_load_dword|swappc_b64|cbranch_execz|waitcnt)\
        |v_(add_co_u32|addc_co_u32|mad_u64_u32|mad_i64_i32|bfe_i32|cmpx_lt_i64|readlane_b32|writelane_b32|mbcnt_hi_u32_b32|cndmask_b32|mul_hi_u32_sdwa|mfma_f32)\
        |(global|flat|scratch|buffer|ds)_(load_dwordx99|load_i8|store_b128|store_b0|atomic_add_x2))";
    let operand = r"(v[0-3]|v255|s[0-3]|s105|[vsa]\[[0-3]:[0-7]\]|a\[254:255\]|vcc|exec|scc|off|null|-?[0-9]{1,20}|0xf{1,16}|1\.0|\(|é)";
    let modifier = "( offset:-?[0-9]{1,19}| offen| idxen| glc| src0_sel:BYTE_[0-9]| vmcnt\\(1\\))";
    proptest::string::string_regex(&format!(
        "{mnemonic}( {operand}(, {operand}){{0,4}})?{modifier}{{0,2}}"
    ))
    .unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_and_no_registers_cause_a_panic(
        lines in proptest::collection::vec(mangled_instruction(), 1..12),
        words in proptest::collection::vec(prop_oneof![any::<u32>(), Just(0), Just(u32::MAX), Just(0x2_0000)], 16),
        rdna: bool,
    ) {
        let lines: Vec<_> = lines.iter().map(String::as_str).collect();
        let saved: Vec<_> = (0..8).flat_map(|n| [Reg(n), v(n)]).zip(words).collect();
        let trace = solved(if rdna { RDNA } else { GFX9 }, &lines, &saved);
        prop_assert_eq!(trace.steering_steps().len(), lines.len());
    }
}
