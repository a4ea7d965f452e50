//! The program has little stack, memory or room for processes.

use super::{
    as_bare, as_bare_despite, as_bare_despite_a_dump, assert_diagnosed, assert_undiagnosed, hip,
    hsa, program, run_of, without_privileges,
};
use crate::harness::Outcome;
use crate::host::{assert_missing, dump, on, on_both_paths};

#[test]
fn a_launch_or_an_allocation_takes_at_most_2_kib_more_stack() {
    for target in on_both_paths() {
        let script = "launch allocate measure-stack: enqueue measure-stack: allocate";
        for run in [hip(&target, script), hsa(&target, script)] {
            // The loader's own lazy binding takes more than either, and would hide the difference.
            let run = run.env("LD_BIND_NOW", "1");
            let (bare, watched) = (run.clone().no_agent().finish(), run.finish());
            for step in ["stack enqueue", "stack allocate"] {
                let bytes = |outcome: &Outcome| outcome.printed(step).parse::<u32>().unwrap();
                let (bare, watched) = (bytes(&bare), bytes(&watched));
                assert!(
                    watched <= bare + 2048,
                    "{step}: {watched} bytes, and {bare} without the agent"
                );
            }
        }
    }
}

#[test]
fn a_thread_of_16_kib_can_launch_and_allocate_and_is_named_in_the_report() {
    for target in on_both_paths() {
        let script = "launch allocate on-16-KiB: launch on-16-KiB: allocate on-16-KiB: fault";
        for options in [&[][..], &["--guard"]] {
            let report = assert_diagnosed(&as_bare(&hip(&target, script).agent(options)));
            assert!(report["dispatch"].to_string().contains("take_next_step"));
        }
    }
}

#[test]
fn megabytes_of_thread_local_storage_leave_the_agents_threads_their_stack() {
    for target in on("gfx908") {
        for bytes in [(8 << 20) - 40_000, 16 << 20] {
            let program = program()
                .plain_hsa()
                .flag(&format!("-DTHREAD_LOCAL_BYTES={bytes}"));
            let run = run_of(program, &target, "fault").under(["prlimit", "--stack=67108864"]);
            // The simulator's own thread needs the room too.
            assert_diagnosed(&as_bare(&run.env("RUST_MIN_STACK", "67108864")));
        }
    }
}

#[test]
fn a_dump_at_the_limit_of_the_address_space_ends_nothing() {
    for target in on("gfx942") {
        as_bare_despite_a_dump(&hip(
            &target,
            "launch hoard limit-address-space read enqueue",
        ))
        .assert_success();
    }
}

#[test]
fn with_no_memory_at_all_the_agent_still_dumps_and_diagnoses() {
    for target in on("gfx942") {
        let script = "launch refuse-the-agent-memory read allocate on-16-KiB: launch fault";
        let outcome = as_bare_despite_a_dump(&hsa(&target, script));
        assert_eq!(outcome.report()["kind"], "requested");
        assert_eq!(outcome.json("report.2.json")["kind"], "memory_fault");
    }
}

#[test]
fn what_there_is_no_memory_for_is_named() {
    for target in on("gfx942") {
        // The list of buffers cannot be copied; or it cannot grow, and must not be believed.
        for script in [
            "launch hoard refuse-the-agent-memory",
            "launch refuse-the-agent-memory hoard",
        ] {
            let outcome =
                as_bare_despite(&hip(&target, &format!("{script} read launch")), |running| {
                    dump(running).assert_stdout_has("allocations: the process is out of memory");
                });
            outcome.assert_success();
            assert_missing(&outcome.report(), "out of memory");
        }
    }
}

#[test]
fn with_no_thread_or_process_to_be_had_the_waves_are_still_reported() {
    without_privileges("launch limit-processes fault", |outcome, target| {
        assert_undiagnosed(outcome, target, "no helper process could be started");
    });
}

#[test]
fn a_process_that_is_not_dumpable_gets_its_report() {
    without_privileges("become-undumpable launch fault", |outcome, _| {
        assert_missing(
            &assert_diagnosed(outcome),
            "/proc/self/mem cannot be opened",
        );
    });
}
