//! Every way of loading the agent really loads it, once.

use std::fs;

use super::{
    after_other_tool, assert_trap_reported, json_reports, on, on_both_paths, other_tool, program,
    steps,
};
use crate::harness::{Loading, Run, agent_library};

#[test]
fn by_the_tool_list_by_preloading_and_by_both() {
    for target in on_both_paths() {
        for loading in [Loading::ToolsLib, Loading::Preload, Loading::Launcher] {
            let outcome = steps(&target, "trap hang").loading(loading).finish();
            assert_trap_reported(&outcome);
            assert_eq!(json_reports(&outcome).len(), 1, "{loading:?}");
        }
    }
}

#[test]
fn of_two_installations_only_one_reports() {
    let directory = tempfile::tempdir().unwrap();
    let copy = directory.path().join(agent_library().file_name().unwrap());
    fs::copy(agent_library(), &copy).unwrap();
    for target in on_both_paths() {
        for (variable, loading) in [
            ("HSA_TOOLS_LIB", Loading::Launcher),
            ("LD_PRELOAD", Loading::ToolsLib),
        ] {
            // The simulator is preloaded too.
            let set = format!("{variable}=\"${variable} {}\" exec \"$@\"", copy.display());
            let run = steps(&target, "trap hang").under(["sh", "-c", &set, "sh"]);
            let outcome = run.loading(loading).agent(["-linfo"]).finish();
            assert_eq!(outcome.stderr.matches("loaded, on").count(), 1);
            assert_trap_reported(&outcome);
            assert_eq!(outcome.stderr.matches("GPU trap").count(), 1, "{variable}");
        }
    }
}

#[test]
fn beside_another_tool_in_either_order() {
    for target in on_both_paths() {
        let second = after_other_tool(steps(&target, "trap hang"), "nothing");
        let first = second.clone().env(
            "HSA_TOOLS_LIB",
            format!("{:?} {:?}", agent_library(), other_tool()),
        );
        let preloaded = second
            .clone()
            .env("HSA_TOOLS_LIB", other_tool())
            .loading(Loading::Preload);
        for outcome in [first, second, preloaded].map(|run| run.finish()) {
            assert_trap_reported(&outcome);
            assert_eq!(outcome.printed("other_tool"), "saw a queue");
        }
    }
}

/// Neither runtime here is built with rocprofiler-register, so this goes as far as its switch.
#[test]
fn preloading_asks_rocprofiler_register_not_to_skip_tools() {
    let preload = format!("LD_PRELOAD={}", agent_library().display());
    let outcome = crate::harness::Outcome::of(
        "env",
        [&preload, "printenv", "HSA_TOOLS_ROCPROFILER_V1_TOOLS"],
    );
    assert_eq!(outcome.stdout, "1\n");
}

#[test]
fn with_a_private_copy_of_the_runtime_that_python_opens_locally() {
    let script = "import ctypes, sys\n\
        ctypes.CDLL(sys.argv[1])\n\
        ctypes.CDLL(sys.argv[2]).run_steps(2, (ctypes.c_char_p * 2)(b'trap', b'hang'))";
    for target in on_both_paths() {
        let directory = tempfile::tempdir().unwrap();
        let (runtime, copy) = (
            target.runtime.library("hsa-runtime64").unwrap(),
            directory.path().join("libhsa-private.so"),
        );
        fs::copy(&runtime, &copy).unwrap();
        let module = program().flag("-shared").flag("-fPIC");
        let run = Run::new(module.clone(), &target)
            .executable("/usr/bin/python3")
            .args([
                "-c".as_ref(),
                script.as_ref(),
                copy.as_os_str(),
                module.build(&target).as_os_str(),
            ])
            .env("LD_LIBRARY_PATH", runtime.parent().unwrap());
        for loading in [Loading::ToolsLib, Loading::Preload] {
            let report = assert_trap_reported(&run.clone().loading(loading).finish());
            assert_eq!(
                report["trap_records"].as_array().unwrap().len(),
                usize::from(!target.has_traps_off())
            );
        }
    }
}

#[test]
fn a_bad_option_costs_one_message_in_the_library() {
    for target in on("gfx908") {
        let run = steps(&target, "trap hang").loading(Loading::ToolsLib);
        let outcome = run
            .agent(["--nonsense=\x1b[2J", "--output=two words.txt"])
            .finish();
        assert_trap_reported(&outcome);
        assert_eq!(outcome.stderr.matches("rocr-debug-agent:").count(), 1);
        outcome.assert_stderr_has("--nonsense");
        assert!(outcome.read("two words.txt").contains("abort_wave"));
    }
}
