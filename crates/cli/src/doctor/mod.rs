//! `rocr-debug doctor`: whether the agent works here, and what its reports will hold.

mod checks;
mod forecast;
mod trial;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rocr_debug_report::code::disassembler;
use rocr_debug_report::printable;

use crate::driver;

/// What to examine.
#[derive(clap::Args)]
pub struct Arguments {
    /// The libhsa-runtime64.so that your program uses, if it brings its own
    #[arg(long, value_name = "LIBRARY")]
    runtime: Option<PathBuf>,
    /// Start the runtime in this process, and print what that showed
    #[arg(long, hide = true)]
    trial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Ok,
    /// Reports will lack something.
    Limited,
    /// There will be no report.
    Problem,
}

struct Finding {
    verdict: Verdict,
    subject: String,
    text: String,
    remedy: Option<String>,
}

impl Verdict {
    fn on(self, subject: impl ToString, text: impl ToString) -> Finding {
        Finding {
            verdict: self,
            subject: subject.to_string(),
            text: text.to_string(),
            remedy: None,
        }
    }
}

impl Finding {
    fn remedy(mut self, remedy: impl ToString) -> Self {
        self.remedy = Some(remedy.to_string());
        self
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Limited => "limited",
            Verdict::Problem => "PROBLEM",
        };
        writeln!(
            out,
            "  {verdict:8}{:14}{}",
            self.subject,
            printable(&self.text)
        )?;
        match &self.remedy {
            Some(remedy) => writeln!(out, "{:24}-> {}", "", printable(remedy)),
            None => Ok(()),
        }
    }
}

/// Exits with status 1 if a faulting program would give no report.
pub fn main(arguments: Arguments) -> Result<ExitCode> {
    if arguments.trial {
        return trial::main(arguments.runtime);
    }
    let version = driver::version();
    let gpus = driver::gpus();
    let trial = trial::run(arguments.runtime.as_deref());

    if let Ok(trial) = &trial {
        disassembler::look_beside(trial.path.as_ref());
    }

    let mut findings = vec![checks::driver(&version), checks::preemption()];
    findings.extend(gpus.iter().map(checks::gpu));
    findings.extend(checks::runtime_and_agent(&trial));
    findings.extend(checks::disassemblers(&gpus));
    findings.extend(checks::environment());
    let mut out = io::stdout().lock();
    writeln!(out, "This machine")?;
    findings
        .iter()
        .try_for_each(|finding| finding.write(&mut out))?;

    let is_sound = findings.iter().all(|it| it.verdict != Verdict::Problem);
    let (true, Ok(minor), Ok(trial)) = (is_sound, version, trial) else {
        writeln!(
            out,
            "\nThe agent cannot report here until each problem is fixed."
        )?;
        return Ok(ExitCode::FAILURE);
    };
    for (isa, findings) in forecast::by_isa(minor, &gpus, &trial) {
        writeln!(out, "\nUnder `rocr-debug run`, a report on {isa} will have")?;
        findings
            .iter()
            .try_for_each(|finding| finding.write(&mut out))?;
    }
    Ok(ExitCode::SUCCESS)
}
