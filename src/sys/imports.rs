//! Redirecting another library's calls, by rewriting its GOT entries or its virtual tables.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

use libc::{Elf64_Rela, Elf64_Sym};
use object::elf;

use super::loader::Library;

const PAGE: usize = 4096;

/// Makes the library that holds the address `inside` call `replacement` for `symbol`, and says
/// whether it imports that symbol.
///
/// # Safety
/// The library stays loaded during the call, and `replacement` has the symbol's signature and is
/// never unloaded.
pub unsafe fn redirect(inside: usize, symbol: &CStr, replacement: usize) -> bool {
    // SAFETY: the caller's promise.
    Library::containing(inside)
        .is_some_and(|it| unsafe { rewrite(&it, &it.entries(symbol), replacement) })
}

/// The function that a library's import leads to, if the loader has bound it or it is the
/// library's own.
pub fn bound(library: &Library, symbol: &CStr) -> Option<usize> {
    let (entry, own) = *library.imports(symbol).first()?;
    // SAFETY: the entry is an aligned word of the library's GOT.
    let function = unsafe { ptr::with_exposed_provenance::<usize>(entry).read_volatile() };
    match library.code().any(|code| code.contains(&function)) {
        true => own,
        false => Some(function).filter(|&function| function != 0),
    }
}

/// Puts `replacement` wherever the library's virtual tables have `method`, and says whether any has.
///
/// # Safety
/// As for [`redirect`].
pub unsafe fn redirect_method(library: &Library, method: usize, replacement: usize) -> bool {
    let tables = library
        .segments(libc::PT_GNU_RELRO)
        .next()
        .unwrap_or_default();
    let relocated = library.relocations(elf::DT_RELA.0, elf::DT_RELASZ.0).iter();
    // SAFETY: the loader has stored an address in each of these words. The rest is the caller's
    // promise.
    unsafe {
        let entries: Vec<_> = (relocated.map(|it| library.base + it.r_offset as usize))
            .filter(|entry| tables.contains(entry) && entry % size_of::<usize>() == 0)
            .filter(|&entry| ptr::with_exposed_provenance::<usize>(entry).read() == method)
            .collect();
        rewrite(library, &entries, replacement)
    }
}

/// # Safety
/// The entries are words that the loader has relocated; and as for [`redirect`].
unsafe fn rewrite(library: &Library, entries: &[usize], replacement: usize) -> bool {
    let read_only = library
        .segments(libc::PT_GNU_RELRO)
        .next()
        .unwrap_or_default();
    // The loader leaves RELRO's last, partial page writable.
    let read_only = read_only.start & !(PAGE - 1)..read_only.end & !(PAGE - 1);
    let write = |&entry: &usize| {
        let page = ptr::with_exposed_provenance_mut::<c_void>(entry & !(PAGE - 1));
        let sealed = read_only.contains(&entry);
        // SAFETY: the entry is an aligned word of the library's data, writable for the store, and
        // its page gets back the protection that the loader gave it.
        unsafe {
            if sealed && libc::mprotect(page, PAGE, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return false;
            }
            AtomicUsize::from_ptr(ptr::with_exposed_provenance_mut(entry))
                .store(replacement, Ordering::Release);
            !sealed || libc::mprotect(page, PAGE, libc::PROT_READ) == 0
        }
    };
    !entries.is_empty() && entries.iter().all(write)
}

impl Library {
    fn dynamic(&self, tag: i64) -> Option<usize> {
        let segment = self.segments(libc::PT_DYNAMIC).next()?;
        let start = ptr::with_exposed_provenance::<[usize; 2]>(segment.start);
        // SAFETY: the dynamic segment is mapped, and is an array of tags and values.
        let entries =
            unsafe { slice::from_raw_parts(start, segment.len() / size_of::<[usize; 2]>()) };
        entries
            .iter()
            .find(|entry| entry[0] as i64 == tag)
            .map(|entry| entry[1])
    }

    /// glibc relocates the dynamic section's addresses in place, unless the section is read-only.
    fn table<T>(&self, tag: i64) -> Option<*const T> {
        let value = self.dynamic(tag)?;
        Some(ptr::with_exposed_provenance(if value < self.base {
            self.base + value
        } else {
            value
        }))
    }

    fn relocations(&self, table: i64, size: i64) -> &[Elf64_Rela] {
        match (self.table(table), self.dynamic(size)) {
            // SAFETY: the loader has applied this very table.
            (Some(start), Some(size)) => unsafe {
                slice::from_raw_parts(start, size / size_of::<Elf64_Rela>())
            },
            _ => &[],
        }
    }

    fn entries(&self, symbol: &CStr) -> Vec<usize> {
        self.imports(symbol).into_iter().map(|it| it.0).collect()
    }

    /// The GOT entries for a symbol, each with the library's own definition if it has one.
    fn imports(&self, symbol: &CStr) -> Vec<(usize, Option<usize>)> {
        let symbols = self.table::<Elf64_Sym>(elf::DT_SYMTAB.0);
        let (Some(symbols), Some(names)) = (symbols, self.table::<libc::c_char>(elf::DT_STRTAB.0))
        else {
            return Vec::new();
        };
        let imports_symbol = |relocation: &&Elf64_Rela| {
            let (index, kind) = ((relocation.r_info >> 32) as usize, relocation.r_info as u32);
            [elf::R_X86_64_JUMP_SLOT.0, elf::R_X86_64_GLOB_DAT.0].contains(&kind)
                // SAFETY: the loader has resolved this relocation's symbol by the same two tables.
                && unsafe { CStr::from_ptr(names.add((*symbols.add(index)).st_name as usize)) } == symbol
        };
        let lazy = self.relocations(elf::DT_JMPREL.0, elf::DT_PLTRELSZ.0);
        let eager = self.relocations(elf::DT_RELA.0, elf::DT_RELASZ.0);
        let imports = lazy.iter().chain(eager).filter(imports_symbol);
        let describe = |relocation: &Elf64_Rela| {
            // SAFETY: as above.
            let symbol = unsafe { &*symbols.add((relocation.r_info >> 32) as usize) };
            let own = (symbol.st_shndx != 0).then(|| self.base + symbol.st_value as usize);
            (self.base + relocation.r_offset as usize, own)
        };
        imports.map(describe).collect()
    }
}
