//! What the dynamic loader knows of the modules on a stack.
//!
//! A module cannot be unloaded while the calling thread has a frame in it. That is what makes it
//! safe to read the memory of the module that holds a live return address.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};
use std::slice;

use object::LittleEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;

use super::rules::{self, Rule, Tables};

const PAGE: u64 = 4096;

/// A module as it is loaded.
pub struct Image {
    /// The name that it was opened by; empty for the program.
    pub name: CString,
    pub load_bias: u64,
    pub build_id: Vec<u8>,
    /// Whether it was loaded with the program, and so is never unloaded.
    pub loaded_at_start: bool,
    build_id_address: u64,
    /// The readable segments, in order of address.
    segments: Vec<Range<u64>>,
    unwind_index: Option<u64>,
}

impl Image {
    /// The module that holds a return address of this thread. Takes the loader's lock.
    pub fn containing(address: u64) -> Option<Self> {
        // SAFETY: `getauxval` has no preconditions.
        let loader_base = unsafe { libc::getauxval(libc::AT_BASE) };
        // `dlopen` appends to the list, so whatever precedes the loader itself came at start-up.
        let mut before_loader = loader_base != 0;
        find_module(|module| {
            before_loader &= module.dlpi_addr != loader_base;
            let holds = readable_segments(module).any(|segment| segment.contains(&address));
            holds.then(|| Self::describe(module, before_loader))
        })
    }

    fn describe(module: &libc::dl_phdr_info, loaded_at_start: bool) -> Self {
        let of_type = |kind| headers(module).iter().filter(move |it| it.p_type == kind);
        let loaded = |header: &libc::Elf64_Phdr| module.dlpi_addr.wrapping_add(header.p_vaddr);
        let mut image = Self {
            // SAFETY: the loader gives each module a C string for a name, which lasts the visit.
            name: unsafe { CStr::from_ptr(module.dlpi_name) }.to_owned(),
            load_bias: module.dlpi_addr,
            build_id: Vec::new(),
            loaded_at_start,
            build_id_address: 0,
            segments: readable_segments(module).collect(),
            unwind_index: of_type(libc::PT_GNU_EH_FRAME).next().map(loaded),
        };
        let build_id = of_type(libc::PT_NOTE).find_map(|header| {
            let notes = image.bytes_from(loaded(header))?;
            build_id_in(notes.get(..header.p_memsz as usize)?, header.p_align)
        });
        if let Some(id) = build_id {
            (image.build_id_address, image.build_id) = (id.as_ptr().addr() as u64, id.to_vec());
        }
        image
    }

    /// The address of its ELF header.
    pub fn start(&self) -> u64 {
        self.segments[0].start & !(PAGE - 1)
    }

    pub fn contains(&self, address: u64) -> bool {
        self.segments.iter().any(|it| it.contains(&address))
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
        let segment = self.segments.iter().find(|it| it.contains(&address))?;
        let length = (segment.end - address) as usize;
        // SAFETY: the range lies in a readable segment of a module that this thread is running in.
        Some(unsafe { slice::from_raw_parts(address as *const u8, length) })
    }
}

fn headers(module: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the loader describes `dlpi_phnum` program headers, which last the visit.
    unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) }
}

fn readable_segments(module: &libc::dl_phdr_info) -> impl Iterator<Item = Range<u64>> {
    headers(module)
        .iter()
        .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0)
        .map(|header| {
            let start = module.dlpi_addr.wrapping_add(header.p_vaddr);
            start..start + header.p_memsz
        })
}

fn build_id_in(notes: &[u8], alignment: u64) -> Option<&[u8]> {
    NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, alignment, notes)
        .ok()?
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc())
}

/// The first answer that `visit` gives for a loaded module.
fn find_module<T>(mut visit: impl FnMut(&libc::dl_phdr_info) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> ControlFlow<()>;

    unsafe extern "C" fn call(
        module: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: `data` is the visitor below, and the loader passes a valid description.
        let (visitor, module) = unsafe { (&mut *data.cast::<Visitor>(), &*module) };
        visitor(module).is_break().into()
    }

    let mut answer = None;
    let mut visitor: Visitor = &mut |module| {
        answer = visit(module);
        match answer {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    };
    // SAFETY: `call` takes `data` for what it is, and the visitor outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
    answer
}

/// How many modules have been unloaded so far. Takes the loader's lock.
pub fn unload_count() -> u64 {
    find_module(|module| Some(module.dlpi_subs)).unwrap_or_default()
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
        let start = image.start();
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
            *image.name == *unsafe { CStr::from_ptr((*found.link_map).name) }
        }
    }
}
