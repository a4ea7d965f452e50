//! The device build: turns the sources that an attributes file names into a handler bundle.

mod clang;

use std::path::{Path, PathBuf};
use std::{fs, io};

pub use clang::{CLANG_VARIABLE, Clang};

use crate::{Attributes, AttributesError, ContainerError, HandlerBundle};

/// Why a bundle could not be built. Each message is complete in itself.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// A file could not be read, or a program could not be started.
    #[error("{}: {error}", path.display())]
    Io {
        /// The file or program.
        path: PathBuf,
        /// The system's reason.
        error: io::Error,
    },
    /// The attributes file is malformed.
    #[error("{}: {error}", path.display())]
    Attributes {
        /// The attributes file.
        path: PathBuf,
        /// What is wrong in it.
        error: AttributesError,
    },
    /// No installed clang can assemble for these processors.
    #[error(
        "found no clang that can assemble for {processors}. Install clang 19 or later \
         (Debian: `apt install clang-19`; RPM systems: `dnf install clang`), \
         or set {CLANG_VARIABLE} to its path"
    )]
    NoClang {
        /// The processors, separated by commas.
        processors: String,
    },
    /// A source did not give a usable image.
    #[error("cannot build {} for {processor}: {problem}", path.display())]
    Source {
        /// The source file.
        path: PathBuf,
        /// The processor that it was built for.
        processor: String,
        /// clang's messages, or what is wrong with its output.
        problem: String,
    },
    /// The images do not fit in a bundle.
    #[error(transparent)]
    Container(#[from] ContainerError),
}

impl BuildError {
    fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        |error| Self::Io { path, error }
    }
}

/// Builds the handler bundle that `attributes_file` describes.
///
/// Each source that it names is the first of `sources` whose path ends with that name, or else is
/// found relative to the attributes file.
pub fn build(attributes_file: &Path, sources: &[PathBuf]) -> Result<Vec<u8>, BuildError> {
    let attributes = read_attributes(attributes_file)?;
    let processors: Vec<&str> = attributes.images.iter().map(|i| &*i.processor).collect();
    let clang = Clang::find(&processors)?;
    let images = attributes.images.iter().map(|image| {
        let given = sources.iter().find(|path| path.ends_with(&image.source));
        let beside = attributes_file.with_file_name(&image.source);
        clang.assemble(given.unwrap_or(&beside), image)
    });
    let images = images.collect::<Result<Vec<_>, _>>()?;
    Ok(HandlerBundle::pack(&attributes, &images)?)
}

/// Reads and checks an attributes file.
pub fn read_attributes(path: &Path) -> Result<Attributes, BuildError> {
    let text = fs::read_to_string(path).map_err(BuildError::io(path))?;
    text.parse().map_err(|error| BuildError::Attributes {
        path: path.to_owned(),
        error,
    })
}
