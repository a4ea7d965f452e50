//! Keeping hold of a code object's ELF file. The runtime keeps no copy, the program may free its
//! own, and a file on disk may be rebuilt while the program runs.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{self, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use rocr_debug_report::bytes::Bytes;
use rocr_debug_report::code::Uri;
use rocr_debug_report::options::Loading;
use rocr_debug_report::target::SharedBytes;

use crate::memory::Memory;
use crate::patience::lock;

/// The ELF header and notes are at one end, the symbols and section headers at the other.
const FINGERPRINTED: usize = 2048;

/// A program with several GPUs loads each object on one after the other.
static LATEST_COPY: Mutex<Weak<Vec<u8>>> = Mutex::new(Weak::new());

/// Where an ELF file can be had.
pub struct Storage {
    /// Where the loader read it.
    address: u64,
    size: u64,
    fingerprint: u64,
    copy: Option<Arc<Vec<u8>>>,
    on_disk: Option<OnDisk>,
}

struct OnDisk {
    path: PathBuf,
    offset: u64,
    identity: [i64; 4],
}

impl Storage {
    /// Notes where `file` is, and copies it if need be.
    pub fn new(uri: &str, file: &[u8], loading: Loading) -> Self {
        let on_disk = OnDisk::of(uri);
        let copied = match loading {
            Loading::CopyFromMemory => on_disk.is_none(),
            Loading::Eager => true,
            Loading::Lazy => false,
        };
        Self {
            address: file.as_ptr().addr() as u64,
            size: file.len() as u64,
            fingerprint: fingerprint(file),
            copy: copied.then(|| copy(file)),
            on_disk,
        }
    }

    /// The address and size of the file in memory: our copy's, if there is one.
    pub fn in_memory(&self) -> (u64, u64) {
        let address = self.copy.as_ref().map(|copy| copy.as_ptr().addr() as u64);
        (address.unwrap_or(self.address), self.size)
    }

    /// The file, from wherever it is still unchanged.
    pub fn read(&self, memory: &Memory) -> Result<SharedBytes, String> {
        if let Some(copy) = &self.copy {
            return Ok(copy.clone());
        }
        let unchanged = |bytes: &SharedBytes| fingerprint((**bytes).as_ref()) == self.fingerprint;
        let from_memory = || {
            let region = memory.region(self.address, self.size as usize)?;
            Some(Arc::new(region.bytes) as SharedBytes).filter(unchanged)
        };
        let from_disk = self.on_disk.as_ref().and_then(|file| file.map(self.size));
        from_disk
            .filter(unchanged)
            .or_else(from_memory)
            .ok_or_else(|| match &self.on_disk {
                Some(file) => format!(
                    "{} has changed since it was loaded; --load-all-code-objects keeps a copy",
                    file.path.display()
                ),
                None => "the program has freed it, and --lazy kept no copy".to_owned(),
            })
    }
}

impl OnDisk {
    fn of(uri: &str) -> Option<Self> {
        let Uri { path, offset, .. } = Uri::parse(uri)?;
        let path = path::absolute(path?).ok()?;
        Some(Self {
            identity: identity(&fs::metadata(&path).ok()?),
            path,
            offset,
        })
    }

    fn map(&self, size: u64) -> Option<SharedBytes> {
        fs::metadata(&self.path)
            .ok()
            .filter(|now| identity(now) == self.identity)?;
        Some(
            Bytes::map(&self.path)
                .ok()?
                .slice(self.offset, size)?
                .share(),
        )
    }
}

fn identity(file: &Metadata) -> [i64; 4] {
    [
        file.ino() as i64,
        file.size() as i64,
        file.mtime(),
        file.mtime_nsec(),
    ]
}

fn fingerprint(file: &[u8]) -> u64 {
    let ends = file.len().min(FINGERPRINTED);
    let mut hasher = DefaultHasher::new();
    (&file[..ends], &file[file.len() - ends..]).hash(&mut hasher);
    hasher.finish()
}

fn copy(file: &[u8]) -> Arc<Vec<u8>> {
    let latest = lock(&LATEST_COPY).upgrade();
    let copy = latest
        .filter(|copy| **copy == file)
        .unwrap_or_else(|| Arc::new(file.to_vec()));
    *lock(&LATEST_COPY) = Arc::downgrade(&copy);
    copy
}
