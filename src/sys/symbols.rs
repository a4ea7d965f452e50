//! The symbols of a loaded library, read from its file. That needs none of the loader's locks, and
//! finds those that are not exported.

use std::fs::File;
use std::io::Read;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};

use super::loader::Library;
use super::{allocator, maps};

const MAX_FILE_SIZE: u64 = 128 << 20;

/// The loaded address of the one function whose name passes a test.
pub fn function(library: &Library, is_wanted: impl Fn(&[u8]) -> bool) -> Option<usize> {
    // The kernel's name for it leads nowhere once the file has been replaced.
    let mut file = File::open(maps::file_at(library.code().next()?.start as u64)?).ok()?;
    let size = Some(file.metadata().ok()?.len()).filter(|&size| size <= MAX_FILE_SIZE)?;
    let mut bytes = allocator::zeroed(size as usize).ok()?;
    file.read_exact(&mut bytes).ok()?;
    let elf = ElfFile64::<LittleEndian>::parse(&*bytes).ok()?;
    let mut addresses = (elf.dynamic_symbols().chain(elf.symbols()))
        .filter(|it| it.is_definition() && it.kind() == SymbolKind::Text)
        .filter(|it| it.name_bytes().is_ok_and(&is_wanted))
        .map(|it| library.base.wrapping_add(it.address() as usize));
    let address = addresses.next()?;
    addresses.all(|it| it == address).then_some(address)
}
