//! Writes a report to where the user asked. What cannot be written there goes to stderr.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rocr_debug_report::model::{Missing, Report};
use rocr_debug_report::{Context, View, write_core, write_json, write_text};

use crate::agent::Agent;
use crate::code_objects;
use crate::files::{self, Created};
use crate::log::log;
use crate::settings::TextOutput;

/// A brief report fits, and so leaves in one write: ranks that share a terminal do not interleave.
const BUFFER: usize = 256 << 10;

type Render<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

/// Remembers the text file, to which later reports are added.
#[derive(Default)]
pub struct Output {
    /// The name asked for, and the file that it got.
    text_file: Option<(PathBuf, Created)>,
}

impl Output {
    /// Writes the JSON, the core file and the code objects, and last the text, which tells of
    /// any of those that failed.
    pub fn write(&mut self, agent: &Agent, report: &mut Report, context: &Context, view: View) {
        let settings = &agent.settings;
        let rank = settings.process.rank;
        if let Some(path) = settings
            .options
            .json
            .as_ref()
            .map(|name| settings.path(name))
        {
            let written = write_file(&path, rank, &|mut out| {
                write_json(report, Some(context), &view, &mut out)
            });
            report.missing.extend(
                written
                    .err()
                    .map(|error| unwritable("JSON file", &path, &error)),
            );
        }
        if let Some(path) = settings
            .options
            .core
            .as_ref()
            .map(|name| settings.path(name))
        {
            let written = write_file(&path, rank, &|mut out| write_core(context, &mut out));
            report.missing.extend(
                written
                    .err()
                    .map(|error| unwritable("core file", &path, &error)),
            );
        }
        for (object, file) in context.code_objects_used() {
            code_objects::save(agent, object, file.elf.bytes());
        }

        let path = match &settings.text {
            TextOutput::Stderr => return write_stream(io::stderr(), report, context, view),
            TextOutput::Stdout => return write_stream(io::stdout(), report, context, view),
            TextOutput::File(name) => settings.path(name),
            TextOutput::WaveStateDump(directory) => {
                let _ = files::make_directory(directory);
                directory.join("ROCm_Wave_State_Dump")
            }
        };
        let written = self.append(&path, rank, &|mut out| {
            write_text(report, Some(context), &view, &mut out)
        });
        if let Err(error) = written {
            report
                .missing
                .push(unwritable("output file", &path, &error));
            write_stream(io::stderr(), report, context, view);
        }
    }

    fn append(&mut self, wanted: &Path, rank: Option<u32>, render: Render) -> io::Result<()> {
        let open = self
            .text_file
            .take()
            .filter(|(name, created)| name == wanted && created.path.exists());
        let (name, created) = match open {
            Some(open) => open,
            None => (wanted.to_owned(), create(wanted, rank)?),
        };
        let length = created.file.metadata()?.len();
        let written = render_to(&created.file, render).inspect_err(|_| discard(&created, length));
        self.text_file = Some((name, created));
        written
    }
}

fn write_file(wanted: &Path, rank: Option<u32>, render: Render) -> io::Result<()> {
    let created = create(wanted, rank)?;
    render_to(&created.file, render).inspect_err(|_| discard(&created, 0))
}

fn create(wanted: &Path, rank: Option<u32>) -> io::Result<Created> {
    let created = files::create(wanted, rank)?;
    if created.path != wanted {
        log!(
            Warning,
            "{} holds another report, so this one is in {}",
            wanted.display(),
            created.path.display()
        );
    }
    Ok(created)
}

/// Takes back a report that was cut short, keeping the `length` bytes before it.
fn discard(created: &Created, length: u64) {
    let _ = match length {
        _ if created.special => Ok(()),
        0 => fs::remove_file(&created.path),
        _ => created.file.set_len(length),
    };
}

fn write_stream(stream: impl AsFd, report: &Report, context: &Context, view: View) {
    // A descriptor of our own is free of the standard library's line buffering.
    let Ok(stream) = stream.as_fd().try_clone_to_owned().map(File::from) else {
        return;
    };
    let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let view = View {
        colour: stream.is_terminal() && !plain,
        ..view
    };
    let _ = render_to(&stream, &|mut out| {
        write_text(report, Some(context), &view, &mut out)
    });
}

fn render_to(file: &File, render: Render) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER, ShowingProgress(file));
    render(&mut out)?;
    out.flush()
}

fn unwritable(what: &str, path: &Path, error: &io::Error) -> Missing {
    Missing::new(what, format!("cannot write {}: {error}", path.display()))
}

/// Keeps the threads that wait for a long report from giving up on it.
struct ShowingProgress<'a>(&'a File);

impl Write for ShowingProgress<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|_| super::made_progress())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
