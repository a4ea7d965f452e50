//! Compiling test programs, once for each distinct content.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocr_debug_bundle::build::Clang;

use super::target::downloads;
use super::{Runtime, Target, repository};

/// The clang that compiles test programs.
pub fn clang() -> &'static Path {
    static CLANG: LazyLock<Clang> = LazyLock::new(|| {
        Clang::find(&["gfx942", "gfx1201"]).unwrap_or_else(|error| panic!("{error}"))
    });
    CLANG.path()
}

/// A program's source and how to compile it. The default is HIP with `-g -O2`.
#[derive(Clone, Debug)]
pub struct Program {
    name: String,
    source: String,
    flags: Vec<String>,
    libraries: Vec<String>,
    plain_hsa: bool,
    openmp: bool,
}

impl From<&str> for Program {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<&Program> for Program {
    fn from(program: &Program) -> Self {
        program.clone()
    }
}

impl Program {
    /// The program `tests/catalogue/NAME.hip`.
    pub fn new(name: &str) -> Self {
        Self::from_source(name, &catalogue_file(&format!("{name}.hip")))
    }

    /// A program that the test generates. It can include the catalogue's headers.
    pub fn from_source(name: &str, source: &str) -> Self {
        Self {
            name: name.rsplit('/').next().unwrap().to_owned(),
            source: source.to_owned(),
            flags: Vec::new(),
            libraries: Vec::new(),
            plain_hsa: false,
            openmp: false,
        }
    }

    /// Adds a compiler flag, which overrides the defaults: `-O0`, `-g0`, `-mwavefrontsize64`.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }

    /// Also links this library of the runtime, such as `hsa-runtime64` or `hiprtc`.
    pub fn link(mut self, library: &str) -> Self {
        self.libraries.push(library.to_owned());
        self
    }

    /// Builds it on `plain_hsa.h` in place of HIP, which makes it start far sooner.
    pub fn plain_hsa(mut self) -> Self {
        self.plain_hsa = true;
        self
    }

    /// Builds it as C++ with OpenMP offload. That opens the runtime by name: run it by `outside`.
    pub fn openmp(mut self) -> Self {
        self.openmp = true;
        self
    }

    /// The number of the one line that ends with `// mark: MARK`.
    pub fn line(&self, mark: &str) -> u64 {
        let comment = format!("// mark: {mark}");
        let lines = self.source.lines().zip(1..);
        let marked: Vec<_> = lines.filter(|(line, _)| line.ends_with(&comment)).collect();
        assert_eq!(marked.len(), 1, "lines of {} with {comment}", self.name);
        marked[0].1
    }

    /// The executable for `target`. Other tests share it: copy it before changing it.
    pub fn build(&self, target: &Target) -> PathBuf {
        let Target { runtime, .. } = *target;
        let mut files = BTreeMap::from([(format!("{}.hip", self.name), self.source.clone())]);
        add_headers(&self.source, &mut files);
        if self.openmp {
            let arguments = self.compile_openmp(target.isa);
            return build_once(&self.name, &files, &arguments).join(&self.name);
        }
        // A plain HSA program picks its own code object, so one object file serves every runtime.
        let mut isas = target.siblings.clone();
        isas.retain(|isa| self.plain_hsa || runtime.knows(isa));
        let compile = self.compile(&isas, self.plain_hsa || runtime.is_old());
        let object = build_once(&self.name, &files, &compile).join("program.o");
        let mut link = vec![object.display().to_string()];
        link.extend(self.link_with(runtime));
        build_once(&self.name, &BTreeMap::new(), &link).join(&self.name)
    }

    fn compile(&self, isas: &[&str], code_object_v4: bool) -> Vec<String> {
        let mut arguments = words("-x hip -std=c++17 -g -O2 -fhip-new-launch-api -c -o program.o");
        arguments.extend(isas.iter().map(|isa| format!("--offload-arch={isa}")));
        if self.source.contains("#include <hip/") {
            arguments.extend(words("--rocm-path=/usr --hip-version=5.2.21153"));
            arguments.push(format!(
                "--rocm-device-lib-path={}",
                device_libraries().display()
            ));
            // Debian's libraries hide from clang that no kernel needs the device-enqueue arguments.
            for unused in ["default-queue", "completion-action"] {
                arguments.extend(words("-Xclang -default-function-attr -Xclang"));
                arguments.push(format!("amdgpu-no-{unused}"));
            }
        } else {
            arguments.extend(words("-nogpuinc -nogpulib -fdeclspec"));
        }
        arguments.extend(code_object_v4.then(|| "-mcode-object-version=4".into()));
        arguments.extend(self.plain_hsa.then(|| "-DCATALOGUE_PLAIN_HSA".into()));
        // At -O0 clang declares the device-enqueue arguments, on which HIP 5.2.3 crashes.
        let old_hip = code_object_v4 && !self.plain_hsa;
        arguments.extend(self.flags.iter().map(|flag| match &**flag {
            "-O0" if old_hip => "-Og".into(),
            _ => flag.clone(),
        }));
        arguments.push(format!("{}.hip", self.name));
        arguments
    }

    fn compile_openmp(&self, isa: &str) -> Vec<String> {
        let name = &self.name;
        let mut arguments = words(&format!(
            "-x c++ -g -O2 -fopenmp --offload-arch={isa} {name}.hip -o {name}"
        ));
        arguments.push(format!(
            "--rocm-device-lib-path={}",
            device_libraries().display()
        ));
        arguments.extend(self.flags.iter().cloned());
        arguments
    }

    fn link_with(&self, runtime: Runtime) -> Vec<String> {
        let library = if self.plain_hsa {
            "hsa-runtime64"
        } else {
            "amdhip64"
        };
        let mut arguments = words("-fuse-ld=lld -pthread -Wl,--allow-shlib-undefined");
        arguments.extend(self.flags.iter().cloned());
        for name in self.libraries.iter().map(String::as_str).chain([library]) {
            let path = runtime.library(name);
            let path = path.unwrap_or_else(|| panic!("{runtime:?} has no lib{name}.so"));
            arguments.push(format!("-Wl,-rpath,{}", path.parent().unwrap().display()));
            arguments.push(path.display().to_string());
        }
        if matches!(runtime, Runtime::Rocm7 | Runtime::Field) {
            // Its libraries have no search path of their own, and need the libc beside them.
            let loader = runtime.loader();
            arguments.push(format!(
                "-Wl,--disable-new-dtags,--dynamic-linker={}",
                loader.display()
            ));
        }
        arguments.extend(["-o".into(), self.name.clone()]);
        arguments
    }
}

fn words(text: &str) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// conda-forge's device libraries cover every ISA; Debian's stop at gfx1030.
fn device_libraries() -> PathBuf {
    Some(downloads().join("device-libs-6.4.3/lib/amdgcn/bitcode"))
        .filter(|newer| newer.exists())
        .unwrap_or("/usr/lib/x86_64-linux-gnu/amdgcn/bitcode".into())
}

fn catalogue_file(name: &str) -> String {
    let path = repository().join("tests/catalogue").join(name);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Adds the headers that `source` includes in quotes, named relative to the catalogue.
fn add_headers(source: &str, files: &mut BTreeMap<String, String>) {
    for rest in source
        .lines()
        .filter_map(|line| line.strip_prefix("#include \""))
    {
        let name = rest.split('"').next().unwrap();
        let header = catalogue_file(name);
        if files.insert(name.to_owned(), header.clone()).is_none() {
            add_headers(&header, files);
        }
    }
}

/// Runs clang in a cache directory holding `files`, unless that has been done.
/// The sources stay there, where the debug info points.
fn build_once(name: &str, files: &BTreeMap<String, String>, arguments: &[String]) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (clang(), files, arguments).hash(&mut hasher);
    let default_cache = || Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    let cache = env::var_os("ROCR_TEST_CACHE").map_or_else(default_cache, PathBuf::from);
    let directory = cache.join(format!("{name}-{:016x}", hasher.finish()));
    fs::create_dir_all(&directory).unwrap();
    let lock = File::create(directory.join("lock")).unwrap();
    lock.lock().unwrap();
    let finished = directory.join("finished");
    if finished.exists() {
        return directory;
    }
    for (name, text) in files {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = Command::new(clang());
    command
        .current_dir(&directory)
        .arg("--driver-mode=g++")
        .args(arguments);
    let output = command.output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}\n{messages}");
    fs::write(finished, "").unwrap();
    directory
}

/// Compiles OpenCL, with debug info, into a code object at `path`.
pub fn compile_module(text: &str, path: &Path, target: &Target) {
    let source = path.with_extension("cl");
    fs::write(&source, text).unwrap();
    let status = Command::new(clang())
        .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-g"])
        .args(["-mcode-object-version=4", &format!("-mcpu={}", target.isa)])
        .arg(source)
        .arg("-o")
        .arg(path)
        .status();
    assert!(status.unwrap().success());
}
