//! The values of a launch's arguments.

use std::collections::BTreeSet;

use rocr_debug_snapshot::bytes::{part, u64_at};

use super::signature::{Declared, Signature};
use super::{Packet, kokkos};
use crate::code::{Kernel, LoadedCode};
use crate::diagnose::buffers::{self, Buffers, is_foreign};
use crate::layout::{Encoding, Member};
use crate::missing::MissingLog;
use crate::model::{Address, Argument, Missing, Pointer, PointerState};
use crate::process_memory::ProcessMemory;

const MAX_MEMBERS_SHOWN: usize = 8;

/// Reads the arguments of one packet.
pub struct Decoder<'d> {
    pub packet: &'d Packet<'d>,
    pub buffers: &'d Buffers<'d>,
    pub memory: &'d ProcessMemory<'d>,
    pub missing: &'d MissingLog,
}

impl Decoder<'_> {
    pub fn decode(&self, code: &LoadedCode, kernel: &Kernel) -> Vec<Argument> {
        let Some(signature) = Signature::of(code, kernel) else {
            self.missing.note(match kokkos::reads_constant_memory(kernel) {
                true => Missing::new(
                    "arguments",
                    "Kokkos has put the functor in constant memory, and only debug info gives its layout",
                ),
                false => Missing::new(
                    "arguments",
                    "the code object has no metadata for this kernel",
                ),
            });
            return Vec::new();
        };
        let start = signature.start(&self.packet.fields);
        if let Some(why) = signature.why_unnamed {
            self.missing.note(Missing::new("argument names", why));
        }
        let declared = signature.arguments.into_iter();
        let mut arguments: Vec<_> = declared.map(|it| self.argument(it, start)).collect();
        for _ in 0..signature.may_be_hidden {
            arguments.pop_if(|it| matches!(&it.pointers[..], [one] if one.value.0 == 0));
        }
        arguments
    }

    fn argument(&self, declared: Declared, start: u64) -> Argument {
        let Declared {
            mut argument,
            mut members,
            is_opaque,
            ..
        } = declared;
        let (offset, size) = (argument.offset, argument.size);
        let address = start.wrapping_add(offset.into());
        let in_bounds = offset.saturating_add(size) <= Kernel::MAX_ARGUMENT_BYTES;
        let Some(bytes) = in_bounds
            .then(|| self.memory.read(address, size as usize))
            .flatten()
        else {
            self.missing.note(Missing::new(
                "argument values",
                "the launch's argument memory cannot be read",
            ));
            return argument;
        };
        let name = argument.name.as_deref().unwrap_or_default();
        members.retain(|member| !kokkos::is_for_host(name, &member.path));
        argument.value = match &members[..] {
            [whole] if is_opaque => bits(whole, &bytes).map(|bits| format!("{bits:#x}")),
            _ => value(name, &members, &bytes),
        };
        argument.pointers = self.pointers(name, &members, &bytes);
        argument
    }

    /// The members declared as pointers, and any other aligned word that points into a buffer.
    fn pointers(&self, name: &str, members: &[Member], bytes: &[u8]) -> Vec<Pointer> {
        let pointer = |offset: usize| {
            let value = u64_at(bytes, offset)?;
            let member = members
                .iter()
                .find(|member| member.offset == offset as u64 && member.size == 8);
            let is_declared = member.is_some_and(|member| member.encoding == Encoding::Pointer);
            let pointer = Pointer {
                member: (member.filter(|member| !member.path.is_empty()))
                    .map(|member| kokkos::member_name(name, &member.path)),
                ..self.pointer(offset as u32, value, is_declared)
            };
            (is_declared || pointer.allocation.is_some()).then_some(pointer)
        };
        let declared = members.iter().filter(|it| it.encoding == Encoding::Pointer);
        let packed = declared.filter_map(|it| usize::try_from(it.offset).ok());
        let offsets: BTreeSet<_> = (0..bytes.len()).step_by(8).chain(packed).collect();
        offsets.into_iter().filter_map(pointer).collect()
    }

    /// `is_sure` if it is known to be a pointer. A structure's padding may hold any old one.
    fn pointer(&self, offset: u32, value: u64, is_sure: bool) -> Pointer {
        let is_stale = is_sure && self.buffers.cached(value).is_some();
        let live = self.buffers.live(value).filter(|_| !is_stale);
        let allocation = live.or_else(|| {
            self.buffers
                .freed(value)
                .filter(|freed| freed.address == value || self.buffers.is_unmapped(value, 0))
        });
        let gpu = self.packet.queue.gpu;
        let state = match live {
            Some(live) if gpu.is_some_and(|gpu| is_foreign(live, gpu as usize)) => {
                PointerState::OtherGpu
            }
            Some(_) => PointerState::Live,
            None if value == 0 => PointerState::Null,
            None if allocation.is_some() => PointerState::Freed,
            None if self.buffers.is_code(value) => PointerState::DeviceVariable,
            None => PointerState::Unknown,
        };
        Pointer {
            offset,
            member: None,
            value: Address(value),
            state,
            allocation: allocation.map(buffers::summary),
            guilty: false,
        }
    }

    /// Marks the word at an offset among the arguments as the pointer that the fault came from.
    /// With no debug info, only that shows a null or a wild word of a structure to be a pointer.
    pub fn mark_guilty(
        &self,
        code: &LoadedCode,
        arguments: &mut [Argument],
        offset: u64,
    ) -> Option<()> {
        let within = |it: &Argument| offset.wrapping_sub(it.offset.into());
        let argument = (arguments.iter_mut()).find(|it| within(it) < it.size.into())?;
        let within = within(argument) as u32;
        let place = argument.pointers.partition_point(|it| it.offset < within);
        if (argument.pointers.get(place)).is_none_or(|it| it.offset != within) {
            let fields = &self.packet.fields;
            let signature = Signature::of(code, &*code.kernel(fields.kernel_object)?)?;
            signature.field(offset).filter(|it| it.declared.is_none())?;
            let value = (self.memory).read_u64(signature.start(fields).wrapping_add(offset))?;
            argument
                .pointers
                .insert(place, self.pointer(within, value, true));
        }
        argument.pointers[place].guilty = true;
        Some(())
    }
}

fn value(argument: &str, members: &[Member], bytes: &[u8]) -> Option<String> {
    match members {
        [] => None,
        [member] if member.path.is_empty() => number(member, bytes),
        _ => {
            let field = |member: &Member| {
                let name = kokkos::member_name(argument, &member.path);
                let name = name
                    .strip_prefix(argument)
                    .filter(|it| it.starts_with(['.', '[']))
                    .unwrap_or(&name);
                Some(format!(
                    "{} = {}",
                    name.trim_start_matches('.'),
                    number(member, bytes)?
                ))
            };
            let mut fields: Vec<_> = members
                .iter()
                .take(MAX_MEMBERS_SHOWN)
                .filter_map(field)
                .collect();
            fields.extend((members.len() > MAX_MEMBERS_SHOWN).then(|| "...".to_owned()));
            Some(format!("{{{}}}", fields.join(", ")))
        }
    }
}

fn number(member: &Member, bytes: &[u8]) -> Option<String> {
    Some(member.encoding.text(bits(member, bytes)?, member.size))
}

fn bits(member: &Member, bytes: &[u8]) -> Option<u64> {
    let bytes =
        part(bytes, member.offset, member.size).filter(|bytes| (1..=8).contains(&bytes.len()))?;
    let high_first = bytes.iter().rev();
    Some(high_first.fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
