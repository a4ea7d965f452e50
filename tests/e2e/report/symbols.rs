//! Lines and disassembly, and what a report says when it cannot have them.

use rocr_debug_report::code::disassembler::Disassembler;
use rocr_debug_snapshot::isa::{ISAS, Isa};
use serde_json::Value;

use super::{missing, plain};
use crate::harness::{Program, Run, Target, of_family, targets};

const KERNEL: &str = "validate(int*, unsigned int)";

fn current_instruction(report: &Value) -> &str {
    let listing = &report["wave_groups"][0]["disassembly"];
    let instructions = listing["instructions"].as_array().unwrap();
    let current = instructions
        .iter()
        .find(|listed| listed["address"] == listing["current"]);
    current.unwrap()["text"].as_str().unwrap()
}

#[test]
fn a_group_gives_its_line_through_inlined_calls_with_either_disassembler() {
    for target in targets(&["gfx908"]) {
        for disassembler in ["comgr", "llvm"] {
            let outcome = Run::new(plain("trap"), &target)
                .env("ROCR_DEBUG_DISASSEMBLER", disassembler)
                .finish();
            let report = outcome.report();
            let frames = &report["wave_groups"][0]["frames"];
            assert_eq!(frames[0]["function"], "require(bool)");
            assert_eq!(
                (&frames[0]["line"], &frames[0]["inlined"]),
                (&outcome.line("fault").into(), &true.into())
            );
            assert_eq!(
                (&frames[1]["function"], &frames[1]["line"]),
                (&KERNEL.into(), &outcome.line("call").into())
            );
            assert_eq!(current_instruction(&report), "s_trap 2", "{disassembler}");
        }
    }
}

#[test]
fn unused_sources_that_llvm_23_fills_with_a_constant_are_read_as_unused() {
    let cases = [
        ([0xd503_0000, 0x0201_0101], "v_add_f32_e64 v0, v1, 0"),
        ([0xd581_0000, 0x0201_0101], "v_mov_b32_e64 v0, v1"),
        ([0xcc0f_4000, 0x1a02_0501], "v_pk_add_f16 v0, v1, v2"),
    ];
    let words = cases.map(|([first, second], _): ([u32; 2], _)| format!("{first},{second}"));
    let source = format!(
        "#include \"catalogue.h\"
         __global__ void newer() {{ asm volatile(\".long {}\" ::: \"v0\", \"v2\"); __builtin_trap(); }}
         int main() {{ LAUNCH(newer, 1, 32); synchronize(); }}",
        words.join(",")
    );
    for target in of_family("RDNA", Target::has_wave32, targets(&["gfx1030", "gfx1201"])) {
        let outcome = Run::new(Program::from_source("newer", &source).plain_hsa(), &target)
            .env("ROCR_DEBUG_DISASSEMBLER", "libLLVM.so.19.1")
            .agent(["--format=classic"])
            .finish();
        for (_, text) in cases {
            outcome.assert_stderr_has(&format!("{text}\n"));
        }
    }
}

#[test]
fn an_instruction_newer_than_the_disassembler_is_listed_whole() {
    // `v_mov_b16_e64 v1.h, v2.l`, `v_swap_b16 v1.l, v2.h`, and a `v_dual_dot2acc_f32_bf16`.
    let newer = [
        ".long 0xd59c4001, 0x02010102",
        ".long 0x7e02cd82",
        ".long 0xcb500703, 0x04040102",
    ];
    let source = format!(
        r#"#include "catalogue.h"
        __global__ void newer() {{
          asm volatile("{}" ::: "v1", "v2", "v3", "v4", "v5");
          __builtin_trap();
        }}
        int main() {{ LAUNCH(newer, 1, 32); synchronize(); }}"#,
        newer.join("\\n")
    );
    for target in of_family(
        "gfx12",
        |it| it.isa.starts_with("gfx12"),
        targets(&["gfx1201"]),
    ) {
        let outcome = Run::new(Program::from_source("newer", &source).plain_hsa(), &target)
            .env("ROCR_DEBUG_DISASSEMBLER", "libLLVM.so.19.1")
            .finish();
        let report = outcome.report();
        let listed = report["wave_groups"][0]["disassembly"]["instructions"].as_array();
        let texts: Vec<_> = listed.unwrap().iter().map(|it| &it["text"]).collect();
        assert!(texts.windows(3).any(|three| three == newer), "{texts:?}");
        assert_eq!(current_instruction(&report), "s_trap 2");
    }
}

#[test]
fn without_debug_info_or_a_disassembler_it_gives_an_offset_and_the_remedies() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(plain("trap").flag("-g0"), &target)
            .env("ROCR_DEBUG_DISASSEMBLER", "none")
            .finish();
        outcome.assert_aborted();
        let report = outcome.report();
        let frame = &report["wave_groups"][0]["frames"][0];
        assert!(frame["line"].is_null());
        outcome.assert_stderr_has(&format!(
            "validate+{:#x}",
            frame["offset"].as_u64().unwrap()
        ));
        assert_eq!(
            current_instruction(&report),
            format!(".long {}", target.s_trap_2())
        );
        for (what, remedy) in [
            ("source line", "-g"),
            ("disassembly", "ROCR_DEBUG_DISASSEMBLER"),
        ] {
            let given = missing(&report, what)["remedy"].as_str().unwrap();
            assert!(given.contains(remedy), "{given}");
            outcome.assert_stderr_has(given);
        }
    }
}

#[test]
fn a_library_that_is_no_disassembler_costs_only_the_disassembly() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(plain("trap"), &target)
            .env("ROCR_DEBUG_DISASSEMBLER", "libm.so.6")
            .finish();
        let report = outcome.report();
        assert!(
            missing(&report, "disassembly")["why"]
                .as_str()
                .unwrap()
                .contains("libm.so.6")
        );
        assert_eq!(
            report["wave_groups"][0]["frames"][0]["line"],
            outcome.line("fault")
        );
    }
}

/// LLVM would end this process if it were given a name that it does not know.
#[test]
fn every_known_gpu_gets_a_disassembler_even_if_llvm_predates_it() {
    for isa in ISAS {
        for lanes in [32, 64] {
            let disassembler = Disassembler::open(isa, lanes).unwrap();
            let code = (isa.traps.s_trap | 2).to_le_bytes();
            assert_eq!(
                disassembler.decode(&code, 0),
                Some((4, "s_trap 2".into())),
                "{}",
                isa.name
            );
        }
    }
}

/// A wave can jump into data, and a crash in the disassembler would be the program's.
#[test]
fn the_disassembler_survives_bytes_that_are_not_code() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in ["gfx908", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let disassembler = Disassembler::open(Isa::named(name).unwrap(), 32).unwrap();
        let mut valid = 0;
        for case in 0..4000 {
            let mut code = [0; 20];
            rng.fill(&mut code);
            // Half of them take an SDWA operand, which is where LLVM is known to crash.
            if case % 2 == 0 {
                (code[0], code[1], code[3]) = (0xf9, code[1] & 0xfe, code[3] & 0x7f);
            }
            // A literal, where there may be no room for one.
            if case % 3 == 0 {
                code[rng.usize(..8)] = 0xff;
            }
            valid += usize::from(disassembler.decode(&code[..rng.usize(1..=20)], 0).is_some());
        }
        assert!((100..4000).contains(&valid), "{name}: {valid}");
    }
}
