//! The questions that diagnosis may ask of the process, beyond what the snapshot holds.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::snapshot::CodeObject;

/// The bytes of an ELF file, wherever they are kept.
pub type SharedBytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// A live process whose queues are stopped, or a core file.
pub trait Target {
    /// Reads GPU or host memory, and returns how many leading bytes could be read.
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize;

    /// The ELF file that a code object was loaded from.
    ///
    /// # Errors
    /// Says why it can no longer be had.
    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String>;

    /// A code object's separate debug file, if the target carries one. Otherwise it is sought on disk.
    fn debug_file(&self, _object: &CodeObject) -> Option<SharedBytes> {
        None
    }

    /// Where to read a source file that the debug info names.
    fn source_path(&self, file: &str) -> PathBuf {
        file.into()
    }

    /// A variable of the running program's environment, as it is now.
    fn variable(&self, _name: &str) -> Option<OsString> {
        None
    }

    /// A path by which the running program's own file can be read, even if it has been rebuilt
    /// or removed since it started.
    fn executable(&self) -> Option<PathBuf> {
        None
    }
}
