//! Instructions that move values between lanes, or between registers chosen at run time.

use std::array::from_fn;

use super::Semantics;
use super::column::Column;
use crate::decode::Syntax;
use crate::unit::{Unit, lanes_of};
use crate::wave::Lanes;

/// A data-parallel primitive: the first source comes from another lane.
pub(super) struct Dpp {
    /// For each lane, the one that it reads, unless that lies outside its row.
    from: [Option<usize>; 64],
    /// The lanes that the row and bank masks let write.
    enabled: u64,
    /// A lane without a source reads zero, rather than not writing.
    zero_fill: bool,
    reads_inactive: bool,
}

impl Dpp {
    pub fn parse(syntax: &Syntax) -> Option<Self> {
        let source = |lane: usize, name: &str| {
            let count = syntax.number(name).unwrap_or(0) as usize;
            let (row, column) = (lane & !15, lane & 15);
            Some(match name {
                "quad_perm" => syntax
                    .entry(name, lane % 4)
                    .map(|source| lane & !3 | source),
                "dpp8" => syntax
                    .entry(name, lane % 8)
                    .map(|source| lane & !7 | source),
                "row_shl" => (column + count < 16).then_some(lane + count),
                "row_shr" => column.checked_sub(count).map(|column| row + column),
                "row_ror" => Some(row + (column + 16 - count) % 16),
                "wave_shl" => (lane < 63).then_some(lane + 1),
                "wave_shr" => lane.checked_sub(1),
                "wave_rol" => Some((lane + 1) % 64),
                "wave_ror" => Some((lane + 63) % 64),
                "row_mirror" => Some(lane ^ 15),
                "row_half_mirror" => Some(lane ^ 7),
                "row_bcast" if count == 15 => row.checked_sub(1),
                "row_bcast" => (lane >= 32).then_some(31),
                "row_share" | "row_newbcast" => Some(row + count),
                "row_xmask" => Some(lane ^ count),
                _ => return None,
            })
        };
        let mut names = syntax.modifiers.iter().map(|(name, _)| name.as_str());
        let control = names.find(|name| source(0, name).is_some())?;
        let [rows, banks] = ["row_mask", "bank_mask"].map(|name| syntax.number(name).unwrap_or(15));
        let enabled = (0..64).filter(|lane| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0);
        Some(Self {
            from: from_fn(|lane| source(lane, control).flatten()),
            enabled: enabled.map(|lane| 1u64 << lane).sum(),
            zero_fill: syntax.has("bound_ctrl") || control == "dpp8",
            reads_inactive: syntax.has("fi"),
        })
    }

    /// Moves the values, and returns the lanes that will write their result.
    pub fn shuffle(&self, column: &mut Column, active: u64) -> u64 {
        let old = *column;
        let mut writing = active & self.enabled;
        for lane in lanes_of(writing) {
            let source =
                self.from[lane].filter(|source| self.reads_inactive || active >> source & 1 != 0);
            for word in 0..2 {
                column[word][lane] = source.map_or(0, |source| old[word][source]);
            }
            if source.is_none() && !self.zero_fill {
                writing &= !(1 << lane);
            }
        }
        writing
    }
}

/// The lane that `ds_swizzle_b32` reads.
fn swizzled(pattern: usize, lane: usize) -> usize {
    if pattern & 0x8000 != 0 {
        lane & !3 | pattern >> (lane % 4 * 2) & 3
    } else {
        lane & 32 | (lane & pattern | pattern >> 5) & 31 ^ pattern >> 10 & 31
    }
}

/// From gfx10 on, LDS permutes act on each half of a wave64 alone.
fn addressed_lane(unit: &Unit, lane: usize, address: u32) -> usize {
    let span = if unit.wave.target.family.is_rdna() {
        32
    } else {
        64
    };
    lane & !(span - 1) | (address as usize / 4) & (span - 1)
}

pub(super) fn look_up(syntax: &Syntax) -> Option<Semantics> {
    let [result, a, b, c] = [0, 1, 2, 3].map(|index| syntax.operand(index).unwrap_or_default());
    let offset = syntax.number("offset").unwrap_or(0) as u32;
    let if_active =
        |values: &[u32; 64], active: u64, lane: usize| values[lane] * (active >> lane & 1) as u32;
    Some(match syntax.mnemonic.as_str() {
        "v_readfirstlane_b32" => Box::new(move |unit| {
            let lane = lanes_of(unit.wave.active()).next().unwrap_or(0);
            unit.set_scalar(&result, unit.lanes(&a)[lane].into());
        }),
        "v_readlane_b32" => Box::new(move |unit| {
            let lane = unit.word(&b) as usize % unit.wave.lanes;
            unit.set_scalar(&result, unit.lanes(&a)[lane].into());
        }),
        "v_writelane_b32" => Box::new(move |unit| {
            let lane = unit.word(&b) as usize % unit.wave.lanes;
            unit.set_lanes(&result, 1 << lane, &unit.lanes(&a));
        }),
        "v_swap_b32" => Box::new(move |unit| {
            let (first, second, active) = (unit.lanes(&result), unit.lanes(&a), unit.wave.active());
            unit.set_lanes(&result, active, &second);
            unit.set_lanes(&a, active, &first);
        }),
        "v_swap_b16" => {
            let halves = syntax.number("halves").unwrap_or(0);
            let [to, from] = [8, 1].map(|bit| if halves & bit != 0 { 16 } else { 0 });
            Box::new(move |unit| {
                let (first, second) = (unit.lanes(&result), unit.lanes(&a));
                let differences: Lanes =
                    from_fn(|lane| (first[lane] >> to ^ second[lane] >> from) & 0xffff);
                // The two may be halves of one register.
                for (operand, shift) in [(&result, to), (&a, from)] {
                    let old = unit.lanes(operand);
                    let new = from_fn(|lane| old[lane] ^ differences[lane] << shift);
                    unit.set_lanes(operand, unit.wave.active(), &new);
                }
            })
        }
        name @ ("v_movrels_b32" | "v_movreld_b32" | "v_movrelsd_b32") => {
            let (indexes_source, indexes_result) =
                (name != "v_movreld_b32", name != "v_movrels_b32");
            Box::new(move |unit| {
                let index = |applies| if applies { unit.wave.m0() as usize } else { 0 };
                let (source, result) = (
                    a.word(index(indexes_source)),
                    result.word(index(indexes_result)),
                );
                unit.set_lanes(&result, unit.wave.active(), &unit.lanes(&source));
            })
        }
        "v_permlane64_b32" => Box::new(move |unit| {
            let (values, other_half) = (unit.lanes(&a), unit.wave.lanes - 32);
            unit.set_lanes(
                &result,
                unit.wave.active(),
                &from_fn(|lane| values[lane ^ other_half]),
            );
        }),
        name @ ("v_permlane16_b32" | "v_permlanex16_b32") => {
            let other_row = if name == "v_permlanex16_b32" { 16 } else { 0 };
            let [reads_inactive, zero_fill] =
                [0, 1].map(|index| syntax.entry("op_sel", index) == Some(1));
            Box::new(move |unit| {
                let selectors = u64::from(unit.word(&b)) | u64::from(unit.word(&c)) << 32;
                let from = from_fn(|lane| {
                    Some(lane & !15 ^ other_row | (selectors >> (lane % 16 * 4)) as usize & 15)
                });
                let dpp = Dpp {
                    from,
                    enabled: u64::MAX,
                    zero_fill,
                    reads_inactive,
                };
                let mut column = [unit.lanes(&a); 2];
                let writing = dpp.shuffle(&mut column, unit.wave.active());
                unit.set_lanes(&result, writing, &column[0]);
            })
        }
        // The upper half of each 32 or 64 lanes of the first trades with the lower of the second.
        name @ ("v_permlane16_swap_b32" | "v_permlane32_swap_b32") => {
            let span = if name == "v_permlane16_swap_b32" {
                16
            } else {
                32
            };
            let upper: u64 = (0..64)
                .filter(|lane| lane & span != 0)
                .map(|lane| 1u64 << lane)
                .sum();
            Box::new(move |unit| {
                let (first, second, active) =
                    (unit.lanes(&result), unit.lanes(&a), unit.wave.active());
                unit.set_lanes(
                    &result,
                    active & upper,
                    &from_fn(|lane| second[lane ^ span]),
                );
                unit.set_lanes(&a, active & !upper, &from_fn(|lane| first[lane ^ span]));
            })
        }
        "ds_swizzle_b32" if syntax.immediate < 0xc000 => {
            let pattern = syntax.immediate.into();
            Box::new(move |unit| {
                let (values, active) = (unit.lanes(&a), unit.wave.active());
                let read = |lane| if_active(&values, active, swizzled(pattern, lane));
                unit.set_lanes(&result, active, &from_fn(read));
            })
        }
        "ds_bpermute_b32" => Box::new(move |unit| {
            let (addresses, values, active) = (unit.lanes(&a), unit.lanes(&b), unit.wave.active());
            let source =
                |lane: usize| addressed_lane(unit, lane, addresses[lane].wrapping_add(offset));
            let gathered = from_fn(|lane| if_active(&values, active, source(lane)));
            unit.set_lanes(&result, active, &gathered);
        }),
        "ds_permute_b32" => Box::new(move |unit| {
            let (addresses, values, active) = (unit.lanes(&a), unit.lanes(&b), unit.wave.active());
            let mut scattered = [0; 64];
            for lane in lanes_of(active) {
                scattered[addressed_lane(unit, lane, addresses[lane].wrapping_add(offset))] =
                    values[lane];
            }
            unit.set_lanes(&result, active, &scattered);
        }),
        _ => return None,
    })
}
