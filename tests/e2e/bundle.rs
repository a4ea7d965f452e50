//! `rocr-debug bundle`, and the agent's use of what it builds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::{
    Loading, Outcome, Program, Run, Running, clang, repository, rocr_debug, targets, with_traps_on,
};

const ATTRIBUTES: &str = "record-version 1\n\
    image source='my code.s' processor=gfx900 define=COUNT=5 isas=gfx900,gfx906\n\
    image source='my code.s' processor=gfx1200 define=COUNT=6 isas=gfx1201\n";

/// A directory with an attributes file, a source and a file that it includes.
struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(TempDir::with_prefix("bundle é ").unwrap());
        project.write("attributes", ATTRIBUTES);
        project.write("my code.s", ".include \"wait.inc\"\n");
        project.write("wait.inc", "s_nop COUNT\n");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn run(&self, program: &Path, line: &str) -> Outcome {
        let mut command = Command::new(program);
        command
            .current_dir(&self.0)
            .args(shlex::split(line).unwrap());
        Running::command(command).finish()
    }

    fn bundle(&self, line: &str) -> Outcome {
        self.run(&rocr_debug(), &format!("bundle {line}"))
    }

    /// The command must fail, name `cause`, and leave the directory as it was.
    fn assert_refused(&self, line: &str, cause: &str) {
        let count = || fs::read_dir(&self.0).unwrap().count();
        let before = count();
        let outcome = self.bundle(line);
        assert!(!outcome.status.success());
        outcome.assert_stderr_has(cause);
        assert_eq!(count(), before);
    }
}

#[test]
fn pack_list_and_extract_agree_with_the_format() {
    let project = Project::new();
    project.write("a", [7; 3]);
    project.write("b", [9; 65]);
    project.bundle("pack -o out a b").assert_healthy();
    let mut expected = vec![0; 64 + 64 + 128 + 128];
    expected[..12].copy_from_slice(&[2, 0, 0, 0, 64, 0, 0, 0, 128, 0, 0, 0]);
    expected[64..67].fill(7);
    expected[128..193].fill(9);
    assert_eq!(project.read("out"), expected);

    let listing = project.bundle("list out").stdout;
    let cells: Vec<&str> = listing.split_whitespace().skip(3).collect();
    assert_eq!(cells, ["0", "64", "64", "1", "128", "128"]);
    project.bundle("extract out -o images").assert_healthy();
    assert_eq!(project.read("images/image-1.bin"), expected[128..256]);
}

#[test]
fn a_mistake_is_named_and_leaves_no_output() {
    let project = Project::new();
    let build = "build --attributes attributes -o out";
    let pack = |count| format!("pack -o out {}", "wait.inc ".repeat(count));
    project.assert_refused(&pack(16), "at most 15");
    project.assert_refused("pack -o out wait.inc absent", "cannot read absent");
    project.assert_refused("pack -o absent/out wait.inc", "cannot write absent/out");
    project.assert_refused("extract attributes -o images", "not a bundle");
    project.assert_refused(&format!("{build} --app-name 'a;b'"), "C identifier");
    project.write("other.s", "s_nop 0\n");
    project.assert_refused(&format!("{build} other.s"), "no image in attributes");
    for (source, cause) in [
        (".warning \"careful\"\ns_nop 0", "careful"),
        ("s_nonsense", "invalid instruction"),
        ("s_mov_b32 s0, misspelt", "undefined"),
        ("", "no code"),
    ] {
        project.write("my code.s", source);
        project.assert_refused(build, cause);
    }
    project.bundle(&pack(15)).assert_healthy();
}

#[test]
fn without_clang_it_names_the_package() {
    let project = Project::new();
    project.write("attributes", ATTRIBUTES.replace("gfx1200", "gfx9999"));
    let outcome = project.bundle("build --attributes attributes -o out");
    outcome.assert_stderr_has("apt install clang-19");
    outcome.assert_stderr_has("dnf install clang");
}

#[test]
fn a_c_program_finds_its_images_in_an_archive() {
    let project = Project::new();
    let build = "build --attributes attributes --app-name kernels -o libkernels.a 'my code.s'";
    project.bundle(build).assert_healthy();
    project.write(
        "main.c",
        r#"
        #include <stdio.h>
        extern const unsigned kernels[];
        extern const size_t kernels_size;
        int main(void) {
          printf("%u images, %zu bytes:", kernels[0], kernels_size);
          for (unsigned i = 1; i < kernels[0]; i++) printf(" %x", kernels[kernels[1 + i] / 4]);
        }"#,
    );
    project
        .bundle("build --attributes attributes -o plain")
        .assert_healthy();
    let size = project.read("plain").len();
    for linker in ["bfd", "lld"] {
        let link = format!("main.c -L. -lkernels -fuse-ld={linker} -Wl,--fatal-warnings -o main");
        project.run(clang(), &link).assert_healthy();
        let printed = project.run(&project.path("main"), "").stdout;
        assert_eq!(
            printed,
            format!("3 images, {size} bytes: bf800005 bf800006")
        );
    }
    project
        .bundle("list plain")
        .assert_stdout_has("my code.s: gfx900 gfx906");
}

/// The agent's own handler sources, built for `isa` alone.
fn handlers(record_version: u32, isa: &str) -> Project {
    let project = Project::new();
    let directory = repository().join("trap_handlers");
    let attributes = fs::read_to_string(directory.join("attributes")).unwrap();
    let serves = |line: &&str| line.split([',', '=']).any(|word| word == isa);
    let line = attributes.lines().find(serves).unwrap();
    let name = line.split([' ', '=']).nth(2).unwrap();
    let image = format!("image source={name} processor={isa} isas={isa}");
    project.write(
        "attributes",
        format!("record-version {record_version}\n{image}"),
    );
    let source = directory.join(name);
    let source = shlex::try_quote(source.to_str().unwrap()).unwrap();
    project
        .bundle(&format!("build --attributes attributes -o out {source}"))
        .assert_healthy();
    project
}

fn option(project: &Project) -> [String; 1] {
    [format!("--trap-handlers={}", project.path("out").display())]
}

#[test]
fn a_built_bundle_takes_the_place_of_the_embedded_one() {
    for target in with_traps_on(targets(&["gfx908"])) {
        let another = if target.isa == "gfx906" {
            "gfx908"
        } else {
            "gfx906"
        };
        for isa in [target.isa, another] {
            let project = handlers(1, isa);
            let run = Run::new(Program::new("trap").plain_hsa(), &target);
            let outcome = run.agent(option(&project)).finish();
            outcome.assert_aborted();
            let report = outcome.report();
            assert_eq!(
                report["culprit"]["frames"][0]["line"],
                outcome.line("fault")
            );
            assert_eq!(report["trap_records"][0]["trap_id"] == 2, isa == target.isa);
        }
    }
}

#[test]
fn a_damaged_bundle_or_another_version_is_refused() {
    let damaged = handlers(1, "gfx908");
    let mut bytes = damaged.read("out");
    let in_the_code = bytes.len() - 256;
    bytes[in_the_code] ^= 1;
    damaged.write("out", bytes);
    for (project, cause) in [
        (damaged, "damaged"),
        (handlers(2, "gfx908"), "records of version 2"),
    ] {
        for target in targets(&["gfx908"]) {
            let run = Run::new(Program::new("trap").plain_hsa(), &target).agent(option(&project));
            let launched = run.finish();
            assert_eq!(launched.status.code(), Some(2));
            launched.assert_stderr_has(cause);
            let loaded = run.loading(Loading::ToolsLib).finish();
            loaded.assert_aborted();
            loaded.assert_stderr_has(cause);
            assert_eq!(loaded.report()["kind"], "trap");
        }
    }
}
