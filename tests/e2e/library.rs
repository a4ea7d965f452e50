//! The library as a file, and what a report holds when something that it uses is absent.

use serde_json::Value;

use crate::harness::{Outcome, Program, Run, agent_library, pairings_of, rocr_debug, targets};

fn plain_trap() -> Program {
    Program::new("trap").plain_hsa()
}

/// The entry of `missing` whose subject contains `what`.
fn missing<'a>(report: &'a Value, what: &str) -> &'a Value {
    let mut entries = report["missing"].as_array().unwrap().iter();
    let entry = entries.find(|entry| entry["what"].as_str().unwrap().contains(what));
    entry.unwrap_or_else(|| panic!("no {what:?} in {}", report["missing"]))
}

fn dynamic_entries(tag: &str) -> Vec<String> {
    let listing = Outcome::of("readelf", ["-dW".into(), agent_library()]);
    let lines = listing.stdout.lines().filter(|line| line.contains(tag));
    lines
        .map(|line| line.split(['[', ']']).nth(1).unwrap().into())
        .collect()
}

#[test]
fn it_has_its_soname_and_needs_only_libc_and_libgcc() {
    assert_eq!(dynamic_entries("(SONAME)"), ["librocr_debug_agent64.so.1"]);
    let mut needed = dynamic_entries("(NEEDED)");
    needed.retain(|name| !name.starts_with("ld-linux"));
    needed.sort();
    assert_eq!(needed, ["libc.so.6", "libgcc_s.so.1"]);
}

#[test]
fn it_exports_only_its_interface() {
    let listing = Outcome::of(
        "nm",
        ["-D".into(), "--defined-only".into(), agent_library()],
    );
    let names = listing
        .stdout
        .lines()
        .filter_map(|line| line.rsplit(' ').next());
    let mut exports: Vec<&str> = names.collect();
    exports.sort_unstable();
    let interface = [
        "HSA_AMD_TOOL_PRIORITY",
        "OnLoad",
        "OnUnload",
        "_r_rocm_debug_info",
        "_r_rocm_debug_mailbox",
        "rocr_debug_declare_block",
        "rocr_debug_release_block",
    ];
    assert_eq!(exports, interface);
    for line in listing.stdout.lines().filter(|line| line.contains(" D ")) {
        let address = u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap();
        assert!(address.is_multiple_of(8), "misaligned: {line}");
    }
}

#[test]
fn it_loads_in_python() {
    let script = "import ctypes, sys; print(bool(ctypes.CDLL(sys.argv[1]).OnLoad))";
    let (library, launcher) = (agent_library(), rocr_debug());
    let python = ["python3", "-c", script, library.to_str().unwrap()];
    let opened = Outcome::of(python[0], &python[1..]);
    let preloaded = Outcome::of(launcher, ["run", "--"].iter().chain(&python));
    for outcome in [opened, preloaded] {
        outcome.assert_healthy();
        assert_eq!(outcome.stdout, "True\n");
    }
}

#[test]
fn without_debug_info_it_gives_kernel_and_offset() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(plain_trap().flag("-g0"), &target).finish();
        outcome.assert_aborted();
        let report = outcome.report();
        let frame = &report["culprit"]["frames"][0];
        assert_eq!(frame["function"], "validate(int*, unsigned int)");
        assert_eq!(frame["line"], Value::Null);
        outcome.assert_stderr_has(&format!("+{:#x}", frame["offset"].as_u64().unwrap()));
        let remedy = missing(&report, "source line")["remedy"].as_str().unwrap();
        assert!(remedy.contains("-g"));
        outcome.assert_stderr_has(remedy);
    }
}

#[test]
fn without_a_disassembler_it_still_gives_the_place() {
    for target in targets(&["gfx908"]) {
        let run = Run::new(plain_trap(), &target);
        run.finish().assert_stderr_has("s_trap 2");
        let outcome = run
            .env("ROCR_DEBUG_DISASSEMBLER", "libLLVM-absent.so")
            .finish();
        outcome.assert_aborted();
        let report = outcome.report();
        let frame = &report["culprit"]["frames"][0];
        assert_eq!(frame["line"], outcome.line("fault"));
        let offset = report["culprit"]["frames"][1]["offset"].as_u64().unwrap();
        outcome.assert_stderr_has(&format!("<+{offset}>:    .long {}", target.s_trap_2()));
        outcome.assert_stderr_has(missing(&report, "disassembly")["remedy"].as_str().unwrap());
    }
}

#[test]
fn registers_all_and_output_change_the_text() {
    for target in targets(&["gfx908"]) {
        let run = Run::new(plain_trap(), &target);
        assert!(!run.finish().stderr.contains(" v0:"));
        let outcome = run
            .agent(["--registers", "--all", "--output=my report.txt"])
            .finish();
        outcome.assert_aborted();
        assert!(!outcome.stderr.contains("wave_"));
        let text = outcome.read("my report.txt");
        assert!(text.contains("(stopped, reason: ASSERT_TRAP)") && text.contains(" v0:"));
        let report = outcome.report();
        assert_eq!(
            report["wave_count"],
            report["waves"].as_array().unwrap().len()
        );
    }
}

#[test]
fn gdb_stops_at_the_queue_create_probe() {
    let commands = [
        "set breakpoint pending on",
        "break -probe-stap rocm_gdb_agent:queue_create",
        "run",
        "backtrace -1",
        "delete",
        "continue",
    ];
    for target in pairings_of(&["gfx908"]) {
        let outcome = Run::new(Program::new("vector_add").plain_hsa(), &target)
            .under(["gdb", "-nx", "-batch"])
            .under(commands.iter().flat_map(|command| ["-ex", command]))
            .under(["--args"])
            .finish();
        outcome.assert_stdout_has("Breakpoint 1, ");
        outcome.assert_stdout_has("vector_add.hip:");
        outcome.assert_stdout_has("result=ok");
        outcome.assert_stdout_has("exited normally");
    }
}
