//! Generates the HSA bindings, and builds the trap handler bundle that the library embeds.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, panic};

use rocr_debug_bundle::build as device;

const HEADER: &str = "hsa_api_trace.h";

const NO_HEADERS: &str = "the HSA headers (hsa/hsa_api_trace.h) are not in $ROCM_PATH/include, \
    /opt/rocm/include or /usr/include. Install libhsa-runtime-dev on Debian or Ubuntu, or \
    rocm-runtime-devel (AMD's name: hsa-rocr-devel) on RPM systems";

const NO_LIBCLANG: &str = "bindgen needs libclang. Install libclang-19-dev on Debian or Ubuntu, \
    or clang-devel on RPM systems, or name its directory in LIBCLANG_PATH";

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?);
    println!("cargo::rerun-if-changed=trap_handlers");
    for variable in ["ROCM_PATH", "LIBCLANG_PATH", device::CLANG_VARIABLE] {
        println!("cargo::rerun-if-env-changed={variable}");
    }

    let headers = find_headers().ok_or(NO_HEADERS)?;
    let bundle = device::build(Path::new("trap_handlers/attributes"), &[])?;
    fs::write(out.join("trap_handlers.bundle"), bundle)?;
    generate_bindings(&headers)?.write_to_file(out.join("hsa.rs"))?;

    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocr_debug_agent64.so.1");
    // The runtime closes its tools at shutdown, but our signal and exit handlers stay registered.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The library is also the helper's program, which the agent recognises by its build id.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--entry=rocr_debug_helper_start,--build-id");
    Ok(())
}

fn find_headers() -> Option<PathBuf> {
    let roots = env::var_os("ROCM_PATH")
        .into_iter()
        .chain(["/opt/rocm".into(), "/usr".into()]);
    roots
        .map(|root| Path::new(&root).join("include/hsa"))
        .find(|directory| directory.join(HEADER).is_file())
}

fn generate_bindings(headers: &Path) -> Result<bindgen::Bindings, Box<dyn Error>> {
    println!("cargo::rerun-if-changed={}", headers.join(HEADER).display());
    // bindgen's only way to say that libclang is missing is a panic.
    panic::set_hook(Box::new(|_| {}));
    let libclang = panic::catch_unwind(bindgen::clang_version);
    drop(panic::take_hook());
    libclang.map_err(|_| NO_LIBCLANG)?;

    let includes = format!(
        "#include <stddef.h>\n#include \"{HEADER}\"\n#include \"hsa_ven_amd_loader.h\"\n\
         #include \"amd_hsa_queue.h\"\n#include \"amd_hsa_signal.h\"\n"
    );
    Ok(bindgen::builder()
        .header_contents("agent.hpp", &includes)
        .clang_args([
            "-xc++",
            "-DAMD_INTERNAL_BUILD",
            "-I",
            &headers.to_string_lossy(),
        ])
        .allowlist_type("HsaApiTable|hsa_.*|amd_(queue|signal).*")
        .prepend_enum_name(false)
        .generate_comments(false)
        .generate()?)
}
