//! Groups waves by kernel, pc and reason.

use std::array::from_fn;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::uri::Uri;

use super::{listing, wave_state};
use crate::code::{Depth, LoadedCode};
use crate::missing::MissingLog;
use crate::model::{Dispatch, Frame, Kind, Missing, WaveGroup};
use crate::stacks::kernel_library;
use crate::view::View;
use crate::wave::Wave;

/// How many groups get a disassembly without `--all`.
const LISTED_GROUPS: usize = 4;

pub struct Grouping<'a> {
    pub snapshot: &'a Snapshot,
    pub code: &'a LoadedCode<'a>,
    pub missing: &'a MissingLog,
    /// The launch that the report is about.
    pub dispatch: Option<&'a Dispatch>,
}

impl Grouping<'_> {
    /// The culprit's group first, then those with an event, each kind by size.
    pub fn collect(
        &self,
        waves: &[Wave],
        kind: Kind,
        culprit: Option<u64>,
        view: &View,
    ) -> Vec<WaveGroup> {
        let &Self {
            snapshot,
            code,
            missing,
            ..
        } = self;
        let all = view.covers_running_waves(kind);
        let is_culprit = |wave: &Wave| Some(u64::from(wave.id)) == culprit;
        let mut groups: BTreeMap<_, Vec<&Wave>> = BTreeMap::new();
        for wave in waves.iter().filter(|wave| all || !wave.reasons.is_empty()) {
            let kernel = missing.attempt("kernel names", || wave.kernel_in(snapshot, code));
            let kernel = kernel.flatten().map(|kernel| kernel.descriptor_address);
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

        let describe = |(index, members): (usize, &Vec<&Wave>)| {
            let first = members[0];
            let state = wave_state::of(first, snapshot, code, missing, view.registers);
            WaveGroup {
                kernel: state.kernel.clone(),
                pc: state.pc,
                reason: state.reason.clone(),
                count: members.len() as u64,
                block_range: block_range(members),
                frames: missing
                    .attempt("source lines", || self.frames(first, index == 0))
                    .unwrap_or_default(),
                wave: state,
                disassembly: (view.all || index < LISTED_GROUPS)
                    .then(|| missing.attempt("disassembly", || listing::around(code, first))?)
                    .flatten(),
            }
        };
        groups.iter().enumerate().map(describe).collect()
    }

    /// For the first group, also says if its code has no lines.
    fn frames(&self, wave: &Wave, is_first: bool) -> Vec<Frame> {
        let pc = wave.site();
        if is_first
            && self.code.depth == Depth::Everything
            && let Some(file) = self.code.code_file(pc)
            && file.line_rows(pc..pc.saturating_add(1)).is_empty()
        {
            let remedy = "compile it with -g or -gline-tables-only, which keep the optimisation";
            let why = match file.symbol_at(pc) {
                Some(it) if it.is_unsized && (it.address == pc || file.elf.dwarf().is_some()) => {
                    Missing::new(
                        "source line",
                        "the compiler left the kernel empty, as it may if the source has undefined behaviour",
                    )
                }
                None if file.elf.dwarf().is_some() => {
                    Missing::new("source line", "the wave stopped outside every function")
                }
                _ => match self.library_of(wave) {
                    Some(library) => Missing::new(
                        "source line",
                        format!("{library} has no debug info for this kernel"),
                    ),
                    None => {
                        Missing::new("source line", "the kernel has no debug info").remedy(remedy)
                    }
                },
            };
            self.missing.note(why);
        }
        self.code.device_frames(pc)
    }

    /// The library that a wave's kernel was built into, which is not the user's to compile.
    fn library_of(&self, wave: &Wave) -> Option<String> {
        let path = Uri::parse(&self.code.loaded_at(wave.site())?.uri).and_then(|uri| uri.path);
        let queue = wave.queue_in(self.snapshot).map(|queue| queue.id);
        let launch = self
            .dispatch
            .filter(|it| (Some(it.queue), Some(it.packet_index)) == (queue, wave.packet_index));
        kernel_library(
            launch.and_then(|it| it.kernel.as_deref()),
            path.as_deref().and_then(|path| path.to_str()),
            launch.map_or(&[], |it| &it.launch_stack),
            &self.snapshot.library_paths,
        )
    }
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
