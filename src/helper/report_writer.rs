//! Carries out tasks on one snapshot.

use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rocr_debug_report::model::{Finding, Progress, Report};
use rocr_debug_report::{Context, View, write_breakpoints, write_core, write_json, write_text};
use rocr_debug_snapshot::target::Target;
use rocr_debug_snapshot::{Missing, Snapshot};

use super::protocol::{self, Summary, Task};
use super::{breakpoints, questions};

pub struct ReportWriter<'a> {
    context: Context<'a>,
    /// The last report, and the view that it was made for.
    report: Option<(View, Report)>,
}

impl<'a> ReportWriter<'a> {
    /// With a reason to leave it `undiagnosed`, no disassembler and no debug info is opened.
    pub fn new(
        snapshot: &'a Snapshot,
        target: &'a dyn Target,
        undiagnosed: Option<Missing>,
    ) -> Self {
        let context = match undiagnosed {
            Some(why) => Context::without_diagnosis(snapshot, target, why),
            None => Context::new(snapshot, target),
        };
        Self {
            context,
            report: None,
        }
    }

    /// Writes what the task asks for, or says why not.
    pub fn perform(&mut self, task: &Task, out: &mut dyn Write) -> Result<(), String> {
        match catch_unwind(AssertUnwindSafe(|| self.write(task, out))) {
            Ok(written) => written.map_err(|error| error.to_string()),
            Err(_) => Err("a bug in the agent".into()),
        }
    }

    fn write(&mut self, task: &Task, out: &mut dyn Write) -> io::Result<()> {
        match task {
            Task::Summary(view) => protocol::send(out, &summarise(self.report_for(view).0)),
            Task::Text(view, more) => {
                let (report, context) = self.report_for(view);
                let mut report = report.clone();
                report.missing.extend_from_slice(more);
                write_text(&report, Some(context), view, out)
            }
            Task::Json(view) => {
                let (report, context) = self.report_for(view);
                write_json(report, Some(context), view, out)
            }
            Task::Core => write_core(&self.context, out),
            Task::UsedCodeObjects => {
                let used = self.context.code_objects_used();
                protocol::send(out, &used.map(|(object, _)| object.id).collect::<Vec<_>>())
            }
            Task::Answer(question) => questions::answer(&self.context, question, out),
            Task::Breakpoints => write_breakpoints(&self.context, out),
            Task::Resumption(events, failed) => {
                protocol::send(out, &breakpoints::resumption(&self.context, events, failed))
            }
        }
    }

    fn report_for(&mut self, view: &View) -> (&Report, &Context<'a>) {
        let view = View {
            colour: false,
            ..*view
        };
        self.report.take_if(|(made_for, _)| *made_for != view);
        let make = || (view, self.context.report(&view));
        (&self.report.get_or_insert_with(make).1, &self.context)
    }
}

fn summarise(report: &Report) -> Summary {
    let mut text = Vec::new();
    let _ = write_text(report, None, &View::default(), &mut text);
    let text = String::from_utf8_lossy(&text);
    // A long headline is wrapped, and ends at a blank line.
    let headline = text.trim_start().lines().take_while(|it| !it.is_empty());
    let culprit = report.culprit.as_ref();
    let address = culprit.and_then(|culprit| culprit.address.or(culprit.page));
    Summary {
        kind: serde_json::json!(report.kind)
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        headline: headline.map(str::trim).collect::<Vec<_>>().join(" ") + "\n",
        kernel: culprit.and_then(|it| it.kernel.clone()).unwrap_or_default(),
        address: address.map_or(0, |address| address.0),
        is_stuck: report.hang.as_ref().map(|hang| match hang.state {
            Progress::Slow => false,
            // A copy that may be large, or that the host holds back, is watched further.
            Progress::Unknown => !hang.findings.iter().any(Finding::is_of_copy),
            _ => true,
        }),
    }
}
