//! Scripted runs of stock gdb.

mod breakpoints;
mod launcher;
mod limits;
mod source;

use std::process::Command;

use crate::harness::{
    Loading, Outcome, Program, Run, Running, Target, agent_library, on_each, pairings_of,
    rocr_debug, targets,
};

const ISAS: &[&str] = &["gfx90a", "gfx942", "gfx1201"];

/// Runs to `main`, by when the agent is loaded. Reading the symbols of LLVM, which comes later,
/// would take most of a test's time.
const START: &str = "start\nset auto-solib-add off";

fn plain(name: &str) -> Program {
    Program::new(name).plain_hsa()
}

/// gdb's arguments for a script. Each command's output follows a line that repeats it.
fn scripted(commands: &[&str]) -> Vec<String> {
    let commands = commands.iter().flat_map(|command| command.lines());
    let each = |command| {
        [
            "-ex",
            &format!("echo \\n(gdb) {command}\\n"),
            "-ex",
            command,
        ]
        .map(String::from)
    };
    let options = ["-nx", "-batch"].map(String::from);
    options.into_iter().chain(commands.flat_map(each)).collect()
}

/// `rocr-debug gdb OPTIONS -- PROGRAM`.
fn debug(program: Program, target: &Target, options: &[&str], commands: &[&str]) -> Run {
    Run::new(program, target)
        .no_agent()
        .under([rocr_debug()])
        .under(["gdb"])
        .under(options)
        .under(scripted(commands))
        .under(["--"])
}

/// What each use of a command printed.
fn outputs<'a>(outcome: &'a Outcome, command: &str) -> Vec<&'a str> {
    let parts = outcome.stdout.split("\n(gdb) ");
    let outputs = parts.filter_map(|part| part.strip_prefix(command)?.strip_prefix('\n'));
    outputs.collect()
}

/// The cells of a table, without its titles and gdb's notices.
fn table(output: &str) -> Vec<Vec<&str>> {
    let is_row = |line: &&str| line.starts_with(|first: char| first.is_ascii_digit());
    let cells = |line| {
        str::split(line, "  ")
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
    };
    let rows = output
        .lines()
        .filter(is_row)
        .map(|line| cells(line).collect());
    // gdb's own source lines start with a number too.
    rows.filter(|row: &Vec<_>| row.len() > 3).collect()
}

#[track_caller]
fn assert_has(output: &str, text: &str) {
    assert!(output.contains(text), "no {text:?} in:\n{output}");
}

#[track_caller]
fn assert_finished(outcome: &Outcome) {
    outcome.assert_stdout_has("result=ok");
    outcome.assert_stdout_has("exited normally");
    assert!(!outcome.stderr.contains("Python Exception"));
}

#[test]
fn a_fault_stops_gdb_and_each_command_shows_it() {
    let commands = [
        START,
        "continue",
        "rocm agents",
        "rocm queues",
        "rocm code-objects",
        "rocm report",
        "rocm waves",
        "rocm wave 1",
        "shell cp /dev/stderr before-abort",
        "continue",
        "rocm report",
    ];
    on_each(targets(ISAS), |target| {
        let options = ["--json=report.json", "--output=my report.txt"];
        let outcome = debug(plain("memory_fault"), target, &options, &commands).finish();
        let output = |command| outputs(&outcome, command)[0];
        let (report, text) = (outcome.report(), outcome.read("my report.txt"));
        let wave = &report["wave_groups"][0]["wave"];

        let continued = outputs(&outcome, "continue");
        assert_has(continued[0], text.trim_start().lines().next().unwrap());
        assert!(!outcome.read("before-abort").contains("Memory access fault"));
        assert_has(continued[1], "SIGABRT");
        outcome.assert_stderr_has("Memory access fault");

        let gpus = table(output("rocm agents"));
        assert_eq!((gpus[0][0], gpus[0][2], gpus[0][6]), ("0", target.isa, "1"));
        let queues = table(output("rocm queues"));
        assert_eq!(queues.len(), 1);
        assert_eq!(queues[0][0], wave["queue"].to_string());
        assert_eq!(queues[0][3..], ["64", "0", "1", "failed"]);

        let listing = &report["wave_groups"][0]["disassembly"];
        let objects = table(output("rocm code-objects"));
        assert_eq!(objects.len(), 1);
        assert_eq!(listing["loaded_at"], serde_json::json!(objects[0][1..3]));
        let uri = listing["code_object"].as_str().unwrap();
        assert!(uri.starts_with(objects[0][3].trim_end_matches("...")));

        let reports = outputs(&outcome, "rocm report");
        assert_has(reports[0], &text);
        assert_has(reports[1], text.trim_start().lines().next().unwrap());

        let waves = table(output("rocm waves"));
        assert_eq!(report["wave_count"], waves.len());
        let row = &waves[wave["id"].as_u64().unwrap() as usize - 1];
        assert_eq!((row[3], row[5]), ("(2,1,0)", "MEMORY_VIOLATION"));
        assert_eq!(wave["pc"], row[6]);
        assert_eq!(row[8], "gather(int*, int const*, int const*)");

        let pc = format!("wave_1: pc={}", waves[0][6]);
        for part in [
            &pc, " s0: ", " v0: ", "exec: ", " => ", "s_wait", "// mark:",
        ] {
            assert_has(output("rocm wave 1"), part);
        }
    });
}

#[test]
fn it_attaches_to_a_running_program_which_then_finishes() {
    on_each(targets(ISAS), |target| {
        let mut program = Run::new(plain("gdb/waiting"), target).spawn();
        program.wait_for("waiting=2");
        let commands = ["rocm queues", "rocm waves", "rocm wave 2", "rocm report"];
        let mut gdb = Command::new(rocr_debug());
        gdb.args(["gdb", "-p", &program.pid().to_string()])
            .args(["--gdb=gdb -iex 'set auto-solib-add off'"])
            .args(scripted(&["sharedlibrary librocr_debug_agent64"]))
            .args(scripted(&commands));
        let gdb = Running::command(gdb).finish();
        gdb.assert_success();
        program.send_line("");
        let outcome = program.finish();
        outcome.assert_healthy();
        outcome.assert_stdout_has("result=ok");

        assert_eq!(table(outputs(&gdb, "rocm queues")[0])[0][6], "busy");
        let waves = table(outputs(&gdb, "rocm waves")[0]);
        let mut blocks: Vec<_> = waves.iter().map(|row| row[3]).collect();
        blocks.sort_unstable();
        assert_eq!(blocks, ["(0,0,0)", "(1,0,0)"]);
        assert!(waves.iter().all(|row| row[5] == "running"));
        let place = format!("waiting.hip:{}", outcome.line("wait"));
        assert!(waves.iter().any(|row| row[7] == place));
        let header = format!("wave_2: pc={}", waves[1][6]);
        assert_has(outputs(&gdb, "rocm wave 2")[0], &header);
        assert_has(outputs(&gdb, "rocm report")[0], "2 running");
    });
}

#[test]
fn rocm_break_stops_the_host_at_the_launch() {
    let commands = [
        "rocm break accumulate",
        "rocm break 'sums::accumulate<unsigned int>'",
        "rocm break accumulate<unsigned int>(unsigned int *,unsigned int,bool)",
        "rocm break _ZN4sums10accumulateIjEEvPT_jb",
        "rocm break ccumulate",
        "rocm break sums",
        "rocm break accumulate<float>",
        "rocm break warm_up\nignore 8 1",
        START,
        "continue",
        "rocm waves",
        "frame",
        "next",
        "continue",
    ];
    // The old HIP and the new one.
    on_each(pairings_of(&["gfx90a"]), |target| {
        let outcome = debug(Program::new("gdb/breakpoints"), target, &[], &commands)
            .args(["nobody"])
            .finish();
        assert_finished(&outcome);
        let stop = outputs(&outcome, "continue")[0];
        let hits = stop.lines().filter_map(|line| {
            let (number, launch) = line.strip_prefix("Breakpoint ")?.split_once(", ")?;
            assert_has(launch, "accumulate<unsigned int>");
            assert_has(launch, "<<<(2,1,1), (128,1,1)>>>");
            Some(number)
        });
        assert_eq!(hits.collect::<Vec<_>>(), ["1", "2", "3", "4"]);
        let place = format!("breakpoints.hip:{}", outcome.line("launch"));
        assert_has(stop, &place);
        assert_has(outputs(&outcome, "rocm waves")[0], "No waves.");
        assert_has(outputs(&outcome, "frame")[0], &place);
    });
}

#[test]
fn the_lists_hold_an_entry_at_its_probes_and_only_between_them() {
    let source = r#"#include "catalogue.h"
        __global__ void nothing() {}
        int main() {
          hsa_queue_t *queues[2];
          hsa_executable_t executables[2];
          hsa_agent_t agent = machine().gpus[0].agent;
          for (int i : {0, 1}) {
            CHECK(hsa_queue_create(agent, 64 << i, HSA_QUEUE_TYPE_MULTI, 0, 0, 0, 0, &queues[i]));
            executables[i] = load_kernels(agent);
          }
          for (int i : {0, 1}) {
            CHECK(hsa_queue_destroy(queues[i]));
            CHECK(hsa_executable_destroy(executables[i]));
          }
          CHECK(hsa_shut_down());
          SAY("result=ok");
        }"#;
    let source = format!("#include <initializer_list>\n{source}");
    // The probe, the sizes of the queues, and how many code objects and GPUs there are.
    let stops: [(&str, &[&str], usize, usize); 12] = [
        ("init_start", &[], 0, 0),
        ("init_complete", &[], 0, 1),
        ("queue_create", &["64"], 0, 1),
        ("exec_load", &["64"], 1, 1),
        ("queue_create", &["64", "128"], 1, 1),
        ("exec_load", &["64", "128"], 2, 1),
        ("queue_destroy", &["64", "128"], 2, 1),
        ("exec_unload", &["128"], 2, 1),
        ("queue_destroy", &["128"], 1, 1),
        ("exec_unload", &[], 1, 1),
        ("fini_start", &[], 0, 1),
        ("fini_complete", &[], 0, 0),
    ];
    let look = "continue\nrocm agents\nrocm queues\nrocm code-objects";
    let mut commands = vec![START.to_owned()];
    for (probe, ..) in stops {
        commands.push(format!("tbreak -probe-stap rocm_gdb_agent:{probe}\n{look}"));
    }
    commands.push("rocm waves\ncontinue".into());
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    on_each(targets(&["gfx90a"]), |target| {
        let program = Program::from_source("lists", &source).plain_hsa();
        let outcome = debug(program, target, &[], &commands).finish();
        assert_finished(&outcome);
        for (index, (probe, sizes, objects, gpus)) in stops.into_iter().enumerate() {
            let rows = |command| table(outputs(&outcome, command)[index]);
            let queues: Vec<_> = rows("rocm queues").iter().map(|row| row[3]).collect();
            let found = (rows("rocm code-objects").len(), rows("rocm agents").len());
            assert_eq!((&queues[..], found), (sizes, (objects, gpus)), "{probe}");
        }
        outcome.assert_stderr_has("has shut down");
    });
}

#[test]
fn the_library_brings_the_script_to_a_plain_gdb() {
    let trust = format!("add-auto-load-safe-path {}", agent_library().display());
    let too_long = format!("rocm report {}", "--all ".repeat(30));
    let refused = [
        ("rocm wave 999", "There is no wave 999"),
        ("rocm wave é", "There is no wave é"),
        ("rocm wave", "Name one wave"),
        ("rocm waves 1", "takes no argument"),
        ("rocm report --json", "not \"--json\""),
        ("rocm break", "Name the kernel"),
        ("rocm threads", "Undefined rocm command"),
        (&too_long, "longer than 128 bytes"),
    ];
    let mut commands = vec!["run", "help rocm", "rocm report --format=classic"];
    commands.extend(refused.map(|(command, _)| command));
    on_each(targets(&["gfx90a"]), |target| {
        let outcome = Run::new(plain("memory_fault"), target)
            .loading(Loading::ToolsLib)
            .env("ROCR_DEBUG_DISASSEMBLER", "none")
            .env("LC_ALL", "C.UTF-8")
            .under(["gdb", "-iex", &trust])
            .under(scripted(&commands))
            .under(["--args"])
            .finish();
        assert_has(outputs(&outcome, "run")[0], "The GPU is stopped");
        assert_has(
            outputs(&outcome, "help rocm")[0],
            "rocm code-objects -- List",
        );
        assert_has(outputs(&outcome, commands[2])[0], " v0: ");
        for (_, message) in refused {
            outcome.assert_stderr_has(message);
        }
    });
}
