//! Writes a report to where the user asked. What cannot be written there goes to stderr.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocr_debug_host::dump_request::{REPLY_END, REPLY_START};
use rocr_debug_report::View;
use rocr_debug_snapshot::Missing;

use super::INBOX;
use crate::files::{Contents, Opened, Sink, Writer};
use crate::helper::{Helper, Task};
use crate::log::log;
use crate::settings::{Settings, TextOutput};
use crate::sys::thread;

/// For opening a file, and for each piece of it. It is less than others wait for this thread.
const LIMIT: Duration = Duration::from_secs(50);
const LARGEST_PIECE: usize = 256 << 10;

/// Remembers the text files, to which later reports are added.
#[derive(Default)]
pub struct Output {
    main: TextFile,
    tee: TextFile,
}

/// The name asked for, and the file that it got.
#[derive(Default)]
struct TextFile(Option<(PathBuf, Opened)>);

/// Writes the JSON and the core file, and says which of them could not be.
pub fn write_data(
    settings: &Settings,
    helper: &mut Helper,
    view: View,
    with_core: bool,
) -> Vec<Missing> {
    let (options, core) = (
        &settings.options,
        settings.options.core.clone().filter(|_| with_core),
    );
    let files = [
        ("JSON file", &options.json, Contents::Json, Task::Json(view)),
        ("core file", &core, Contents::Core, Task::Core),
    ];
    let failures = files
        .into_iter()
        .filter_map(|(what, name, contents, task)| {
            let path = settings.path(name.as_ref()?);
            let write = |helper: &mut Helper| {
                write_file(settings.writer, &path, contents, |out| {
                    helper.write(&task, out)
                })
            };
            let had_fallen_back = helper.has_fallen_back();
            let mut written = write(helper);
            if written.is_err() && helper.has_fallen_back() != had_fallen_back {
                written = write(helper);
            }
            Some(unwritable(what, &path, &written.err()?))
        });
    failures.collect()
}

impl Output {
    /// Writes the text, with the files that failed under `missing`.
    pub fn write_text(
        &mut self,
        settings: &Settings,
        helper: &mut Helper,
        view: View,
        mut missing: Vec<Missing>,
    ) {
        let mut add_to = |file: &mut TextFile, path: Option<PathBuf>| {
            let (path, task) = (path?, Task::Text(view, missing.clone()));
            let added = file.add(settings.writer, &path, |out| helper.write(&task, out));
            added
                .map_err(|why| missing.push(unwritable("output file", &path, &why)))
                .ok()
        };
        // First, since a stream may be stuck.
        add_to(&mut self.tee, tee_path(settings));
        let (path, stream) = destination(settings);
        if add_to(&mut self.main, path).is_some() {
            return;
        }
        let view = View {
            colour: settings.allows_colour && stream.is_terminal(),
            ..view
        };
        if let Err(why) = helper.write(&Task::Text(view, missing), &mut Pieces(&stream)) {
            log!(Error, "the report is cut short: {why}");
        }
    }

    /// Writes text that is no report to the same place.
    pub fn write_plain(&mut self, settings: &Settings, text: &str) {
        let (path, stream) = destination(settings);
        let write = |out: &mut dyn Write| {
            out.write_all(text.as_bytes())
                .map_err(|error| error.to_string())
        };
        if let Some(path) = tee_path(settings) {
            let _ = self.tee.add(settings.writer, &path, write);
        }
        if path.is_none_or(|path| self.main.add(settings.writer, &path, write).is_err()) {
            let _ = write(&mut Pieces(&stream));
        }
    }
}

impl TextFile {
    fn add(&mut self, writer: Writer, wanted: &Path, render: impl Render) -> Result<(), String> {
        let is_good = |(name, file): &(PathBuf, Opened)| {
            name == wanted && file.sink.is_open() && file.path.exists()
        };
        let file = match self.0.take().filter(is_good) {
            Some((_, file)) => file,
            None => open(writer, wanted, Contents::Text)?,
        };
        fill(&file, render)?;
        self.0 = Some((wanted.to_owned(), file.kept()));
        Ok(())
    }
}

fn tee_path(settings: &Settings) -> Option<PathBuf> {
    Some(settings.path(settings.options.tee.as_ref()?))
}

/// The file for the text, if there is one, and the stream to use otherwise.
fn destination(settings: &Settings) -> (Option<PathBuf>, Sink) {
    match &settings.text {
        TextOutput::Stderr => (None, Sink::Stderr),
        TextOutput::Stdout => (None, Sink::Stdout),
        TextOutput::File(name) => (Some(settings.path(name)), Sink::Stderr),
        TextOutput::WaveStateDump(directory) => {
            (Some(directory.join("ROCm_Wave_State_Dump")), Sink::Stderr)
        }
    }
}

/// Gives `rocr-debug dump` its copy of the text, which is empty if there is no `helper`.
pub fn reply(replies: &Sink, helper: Option<(&mut Helper, Task)>) {
    let _ = replies.write(vec![REPLY_START], LIMIT);
    if let Some((helper, task)) = helper
        && let Err(why) = helper.write(&task, &mut Pieces(replies))
    {
        let _ = replies.write(format!("\nThe report is cut short: {why}\n").into(), LIMIT);
    }
    let _ = replies.write(vec![REPLY_END], LIMIT);
}

/// Writes a file's contents, or says why not.
pub trait Render: FnOnce(&mut dyn Write) -> Result<(), String> {}
impl<F: FnOnce(&mut dyn Write) -> Result<(), String>> Render for F {}

/// Returns the name that the file got.
pub fn write_file(
    writer: Writer,
    wanted: &Path,
    contents: Contents,
    render: impl Render,
) -> Result<PathBuf, String> {
    let opened = open(writer, wanted, contents)?;
    fill(&opened, render).map(|()| opened.path)
}

/// With a limit, since a named pipe does not open before it has a reader.
fn open(writer: Writer, wanted: &Path, contents: Contents) -> Result<Opened, String> {
    let name = wanted.to_owned();
    INBOX.made_progress();
    let opened = thread::within(LIMIT, move || writer.open(&name, contents))
        .map_err(|why| why.to_string())?
        .map_err(|error| error.to_string())?;
    if opened.path != wanted {
        let (wanted, got) = (wanted.display(), opened.path.display());
        log!(Warning, "{wanted} is taken, so this goes to {got}");
    }
    Ok(opened)
}

fn fill(opened: &Opened, render: impl Render) -> Result<(), String> {
    render(&mut Pieces(&opened.sink)).inspect_err(|_| opened.discard())
}

fn unwritable(what: &str, path: &Path, why: &str) -> Missing {
    Missing::new(what, format!("cannot write {}: {why}", path.display()))
}

/// Gives each piece its own time limit.
struct Pieces<'a>(&'a Sink);

impl Write for Pieces<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(LARGEST_PIECE)];
        self.0.write(piece.to_vec(), LIMIT).map(|()| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
