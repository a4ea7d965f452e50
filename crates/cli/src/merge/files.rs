//! Finding and reading the reports.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use rocr_debug_report::model::LibraryPath;
use serde::Serialize;

use super::bug::Sighting;
use crate::show::refuse_printing_into;

/// Enough to hide the latency of a cluster's file system.
const READERS: usize = 4;

/// A file that gave no report.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Skipped {
    pub file: String,
    pub why: String,
}

impl Skipped {
    fn new(path: &Path, why: impl ToString) -> Self {
        Self {
            file: path.display().to_string(),
            why: why.to_string(),
        }
    }
}

/// Reads the reports at and under `paths`, each once.
pub fn read_all(
    paths: &[PathBuf],
    libraries: &[LibraryPath],
) -> Result<(Vec<Sighting>, Vec<Skipped>)> {
    let mut search = Search::default();
    for path in paths {
        search.add(path, true);
    }
    let Search {
        files, mut skipped, ..
    } = search;
    refuse_printing_into(files.iter())?;
    let mut sightings = Vec::new();
    let next = AtomicUsize::new(0);
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        for sender in vec![sender; READERS] {
            let (files, next) = (&files, &next);
            scope.spawn(move || {
                while let Some(path) = files.get(next.fetch_add(1, Ordering::Relaxed)) {
                    sender
                        .send(read(path, libraries).map_err(|why| Skipped::new(path, why)))
                        .ok();
                }
            });
        }
        let mut progress = Progress::new(files.len());
        for (result, done) in results.into_iter().zip(1..) {
            match result {
                Ok(sighting) => sightings.push(sighting),
                Err(file) => skipped.push(file),
            }
            progress.show(done);
        }
    });
    skipped.sort();
    Ok((sightings, skipped))
}

fn read(path: &Path, libraries: &[LibraryPath]) -> Result<Sighting> {
    Sighting::parse(path.display().to_string(), &fs::read(path)?, libraries)
}

#[derive(Default)]
struct Search {
    files: Vec<PathBuf>,
    skipped: Vec<Skipped>,
    seen: HashSet<(u64, u64)>,
}

impl Search {
    fn add(&mut self, path: &Path, named_by_user: bool) {
        if let Err(error) = self.try_add(path, named_by_user) {
            self.skipped.push(Skipped::new(path, error));
        }
    }

    fn try_add(&mut self, path: &Path, named_by_user: bool) -> io::Result<()> {
        let metadata = path.metadata()?;
        let wanted = named_by_user || metadata.is_dir() || metadata.is_file() && is_json(path)?;
        if !wanted || !self.seen.insert((metadata.dev(), metadata.ino())) {
            return Ok(());
        }
        if !metadata.is_dir() {
            self.files.push(path.to_owned());
            return Ok(());
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // A hidden file may be a report that is still being written.
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                self.add(&entry.path(), false);
            }
        }
        Ok(())
    }
}

/// A job's directory also holds logs and cores, and `--json` takes any name.
fn is_json(path: &Path) -> io::Result<bool> {
    // The agent's copy of an earlier run's report.
    if path.as_os_str().as_encoded_bytes().ends_with(b"~") {
        return Ok(false);
    }
    if path
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("json"))
    {
        return Ok(true);
    }
    let mut start = Vec::new();
    File::open(path)?.take(32).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).contains("\"schema_version\""))
}

/// Counts on standard error once the work has taken a second.
struct Progress {
    total: usize,
    due: Instant,
    on_terminal: bool,
    shown: bool,
}

impl Progress {
    fn new(total: usize) -> Self {
        Self {
            total,
            due: Instant::now() + Duration::from_secs(1),
            on_terminal: io::stderr().is_terminal(),
            shown: false,
        }
    }

    fn show(&mut self, done: usize) {
        let finished = done == self.total;
        if Instant::now() < self.due && !(finished && self.shown) {
            return;
        }
        let end = if self.on_terminal && !finished {
            '\r'
        } else {
            '\n'
        };
        eprint!("rocr-debug: read {done} of {} files{end}", self.total);
        let interval = if self.on_terminal { 200 } else { 5000 };
        self.due = Instant::now() + Duration::from_millis(interval);
        self.shown = true;
    }
}
