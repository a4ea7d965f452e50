//! Lines and disassembly, and what a report says when it cannot have them.

use serde_json::Value;

use super::{missing, plain};
use crate::harness::{Run, targets};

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
            "{KERNEL}+{:#x}",
            frame["offset"].as_u64().unwrap()
        ));
        assert_eq!(current_instruction(&report), ".long 0xbf920002");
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
    use rocr_debug_report::code::disassembler::Disassembler;
    for isa in rocr_debug_report::isa::ISAS {
        for lanes in [32, 64] {
            let disassembler = Disassembler::open(isa, lanes).unwrap();
            let code = (isa.family.s_trap() | 2).to_le_bytes();
            assert_eq!(
                disassembler.decode(&code, 0),
                Some((4, "s_trap 2".into())),
                "{}",
                isa.name
            );
        }
    }
}
