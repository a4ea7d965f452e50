//! Finding clang, and assembling one image with it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, path};

use object::{Object, ObjectSection};

use super::BuildError;
use crate::ImageAttributes;

/// The environment variable that names the clang to use, in place of the search.
pub const CLANG_VARIABLE: &str = "ROCR_DEBUG_CLANG";

const TARGET: &str = "--target=amdgcn-amd-amdhsa";

/// A clang with the AMDGPU back end.
#[derive(Clone, Debug)]
pub struct Clang(PathBuf);

impl Clang {
    /// The clang that [`CLANG_VARIABLE`] names; else the first that knows all of `processors`
    /// among `clang` and `clang-N` on `PATH`, and ROCm's own.
    pub fn find(processors: &[&str]) -> Result<Self, BuildError> {
        if let Some(chosen) = env::var_os(CLANG_VARIABLE).filter(|value| !value.is_empty()) {
            return Ok(Self(chosen.into()));
        }
        let versioned = (15..=30).rev().map(|version| format!("clang-{version}"));
        let rocm_roots = env::var_os("ROCM_PATH")
            .into_iter()
            .chain(["/opt/rocm".into()]);
        ["clang".to_owned()]
            .into_iter()
            .chain(versioned)
            .map(PathBuf::from)
            .chain(rocm_roots.map(|root| Path::new(&root).join("llvm/bin/clang")))
            .map(Self)
            .find(|clang| clang.knows(processors))
            .ok_or_else(|| BuildError::NoClang {
                processors: processors.join(", "),
            })
    }

    /// The program to run: a path, or a name on `PATH`.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether it can build for all of `processors`.
    pub fn knows(&self, processors: &[&str]) -> bool {
        let listing = Command::new(&self.0)
            .args([TARGET, "-nogpulib", "--print-supported-cpus"])
            .output();
        listing.is_ok_and(|listing| {
            let listing = String::from_utf8_lossy(&listing.stderr);
            let known: Vec<&str> = listing.split_whitespace().collect();
            let name = |target: &&str| target.split(':').next().map(String::from);
            processors
                .iter()
                .filter_map(name)
                .all(|name| known.contains(&&*name))
        })
    }

    /// Assembles `source`, with warnings fatal, and returns its `.text`.
    pub fn assemble(&self, source: &Path, image: &ImageAttributes) -> Result<Vec<u8>, BuildError> {
        let source = &path::absolute(source).map_err(BuildError::io(source))?;
        fs::metadata(source).map_err(BuildError::io(source))?;
        let failure = |problem: String| BuildError::Source {
            path: source.clone(),
            processor: image.processor.clone(),
            problem,
        };
        // `.include` looks in the working directory first, so that has to be an empty one.
        let directory = tempfile::tempdir().map_err(BuildError::io(&env::temp_dir()))?;
        let object_path = directory.path().join("image.o");
        let program = match self.0.components().count() {
            1 => self.0.clone(),
            _ => path::absolute(&self.0).map_err(BuildError::io(&self.0))?,
        };
        let mut command = Command::new(program);
        command
            .current_dir(&directory)
            .args([TARGET, "-c", "-Werror", "-Wa,--fatal-warnings"])
            .arg(format!("-mcpu={}", image.processor))
            .arg("-I")
            .args(source.parent());
        for (name, value) in &image.defines {
            command.arg(format!("-Wa,-defsym,{name}={value}"));
        }
        command.arg(source).arg("-o").arg(&object_path);
        let output = command.output().map_err(BuildError::io(&self.0))?;
        if !output.status.success() {
            let messages = String::from_utf8_lossy(&output.stderr);
            return Err(failure(format!("clang says\n{}", messages.trim_end())));
        }
        let object = fs::read(&object_path).map_err(BuildError::io(&object_path))?;
        text_section(&object).map_err(failure)
    }
}

fn text_section(object: &[u8]) -> Result<Vec<u8>, String> {
    let object = object::File::parse(object).map_err(|error| error.to_string())?;
    let text = object
        .section_by_name(".text")
        .filter(|text| text.size() > 0);
    let text = text.ok_or("it puts no code in .text")?;
    match text.relocations().next() {
        Some((offset, _)) => Err(format!(
            "the code at offset {offset:#x} uses a symbol that is undefined or outside .text, \
             and images are not linked"
        )),
        None => Ok(text.data().map_err(|error| error.to_string())?.to_vec()),
    }
}
