//! Code objects of a given size: one kernel, and as many compilation units of filler as it takes.

use std::fs;
use std::iter;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{clang, repository};

/// The GPU of every scenario: an MI300X.
pub const ISA: &str = "gfx942";

pub struct CodeObjects {
    directory: tempfile::TempDir,
    /// What one more unit of filler adds to the file.
    unit_size: u64,
}

impl CodeObjects {
    pub fn new() -> Self {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        for name in ["wait_then_store.cl", "filler.cl"] {
            let source = repository().join("benches/programs").join(name);
            run(compiler(directory.path())
                .args(["-g", "-O2", "-nogpulib", "-c"])
                .arg(source));
        }
        let mut objects = Self {
            directory,
            unit_size: 0,
        };
        let size = |units| fs::metadata(objects.link(units)).unwrap().len();
        objects.unit_size = (size(11) - size(1)) / 10;
        objects
    }

    pub fn of_mib(&self, mib: u64) -> PathBuf {
        self.link((mib << 20).div_ceil(self.unit_size) as usize)
    }

    fn link(&self, units: usize) -> PathBuf {
        let path = self.directory.path().join(format!("{units}.co"));
        let filler = |count| iter::repeat_n("filler.o", count);
        let inputs = filler(units / 2)
            .chain(["wait_then_store.o"])
            .chain(filler(units - units / 2));
        run(compiler(self.directory.path())
            .args(inputs)
            .arg("-o")
            .arg(&path));
        path
    }
}

fn compiler(directory: &Path) -> Command {
    let mut command = Command::new(clang());
    command.current_dir(directory).arg(format!("-mcpu={ISA}"));
    command.args(["--driver-mode=gcc", "--target=amdgcn-amd-amdhsa"]);
    command
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}
