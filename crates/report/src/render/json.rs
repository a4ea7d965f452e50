//! The report as JSON.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::context::Context;
use crate::model::{Report, SCHEMA_VERSION};
use crate::render::text::is_unprintable;
use crate::view::View;

/// Why a file cannot be read as a report.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    /// It is not JSON, or has other fields.
    #[error("it is not a JSON report: {0}")]
    Malformed(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("its schema_version is {0}, and this release reads {SCHEMA_VERSION}")]
    Version(u32),
}

#[derive(Serialize)]
struct Document<'a, 's> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    waves: Option<EveryWave<'a, 's>>,
}

/// Writes each wave as it is decoded: with registers, a full GPU comes to hundreds of megabytes.
struct EveryWave<'a, 's> {
    cx: &'a Context<'s>,
    registers: bool,
}

impl Serialize for EveryWave<'_, '_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(
            self.cx
                .waves()
                .iter()
                .map(|wave| self.cx.wave_state(wave, self.registers)),
        )
    }
}

/// Escapes the control characters that JSON allows raw and a terminal obeys. Only strings hold
/// them, and serde_json hands those over in whole characters.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const DELETE: u8 = 0x7f;
        if bytes.iter().all(|&byte| byte < DELETE) {
            return self.0.write_all(bytes).map(|()| bytes.len());
        }
        for c in String::from_utf8_lossy(bytes).chars() {
            if is_unprintable(c) {
                write!(self.0, "\\u{:04x}", u32::from(c))?;
            } else {
                write!(self.0, "{c}")?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes a report as JSON. With `view.all` and the report's context, every wave is added.
///
/// # Errors
/// Those of `out`.
pub fn write_json(
    report: &Report,
    cx: Option<&Context>,
    view: &View,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut out = Escaping(BufWriter::with_capacity(1 << 16, out));
    let waves = cx.filter(|_| view.all && report.waves.is_empty());
    let document = Document {
        report,
        waves: waves.map(|cx| EveryWave {
            cx,
            registers: view.registers,
        }),
    };
    // A line for each lane of each register would help nobody.
    if view.registers {
        serde_json::to_writer(&mut out, &document)?;
    } else {
        serde_json::to_writer_pretty(&mut out, &document)?;
    }
    out.write_all(b"\n")?;
    out.flush()
}

/// Reads what [`write_json`] wrote.
///
/// # Errors
/// The bytes are not a report of this schema version.
pub fn read_json(bytes: &[u8]) -> Result<Report, JsonError> {
    #[derive(serde::Deserialize)]
    struct Version {
        schema_version: u32,
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice::<Version>(bytes)?.schema_version {
        SCHEMA_VERSION => Ok(serde_json::from_slice(bytes)?),
        other => Err(JsonError::Version(other)),
    }
}

/// The JSON Schema of a report.
pub fn json_schema() -> serde_json::Value {
    let settings = schemars::generate::SchemaSettings::draft2020_12().for_serialize();
    settings
        .into_generator()
        .into_root_schema_for::<Report>()
        .to_value()
}
