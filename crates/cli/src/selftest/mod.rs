//! `rocr-debug selftest`: provokes faults on this machine's GPU, and checks the agent's reports.

mod check;
mod child;
mod hsa;
mod kernels;
mod machine;
mod probe;
mod process;
mod readings;
mod scene;
mod step;
mod table;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use rocr_debug_report::printable;

use self::child::{Played, Stage};
use self::machine::Machine;
use self::step::Step;
use self::table::Verdict;
use crate::driver;

const WARNING: &str = "\
This makes the GPU fault on purpose, in child processes. The kernel's log will show the faults,
other work on the GPUs is briefly stopped, and a driver that copes badly may reset the GPU.";

/// What to test.
#[derive(clap::Args)]
pub struct Arguments {
    /// The GPU to test, counted from 0 among those that the runtime shows
    #[arg(long, value_name = "INDEX", default_value_t = 0)]
    gpu: usize,
    /// The libhsa-runtime64.so that your program uses, if it brings its own
    #[arg(long, value_name = "LIBRARY")]
    runtime: Option<PathBuf>,
    /// Also run a kernel that spins until the agent has reported it
    #[arg(long)]
    hang: bool,
    /// Run only these steps, after the healthy one
    #[arg(long, value_name = "STEP", value_delimiter = ',')]
    only: Vec<Step>,
    /// Provoke faults even with amdgpu.cwsr_enable=0, where each may reset the GPU
    #[arg(long)]
    risk_reset: bool,
    /// Copy each step's report and messages into this directory
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// How long each step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=86_400))]
    time_limit: u32,
    /// Play this step in this process
    #[arg(long, hide = true, requires = "report")]
    step: Option<Step>,
    /// Where the agent writes that step's JSON
    #[arg(long, hide = true, requires = "step")]
    report: Option<PathBuf>,
}

impl Arguments {
    fn for_children(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = vec![
            format!("--gpu={}", self.gpu).into(),
            format!("--time-limit={}", self.time_limit).into(),
        ];
        words.extend(
            self.runtime
                .iter()
                .map(|path| OsString::from_iter(["--runtime=".as_ref(), path.as_os_str()])),
        );
        words
    }

    /// The steps that follow the healthy one.
    fn steps(&self) -> impl Iterator<Item = Step> {
        let is_chosen = |step: &Step| {
            self.only.is_empty() || self.only.contains(step) || self.hang && *step == Step::Hang
        };
        let all = Step::value_variants().iter().copied();
        all.filter(move |step| *step != Step::Healthy && is_chosen(step))
    }

    fn why_skip(&self, step: Step, machine: &Machine, earlier: &[Played]) -> Option<String> {
        let unasked = if earlier.iter().any(|it| it.status.is_none()) {
            Some("a step has run out of time, so the GPU may be stuck")
        } else if !machine.has_cwsr && !self.risk_reset {
            Some(
                "with amdgpu.cwsr_enable=0, stopping a queue that has live waves resets the GPU; --risk-reset runs it",
            )
        } else {
            let is_asked = self.hang || self.only.contains(&step);
            (step == Step::Hang && !is_asked).then_some("--hang runs it")
        };
        machine.obstacle(step).or(unasked.map(String::from))
    }
}

/// Exits with status 1 on any mismatch, or if no GPU can be tested.
pub fn main(arguments: Arguments) -> Result<ExitCode> {
    if let (Some(step), Some(report)) = (arguments.step, &arguments.report) {
        // Later than the parent's limit, for when the parent is stopped.
        process::confine(arguments.time_limit + 5)?;
        scene::play(step, arguments.runtime, arguments.gpu, report)?;
        return Ok(ExitCode::SUCCESS);
    }
    // Unlike a report cut short by `head`, a test cut short has not passed.
    run(&arguments).map_err(|error| anyhow!("{}", printable(&format!("{error:#}"))))
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let out = &mut io::stdout().lock();
    writeln!(out, "{WARNING}")?;
    driver::version().map_err(|error| untestable(format!("/dev/kfd: {error}")))?;
    let limit = Duration::from_secs(arguments.time_limit.into());
    let stage = Stage::new(arguments.for_children(), limit, arguments.keep.clone())?;

    let healthy = stage.play(Step::Healthy)?;
    let machine = match (&healthy.truth, &healthy.report) {
        (Some(truth), Ok(report)) => Machine::new(arguments.gpu, truth, report.platform.as_ref()),
        (_, report) => {
            let why = check::wrong_ending(&healthy).or(report.as_ref().err().cloned());
            Err(anyhow!(why.unwrap_or_default()))
        }
    };
    let machine = machine.map_err(untestable)?;
    table::head(out, &machine)?;

    writeln!(out, "\nReports")?;
    let mut verdicts = vec![judge(out, &machine, &healthy)?];
    let mut steps = vec![healthy];
    for step in arguments.steps() {
        if let Some(why) = arguments.why_skip(step, &machine, &steps) {
            table::row(out, &step.name(), Verdict::Skipped.word(), &why)?;
            verdicts.push(Verdict::Skipped);
        } else {
            let played = stage.play(step)?;
            verdicts.push(judge(out, &machine, &played)?);
            steps.push(played);
        }
    }

    writeln!(out, "\nHardware behaviour")?;
    for (switch, (reading, seen)) in readings::all(&machine, &steps) {
        table::row(out, switch, reading, &seen)?;
    }
    table::summary(out, &verdicts)?;
    if !verdicts.iter().any(|it| it.is_mismatch()) {
        return Ok(ExitCode::SUCCESS);
    }
    writeln!(
        out,
        "Please send this table, with the files that --keep DIR saves."
    )?;
    Ok(ExitCode::FAILURE)
}

fn untestable(why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("no GPU was tested: {why} (see `rocr-debug doctor`)")
}

fn judge(out: &mut impl Write, machine: &Machine, played: &Played) -> Result<Verdict> {
    let findings = check::check(machine, played);
    table::step(out, &played.step.name(), &findings)?;
    Ok(Verdict::of(&findings))
}
