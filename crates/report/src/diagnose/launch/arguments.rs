//! A launch's arguments: their layout from the metadata, their meaning from the DWARF.

use rocr_debug_snapshot::bytes::{part, u64_at};

use super::Packet;
use super::parameters::{self, Encoding, Member, Parameter};
use crate::code::{ArgumentMetadata, Kernel, LoadedCode};
use crate::diagnose::buffers::{self, Buffers, is_foreign};
use crate::missing::MissingLog;
use crate::model::{Address, Argument, Missing, Pointer, PointerState};
use crate::process_memory::ProcessMemory;

/// HIP allows 4 KiB of arguments.
const MAX_ARGUMENT_BYTES: u32 = 64 << 10;
const MAX_ARGUMENTS: usize = 1024;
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
        let Some(metadata) = code.kernel_metadata(kernel) else {
            self.missing.note(Missing::new(
                "arguments",
                "the code object has no metadata for this kernel",
            ));
            return Vec::new();
        };
        let explicit = metadata
            .arguments
            .iter()
            .filter(|argument| !argument.value_kind.starts_with("hidden_"));
        let explicit: Vec<_> = explicit.take(MAX_ARGUMENTS).collect();
        // The two lists may differ, as where an empty class is passed. Then position means nothing.
        let fits = |parameters: &Vec<Parameter>| {
            let same_size = |(parameter, argument): (&Parameter, &&ArgumentMetadata)| {
                parameter
                    .size
                    .is_none_or(|size| size == u64::from(argument.size))
            };
            parameters.len() == explicit.len() && parameters.iter().zip(&explicit).all(same_size)
        };
        let described = code
            .code_file(kernel.entry)
            .and_then(|file| parameters::from_dwarf(file, kernel.entry))
            .filter(fits);
        let parameters =
            described.or_else(|| parameters::from_signature(kernel.name.as_ref()?).filter(fits));
        let parameters = parameters
            .into_iter()
            .flatten()
            .chain(std::iter::repeat_with(Parameter::default));

        (0..)
            .zip(explicit)
            .zip(parameters)
            .map(|((index, layout), parameter)| self.argument(index, layout, parameter))
            .collect()
    }

    fn argument(
        &self,
        index: u32,
        layout: &ArgumentMetadata,
        mut parameter: Parameter,
    ) -> Argument {
        let mut argument = Argument {
            index,
            name: parameter.name.or_else(|| layout.name.clone()),
            type_name: parameter.type_name.or_else(|| layout.type_name.clone()),
            offset: layout.offset,
            size: layout.size,
            ..Argument::default()
        };
        let address = self
            .packet
            .fields
            .kernarg_address
            .wrapping_add(layout.offset.into());
        let in_bounds = layout.offset.saturating_add(layout.size) <= MAX_ARGUMENT_BYTES;
        let Some(bytes) = in_bounds
            .then(|| self.memory.read(address, layout.size as usize))
            .flatten()
        else {
            self.missing.note(Missing::new(
                "argument values",
                "the launch's argument memory cannot be read",
            ));
            return argument;
        };
        let whole = |encoding| {
            vec![Member {
                path: String::new(),
                offset: 0,
                size: layout.size.into(),
                encoding,
            }]
        };
        parameter.members = match &parameter.members[..] {
            _ if layout.value_kind == "global_buffer"
                && layout.size == 8
                && parameter.members.len() <= 1 =>
            {
                let path = parameter
                    .members
                    .pop()
                    .map(|member| member.path)
                    .unwrap_or_default();
                vec![Member {
                    path,
                    ..whole(Encoding::Pointer).remove(0)
                }]
            }
            [] if layout.size <= 8 => whole(Encoding::Unsigned),
            [member] if member.path.is_empty() => whole(member.encoding),
            _ => parameter.members,
        };
        argument.value = value(&parameter.members, &bytes);
        argument.pointers = self.pointers(
            argument.name.as_deref().unwrap_or_default(),
            &parameter.members,
            &bytes,
        );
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
    let unused = 64 - 8 * bytes.len();
    Some(match (member.encoding, bytes.len()) {
        (Encoding::Signed, _) => ((value << unused) as i64 >> unused).to_string(),
        (Encoding::Unsigned, _) => value.to_string(),
        (Encoding::Boolean, _) => (value != 0).to_string(),
        (Encoding::Float, 4) => format!("{:?}", f32::from_bits(value as u32)),
        (Encoding::Float, 8) => format!("{:?}", f64::from_bits(value)),
        (Encoding::Pointer | Encoding::Float, _) => format!("{value:#x}"),
    })
}
