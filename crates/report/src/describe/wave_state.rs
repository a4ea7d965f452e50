//! One wave, as a report gives it.

use rocr_debug_snapshot::Snapshot;
use rocr_debug_snapshot::bytes::words;

use crate::code::LoadedCode;
use crate::missing::MissingLog;
use crate::model::{Address, RegisterValues, WaveState};
use crate::wave::{Registers, Wave};

pub fn of(
    wave: &Wave,
    snapshot: &Snapshot,
    code: &LoadedCode,
    missing: &MissingLog,
    with_registers: bool,
) -> WaveState {
    let kernel = missing
        .attempt("kernel names", || wave.kernel_in(snapshot, code))
        .flatten();
    WaveState {
        id: wave.id,
        gpu: wave.gpu as u32,
        queue: wave.queue_in(snapshot).map(|queue| queue.id),
        packet_index: wave.packet_index,
        kernel: kernel.as_ref().and_then(|kernel| kernel.name.clone()),
        kernel_entry: kernel.map(|kernel| Address(kernel.entry)),
        kernargs: wave
            .packet_in(snapshot)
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
            .and_then(|registers| missing.attempt("registers", || register_values(registers))),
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
