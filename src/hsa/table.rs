//! The runtime's API table: slots chosen by version and size, and hooks patched into them.
//!
//! The headers that we build with describe one release, so only the core table, which never
//! changed, takes its offsets from them (ROCr `hsa_api_trace.h`, `hsa_api_trace_version.h`).
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::sys::{ApiTableVersion, HsaApiTable};

const VERSION_SIZE: usize = size_of::<ApiTableVersion>();
const SLOT_SIZE: usize = size_of::<usize>();

/// ROCm 5.6 put two slots into the middle of the AMD table, and changed nothing but its size.
const INSERTED_SLOTS: std::ops::Range<usize> = 16..18;
const SIZE_AFTER_INSERTION: usize = 456;

/// One of the tables that the root points to.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Core = 0,
    Amd = 1,
    PcSampling = 5,
}

/// Where the function of type `F` is. `F` is an `unsafe extern "C" fn`.
pub struct Slot<F> {
    part: Part,
    index: usize,
    signature: PhantomData<F>,
}

impl<F> Slot<F> {
    /// Use [`core_slot`].
    ///
    /// # Safety
    /// `offset` is that of the field which `_field` reads.
    pub const unsafe fn core(
        offset: usize,
        _field: fn(&super::sys::CoreApiTable) -> Option<F>,
    ) -> Self {
        Self {
            part: Part::Core,
            index: (offset - VERSION_SIZE) / SLOT_SIZE,
            signature: PhantomData,
        }
    }

    /// A slot by its index from ROCm 5.6 on. For older AMD tables, only indices below 49 are
    /// translated rightly; those have no later slot that we use.
    ///
    /// # Safety
    /// The function at that index has type `F`.
    pub(super) const unsafe fn new(part: Part, index: usize) -> Self {
        Self {
            part,
            index,
            signature: PhantomData,
        }
    }

    /// The same slot, with handles and addresses spelt another way.
    ///
    /// # Safety
    /// `G` takes and returns its values as `F` does.
    pub(super) const unsafe fn retyped<G>(self) -> Slot<G> {
        Slot {
            part: self.part,
            index: self.index,
            signature: PhantomData,
        }
    }
}

/// The [`Slot`] of a field of the core table, with the header's signature.
macro_rules! core_slot {
    ($field:ident) => {{
        // SAFETY: the offset and the accessor name the same field.
        unsafe {
            $crate::hsa::table::Slot::core(
                std::mem::offset_of!($crate::hsa::sys::CoreApiTable, $field),
                |table| table.$field,
            )
        }
    }};
}
pub(crate) use core_slot;

/// Keeps the function that a hook replaced.
pub struct Hook<F> {
    previous: AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> Hook<F> {
    /// A hook that is not installed yet.
    pub const fn new() -> Self {
        Self {
            previous: AtomicPtr::new(ptr::null_mut()),
            signature: PhantomData,
        }
    }

    /// The function to pass the call on to.
    ///
    /// # Safety
    /// [`Table::hook`] has installed this hook, as it has whenever the replacement runs.
    #[inline]
    pub unsafe fn previous(&self) -> F {
        // SAFETY: `Table::hook` stored a non-null function of type `F`, by the caller's promise.
        unsafe { transmute_copy(&self.previous.load(Ordering::Relaxed)) }
    }
}

/// The live table of a runtime, from `OnLoad` to `OnUnload`.
#[derive(Clone, Copy)]
pub struct Table(NonNull<ApiTableVersion>);

// SAFETY: the table is a static of the runtime, and we touch its slots only through atomics.
unsafe impl Send for Table {}
// SAFETY: as for `Send`.
unsafe impl Sync for Table {}

/// A table that we must not touch.
#[derive(Debug, thiserror::Error)]
#[error("the runtime's {part} API table has major version {major}, which this agent does not know")]
pub struct UnknownVersion {
    part: &'static str,
    major: u32,
}

impl Table {
    /// Checks the versions of the root and the core table.
    ///
    /// # Safety
    /// `root` is the table given to `OnLoad`, and the runtime's library stays loaded.
    pub unsafe fn new(root: NonNull<HsaApiTable>) -> Result<Self, UnknownVersion> {
        let table = Self(root.cast());
        let major = version(table.0).major_id;
        if !(1..=3).contains(&major) {
            return Err(UnknownVersion {
                part: "root",
                major,
            });
        }
        table.check(Part::Core, "core").map(|()| table)
    }

    /// Says why the AMD table's slots are out of reach, if they are.
    pub fn check_amd(&self) -> Result<(), UnknownVersion> {
        self.check(Part::Amd, "AMD")
    }

    fn check(&self, part: Part, name: &'static str) -> Result<(), UnknownVersion> {
        match self.part(part).map_or(0, |table| version(table).major_id) {
            1..=2 => Ok(()),
            major => Err(UnknownVersion { part: name, major }),
        }
    }

    /// The function now in a slot; `None` if this runtime lacks it.
    pub fn get<F: Copy>(&self, slot: Slot<F>) -> Option<F> {
        let function = NonNull::new(self.locate(&slot)?.load(Ordering::Relaxed))?;
        // SAFETY: a `Slot<F>` names a function pointer of type `F`.
        Some(unsafe { transmute_copy(&function) })
    }

    /// Puts `replacement` into a slot, and says whether this runtime has it.
    pub fn hook<F: Copy>(&self, slot: Slot<F>, hook: &Hook<F>, replacement: F) -> bool {
        const { assert!(size_of::<F>() == SLOT_SIZE) };
        let Some(place) = self.locate(&slot) else {
            return false;
        };
        // SAFETY: `F` is a function pointer, as every `Slot<F>` promises.
        let replacement: *mut c_void = unsafe { transmute_copy(&replacement) };
        let previous = place.load(Ordering::Relaxed);
        if previous.is_null() {
            return false;
        }
        // A table that was not reset since our last load must not make the hook call itself.
        if previous != replacement {
            hook.previous.store(previous, Ordering::Relaxed);
            place.store(replacement, Ordering::Release);
        }
        true
    }

    /// Undoes [`Table::hook`].
    pub fn unhook<F: Copy>(&self, slot: Slot<F>, hook: &Hook<F>) {
        if let Some(place) = self.locate(&slot) {
            place.store(hook.previous.load(Ordering::Relaxed), Ordering::Release);
        }
    }

    /// An address inside the runtime's library.
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    fn part(&self, part: Part) -> Option<NonNull<ApiTableVersion>> {
        NonNull::new(word(self.0, part as usize)?.load(Ordering::Relaxed).cast())
    }

    fn locate<F>(&self, slot: &Slot<F>) -> Option<&'static AtomicPtr<c_void>> {
        let table = self.part(slot.part)?;
        let ApiTableVersion {
            major_id,
            minor_id: size,
            ..
        } = version(table);
        let index = match (slot.part, major_id) {
            (Part::Amd, 1) if (size as usize) < SIZE_AFTER_INSERTION => {
                index_before_insertion(slot.index)?
            }
            (Part::Core | Part::Amd, 1..=2) | (Part::PcSampling, 1) => slot.index,
            _ => return None,
        };
        word(table, index)
    }
}

fn index_before_insertion(index: usize) -> Option<usize> {
    match index {
        _ if index < INSERTED_SLOTS.start => Some(index),
        _ if INSERTED_SLOTS.contains(&index) => None,
        ..49 => Some(index - INSERTED_SLOTS.len()),
        _ => None,
    }
}

fn version(table: NonNull<ApiTableVersion>) -> ApiTableVersion {
    // SAFETY: only the root and the tables that it points to get here; each starts with a version.
    unsafe { table.read() }
}

/// A table's `minor_id` is its size in bytes.
fn word(table: NonNull<ApiTableVersion>, index: usize) -> Option<&'static AtomicPtr<c_void>> {
    let offset = VERSION_SIZE + index * SLOT_SIZE;
    (offset + SLOT_SIZE <= version(table).minor_id as usize)
        // SAFETY: the word lies within the size that the runtime states, in its writable static.
        .then(|| unsafe { AtomicPtr::from_ptr(table.byte_add(offset).cast().as_ptr()) })
}
