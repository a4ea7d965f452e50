//! Shared libraries that are already loaded in the process.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{mem, slice};

use libloading::os::unix;

/// A loaded library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// The path that it was first loaded under.
    pub path: PathBuf,
    /// Its load address.
    pub base: usize,
}

impl Library {
    /// The library that `address` lies in.
    pub fn containing(address: usize) -> Option<Self> {
        // SAFETY: `dladdr` only compares the address, and on success gives a C string that lives
        // as long as the library.
        unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            (libc::dladdr(address as *const c_void, &mut info) != 0).then(|| Self {
                path: OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into(),
                base: info.dli_fbase.addr(),
            })
        }
    }

    /// The agent's own library.
    pub fn ours() -> Option<Self> {
        Self::containing((Self::ours as *const ()).addr())
    }

    /// The address of a symbol in this library or in one that it depends on.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: with RTLD_NOLOAD no initialiser runs, and the symbol is not dereferenced.
        unsafe {
            let flags = libc::RTLD_NOLOAD | libc::RTLD_LAZY;
            let library = unix::Library::open(Some(&self.path), flags).ok()?;
            Some(library.get::<*mut c_void>(name).ok()?.into_raw().addr())
        }
    }
}

/// The program headers of a loaded library, or of the program.
pub struct Image {
    /// Loaded address minus ELF address.
    pub base: usize,
    headers: Vec<libc::Elf64_Phdr>,
}

impl Image {
    /// The loaded ranges of the segments of one type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
            .map(|header| {
                let start = self.base.wrapping_add(header.p_vaddr as usize);
                start..start + header.p_memsz as usize
            })
    }

    /// Whether `address` lies in one of its segments.
    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD)
            .any(|segment| segment.contains(&address))
    }
}

/// Everything that is loaded.
pub fn images() -> Vec<Image> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        list: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and `list` is the vector below.
        unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            let image = Image {
                base: (*info).dlpi_addr as usize,
                headers: headers.to_vec(),
            };
            (*list.cast::<Vec<Image>>()).push(image);
        }
        0
    }
    let mut images = Vec::<Image>::new();
    // SAFETY: `visit` expects exactly this vector.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut images).cast()) };
    images
}

/// The loaded libraries.
pub fn loaded() -> Vec<Library> {
    let library = |image: &Image| Library::containing(image.segments(libc::PT_LOAD).next()?.start);
    images().iter().filter_map(library).collect()
}
