//! Runs `replay.hip`, and reads what really happened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, thread};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::harness::{Outcome, Running, Runtime, rocr_debug, rocr_sim, unknowns};
use crate::record::{driver, target};

const TRUTH: &str = "truth.jsonl";

/// It has no kernel of its own, so one build serves every GPU.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = target(Runtime::Rocm6, "gfx90a");
    driver("replay").plain_hsa().build(&target)
});

/// What is done to one pointer. `replay.hip` describes each.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Spoil {
    Null,
    Freed,
    Host,
    Short { bytes: u64 },
    Index { at: u64, width: u64, value: i64 },
    Shrinking,
}

impl Spoil {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Freed => "freed",
            Self::Host => "host",
            Self::Short { .. } => "short",
            Self::Index { .. } => "index",
            Self::Shrinking => "shrinking",
        }
    }

    fn words(self) -> Vec<String> {
        let numbers = match self {
            Self::Short { bytes } => vec![bytes as i64],
            Self::Index { at, width, value } => vec![at as i64, width as i64, value],
            _ => Vec::new(),
        };
        let numbers = numbers.iter().map(i64::to_string);
        [self.name().into()].into_iter().chain(numbers).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub isa: &'a str,
    pub launch: &'a Path,
    pub pointer: u64,
    pub spoil: Spoil,
}

impl Replay<'_> {
    /// The command line, with the agent if it is given options.
    pub fn command(&self, agent_options: &[&str]) -> Vec<String> {
        let text = |path: &Path| path.to_str().unwrap().to_owned();
        let mut words = vec![text(&rocr_sim())];
        if !agent_options.is_empty() && crate::setting("MIXED").is_some() {
            let name = format!(
                "{:?} {} {:?}",
                self.launch.file_name(),
                self.pointer,
                self.spoil
            );
            words.extend(unknowns::mixed(crc32fast::hash(name.as_bytes()).into()));
        }
        words.extend(["--gpu", self.isa, "--truth", TRUTH, "--"].map(String::from));
        if !agent_options.is_empty() {
            words.extend([text(&rocr_debug()), "run".into()]);
            words.extend(agent_options.iter().chain(&["--"]).map(|it| it.to_string()));
        }
        words.extend([text(&PROGRAM), text(self.launch), self.pointer.to_string()]);
        words.extend(self.spoil.words());
        words
    }

    pub fn run(&self, agent_options: &[&str], variables: &[(&str, &str)]) -> (Outcome, Truth) {
        let words = self.command(agent_options);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env_clear();
        command.envs(variables.iter().copied());
        let mut running = Running::command(command);
        // With its traps off, gfx1100 halts at an address outside every aperture and tells nobody.
        let is_silent = |file| {
            self.isa == "gfx1100"
                && fs::read_to_string(file).is_ok_and(|it| it.contains("\"violation\""))
        };
        while running.status().is_none() && !is_silent(running.path(TRUTH)) {
            thread::sleep(Duration::from_millis(10));
        }
        if running.status().is_none() {
            running.signal(libc::SIGKILL);
        }
        let outcome = running.finish();
        let mut truth = Truth::of(&outcome);
        if is_silent(outcome.path(TRUTH)) {
            truth.faults.clear();
        }
        (outcome, truth)
    }
}

/// Runs a launch once for each set of sizes, which are by a pointer's offset.
pub fn run_fitted(
    isa: &str,
    launch: &Path,
    sim: &[&str],
    agent: &[&str],
    sizes: &[BTreeMap<u64, u64>],
) -> Outcome {
    let mut command = Command::new(rocr_sim());
    command.env_clear().args(["--gpu", isa]).args(sim).arg("--");
    if !agent.is_empty() {
        command.arg(rocr_debug()).arg("run").args(agent).arg("--");
    }
    let list = |sizes: &BTreeMap<u64, u64>| {
        sizes
            .iter()
            .map(|(offset, bytes)| format!("{offset}={bytes},"))
            .collect::<String>()
    };
    command
        .arg(&*PROGRAM)
        .arg(launch)
        .args(["0", "fitted"])
        .args(sizes.iter().map(list));
    Running::command(command).finish()
}

/// What one pointer was given.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub pointer: u64,
    /// How many bytes the healthy program had there.
    pub bytes: u64,
    /// Where the allocation starts.
    pub start: u64,
}

impl Buffer {
    pub fn distance(&self, address: u64) -> i64 {
        address.wrapping_sub(self.pointer) as i64
    }
}

/// One lane's failed access, from `rocr-sim --truth`.
pub struct Fault {
    pub address: u64,
    pub line: Value,
}

/// The buffers and the faults of a run's last launch.
pub struct Truth {
    pub buffers: BTreeMap<u64, Buffer>,
    pub faults: Vec<Fault>,
}

impl Truth {
    fn of(outcome: &Outcome) -> Self {
        let buffer = |line: &str| {
            let numbers = line.strip_prefix("buffer=")?.split(' ');
            let numbers: Vec<u64> = numbers.map(|it| it.parse().unwrap()).collect();
            let [offset, pointer, bytes, start] = numbers.try_into().unwrap();
            let buffer = Buffer {
                pointer,
                bytes,
                start,
            };
            Some((offset, buffer))
        };
        // An abort can cut the last line short.
        let fault = |line| {
            let line: Value = serde_json::from_str(line).ok()?;
            let address = address(&line["address"])?;
            Some(Fault { address, line })
        };
        let buffers: BTreeMap<_, _> = outcome.stdout.lines().filter_map(buffer).collect();
        assert!(!buffers.is_empty(), "the replay launched nothing");
        let faults = outcome.read(TRUTH);
        let faults = faults.lines().filter_map(fault).collect();
        Self { buffers, faults }
    }

    /// Whether there are faults, and all lie `shift` bytes from where `pointer`'s accesses belong.
    pub fn faults_only_through(&self, pointer: u64, shift: i64) -> bool {
        let buffer = self.buffers[&pointer];
        let range = shift..shift.saturating_add_unsigned(buffer.bytes);
        let fits = |fault: &Fault| range.contains(&buffer.distance(fault.address));
        !self.faults.is_empty() && self.faults.iter().all(fits)
    }
}

/// The number in a `0x` string.
pub fn address(value: &Value) -> Option<u64> {
    u64::from_str_radix(value.as_str()?.strip_prefix("0x")?, 16).ok()
}
