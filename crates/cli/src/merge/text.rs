//! A job as text.

use std::collections::BTreeSet;
use std::io::{self, Write};

use rocr_debug_report::stacks::short_name;
use rocr_debug_report::{printable, wrapped};

use super::job::{Group, Job};

const MAX_HOSTS: usize = 4;
/// The column at which a row's text starts.
const ROW_START: usize = 10;

pub fn write(job: &Job, out: &mut impl Write) -> io::Result<()> {
    let mut lines = vec![format!(
        "{} in {}",
        counted(job.groups.len(), "group"),
        counted(job.reports, "report")
    )];
    for (group, number) in job.groups.iter().zip(1..) {
        lines.push(String::new());
        lines.extend(describe(group, number, job));
    }
    let remarks = remarks(job);
    lines.extend((!remarks.is_empty()).then(String::new));
    lines.extend(remarks);
    lines
        .iter()
        .try_for_each(|line| writeln!(out, "{}", printable(line)))
}

fn describe(group: &Group, number: usize, job: &Job) -> Vec<String> {
    let Group { bug, first, .. } = group;
    let mut headline = format!("{number}. {}", bug.kind.replace('_', " "));
    if let Some(cause) = &bug.cause {
        // A runtime's status is a name to search for, so it keeps its underscores.
        let is_status = bug.kind == "queue_error";
        headline += &format!(
            ": {}",
            cause.replace('_', if is_status { "_" } else { " " })
        );
    }
    if let Some(kernel) = &bug.kernel {
        headline += &format!(" in {}", short_name(kernel));
    }
    let mut lines = wrapped(&printable(&headline), 0);
    let mut row = |label: &str, text: String| {
        if !text.is_empty() {
            let start = lines.len();
            lines.extend(wrapped(&printable(&text), ROW_START));
            lines[start].insert_str(0, &format!("  {label:7} "));
        }
    };
    let mut sites = [("at", &first.at), ("launch", &first.launch)];
    sites.sort_by_key(|(_, site)| !site.has_own_line);
    for (label, site) in sites {
        row(label, site.frames.clone());
        row("", site.source.clone());
    }
    let is_namesake = |other: &Group| {
        let kernels = bug.kernel.as_ref().zip(other.bug.kernel.as_ref());
        (&other.bug.places, &other.bug.launch_places) == (&bug.places, &bug.launch_places)
            && kernels.is_some_and(|(a, b)| a != b && short_name(a) == short_name(b))
    };
    if job.groups.iter().any(is_namesake) {
        row("kernel", bug.kernel.clone().unwrap_or_default());
    }
    row("ranks", ranges(&group.ranks));
    row("hosts", hosts(&group.hosts));
    let when = match first.time_ms.zip(job.groups[0].first.time_ms) {
        Some(_) if number == 1 => ", the earliest of all".into(),
        Some((time, start)) => format!(", {:.3} s after group 1", (time - start) as f64 / 1e3),
        None => String::new(),
    };
    if let Some(who) = first.process.label() {
        row("first", who + &when);
    }
    // A path is for pasting, so it stays on one line.
    lines.push(format!("  report  {} (1 of {})", first.file, group.reports));
    lines
}

fn remarks(job: &Job) -> Vec<String> {
    let mut lines = Vec::new();
    if !job.odd_ranks.is_empty() {
        let odd = ranks(&job.odd_ranks);
        lines.push(format!(
            "Odd one out: {odd}. The other ranks that reported are all at one place."
        ));
    }
    if !job.silent_ranks.is_empty() {
        let mut line = format!("No report from {}.", ranks(&job.silent_ranks));
        if job.groups.iter().any(|group| group.bug.kind == "hang") {
            line += " A rank that is stuck on the host, or dead, writes none while others wait.";
        }
        lines.push(line);
    }
    if job.world_size.is_none() && job.groups.iter().any(|group| !group.ranks.is_empty()) {
        lines.push("The job's size is not known: give --ranks to see every silent rank.".into());
    }
    if !job.skipped.is_empty() {
        lines.push(format!(
            "{} could not be read.",
            counted(job.skipped.len(), "file")
        ));
    }
    lines
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn hosts(hosts: &BTreeSet<String>) -> String {
    let shown: Vec<&str> = hosts.iter().take(MAX_HOSTS).map(String::as_str).collect();
    match hosts.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn ranks(ranks: &BTreeSet<u32>) -> String {
    format!(
        "rank{} {}",
        if ranks.len() == 1 { "" } else { "s" },
        ranges(ranks)
    )
}

/// As Slurm writes them: `0-3,7`.
fn ranges(numbers: &BTreeSet<u32>) -> String {
    let numbers: Vec<u32> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
