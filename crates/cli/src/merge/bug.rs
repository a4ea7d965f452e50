//! What one report says about its bug, leaving out all that differs between ranks.

use anyhow::{Result, ensure};
use rocr_debug_report::model::{
    Activity, Culprit, Finding, Frame, Hang, LibraryPath, Process, Progress, SCHEMA_VERSION,
};
use rocr_debug_report::on_one_line;
use rocr_debug_report::stacks::{
    Outline, leading_frame, mark_launchers_own, mark_libraries, position, short_name,
};
use serde::{Deserialize, Serialize};

use super::MAX_RANKS;

/// How many of the user's frames make a launch site.
const SITE_FRAMES: usize = 16;
const DEVICE_FRAMES: usize = 4;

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
    #[serde(default)]
    dispatch: Dispatch,
    copy: Option<Transfer>,
    #[serde(default)]
    library_paths: Vec<LibraryPath>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Dispatch {
    kernel: Option<String>,
    launch_stack: Vec<Frame>,
}

#[derive(Deserialize)]
struct Transfer {
    #[serde(default)]
    stack: Vec<Frame>,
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
    /// The user's frames that launched the kernel. One library kernel may fail for many callers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub launch_places: Vec<String>,
    /// Their functions, which tell files of one name apart.
    #[serde(skip)]
    pub launch_functions: Vec<Option<String>>,
}

/// One report of a bug.
#[derive(Clone, Debug, Serialize)]
pub struct Sighting {
    #[serde(skip)]
    pub bug: Bug,
    /// The device stack.
    #[serde(skip)]
    pub at: Site,
    #[serde(skip)]
    pub launch: Site,
    pub file: String,
    #[serde(flatten)]
    pub process: Process,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ms: Option<u64>,
}

/// A stack as it is printed.
#[derive(Clone, Debug)]
pub struct Site {
    pub frames: String,
    /// The text of the first frame's line.
    pub source: String,
    pub has_own_line: bool,
}

impl Site {
    fn new(stack: &[Frame], frames: String) -> Self {
        let source = leading_frame(stack).and_then(|frame| frame.source.as_deref());
        Self {
            frames,
            source: source.unwrap_or_default().trim().to_owned(),
            has_own_line: stack.iter().any(|it| it.is_own() && it.line.is_some()),
        }
    }

    fn on_device(stack: &[Frame]) -> Self {
        let outline = Outline::of(stack, DEVICE_FRAMES);
        let mut places: Vec<_> = outline.steps.iter().map(|it| position(it.frame)).collect();
        if let (Some(first), Some(via)) = (places.first_mut(), outline.via) {
            *first += &format!("  via {via}");
        }
        Self::new(stack, places.join("  <-  "))
    }
}

impl Bug {
    /// Whether this describes a process that was still running.
    pub fn is_stall(&self) -> bool {
        matches!(&*self.kind, "hang" | "requested")
    }
}

impl Sighting {
    pub fn parse(file: String, json: &[u8], libraries: &[LibraryPath]) -> Result<Self> {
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

        let is_stall = report.hang.is_some();
        let stuck_copy = (report.hang.as_ref())
            .and_then(|hang| Some(stuck_copy(hang)?.copy.as_ref()?.stack.clone()));
        let (cause, kernel, mut frames) = match report.hang {
            Some(hang) => stall(hang),
            None => {
                let status = report
                    .message
                    .filter(|_| matches!(&*report.kind, "queue_error" | "hardware_exception"));
                let cause = report.cause.map(|cause| cause.kind).or(status);
                (cause, report.culprit.kernel, report.culprit.frames)
            }
        };
        let mut launch = (report.copy).map_or(report.dispatch.launch_stack, |copy| copy.stack);
        // Which launch a process that moves was caught in is chance.
        if is_stall && (frames.is_empty() || report.dispatch.kernel != kernel) {
            launch.clear();
        }
        let mut launch = stuck_copy.unwrap_or(launch);
        let libraries = [&report.library_paths, libraries].concat();
        mark_libraries(&mut frames, &libraries);
        mark_libraries(&mut launch, &libraries);
        mark_launchers_own(&mut frames, &launch, &libraries);
        let site = Outline::of(&launch, SITE_FRAMES);
        Ok(Self {
            bug: Bug {
                kind: report.kind,
                cause,
                kernel,
                places: frames.iter().filter_map(place).collect(),
                launch_places: site.steps.iter().filter_map(|it| place(it.frame)).collect(),
                launch_functions: (site.steps.iter())
                    .map(|it| it.frame.function.as_deref().map(short_name))
                    .collect(),
            },
            at: Site::on_device(&frames),
            launch: Site::new(&launch, on_one_line(&site)),
            file,
            process: report.process,
            time_ms: report.time_ms,
        })
    }
}

/// The first finding, if that is of a copy that stands. What waits for a copy comes after it.
fn stuck_copy(hang: &Hang) -> Option<&Finding> {
    hang.findings
        .first()
        .filter(|it| it.is_of_copy() && matches!(it.kind, Activity::Signal | Activity::Stalled))
}

/// The most telling finding. The place of a wave that moves is chance, so it is left out.
fn stall(hang: Hang) -> (Option<String>, Option<String>, Vec<Frame>) {
    let order = |it: &Finding| (it.kind, it.kernel.clone());
    let copy = stuck_copy(&hang).cloned();
    let Some(finding) = copy.or_else(|| hang.findings.into_iter().min_by_key(order)) else {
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
        _ => {
            let module = || frame.module.as_ref()?.rsplit('/').next();
            let name = frame.function.as_deref().or_else(module)?;
            Some(format!("{name}+{:#x}", frame.offset?))
        }
    }
}
