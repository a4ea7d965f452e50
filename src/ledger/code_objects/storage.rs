//! Keeping hold of a code object's ELF file. The runtime keeps no copy, the program may free its
//! own, and a file on disk may be rebuilt while the program runs, so none is ever mapped.

use std::borrow::Cow;
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use rocr_debug_snapshot::options::Loading;
use rocr_debug_snapshot::uri::Uri;

use super::remainder::{Image, Remainder};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::process_memory;
use crate::sys::wait::lock;

/// The ELF header and notes are at one end, the symbols and section headers at the other.
const FINGERPRINTED: usize = 2048;

/// A smaller file is copied whole, which is quicker and takes little more.
const WORTH_SPLITTING: usize = 128 << 10;

/// A program with several GPUs loads each object on one after the other.
static LATEST_COPY: Mutex<Weak<Vec<u8>>> = Mutex::new(Weak::new());

/// Fills a buffer from an offset in the ELF file, and says whether it could.
type Source<'a> = &'a dyn Fn(usize, &mut [u8]) -> bool;

/// Where an ELF file can be had.
pub struct Storage {
    /// Where the loader read it.
    address: u64,
    /// Its size.
    pub size: usize,
    fingerprint: Option<u64>,
    copy: Option<Result<Kept, OutOfMemory>>,
    on_disk: Option<OnDisk>,
}

enum Kept {
    Whole(Arc<Vec<u8>>),
    Split(Mutex<Remainder>),
}

struct OnDisk {
    path: PathBuf,
    offset: u64,
    identity: [i64; 4],
}

impl Storage {
    /// Notes where `file` is, and copies what need be. Without an `image` that is all or nothing.
    pub fn new<'a>(
        uri: &str,
        file: &[u8],
        loading: Loading,
        image: impl FnOnce() -> Option<Image<'a>>,
    ) -> Self {
        let on_disk = OnDisk::of(uri);
        let copied = match loading {
            Loading::CopyFromMemory => on_disk.is_none(),
            Loading::Eager => true,
            Loading::Lazy => false,
        };
        let may_split = loading == Loading::CopyFromMemory && file.len() >= WORTH_SPLITTING;
        let keep = || match may_split.then(image).flatten() {
            Some(image) => Remainder::new(file, &image).map(|it| Kept::Split(it.into())),
            None => copy(file).map(Kept::Whole),
        };
        Self {
            address: file.as_ptr().addr() as u64,
            size: file.len(),
            fingerprint: fingerprint(file.len(), &|offset, part| read_slice(file, offset, part)),
            copy: copied.then(keep),
            on_disk,
        }
    }

    /// The address of the file in memory: our copy's, if that is whole.
    pub fn address(&self) -> u64 {
        match &self.copy {
            Some(Ok(Kept::Whole(copy))) => copy.as_ptr().addr() as u64,
            _ => self.address,
        }
    }

    /// How many bytes our copy takes.
    pub fn copied(&self) -> usize {
        match &self.copy {
            Some(Ok(Kept::Whole(copy))) => copy.len(),
            Some(Ok(Kept::Split(remainder))) => lock(remainder).size(),
            _ => 0,
        }
    }

    /// Comes before the object is unloaded: see [`Remainder::leave_image`].
    pub fn leave_image(&self, is_needed: bool) {
        if let Some(Ok(Kept::Split(remainder))) = &self.copy {
            lock(remainder).leave_image(is_needed);
        }
    }

    /// Fills `part` from `offset` on, from wherever the file is still unchanged.
    pub fn read(&self, offset: usize, part: &mut [u8]) -> Result<(), String> {
        let mut read_unchanged = |source: Source| {
            source(offset, part) && fingerprint(self.size, source) == self.fingerprint
        };
        let from_memory = |offset: usize, part: &mut [u8]| {
            process_memory::read(self.address() + offset as u64, part) == part.len()
        };
        let found = match (&self.copy, &self.on_disk) {
            (Some(Ok(Kept::Whole(copy))), _) => read_slice(copy, offset, part),
            (Some(Ok(Kept::Split(remainder))), _) => lock(remainder).read(offset, part).is_some(),
            (_, Some(on_disk)) => {
                on_disk.open().is_some_and(|file| {
                    read_unchanged(&|offset, part| {
                        file.read_exact_at(part, on_disk.offset + offset as u64)
                            .is_ok()
                    })
                }) || read_unchanged(&from_memory)
            }
            _ => read_unchanged(&from_memory),
        };
        found.then_some(()).ok_or_else(|| self.why_lost())
    }

    /// The whole file.
    pub fn read_all(&self) -> Result<Cow<'_, [u8]>, String> {
        if let Some(Ok(Kept::Whole(copy))) = &self.copy {
            return Ok(Cow::Borrowed(copy));
        }
        let mut bytes = allocator::zeroed(self.size).map_err(|why| why.to_string())?;
        self.read(0, &mut bytes).map(|()| bytes.into())
    }

    fn why_lost(&self) -> String {
        match (&self.on_disk, &self.copy) {
            (Some(file), _) => format!(
                "{} has changed since it was loaded; --load-all-code-objects keeps a copy",
                file.path.display()
            ),
            (None, Some(Ok(_))) => {
                "the program has unloaded it; --load-all-code-objects keeps a copy".into()
            }
            (None, Some(Err(_))) => {
                "the program has freed it, and there was no memory for a copy".into()
            }
            (None, None) => "the program has freed it, and --lazy kept no copy".into(),
        }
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

    fn open(&self) -> Option<File> {
        fs::metadata(&self.path)
            .ok()
            .filter(|now| identity(now) == self.identity)?;
        File::open(&self.path).ok()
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

fn read_slice(file: &[u8], offset: usize, part: &mut [u8]) -> bool {
    let found = file.get(offset..).and_then(|rest| rest.get(..part.len()));
    found.map(|found| part.copy_from_slice(found)).is_some()
}

fn fingerprint(size: usize, source: Source) -> Option<u64> {
    let (mut hasher, mut end) = (DefaultHasher::new(), [0; FINGERPRINTED]);
    let end = &mut end[..size.min(FINGERPRINTED)];
    for offset in [0, size - end.len()] {
        source(offset, end).then(|| hasher.write(end))?;
    }
    Some(hasher.finish())
}

fn copy(file: &[u8]) -> Result<Arc<Vec<u8>>, OutOfMemory> {
    let latest = lock(&LATEST_COPY).upgrade();
    if let Some(same) = latest.filter(|copy| **copy == file) {
        return Ok(same);
    }
    let copy = Arc::new(allocator::copy(file)?);
    *lock(&LATEST_COPY) = Arc::downgrade(&copy);
    Ok(copy)
}
