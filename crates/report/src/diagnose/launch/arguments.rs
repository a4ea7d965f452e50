//! The values of a launch's arguments.

use rocr_debug_snapshot::bytes::{part, u64_at};

use super::Packet;
use super::parameters::{Encoding, Member};
use super::signature::{Declared, Signature};
use crate::code::{Kernel, LoadedCode};
use crate::diagnose::buffers::{self, Buffers, is_foreign};
use crate::missing::MissingLog;
use crate::model::{Address, Argument, Missing, Pointer, PointerState};
use crate::process_memory::ProcessMemory;

/// HIP allows 4 KiB of arguments.
const MAX_ARGUMENT_BYTES: u32 = 64 << 10;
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
            self.missing.note(Missing::new(
                "arguments",
                "the code object has no metadata for this kernel",
            ));
            return Vec::new();
        };
        if let Some(why) = signature.why_unnamed {
            self.missing.note(Missing::new("argument names", why));
        }
        let declared = signature.arguments.into_iter();
        declared.map(|it| self.argument(it)).collect()
    }

    fn argument(&self, declared: Declared) -> Argument {
        let Declared {
            mut argument,
            members,
            ..
        } = declared;
        let (offset, size) = (argument.offset, argument.size);
        let address = self
            .packet
            .fields
            .kernarg_address
            .wrapping_add(offset.into());
        let in_bounds = offset.saturating_add(size) <= MAX_ARGUMENT_BYTES;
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
        argument.value = value(&members, &bytes);
        let name = argument.name.as_deref().unwrap_or_default();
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
            let live = self.buffers.live(value);
            let allocation = live.or_else(|| {
                self.buffers
                    .freed(value)
                    .filter(|freed| freed.address == value || self.buffers.is_unmapped(value, 0))
            });
            if allocation.is_none()
                && member.is_none_or(|member| member.encoding != Encoding::Pointer)
            {
                return None;
            }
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
            let member = member
                .filter(|member| !member.path.is_empty())
                .map(|member| format!("{name}{}", member.path));
            Some(Pointer {
                offset: offset as u32,
                member,
                value: Address(value),
                state,
                allocation: allocation.map(buffers::summary),
                guilty: false,
            })
        };
        (0..bytes.len()).step_by(8).filter_map(pointer).collect()
    }
}

fn value(members: &[Member], bytes: &[u8]) -> Option<String> {
    match members {
        [] => None,
        [member] if member.path.is_empty() => number(member, bytes),
        _ => {
            let field = |member: &Member| {
                Some(format!(
                    "{} = {}",
                    member.path.trim_start_matches('.'),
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
    let bytes =
        part(bytes, member.offset, member.size).filter(|bytes| (1..=8).contains(&bytes.len()))?;
    let value = bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte));
    Some(member.encoding.text(value, member.size))
}
