//! A kernel's parameters, and what its signature tells of them.

use crate::layout::{Element, Encoding, Member};

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: Option<String>,
    pub type_name: Option<String>,
    pub size: Option<u64>,
    pub members: Vec<Member>,
}

/// The parameter types in a demangled signature.
pub fn from_signature(signature: &str) -> Option<Vec<Parameter>> {
    let list = signature.strip_suffix(')')?;
    let (mut depth, mut end, mut names) = (0_u32, list.len(), Vec::new());
    for (at, character) in list.char_indices().rev() {
        match character {
            '(' | ',' if depth == 0 => {
                names.push(list[at + 1..end].trim());
                end = at;
                if character == '(' {
                    break;
                }
            }
            ')' | '>' | ']' | '}' => depth += 1,
            '(' | '<' | '[' | '{' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    let parameter = |name: &str| {
        let members = Element::named(name).map(|own| own.members);
        Parameter {
            type_name: Some(name.to_owned()),
            members: members.unwrap_or_default(),
            ..Parameter::default()
        }
    };
    Some(
        names
            .into_iter()
            .rev()
            .filter(|name| !name.is_empty())
            .map(parameter)
            .collect(),
    )
}

impl Element {
    /// One of the language's own types, as a demangler writes it.
    fn named(name: &str) -> Option<Self> {
        let is_const = name.ends_with(" const");
        let name = name
            .trim_end_matches(" const")
            .trim_end_matches(" volatile");
        let (size, encoding) = match name.trim_start_matches("unsigned ") {
            _ if name.ends_with('*') => (8, Encoding::Pointer),
            "bool" => (1, Encoding::Boolean),
            "char" | "signed char" => (1, Encoding::Signed),
            "short" => (2, Encoding::Signed),
            "int" => (4, Encoding::Signed),
            "long" | "long long" => (8, Encoding::Signed),
            "float" => (4, Encoding::Float),
            "double" => (8, Encoding::Float),
            _ => return None,
        };
        let encoding = match encoding {
            Encoding::Signed if name.starts_with("unsigned ") => Encoding::Unsigned,
            other => other,
        };
        let whole = Member {
            path: String::new(),
            offset: 0,
            size,
            encoding,
            element: name.strip_suffix('*').and_then(Self::named),
        };
        Some(Self {
            name: name.to_owned(),
            size,
            is_const,
            members: vec![whole],
        })
    }
}
