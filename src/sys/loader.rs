//! The program and its loaded libraries.
//!
//! The loader has two locks. `dlopen` and `dlclose` hold the first while constructors and
//! destructors run, which may be waiting for a GPU or for a report. So what takes that one
//! (`dlsym`, `dlopen`, `dladdr`) is for start-up only. Listing the libraries takes the second,
//! which is held only while the list changes.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::slice;

use libc::{Elf64_Phdr, dl_phdr_info};
use libloading::os::unix;
use object::LittleEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

/// A loaded library, or the program.
#[derive(Clone)]
pub struct Library {
    /// The path that it was first opened by; empty for the program.
    pub path: PathBuf,
    /// Loaded address minus ELF address.
    pub base: usize,
    /// Whether it was loaded with the program, and so is never unloaded.
    pub loaded_at_start: bool,
    headers: Vec<Elf64_Phdr>,
}

impl Library {
    /// Everything that is loaded.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        visit(&mut |listed| {
            all.push(listed.to_library());
            ControlFlow::Continue(())
        });
        all
    }

    /// The one that `address` lies in.
    pub fn containing(address: usize) -> Option<Self> {
        let mut found = None;
        visit(&mut |listed| {
            let base = listed.info.dlpi_addr as usize;
            if !readable(listed.headers(), base).any(|segment| segment.contains(&address)) {
                return ControlFlow::Continue(());
            }
            found = Some(listed.to_library());
            ControlFlow::Break(())
        });
        found
    }

    /// The agent's own library.
    pub fn ours() -> Option<Self> {
        Self::containing((Self::ours as *const ()).addr())
    }

    /// The loaded ranges of the segments of one type.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        let headers = self.headers.iter();
        headers
            .filter(move |header| header.p_type == kind)
            .map(|header| range(header, self.base))
    }

    /// The segments that can be read, in order of address.
    pub fn readable(&self) -> impl Iterator<Item = Range<usize>> {
        readable(&self.headers, self.base)
    }

    /// The segments that can be run.
    pub fn code(&self) -> impl Iterator<Item = Range<usize>> {
        let code = self.loaded_with(libc::PF_X);
        code.map(|header| range(header, self.base))
    }

    /// The variables that start as zeros.
    pub fn zeroed(&self) -> Option<Range<usize>> {
        let header = self.loaded_with(libc::PF_W).last()?;
        let whole = range(header, self.base);
        Some(whole.start + header.p_filesz as usize..whole.end)
    }

    fn loaded_with(&self, flag: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        let headers = self.headers.iter();
        headers.filter(move |header| header.p_type == libc::PT_LOAD && header.p_flags & flag != 0)
    }

    /// The bytes from `address` to the end of its segment.
    ///
    /// # Safety
    /// The library stays loaded while the result is in use.
    pub unsafe fn bytes_from(&self, address: usize) -> Option<&[u8]> {
        let segment = self.readable().find(|it| it.contains(&address))?;
        // SAFETY: the range lies in a readable segment, which the caller keeps mapped.
        Some(unsafe { slice::from_raw_parts(address as *const u8, segment.end - address) })
    }

    /// The GNU build id, where it is loaded.
    ///
    /// # Safety
    /// As for [`Self::bytes_from`].
    pub unsafe fn build_id(&self) -> Option<&[u8]> {
        let mut segments = self.headers.iter().filter(|it| it.p_type == libc::PT_NOTE);
        segments.find_map(|header| {
            let notes = range(header, self.base);
            // SAFETY: the caller's promise.
            let notes = unsafe { self.bytes_from(notes.start) }?.get(..notes.len())?;
            NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, header.p_align, notes)
                .ok()?
                .map_while(Result::ok)
                .find(|it| it.name() == ELF_NOTE_GNU && it.n_type(LittleEndian) == NT_GNU_BUILD_ID)
                .map(|note| note.desc())
        })
    }

    /// Keeps it loaded for good, and says whether it is. For start-up only.
    pub fn keep(&self) -> bool {
        let flags = libc::RTLD_NOLOAD | libc::RTLD_LAZY | libc::RTLD_NODELETE;
        // SAFETY: with RTLD_NOLOAD no initialiser runs.
        self.loaded_at_start || unsafe { unix::Library::open(Some(&self.path), flags) }.is_ok()
    }

    /// The address of a symbol in this library or in one that it depends on. For start-up only.
    pub fn symbol(&self, name: &CStr) -> Option<usize> {
        // SAFETY: with RTLD_NOLOAD no initialiser runs, and the symbol is not dereferenced.
        unsafe {
            let flags = libc::RTLD_NOLOAD | libc::RTLD_LAZY;
            let library = unix::Library::open(Some(&self.path), flags).ok()?;
            Some(library.get::<*mut c_void>(name).ok()?.into_raw().addr())
        }
    }
}

/// The GNU build id of the agent's own library.
pub fn our_build_id() -> Option<Vec<u8>> {
    // SAFETY: this code is running in it.
    unsafe { Library::ours()?.build_id().map(<[u8]>::to_vec) }
}

/// How many libraries have been unloaded so far.
pub fn unload_count() -> u64 {
    let mut count = 0;
    visit(&mut |listed| {
        count = listed.info.dlpi_subs;
        ControlFlow::Break(())
    });
    count
}

fn range(header: &Elf64_Phdr, base: usize) -> Range<usize> {
    let start = base.wrapping_add(header.p_vaddr as usize);
    start..start + header.p_memsz as usize
}

fn readable(headers: &[Elf64_Phdr], base: usize) -> impl Iterator<Item = Range<usize>> {
    headers
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0)
        .map(move |header| range(header, base))
}

/// An entry of the loader's list, during a [`visit`].
struct Listed<'a> {
    info: &'a dl_phdr_info,
    loaded_at_start: bool,
}

impl Listed<'_> {
    fn headers(&self) -> &[Elf64_Phdr] {
        // SAFETY: the loader describes `dlpi_phnum` program headers, which last the visit.
        unsafe { slice::from_raw_parts(self.info.dlpi_phdr, self.info.dlpi_phnum.into()) }
    }

    fn to_library(&self) -> Library {
        // SAFETY: the loader gives each library a C string for a name, which lasts the visit.
        let name = unsafe { CStr::from_ptr(self.info.dlpi_name) };
        Library {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            base: self.info.dlpi_addr as usize,
            loaded_at_start: self.loaded_at_start,
            headers: self.headers().to_vec(),
        }
    }
}

fn visit(visitor: &mut dyn FnMut(Listed) -> ControlFlow<()>) {
    type Step<'a> = &'a mut dyn FnMut(&dl_phdr_info) -> ControlFlow<()>;

    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, step: *mut c_void) -> c_int {
        // SAFETY: `step` is the closure below, and the loader passes a valid description.
        unsafe { (*step.cast::<Step>())(&*info) }.is_break().into()
    }

    // SAFETY: `getauxval` has no preconditions.
    let loader_base = unsafe { libc::getauxval(libc::AT_BASE) };
    // `dlopen` appends to the list, so whatever precedes the loader itself came at start-up.
    let mut loaded_at_start = loader_base != 0;
    let mut step: Step = &mut |info| {
        loaded_at_start &= info.dlpi_addr != loader_base;
        visitor(Listed {
            info,
            loaded_at_start,
        })
    };
    // SAFETY: `call` takes its last argument for what it is, and `step` outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut step).cast()) };
}
