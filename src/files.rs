//! Creating the agent's files. They hold GPU memory, so only the user may read them.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use once_cell::sync::Lazy;

use crate::os;

const MOST_NAMESAKES: u32 = 100_000;

/// File times come from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(10);

/// When the agent first loaded.
pub static STARTED: Lazy<SystemTime> = Lazy::new(SystemTime::now);

fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    os::past_standard_streams(options.mode(0o600).open(path)?)
}

/// Opens a file to add to it.
pub fn append(path: &Path) -> io::Result<File> {
    open(path, OpenOptions::new().append(true).create(true))
}

/// Writes a file in a directory that is made if need be, in place of any namesake.
pub fn save(directory: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    make_directory(directory)?;
    let path = directory.join(name);
    let _ = fs::remove_file(&path);
    let mut file = open(&path, OpenOptions::new().write(true).create_new(true))?;
    io::Write::write_all(&mut file, bytes).map(|()| path)
}

/// Makes a directory unless it exists.
pub fn make_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A report's file.
pub struct Created {
    /// Open for writing.
    pub file: File,
    /// The name that it got.
    pub path: PathBuf,
    /// Whether it is a device or a pipe, which is not ours to remove.
    pub special: bool,
}

/// Creates a report's file without overwriting another report of this run.
///
/// A file from before this process began is replaced, unless the process is a rank: ranks start
/// at different times, so that file may be a sibling's. Any other namesake keeps its name, and
/// ours gets the rank or a number before its extension.
pub fn create(wanted: &Path, rank: Option<u32>) -> io::Result<Created> {
    if is_special(wanted) {
        return Ok(Created {
            file: append(wanted)?,
            path: wanted.to_owned(),
            special: true,
        });
    }
    if rank.is_none() {
        let _ = remove_if_stale(wanted);
    }
    let ranked = rank.map(|rank| tagged(wanted, &format!("rank{rank}")));
    let stem = ranked.clone().unwrap_or_else(|| wanted.to_owned());
    let numbered = (2..MOST_NAMESAKES).map(|number| tagged(&stem, &number.to_string()));
    for path in [wanted.to_owned()]
        .into_iter()
        .chain(ranked)
        .chain(numbered)
    {
        match open(&path, OpenOptions::new().append(true).create_new(true)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            opened => {
                return opened.map(|file| Created {
                    file,
                    path,
                    special: false,
                });
            }
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// `/dev/stdout` is special even while it leads to a plain file.
fn is_special(path: &Path) -> bool {
    let names_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    names_descriptor
        .iter()
        .any(|prefix| path.starts_with(prefix))
        || fs::metadata(path).is_ok_and(|found| !found.is_file())
}

fn remove_if_stale(path: &Path) -> io::Result<()> {
    // The lock and the second look keep two processes from each removing the other's new file.
    let old = File::open(path)?;
    old.try_lock()?;
    let (locked, named) = (old.metadata()?, fs::metadata(path)?);
    if locked.ino() == named.ino() && locked.modified()? + CLOCK_SLACK < *STARTED {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut extension = OsString::from(tag);
    if let Some(last) = path.extension() {
        extension.extend([".".as_ref(), last]);
    }
    path.with_extension(extension)
}
