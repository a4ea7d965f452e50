//! The classes that a code object's DWARF only declares.
//!
//! Clang describes a class where it emits its constructor. For a functor, a view or an iterator
//! that is on the host, in the other half of the same compilation.

use std::collections::HashMap;

use gimli::{Reader as _, Unit, UnitOffset, UnitRef};

use crate::elf::{ElfFile, Reader};

const MAX_ENTRIES: usize = 10_000_000;

/// The host's half of a compilation.
pub struct HostUnit<'f> {
    dwarf: &'f gimli::Dwarf<Reader>,
    unit: Unit<Reader>,
    /// By qualified name. The instances of a template on lambdas of one line share theirs.
    classes: HashMap<String, Vec<UnitOffset>>,
}

impl<'f> HostUnit<'f> {
    /// The only unit of a host file that has the source of `device`.
    pub fn of(host: &'f ElfFile, device: UnitRef<Reader>) -> Option<Self> {
        let dwarf = host.dwarf()?;
        let source = |unit: &Unit<Reader>| {
            [&unit.name, &unit.comp_dir].map(|it| it.as_deref().map(<[u8]>::to_vec))
        };
        let mut headers = dwarf.units();
        let mut units = std::iter::from_fn(|| headers.next().ok().flatten())
            .filter_map(|header| dwarf.unit(header).ok())
            .filter(|unit| source(unit) == source(&device));
        let unit = units.next().filter(|_| units.next().is_none())?;
        let mut classes = HashMap::<_, Vec<_>>::new();
        each_class(unit.unit_ref(dwarf), |name, offset, is_defined| {
            if is_defined {
                classes.entry(name).or_default().push(offset);
            }
        })?;
        Some(Self {
            dwarf,
            unit,
            classes,
        })
    }

    pub fn unit(&self) -> UnitRef<'_, Reader> {
        self.unit.unit_ref(self.dwarf)
    }

    /// The definition of a class that the device's half declares.
    pub fn definition(&self, device: UnitRef<Reader>, declared: UnitOffset) -> Option<UnitOffset> {
        let mut own_name = None;
        each_class(device, |name, offset, _| {
            if offset == declared {
                own_name = Some(name);
            }
        })?;
        let mut namesakes = self.classes.get(&own_name?)?.clone();
        if namesakes.len() > 1 {
            let own = methods(device, declared);
            namesakes.retain(|&it| methods(self.unit(), it).iter().any(|it| own.contains(it)));
        }
        (namesakes.len() == 1).then(|| namesakes[0])
    }
}

/// Gives `visit` each class's qualified name and place, and whether it is defined there.
fn each_class(
    unit: UnitRef<Reader>,
    mut visit: impl FnMut(String, UnitOffset, bool),
) -> Option<()> {
    let (mut entries, mut scopes) = (unit.entries(), Vec::<(isize, String)>::new());
    for _ in 0..MAX_ENTRIES {
        let Some(entry) = entries.next_dfs().ok()? else {
            return Some(());
        };
        let is_class = matches!(
            entry.tag(),
            gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type
        );
        scopes.truncate(scopes.partition_point(|scope| scope.0 < entry.depth()));
        if entry.tag() == gimli::DW_TAG_subprogram {
            // A function's own class is not its namesake outside.
            scopes.push((entry.depth(), "()".into()));
        } else if is_class || entry.tag() == gimli::DW_TAG_namespace {
            let name = text(unit, entry.attr_value(gimli::DW_AT_name)).unwrap_or_default();
            let outer = scopes.last().map_or("", |scope| &scope.1);
            let qualified = format!("{outer}::{name}");
            if is_class && !name.is_empty() {
                let is_defined = !entry.has_attr(gimli::DW_AT_declaration);
                visit(qualified.clone(), entry.offset(), is_defined);
            }
            scopes.push((entry.depth(), qualified));
        }
    }
    None
}

/// The mangled names of a class's methods.
fn methods(unit: UnitRef<Reader>, class: UnitOffset) -> Vec<String> {
    let mut names = Vec::new();
    if let Ok(mut tree) = unit.entries_tree(Some(class))
        && let Ok(root) = tree.root()
    {
        let mut children = root.children();
        while let Ok(Some(child)) = children.next() {
            names.extend(text(
                unit,
                child.entry().attr_value(gimli::DW_AT_linkage_name),
            ));
        }
    }
    names
}

fn text(unit: UnitRef<Reader>, value: Option<gimli::AttributeValue<Reader>>) -> Option<String> {
    let string = unit.attr_string(value?).ok()?;
    Some(string.to_string_lossy().ok()?.into_owned())
}
