//! `rocr-debug bundle`.

mod archive;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rocr_debug_bundle::{ContainerError, HandlerBundle, HandlerBundleError, MAX_IMAGES, build};

/// What to do with a bundle.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Pack up to 15 files into a bundle, in order
    Pack {
        /// The bundle to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// The images
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// List a bundle's images, and the ISAs that they serve
    List {
        /// The bundle to read
        bundle: PathBuf,
    },
    /// Write a bundle's images, with their padding, to image-0.bin and so on
    Extract {
        /// The bundle to read
        bundle: PathBuf,
        /// Where to write
        #[arg(short, long, value_name = "DIR", default_value = ".")]
        output: PathBuf,
    },
    /// Assemble device sources for the ISAs that an attributes file names
    Build {
        /// Names each image's source, processor and ISAs
        #[arg(long, value_name = "FILE")]
        attributes: PathBuf,
        /// The bundle, or with --app-name the archive, to write
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// Write a static archive that defines SYMBOL (the bundle) and SYMBOL_size
        #[arg(long, value_name = "SYMBOL", value_parser = archive::identifier)]
        app_name: Option<String>,
        /// The sources; any not given are looked for beside the attributes file
        sources: Vec<PathBuf>,
    },
}

/// Carries out `command`.
pub fn main(command: Command) -> Result<ExitCode> {
    match command {
        Command::Pack { output, files } => write(&output, &pack(&files)?)?,
        Command::List { bundle } => list(&bundle)?,
        Command::Extract { bundle, output } => extract(&bundle, &output)?,
        Command::Build {
            attributes,
            output,
            app_name,
            sources,
        } => {
            check_sources(&attributes, &sources)?;
            let bundle = build::build(&attributes, &sources)?;
            match app_name {
                Some(symbol) => write(&output, &archive::wrap(&symbol, &bundle)?)?,
                None => write(&output, &bundle)?,
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn pack(files: &[PathBuf]) -> Result<Vec<u8>> {
    ensure!(
        files.len() <= MAX_IMAGES,
        ContainerError::TooManyImages(files.len())
    );
    let sizes = files
        .iter()
        .filter_map(|file| Some(file.metadata().ok()?.len()));
    ensure!(
        sizes.sum::<u64>() <= u32::MAX.into(),
        ContainerError::TooLarge
    );
    let images = files
        .iter()
        .map(|file| read(file))
        .collect::<Result<Vec<_>>>()?;
    Ok(rocr_debug_bundle::pack(&images)?)
}

fn list(path: &Path) -> Result<()> {
    let bytes = read(path)?;
    let images = rocr_debug_bundle::parse(&bytes).context(path.display().to_string())?;
    let mut notes = Vec::new();
    match HandlerBundle::parse_any_version(&bytes) {
        Ok(handlers) => {
            let attributes = handlers.attributes();
            notes.push(format!(
                "attributes, record version {}",
                attributes.record_version
            ));
            for image in &attributes.images {
                notes.push(format!("{}: {}", image.source, image.isas.join(" ")));
            }
        }
        Err(error @ HandlerBundleError::Checksum) => {
            return Err(error).context(path.display().to_string());
        }
        Err(_) => {}
    }
    let mut out = io::stdout().lock();
    writeln!(out, "image    offset      size")?;
    for (index, image) in images.iter().enumerate() {
        let offset = image.as_ptr().addr() - bytes.as_ptr().addr();
        let note = notes.get(index).map_or("", String::as_str);
        let row = format!("{index:5} {offset:9} {:9}  {note}", image.len());
        writeln!(out, "{}", row.trim_end())?;
    }
    Ok(())
}

fn extract(path: &Path, directory: &Path) -> Result<()> {
    let bytes = read(path)?;
    let images = rocr_debug_bundle::parse(&bytes).context(path.display().to_string())?;
    fs::create_dir_all(directory).context(format!("cannot create {}", directory.display()))?;
    for (index, image) in images.iter().enumerate() {
        write(&directory.join(format!("image-{index}.bin")), image)?;
    }
    Ok(())
}

/// A source that no image uses is most likely a misspelling, which would build the old file.
/// Files that sources include may be listed too, as a shell pattern would list them.
fn check_sources(attributes_file: &Path, sources: &[PathBuf]) -> Result<()> {
    let images = build::read_attributes(attributes_file)?.images;
    for source in sources {
        let is_assembly = source
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("s"));
        source
            .metadata()
            .context(format!("cannot read {}", source.display()))?;
        ensure!(
            !is_assembly || images.iter().any(|image| source.ends_with(&image.source)),
            "no image in {} has {} as its source",
            attributes_file.display(),
            source.display()
        );
    }
    Ok(())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).context(format!("cannot read {}", path.display()))
}

/// Writes all of `bytes` or nothing.
fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        // A rename would replace /dev/stdout or a pipe rather than write to it.
        if path.is_symlink() || path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fs::write(path, bytes);
        }
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path)
            .map(drop)
            .map_err(|failure| failure.error)
    };
    write().context(format!("cannot write {}", path.display()))
}
