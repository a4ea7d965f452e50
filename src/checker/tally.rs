//! Counts the findings and the launches, and words the summary.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use rocr_debug_report::{printable, wrapped};
use rocr_debug_snapshot::check::{Coverage, Site};

/// Further sites are counted together.
const MAX_SITES: usize = 1000;
const MAX_NAMED_KERNELS: usize = 3;
const MAX_NAME_CHARS: usize = 64;

struct Found {
    kernel: String,
    site: Site,
    is_suppressed: bool,
    launches: u64,
}

pub struct Tally {
    is_thorough: bool,
    found: Vec<Found>,
    /// Findings at sites for which there was no room.
    further: u64,
    whole: u64,
    /// The other launches, with the first few of their kernels.
    rest: BTreeMap<Coverage, (u64, BTreeSet<String>)>,
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// A pattern that matches the name.
fn shortened(name: &str) -> String {
    let end = name.char_indices().nth(MAX_NAME_CHARS);
    end.map_or(name.to_owned(), |(end, _)| format!("{}*", &name[..end]))
}

fn launches(count: u64) -> String {
    counted(count, "launch", "launches")
}

impl Tally {
    pub fn new(is_thorough: bool) -> Self {
        Self {
            is_thorough,
            found: Vec::new(),
            further: 0,
            whole: 0,
            rest: BTreeMap::new(),
        }
    }

    pub fn count(&mut self, kernel: &str, coverage: Coverage, launches: u64) {
        match coverage {
            Coverage::Whole => return self.whole += launches,
            _ if coverage == Coverage::Exempt || launches == 0 => return,
            _ => {}
        }
        let (count, kernels) = self.rest.entry(coverage).or_default();
        *count += launches;
        if kernels.len() <= MAX_NAMED_KERNELS && !kernel.is_empty() && !kernels.contains(kernel) {
            kernels.insert(shortened(kernel));
        }
    }

    /// A site's number, and whether it is new and to be reported.
    pub fn site(&mut self, kernel: &str, site: Site, is_suppressed: bool) -> Option<(usize, bool)> {
        if let Some(known) = self.found.iter().position(|it| it.site == site) {
            return Some((known, false));
        } else if self.found.len() == MAX_SITES {
            return (!is_suppressed).then_some((MAX_SITES, false));
        }
        self.found.push(Found {
            kernel: kernel.to_owned(),
            site,
            is_suppressed,
            launches: 0,
        });
        Some((self.found.len() - 1, !is_suppressed))
    }

    pub fn count_site(&mut self, site: usize, launches: u64) {
        *self
            .found
            .get_mut(site)
            .map_or(&mut self.further, |it| &mut it.launches) += launches;
    }

    pub fn has_findings(&self) -> bool {
        self.further != 0 || self.found.iter().any(|it| !it.is_suppressed)
    }

    pub fn summary(&self) -> String {
        let reported = self.found.iter().filter(|it| !it.is_suppressed).count() as u64;
        let mut text = match reported {
            0 => "\nGPU check: no bad access found\n\n".to_owned(),
            _ => format!(
                "\nGPU check: bad accesses at {}\n\n",
                counted(reported, "place", "places")
            ),
        };
        let mut row = |label: &str, line: String| {
            _ = writeln!(
                text,
                "  {label:7} {}",
                wrapped(&printable(&line), 10).join("\n          ")
            );
        };
        for (label, is_suppressed) in [("found", false), ("ignored", true)] {
            for found in self
                .found
                .iter()
                .filter(|it| it.is_suppressed == is_suppressed)
            {
                row(
                    label,
                    format!(
                        "{} in {}: {}",
                        found.site.access,
                        launches(found.launches),
                        found.rule()
                    ),
                );
            }
        }
        if self.further != 0 {
            row("found", format!("{} more, at other places", self.further));
        }
        let total = |is_none: bool| -> u64 {
            let those = self
                .rest
                .iter()
                .filter(|it| matches!(it.0, Coverage::Nothing(_)) == is_none);
            those.map(|it| it.1.0).sum()
        };
        let (whole, partly, not) = (self.whole, total(false), total(true));
        row(
            "checked",
            format!(
                "{}: {whole} wholly, {partly} partly, {not} not at all",
                launches(whole + partly + not)
            ),
        );
        for (coverage, (count, kernels)) in &self.rest {
            let (label, why) = match coverage {
                Coverage::Nothing(why) => ("skipped", &**why),
                Coverage::Part(why) => ("partly", &**why),
                _ if self.is_thorough => (
                    "partly",
                    "some addresses depend on data, and earlier work could not be waited for",
                ),
                _ => (
                    "partly",
                    "some addresses depend on data, which --check=all reads",
                ),
            };
            let more = (kernels.len() > MAX_NAMED_KERNELS).then_some("others");
            let names: Vec<_> = kernels
                .iter()
                .take(MAX_NAMED_KERNELS)
                .map(String::as_str)
                .chain(more)
                .collect();
            let names = if names.is_empty() {
                String::new()
            } else {
                format!(" of {}", names.join(", "))
            };
            row(label, format!("{}{names}: {why}", launches(*count)));
        }
        text
    }
}

impl Found {
    /// The line of a suppressions file that would cover it.
    fn rule(&self) -> String {
        let line = self.site.lines.last().map(|(file, line)| {
            let name = Path::new(file).file_name().unwrap_or_default();
            format!("line={}:{line}", name.display())
        });
        let words = [format!("kernel={}", shortened(&self.kernel))]
            .into_iter()
            .chain(line);
        let quoted = words.map(|word| {
            let (key, value) = word.split_once('=').unwrap_or_default();
            format!("{key}={}", shlex::try_quote(value).unwrap_or_default())
        });
        quoted.collect::<Vec<_>>().join(" ")
    }
}
