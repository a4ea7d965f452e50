//! Where reports go, and what happens when they cannot.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::time::SystemTime;

use super::{assert_trap_reported, on, steps};
use crate::harness::exhaustive;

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
        // Together these two wait for longer than the runtime's thread does for a sign of life.
        if exhaustive() {
            let outcome = steps(&target, "trap hang")
                .under(["sh", "-c", "mkfifo json core; exec \"$@\"", "sh"])
                .agent(["--json=json", "--core=core"])
                .limit_seconds(200)
                .finish();
            outcome.assert_stderr_has("End of disassembly");
            assert_eq!(outcome.stderr.matches("it stalled").count(), 2);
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
fn tee_adds_a_file_with_the_same_text_and_its_failure_costs_only_that() {
    for target in on("gfx908") {
        let run = steps(&target, "survive-a-trap survive-a-trap").no_json();
        let outcome = run.clone().agent(["--tee", "copy é.txt"]).finish();
        let copy = outcome.read("copy é.txt");
        assert_eq!(copy.matches("End of disassembly").count(), 2);
        assert_eq!(outcome.stderr, copy);

        let both = run.clone().agent(["--tee=copy", "--output=text"]).finish();
        assert_eq!((both.read("copy"), &*both.stderr), (both.read("text"), ""));

        let full = run.agent(["--tee=/dev/full"]).finish();
        full.assert_stderr_has("cannot write /dev/full");
        full.assert_stderr_has("End of disassembly");
    }
}

#[test]
fn an_empty_file_is_filled_unless_it_may_be_another_ranks() {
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
fn paths_are_made_ready_or_complained_of_at_the_start() {
    for target in on("gfx908") {
        let home = tempfile::TempDir::with_prefix("my 100%p home é ").unwrap();
        let options = [
            "--json=~/new/deep/r.json",
            "--core=cores/%p/gpu.core",
            "--output=/dev/null/x",
            "-s/dev/null",
        ];
        let run = steps(&target, "start read trap hang")
            .agent(options)
            .env("HOME", home.path());
        let mut running = run.spawn();
        running.wait_for("step=read");
        assert!(home.path().join("new/deep").is_dir());
        assert_eq!(fs::read_dir(running.path("cores")).unwrap().count(), 0);
        assert_eq!(
            running.stderr(),
            "rocr-debug-agent: --output: cannot write /dev/null/x: Not a directory (os error 20)\n\
             rocr-debug-agent: --save-code-objects: cannot write /dev/null: not a directory\n"
        );
        let outcome = running.finish();
        assert_eq!(
            outcome.json(home.path().join("new/deep/r.json"))["kind"],
            "trap"
        );
        assert!(
            outcome
                .path(format!("cores/{}/gpu.core", outcome.pid))
                .exists()
        );
    }
}

#[test]
fn the_jobs_own_log_keeps_every_line_in_order() {
    for target in on("gfx908") {
        let outcome = steps(&target, "survive-a-trap")
            .under(["sh", "-c", "exec >job.log; echo first; exec \"$@\"", "sh"])
            .agent(["-o", "job.log"])
            .finish();
        let log = outcome.read("job.log");
        let places = [
            "first\n",
            "step=survive",
            "GPU trap",
            "End of disassembly",
            "callback=",
        ]
        .map(|text| log.find(text).unwrap());
        assert!(places.is_sorted(), "{log}");
    }
}

#[test]
fn a_second_run_loses_nothing_of_the_first_and_keeps_links() {
    for target in on("gfx908") {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        let names = ["text", "json", "core"];
        names
            .iter()
            .for_each(|name| symlink(format!("real-{name}"), path(name)).unwrap());
        let run = steps(&target, "trap hang")
            .under(["env".as_ref(), "-C".as_ref(), directory.path()])
            .agent(["--output=text", "--json=json", "--core=core", "-sobjects"]);
        let state = || {
            names.map(|name| {
                (
                    path(name).metadata().unwrap().ino(),
                    fs::read(path(name)).unwrap(),
                )
            })
        };

        run.finish().assert_aborted();
        let first = state();
        let outcome = run.finish();
        let second = state();
        assert!(names.iter().all(|name| path(name).is_symlink()));
        assert!(
            first
                .iter()
                .zip(&second)
                .all(|(old, new)| old.0 == new.0 && old.1 != new.1)
        );
        assert!(second[0].1.starts_with(&first[0].1));
        assert_eq!(outcome.json(path("json"))["process"]["pid"], outcome.pid);
        assert_eq!(fs::read(path("json.~1~")).unwrap(), first[1].1);
        assert_eq!(fs::read(path("core.~1~")).unwrap(), first[2].1);
        assert_eq!(fs::read_dir(path("objects")).unwrap().count(), 1);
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
