//! `rocr-debug show`: prints a report again from a core file or from JSON.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, anyhow, bail};
use rocr_debug_report::bytes::Bytes;
use rocr_debug_report::file;
use rocr_debug_report::model::{Missing, Report};
use rocr_debug_report::{
    Context, CoreFile, SourceMap, View, printable, read_json, stacks, write_json, write_text,
};
use rocr_debug_snapshot::options::Format;

use crate::libraries::LibraryPaths;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file written by --core or --json, or the runtime's gpucore.PID
    file: PathBuf,
    /// Add one wave's registers for each group of waves
    #[arg(long)]
    registers: bool,
    /// Show every wave, and print whole stacks
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    libraries: LibraryPaths,
    /// The text's format; classic is that of AMD's agent
    #[arg(long, default_value = "brief", value_parser = ["brief", "classic"])]
    format: String,
    /// Also write the report as JSON to FILE; without FILE, print JSON in place of text
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Read source files compiled under the directory OLD from NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = source_mapping)]
    source_map: Vec<(PathBuf, PathBuf)>,
    /// The same process's own core file, which holds what the runtime's gpucore.PID lacks
    #[arg(long, value_name = "FILE")]
    host_core: Option<PathBuf>,
}

fn source_mapping(text: &str) -> Result<(PathBuf, PathBuf), &'static str> {
    let (old, new) = text.split_once('=').ok_or("expected OLD=NEW")?;
    Ok((old.into(), new.into()))
}

pub fn main(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let inputs = || [&arguments.file].into_iter().chain(&arguments.host_core);
    refuse_printing_into(inputs())?;
    if let Some(json) = arguments
        .json
        .as_ref()
        .filter(|&path| path != Path::new("-"))
        && let Some(input) = same_file(json.metadata(), inputs())
    {
        bail!(
            "--json={} would overwrite the input {}; give another name",
            name(json),
            name(input)
        );
    }
    if let Some(output) = arguments.json.as_deref().filter(|path| is_elf(path)) {
        bail!(
            "--json would overwrite {}, which is a core file or a program",
            name(output)
        );
    }
    let colour_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let view = View {
        format: if arguments.format == "classic" {
            Format::Classic
        } else {
            Format::Brief
        },
        all: arguments.all,
        registers: arguments.registers,
        colour: io::stdout().is_terminal() && !colour_refused,
    };
    let source_map = SourceMap(arguments.source_map);
    let file = open(&arguments.file)?;
    // A parser's message may quote the file.
    let refusal = |error: &dyn std::error::Error| {
        anyhow!(
            "cannot show {}: {}",
            name(&arguments.file),
            printable(&error.to_string())
        )
    };

    if file.starts_with(&object::elf::ELFMAG) {
        let host_core = arguments.host_core.as_deref().map(open).transpose()?;
        let mut core =
            CoreFile::open(&file, host_core.as_ref()).map_err(|error| refusal(&error))?;
        core.source_map = source_map;
        core.add_library_paths(&arguments.libraries.0);
        let cx = core.context();
        print(
            &cx.report(&view),
            Some(&cx),
            &view,
            arguments.json.as_deref(),
        )?;
    } else {
        if !file.iter().take(64).any(|&byte| byte == b'{') {
            bail!(
                "cannot show {}: it is neither a GPU core file nor a JSON report",
                name(&arguments.file)
            );
        }
        let mut report = read_json(&file).map_err(|error| refusal(&error))?;
        if !source_map.0.is_empty() {
            source_map.fill(&mut report)?;
        }
        report.library_paths.extend(arguments.libraries.0);
        stacks::mark_report(&mut report);
        note_what_json_lacks(&mut report, &view);
        print(&report, None, &view, arguments.json.as_deref())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The input that an output is, by whatever name or link. An empty one has nothing to lose.
fn same_file<'a>(
    output: io::Result<Metadata>,
    mut inputs: impl Iterator<Item = &'a PathBuf>,
) -> Option<&'a PathBuf> {
    let output = output
        .ok()
        .filter(|file| file.is_file() && file.len() != 0)?;
    let identity = |file: &Metadata| (file.dev(), file.ino());
    inputs.find(|input| {
        input
            .metadata()
            .is_ok_and(|file| identity(&file) == identity(&output))
    })
}

/// Fails if standard output has been redirected to one of the inputs.
pub fn refuse_printing_into<'a>(inputs: impl Iterator<Item = &'a PathBuf>) -> anyhow::Result<()> {
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    match same_file(
        stdout.and_then(|stdout| File::from(stdout).metadata()),
        inputs,
    ) {
        Some(input) => bail!(
            "standard output is the input {}; redirect it elsewhere",
            name(input)
        ),
        None => Ok(()),
    }
}

fn is_elf(path: &Path) -> bool {
    let mut start = [0; 4];
    let read = |mut file: File| file.read_exact(&mut start);
    path.is_file() && File::open(path).and_then(read).is_ok() && start == object::elf::ELFMAG
}

fn name(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Reads a file or a pipe.
fn open(path: &Path) -> anyhow::Result<Bytes> {
    let is_pipe = path
        .metadata()
        .is_ok_and(|metadata| metadata.file_type().is_fifo());
    let bytes = if is_pipe {
        std::fs::read(path).map(Bytes::from)
    } else {
        file::read(path)
    };
    bytes.with_context(|| format!("cannot read {}", name(path)))
}

fn note_what_json_lacks(report: &mut Report, view: &View) {
    let groups = &report.wave_groups;
    let grouped = groups
        .iter()
        .fold(0_u64, |sum, group| sum.saturating_add(group.count));
    let wants_registers = view.registers || view.format == Format::Classic;
    let lacks_registers =
        !groups.is_empty() && groups.iter().all(|group| group.wave.registers.is_none());
    for (lacks, what, option) in [
        (
            wants_registers && lacks_registers,
            "registers",
            "--registers",
        ),
        (
            view.all && grouped < report.wave_count,
            "running waves",
            "--all",
        ),
    ] {
        if lacks {
            let missing = Missing::new(what, format!("this JSON was written without {option}"));
            report
                .missing
                .push(missing.remedy("a file written by --core holds everything"));
        }
    }
}

fn print(
    report: &Report,
    cx: Option<&Context>,
    view: &View,
    json: Option<&Path>,
) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    if json == Some(Path::new("-")) {
        return Ok(write_json(report, cx, view, &mut stdout)?);
    }
    if let Some(path) = json {
        // It may hold GPU memory.
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path);
        file.and_then(|mut file| write_json(report, cx, view, &mut file))
            .with_context(|| format!("cannot write {}", name(path)))?;
    }
    Ok(write_text(report, cx, view, &mut stdout)?)
}
