//! What the dynamic loader knows of the modules on a stack.
//!
//! A module cannot be unloaded while the calling thread has a frame in it. That is what makes it
//! safe to read the memory of the module that holds a live return address.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::slice;

use super::rules::{self, Rule, Tables};
use crate::sys::loader::Library;

const PAGE: u64 = 4096;

/// A module as it is loaded.
pub struct Image {
    pub library: Library,
    pub build_id: Vec<u8>,
    /// The address of its ELF header.
    pub start: u64,
    build_id_address: u64,
    unwind_index: Option<u64>,
}

impl Image {
    /// The module that holds a return address of this thread.
    pub fn containing(address: u64) -> Option<Self> {
        let library = Library::containing(address as usize)?;
        // SAFETY: this thread has a frame in it.
        let build_id = unsafe { library.build_id() }.unwrap_or_default();
        let (build_id, build_id_address) = (build_id.to_vec(), build_id.as_ptr().addr() as u64);
        let start = library.readable().next()?.start as u64 & !(PAGE - 1);
        let unwind_index = library.segments(libc::PT_GNU_EH_FRAME).next();
        Some(Self {
            build_id,
            start,
            build_id_address,
            unwind_index: unwind_index.map(|segment| segment.start as u64),
            library,
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.library
            .readable()
            .any(|it| it.contains(&(address as usize)))
    }

    /// The unwind rule at an address where this thread has a frame. The caller has made sure
    /// that this is still the module there.
    pub fn rule_at(&self, address: u64) -> Option<Rule> {
        rules::rule_at(self, address)
    }
}

impl Tables for Image {
    fn index_address(&self) -> Option<u64> {
        self.unwind_index
    }

    fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        // SAFETY: only `rule_at` gets here, for a module that this thread is running in.
        unsafe { self.library.bytes_from(address as usize) }
    }
}

/// The public head of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    load_bias: u64,
    name: *const c_char,
}

/// glibc's `struct dl_find_object` on x86-64.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: u64,
    end: u64,
    link_map: *const LinkMap,
    unwind_index: u64,
    reserved: MaybeUninit<[u64; 7]>,
}

/// `_dl_find_object`, the lookup without a lock that glibc has had since 2.35.
#[derive(Clone, Copy)]
pub struct Finder(unsafe extern "C" fn(u64, *mut FoundObject) -> c_int);

impl Finder {
    /// Takes the lock that `dlopen` holds while constructors run, so it is not for a hook.
    pub fn look_up() -> Option<Self> {
        // SAFETY: the name is a C string, and glibc gives the function this signature.
        unsafe {
            let function = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
            std::mem::transmute::<*mut c_void, Option<_>>(function).map(Self)
        }
    }

    /// Whether `image`, which this thread seems to have a frame in, is still what is loaded there.
    #[inline]
    pub fn finds(self, image: &Image) -> bool {
        let start = image.start;
        let mut found = MaybeUninit::uninit();
        // SAFETY: the function accepts any address, and fills the result when it returns 0.
        let found = unsafe {
            if self.0(start, found.as_mut_ptr()) != 0 {
                return false;
            }
            found.assume_init_ref()
        };
        if found.start != start || found.unwind_index != image.unwind_index.unwrap_or(0) {
            return false;
        }
        // Two builds of one source can agree in every address, so look at the contents.
        let (id, length) = (image.build_id_address, image.build_id.len());
        if length > 0 && id + length as u64 <= start + PAGE {
            // SAFETY: the bytes lie in the page of the found module's ELF header.
            image.build_id == unsafe { slice::from_raw_parts(id as *const u8, length) }
        } else {
            // SAFETY: a module's link map and name last as long as the module.
            image.library.path.as_os_str().as_bytes()
                == unsafe { CStr::from_ptr((*found.link_map).name) }.to_bytes()
        }
    }
}
