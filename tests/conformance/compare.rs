//! Holds the agent's report against dbgapi's waves, and those against the kernel's patterns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use serde_json::Value;

use crate::witness::Wave;

/// These follow `tests/catalogue/simulator/patterns.hip`.
const THREADS: u32 = 256;
const LDS_WORDS: u32 = 640;

/// dbgapi 6.4.3 lists no wave on these.
const UNKNOWN_TO_DBGAPI: &[&str] = &["gfx950", "gfx1103", "gfx1150", "gfx1151"];

/// `amd_dbgapi_wave_stop_reasons_t`, from its lowest bit.
const STOP_REASONS: [&str; 18] = [
    "BREAKPOINT",
    "WATCHPOINT",
    "SINGLE_STEP",
    "FP_INPUT_DENORMAL",
    "FP_DIVIDE_BY_0",
    "FP_OVERFLOW",
    "FP_UNDERFLOW",
    "FP_INEXACT",
    "FP_INVALID_OPERATION",
    "INT_DIVIDE_BY_0",
    "DEBUG_TRAP",
    "ASSERT_TRAP",
    "TRAP",
    "MEMORY_VIOLATION",
    "ADDRESS_ERROR",
    "ILLEGAL_INSTRUCTION",
    "ECC_ERROR",
    "FATAL_HALT",
];

/// How much was compared.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub waves: usize,
    pub registers: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.waves += other.waves;
        self.registers += other.registers;
    }
}

fn number(hexadecimal: &Value) -> u64 {
    let text = hexadecimal
        .as_str()
        .unwrap_or_else(|| panic!("{hexadecimal} is no address"));
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

fn words(array: &Value) -> Vec<u32> {
    serde_json::from_value(array.clone()).unwrap()
}

/// Panics at the first difference. Where dbgapi does not know the GPU, only the patterns count.
pub fn waves(isa: &str, report: &Value, theirs: &[Wave]) -> Tally {
    let ours = report["waves"].as_array().expect("the report lists waves");
    let columns = ours
        .iter()
        .map(|wave| words(&wave["block"])[0] + 1)
        .max()
        .unwrap();
    let lanes = ours[0]["lanes"].as_u64().unwrap() as u32;
    assert_eq!(ours.len() as u32, 2 * columns * THREADS / lanes);
    assert!(
        ours.iter().any(|wave| wave["reason"].is_string()),
        "no wave has failed"
    );
    let is_witnessed = !(theirs.is_empty() && UNKNOWN_TO_DBGAPI.contains(&isa));
    assert!(
        !is_witnessed || theirs.len() == ours.len(),
        "dbgapi lists {} waves",
        theirs.len()
    );

    let mut tally = Tally::default();
    let mut seen = BTreeSet::new();
    for our in ours {
        let (block, position) = (
            words(&our["block"]),
            our["wave_in_block"].as_u64().unwrap() as u32,
        );
        let place = format!("wave {position} of block {block:?}");
        assert!(seen.insert(place.clone()), "{place} is listed twice");
        assert!(
            our["reason"].is_null() || block[1] == 0,
            "{place} did not fail"
        );
        let first_thread = (block[1] * columns + block[0]) * THREADS + position * lanes;
        check_patterns(isa, our, first_thread, lanes, &place);
        if is_witnessed {
            let is_same = |wave: &&Wave| block == wave.block && position == wave.wave_in_block;
            let wave = theirs
                .iter()
                .find(is_same)
                .unwrap_or_else(|| panic!("dbgapi lacks {place}"));
            assert!(
                wave.private.contains(&(0xe000_0000 | first_thread)),
                "private memory of {place}"
            );
            check_state(our, wave, &place);
            tally += Tally {
                waves: 1,
                registers: check_registers(isa, our, wave, &place),
            };
        }
    }
    tally
}

fn check_patterns(isa: &str, our: &Value, first_thread: u32, lanes: u32, place: &str) {
    let registers = by_name(our);
    let by_lane =
        |tag: u32| -> Vec<u32> { (0..lanes).map(|lane| tag | (first_thread + lane)).collect() };
    for n in 0..8 {
        assert_eq!(
            registers[&format!("v4{n}")],
            by_lane(0xa000_0000 | n << 24),
            "{place}"
        );
        assert_eq!(
            registers[&format!("s4{n}")],
            [0xb000_0000 | n << 24 | first_thread],
            "{place}"
        );
        if matches!(isa, "gfx908" | "gfx90a" | "gfx942" | "gfx950") {
            assert_eq!(
                registers[&format!("a{n}")],
                by_lane(0xc000_0000 | n << 24),
                "{place}"
            );
        }
    }
    let block = first_thread / THREADS;
    let lds: Vec<u32> = (0..LDS_WORDS)
        .map(|word| 0xd000_0000 | block << 12 | word)
        .collect();
    assert_eq!(
        words(&our["registers"]["lds"])[..lds.len()],
        lds,
        "LDS of {place}"
    );
}

fn check_state(our: &Value, wave: &Wave, place: &str) {
    assert_eq!(number(&our["pc"]), wave.pc, "pc of {place}");
    assert_eq!(number(&our["exec"]), wave.exec, "exec of {place}");
    assert_eq!(our["lanes"], wave.lanes, "lanes of {place}");
    assert_eq!(
        number(&our["scratch_base"]),
        wave.scratch_base,
        "scratch of {place}"
    );
    assert_eq!(words(&our["registers"]["lds"]), wave.lds, "LDS of {place}");
    let reasons = (0..)
        .zip(STOP_REASONS)
        .filter(|(bit, _)| wave.stop_reasons >> bit & 1 != 0);
    let mut reasons: Vec<&str> = reasons.map(|(_, name)| name).collect();
    // With traps off no handler marks a wave as stopped, and dbgapi gives it no reason.
    const XNACK_ERROR: u32 = 1 << 28;
    if reasons.is_empty()
        && wave
            .registers
            .get("trapsts")
            .is_some_and(|flags| flags[0] & XNACK_ERROR != 0)
    {
        reasons.push("MEMORY_VIOLATION");
    }
    assert_eq!(
        our["reason"].as_str().unwrap_or(""),
        reasons.join("|"),
        "reason of {place}"
    );
}

/// The agent's registers under dbgapi's names.
fn by_name(our: &Value) -> BTreeMap<String, Vec<u32>> {
    let registers = &our["registers"];
    let halves = |value: &Value| vec![number(value) as u32, (number(value) >> 32) as u32];
    let special = registers["special"].as_object().unwrap().iter();
    let mut all: BTreeMap<_, _> = special
        .map(|(name, value)| (name.clone(), halves(value)))
        .collect();
    all.extend(["pc", "exec", "scratch_base"].map(|name| (name.to_owned(), halves(&our[name]))));
    // On gfx9 dbgapi also numbers the last SGPRs, which the report gives by their names.
    let mut scalars = words(&registers["sgprs"]);
    if all.contains_key("xnack_mask") && scalars.len() < 106 {
        let named: Vec<u32> = ["flat_scratch", "xnack_mask", "vcc"]
            .iter()
            .flat_map(|name| all[*name].clone())
            .collect();
        let slots = scalars.len().next_multiple_of(16).min(108);
        scalars.extend(&named[named.len() - (slots - scalars.len())..]);
    }
    let scalars = scalars.into_iter().enumerate();
    all.extend(scalars.map(|(index, value)| (format!("s{index}"), vec![value])));
    for (prefix, file) in [("v", "vgprs"), ("a", "agprs")] {
        let vectors = registers[file].as_array().into_iter().flatten().enumerate();
        all.extend(vectors.map(|(index, lanes)| (format!("{prefix}{index}"), words(lanes))));
    }
    all
}

/// Bits that dbgapi overwrites with its own bookkeeping (architecture.cpp): an id for each wave,
/// the bits by which a wave is held, and for one that it stops itself, the flags and the parked pc.
fn rewritten_by_dbgapi(isa: &str, register: &str, wave: &Wave) -> u32 {
    const PRIV: u32 = 1 << 5;
    const HALT: u32 = 1 << 13;
    const SKIP_EXPORT: u32 = 1 << 18;
    const GFX12_HALT: u32 = 1 << 14;
    const INITIALISED: u32 = 1 << 31;
    let is_gfx12 = isa.starts_with("gfx12");
    let is_gfx94 = matches!(isa, "gfx942" | "gfx950");
    // On these, whoever first stops a wave initialises ttmp6.
    let initialises = is_gfx12 || is_gfx94;
    match register {
        "ttmp4" | "ttmp5" => u32::MAX,
        "status" if !is_gfx12 => PRIV | HALT | SKIP_EXPORT,
        "state_priv" => GFX12_HALT,
        _ if wave.stop_reasons != 0 => 0,
        "ttmp6" if initialises => u32::MAX,
        "ttmp11" if is_gfx94 => INITIALISED,
        "ttmp8" if is_gfx12 => INITIALISED,
        "ttmp6" => 0x7f << 25,
        "ttmp7" if !initialises => u32::MAX,
        "ttmp10" if is_gfx12 => u32::MAX,
        "ttmp11" => 0xffff << 7,
        _ => 0,
    }
}

/// Every register that dbgapi lists must be in the report. Returns how many there are.
fn check_registers(isa: &str, our: &Value, wave: &Wave, place: &str) -> usize {
    let ours = by_name(our);
    let mut differences = Vec::new();
    for (name, theirs) in &wave.registers {
        let kept = !rewritten_by_dbgapi(isa, name, wave);
        let is_equal = |ours: &Vec<u32>| {
            ours.len() >= theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a ^ b) & kept == 0)
        };
        if !ours.get(name).is_some_and(is_equal) {
            differences.push(format!(
                "{name}: agent {:x?}, dbgapi {theirs:x?}",
                ours.get(name)
            ));
        }
    }
    assert!(
        differences.is_empty(),
        "{place}:\n{}",
        differences.join("\n")
    );
    wave.registers.len()
}
