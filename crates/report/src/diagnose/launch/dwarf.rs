//! A kernel's parameters, from its DWARF.

use std::cell::LazyCell;

use gimli::{AttributeValue, DebuggingInformationEntry, Reader as _, UnitOffset, UnitRef};

use super::host_types::HostUnit;
use super::parameters::Parameter;
use crate::code::LoadedCode;
use crate::elf::Reader;
use crate::layout::{Element, Encoding, Layout, Member};

/// Limits on a type's description, which corrupt DWARF could make endless.
const MAX_DEPTH: u32 = 64;
const MAX_VISITS: u32 = 1 << 16;
/// The same for what a pointer points to, and for what a pointer in that does.
const MAX_VISITS_BEHIND: [u32; 2] = [128, 16];

/// The parameters of the function at `entry`.
pub fn parameters(code: &LoadedCode, entry: u64) -> Option<Vec<Parameter>> {
    of_function(code, entry, gimli::DW_TAG_formal_parameter)
}

/// The first type among its template arguments, as if that were a parameter's.
pub fn first_template_type(code: &LoadedCode, entry: u64) -> Option<Parameter> {
    let types = of_function(code, entry, gimli::DW_TAG_template_type_parameter)?;
    types.into_iter().next()
}

fn of_function(code: &LoadedCode, entry: u64, tag: gimli::DwTag) -> Option<Vec<Parameter>> {
    let file = code.code_file(entry)?;
    let (lines, address) = (file.elf.addr2line()?, file.unload(entry));
    let unit = lines.find_dwarf_and_unit(address).skip_all_loads()?;
    let mut frames = lines.find_frames(address).skip_all_loads().ok()?;
    let outermost = std::iter::from_fn(|| frames.next().ok().flatten()).last()?;
    let host = LazyCell::new(|| HostUnit::of(code.host_file(entry)?, unit));
    let from_host = |declared: UnitOffset| {
        let place = unit.header.offset().0 + declared.0;
        code.host_class(entry, place as u64, || {
            let host = host.as_ref()?;
            layout(host.unit(), host.definition(unit, declared)?)
        })
    };
    let mut types = Types {
        unit,
        elsewhere: &from_host,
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

fn layout(unit: UnitRef<Reader>, class: UnitOffset) -> Option<Layout> {
    let mut types = Types {
        unit,
        elsewhere: &|_| None,
        visits_left: MAX_VISITS,
        indirections: 0,
    };
    let mut members = Vec::new();
    let size = types.flatten(&unit.entry(class).ok()?, String::new(), 0, 0, &mut members)?;
    Some(Layout { size, members })
}

type Entry = DebuggingInformationEntry<Reader>;

struct Types<'a> {
    unit: UnitRef<'a, Reader>,
    /// The layout of a class that this unit only declares.
    elsewhere: &'a dyn Fn(UnitOffset) -> Option<Layout>,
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
            (gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type, _) if size.is_none() => {
                let layout = (self.elsewhere)(entry.offset())?;
                let count = layout.members.len().try_into().ok()?;
                self.visits_left = self.visits_left.checked_sub(count)?;
                members.extend(layout.members.into_iter().map(|member| Member {
                    path: format!("{path}{}", member.path),
                    offset: offset.saturating_add(member.offset),
                    ..member
                }));
                return Some(layout.size);
            }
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
            elsewhere: &|_| None,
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
