//! A fault on fetching code: a call through a bad pointer, or a launch of a kernel that is gone.

use rocr_debug_emulate::instruction::{Flow, Reg};
use rocr_debug_snapshot::{Allocation, Snapshot};

use super::buffers::Buffers;
use super::emulated_wave::EmulatedWave;
use super::host_stacks::HostStacks;
use super::launch::Packet;
use crate::model::{Buffer, Cause, CauseKind, Dispatch};
use crate::process_memory::PAGE_SIZE;

/// A call that the wave made to an address without code.
pub struct BadCall {
    pub pc: u64,
    pub target: u64,
}

impl BadCall {
    pub fn of(emulated: &EmulatedWave, page: Option<u64>) -> Option<Self> {
        let wave = &emulated.wave;
        let pair = |first: Reg| {
            let word = |n: u16| wave.sgpr((first.0 + n).into()).map(u64::from);
            Some(word(1)? << 32 | word(0)?)
        };
        let is_on_page = page.is_none_or(|page| (wave.pc ^ page) << 16 >> 16 < PAGE_SIZE);
        if !is_on_page || emulated.code.loaded_at(wave.pc).is_some() {
            return None;
        }
        let call = emulated.program.call_before(pair(Reg::RETURN_ADDRESS)?)?;
        let Flow::Call(through) = call.flow else {
            return None;
        };
        // The pc has 48 bits, and its last two are zero.
        let target = pair(through).filter(|target| (target ^ wave.pc) << 16 >> 18 == 0)?;
        Some(Self {
            pc: call.address,
            target,
        })
    }

    pub fn cause(
        &self,
        buffers: &Buffers,
        stacks: &HostStacks,
        dispatch: Option<&Dispatch>,
    ) -> Cause {
        let target = self.target;
        let what = match (buffers.live(target), buffers.host(target)) {
            _ if target == 0 => "a null pointer".to_owned(),
            (Some(_), _) => "a pointer to data".to_owned(),
            (None, Some(mapping)) => match stacks.function_at(target, &mapping.name) {
                Some(name) => format!(
                    "the host's address of {name}; take a function's address in device code"
                ),
                None => "a pointer to the host's memory".to_owned(),
            },
            (None, None) => "a pointer to no loaded code".to_owned(),
        };
        let arguments = dispatch.iter().flat_map(|dispatch| &dispatch.arguments);
        let mut holding = arguments
            .flat_map(|argument| argument.pointers.iter().map(move |it| (argument, it)))
            .filter(|(_, pointer)| pointer.value.0 == target && target != 0);
        let holder = holding.next().filter(|_| holding.next().is_none());
        Cause {
            argument: holder.map(|(argument, _)| argument.index),
            pointer: holder.and_then(|(it, pointer)| pointer.member.clone().or(it.name.clone())),
            ..Cause::new(CauseKind::BadCall, format!("called through {what}"))
        }
    }
}

/// The verdict, if the faulting page held the launch's kernel.
pub fn unloaded_kernel(
    snapshot: &Snapshot,
    stacks: &HostStacks,
    packet: &Packet,
    page: u64,
) -> Option<Cause> {
    let code = snapshot.unloaded_code.iter().rfind(|code| {
        page.wrapping_sub(code.load_base) < code.load_size
            && (code.kernels.iter()).any(|kernel| kernel.0 == packet.fields.kernel_object)
    })?;
    let range = Allocation {
        address: code.load_base,
        size: code.load_size,
        freed: Some(code.unloaded.clone()),
        ..Allocation::default()
    };
    let evidence = "in the kernel's own code, whose module was unloaded".to_owned();
    Some(Cause {
        allocation: Some(Buffer {
            kind: "code".to_owned(),
            ..stacks.buffer(&range)
        }),
        ..Cause::new(CauseKind::UseAfterFree, evidence)
    })
}
