//! The ways of running a program that are compared.

use std::env;
use std::ffi::OsString;

use crate::harness::{Loading, Outcome, Run, Runtime};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Bare,
    Agent,
    Guard,
    Peer,
}

impl Contender {
    /// In the order of the tables' columns.
    pub const ALL: [Self; 4] = [Self::Bare, Self::Agent, Self::Guard, Self::Peer];

    pub fn name(self) -> &'static str {
        ["Bare", "Agent", "`--guard`", "AMD's agent"][self as usize]
    }

    pub fn is_present(self) -> bool {
        self != Self::Peer || peer().is_some()
    }

    /// `None` for AMD's agent, unless `PEER_AGENT` names it.
    pub fn prepare(self, run: Run) -> Option<Run> {
        let run = run.no_json().limit_seconds(900);
        Some(match self {
            Self::Bare => run.no_agent(),
            Self::Agent => run.loading(Loading::ToolsLib),
            Self::Guard => run.agent(["--guard"]),
            Self::Peer => {
                let run = run.loading(Loading::Manual).env("HSA_TOOLS_LIB", peer()?);
                // It finds comgr and the C++ library beside the runtime.
                let runtime = Runtime::Rocm6.library("hsa-runtime64")?;
                run.env("HSA_ENABLE_DEBUG", "1")
                    .env("LD_LIBRARY_PATH", runtime.parent()?)
            }
        })
    }
}

fn peer() -> Option<OsString> {
    env::var_os("PEER_AGENT").filter(|path| !path.is_empty())
}

/// One figure for each of [`Contender::ALL`] that took part.
pub type Figures = [Option<f64>; 4];

/// What each contender's runs printed.
pub struct Results([Vec<Outcome>; 4]);

impl Results {
    /// Runs the contenders in turn, each as often as `repeats` says.
    pub fn of(run: &Run, repeats: [usize; 4]) -> Self {
        let mut outcomes = [const { Vec::new() }; 4];
        for round in 0..repeats.into_iter().max().unwrap() {
            for (column, contender) in Contender::ALL.into_iter().enumerate() {
                if let Some(run) = contender
                    .prepare(run.clone())
                    .filter(|_| round < repeats[column])
                {
                    let outcome = run.finish();
                    outcome.assert_success();
                    outcomes[column].push(outcome);
                }
            }
        }
        Self(outcomes)
    }

    /// The medians of what the program printed as `name`.
    pub fn figures(&self, name: &str) -> Figures {
        self.each(|outcome| outcome.printed(name).parse().unwrap())
    }

    /// The medians of some figure of a run.
    pub fn each(&self, figure: impl Fn(&Outcome) -> f64) -> Figures {
        self.0
            .each_ref()
            .map(|outcomes| median(outcomes.iter().map(&figure).collect()))
    }

    /// With one contender's runs taken from `other`.
    pub fn with(mut self, contender: Contender, mut other: Self) -> Self {
        self.0[contender as usize] = std::mem::take(&mut other.0[contender as usize]);
        self
    }

    pub fn outcomes(&self, contender: Contender) -> &[Outcome] {
        &self.0[contender as usize]
    }
}

pub fn median(mut samples: Vec<f64>) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).copied()
}

/// Each figure less the bare runtime's.
pub fn added(figures: Figures) -> Figures {
    figures.map(|figure| Some(figure? - figures[0]?))
}
