//! HIP's library, for what it does without telling the runtime.
//!
//! From ROCm 6.1 each of its exports jumps through one table, which is there for profilers to patch
//! and only ever grows (CLR `hip_api_trace.cpp`). Its address is given to no tool but a profiler.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use rocr_debug_snapshot::HostAddress;

use crate::sys::loader::Library;

const WORD: usize = size_of::<usize>();
/// How many functions the table may have. That of ROCm 6.1 has over 420.
const SLOTS: Range<usize> = 400..4096;
/// An export only saves its arguments, gets the table and jumps.
const EXPORT_SIZE: usize = 160;

/// The loaded copies of HIP.
pub fn libraries() -> impl Iterator<Item = Library> {
    Library::all().into_iter().filter(|library| {
        let name = library.path.file_name().unwrap_or_default();
        name.as_bytes().starts_with(b"libamdhip64")
    })
}

/// Whether a stack passes through HIP.
pub fn has_frame_in(stack: &[u64]) -> bool {
    let addresses = stack
        .iter()
        .map(|&it| HostAddress::unpack(it).address as usize);
    let holds_one = |code: Range<usize>| addresses.clone().any(|it| code.contains(&it));
    libraries().any(|library| library.code().any(holds_one))
}

/// HIP's `HipDispatchTable`: its size in bytes, and then the functions.
pub struct Table<'l> {
    library: &'l Library,
    slots: &'l [AtomicPtr<c_void>],
}

impl<'l> Table<'l> {
    /// Finds it by its shape, unless there is none or more than one. HIP fills it on the first call
    /// of any export, and so before it starts the runtime.
    ///
    /// # Safety
    /// The library stays loaded while the result is in use.
    pub unsafe fn find(library: &'l Library) -> Option<Self> {
        let zeroed = library.zeroed()?;
        let start = zeroed.start.next_multiple_of(WORD);
        // SAFETY: the range is the library's own writable data, and is only used atomically.
        let words: &[AtomicPtr<c_void>] = unsafe {
            let count = zeroed.end.saturating_sub(start) / WORD;
            std::slice::from_raw_parts(ptr::with_exposed_provenance(start), count)
        };
        // A profiler may have put its own functions there.
        let code: Vec<_> = Library::all().iter().flat_map(Library::code).collect();
        let value = |word: &AtomicPtr<c_void>| word.load(Ordering::Relaxed).addr();
        let mut tables = (0..words.len()).filter_map(|index| {
            let size = value(&words[index]);
            let count = (size / WORD).checked_sub(1)?;
            if size % WORD != 0 || !SLOTS.contains(&count) {
                return None;
            }
            let slots = words.get(index + 1..index + 1 + count)?;
            let is_code = |slot| code.iter().any(|code| code.contains(&value(slot)));
            slots[..SLOTS.start].iter().all(is_code).then_some(slots)
        });
        let slots = tables.next()?;
        tables.next().is_none().then_some(Self { library, slots })
    }

    /// The slot at `index`, if the export of that name is seen to read it. For start-up only.
    pub fn slot(&self, name: &CStr, index: usize) -> Option<&'l AtomicPtr<c_void>> {
        // SAFETY: the library is loaded, by the promise made to `find`.
        let code = unsafe { self.library.bytes_from(self.library.symbol(name)?) }?;
        let offset = first_offset_from_rax(code.get(..EXPORT_SIZE)?)?;
        self.slots
            .get(index)
            .filter(|_| offset == (index + 1) * WORD)
    }
}

/// The offset in the first `mov OFFSET(%rax), REGISTER`, `call *OFFSET(%rax)` or `jmp *OFFSET(%rax)`.
fn first_offset_from_rax(code: &[u8]) -> Option<usize> {
    code.windows(6)
        .find_map(|bytes| match *bytes {
            [0x8b, operands, a, b, 0, 0] if operands & 0xc7 == 0x80 => Some([a, b]),
            [0xff, 0x90 | 0xa0, a, b, 0, 0] => Some([a, b]),
            _ => None,
        })
        .map(|offset| u16::from_le_bytes(offset).into())
}
