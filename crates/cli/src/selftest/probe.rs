//! The waves of the two probes, as the GPU saved them. `selftest.cl` lays out their registers.

use rocr_debug_report::model::WaveState;

use super::child::Played;

/// How many idle instructions follow a probe's access, of four bytes each.
pub const IDLE_INSTRUCTIONS: u32 = 48;

const ACCESS_SGPR: usize = 20;
const IDLE_END_SGPR: usize = 22;
const TAG_SGPR: usize = 24;
const DESTINATION_VGPR: usize = 20;

/// Where a wave stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    OnAccess,
    /// So many idle instructions after the access. After the last comes the wait, or the end.
    After(u32),
    /// Past the wait, or past the first instruction of the end.
    Beyond,
}

/// A wave that has come to its probe's access.
pub struct ProbeWave<'a> {
    pub position: Position,
    /// Whether it has a memory violation.
    pub has_failed: bool,
    /// For a load, how many waves came before it; for a store, 1 if it ends by releasing its VGPRs.
    pub tag: u32,
    /// What the load left in each lane.
    pub loaded: &'a [u32],
    pub ttmp6: Option<u32>,
}

impl<'a> ProbeWave<'a> {
    fn new(wave: &'a WaveState) -> Option<Self> {
        let registers = wave.registers.as_ref()?;
        let sgpr = |index: usize| registers.sgprs.get(index).copied();
        let access = sgpr(ACCESS_SGPR)?;
        let (pc, end) = (
            (wave.pc.0 as u32).wrapping_sub(access),
            sgpr(IDLE_END_SGPR)?.wrapping_sub(access),
        );
        let access_bytes = end.checked_sub(IDLE_INSTRUCTIONS * 4)?;
        // A wave that has not come so far holds anything in those registers.
        if ![8, 12].contains(&access_bytes) || pc > end + 64 {
            return None;
        }
        Some(Self {
            position: match pc {
                0 => Position::OnAccess,
                _ if pc <= end => Position::After(pc.checked_sub(access_bytes)? / 4),
                _ => Position::Beyond,
            },
            has_failed: wave
                .reason
                .as_ref()
                .is_some_and(|it| it.contains("MEMORY_VIOLATION")),
            tag: sgpr(TAG_SGPR)?,
            loaded: registers.vgprs.get(DESTINATION_VGPR).map_or(&[], |it| it),
            ttmp6: registers.special.get("ttmp6").map(|it| it.0 as u32),
        })
    }
}

/// The waves of a probe's report.
pub fn waves(played: &Played) -> Vec<ProbeWave<'_>> {
    let waves = played.report.iter().flat_map(|report| &report.waves);
    waves.filter_map(ProbeWave::new).collect()
}
