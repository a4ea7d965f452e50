//! Where reports go, and what happens when they cannot.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::SystemTime;

use super::{assert_trap_reported, on, steps};

#[test]
fn files_are_private_and_stay_where_the_program_started() {
    for target in on("gfx908") {
        let options = [
            "--output=text for %e é.txt",
            "--core=%p.core",
            "-s",
            "objects",
        ];
        let outcome = steps(&target, "start leave-directory trap hang")
            .agent(options)
            .finish();
        assert_trap_reported(&outcome);
        let files = outcome.files();
        assert_eq!(files.len(), 4, "{files:?}");
        assert!(files.contains(&format!("{}.core", outcome.pid)));
        let objects = fs::read_dir(outcome.path("objects"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        for path in files.iter().map(|name| outcome.path(name)).chain(objects) {
            assert_eq!(
                fs::metadata(&path).unwrap().permissions().mode() & 0o077,
                0,
                "{path:?}"
            );
        }
    }
}

#[test]
fn what_cannot_be_written_goes_to_stderr_with_the_cause() {
    for target in on("gfx908") {
        for (place, cause) in [
            ("/dev/null/report", "Not a directory"),
            ("/dev/full", "No space left"),
        ] {
            let options = ["--output", place, "--json", place, "--core", place];
            let outcome = steps(&target, "trap hang")
                .no_json()
                .agent(options)
                .finish();
            outcome.assert_aborted();
            outcome.assert_stderr_has("End of disassembly");
            let (_, report) = outcome.stderr.split_once("GPU trap").unwrap();
            assert_eq!(report.matches(cause).count(), 3);
        }
    }
}

#[test]
fn a_file_cut_short_by_a_size_limit_is_removed() {
    for target in on("gfx908") {
        let mut running = steps(&target, "start read trap hang")
            .no_json()
            .agent(["--core=gpu.core"])
            .spawn();
        running.wait_for("step=read");
        crate::harness::Outcome::of(
            "prlimit",
            ["--fsize=8000", "--pid", &running.pid().to_string()],
        )
        .assert_success();
        let outcome = running.finish();
        outcome.assert_aborted();
        outcome.assert_stderr_has("File too large");
        assert_eq!(outcome.files(), [""; 0]);
    }
}

#[test]
fn a_closed_or_broken_stderr_costs_only_the_text() {
    for target in on("gfx908") {
        assert_trap_reported(&steps(&target, "start close-stderr trap hang").finish());
        assert_trap_reported(&steps(&target, "close-stderr trap hang").finish());

        let outcome = steps(&target, "break-stderr spin quit release shut-down")
            .agent(["-lverbose"])
            .finish();
        outcome.assert_success();
        assert_eq!(outcome.report()["kind"], "requested");
    }
}

#[test]
fn later_text_is_added_to_the_same_file() {
    for target in on("gfx908") {
        let outcome = steps(&target, "survive-a-trap survive-a-trap")
            .no_json()
            .agent(["-o", "text"])
            .finish();
        outcome.assert_success();
        assert_eq!(
            outcome.read("text").matches("End of disassembly").count(),
            2
        );
    }
}

#[test]
fn an_earlier_runs_file_is_replaced_unless_it_may_be_another_ranks() {
    for target in on("gfx908") {
        for rank in [None, Some("3")] {
            let directory = tempfile::tempdir().unwrap();
            let path = directory.path().join("report.json");
            File::create(&path)
                .unwrap()
                .set_modified(SystemTime::UNIX_EPOCH)
                .unwrap();
            let run = steps(&target, "trap hang")
                .no_json()
                .agent(["--json".as_ref(), path.as_os_str()]);
            let outcome = rank
                .into_iter()
                .fold(run, |run, rank| run.env("PMI_RANK", rank))
                .finish();
            let name = if rank.is_some() {
                "report.rank3.json"
            } else {
                "report.json"
            };
            assert_eq!(outcome.json(directory.path().join(name))["kind"], "trap");
            assert_eq!(fs::metadata(&path).unwrap().len() == 0, rank.is_some());
        }
    }
}

#[test]
fn the_rank_is_that_of_the_innermost_launcher() {
    let jobs = [
        (
            &[("OMPI_COMM_WORLD_RANK", "5"), ("SLURM_PROCID", "0")][..],
            5,
        ),
        (&[("SLURM_PROCID", "2")], 2),
        (&[("RANK", "17"), ("SLURM_PROCID", "2")], 17),
        (&[("RANK", "gold"), ("PMI_RANK", "4")], 4),
    ];
    for target in on("gfx908") {
        for (variables, rank) in jobs {
            let run = steps(&target, "trap hang").agent(["--output=%r.txt"]);
            let outcome = variables
                .iter()
                .fold(run, |run, (name, value)| run.env(name, value))
                .finish();
            assert_eq!(outcome.report()["process"]["rank"], rank);
            assert!(
                outcome
                    .read(format!("{rank}.txt"))
                    .contains(&format!("rank {rank} on "))
            );
        }
    }
}
