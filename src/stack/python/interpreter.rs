//! The CPython in this process, read without the GIL.
//!
//! A thread reads only its own frames. It is inside a native call, so they stay as they are, and
//! keep their code objects alive.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{ptr, slice};

use libloading::os::unix;

use super::layout::{self, Frames, Layout};
use crate::sys::loader::Library;

/// The innermost are kept.
const MAX_FRAMES: usize = 256;
const MAX_NAME_CHARS: usize = 4096;
const GRAVES: usize = 1 << 12;

type Object = *const u8;
type Deallocator = unsafe extern "C-unwind" fn(Object);

static DEALLOCATOR: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
static ALL_DEATHS: AtomicU64 = AtomicU64::new(0);
static DEATHS: [AtomicU32; GRAVES] = [const { AtomicU32::new(0) }; GRAVES];

/// A code object that is freed leaves its address to another, so what is known of an address
/// holds only until a code object dies there. Deaths are counted by a hash of the address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Grave(u16);

impl Grave {
    fn of(code: Object) -> Self {
        let hash = (code.addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        Self((hash >> (u64::BITS - GRAVES.ilog2())) as u16)
    }

    pub fn deaths(self) -> u32 {
        DEATHS[usize::from(self.0) % GRAVES].load(Relaxed)
    }

    #[inline]
    pub fn all_deaths() -> u64 {
        ALL_DEATHS.load(Relaxed)
    }
}

unsafe extern "C-unwind" fn bury(code: Object) {
    DEATHS[usize::from(Grave::of(code).0) % GRAVES].fetch_add(1, Relaxed);
    ALL_DEATHS.fetch_add(1, Relaxed);
    // SAFETY: it was the type's deallocator before this one, and the argument is the caller's.
    unsafe { std::mem::transmute::<*mut u8, Deallocator>(DEALLOCATOR.load(Relaxed))(code) }
}

/// # Safety
/// `object` has a `T` at that offset.
#[inline]
unsafe fn field<T: Copy>(object: Object, offset: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { object.add(offset).cast::<T>().read() }
}

pub struct Interpreter {
    layout: &'static Layout,
    code_type: usize,
    is_initialized: unsafe extern "C" fn() -> c_int,
    this_thread: unsafe extern "C" fn() -> Object,
    line_at: unsafe extern "C" fn(Object, c_int) -> c_int,
}

impl Interpreter {
    /// The process's interpreter if it has one, or why that cannot be read. For start-up only,
    /// and only once.
    pub fn find() -> Option<Result<Self, String>> {
        // Its symbols are global, or no extension module could be loaded.
        let program = unix::Library::this();
        // SAFETY: each symbol is given the type that CPython's headers declare.
        let (version, types, is_initialized, this_thread, line_at) = unsafe {
            let version = program.get::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion");
            let object = |name: &CStr| program.get::<Object>(name).ok().map(|it| *it);
            (
                CStr::from_ptr(version.ok()?()).to_string_lossy(),
                [object(c"PyCode_Type")?, object(c"PyType_Type")?],
                *program.get(c"Py_IsInitialized").ok()?,
                *program.get(c"PyGILState_GetThisThreadState").ok()?,
                *program.get(c"PyCode_Addr2Line").ok()?,
            )
        };
        let [code_type, type_type] = types;
        Some(layout::of(&version).and_then(|layout| {
            // SAFETY: a type object is larger than these offsets in any build.
            let is_as_expected = unsafe {
                field::<Object>(code_type, layout::OBJECT_TYPE) == type_type
                    && field::<usize>(code_type, layout::TYPE_BASIC_SIZE) == layout.code_size
            };
            let is_kept = Library::containing(this_thread as usize).is_some_and(|it| it.keep());
            if !is_as_expected || !is_kept {
                return Err("this build of Python lays out its objects in another way".to_owned());
            }
            // SAFETY: the type is writable, its deallocator is an aligned word, and neither its
            // library nor ours is ever unloaded.
            let slot = unsafe {
                AtomicPtr::from_ptr(code_type.add(layout::TYPE_DEALLOCATOR).cast_mut().cast())
            };
            DEALLOCATOR.store(slot.load(Relaxed), Relaxed);
            slot.store(
                bury as Deallocator as *mut u8,
                std::sync::atomic::Ordering::Release,
            );
            Ok(Self {
                layout,
                code_type: code_type.addr(),
                is_initialized,
                this_thread,
                line_at,
            })
        }))
    }

    /// The calling thread's frames, innermost first; none if it runs no Python.
    #[inline]
    pub fn frames(&self) -> Option<impl Iterator<Item = Frame<'_>> + Clone> {
        let layout = self.layout;
        // SAFETY: these calls need no GIL. On its way out the interpreter frees the states of other
        // threads, though not their frames, so nothing read from a state is followed after that.
        let top = unsafe {
            let is_running = || (self.is_initialized)() != 0;
            let state = is_running().then(|| (self.this_thread)())?;
            if state.is_null() {
                return None;
            }
            let first: Object = field(state, layout.cframe.unwrap_or(layout.top));
            if first.is_null() || !is_running() {
                return None;
            }
            layout.cframe.map_or(first, |_| field(first, layout.top))
        };
        let frame = move |at: Object| {
            (!at.is_null()).then_some(Frame {
                interpreter: self,
                at,
                thread: PhantomData,
            })
        };
        // SAFETY: a frame of this thread leads to the one that called it.
        let caller = move |it: &Frame| frame(unsafe { field(it.at, layout.caller) });
        Some(std::iter::successors(Some(frame(top)?), caller).take(MAX_FRAMES))
    }
}

/// A frame of the calling thread, for as long as the hook runs.
#[derive(Clone, Copy)]
pub struct Frame<'i> {
    interpreter: &'i Interpreter,
    at: Object,
    thread: PhantomData<*const ()>,
}

/// What a frame is running.
pub struct Place {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
    /// The function's first line, if its name lacks its class.
    pub definition: Option<u32>,
}

impl Frame<'_> {
    /// Stands for its instruction, until its code object dies.
    #[inline]
    pub fn key(self) -> u64 {
        let layout = self.interpreter.layout;
        // SAFETY: every frame has these fields.
        unsafe {
            match layout.frames {
                Frames::Records { .. } => field(self.at, layout.position),
                // An address has 47 bits, of which the low 4 are zero.
                Frames::Objects { .. } => {
                    let position = u64::from(field::<u32>(self.at, layout.position));
                    field::<u64>(self.at, layout.code) >> 4 ^ position << 43
                }
            }
        }
    }

    /// Whether it only marks where the interpreter was entered.
    pub fn is_marker(self) -> bool {
        self.owner() >= Some(layout::OWNED_BY_INTERPRETER)
    }

    fn owner(self) -> Option<u8> {
        match self.interpreter.layout.frames {
            // SAFETY: every frame has this field.
            Frames::Records { owner, .. } => Some(unsafe { field(self.at, owner) }),
            Frames::Objects { .. } => None,
        }
    }

    /// Whether it says itself that native code called it. From 3.12 a marker follows instead.
    pub fn is_entry(self) -> bool {
        match self.interpreter.layout.frames {
            Frames::Records { is_entry, .. } => {
                // SAFETY: every frame has this field.
                is_entry.is_some_and(|at| unsafe { field::<u8>(self.at, at) } != 0)
            }
            Frames::Objects { .. } => true,
        }
    }

    /// Its code object, and the offset of its instruction. None for the frames that `traceback`
    /// leaves out too (`_PyFrame_IsIncomplete`).
    fn code(self) -> Option<(Object, c_int)> {
        let layout = self.interpreter.layout;
        if self.is_marker() {
            return None;
        }
        // SAFETY: any other frame holds an object, with a tag in its low bits from 3.14. That is
        // read as a code object once its type says so.
        unsafe {
            let code = field::<Object>(self.at, layout.code).map_addr(|it| it & !3);
            if field::<usize>(code, layout::OBJECT_TYPE) != self.interpreter.code_type {
                return None;
            }
            match layout.frames {
                Frames::Objects { scale } => {
                    Some((code, field::<c_int>(self.at, layout.position) * scale))
                }
                Frames::Records {
                    first_traceable, ..
                } => {
                    let start = code.addr() + layout.code_size;
                    let offset = field::<usize>(self.at, layout.position).wrapping_sub(start);
                    let has_begun = offset as c_int >= 2 * field::<c_int>(code, first_traceable);
                    (has_begun || self.owner() == Some(layout::OWNED_BY_GENERATOR))
                        .then_some((code, offset as c_int))
                }
            }
        }
    }

    pub fn grave(self) -> Option<Grave> {
        self.code().map(|(code, _)| Grave::of(code))
    }

    pub fn place(self) -> Option<Place> {
        let (layout, (code, offset)) = (self.interpreter.layout, self.code()?);
        let number = |line: c_int| u32::try_from(line).ok().filter(|&line| line != 0);
        // SAFETY: the frame keeps its code object alive, whose names and table of lines never
        // change, and the offset lies in its instructions.
        unsafe {
            Some(Place {
                function: text(layout, field(code, layout.function)),
                file: text(layout, field(code, layout.file)),
                line: number((self.interpreter.line_at)(code, offset)),
                definition: matches!(layout.frames, Frames::Objects { .. })
                    .then(|| number(field(code, layout::CODE_FIRST_LINE)))
                    .flatten(),
            })
        }
    }
}

/// # Safety
/// `object` is a `str` (`cpython/unicodeobject.h`).
unsafe fn text(layout: &Layout, object: Object) -> String {
    // SAFETY: the caller's promise; the state says how wide the characters are, and where.
    unsafe {
        let state: u8 = field(object, layout::TEXT_STATE);
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state & 32 != 0, state & 64 != 0);
        let start = match is_compact {
            true => object.add(layout.text[usize::from(!is_ascii)]),
            false => field(object, layout.text[1]),
        };
        if start.is_null() || width == 0 {
            return String::new();
        }
        let length = field::<usize>(object, layout::TEXT_LENGTH).min(MAX_NAME_CHARS);
        let point = |bytes: &[u8]| bytes.iter().rfold(0, |all, &it| all << 8 | u32::from(it));
        slice::from_raw_parts(start, length * usize::from(width))
            .chunks(width.into())
            .map(|it| char::from_u32(point(it)).unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}
