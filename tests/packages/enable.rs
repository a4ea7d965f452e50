//! `rocr_debug.enable()`.

use std::fs;

use crate::harness::outside::{cpython, installed};
use crate::harness::{Program, Run, Runtime, repository};
use crate::installed::Installed;
use crate::{assert_one_report, script, target};

const ENABLE: &str = "import rocr_debug; rocr_debug.enable";

#[test]
fn it_serves_every_python() {
    for version in ["3.6", "3.8", "3.11", "3.14", "3.14t"] {
        let Some(python) = cpython(version) else {
            continue;
        };
        let wheel = Installed::for_python(&python);
        let text = format!("{ENABLE}()\ngpu.work(1)\ngpu.fault()");
        let run = script(&python, &text, &target(Runtime::Rocm6));
        let outcome = run.env("PYTHONPATH", wheel.path("")).finish();
        assert_one_report(&outcome);
        let has_line = outcome.stderr.contains("<string>:4");
        assert_eq!(
            has_line,
            !["3.6", "3.8", "3.14t"].contains(&version),
            "{version}"
        );
        assert_eq!((outcome.stdout.as_str(), outcome.files()), ("", vec![]));
    }
}

#[test]
fn options_are_words_or_keywords_and_the_latest_call_counts() {
    let wheel = Installed::venv();
    for runtime in [Runtime::Rocm5, Runtime::Rocm6] {
        let run = |text: &str| script(&wheel.path("bin/python"), text, &target(runtime));
        let outcome = run(&format!(
            "{ENABLE}('--core=first.core', guard=True)\n\
             from pathlib import Path\n\
             for _ in range(2):\n    \
                 {ENABLE}('--registers', json=Path('it\\'s é.json'), all=False, own=['a', 'b'])\n    \
                 gpu.work(1)\n\
             {ENABLE}()\n\
             assert 'HSA_DISABLE_FRAGMENT_ALLOCATOR' not in os.environ\n\
             gpu.fault()"
        ));
        let outcome = outcome
            .env("ROCM_DEBUG_AGENT_OPTIONS", "--tee=inherited.txt")
            .finish();
        assert_one_report(&outcome);
        outcome.assert_stderr_has(" v0:");
        assert_eq!(outcome.files(), ["inherited.txt", "it's é.json"]);

        let healthy = run(&format!("{ENABLE}()\ngpu.work(1)")).finish();
        healthy.assert_healthy();
    }
}

#[test]
fn a_call_that_cannot_take_effect_raises_an_error_that_says_why() {
    let wheel = Installed::venv();
    for runtime in [Runtime::Rocm5, Runtime::Rocm6] {
        for (text, error) in [
            (
                "gpu.work(1); E()",
                "RuntimeError: the ROCm runtime has started already",
            ),
            (
                "E(); gpu.work(1); E(guard=True)",
                "RuntimeError: the agent is on already",
            ),
            (
                "E('--json', 'a', '--core', 'b'); gpu.work(1); E('--json', 'b')",
                "RuntimeError: the agent is on already",
            ),
            ("E('--help')", "--hang-timeout=SECONDS"),
            (
                "E(gaurd=True)",
                "ValueError: rocr-debug: invalid option '--gaurd'",
            ),
            (
                "import signal as s; s.signal(s.SIGCHLD, s.SIG_IGN); E(gaurd=True)",
                "ValueError",
            ),
        ] {
            let text = format!("from rocr_debug import enable as E\n{text}");
            let outcome = script(&wheel.path("bin/python"), &text, &target(runtime)).finish();
            assert_eq!(outcome.status.code(), Some(1));
            outcome.assert_stderr_has(error);
        }
    }
}

#[test]
fn a_call_that_asks_for_what_is_on_already_is_no_error() {
    let wheel = Installed::venv();
    let run = |text: &str| {
        let text = format!("from rocr_debug import enable as E\n{text}");
        script(&wheel.path("bin/python"), &text, &target(Runtime::Rocm6))
    };
    let checking = [
        wheel.path("bin/rocr-debug"),
        "run".into(),
        "--check".into(),
        "--".into(),
    ];
    let library = wheel.path("libexec/rocr-debug/librocr_debug_agent64.so");
    for run in [
        run("gpu.work(1); E(check=True)").under(checking),
        run("E(all=True, json=b'r', own='x'); gpu.work(1); E('--own=x', '--json', 'r', '-a')"),
        run("E(); gpu.work(1); os.remove(sys.argv[1]); E()").args([library]),
    ] {
        run.finish().assert_healthy();
    }
}

#[test]
fn it_works_from_an_installation_of_links_to_the_unpacked_wheel() {
    let (wheel, store) = (Installed::venv(), tempfile::tempdir().unwrap());
    let command = wheel.path("bin/rocr-debug");
    fs::rename(&command, store.path().join("rocr-debug")).unwrap();
    std::os::unix::fs::symlink(store.path().join("rocr-debug"), command).unwrap();
    let text = format!("{ENABLE}()\ngpu.fault()");
    assert_one_report(&script(&wheel.path("bin/python"), &text, &target(Runtime::Rocm6)).finish());
}

#[test]
fn it_reports_once_in_a_child_under_another_copy_and_when_the_variable_is_overwritten() {
    let (wheel, debs) = (Installed::venv(), Installed::debs());
    let run = |text: &str| {
        let text = format!("{ENABLE}()\n{text}");
        script(&wheel.path("bin/python"), &text, &target(Runtime::Rocm6))
    };
    let launcher = [debs.path("usr/bin/rocr-debug"), "run".into(), "--".into()];
    assert_one_report(&run("gpu.fault()").under(launcher).finish());
    assert_one_report(&run("os.environ['HSA_TOOLS_LIB'] = ''; gpu.fault()").finish());
    let child = "import ctypes, os; ctypes.CDLL(os.environ['LIBRARY']).fault()";
    let replace = format!("os.execv(sys.executable, [sys.executable, '-c', {child:?}])");
    assert_one_report(&run(&replace).finish());
}

#[test]
fn a_notebook_is_told_beforehand_of_a_file_that_outlives_its_kernel() {
    let Some(jupyter) = installed("jupyter") else {
        return;
    };
    let python = jupyter.join("bin/python");
    let (wheel, target) = (Installed::for_python(&python), target(Runtime::Rocm5));
    let library = Program::new("python/library").flag("-fPIC").flag("-shared");
    let cells = [
        "import os; os.mkdir('100%p é'); os.chdir('100%p é')",
        &format!("{ENABLE}()"),
        "import ctypes; gpu = ctypes.CDLL(os.environ['LIBRARY']); gpu.work(1); os.chdir('/')",
        &format!("{ENABLE}()"),
        "!python3 -c \"import ctypes, os; ctypes.CDLL(os.environ['LIBRARY']).fault()\"",
        "gpu.fault()",
    ];
    let outcome = Run::new(&library, &target)
        .executable(python)
        .args([repository().join("tests/packages/notebook.py")])
        .args(cells)
        .env("LIBRARY", library.build(&target))
        .env("PYTHONPATH", wheel.path(""))
        .no_agent()
        .finish();
    outcome.assert_success();
    outcome.assert_stdout_has("cell 6 ended the kernel");
    let told = |cell| {
        let start = format!("cell {cell}: rocr-debug: if the GPU faults, the report will be in ");
        let mut lines = outcome.stdout.lines();
        lines.find_map(|it| it.strip_prefix(&start)).unwrap()
    };
    assert_eq!(told(2), told(4));
    let report = fs::read_to_string(told(2)).unwrap();
    let pid = told(2).rsplit(['-', '.']).nth(1).unwrap();
    assert!(report.contains(&format!("pid {pid} ")), "{report}");
    assert!(
        report.contains("write through a null pointer in store"),
        "{report}"
    );
}
