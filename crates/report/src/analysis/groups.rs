//! Groups waves by kernel, pc and reason.

use std::array::from_fn;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocr_debug_snapshot::bytes::words;

use crate::model::{Address, Missing, RegisterValues, Report, WaveGroup, WaveState};
use crate::wave::{Registers, Wave};
use crate::{Context, View};

/// How many groups get a disassembly without `--all`.
const LISTED_GROUPS: usize = 4;

/// The culprit's group first, then those with an event, each kind by size.
pub(super) fn collect(cx: &Context, report: &Report, view: &View) -> Vec<WaveGroup> {
    let culprit = report.culprit.as_ref().and_then(|culprit| culprit.wave);
    let is_culprit = |wave: &Wave| Some(u64::from(wave.id)) == culprit;
    let mut groups: BTreeMap<_, Vec<&Wave>> = BTreeMap::new();
    for wave in cx.reported_waves(report, view) {
        let kernel = cx.kernel_of(wave).map(|kernel| kernel.descriptor_address);
        let members = groups.entry((kernel, wave.pc, wave.reasons)).or_default();
        members.insert(if is_culprit(wave) { 0 } else { members.len() }, wave);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|members| {
        let first = members[0];
        (
            !is_culprit(first),
            first.reasons.is_empty(),
            Reverse(members.len()),
            first.id,
        )
    });
    if let Some(members) = groups.first() {
        note_missing_lines(cx, members[0].site());
    }
    let describe = |(index, members): (usize, &Vec<&Wave>)| {
        let first = members[0];
        let state = cx.wave_state(first, view.registers);
        WaveGroup {
            kernel: state.kernel.clone(),
            pc: state.pc,
            reason: state.reason.clone(),
            count: members.len() as u64,
            block_range: block_range(members),
            frames: cx.device_frames(first.site()),
            wave: state,
            disassembly: (view.all || index < LISTED_GROUPS)
                .then(|| cx.listing(first))
                .flatten(),
        }
    };
    groups.iter().enumerate().map(describe).collect()
}

fn block_range(waves: &[&Wave]) -> Option<[[u32; 3]; 2]> {
    waves
        .iter()
        .try_fold([[u32::MAX; 3], [0; 3]], |[low, high], wave| {
            let block = wave.workgroup?;
            Some([
                from_fn(|axis| low[axis].min(block[axis])),
                from_fn(|axis| high[axis].max(block[axis])),
            ])
        })
}

fn note_missing_lines(cx: &Context, pc: u64) {
    let Some(file) = cx.code_file(pc) else { return };
    if file.line_rows(pc..pc.saturating_add(1)).is_empty() {
        let missing = Missing::new("source line", "the kernel has no debug info");
        cx.missing(
            missing.remedy("compile it with -g or -gline-tables-only, which keep the optimisation"),
        );
    }
}

impl<'s> Context<'s> {
    /// The waves that a report covers.
    pub(crate) fn reported_waves(
        &self,
        report: &Report,
        view: &View,
    ) -> impl Iterator<Item = &Wave<'s>> + use<'_, 's> {
        let all = view.all || report.kind.concerns_every_wave();
        self.waves()
            .iter()
            .filter(move |wave| all || !wave.reasons.is_empty())
    }

    /// A wave as the report gives it.
    pub fn wave_state(&self, wave: &Wave, with_registers: bool) -> WaveState {
        let kernel = self.kernel_of(wave);
        WaveState {
            id: wave.id,
            gpu: wave.gpu as u32,
            queue: self.queue(wave).map(|queue| queue.id),
            packet_index: wave.packet_index,
            kernel: kernel.as_ref().and_then(|kernel| kernel.name.clone()),
            kernel_entry: kernel.map(|kernel| Address(kernel.entry)),
            kernargs: self
                .packet(wave)
                .map(|packet| Address(packet.kernarg_address)),
            pc: Address(wave.pc),
            reason: wave.reasons.text(),
            block: wave.workgroup,
            wave_in_block: wave.wave_in_group,
            lanes: wave.lanes,
            exec: Address(wave.exec),
            scratch_base: wave.scratch.map(|scratch| Address(scratch.base)),
            arrival: wave.arrival,
            registers: wave
                .registers
                .as_ref()
                .filter(|_| with_registers)
                .map(register_values),
        }
    }
}

fn register_values(registers: &Registers) -> RegisterValues {
    let special = registers.special().into_iter();
    RegisterValues {
        special: special
            .map(|(name, value)| (name.to_owned(), Address(value)))
            .collect(),
        sgprs: (0..registers.sgpr_count())
            .filter_map(|number| registers.sgpr(number))
            .collect(),
        vgprs: registers.vgpr_rows(),
        agprs: registers.agpr_rows(),
        lds: words(registers.lds()).collect(),
    }
}
