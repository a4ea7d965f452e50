//! Finds a code object in Triton's caches (Triton `runtime/cache.py`, `compiler/compiler.py`).

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rocr_debug_snapshot::target::Target;

use crate::{file, source};

/// A cache on a shared file system may hold years of kernels.
const SEARCH_LIMIT: Duration = Duration::from_secs(5);
/// Triton cuts a kernel's name to this for its files.
const MAX_STEM_CHARS: usize = 150;

/// Every cache that the program may have used: `torch.compile` moves it as it goes, and keeps one
/// for each GPU (PyTorch `_inductor/runtime/cache_dir_utils.py`).
pub fn directories(target: &dyn Target) -> Vec<PathBuf> {
    let path = |name| target.variable(name).map(PathBuf::from);
    let home = path("TRITON_HOME").or_else(|| path("HOME"));
    let inductor = path("TORCHINDUCTOR_CACHE_DIR").map(|it| it.join("triton"));
    let mut directories: Vec<_> = (path("TRITON_CACHE_DIR").into_iter())
        .chain(home.map(|it| it.join(".triton/cache")))
        .chain(inductor.iter().flat_map(|it| children(it)))
        .collect();
    directories.sort();
    directories.dedup();
    directories
}

fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    entries.map_while(Result::ok).map(|entry| entry.path())
}

/// The IR of each entry whose code object is this one, byte for byte.
pub fn ir_of(caches: &[PathBuf], kernel: &str, code_object: &[u8]) -> Result<Vec<String>, String> {
    let stem: String = kernel.chars().take(MAX_STEM_CHARS).collect();
    let (start, mut texts) = (Instant::now(), Vec::new());
    for entry in caches.iter().flat_map(|cache| children(cache)) {
        if start.elapsed() > SEARCH_LIMIT {
            return Err("Triton's cache takes too long to search".to_owned());
        }
        let path = |extension: &str| entry.join(format!("{stem}.{extension}"));
        let binary = path("hsaco");
        let is_as_long = (binary.metadata()).is_ok_and(|it| it.len() == code_object.len() as u64);
        if is_as_long && file::read(&binary).is_ok_and(|it| *it == *code_object) {
            // Gluon has no TTIR, and TRITON_STORE_BINARY_ONLY keeps only the first form.
            let mut forms = ["ttir", "ttgir", "source"].into_iter();
            let text = forms.find_map(|extension| source::read(&path(extension)));
            let text = text.ok_or("Triton's cache lacks the kernel's IR")?;
            texts.push(String::from_utf8_lossy(&text).into_owned());
        }
    }
    Ok(texts)
}
