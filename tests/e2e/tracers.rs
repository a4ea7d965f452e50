//! The provider definition, the SystemTap tapset and the bpftrace scripts in `probes/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{
    Need, Outcome, Program, Run, Running, agent_library, repository, skip_for, targets,
};

fn probes(name: &str) -> PathBuf {
    repository().join("probes").join(name)
}

/// The name and the number of arguments of each probe in the provider definition.
fn defined() -> BTreeSet<(String, usize)> {
    let definition = fs::read_to_string(probes("rocm_gdb_agent.d")).unwrap();
    let declarations = definition
        .lines()
        .filter_map(|line| line.trim().strip_prefix("probe "));
    let describe = |declaration: &str| {
        let (name, arguments) = declaration
            .strip_suffix(");")
            .unwrap()
            .split_once('(')
            .unwrap();
        (name.to_owned(), arguments.split_terminator(',').count())
    };
    declarations.map(describe).collect()
}

fn installed(tool: &str) -> bool {
    let found = Command::new(tool).arg("--version").output().is_ok();
    if !found {
        skip_for(Need::Optional, tool);
    }
    found
}

#[test]
fn the_library_has_the_probes_of_the_provider_definition_and_no_others() {
    let notes = Outcome::of("readelf", ["-n".into(), agent_library()]);
    let field = |note: &str, label| {
        note.split_once(label)
            .unwrap()
            .1
            .lines()
            .next()
            .unwrap_or("")
            .trim()
            .to_owned()
    };
    let mut found = BTreeSet::new();
    for note in notes.stdout.split("NT_STAPSDT").skip(1) {
        assert_eq!(field(note, "Provider:"), "rocm_gdb_agent");
        let arguments = field(note, "Arguments:").matches('@').count();
        let name = field(note, "Name:");
        if ["dispatch", "memory_allocate", "memory_free"].contains(&&*name) {
            assert_ne!(field(note, "Semaphore:"), "0x0000000000000000", "{name}");
        }
        found.insert((name, arguments));
    }
    assert_eq!(found, defined());
    assert_eq!(found.len(), 13);
}

#[test]
fn systemtap_resolves_every_probe_and_argument_of_the_tapset_and_the_example() {
    if !installed("stap") {
        return;
    }
    // Passes 1 and 2 need no more of a kernel's build tree than this.
    let kernel = tempfile::tempdir().unwrap();
    fs::create_dir_all(kernel.path().join("include/config")).unwrap();
    let configuration = "CONFIG_UPROBES=y\nCONFIG_ARCH_SUPPORTS_UPROBES=y\nCONFIG_TRACEPOINTS=y\n";
    for (name, text) in [
        ("include/config/kernel.release", "6.1.0\n"),
        (".config", configuration),
        ("Module.symvers", ""),
        ("System.map", ""),
    ] {
        fs::write(kernel.path().join(name), text).unwrap();
    }
    let stap = |arguments: &[&str]| {
        let mut command = Command::new("/usr/bin/stap");
        command
            .env("PATH", agent_library().parent().unwrap())
            .env("SYSTEMTAP_DIR", kernel.path());
        command
            .arg("-r")
            .arg(kernel.path())
            .arg("-I")
            .arg(probes("tapset"))
            .args(arguments);
        let outcome = Running::command(command).finish();
        outcome.assert_success();
        outcome.stdout.clone()
    };
    stap(&["-p2", probes("incidents.stp").to_str().unwrap()]);
    // Unoptimised, so that arguments which nothing reads are resolved too.
    let points = Vec::from_iter(
        defined()
            .into_iter()
            .map(|(name, _)| format!("rocm.{name}")),
    );
    let script = format!("probe {} {{ println(name) }}", points.join(", "));
    assert!(stap(&["-p2", "-u", "-e", &script]).contains("grid_z:long"));
}

#[test]
fn the_bpftrace_scripts_see_launches_and_allocations() {
    if !installed("bpftrace") {
        return;
    }
    let mut trial = Command::new("bpftrace");
    if !trial
        .args(["-e", "BEGIN { exit(); }"])
        .output()
        .unwrap()
        .status
        .success()
    {
        return skip_for(
            Need::Optional,
            "root and a kernel with uprobes, for bpftrace",
        );
    }
    for target in targets(&["gfx90a"]) {
        let mut program = Run::new(Program::new("ledger/traced").plain_hsa(), &target).spawn();
        program.wait_for("ready");
        let mut tracers =
            ["launch_log.bt", "launch_counts.bt", "live_allocations.bt"].map(|script| {
                let mut command = Command::new("bpftrace");
                command
                    .args(["-B", "line", "-p", &program.pid().to_string()])
                    .arg(probes(script));
                Running::command(command)
            });
        for (tracer, greeting) in tracers.iter_mut().zip(["KERNEL", "Ctrl-C", "Ctrl-C"]) {
            tracer.wait_for(greeting);
        }
        program.send_line("");
        let program = program.finish();
        program.assert_healthy();
        // They end with the process that they trace.
        let [log, counts, live] = tracers.map(Running::finish);

        let thread = program.printed("thread");
        let launches = log
            .stdout
            .lines()
            .map(|line| line.split_whitespace().skip(1).collect::<Vec<_>>());
        let launches = launches.filter(|words| words.first() == Some(&thread));
        let launches: Vec<_> = launches.map(|words| words[2..].join(" ")).collect();
        let fill = |index| format!("{index} 16x12x2 8x4x2 fill(int*, int)");
        assert_eq!(
            launches,
            [
                fill(0),
                fill(1),
                fill(2),
                "3 64x1x1 64x1x1 void scale<int>(int*)".into()
            ]
        );
        counts.assert_stdout_has("@launches[fill(int*, int)]: 3");
        counts.assert_stdout_has("@launches[void scale<int>(int*)]: 1");
        live.assert_stdout_has(&format!(
            "@live_bytes[0, {}]: 1000",
            program.printed("kept")
        ));
        assert!(!live.stdout.contains(program.printed("freed")));
    }
}
