//! How a kernel's threads start (LLVM's AMDGPU usage guide, "Initial Kernel Execution State").

use rocr_debug_emulate::initial::Initial;
use rocr_debug_emulate::instruction::Reg;
use rocr_debug_snapshot::isa::{Isa, LaunchIdLayout};

use super::Kernel;

/// Firmware that preloads arguments enters a kernel this far in.
const PRELOAD_ENTRY_OFFSET: u64 = 256;
/// How many SGPRs each of the first bits of a descriptor's properties asks for.
const USER_SGPRS: [u16; 7] = [4, 2, 2, 2, 2, 2, 1];

impl Kernel {
    /// The size of its waves.
    pub fn lanes(&self, isa: &Isa) -> u32 {
        if isa.has_wave32 {
            self.descriptor.lanes()
        } else {
            64
        }
    }

    fn preloaded_words(&self) -> u16 {
        self.descriptor.preload & 0x7f
    }

    /// Where its waves start.
    pub fn first_instruction(&self) -> u64 {
        let skipped = if self.preloaded_words() == 0 {
            0
        } else {
            PRELOAD_ENTRY_OFFSET
        };
        self.entry.wrapping_add(skipped)
    }

    /// The first of the SGPRs that hold the block's ids, before gfx12.
    pub fn block_id_register(&self) -> Reg {
        Reg((self.descriptor.rsrc2 >> 1 & 31) as u16)
    }

    /// The registers that are set at the start, given the addresses of the arguments and the packet.
    pub fn initial_registers(
        &self,
        isa: &Isa,
        arguments: Option<u64>,
        packet: Option<u64>,
    ) -> Vec<(Reg, Initial)> {
        let (properties, rsrc2) = (self.descriptor.properties, self.descriptor.rsrc2);
        let mut registers =
            Vec::from_iter((properties & 1 != 0).then_some((Reg(3), Initial::StackDescriptor)));
        let (addresses, mut next) = ([None, packet, None, arguments, None, None, None], Reg(0));
        for bit in (0..USER_SGPRS.len()).filter(|bit| properties >> bit & 1 != 0) {
            registers.extend(addresses[bit].map(|it| (next, Initial::Address(it))));
            next = next.plus(USER_SGPRS[bit]);
        }
        let preloaded = (0..self.preloaded_words().min(32)).filter_map(|word| {
            let offset = 4 * u64::from((self.descriptor.preload >> 7) + word);
            Some((
                next.plus(word),
                Initial::Argument(arguments?.wrapping_add(offset)),
            ))
        });
        registers.extend(preloaded);
        if isa.launch_ids == LaunchIdLayout::Architected {
            let ids = [
                (9, Initial::Block(0)),
                (7, Initial::BlockYz),
                (8, Initial::Wave),
            ];
            registers.extend(ids.map(|(number, it)| (Reg::TTMP0.plus(number), it)));
        } else {
            let axes = (0..3).filter(|axis| rsrc2 >> (7 + axis) & 1 != 0);
            registers.extend(
                (self.block_id_register().0..)
                    .map(Reg)
                    .zip(axes.map(Initial::Block)),
            );
        }
        let axes = (rsrc2 >> 11 & 3).min(2) as usize + 1;
        match isa.packs_thread_ids {
            true => registers.push((Reg::V0, Initial::Threads(axes))),
            false => registers
                .extend((0..axes).map(|axis| (Reg::V0.plus(axis as u16), Initial::Thread(axis)))),
        }
        registers
    }
}
