//! A kernel's arguments: their layout from the metadata, their meaning from the DWARF.

use rocr_debug_snapshot::packet::DispatchPacket;

use super::parameters::{self, Parameter};
use super::{dwarf, kokkos, triton};
use crate::code::{ArgumentMetadata, Kernel, LoadedCode};
use crate::layout::{Element, Encoding, Member};
use crate::model::Argument;

const MAX_ARGUMENTS: usize = 1024;

/// The explicit arguments of a kernel.
#[derive(Default)]
pub struct Signature {
    pub(super) arguments: Vec<Declared>,
    /// The variable that holds them, if the launch's own memory does not.
    variable: Option<u64>,
    /// Why a Triton kernel's arguments lack names.
    pub(super) why_unnamed: Option<String>,
    /// How many null pointers at the end may be Triton's own.
    pub(super) may_be_hidden: usize,
}

/// An argument without its value.
pub(super) struct Declared {
    pub argument: Argument,
    pub members: Vec<Member>,
    is_typed: bool,
    /// Whether it is of a class whose members are not known, so that its bits may mean anything.
    pub is_opaque: bool,
}

/// An argument, or a member of one.
#[derive(Clone, Debug)]
pub struct Field {
    /// The argument's position.
    pub index: u32,
    /// `in`, `q.scales`, `argument 2` or `byte 16 of argument 2`.
    pub name: String,
    /// Its offset among all the arguments.
    pub offset: u64,
    /// Its size and how it is read, unless it lies in a structure that is not described.
    pub declared: Option<(u64, Encoding)>,
    /// False if nothing is known of its type, and it merely passes for unsigned.
    pub is_typed: bool,
    /// Whether the source or the kernel's name gives the argument's type.
    pub has_type_name: bool,
    /// Whether it is a C++ reference, as for a variable that OpenMP maps.
    pub is_reference: bool,
    pub element: Option<Element>,
}

impl Signature {
    /// None if the code object does not say how they are laid out.
    pub fn of(code: &LoadedCode, kernel: &Kernel) -> Option<Self> {
        let explicit = (code.kernel_metadata(kernel)?.arguments.iter())
            .filter(|argument| !argument.value_kind.starts_with("hidden_"));
        let explicit: Vec<_> = explicit.take(MAX_ARGUMENTS).collect();
        if explicit.is_empty() && kokkos::reads_constant_memory(kernel) {
            return Self::of_kokkos(code, kernel);
        }
        let triton = code.triton_parameters(kernel).map(|listed| {
            let misfit = || "the IR in Triton's cache does not fit the kernel".to_owned();
            triton::parameters(&listed?, &explicit).ok_or_else(misfit)
        });
        let may_be_hidden = match triton {
            Some(Err(_)) => triton::MAX_HIDDEN,
            _ => 0,
        };
        let (parameters, why_unnamed) = match triton {
            Some(Ok(parameters)) => {
                let is_unsure = parameters.iter().any(|it| it.name.is_none());
                let why = "Triton's cache has none, or several for the same code";
                (parameters, is_unsure.then(|| why.to_owned()))
            }
            Some(Err(why)) => (described(code, kernel, &explicit), Some(why)),
            None => (described(code, kernel, &explicit), None),
        };
        let arguments = (0..)
            .zip(explicit)
            .zip(parameters)
            .map(|((index, layout), parameter)| declare(index, layout, parameter))
            .collect();
        Some(Self {
            arguments,
            variable: None,
            why_unnamed,
            may_be_hidden,
        })
    }

    fn of_kokkos(code: &LoadedCode, kernel: &Kernel) -> Option<Self> {
        let (address, driver) = kokkos::driver(code, kernel)?;
        let layout = ArgumentMetadata {
            size: driver.size?.try_into().ok()?,
            ..ArgumentMetadata::default()
        };
        Some(Self {
            arguments: vec![declare(0, &layout, driver)],
            variable: Some(address),
            ..Self::default()
        })
    }

    /// The address of a launch's arguments.
    pub fn start(&self, packet: &DispatchPacket) -> u64 {
        self.variable.unwrap_or(packet.kernarg_address)
    }

    /// What holds the byte at an offset among the arguments.
    pub fn field(&self, offset: u64) -> Option<Field> {
        let Declared {
            argument,
            members,
            is_typed,
            ..
        } = self
            .arguments
            .iter()
            .find(|it| offset.wrapping_sub(it.argument.offset.into()) < it.argument.size.into())?;
        let (start, index) = (u64::from(argument.offset), argument.index);
        let within = offset - start;
        let member = (members.iter()).find(|it| within.wrapping_sub(it.offset) < it.size);
        let whole = (argument.name.clone()).unwrap_or_else(|| format!("argument {index}"));
        let name = match (member, &argument.name) {
            (Some(member), _)
                if member.size == u64::from(argument.size) && member.path.is_empty() =>
            {
                whole
            }
            (Some(member), Some(name)) if !member.path.is_empty() => {
                kokkos::member_name(name, &member.path)
            }
            _ => format!("byte {} of {whole}", member.map_or(within, |it| it.offset)),
        };
        Some(Field {
            index,
            name,
            offset: start + member.map_or(within, |member| member.offset),
            declared: member.map(|member| (member.size, member.encoding)),
            is_typed: *is_typed,
            has_type_name: argument.type_name.is_some(),
            is_reference: (argument.type_name.as_ref()).is_some_and(|it| it.ends_with('&')),
            element: member.and_then(|member| member.element.clone()),
        })
    }
}

/// A parameter for each argument: from the DWARF, from the kernel's name, or else blank.
fn described(code: &LoadedCode, kernel: &Kernel, layouts: &[&ArgumentMetadata]) -> Vec<Parameter> {
    // The two lists may differ, as where an empty class is passed. Then position means nothing.
    let fits = |parameters: &Vec<Parameter>| {
        let same_size = |(parameter, layout): (&Parameter, &&ArgumentMetadata)| {
            (parameter.size).is_none_or(|size| size == u64::from(layout.size))
        };
        parameters.len() == layouts.len() && parameters.iter().zip(layouts).all(same_size)
    };
    dwarf::parameters(code, kernel.entry)
        .filter(fits)
        .or_else(|| parameters::from_signature(kernel.name.as_ref()?).filter(fits))
        .unwrap_or_else(|| vec![Parameter::default(); layouts.len()])
}

fn declare(index: u32, layout: &ArgumentMetadata, mut parameter: Parameter) -> Declared {
    let whole = |member: Member| Member {
        offset: 0,
        size: layout.size.into(),
        ..member
    };
    let unnamed = Member {
        path: String::new(),
        offset: 0,
        size: 0,
        encoding: Encoding::Unsigned,
        element: None,
    };
    let is_pointer = layout.is_pointer();
    let is_typed = is_pointer || !parameter.members.is_empty();
    let is_opaque = !is_typed && parameter.type_name.is_some();
    let members = match &parameter.members[..] {
        [] | [_] if is_pointer => vec![Member {
            encoding: Encoding::Pointer,
            ..whole(parameter.members.pop().unwrap_or(unnamed))
        }],
        // The one byte of an empty class holds anything.
        [] if parameter.size == Some(1) => Vec::new(),
        [] if layout.size <= 8 => vec![whole(unnamed)],
        [member] if member.path.is_empty() => vec![whole(member.clone())],
        _ => parameter.members,
    };
    let argument = Argument {
        index,
        name: parameter.name.or_else(|| layout.name.clone()),
        type_name: parameter.type_name.or_else(|| layout.type_name.clone()),
        offset: layout.offset,
        size: layout.size,
        ..Argument::default()
    };
    Declared {
        argument,
        members,
        is_typed,
        is_opaque,
    }
}
