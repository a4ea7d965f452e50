//! The parameters of a Triton kernel, as arguments with names and types.

use super::parameters::Parameter;
use crate::answers::TritonParameter;
use crate::code::ArgumentMetadata;
use crate::layout::{Element, Encoding, Member};

/// Triton appends pointers to scratch memory of its own: as many as this, by its version.
pub const MAX_HIDDEN: usize = 2;

/// The parameters, unless the arguments are laid out otherwise. Triton's own follow them.
pub fn parameters(
    listed: &[TritonParameter],
    layouts: &[&ArgumentMetadata],
) -> Option<Vec<Parameter>> {
    let hidden = layouts.get(listed.len()..)?;
    if hidden.len() > MAX_HIDDEN || !hidden.iter().all(|it| it.is_pointer()) {
        return None;
    }
    let parameter = |(listed, layout): (&TritonParameter, &&ArgumentMetadata)| {
        let typed = match listed.ir_type.as_deref() {
            Some(ir_type) => typed(ir_type, layout)?,
            None => Parameter::default(),
        };
        Some(Parameter {
            name: listed.name.clone(),
            ..typed
        })
    };
    listed.iter().zip(layouts).map(parameter).collect()
}

/// None if the type does not fit the layout.
fn typed(ir_type: &str, layout: &ArgumentMetadata) -> Option<Parameter> {
    let pointee = (ir_type.strip_prefix("!tt.ptr<")).and_then(|it| it.split([',', '>']).next());
    let Some(number) = Number::of(pointee.unwrap_or(ir_type)) else {
        return Some(Parameter::default());
    };
    let (type_name, member) = match pointee {
        Some(_) => (format!("*{}", number.name), number.pointer()),
        None => (number.name.to_owned(), number.member()),
    };
    let fits = layout.is_pointer() == pointee.is_some() && member.size == u64::from(layout.size);
    fits.then(|| Parameter {
        type_name: Some(type_name),
        members: vec![member],
        ..Parameter::default()
    })
}

/// One of Triton's types of number.
struct Number {
    /// As in a kernel's signature.
    name: &'static str,
    size: u64,
    encoding: Encoding,
}

impl Number {
    fn of(ir_type: &str) -> Option<Self> {
        let (name, size, encoding) = match ir_type {
            "i1" => ("i1", 1, Encoding::Boolean),
            "i8" => ("i8", 1, Encoding::Signed),
            "i16" => ("i16", 2, Encoding::Signed),
            "i32" => ("i32", 4, Encoding::Signed),
            "i64" => ("i64", 8, Encoding::Signed),
            "f16" => ("fp16", 2, Encoding::Half),
            "bf16" => ("bf16", 2, Encoding::BrainFloat),
            "f32" => ("fp32", 4, Encoding::Float),
            "f64" => ("fp64", 8, Encoding::Float),
            _ if ir_type.starts_with("f8E") => ("fp8", 1, Encoding::Float),
            _ => return None,
        };
        Some(Self {
            name,
            size,
            encoding,
        })
    }

    fn member(&self) -> Member {
        Member {
            path: String::new(),
            offset: 0,
            size: self.size,
            encoding: self.encoding,
            element: None,
        }
    }

    fn pointer(&self) -> Member {
        // The IR's integers have no sign. How the kernel widens a short one tells which it is.
        let is_plain = self.size == 8 || self.name == "fp32";
        let name = match self.name {
            "fp32" => "float",
            "fp64" => "double",
            "i32" => "int",
            name => name,
        };
        let element = Element {
            name: name.to_owned(),
            size: self.size,
            is_const: false,
            members: is_plain.then(|| self.member()).into_iter().collect(),
        };
        Member {
            size: 8,
            encoding: Encoding::Pointer,
            element: Some(element),
            ..self.member()
        }
    }
}
