//! `rocr-debug merge`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Outcome, Program, Run, rocr_debug, targets};

fn merge(directory: &Path, options: &[&str]) -> Outcome {
    let arguments = ["merge", directory.to_str().unwrap()];
    Outcome::of(rocr_debug(), arguments.iter().chain(options))
}

fn merged(directory: &Path) -> Value {
    serde_json::from_str(&merge(directory, &["--json"]).stdout).unwrap()
}

#[test]
fn eight_ranks_under_mpirun_give_two_groups() {
    for target in targets(&["gfx908"]) {
        // By default mpirun kills the job at its first death, before other ranks can fault.
        let outcome = Run::new(Program::new("ranks").plain_hsa(), &target)
            .under([
                "mpirun",
                "--allow-run-as-root",
                "--oversubscribe",
                "-n",
                "8",
            ])
            .under(["sh", "-c", "\"$@\"; true", "sh"])
            .finish();
        outcome.assert_success();
        assert_eq!(
            outcome.files().len(),
            3,
            "ranks with one file name keep their reports"
        );

        let landmarks = ["GPU ", "wave_", "End of disassembly"];
        let landmark = |line: &str| landmarks.iter().position(|it| line.starts_with(it));
        let order: Vec<usize> = outcome.stderr.lines().filter_map(landmark).collect();
        assert_eq!(order, [0, 1, 2].repeat(3), "the texts do not interleave");

        let job = merged(&outcome.path(""));
        let mut groups = job["groups"].as_array().unwrap().clone();
        groups.sort_by_key(|group| group["kind"].to_string());
        let place = |mark| format!("ranks.hip:{}", outcome.line(mark));
        assert_eq!(groups.len(), 2);
        assert_eq!(groups[0]["ranks"], json!([2, 3]));
        assert_eq!(groups[0]["cause"], "null_pointer");
        assert_eq!(
            groups[0]["places"].as_array().unwrap().last().unwrap(),
            &place("fault")
        );
        assert_eq!(groups[1]["ranks"], json!([6]));
        assert_eq!(groups[1]["places"], json!([place("trap")]));
        merge(&outcome.path(""), &[]).assert_stdout_has("No report from ranks 0-1,4-5,7.");
    }
}

struct Job(TempDir);

impl Job {
    fn new() -> Self {
        Self(TempDir::with_prefix("my job é ").unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn add(&self, rank: u32, time_ms: u64, mut report: Value) {
        report["schema_version"] = json!(1);
        report["time_ms"] = json!(time_ms);
        let host = format!("n{}", rank / 4);
        report["process"] = json!({"pid": 100 + rank, "host": host, "rank": rank, "world_size": 8});
        self.write(&format!("{rank}-{time_ms}.json"), &format!("{report:#}"));
    }
}

fn fault(kernel: &str, line: u32, cause: &str, address: u32) -> Value {
    let frames = [json!({"file": format!("/build/{address}/a.hip"), "line": line})];
    let culprit = json!({"kernel": kernel, "frames": frames, "address": format!("{address:#x}")});
    json!({"kind": "memory_fault", "culprit": culprit, "cause": {"kind": cause}})
}

fn hang(activity: &str, line: u32) -> Value {
    let frames = [json!({"file": "a.hip", "line": line})];
    let finding = json!({"kind": activity, "kernel": "all_reduce()", "frames": frames});
    json!({"kind": "hang", "hang": {"state": "stuck", "findings": [finding]}})
}

#[test]
fn groups_go_by_bug_not_address_and_the_earliest_comes_first() {
    let job = Job::new();
    for rank in [0, 1, 2, 4] {
        job.add(
            rank,
            2500 - u64::from(rank),
            fault("f()", 3, "overrun", rank),
        );
    }
    job.add(5, 1000, fault("f()", 3, "use_after_free", 0));
    job.add(6, 3000, fault("f()", 4, "overrun", 0));
    job.add(6, 4000, fault("g\u{1b}[2J()", 3, "overrun", 0));
    let outcome = merge(job.0.path(), &[]);
    outcome.assert_healthy();
    let text = outcome
        .stdout
        .replace(job.0.path().to_str().unwrap(), "DIR");
    let start = "4 groups in 7 reports

1. memory fault: use after free in f
  at      a.hip:3
  ranks   5
  hosts   n1
  first   rank 5 on n1, the earliest of all
  report  DIR/5-1000.json (1 of 1)

2. memory fault: overrun in f
  at      a.hip:3
  ranks   0-2,4
  hosts   n0, n1
  first   rank 4 on n1, 1.496 s after group 1
  report  DIR/4-2496.json (1 of 4)
";
    assert_eq!(&text[..start.len()], start);
    assert!(text.ends_with("\nNo report from ranks 3,7.\n") && !text.contains('\u{1b}'));
}

#[test]
fn the_odd_rank_of_a_hang_is_pointed_out() {
    let job = Job::new();
    job.add(0, 1, hang("advancing", 1));
    for rank in 0..7 {
        job.add(rank, 2, hang("spinning", if rank == 5 { 9 } else { 7 }));
    }
    let summary = merged(job.0.path());
    assert_eq!(summary["odd_ranks"], json!([5]));
    assert_eq!(summary["silent_ranks"], json!([7]));
    let text = merge(job.0.path(), &["--ranks=10"]);
    text.assert_stdout_has("Odd one out: rank 5.");
    text.assert_stdout_has("No report from ranks 7-9.");

    // With no majority, no rank is odd.
    for rank in [0, 1, 7] {
        job.add(rank, 3, hang("spinning", 9));
    }
    assert_eq!(merged(job.0.path())["odd_ranks"], json!([]));
}

#[test]
fn damaged_files_are_named_and_skipped() {
    let job = Job::new();
    assert_eq!(merge(job.0.path(), &[]).status.code(), Some(1));
    job.add(0, 1, fault("f()", 3, "overrun", 0));
    let good = fs::read_to_string(job.0.path().join("0-1.json")).unwrap();
    job.write(
        "windows.JSON",
        &format!("\u{feff}{}", good.replace('\n', "\r\n")),
    );
    job.write("slurm-1.out", "not a report, and not taken for one");
    job.write("newer.json", &good.replace("version\": 1", "version\": 2"));
    job.write(
        "vast.json",
        &good.replace("size\": 8", "size\": 4000000000"),
    );
    let mut random = fastrand::Rng::with_seed(1);
    for index in 0..50 {
        job.write(
            &format!("cut-{index}.json"),
            &good[..random.usize(..good.len())],
        );
    }
    let twice = job.0.path().join("0-1.json");
    let outcome = merge(job.0.path(), &[twice.to_str().unwrap(), "absent.json"]);
    outcome.assert_success();
    outcome.assert_stdout_has("1 group in 2 reports");
    outcome.assert_stdout_has("53 files could not be read");
    for name in ["cut-49.json", "newer.json", "vast.json", "absent.json"] {
        outcome.assert_stderr_has(name);
    }
}
