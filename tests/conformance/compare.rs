//! Holds the agent's report against dbgapi's waves, and those against the kernel's patterns.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde_json::Value;

use crate::witness::Wave;

/// These follow `tests/catalogue/simulator/patterns.hip`.
const THREADS: u32 = 256;
const LDS_WORDS: u32 = 640;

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

/// Panics at the first difference.
pub fn waves(isa: &str, report: &Value, theirs: &[Wave]) -> Tally {
    let ours = report["waves"].as_array().expect("the report lists waves");
    let columns = theirs
        .iter()
        .map(|wave| wave.block[0] + 1)
        .max()
        .expect("dbgapi lists waves");
    assert_eq!(theirs.len() as u32, 2 * columns * THREADS / theirs[0].lanes);
    assert_eq!(ours.len(), theirs.len());
    assert!(
        theirs.iter().any(|wave| wave.stop_reasons != 0),
        "no wave has failed"
    );
    let mut tally = Tally::default();
    for wave in theirs {
        let is_same = |our: &&Value| {
            words(&our["block"]) == wave.block && our["wave_in_block"] == wave.wave_in_block
        };
        let place = format!("wave {} of block {:?}", wave.wave_in_block, wave.block);
        let our = ours
            .iter()
            .find(is_same)
            .unwrap_or_else(|| panic!("the agent lacks {place}"));
        check_patterns(wave, columns, &place);
        check_state(our, wave, &place);
        tally += Tally {
            waves: 1,
            registers: check_registers(isa, our, wave, &place),
        };
    }
    tally
}

fn check_patterns(wave: &Wave, columns: u32, place: &str) {
    let block = wave.block[1] * columns + wave.block[0];
    let first_thread = block * THREADS + wave.wave_in_block * wave.lanes;
    let by_lane = |tag: u32| -> Vec<u32> {
        (0..wave.lanes)
            .map(|lane| tag | (first_thread + lane))
            .collect()
    };
    for n in 0..8 {
        assert_eq!(
            wave.registers[&format!("v4{n}")],
            by_lane(0xa000_0000 | n << 24),
            "{place}"
        );
        assert_eq!(
            wave.registers[&format!("s4{n}")],
            [0xb000_0000 | n << 24 | first_thread],
            "{place}"
        );
        if let Some(accumulator) = wave.registers.get(&format!("a{n}")) {
            assert_eq!(*accumulator, by_lane(0xc000_0000 | n << 24), "{place}");
        }
    }
    let lds: Vec<u32> = (0..LDS_WORDS)
        .map(|word| 0xd000_0000 | block << 12 | word)
        .collect();
    assert_eq!(wave.lds[..lds.len()], lds, "LDS of {place}");
    assert!(
        wave.private.contains(&(0xe000_0000 | first_thread)),
        "private memory of {place}"
    );
    assert!(wave.stop_reasons == 0 || wave.block[1] == 0, "{place}");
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
    let reasons: Vec<&str> = reasons.map(|(_, name)| name).collect();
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
    all.extend(["pc", "exec"].map(|name| (name.to_owned(), halves(&our[name]))));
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
        "status" if !is_gfx12 => HALT | SKIP_EXPORT,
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
