//! Runs the healthy outside programs once, and keeps their small launches.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::outside::with_rocblas_kernels;
use crate::harness::target::on_runtimes;
use crate::harness::{Program, Run, Running, Runtime, Target, clang, repository};
use crate::workers::{in_parallel, say};
use crate::{llama, on_hip};

const PROGRAMS: [(&str, Runtime); 4] = [
    ("llama", Runtime::Field),
    ("triton", Runtime::Rocm6),
    ("rocprim", Runtime::Rocm6),
    ("rocblas", Runtime::Field),
];
/// A program's work is dealt between these, which gives more kernels for the same time.
const ISAS: [&str; 2] = ["gfx90a", "gfx1100"];

/// The launches of one program on one GPU.
pub struct Recording {
    pub program: &'static str,
    pub isa: &'static str,
    directory: PathBuf,
    runtime: Runtime,
    part: usize,
}

pub fn target(runtime: Runtime, isa: &'static str) -> Target {
    let target = on_runtimes(&[runtime], &[isa]).pop();
    target.expect("the measurement needs every GPU, so ROCR_TEST_ISA must not be set")
}

/// The program `tests/outside/launches/NAME.hip`.
pub fn driver(name: &str) -> Program {
    let path = repository().join(format!("tests/outside/launches/{name}.hip"));
    Program::from_source(name, &fs::read_to_string(path).unwrap())
}

/// The recordings of the `programs` that are named, or of all. Those that `root` lacks are made now.
pub fn recordings(root: &Path, programs: Option<&str>) -> Vec<Recording> {
    let mut all = Vec::new();
    let is_wanted = |it: &(&str, _)| programs.is_none_or(|names| names.contains(it.0));
    for (program, runtime) in PROGRAMS.into_iter().filter(is_wanted) {
        all.extend(ISAS.into_iter().enumerate().map(|(part, isa)| Recording {
            program,
            isa,
            directory: root.join(format!("{program}-{isa}")),
            runtime,
            part,
        }));
    }
    let lacking: Vec<_> = all.iter().filter(|it| !it.marker().exists()).collect();
    if !lacking.is_empty() {
        let recorder = build_recorder(root);
        in_parallel(&lacking, |recording| recording.make(&recorder));
    }
    all
}

fn build_recorder(root: &Path) -> PathBuf {
    let library = root.join("librecord.so");
    let mut command = Command::new(clang());
    command
        .args(["--driver-mode=g++", "-std=c++17", "-shared", "-fPIC", "-I"])
        .arg(Runtime::Field.directory().join("../../include/hsa"))
        .arg(repository().join("tests/outside/launches/record.cpp"))
        .arg("-o")
        .arg(&library);
    Running::command(command).finish().assert_success();
    library
}

impl Recording {
    /// The directory of each launch.
    pub fn launches(&self) -> Vec<PathBuf> {
        let numbered = (1..).map(|number: u32| self.directory.join(number.to_string()));
        numbered.take_while(|it| it.exists()).collect()
    }

    fn marker(&self) -> PathBuf {
        self.directory.join("recorded")
    }

    fn healthy_run(&self) -> Run {
        let target = target(self.runtime, self.isa);
        let share = [self.part, ISAS.len()].map(|number| number.to_string());
        match self.program {
            "llama" => with_rocblas_kernels(llama::cases(&target, self.part, ISAS.len())),
            "rocblas" => with_rocblas_kernels(Run::new(driver("rocblas").link("rocblas"), &target))
                .args(share),
            "rocprim" => Run::new(
                driver("rocprim")
                    .flag(&format!("-DPART={}", self.part))
                    .flag("-g0"),
                &target,
            ),
            _ => on_hip::pytorch("compiled.py", &target)
                .expect("`make accuracy` installs PyTorch")
                .env("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
                .args(share),
        }
    }

    fn make(&self, recorder: &Path) {
        if self.directory.exists() {
            fs::remove_dir_all(&self.directory).unwrap();
        }
        fs::create_dir(&self.directory).unwrap();
        self.healthy_run()
            .no_agent()
            .env("HSA_TOOLS_LIB", recorder)
            .env("RECORD_LAUNCHES_IN", &self.directory)
            .env("AMD_SERIALIZE_KERNEL", "3")
            .env("AMD_SERIALIZE_COPY", "3")
            .limit_seconds(1800)
            .finish()
            .assert_success();
        fs::write(self.marker(), "").unwrap();
        say(&format!("Recorded {} on {}", self.program, self.isa));
    }
}
