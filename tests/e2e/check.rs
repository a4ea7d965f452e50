//! `--check`: bugs that do not fault, and sound programs that look like them.

mod catalogue;
mod options;

use serde_json::{Value, json};

use crate::catalogue::hip_pairings;
use crate::harness::{
    Outcome, Program, Run, Target, full_matrix, on_each, simulated, since_rocm_6, targets,
};

/// A program's case, and what its one finding must say.
struct Bug {
    name: &'static str,
    mark: &'static str,
    cause: &'static str,
    access: &'static str,
    /// The first guilty thread's.
    block_and_thread: [[u32; 3]; 2],
    address: &'static str,
}

const fn bug(
    name: &'static str,
    access: &'static str,
    [block, thread]: [u32; 2],
    address: &'static str,
) -> Bug {
    Bug {
        name,
        mark: name,
        cause: "overrun",
        access,
        block_and_thread: [[block, 0, 0], [thread, 0, 0]],
        address,
    }
}

const fn through_plain(
    name: &'static str,
    cause: &'static str,
    thread: u32,
    address: &'static str,
) -> Bug {
    Bug {
        mark: "plain",
        cause,
        ..bug(name, "write", [0, thread], address)
    }
}

const fn stepping(name: &'static str, cause: &'static str) -> Bug {
    Bug {
        mark: "stepping",
        ..through_plain(name, cause, 0, "shifted[0]")
    }
}

const WITHOUT_FAULT: [Bug; 26] = [
    bug(
        "one_too_many",
        "write",
        [3, 232],
        "out[1000], in a buffer of 1,000 floats",
    ),
    bug(
        "one_byte",
        "write",
        [2, 63],
        "out[191], in a buffer of 191 chars",
    ),
    Bug {
        cause: "underrun",
        ..bug("before_start", "read", [0, 0], "in[-1]")
    },
    Bug {
        block_and_thread: [[0, 2, 0], [0, 5, 0]],
        ..bug("ragged", "write", [0, 0], "out[1480]")
    },
    bug("late_turn", "write", [1, 33], "out[100001]"),
    bug("middle_block", "write", [333, 9], "out[1009]"),
    bug("divided", "write", [0, 20], "out[600]"),
    bug("triangular", "read", [0, 39], "packed[820]"),
    bug(
        "static_shared",
        "read",
        [0, 0],
        "byte 512 of a block's shared memory, which has 512",
    ),
    bug(
        "dynamic_shared",
        "write",
        [0, 63],
        "byte 252 of a block's shared memory, which has 252",
    ),
    bug(
        "shared_atomic",
        "atomic",
        [0, 50],
        "byte 200 of a block's shared memory",
    ),
    bug("variable", "write", [0, 60], "the variable histogram"),
    bug("in_call", "write", [0, 63], "out[64]"),
    bug("wave_atomic", "atomic", [2, 0], "totals[2]"),
    bug(
        "rounded_up",
        "write",
        [0, 63],
        "the end of a buffer of 316 bytes",
    ),
    Bug {
        cause: "underrun",
        ..bug("from_end", "write", [0, 50], "end[-51]")
    },
    stepping("end_itself", "overrun"),
    stepping("element_zero", "underrun"),
    stepping("end_alone", "overrun"),
    Bug {
        mark: "stepping",
        ..bug("tail", "write", [0, 3], "shifted[3]")
    },
    bug("in_structure", "write", [0, 50], "views.out[50]"),
    through_plain(
        "next_block",
        "overrun",
        50,
        "in the block \"first\" of 200 bytes",
    ),
    Bug {
        mark: "at_index",
        ..bug(
            "just_past_block",
            "write",
            [0, 0],
            "out[100], in the block \"alone\"",
        )
    },
    Bug {
        mark: "at_index",
        ..bug(
            "far_past_block",
            "write",
            [0, 0],
            "out[3000], in the block \"alone\"",
        )
    },
    bug("block_from_one", "write", [0, 50], "in the block \"after\""),
    through_plain(
        "released_block",
        "use_after_free",
        0,
        "the block \"first\" of 256 bytes that was freed",
    ),
];

const BY_DATA: [Bug; 3] = [
    bug("bad_index", "read", [3, 9], "ids[777] = 100"),
    bug("listed", "write", [57, 49], "each[57][49]"),
    bug("rows_by_table", "read", [0, 255], "values[767]"),
];

/// Their kernels would fault, or take too long, and are skipped.
const NOT_RUN: [Bug; 5] = [
    through_plain("freed", "use_after_free", 0, "before this launch"),
    through_plain("null", "null_pointer", 0, "a null pointer, which is out"),
    through_plain("host", "host_memory", 0, "ordinary host memory"),
    Bug {
        cause: "index_wrap",
        ..bug("wrapped", "write", [8, 0], "out[-2147483648]")
    },
    Bug {
        mark: "late_turn",
        ..bug("huge", "write", [1_250_001, 59], "out[2000000123]")
    },
];

/// Each case, and whether it can be checked wholly under `--check=all`.
const SOUND: [(&str, bool); 23] = [
    ("exact_fit", true),
    ("unused_pointers", true),
    ("shifted", true),
    ("clamps", true),
    ("two_pointers", true),
    ("end_pointer", true),
    ("tiles", true),
    ("division", true),
    ("reduction", true),
    ("vote", false),
    ("first_lane", true),
    ("guarded_by_data", true),
    ("mended_in_time", true),
    ("mended_by_itself", false),
    ("short_lived", true),
    ("whole_arena", true),
    ("rest_of_arena", false),
    ("shifted_into_block", false),
    ("early_vote", false),
    ("shifted_beside_another", true),
    ("mended_through_end", false),
    ("mended_by_host", false),
    ("ends_in_freed_memory", true),
];

fn bugs() -> Program {
    Program::new("check/bugs")
}

/// They have every way of passing a thread's ids, and both sizes of wave.
fn gpus() -> Vec<Target> {
    since_rocm_6(match full_matrix() {
        true => targets(&[
            "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
        ]),
        false => targets(&["gfx942", "gfx1201"]),
    })
}

fn reports(outcome: &Outcome) -> Vec<Value> {
    let names = outcome
        .files()
        .into_iter()
        .filter(|it| it.starts_with("report."));
    names.map(|it| outcome.json(it)).collect()
}

impl Bug {
    fn run(&self, program: &Program, target: &Target, option: &str) -> Run {
        Run::new(program, target).args([self.name]).agent([option])
    }

    #[track_caller]
    fn assert_found(&self, outcome: &Outcome) {
        outcome.assert_success();
        assert_eq!(outcome.printed("ended"), self.name);
        let [report] = &reports(outcome)[..] else {
            panic!("{} has not one finding", self.name);
        };
        let culprit = &report["culprit"];
        let said = [
            &report["kind"],
            &report["cause"]["kind"],
            &culprit["access"],
            &culprit["confidence"],
        ];
        assert_eq!(said, ["bad_access", self.cause, self.access, "computed"]);
        assert_eq!(
            json!([culprit["block"], culprit["thread"]]),
            json!(self.block_and_thread)
        );
        let mut frames = culprit["frames"].as_array().unwrap().iter();
        assert!(frames.any(|it| it["line"] == bugs().line(self.mark)));
        let mut launch = report["dispatch"]["launch_stack"]
            .as_array()
            .unwrap()
            .iter();
        assert!(launch.any(|it| {
            it["function"]
                .as_str()
                .is_some_and(|it| it.starts_with("main"))
        }));
        outcome.assert_stderr_has("(computed: worked out from the launch, not observed)");
        outcome.assert_stderr_has(self.address);
    }
}

#[test]
fn a_bug_that_does_not_fault_is_found_with_its_first_thread() {
    on_each(gpus(), |target| {
        (WITHOUT_FAULT.iter())
            .for_each(|bug| bug.assert_found(&bug.run(&bugs(), target, "--check").finish()));
    });
}

#[test]
fn every_family_and_runtime_is_checked() {
    let ragged = &WITHOUT_FAULT[3];
    let targets = hip_pairings(&["gfx908", "gfx90a", "gfx1030", "gfx1100"]);
    on_each(targets, |target| {
        ragged.assert_found(&ragged.run(&bugs(), target, "--check").finish());
        Run::new("check/sound", target)
            .args(["whole_arena"])
            .agent(["--check"])
            .finish()
            .assert_healthy();
    });
}

#[test]
fn unoptimised_code_is_checked() {
    on_each(
        gpus().into_iter().take(if full_matrix() { 6 } else { 1 }),
        |target| {
            for bug in &WITHOUT_FAULT[..8] {
                bug.assert_found(&bug.run(&bugs().flag("-O0"), target, "--check").finish());
            }
        },
    );
}

/// At -O0 their `blockDim` reads constants, which share a section with strings.
#[test]
fn hips_own_headers_are_checked_unoptimised() {
    let program = Program::new("check/with_headers").flag("-O0");
    on_each(since_rocm_6(targets(&["gfx90a"])), |target| {
        let outcome = Run::new(&program, target).agent(["--check"]).finish();
        assert_eq!(outcome.report()["culprit"]["thread"], json!([72, 0, 0]));
    });
}

#[test]
fn bad_pointers_and_huge_grids_are_found_without_being_run() {
    on_each(simulated(&["gfx942"]), |target| {
        for bug in &NOT_RUN {
            bug.assert_found(
                &bug.run(&bugs(), target, "--check")
                    .sim(["--skip-kernels"])
                    .finish(),
            );
        }
    });
}

#[test]
fn a_signed_division_in_a_huge_grid_is_shown_sound() {
    on_each(simulated(&["gfx942", "gfx1201"]), |target| {
        let outcome = Run::new("check/sound", target)
            .args(["large_division"])
            .sim(["--skip-kernels"])
            .agent(["--check", "--check-summary"])
            .finish();
        outcome.assert_stderr_has("no bad access found");
        outcome.assert_stderr_has("1 launch: 1 wholly");
    });
}

#[test]
fn addresses_that_depend_on_data_need_check_all() {
    on_each(gpus(), |target| {
        for bug in &BY_DATA {
            bug.assert_found(&bug.run(&bugs(), target, "--check=all").finish());
            let quick = bug
                .run(&bugs(), target, "--check")
                .agent(["--check-summary"])
                .finish();
            quick.assert_stderr_has("no bad access found");
            quick.assert_stderr_has("some addresses depend on data, which --check=all reads");
        }
    });
}

#[test]
fn a_sound_program_has_no_finding() {
    on_each(gpus(), |target| {
        for (name, is_whole) in SOUND {
            let run = Run::new("check/sound", target).args([name]);
            run.clone().agent(["--check"]).finish().assert_healthy();
            let thorough = run.agent(["--check=all", "--check-summary"]).finish();
            thorough.assert_success();
            thorough.assert_stderr_has("no bad access found");
            assert_eq!(
                thorough.stderr.contains("wholly, 0 partly, 0 not at all"),
                is_whole,
                "{name}"
            );
        }
    });
}

#[test]
fn a_remembered_verdict_is_not_given_to_a_launch_that_differs() {
    on_each(gpus().pop(), |target| {
        for name in ["other_grid", "other_scalar", "other_size", "other_offset"] {
            let outcome = Run::new(bugs(), target)
                .args([name])
                .agent(["--check"])
                .finish();
            outcome.assert_stderr_has("write in 1 launch: kernel=scaled");
            outcome.assert_stderr_has("21 launches: 21 wholly");
        }
        for name in ["other_shifted_size", "other_order", "other_packed_size"] {
            let run = Run::new(bugs(), target).args([name]).agent(["--check"]);
            run.finish().assert_stderr_has("write in 1 launch: kernel=");
        }
    });
}

#[test]
fn a_graphs_launches_are_checked() {
    let bug = Bug {
        name: "in_graph",
        ..WITHOUT_FAULT[0]
    };
    on_each(gpus().pop(), |target| {
        for option in ["--check", "--check=all"] {
            bug.assert_found(&bug.run(&bugs(), target, option).finish());
        }
    });
}
