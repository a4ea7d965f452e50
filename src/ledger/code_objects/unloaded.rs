//! The code objects that were unloaded last. Their kernels' names are read only for a report.

use std::collections::VecDeque;
use std::sync::Arc;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_DYNSYM, SectionHeader64, Sym64};
use object::pod::{from_bytes, slice_from_all_bytes};
use object::read::StringTable;
use object::read::elf::Sym;
use rocr_debug_snapshot::{HostEvent, UnloadedCode};

use super::{Entry, Storage};
use crate::sys::allocator;

const REMEMBERED: usize = 32;
/// How many bytes of our copies of their files are kept, and of any one table are read.
const MAX_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Unloaded {
    code: UnloadedCode,
    /// Dropped if its copy of the file is too much to keep.
    entry: Option<Arc<Entry>>,
}

pub fn remember(latest: &mut VecDeque<Unloaded>, entry: Arc<Entry>, unloaded: HostEvent) {
    if latest.len() == REMEMBERED {
        latest.pop_front();
    }
    latest.push_back(Unloaded {
        code: UnloadedCode {
            load_base: entry.object.load_base,
            load_size: entry.object.load_size,
            kernels: Vec::new(),
            unloaded,
        },
        entry: Some(entry),
    });
    let mut room = MAX_BYTES;
    for Unloaded { entry, .. } in latest.iter_mut().rev() {
        let size = entry.as_ref().map_or(0, |entry| entry.storage.copied());
        match room.checked_sub(size) {
            Some(left) => room = left,
            None => *entry = None,
        }
    }
}

impl Unloaded {
    /// With its kernels, if its file can still be had.
    pub fn describe(self) -> UnloadedCode {
        let kernels = self.entry.as_deref().and_then(kernels);
        UnloadedCode {
            kernels: kernels.unwrap_or_default(),
            ..self.code
        }
    }
}

/// Reads the dynamic symbols alone: the file may be hundreds of megabytes.
fn kernels(entry: &Entry) -> Option<Vec<(u64, String)>> {
    let read = |offset, size| part(&entry.storage, offset, size);
    let header = read(0, size_of::<FileHeader64<LE>>() as u64)?;
    let (header, _) = from_bytes::<FileHeader64<LE>>(&header).ok()?;
    let size = usize::from(header.e_shnum.get(LE)) * size_of::<SectionHeader64<LE>>();
    let sections = read(header.e_shoff.get(LE), size as u64)?;
    let sections = slice_from_all_bytes::<SectionHeader64<LE>>(&sections).ok()?;

    let contents = |it: &SectionHeader64<LE>| read(it.sh_offset.get(LE), it.sh_size.get(LE));
    let table = sections
        .iter()
        .find(|it| it.sh_type.get(LE) == SHT_DYNSYM)?;
    let symbols = contents(table)?;
    let names = contents(sections.get(table.sh_link.get(LE) as usize)?)?;
    let names: StringTable = StringTable::new(&names);

    let kernel = |symbol: &Sym64<LE>| {
        let name = symbol.name(LE, names).ok()?.strip_suffix(b".kd")?;
        let address = symbol.st_value(LE).wrapping_add(entry.object.load_delta);
        let name = String::from_utf8(allocator::copy(name).ok()?).ok()?;
        Some((address, name))
    };
    let symbols = slice_from_all_bytes::<Sym64<LE>>(&symbols).ok()?;
    allocator::collect(symbols.iter().filter_map(kernel)).ok()
}

fn part(storage: &Storage, offset: u64, size: u64) -> Option<Vec<u8>> {
    if size > MAX_BYTES as u64 || offset.checked_add(size)? > storage.size as u64 {
        return None;
    }
    let mut bytes = allocator::zeroed(size as usize).ok()?;
    storage.read(offset as usize, &mut bytes).ok()?;
    Some(bytes)
}
