//! The text that is pasted into a bug report.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rocr_debug_report::{printable, wrapped};

use super::check::Findings;
use super::machine::Machine;

/// What became of a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Ok,
    /// The report lacks only what it is documented to lack here.
    Limited,
    Skipped,
    /// It lacks more.
    Missing,
    Wrong,
    /// There was no report, or the process ended otherwise than it should.
    Failed,
}

impl Verdict {
    pub fn of(findings: &Findings) -> Self {
        let worst_first = [
            (findings.wrong.len(), Self::Wrong),
            (findings.failures.len(), Self::Failed),
            (findings.missing.len(), Self::Missing),
            (findings.excused.len(), Self::Limited),
        ];
        worst_first
            .iter()
            .find(|it| it.0 > 0)
            .map_or(Self::Ok, |it| it.1)
    }

    pub fn is_mismatch(self) -> bool {
        self >= Self::Missing
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Limited => "limited",
            Self::Skipped => "skipped",
            Self::Missing => "MISSING",
            Self::Wrong => "WRONG",
            Self::Failed => "FAILED",
        }
    }
}

pub fn row(out: &mut impl Write, name: &str, word: &str, text: &str) -> io::Result<()> {
    line(out, &format!("  {name:21}{word:14}"), text)
}

fn line(out: &mut impl Write, start: &str, text: &str) -> io::Result<()> {
    writeln!(
        out,
        "{start}{}",
        wrapped(&printable(text), start.len()).join("\n")
    )
}

/// The report's `platform`.
pub fn head(out: &mut impl Write, machine: &Machine) -> io::Result<()> {
    let Machine { platform, card, .. } = machine;
    let on = |is_on| if is_on { "on" } else { "off" };
    let named = |name: &str, value: &Option<String>| Some(format!("{name} {}", value.as_ref()?));
    let gpu = vec![
        Some(format!("GPU {} of {}", machine.index, platform.gpus.len())),
        Some(card.name.clone()).filter(|it| !it.is_empty()),
        Some(card.isa.clone()),
        named("run as", &card.runs_as),
        Some(format!("PCI {}", card.pci)),
        Some(format!("firmware {}", card.firmware)),
        Some(format!("SDMA firmware {}", card.sdma_firmware)),
    ];
    let driver = vec![
        Some(format!("Linux {}", platform.linux)),
        named("amdgpu", &platform.amdgpu),
        named("KFD", &platform.kfd),
        Some(format!("XNACK {}", platform.xnack.map_or("unknown", on))),
        Some(format!("CWSR {}", on(platform.cwsr))),
    ];
    let software = vec![
        named("ROCr", &platform.rocr),
        Some(format!("debug support {}", on(!machine.is_on_old_path))),
        Some(format!("agent {}", platform.agent)),
    ];
    let variables = platform
        .variables
        .iter()
        .map(|(name, value)| Some(format!("{name}={value}")));
    writeln!(out, "\nMachine")?;
    for (name, parts) in [
        ("card", gpu),
        ("driver", driver),
        ("software", software),
        ("variables", variables.collect()),
    ] {
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            line(out, &format!("  {name:11}"), &parts.join(", "))?;
        }
    }
    Ok(())
}

/// A step's rows, the worst news first.
pub fn step(out: &mut impl Write, name: &str, findings: &Findings) -> io::Result<()> {
    let mut lines = [&*findings.wrong, &findings.failures].concat();
    if !findings.missing.is_empty() {
        lines.push(format!("lacks {}", findings.missing.join(", ")));
        lines.extend(
            findings
                .admissions
                .iter()
                .map(|it| format!("the report says that it lacks {it}")),
        );
    }
    let mut by_excuse = BTreeMap::<_, Vec<_>>::new();
    for (fact, excuse) in &findings.excused {
        by_excuse.entry(excuse).or_default().push(*fact);
    }
    lines.extend(
        by_excuse
            .iter()
            .map(|(excuse, facts)| format!("lacks {}: {excuse}", facts.join(", "))),
    );
    if !findings.right.is_empty() {
        lines.push(format!("right: {}", findings.right.join(", ")));
    }
    let mut start = Some((name, Verdict::of(findings).word()));
    lines.iter().try_for_each(|text| {
        let (name, word) = start.take().unwrap_or_default();
        row(out, name, word, text)
    })
}

/// The last line.
pub fn summary(out: &mut impl Write, verdicts: &[Verdict]) -> io::Result<()> {
    let mut counts = BTreeMap::<_, usize>::new();
    for verdict in verdicts {
        *counts.entry(verdict).or_default() += 1;
    }
    let counts: Vec<_> = counts
        .iter()
        .map(|(verdict, count)| format!("{count} {}", verdict.word()))
        .collect();
    let played = verdicts
        .iter()
        .filter(|it| **it != Verdict::Skipped)
        .count();
    let outcome = match verdicts.iter().any(|it| it.is_mismatch()) {
        true => "FAILED",
        false if played == 1 => "No fault was tried",
        false => "Passed",
    };
    writeln!(out, "\n{outcome}: {}.", counts.join(", "))
}
