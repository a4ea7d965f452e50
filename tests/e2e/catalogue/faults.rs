//! Faulty programs die as they would without the agent, which says where.

use rocr_debug_report::stacks::short_name;
use serde_json::{Value, json};

use super::{hip_pairings, wave64_pairings};
use crate::harness::unknowns::SWITCHES;
use crate::harness::{
    Outcome, Program, Run, Target, full_matrix, has_simulator, on_each, pairings, pairings_of,
    reporting_traps,
};
use crate::report::missing;

/// A program in which one thread of block (2,1,0) goes wrong, on the line marked `fault`.
struct Fault {
    program: &'static str,
    kernel: &'static str,
    kind: &'static str,
    /// AMD's name for why the wave stopped.
    reason: &'static str,
    /// Part of the runtime's own last words.
    message: &'static str,
    thread: [u32; 3],
}

const BLOCK: [u32; 3] = [2, 1, 0];
const GATHER: &str = "gather(int*, int const*, int const*)";

const MEMORY_FAULT: Fault = Fault {
    program: "memory_fault",
    kernel: GATHER,
    kind: "memory_fault",
    reason: "MEMORY_VIOLATION",
    message: "Memory access fault by GPU node-",
    thread: [37, 0, 0],
};
const APERTURE_VIOLATION: Fault = Fault {
    program: "aperture_violation",
    reason: "ADDRESS_ERROR",
    message: "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION",
    ..MEMORY_FAULT
};
const BAD_STORE: Fault = Fault {
    program: "bad_store",
    kernel: "scatter(int*, int*)",
    ..MEMORY_FAULT
};
const TRAP: Fault = Fault {
    program: "trap",
    kernel: "validate(int*, unsigned int)",
    kind: "trap",
    reason: "ASSERT_TRAP",
    message: "HSA_STATUS_ERROR_EXCEPTION",
    thread: [5, 9, 0],
};
const ILLEGAL_INSTRUCTION: Fault = Fault {
    program: "illegal_instruction",
    kernel: "decode(int*)",
    kind: "illegal_instruction",
    reason: "ILLEGAL_INSTRUCTION",
    message: "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION",
    thread: [37, 0, 0],
};
const ALU_EXCEPTION: Fault = Fault {
    program: "alu_exception",
    kernel: "invert(float*, float)",
    kind: "alu_exception",
    reason: "FP_DIVIDE_BY_0",
    message: "HSA_STATUS_ERROR_EXCEPTION",
    thread: [37, 0, 0],
};

/// What a fault does to a program, with or without the agent (docs/support.md).
#[derive(PartialEq)]
enum Effect {
    Abort,
    /// The wave halts, but the runtime never hears of it.
    Hang,
    Nothing,
}

impl Fault {
    fn effect(&self, target: &Target) -> Effect {
        let old_path = target.runtime.is_old();
        match self.program {
            "memory_fault" | "bad_store" => Effect::Abort,
            _ if old_path && target.isa.starts_with("gfx103") => Effect::Hang,
            "trap" => Effect::Abort,
            "alu_exception" if old_path => Effect::Hang,
            "alu_exception" if target.has_traps_off() => Effect::Nothing,
            _ if target.has_traps_off() => Effect::Hang,
            _ => Effect::Abort,
        }
    }

    fn check_everywhere(&self, program: Program, targets: Vec<Target>) {
        on_each(targets, |target| {
            let run = Run::new(&program, target);
            match self.effect(target) {
                Effect::Abort => self.check_death(&run.clone().no_agent().finish()),
                Effect::Nothing => run.clone().no_agent().finish().assert_healthy(),
                Effect::Hang => {}
            }
            self.check(run, target);
        });
    }

    fn check_on_hsa(&self) {
        self.check_everywhere(Program::new(self.program).plain_hsa(), pairings());
    }

    fn check_on_hip(&self, isas: &[&'static str]) {
        self.check_everywhere(Program::new(self.program), hip_pairings(isas));
    }

    fn check(&self, run: Run, target: &Target) {
        match self.effect(target) {
            Effect::Abort => {
                let outcome = run.finish();
                self.check_death(&outcome);
                self.check_claims(&outcome);
                self.check_culprit(&outcome, target);
                self.check_waves(&outcome.report(), target);
            }
            Effect::Hang => {
                let outcome = run
                    .agent(["--hang-timeout=0.5", "--abort-on-hang"])
                    .finish();
                outcome.assert_aborted();
                assert_eq!(outcome.report()["kind"], "hang");
                self.check_waves(&outcome.report(), target);
            }
            Effect::Nothing => run.finish().assert_healthy(),
        }
    }

    /// For hardware on which the guilty wave runs to its end, and so leaves nothing to decode.
    fn check_without_the_wave(&self, run: Run, target: &Target) {
        let outcome = run.finish();
        if self.effect(target) == Effect::Abort {
            self.check_death(&outcome);
            self.check_claims(&outcome);
            assert_eq!(outcome.report()["culprit"]["kernel"], self.kernel);
            outcome.assert_stderr_has(&format!(" in {}\n", short_name(self.kernel)));
            let page = outcome.printed("address");
            let page = format!("{}000", &page[..page.len() - 3]);
            assert_eq!(outcome.report()["culprit"]["page"], page);
        } else {
            outcome.assert_healthy();
        }
    }

    fn check_death(&self, outcome: &Outcome) {
        outcome.assert_aborted();
        // The agent may quote the runtime, but it indents what it says.
        let mut lines = outcome.stderr.lines().filter(|line| !line.starts_with(' '));
        assert!(
            lines.any(|line| line.contains(self.message)),
            "no {}",
            self.message
        );
    }

    /// There is one report, and whatever it says of the culprit is true. Alone, this serves only
    /// where no wave is left to look at.
    fn check_claims(&self, outcome: &Outcome) {
        assert_eq!(outcome.files(), ["report.json"]);
        let report = outcome.report();
        assert_eq!(report["kind"], self.kind);
        assert_eq!(report["process"]["pid"], outcome.pid);
        let culprit = &report["culprit"];
        let address = (self.kind == "memory_fault").then(|| outcome.printed("address"));
        for (claim, truth) in [
            (&culprit["kernel"], json!(self.kernel)),
            (&culprit["block"], json!(BLOCK)),
            (&culprit["thread"], json!(self.thread)),
            (&culprit["frames"][0]["line"], json!(outcome.line("fault"))),
            (&culprit["address"], json!(address)),
        ] {
            assert!(claim.is_null() || *claim == truth, "{claim} is not {truth}");
        }
    }

    /// It says all that there is to say of the culprit.
    fn check_culprit(&self, outcome: &Outcome, target: &Target) {
        let report = outcome.report();
        let culprit = &report["culprit"];
        assert_eq!(culprit["kernel"], self.kernel);
        outcome.assert_stderr_has(&format!("Disassembly for function {}:", self.kernel));
        assert_eq!(culprit["block"], block_on(target));
        if culprit["block"].is_null() {
            assert!(report["missing"].to_string().contains("block"));
        }
        // A wave runs on past an ALU exception, so there the report says that it cannot tell.
        if self.kind == "alu_exception" {
            missing(&report, "the guilty instruction");
            return;
        }
        assert_eq!(culprit["frames"][0]["line"], outcome.line("fault"));
        if !culprit["block"].is_null() {
            assert_eq!(culprit["thread"], json!(self.thread));
        }
        if self.kind == "memory_fault" {
            let is_store = self.program == "bad_store";
            assert_eq!(culprit["access"], if is_store { "write" } else { "read" });
            assert_eq!(culprit["address"], outcome.printed("address"));
            assert_eq!(report["cause"]["kind"], "wild");
            assert_eq!(report["cause"]["pointer"], "bad");
        }
    }

    /// The wave as decoded from the save area, and as our trap handler recorded it.
    fn check_waves(&self, report: &Value, target: &Target) {
        let groups = report["wave_groups"].as_array().unwrap();
        let stopped: Vec<_> = groups
            .iter()
            .filter(|it| it["reason"] == self.reason)
            .collect();
        let [group] = stopped[..] else {
            panic!("{} groups stopped for {}", stopped.len(), self.reason);
        };
        assert_eq!(group["count"], 1);
        assert_eq!(group["kernel"], self.kernel);
        assert_eq!(group["wave"]["block"], block_on(target));

        let records = report["trap_records"].as_array().unwrap();
        assert_eq!(records.len(), usize::from(!target.has_traps_off()));
        for record in records {
            assert_eq!(record["order"], 1);
            assert_eq!(record["function"], self.kernel);
            assert_eq!(record["reason"], self.reason);
            assert_eq!(record["block"], block_on(target));
            assert_eq!(record["exec"], group["wave"]["exec"]);
            assert_eq!(record["pc"], group["disassembly"]["current"]);
            assert_eq!(record["trap_id"], json!((self.kind == "trap").then_some(2)));
        }
    }
}

/// ROCr 5.2.3 cannot ask the driver to give gfx90a's waves their ids.
fn block_on(target: &Target) -> Value {
    json!((target.isa != "gfx90a" || !target.runtime.is_old()).then_some(BLOCK))
}

#[test]
fn memory_fault_on_every_pairing() {
    MEMORY_FAULT.check_on_hsa();
}

#[test]
fn aperture_violation_on_every_pairing() {
    APERTURE_VIOLATION.check_on_hsa();
}

#[test]
fn bad_store_on_every_pairing() {
    BAD_STORE.check_on_hsa();
}

#[test]
fn trap_on_every_pairing() {
    TRAP.check_on_hsa();
}

#[test]
fn illegal_instruction_on_every_pairing() {
    ILLEGAL_INSTRUCTION.check_on_hsa();
}

#[test]
fn alu_exception_on_every_pairing() {
    ALU_EXCEPTION.check_on_hsa();
}

#[test]
fn memory_fault_under_hip() {
    MEMORY_FAULT.check_on_hip(&["gfx900", "gfx90a", "gfx1201"]);
}

#[test]
fn trap_under_hip() {
    TRAP.check_on_hip(&["gfx906", "gfx908", "gfx1100"]);
}

#[test]
fn other_exceptions_under_hip() {
    for fault in [APERTURE_VIOLATION, ILLEGAL_INSTRUCTION, ALU_EXCEPTION] {
        fault.check_on_hip(&["gfx942"]);
    }
}

const ALL: [Fault; 6] = [
    MEMORY_FAULT,
    BAD_STORE,
    APERTURE_VIOLATION,
    TRAP,
    ILLEGAL_INSTRUCTION,
    ALU_EXCEPTION,
];

/// All the faults in the full matrix, else `sample`.
fn all_or(sample: [Fault; 2]) -> Vec<Fault> {
    if full_matrix() {
        ALL.into()
    } else {
        sample.into()
    }
}

#[test]
fn faults_in_wave64() {
    for fault in all_or([MEMORY_FAULT, TRAP]) {
        let program = Program::new(fault.program).plain_hsa();
        fault.check_everywhere(program.flag("-mwavefrontsize64"), wave64_pairings());
    }
}

#[test]
fn faults_under_every_reading_of_unknown_hardware() {
    if !has_simulator() {
        return;
    }
    let targets = match full_matrix() {
        true => pairings(),
        false => pairings_of(&["gfx908", "gfx1100", "gfx1201"]),
    };
    // All other tests use the defaults.
    let choices: Vec<_> = SWITCHES.iter().flat_map(|options| &options[1..]).collect();
    assert!(!choices.is_empty());
    on_each(targets, |target| {
        for fault in all_or([MEMORY_FAULT, BAD_STORE]) {
            for choice in &choices {
                let program = Program::new(fault.program).plain_hsa();
                let run = Run::new(program, target).sim([choice]);
                let wave_ends = match choice.trim_start_matches("--unknown=") {
                    "store-in-flight=end" => fault.program == "bad_store",
                    // From gfx11 a wave gives up its VGPRs before its end, and is not saved then.
                    "store-in-flight=late" => {
                        fault.program == "bad_store"
                            && ["gfx11", "gfx12"]
                                .iter()
                                .any(|family| target.isa.starts_with(family))
                    }
                    "untrapped-exception=ignore" => {
                        target.has_traps_off() && fault.kind == "memory_fault"
                    }
                    _ => false,
                };
                match wave_ends {
                    true => fault.check_without_the_wave(run, target),
                    false => fault.check(run, target),
                }
            }
        }
    });
}

#[test]
fn a_trap_names_the_inlined_function_and_its_caller() {
    on_each(
        reporting_traps(hip_pairings(&["gfx906", "gfx908", "gfx1100"])).pop(),
        |target| {
            let outcome = Run::new("trap", target).finish();
            let frames = &outcome.report()["culprit"]["frames"];
            assert_eq!(frames[0]["function"], "require(bool)");
            assert_eq!(frames[0]["inlined"], true);
            assert_eq!(frames[1]["function"], TRAP.kernel);
            assert_eq!(frames[1]["line"], outcome.line("call"));
            outcome.assert_stderr_has(&format!("trap.hip:{}", outcome.line("fault")));
            outcome.assert_stderr_has("if (!condition) __builtin_trap();");
        },
    );
}

#[test]
fn a_failed_device_assert() {
    on_each(reporting_traps(hip_pairings(&["gfx908"])), |target| {
        let run = Run::new("printf_assert", target).args(["fail"]);
        let (bare, watched) = (run.clone().no_agent().finish(), run.finish());
        for outcome in [&bare, &watched] {
            TRAP.check_death(outcome);
            outcome.assert_stderr_has("Device-side assertion");
        }
        let culprit = &watched.report()["culprit"];
        assert_eq!(culprit["kernel"], "validate(unsigned int)");
        assert_eq!(culprit["block"], block_on(target));
        let outermost = culprit["frames"].as_array().unwrap().last().unwrap();
        assert_eq!(outermost["line"], watched.line("fault"));
    });
}

#[test]
fn bad_packets_and_exhausted_scratch() {
    let program = Program::new("bad_packet").plain_hsa();
    let targets = match full_matrix() {
        true => pairings(),
        false => pairings_of(&["gfx908", "gfx1201"]),
    };
    on_each(targets, |target| {
        for (mistake, status) in [
            ("type", "HSA_STATUS_ERROR_INVALID_PACKET_FORMAT"),
            ("dimensions", "HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS"),
            ("lds", "HSA_STATUS_ERROR_INVALID_ALLOCATION"),
            ("code", "HSA_STATUS_ERROR_INVALID_CODE_OBJECT"),
            ("scratch", "HSA_STATUS_ERROR_OUT_OF_RESOURCES"),
        ] {
            let run = Run::new(&program, target).args([mistake]);
            let (bare, watched) = (run.clone().no_agent().finish(), run.finish());
            bare.assert_aborted();
            bare.assert_stderr_has(status);
            watched.assert_aborted();
            watched.assert_stderr_has(bare.stderr.lines().last().unwrap());
            assert_eq!(watched.files(), ["report.json"]);
            let report = watched.report();
            assert_eq!(report["kind"], "queue_error");
            assert!(report["message"].as_str().unwrap().contains(status));
        }
    });
}

/// LLVM exits the process when given a processor that it does not know. The newest GPU is gfx950,
/// which LLVM 19 does not know, wherever the runtime offers it, as under `make conformance`.
#[test]
fn llvm_19_alone_serves_the_newest_gpu() {
    on_each(reporting_traps(pairings()).pop(), |target| {
        let run = Run::new(Program::new("trap").plain_hsa(), target);
        let outcome = run
            .env("ROCR_DEBUG_DISASSEMBLER", "libLLVM.so.19.1")
            .finish();
        TRAP.check_death(&outcome);
        TRAP.check_culprit(&outcome, target);
        outcome.assert_stderr_has("s_trap 2");
    });
}
