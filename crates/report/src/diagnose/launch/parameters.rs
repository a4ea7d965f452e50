//! A kernel's parameters, from its DWARF or else from its signature.

use gimli::{AttributeValue, DebuggingInformationEntry, Reader as _, UnitOffset, UnitRef};

use crate::code::CodeFile;
use crate::elf::Reader;

/// Limits on a type's description, which corrupt DWARF could make endless.
const MAX_DEPTH: u32 = 64;
const MAX_VISITS: u32 = 1 << 16;
/// The same for what a pointer points to, and for what a pointer in that does.
const MAX_VISITS_BEHIND: [u32; 2] = [128, 16];

/// How a member's bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Pointer,
    Signed,
    Unsigned,
    Float,
    /// IEEE binary16.
    Half,
    /// The upper half of a `float`.
    BrainFloat,
    Boolean,
}

impl Encoding {
    /// A value of 1 to 8 bytes, as its type suggests.
    pub fn text(self, value: u64, size: u64) -> String {
        let unused = 64 - 8 * size;
        match (self, size) {
            (Self::Signed, _) => ((value << unused) as i64 >> unused).to_string(),
            (Self::Unsigned, _) => (value << unused >> unused).to_string(),
            (Self::Boolean, _) => (value != 0).to_string(),
            (Self::Float, 4) => format!("{:?}", f32::from_bits(value as u32)),
            (Self::Float, 8) => format!("{:?}", f64::from_bits(value)),
            (Self::Half, _) => format!("{:?}", widened_half(value as u32)),
            (Self::BrainFloat, _) => format!("{:?}", f32::from_bits((value as u32) << 16)),
            (Self::Pointer | Self::Float, _) => format!("{value:#x}"),
        }
    }
}

fn widened_half(bits: u32) -> f32 {
    let shifted = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    match bits >> 10 & 31 {
        31 => f32::from_bits(shifted | f32::INFINITY.to_bits()),
        // The exponents' biases are 127 and 15.
        _ => f32::from_bits(shifted) * 2_f32.powi(112),
    }
}

/// A number or a pointer inside a parameter, or the whole of one.
#[derive(Clone, Debug)]
pub struct Member {
    /// Such as `.tiles[2].data`; empty for the parameter itself.
    pub path: String,
    pub offset: u64,
    pub size: u64,
    pub encoding: Encoding,
    /// What a pointer points to.
    pub element: Option<Element>,
}

/// The type of an array's elements.
#[derive(Clone, Debug)]
pub struct Element {
    pub name: String,
    pub size: u64,
    pub is_const: bool,
    /// As for a parameter.
    pub members: Vec<Member>,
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

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: Option<String>,
    pub type_name: Option<String>,
    pub size: Option<u64>,
    pub members: Vec<Member>,
}

/// The parameters of the function at `entry`.
pub fn from_dwarf(file: &CodeFile, entry: u64) -> Option<Vec<Parameter>> {
    of_function(file, entry, gimli::DW_TAG_formal_parameter)
}

/// The first type among its template arguments, as if that were a parameter's.
pub fn first_template_type(file: &CodeFile, entry: u64) -> Option<Parameter> {
    let types = of_function(file, entry, gimli::DW_TAG_template_type_parameter)?;
    types.into_iter().next()
}

fn of_function(file: &CodeFile, entry: u64, tag: gimli::DwTag) -> Option<Vec<Parameter>> {
    let (lines, address) = (file.elf.addr2line()?, file.unload(entry));
    let unit = lines.find_dwarf_and_unit(address).skip_all_loads()?;
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    let outermost = std::iter::from_fn(|| frames.next().ok().flatten()).last()?;
    let mut types = Types {
        unit,
        visits_left: MAX_VISITS,
        indirections: 0,
    };
    let parameters = types.children(outermost.dw_die_offset?, &[tag]);
    Some(
        parameters
            .into_iter()
            .map(|entry| types.parameter(entry))
            .collect(),
    )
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

type Entry = DebuggingInformationEntry<Reader>;

struct Types<'a> {
    unit: UnitRef<'a, Reader>,
    visits_left: u32,
    /// How many pointers lie between the parameter and this type.
    indirections: u32,
}

fn number(entry: &Entry, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr_value(attribute)?.udata_value()
}

fn encoding_of(entry: &Entry) -> Option<Encoding> {
    let encoding = match entry.attr_value(gimli::DW_AT_encoding) {
        Some(AttributeValue::Encoding(encoding)) => Some(encoding),
        _ => None,
    };
    Some(match (entry.tag(), encoding) {
        (gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type, _) => Encoding::Pointer,
        (_, Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char)) => Encoding::Signed,
        (_, Some(gimli::DW_ATE_float)) => Encoding::Float,
        (_, Some(gimli::DW_ATE_boolean)) => Encoding::Boolean,
        (gimli::DW_TAG_base_type, _) => Encoding::Unsigned,
        _ => return None,
    })
}

impl Types<'_> {
    fn children(&self, parent: UnitOffset, tags: &[gimli::DwTag]) -> Vec<Entry> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(parent))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                found.extend(
                    tags.contains(&child.entry().tag())
                        .then(|| child.entry().clone()),
                );
            }
        }
        found
    }

    fn follow(&self, entry: &Entry, attribute: gimli::DwAt) -> Option<Entry> {
        let AttributeValue::UnitRef(offset) = entry.attr_value(attribute)? else {
            return None;
        };
        self.unit.entry(offset).ok()
    }

    fn name(&self, entry: &Entry) -> Option<String> {
        let name = self
            .unit
            .attr_string(entry.attr_value(gimli::DW_AT_name)?)
            .ok()?;
        Some(name.to_string_lossy().ok()?.into_owned())
    }

    fn parameter(&mut self, entry: Entry) -> Parameter {
        let entry = self
            .follow(&entry, gimli::DW_AT_abstract_origin)
            .unwrap_or(entry);
        let mut parameter = Parameter {
            name: self.name(&entry),
            ..Parameter::default()
        };
        if let Some(of_type) = self.follow(&entry, gimli::DW_AT_type) {
            parameter.type_name = self.type_name(&of_type, 0);
            parameter.size = self.flatten(&of_type, String::new(), 0, 0, &mut parameter.members);
        }
        parameter
    }

    fn type_name(&self, entry: &Entry, depth: u32) -> Option<String> {
        let inner = || match self.follow(entry, gimli::DW_AT_type) {
            Some(inner) if depth < MAX_DEPTH => self.type_name(&inner, depth + 1),
            Some(_) => None,
            None => Some("void".to_owned()),
        };
        let qualified = |qualifier| {
            let inner = inner()?;
            Some(if inner.ends_with('*') {
                format!("{inner} {qualifier}")
            } else {
                format!("{qualifier} {inner}")
            })
        };
        match entry.tag() {
            gimli::DW_TAG_pointer_type => Some(inner()? + "*"),
            gimli::DW_TAG_reference_type => Some(inner()? + "&"),
            gimli::DW_TAG_const_type => qualified("const"),
            gimli::DW_TAG_volatile_type => qualified("volatile"),
            gimli::DW_TAG_restrict_type => inner(),
            _ => self.name(entry),
        }
    }

    /// Lists a type's members, and gives its size.
    fn flatten(
        &mut self,
        entry: &Entry,
        path: String,
        offset: u64,
        depth: u32,
        members: &mut Vec<Member>,
    ) -> Option<u64> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        if depth > MAX_DEPTH {
            return None;
        }
        let (size, inner) = (
            number(entry, gimli::DW_AT_byte_size),
            self.follow(entry, gimli::DW_AT_type),
        );
        let encoding = match (entry.tag(), encoding_of(entry)) {
            (_, Some(encoding)) => encoding,
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type, _) => {
                self.flatten_fields(entry, &path, offset, depth, members);
                return size;
            }
            (gimli::DW_TAG_array_type, _) => {
                return self.flatten_array(entry, &path, offset, depth, members);
            }
            _ => {
                return inner.map_or(size, |inner| {
                    self.flatten(&inner, path, offset, depth + 1, members)
                });
            }
        };
        let size = size.unwrap_or(8);
        let pointee = inner.filter(|_| encoding == Encoding::Pointer);
        members.push(Member {
            path,
            offset,
            size,
            encoding,
            element: pointee.and_then(|pointee| self.element(&pointee)),
        });
        Some(size)
    }

    fn element(&self, entry: &Entry) -> Option<Element> {
        let mut behind = Self {
            unit: self.unit,
            visits_left: *MAX_VISITS_BEHIND.get(self.indirections as usize)?,
            indirections: self.indirections + 1,
        };
        let mut members = Vec::new();
        let size = behind.flatten(entry, String::new(), 0, 0, &mut members);
        let name = self.type_name(entry, 0)?;
        Some(Element {
            is_const: entry.tag() == gimli::DW_TAG_const_type,
            name: name
                .trim_start_matches("const ")
                .trim_start_matches("volatile ")
                .to_owned(),
            size: size.filter(|size| (1..1 << 32).contains(size))?,
            members,
        })
    }

    fn flatten_fields(
        &mut self,
        entry: &Entry,
        path: &str,
        offset: u64,
        depth: u32,
        members: &mut Vec<Member>,
    ) {
        // Static members and bit fields have no byte offset.
        for field in self.children(
            entry.offset(),
            &[gimli::DW_TAG_member, gimli::DW_TAG_inheritance],
        ) {
            let start = number(&field, gimli::DW_AT_data_member_location)
                .filter(|_| !field.has_attr(gimli::DW_AT_bit_size));
            if let Some((start, of_type)) = start.zip(self.follow(&field, gimli::DW_AT_type)) {
                let path = self
                    .name(&field)
                    .map_or_else(|| path.to_owned(), |name| format!("{path}.{name}"));
                self.flatten(
                    &of_type,
                    path,
                    offset.saturating_add(start),
                    depth + 1,
                    members,
                );
            }
        }
    }

    fn flatten_array(
        &mut self,
        entry: &Entry,
        path: &str,
        offset: u64,
        depth: u32,
        members: &mut Vec<Member>,
    ) -> Option<u64> {
        let dimensions = self.children(entry.offset(), &[gimli::DW_TAG_subrange_type]);
        let counts = dimensions
            .iter()
            .map(|range| number(range, gimli::DW_AT_count));
        let counts: Vec<u64> = counts.collect::<Option<_>>()?;
        let count = counts
            .iter()
            .try_fold(1_u64, |all, &count| all.checked_mul(count))?;
        let element = self.follow(entry, gimli::DW_AT_type)?;
        (0..count).try_fold(0_u64, |size, index| {
            let inner_first = counts.iter().rev().scan(index, |rest, count| {
                Some(std::mem::replace(rest, *rest / count) % count)
            });
            let subscripts = inner_first.fold(String::new(), |inner, it| format!("[{it}]{inner}"));
            let path = format!("{path}{subscripts}");
            size.checked_add(self.flatten(
                &element,
                path,
                offset.saturating_add(size),
                depth + 1,
                members,
            )?)
        })
    }
}
