//! A code object's file, addressed as it is loaded.

use std::cell::OnceCell;
use std::ops::Range;

use rocr_debug_snapshot::bytes::part;

use super::{KernelDescriptor, KernelMetadata, metadata};
use crate::elf::{ElfFile, Symbol, demangle};
use crate::model::{Address, Frame};
use crate::stacks::short_name;

/// The ELF file of a loaded code object. Every address here is a loaded one.
pub struct CodeFile {
    /// The file, whose addresses are lower by `load_delta`.
    pub elf: ElfFile,
    /// Loaded address minus ELF address, wrapping.
    pub load_delta: u64,
    metadata: OnceCell<Vec<KernelMetadata>>,
    /// Pairs of entry and descriptor, as ELF addresses, by entry.
    entries: OnceCell<Vec<(u64, u64)>>,
}

/// A device function or kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its demangled signature.
    pub name: String,
    /// Its loaded code.
    pub range: Range<u64>,
}

/// The start of the code of one source line.
pub(crate) struct LineRow<'a> {
    pub range: Range<u64>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl CodeFile {
    pub(crate) fn new(elf: ElfFile, load_delta: u64) -> Self {
        Self {
            elf,
            load_delta,
            metadata: OnceCell::new(),
            entries: OnceCell::new(),
        }
    }

    /// The ELF address of a loaded one.
    pub fn unload(&self, address: u64) -> u64 {
        address.wrapping_sub(self.load_delta)
    }

    /// The symbol that covers an address, with its loaded address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        let symbol = self.elf.symbol_at(self.unload(address))?;
        Some(Symbol {
            address: symbol.address.wrapping_add(self.load_delta),
            ..symbol
        })
    }

    /// The variables that the source calls so, namespaces included, with their loaded addresses.
    pub(crate) fn variables_named(&self, name: &str) -> Vec<Symbol> {
        let mut variables = self
            .elf
            .variables_with(name.rsplit(':').next().unwrap_or(name));
        variables.retain(|it| {
            // Clang adds this to a static variable that the host refers to.
            let symbol = it.name.split(".static.").next().unwrap_or_default();
            short_name(&demangle(symbol)) == name
        });
        for variable in &mut variables {
            variable.address = variable.address.wrapping_add(self.load_delta);
        }
        variables
    }

    /// The function that holds a pc.
    pub fn function_at(&self, pc: u64) -> Option<Function> {
        let symbol = self.symbol_at(pc).filter(|symbol| symbol.is_function)?;
        let range = symbol.address..symbol.address.saturating_add(symbol.size);
        Some(Function {
            name: demangle(&symbol.name),
            range,
        })
    }

    /// The line of a pc, then each call that it is inlined through.
    pub fn frames(&self, pc: u64) -> Vec<Frame> {
        let mut frames = self.elf.frames(self.unload(pc));
        frames
            .iter_mut()
            .for_each(|frame| frame.address = Some(Address(pc)));
        frames
    }

    /// The metadata of the kernel with a mangled name.
    pub fn kernel_metadata(&self, symbol: &str) -> Option<&KernelMetadata> {
        let parse = || {
            self.elf
                .elf()
                .map(|elf| metadata::parse(&elf))
                .unwrap_or_default()
        };
        let kernels = self.metadata.get_or_init(parse);
        kernels
            .iter()
            .find(|kernel| kernel.symbol.strip_suffix(".kd") == Some(symbol))
    }

    /// The descriptor of the kernel that starts at `entry`.
    pub(crate) fn descriptor_of_entry(&self, entry: u64) -> Option<u64> {
        let entries = self.entries();
        let index = entries
            .binary_search_by_key(&self.unload(entry), |pair| pair.0)
            .ok()?;
        Some(entries[index].1.wrapping_add(self.load_delta))
    }

    /// The descriptor of some kernel.
    pub(crate) fn any_descriptor(&self) -> Option<u64> {
        let mut descriptors = self
            .entries()
            .iter()
            .map(|pair| pair.1.wrapping_add(self.load_delta));
        descriptors.find(|&address| {
            self.symbol_at(address)
                .is_some_and(|symbol| symbol.name.ends_with(".kd"))
        })
    }

    /// The rows of the line table that overlap a range.
    pub(crate) fn line_rows(&self, range: Range<u64>) -> Vec<LineRow<'_>> {
        let (start, end) = (self.unload(range.start), self.unload(range.end));
        let rows = self
            .elf
            .addr2line()
            .and_then(|lines| lines.find_location_range(start, end).ok());
        rows.into_iter()
            .flatten()
            .map(|(address, size, location)| {
                let start = address.wrapping_add(self.load_delta);
                LineRow {
                    range: start..start.saturating_add(size),
                    file: location.file,
                    line: location.line,
                }
            })
            .collect()
    }

    fn entries(&self) -> &[(u64, u64)] {
        use object::{Object, ObjectSection};
        self.entries.get_or_init(|| {
            let elf = self.elf.elf();
            let rodata = elf.as_ref().and_then(|elf| elf.section_by_name(".rodata"));
            let Some((base, Ok(data))) = rodata.map(|section| (section.address(), section.data()))
            else {
                return Vec::new();
            };
            let size = KernelDescriptor::SIZE as u64;
            let entry_of = |address: u64| {
                let descriptor =
                    KernelDescriptor::parse(part(data, address.checked_sub(base)?, size)?)?;
                Some((address.wrapping_add(descriptor.entry_offset), address))
            };
            let mut entries: Vec<_> = self
                .elf
                .symbols_of_size(size)
                .filter_map(entry_of)
                .collect();
            entries.sort_unstable();
            entries
        })
    }
}
