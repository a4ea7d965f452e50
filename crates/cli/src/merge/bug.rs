//! What one report says about its bug, leaving out all that differs between ranks.

use anyhow::{Result, ensure};
use rocr_debug_report::model::{Activity, Culprit, Frame, Hang, Process, Progress, SCHEMA_VERSION};
use serde::{Deserialize, Serialize};

use super::MAX_RANKS;

/// The part of a report that merging needs. Skipping the rest keeps it quick and small.
#[derive(Deserialize)]
struct Report {
    schema_version: u32,
    kind: String,
    process: Process,
    time_ms: Option<u64>,
    message: Option<String>,
    #[serde(default)]
    culprit: Culprit,
    cause: Option<Cause>,
    hang: Option<Hang>,
}

#[derive(Deserialize)]
struct Cause {
    kind: String,
}

/// Reports whose bugs are equal form one group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Bug {
    pub kind: String,
    /// The memory fault's cause, the queue error's status, or what a stalled GPU is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The device stack, innermost first. One assertion helper may fail for many bugs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<String>,
}

/// One report of a bug.
#[derive(Clone, Debug, Serialize)]
pub struct Sighting {
    #[serde(skip)]
    pub bug: Bug,
    /// The text of the guilty line.
    #[serde(skip)]
    pub source: Option<String>,
    pub file: String,
    #[serde(flatten)]
    pub process: Process,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ms: Option<u64>,
}

impl Bug {
    /// Whether this describes a process that was still running.
    pub fn is_stall(&self) -> bool {
        matches!(&*self.kind, "hang" | "requested")
    }
}

impl Sighting {
    pub fn parse(file: String, json: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let report: Report = serde_json::from_slice(json)?;
        let version = report.schema_version;
        ensure!(
            version == SCHEMA_VERSION,
            "its schema_version is {version}, not {SCHEMA_VERSION}"
        );
        let Process {
            rank, world_size, ..
        } = report.process;
        ensure!(
            rank.max(world_size) <= Some(MAX_RANKS),
            "it claims over {MAX_RANKS} ranks"
        );

        let (cause, kernel, frames) = match report.hang {
            Some(hang) => stall(hang),
            None => {
                let status = report.message.filter(|_| report.kind == "queue_error");
                let cause = report.cause.map(|cause| cause.kind).or(status);
                (cause, report.culprit.kernel, report.culprit.frames)
            }
        };
        Ok(Self {
            bug: Bug {
                kind: report.kind,
                cause,
                kernel,
                places: frames.iter().filter_map(place).collect(),
            },
            source: frames.into_iter().next().and_then(|frame| frame.source),
            file,
            process: report.process,
            time_ms: report.time_ms,
        })
    }
}

/// The most telling finding. The place of a wave that moves is chance, so it is left out.
fn stall(hang: Hang) -> (Option<String>, Option<String>, Vec<Frame>) {
    let order = |it: &rocr_debug_report::model::Finding| (it.kind, it.kernel.clone());
    let Some(finding) = hang.findings.into_iter().min_by_key(order) else {
        let state = match hang.state {
            Progress::Idle => Some("idle"),
            Progress::Unrecognised(state) => Some(state.0),
            _ => None,
        };
        return (state.map(Into::into), None, Vec::new());
    };
    let (activity, stays) = match finding.kind {
        Activity::Halted => ("halted", true),
        Activity::Spinning => ("spinning", true),
        Activity::Barrier => ("waiting_at_a_barrier", true),
        Activity::Signal => ("waiting_for_a_signal", false),
        Activity::Stalled => ("stalled", false),
        Activity::Advancing => ("advancing", false),
        Activity::Unknown => ("busy", false),
        Activity::Unrecognised(activity) => (activity.0, false),
    };
    let frames = if stays { finding.frames } else { Vec::new() };
    (Some(activity.into()), finding.kernel, frames)
}

/// Names a place by the file's name alone, since hosts may have built in different directories.
fn place(frame: &Frame) -> Option<String> {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => Some(format!("{}:{line}", file.rsplit('/').next()?)),
        _ => Some(format!("{}+{:#x}", frame.function.as_ref()?, frame.offset?)),
    }
}
