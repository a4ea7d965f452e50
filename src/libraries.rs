//! Shared libraries that are already loaded in the process.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_void};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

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
