//! All the reports of a job, taken together. This is also the `--json` output.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::bug::{Bug, Sighting};
use super::files::Skipped;

#[derive(Serialize)]
pub struct Job {
    schema_version: u32,
    pub reports: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub world_size: Option<u32>,
    /// In the order of their first reports.
    pub groups: Vec<Group>,
    /// The ranks that were last seen doing something else than most of the stalled ranks.
    pub odd_ranks: BTreeSet<u32>,
    /// The ranks without a report: all of them if the job's size is known, else only the gaps.
    pub silent_ranks: BTreeSet<u32>,
    pub skipped: Vec<Skipped>,
}

#[derive(Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub bug: Bug,
    pub reports: usize,
    pub ranks: BTreeSet<u32>,
    pub hosts: BTreeSet<String>,
    pub first: Sighting,
}

impl Job {
    pub fn new(mut sightings: Vec<Sighting>, skipped: Vec<Skipped>, ranks: Option<u32>) -> Self {
        sightings.sort_by(|a, b| order(a).cmp(&order(b)));
        let processes = || sightings.iter().map(|sighting| &sighting.process);
        let world_size = ranks.or(processes().filter_map(|process| process.world_size).max());
        let heard: BTreeSet<u32> = processes().filter_map(|process| process.rank).collect();
        let expected = heard.last().map_or(0, |&last| world_size.unwrap_or(last));
        Self {
            schema_version: 1,
            reports: sightings.len(),
            world_size,
            groups: groups(&sightings),
            odd_ranks: odd_ranks(&sightings),
            silent_ranks: (0..expected).filter(|rank| !heard.contains(rank)).collect(),
            skipped,
        }
    }
}

fn order(sighting: &Sighting) -> impl Ord {
    let time = sighting.time_ms.unwrap_or(u64::MAX);
    (time, sighting.process.rank, &sighting.file)
}

fn groups(sightings: &[Sighting]) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut positions = BTreeMap::new();
    for sighting in sightings {
        let position = *positions.entry(&sighting.bug).or_insert_with(|| {
            groups.push(Group {
                bug: sighting.bug.clone(),
                reports: 0,
                ranks: BTreeSet::new(),
                hosts: BTreeSet::new(),
                first: sighting.clone(),
            });
            groups.len() - 1
        });
        let group = &mut groups[position];
        group.reports += 1;
        group.ranks.extend(sighting.process.rank);
        group.hosts.insert(sighting.process.host.clone());
    }
    groups
}

/// In a hung collective most ranks wait at one place, for the few that are somewhere else.
fn odd_ranks(sightings: &[Sighting]) -> BTreeSet<u32> {
    let ranked = sightings
        .iter()
        .filter_map(|it| Some((it.process.rank?, &it.bug)));
    let latest: BTreeMap<u32, &Bug> = ranked.collect();
    let mut counts = BTreeMap::new();
    for bug in latest.values().filter(|bug| bug.is_stall()) {
        *counts.entry(bug).or_insert(0) += 1;
    }
    let Some((&usual, _)) = counts.iter().find(|(_, count)| *count * 2 > latest.len()) else {
        return BTreeSet::new();
    };
    let odd = latest.iter().filter(|(_, bug)| *bug != usual);
    odd.map(|(&rank, _)| rank).collect()
}
