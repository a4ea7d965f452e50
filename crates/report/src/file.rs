//! Reads files that the user may rebuild, truncate or replace at any moment.
//!
//! A mapping of such a file changes under its reader, or ends it with SIGBUS. So files are copied,
//! unless they are too large for that.
#![allow(unsafe_code)]

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::MmapOptions;
use object::elf::{SHF_ALLOC, SHT_PROGBITS};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};
use rocr_debug_snapshot::HostModule;
use rocr_debug_snapshot::target::SharedBytes;

use crate::bytes::Bytes;

/// Copying more would cost a report seconds, and the machine its memory.
const MAX_COPY: u64 = 256 << 20;

/// A whole regular file.
///
/// # Errors
/// It cannot be read, changed meanwhile, or is a directory, a pipe or a device.
pub fn read(path: &Path) -> io::Result<Bytes> {
    read_part(path, 0, None)
}

/// `size` bytes of a regular file from `offset` on, or all the rest.
///
/// # Errors
/// As for [`read`], or the file is not that long.
pub fn read_part(path: &Path, offset: u64, size: Option<u64>) -> io::Result<Bytes> {
    let (file, metadata) = open(path)?;
    let end = size.map_or(Some(metadata.len()), |size| offset.checked_add(size));
    let end = end.filter(|end| (offset..=metadata.len()).contains(end));
    let end = end.ok_or_else(|| io::Error::other("its file has changed"))?;
    load(&file, &metadata, offset..end, &[])
}

/// What naming the addresses of a host program or library needs. Its code and data, which in a
/// GPU library come to gigabytes, read as zeros.
pub(crate) fn read_symbols(path: &Path) -> io::Result<Bytes> {
    let (file, metadata) = open(path)?;
    let unneeded = unneeded_sections(&file).map_err(io::Error::other)?;
    load(&file, &metadata, 0..metadata.len(), &unneeded)
}

fn open(path: &Path) -> io::Result<(File, Metadata)> {
    // Opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    Ok((file, metadata))
}

/// As ranges of the file, by their start.
fn unneeded_sections(file: &File) -> object::Result<Vec<Range<u64>>> {
    let data = &ReadCache::new(file);
    let sections = object::elf::FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
    let mut ranges = Vec::new();
    for section in sections.iter() {
        let is_loaded =
            section.sh_type(LE) == SHT_PROGBITS && section.sh_flags(LE).contains(SHF_ALLOC);
        let locates_variables = sections
            .section_name(LE, section)?
            .starts_with(b".debug_loc");
        if let Some((start, size)) = section
            .file_range(LE)
            .filter(|_| is_loaded || locates_variables)
        {
            ranges.push(start..start.saturating_add(size));
        }
    }
    ranges.sort_by_key(|range| range.start);
    Ok(ranges)
}

/// A range of a file that was as `before` says. The `holes` need not be read.
fn load(
    file: &File,
    before: &Metadata,
    range: Range<u64>,
    holes: &[Range<u64>],
) -> io::Result<Bytes> {
    let (mut wanted, mut next) = (Vec::new(), range.start);
    for hole in holes.iter().chain([&(range.end..range.end)]) {
        wanted.extend(Some(next..hole.start.min(range.end)).filter(|part| !part.is_empty()));
        next = next.max(hole.end);
    }
    let mut options = MmapOptions::new();
    options
        .len((range.end - range.start) as usize)
        .no_reserve_swap();
    if wanted.iter().map(|part| part.end - part.start).sum::<u64>() > MAX_COPY {
        // The agent rewrites an earlier run's core in place, but only if it can lock it.
        let _ = file.try_lock_shared();
        // SAFETY: the mapping is private and read-only, lies within the file, and keeps the lock.
        // Linkers write a new inode. Whoever else rewrites so large a file in place can end this
        // process, which is never the user's: see docs/core-files.md.
        let mapping = unsafe { options.offset(range.start).map(file)? };
        return Ok(Bytes::from(Arc::new(mapping) as SharedBytes));
    }
    // The pages of a hole are never touched, and so take no memory.
    let mut copy = options.map_anon()?;
    for part in wanted {
        let within = (part.start - range.start) as usize..(part.end - range.start) as usize;
        file.read_exact_at(&mut copy[within], part.start)?;
    }
    if HostModule::stamp(&file.metadata()?) != HostModule::stamp(before) {
        return Err(io::Error::other("it changed while it was being read"));
    }
    Ok(Bytes::from(Arc::new(copy) as SharedBytes))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use object::read::elf::ElfFile64;
    use object::{Object, ObjectSection};
    use tempfile::NamedTempFile;

    use super::*;

    #[test]
    fn what_was_read_outlasts_the_truncation_of_its_file() {
        let (file, contents) = (NamedTempFile::new().unwrap(), b"0123456789".repeat(2000));
        fs::write(&file, &contents).unwrap();
        let whole = read(file.path()).unwrap();
        let part = read_part(file.path(), 10_003, Some(4)).unwrap();
        fs::write(&file, "").unwrap();
        assert_eq!((&*whole, &*part), (&*contents, &b"3456"[..]));
        assert!(read_part(file.path(), 10_003, Some(4)).is_err());
        assert!(read(file.path()).unwrap().is_empty());
    }

    #[test]
    fn a_file_that_changes_while_it_is_read_is_refused() {
        let named = NamedTempFile::new().unwrap();
        for later in ["", "longer than before"] {
            fs::write(&named, "before").unwrap();
            let (file, before) = open(named.path()).unwrap();
            fs::write(&named, later).unwrap();
            assert!(load(&file, &before, 0..6, &[]).is_err(), "{later:?}");
        }
    }

    #[test]
    fn a_file_too_large_to_copy_is_still_read() {
        let file = NamedTempFile::new().unwrap();
        file.as_file().write_all_at(b"end", 2 * MAX_COPY).unwrap();
        let rest = read_part(file.path(), 5, None).unwrap();
        assert_eq!(rest.len() as u64, 2 * MAX_COPY - 2);
        assert!(rest.ends_with(b"end"));
    }

    #[test]
    fn a_programs_symbols_are_read_without_its_code() {
        let path = std::env::current_exe().unwrap();
        let (whole, symbols) = (read(&path).unwrap(), read_symbols(&path).unwrap());
        let section = |file: &Bytes, name| {
            let elf = ElfFile64::<LE>::parse(&**file).unwrap();
            elf.section_by_name(name).unwrap().data().unwrap().to_vec()
        };
        for name in [".symtab", ".strtab", ".dynsym"] {
            assert!(section(&symbols, name) == section(&whole, name), "{name}");
        }
        assert!(section(&symbols, ".text").iter().all(|&byte| byte == 0));
    }
}
