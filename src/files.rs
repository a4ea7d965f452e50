//! Where the agent's output goes. New files hold GPU memory, so only the user may read them.
//!
//! No file that exists is unlinked, and nothing that one holds is lost.

mod sink;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use object::elf::{ELFMAG, EM_AMDGPU, ET_CORE, ET_DYN};
use rustix::fs::{Access, access};

pub use sink::Sink;

use crate::sys::descriptor;

const PRIVATE: u32 = 0o600;
const MOST_NAMESAKES: u32 = 100_000;

/// File times come from a coarser clock than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(10);

/// What a file is for, which decides what becomes of one that has its name already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Added to the end of it, unless something else is writing there.
    Text,
    /// These take the place of an earlier run's, which is first copied to `NAME.~N~`.
    Json,
    /// See [`Self::Json`].
    Core,
    /// See [`Self::Json`].
    CodeObject,
}

impl Contents {
    /// Whether a file that starts so is one that the agent could have written.
    fn recognises(self, start: &[u8]) -> bool {
        let is_gpu_elf = |kind: u16| {
            let kind_and_machine = [kind, EM_AMDGPU.0].map(u16::to_le_bytes).concat();
            start.starts_with(&ELFMAG) && start.get(16..20) == Some(&kind_and_machine)
        };
        let unspaced = || {
            start
                .split(u8::is_ascii_whitespace)
                .collect::<Vec<_>>()
                .concat()
        };
        match self {
            Self::Text => false,
            Self::Json => unspaced().starts_with(br#"{"schema_version":1,"kind":"#),
            Self::Core => is_gpu_elf(ET_CORE.0),
            Self::CodeObject => is_gpu_elf(ET_DYN.0),
        }
    }
}

/// What tells this process's files from those of others.
#[derive(Clone, Copy)]
pub struct Writer {
    /// When the agent first loaded.
    pub started: SystemTime,
    /// Ranks start at different times, so a rank takes no file for an earlier run's.
    pub rank: Option<u32>,
}

/// A file that is open for a report.
pub struct Opened {
    /// Where to write.
    pub sink: Sink,
    /// The name that it got.
    pub path: PathBuf,
    undo: Undo,
}

enum Undo {
    Remove,
    Empty,
    Nothing,
}

impl Opened {
    fn new(file: File, path: &Path, undo: Undo) -> io::Result<Self> {
        Ok(Self {
            sink: Sink::file(file)?,
            path: path.to_owned(),
            undo,
        })
    }

    /// The same file, now that it holds a whole report.
    pub fn kept(self) -> Self {
        Self {
            undo: Undo::Nothing,
            ..self
        }
    }

    /// Takes back what was cut short, if the file holds nothing else.
    pub fn discard(&self) {
        let _ = match self.undo {
            Undo::Remove => fs::remove_file(&self.path),
            Undo::Empty => self.sink.truncate(),
            Undo::Nothing => Ok(()),
        };
    }
}

fn appending() -> OpenOptions {
    let mut options = File::options();
    options.append(true).mode(PRIVATE);
    options
}

/// Opens a file to add to it.
pub fn append(path: &Path) -> io::Result<Opened> {
    match Sink::stream_behind(path) {
        Some(sink) => Ok(Opened {
            sink,
            path: path.to_owned(),
            undo: Undo::Nothing,
        }),
        None => Opened::new(appending().create(true).open(path)?, path, Undo::Nothing),
    }
}

/// Makes a directory unless it exists.
pub fn make_directory(path: &Path) -> io::Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => rustix::io::Errno::NOTDIR.into(),
        _ => error,
    })
}

/// Says why no file could be written at `path`, even once its directories are made.
pub fn check_file(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(_) if Sink::stream_behind(path).is_some() => Ok(()),
        Ok(_) => Ok(access(path, Access::WRITE_OK)?),
        Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
            Err(ErrorKind::IsADirectory.into())
        }
        Err(error) => match fs::read_link(path) {
            // No directory is made for what a link leads to.
            Ok(target) => Ok(access(
                path.with_file_name(target).with_file_name("."),
                Access::WRITE_OK,
            )?),
            Err(_) => check_parent(path, error),
        },
    }
}

/// The same for a directory that files go into.
pub fn check_directory(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Ok(access(path, Access::WRITE_OK | Access::EXEC_OK)?),
        Ok(_) => Err(ErrorKind::NotADirectory.into()),
        Err(error) => check_parent(path, error),
    }
}

fn check_parent(path: &Path, error: io::Error) -> io::Result<()> {
    let parent = path
        .parent()
        .filter(|_| error.kind() == ErrorKind::NotFound);
    check_directory(parent.ok_or(error)?)
}

impl Writer {
    /// Opens the file that the user has named. If that holds something which must stay, ours gets
    /// the rank or a number before its extension.
    pub fn open(self, wanted: &Path, contents: Contents) -> io::Result<Opened> {
        if is_special(wanted) || Sink::stream_behind(wanted).is_some() {
            return append(wanted);
        }
        wanted.parent().map(make_directory).transpose()?;
        if self.rank.is_none() {
            match contents {
                Contents::Text if self.is_idle(wanted) => return append(wanted),
                Contents::Text => {}
                _ => {
                    if let Ok(Some(file)) = self.take_over(wanted, contents) {
                        return Opened::new(file, wanted, Undo::Empty);
                    }
                }
            }
        }
        let ranked = self.rank.map(|rank| tagged(wanted, &format!("rank{rank}")));
        let stem = ranked.clone().unwrap_or_else(|| wanted.to_owned());
        let numbered = (2..MOST_NAMESAKES).map(|number| tagged(&stem, &number.to_string()));
        let (file, path) = create_first(
            [wanted.to_owned()]
                .into_iter()
                .chain(ranked)
                .chain(numbered),
        )?;
        Opened::new(file, &path, Undo::Remove)
    }

    fn is_older(self, file: &fs::Metadata) -> bool {
        file.modified()
            .is_ok_and(|time| time + CLOCK_SLACK < self.started)
    }

    /// Whether nothing else writes to a file. `tee` would go on at its own offset, on top of ours.
    fn is_idle(self, path: &Path) -> bool {
        path.metadata().is_ok_and(|found| self.is_older(&found)) && !descriptor::has_writer(path)
    }

    /// Empties a file from before this process began, if it is empty or an earlier run's.
    fn take_over(self, path: &Path, contents: Contents) -> io::Result<Option<File>> {
        let file = appending().read(true).open(path)?;
        // Of two processes, the second then sees that the first has changed the file.
        file.try_lock()?;
        let (found, mut start) = (file.metadata()?, [0; 64]);
        let length = file.read_at(&mut start, 0)?;
        let is_old = self.is_older(&found);
        let is_users = found.uid() == rustix::process::geteuid().as_raw();
        if !(is_old && is_users && (length == 0 || contents.recognises(&start[..length]))) {
            return Ok(None);
        }
        if length != 0 {
            back_up(&file, path)?;
        }
        file.set_permissions(fs::Permissions::from_mode(PRIVATE))?;
        file.set_len(0)?;
        Ok(Some(file))
    }
}

/// Whether a file holds exactly these bytes.
pub fn holds(path: &Path, bytes: &[u8]) -> bool {
    let same_size = |found: fs::Metadata| found.is_file() && found.len() == bytes.len() as u64;
    let same = |mut file: File| {
        let mut found = [0; 4096];
        bytes.chunks(found.len()).all(|expected| {
            let found = &mut found[..expected.len()];
            file.read_exact(found).is_ok() && found == expected
        })
    };
    path.metadata().is_ok_and(same_size) && File::open(path).is_ok_and(same)
}

/// Devices and pipes; `/dev/fd/3` even if it leads to a plain file; and links to nothing yet.
fn is_special(path: &Path) -> bool {
    let names_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    names_descriptor
        .iter()
        .any(|prefix| path.starts_with(prefix))
        || path
            .metadata()
            .map_or(path.is_symlink(), |found| !found.is_file())
}

fn create_first(paths: impl Iterator<Item = PathBuf>) -> io::Result<(File, PathBuf)> {
    for path in paths {
        match appending().create_new(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((created?, path)),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

/// Under the names of `cp --backup=numbered`.
fn back_up(mut file: &File, path: &Path) -> io::Result<()> {
    let names = (1..MOST_NAMESAKES).map(|number| path.with_added_extension(format!("~{number}~")));
    let (mut copy, name) = create_first(names)?;
    let copied = io::copy(&mut file, &mut copy).and_then(|_| copy.sync_data());
    copied.inspect_err(|_| drop(fs::remove_file(name)))
}

fn tagged(path: &Path, tag: &str) -> PathBuf {
    let mut extension = OsString::from(tag);
    if let Some(last) = path.extension() {
        extension.extend([".".as_ref(), last]);
    }
    path.with_extension(extension)
}
