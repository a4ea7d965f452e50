//! What a launcher does: find the shared library that goes with it, preload that, and exec.
//!
//! `cargo install` installs executables only. So a launcher's `embed` feature builds the library
//! into it, to be unpacked on first use. Every other build keeps the library in a file.

mod exec;

use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub use exec::exec;

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// For a build script: writes `$OUT_DIR/library`, which is the cdylib `file_name` of `package` in
/// a release build with the `embed` feature, and is empty otherwise.
///
/// # Panics
///
/// If the library does not build.
pub fn embed(package: &str, file_name: &str) {
    let variable = |name| env::var(name).expect("Cargo sets it for build scripts");
    let out = PathBuf::from(variable("OUT_DIR"));
    if env::var_os("CARGO_FEATURE_EMBED").is_none() || variable("PROFILE") != "release" {
        println!("cargo::rerun-if-changed=build.rs");
        return fs::write(out.join("library"), "").expect("OUT_DIR is writable");
    }
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args([
            "build",
            "--release",
            "--locked",
            "--lib",
            "--package",
            package,
        ])
        .args(["--target", &target, "--target-dir"])
        .arg(out.join("target"))
        .status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "{package} did not build"
    );
    let library = out.join(format!("target/{target}/release/{file_name}"));
    fs::copy(&library, out.join("library")).expect("Cargo has built the library");

    // Cargo lists the library's sources as a make rule: "library: first second\ with\ spaces".
    let rule = fs::read_to_string(library.with_extension("d")).expect("Cargo writes dep-info");
    for source in rule.trim_end().replace("\\ ", "\0").split(' ').skip(1) {
        let source = source.replace('\0', " ");
        if !Path::new(&source).starts_with(&out) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
}

/// The path of the library `file_name`: the `embedded` copy if that is not empty, else the file
/// beside the executable, in `../lib`, in `../lib/EXECUTABLE` or, from the wheel, in
/// `../libexec/EXECUTABLE`.
pub fn locate(file_name: &str, embedded: &[u8]) -> io::Result<PathBuf> {
    if !embedded.is_empty() {
        return unpack(file_name, embedded);
    }
    let executable = env::current_exe()?;
    // An installer may link to each file in a store of its own, where they lie otherwise.
    let as_called = OsStr::from_bytes(rustix::param::linux_execfn().to_bytes());
    let near = |executable: &Path| {
        let directory = executable.parent().unwrap_or(Path::new("/"));
        let name = executable.file_name().unwrap_or_default();
        let [lib, libexec] = ["lib", "libexec"].map(|it| directory.with_file_name(it));
        [
            directory.into(),
            libexec.join(name),
            lib.clone(),
            lib.join(name),
        ]
        .map(|it| it.join(file_name))
    };
    let mut candidates = near(&executable)
        .into_iter()
        .chain(near(&std::path::absolute(as_called)?));
    candidates.find(|path| path.exists()).ok_or_else(|| {
        let executable = executable.display();
        let message =
            format!("{file_name} is not near {executable}: install it again, or run `make build`");
        io::Error::new(io::ErrorKind::NotFound, message)
    })
}

/// Tracers need a lasting path, and many ranks may unpack at once: hence a name made from the
/// contents, and a rename.
fn unpack(file_name: &str, library: &[u8]) -> io::Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let cache = chosen
        .filter(|cache| cache.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .ok_or_else(|| io::Error::other(format!("set XDG_CACHE_HOME: {file_name} goes there")))?;
    let mut hasher = DefaultHasher::new();
    library.hash(&mut hasher);
    let directory = cache.join(format!("rocr-debug-agent/{:016x}", hasher.finish()));
    let path = directory.join(file_name);
    let write = || {
        fs::create_dir_all(&directory)?;
        let mut file = tempfile::NamedTempFile::new_in(&directory)?;
        file.write_all(library)?;
        file.as_file().sync_all()?;
        // Replacing a copy that another rank has just loaded would hide it from debuggers.
        match file.persist_noclobber(&path) {
            Err(failure) if !path.exists() => Err(failure.error),
            _ => Ok(()),
        }
    };
    if !path.exists() {
        write().map_err(|error: io::Error| {
            let message = format!(
                "cannot unpack {}: {error}; set XDG_CACHE_HOME to a writable directory",
                path.display()
            );
            io::Error::new(error.kind(), message)
        })?;
    }
    Ok(path)
}

/// The variables that make the dynamic loader preload `library` after those already listed.
pub fn preload(library: &Path) -> io::Result<Vec<(&'static str, OsString)>> {
    let has = |byte| library.as_os_str().as_encoded_bytes().contains(&byte);
    let append = |variable: &'static str, entry: &Path| {
        let mut list = env::var_os(variable).unwrap_or_default();
        if !env::split_paths(&list).any(|listed| listed == entry) {
            list.push(if list.is_empty() { "" } else { ":" });
            list.push(entry);
        }
        (variable, list)
    };
    // AddressSanitizer otherwise refuses to start once any library is preloaded.
    let mut variables = vec![append("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref())];
    match (library.parent(), library.file_name()) {
        _ if has(b':') => {
            let message = format!(
                "{} cannot be preloaded: its path has a colon",
                library.display()
            );
            return Err(io::Error::other(message));
        }
        // LD_PRELOAD splits at spaces and has no quoting; the search path does not split there.
        (Some(directory), Some(name)) if has(b' ') => variables.extend([
            (SEARCH_PATH, search_path_for(directory, name)),
            append("LD_PRELOAD", name.as_ref()),
        ]),
        _ => variables.push(append("LD_PRELOAD", library)),
    }
    Ok(variables)
}

/// The loader's search path, on which `name` leads into `directory`. That goes as late as it can,
/// so as to hide the fewest of the program's own libraries.
fn search_path_for(directory: &Path, name: &OsStr) -> OsString {
    let list = env::var_os(SEARCH_PATH).filter(|list| !list.is_empty());
    let mut entries: Vec<PathBuf> = list.iter().flat_map(env::split_paths).collect();
    let first_copy = entries.iter().position(|it| it.join(name).exists());
    if first_copy.is_none_or(|first| entries[first] != directory) {
        entries.insert(first_copy.unwrap_or(entries.len()), directory.into());
    }
    let entries: Vec<&OsStr> = entries.iter().map(|it| it.as_os_str()).collect();
    entries.join(OsStr::new(":"))
}
