//! Finds spoils that make a launch fault for a known reason. The agent takes no part.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::record::Recording;
use crate::replay::{Replay, Spoil, Truth};

/// How many of a launch's pointers share the four spoils that need no table.
const POINTERS: usize = 2;
/// Far enough to leave every buffer, and near enough that most strides stay in the GPU's aperture.
const BAD_INDICES: [i64; 2] = [2_345_677, -1_234_577];
/// This leaves the aperture, so the driver gives no address. gfx1100 reports nothing at all of that.
const HUGE_INDEX: i64 = 1 << 44;

/// One spoilt launch.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Case {
    /// Such as `llama-gfx90a-17-null-8`, which ends with the pointer.
    pub name: String,
    pub program: String,
    pub isa: String,
    pub symbol: String,
    #[serde(skip)]
    pub launch: PathBuf,
    /// The spoilt pointer, by its offset among the arguments' bytes.
    pub pointer: u64,
    pub spoil: Spoil,
    pub base: Base,
}

/// The pointer that the bad addresses are computed from: the spoilt one, unless that is a table.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Base {
    pub pointer: u64,
    pub argument: usize,
    /// By how many bytes a bad index moves the access.
    pub shift: i64,
    /// Whether that is not the index times the stride, as 32 bits did not hold the product.
    pub has_wrapped: bool,
}

impl Case {
    pub fn replay(&self) -> Replay<'_> {
        Replay {
            isa: &self.isa,
            launch: &self.launch,
            pointer: self.pointer,
            spoil: self.spoil,
        }
    }
}

/// The cases of the launch in `directory`, which keeps them for the next time.
pub fn cases(recording: &Recording, directory: &Path) -> Vec<Case> {
    let file = directory.join("cases.json");
    if !file.exists() {
        let launch = Launch::read(directory);
        let cases = Survey { recording, launch }.cases();
        fs::write(&file, serde_json::to_string(&cases).unwrap()).unwrap();
    }
    let mut cases: Vec<Case> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    for case in &mut cases {
        case.launch = directory.to_owned();
    }
    cases
}

struct Survey<'a> {
    recording: &'a Recording,
    launch: Launch,
}

/// What shrinking a buffer showed.
enum Use {
    /// The launch does not repeat, as when a buffer holds pointers or was too large to save.
    Unhealthy,
    Unused,
    /// The kernel reaches past so many bytes.
    Past(u64),
}

impl Survey<'_> {
    fn replay(&self, pointer: u64, spoil: Spoil) -> Replay<'_> {
        Replay {
            isa: self.recording.isa,
            launch: &self.launch.directory,
            pointer,
            spoil,
        }
    }

    fn base(&self, pointer: u64) -> Base {
        Base {
            pointer,
            argument: self.launch.pointers[&pointer],
            shift: 0,
            has_wrapped: false,
        }
    }

    fn case(&self, pointer: u64, spoil: Spoil, base: Base) -> Case {
        let Recording { program, isa, .. } = *self.recording;
        let number = self.launch.directory.file_name().unwrap().display();
        let variety = match spoil {
            Spoil::Index { value: ..0, .. } => "-negative",
            Spoil::Index {
                value: HUGE_INDEX, ..
            } => "-huge",
            _ => "",
        };
        Case {
            name: format!(
                "{program}-{isa}-{number}-{}{variety}-{pointer}",
                spoil.name()
            ),
            program: program.into(),
            isa: isa.into(),
            symbol: self.launch.symbol.clone(),
            launch: self.launch.directory.clone(),
            pointer,
            spoil,
            base,
        }
    }

    fn cases(&self) -> Vec<Case> {
        let mut random =
            fastrand::Rng::with_seed(crc32fast::hash(self.launch.symbol.as_bytes()).into());
        let mut pointers: Vec<u64> = self.launch.pointers.keys().copied().collect();
        random.shuffle(&mut pointers);
        let (mut cases, mut used) = (Vec::new(), Vec::new());
        for pointer in pointers {
            let width = self.launch.table_width(pointer);
            if width.is_none() && used.len() >= POINTERS {
                continue;
            }
            match self.shrink(pointer) {
                Use::Unhealthy => return Vec::new(),
                Use::Unused => {}
                Use::Past(bytes) => {
                    used.push((pointer, bytes));
                    cases.extend(
                        width
                            .iter()
                            .flat_map(|&it| self.bad_indices(pointer, it, bytes)),
                    );
                }
            }
        }
        let mut spoils = [Spoil::Null, Spoil::Freed, Spoil::Host];
        random.shuffle(&mut spoils);
        let whole = used
            .iter()
            .cycle()
            .zip(spoils)
            .map(|(it, spoil)| (it.0, spoil));
        // With no byte left, the pointer would not be in its buffer.
        let short = used.iter().rev().find(|it| it.1 > 0);
        let short = short.map(|&(pointer, bytes)| (pointer, Spoil::Short { bytes }));
        let spoilt = whole.chain(short);
        cases.extend(spoilt.map(|(pointer, spoil)| self.case(pointer, spoil, self.base(pointer))));
        cases
    }

    fn shrink(&self, pointer: u64) -> Use {
        let (outcome, truth) = self.replay(pointer, Spoil::Shrinking).run(&[], &[]);
        let mut lines = outcome.stdout.lines().rev();
        match lines.find_map(|line| line.strip_prefix("left=")) {
            None => Use::Unhealthy,
            Some(_) if truth.faults.is_empty() => Use::Unused,
            Some(bytes) => Use::Past(bytes.parse().unwrap()),
        }
    }

    /// Spoils an entry among the first `bytes` of a table, once with each bad index.
    fn bad_indices(&self, table: u64, width: u64, bytes: u64) -> Vec<Case> {
        let mut places = vec![bytes * 2 / 3 / width * width, 0];
        places.dedup();
        let mut cases = Vec::new();
        let huge = (width == 8 && self.recording.isa == "gfx90a").then_some(HUGE_INDEX);
        for value in BAD_INDICES.into_iter().chain(huge) {
            let case = places.iter().find_map(|&at| {
                let spoil = |value| Spoil::Index { at, width, value };
                let base = self.base_of(value, |value| self.replay(table, spoil(value)))?;
                Some(self.case(table, spoil(value), base))
            });
            match case {
                Some(case) => cases.push(case),
                None => break,
            }
        }
        cases
    }

    /// The base is the one pointer that the faults follow when the buffers move apart.
    fn base_of<'a>(&self, value: i64, replay: impl Fn(i64) -> Replay<'a>) -> Option<Base> {
        let run = |value, variables: &[_]| {
            let truth = replay(value).run(&[], variables).1;
            let lowest = truth.faults.iter().map(|fault| fault.address).min()?;
            Some((truth, lowest))
        };
        let distance =
            |(truth, lowest): &(Truth, u64), pointer| truth.buffers[&pointer].distance(*lowest);
        let (near, apart) = (run(value, &[])?, run(value, &[("REPLAY_GAP", "16777216")])?);
        let pointers = self.launch.pointers.keys().copied();
        let followed = pointers.filter(|&it| distance(&near, it) == distance(&apart, it));
        let [pointer] = followed.collect::<Vec<_>>().try_into().ok()?;

        let shift = distance(&near, pointer);
        let stride = distance(&run(value + 1, &[])?, pointer) - shift;
        let bytes = near.0.buffers[&pointer].bytes;
        let base = Base {
            shift,
            has_wrapped: shift.abs_diff(value.saturating_mul(stride)) >= bytes,
            ..self.base(pointer)
        };
        (stride > 0 && apart.0.faults_only_through(pointer, shift)).then_some(base)
    }
}
