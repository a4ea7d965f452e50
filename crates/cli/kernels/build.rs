//! Compiles `selftest.cl` for each processor, and lists the code objects in `$OUT_DIR/kernels.rs`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rocr_debug_bundle::build::{CLANG_VARIABLE, Clang};
use rocr_debug_snapshot::isa::{ISAS, Isa};

const SOURCE: &str = "kernels/selftest.cl";

/// The oldest LLVM that the build takes.
const OLDEST_LLVM: u32 = 19;

/// `EF_AMDGPU_MACH` of the processors that the oldest LLVM lacks, and that have every instruction
/// of their older relatives that these kernels use (ROCr `amd_hsa_elf.h`).
const NEWER_PROCESSORS: [(&str, u8); 2] = [("gfx950", 0x4f), ("gfx1153", 0x58)];
/// Where that lies in an ELF header: the low byte of `e_flags`.
const MACH_OFFSET: usize = 48;

pub fn build() -> Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    for variable in ["ROCM_PATH", CLANG_VARIABLE] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo did not set OUT_DIR")?);
    let is_required = |isa: &Isa| isa.first_llvm <= OLDEST_LLVM && isa.last_llvm.is_none();
    let required = ISAS.iter().filter(|isa| is_required(isa));
    let clang = Clang::find(&required.map(|isa| isa.name).collect::<Vec<_>>())?;
    let linker = find_linker(&clang)?;

    let mut list = String::new();
    for isa in ISAS {
        let path = out.join(format!("{}.co", isa.name));
        let mach = NEWER_PROCESSORS.iter().find(|it| it.0 == isa.name);
        if is_required(isa) || clang.knows(&[isa.name]) {
            compile(&clang, &linker, isa, &path)?;
        } else if let Some((&(_, mach), relative)) = mach.zip(isa.older_relative()) {
            compile(&clang, &linker, relative, &path)?;
            let mut code = fs::read(&path)?;
            code[MACH_OFFSET] = mach;
            fs::write(&path, code)?;
        } else {
            continue;
        }
        list += &format!("({:?}, include_bytes!({path:?})),\n", isa.name);
    }
    Ok(fs::write(out.join("kernels.rs"), format!("&[{list}]"))?)
}

/// The lld of that clang, or else the one that comes with Rust.
fn find_linker(clang: &Clang) -> Result<PathBuf> {
    let printed = |command: &mut Command| {
        let output = String::from_utf8(command.output().ok()?.stdout).ok()?;
        Some(PathBuf::from(output.trim_end()))
    };
    let of_clang = printed(Command::new(clang.path()).arg("-print-prog-name=ld.lld"));
    let of_rust = env::var_os("RUSTC")
        .and_then(|rustc| printed(Command::new(rustc).args(["--print", "target-libdir"])))
        .map(|libraries| libraries.with_file_name("bin/gcc-ld/ld.lld"));
    let mut candidates = of_clang.into_iter().chain(of_rust);
    candidates
        .find(|linker| run(Command::new(linker).arg("--version")).is_ok())
        .context("found no lld. Install lld-19 on Debian or Ubuntu, or lld on RPM systems")
}

fn compile(clang: &Clang, linker: &Path, isa: &Isa, code_object: &Path) -> Result<()> {
    let object = code_object.with_extension("o");
    run(Command::new(clang.path())
        .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-cl-std=CL2.0"])
        .args(["-cl-no-stdinc", "-O2", "-g", "-fdebug-compilation-dir=."])
        // The newest that ROCm 5.2 loads.
        .arg("-mcode-object-version=4")
        .arg(format!("-mcpu={}", isa.name))
        .args(["-c", SOURCE, "-o"])
        .arg(&object))?;
    run(Command::new(linker)
        .args(["-shared", "--no-undefined", "-o"])
        .args([code_object, &object]))
}

fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("{command:?}"))?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} says\n{messages}");
    Ok(())
}
