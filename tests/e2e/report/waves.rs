//! Decoded waves, held to the values that `patterns.hip` gives them.

use std::collections::BTreeSet;

use rocr_debug_report::file;
use rocr_debug_report::model::WaveState;
use rocr_debug_report::{CoreFile, read_json};

use super::{address, plain};
use crate::harness::{
    Outcome, Program, Run, Target, full_matrix, of_family, pairings, pairings_of, reporting_traps,
    targets,
};

const THREADS: u32 = 128;
const BLOCKS: u32 = 12;

/// One GPU of each save-area layout, on both of the runtime's exception paths.
fn layouts() -> Vec<Target> {
    if full_matrix() {
        return pairings();
    }
    let mut all = pairings_of(&["gfx900", "gfx908", "gfx90a", "gfx1010"]);
    all.extend(targets(&[
        "gfx942", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    ]));
    all
}

#[test]
fn every_wave_holds_its_patterns() {
    for target in reporting_traps(layouts()) {
        check_patterns(&target, plain("report/patterns"), target.lanes());
    }
}

#[test]
fn a_wave64_on_rdna_holds_its_patterns() {
    for target in of_family(
        "wave32",
        Target::has_wave32,
        targets(&["gfx1030", "gfx1201"]),
    ) {
        check_patterns(
            &target,
            plain("report/patterns").flag("-mwavefrontsize64"),
            64,
        );
    }
}

fn check_patterns(target: &Target, program: Program, lanes: u32) {
    let outcome = Run::new(program, target)
        .agent(["--all", "--registers", "--core=core", "--output=text"])
        .finish();
    outcome.assert_aborted();
    let report = read_json(outcome.read("report.json").as_bytes()).unwrap();
    let has_ids = !(target.isa == "gfx90a" && target.runtime.is_old());

    let places: BTreeSet<_> = report
        .waves
        .iter()
        .map(|wave| check_wave(target, wave, lanes, has_ids))
        .collect();
    assert_eq!(
        report.waves.len() as u32,
        BLOCKS * THREADS / lanes,
        "{target}"
    );
    assert_eq!(
        places.len(),
        report.waves.len(),
        "{target}: a wave appears twice"
    );

    let [trapped, running @ ..] = &report.wave_groups[..] else {
        panic!("{target}: no groups")
    };
    assert_eq!(
        (trapped.reason.as_deref(), trapped.count),
        (Some("ASSERT_TRAP"), 1),
        "{target}"
    );
    assert_eq!(
        trapped.frames[0].line.map(u64::from),
        Some(outcome.line("fault")),
        "{target}"
    );
    assert!(
        running.iter().all(|group| group.reason.is_none()),
        "{target}"
    );
    assert_eq!(
        check_wave(target, &trapped.wave, lanes, has_ids),
        (7, 1),
        "{target}"
    );
    let special = &trapped.wave.registers.as_ref().unwrap().special;
    assert_eq!(trapped.wave.exec.0 as u32, 0xf0f0, "{target}");
    assert_eq!(special["vcc"].0 as u32, 0xc0_ffee, "{target}");
    // The old handler does not restore m0 after it has signalled the queue.
    if !target.runtime.is_old() {
        assert_eq!(special["m0"].0, 0x1234, "{target}");
    }
    let listing = trapped.disassembly.as_ref().unwrap();
    let current = listing
        .instructions
        .iter()
        .find(|listed| listed.address == listing.current);
    assert_eq!(current.unwrap().text, "s_trap 2", "{target}");

    check_private_memory(target, &outcome);
}

/// Returns the block's number and the wave's position in it, as its registers give them.
fn check_wave(target: &Target, wave: &WaveState, lanes: u32, has_ids: bool) -> (u32, u32) {
    let context = format!("{target}, wave {}", wave.id);
    let registers = wave.registers.as_ref().unwrap();
    let (block, position) = (
        registers.sgprs[50] >> 16 & 0xff,
        registers.sgprs[50] & 0xffff,
    );
    assert_eq!(registers.sgprs[50] >> 24, 0x50, "{context}");
    assert_eq!(
        registers.sgprs[71],
        0x7100_0000 | block << 16 | position,
        "{context}"
    );
    assert_eq!(
        wave.kernel.as_deref(),
        Some("patterns(unsigned int*)"),
        "{context}"
    );
    assert_eq!(wave.lanes, lanes, "{context}");
    assert!(wave.packet_index.is_some(), "{context}");
    assert_eq!(
        wave.block,
        has_ids.then_some([block % 3, block / 3 % 2, block / 6]),
        "{context}"
    );
    assert_eq!(wave.wave_in_block, has_ids.then_some(position), "{context}");

    let row = |tag: u32| -> Vec<u32> {
        (0..lanes)
            .map(|lane| tag << 24 | block << 16 | (position * lanes + lane))
            .collect()
    };
    assert_eq!(registers.vgprs[40], row(0x40), "{context}");
    assert_eq!(registers.vgprs[47], row(0x47), "{context}");
    if ["gfx908", "gfx90a", "gfx942", "gfx950"].contains(&target.isa) {
        assert_eq!(registers.agprs[0], row(0x47), "{context}");
        assert_eq!(registers.agprs[9], row(0x40), "{context}");
    } else {
        assert!(registers.agprs.is_empty(), "{context}");
    }
    let lds: Vec<u32> = (0..640)
        .map(|index| 0x1d00_0000 | block << 16 | index)
        .collect();
    assert_eq!(registers.lds[..640], lds, "{context}");
    (block, position)
}

fn check_private_memory(target: &Target, outcome: &Outcome) {
    let core = CoreFile::open(&file::read(&outcome.path("core")).unwrap(), None).unwrap();
    let cx = core.context();
    assert!(!cx.waves().is_empty(), "{target}");
    for wave in cx.waves() {
        for lane in [0, wave.lanes - 1] {
            let (place, offset) = (
                wave.vgpr(40, lane).unwrap() & 0xff_ffff,
                wave.vgpr(41, lane).unwrap(),
            );
            let word = |index: u32| cx.read_u32(wave.private_address(lane, offset + index * 4)?);
            let expected = [Some(0x7000_0000 | place), Some(0x7300_0000 | place)];
            assert_eq!([word(0), word(3)], expected, "{target}, wave {}", wave.id);
        }
    }
}

#[test]
fn waves_are_grouped_by_pc_and_all_are_counted() {
    for target in targets(&["gfx942"]) {
        let report = Run::new(plain("report/crowd"), &target)
            .args(["16"])
            .agent(["--all"])
            .finish()
            .report();
        let (groups, waves) = (
            report["wave_groups"].as_array().unwrap(),
            report["waves"].as_array().unwrap(),
        );
        let count = u64::from(16 * 256 / target.lanes());
        assert_eq!(
            (waves.len() as u64, &report["wave_count"]),
            (count, &count.into())
        );
        for group in groups {
            let belongs = |wave: &&serde_json::Value| {
                address(&wave["pc"]) == address(&group["pc"]) && wave["reason"] == group["reason"]
            };
            assert_eq!(group["count"], waves.iter().filter(belongs).count());
        }
        assert_eq!(
            groups
                .iter()
                .map(|group| group["count"].as_u64().unwrap())
                .sum::<u64>(),
            count
        );
        assert_eq!(groups[0]["reason"], "MEMORY_VIOLATION");
        let bound = |end: usize| {
            groups
                .iter()
                .map(move |group| group["block_range"][end][0].as_u64().unwrap())
        };
        assert_eq!((bound(0).min(), bound(1).max()), (Some(0), Some(15)));
    }
}
