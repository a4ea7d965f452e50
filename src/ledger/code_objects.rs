//! The loaded code objects. Nothing is parsed here before a tracer needs it.

mod remainder;
mod storage;
mod unloaded;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use object::{Object, ObjectSymbol};
use rocr_debug_snapshot::{CodeObject, HostEvent, Missing, UnloadedCode};

pub use remainder::Image;
pub use storage::Storage;
use unloaded::Unloaded;

use super::clock;
use crate::sys::wait::{HOOK_LOCK_LIMIT, lock, lock_within};
use crate::sys::{allocator, process_memory};

/// Where a kernel's descriptor has `kernarg_size` (LLVM `AMDHSAKernelDescriptor.h`).
pub(super) const SIZE_IN_DESCRIPTOR: u64 = 8;

static LISTS: Mutex<Lists> = Mutex::new(Lists::new());
static LOADED_SO_FAR: AtomicU64 = AtomicU64::new(0);

/// One code object on one GPU.
pub struct Entry {
    /// What a snapshot says of it.
    pub object: CodeObject,
    /// Where its ELF file is.
    pub storage: Storage,
    /// The copy that `ROCM_DEBUG_SAVE_CODE_OBJECT` asked for.
    pub saved: Option<PathBuf>,
    loaded_ticks: u64,
    /// By the address of the kernel's descriptor.
    kernel_names: Mutex<BTreeMap<u64, Option<String>>>,
    /// Likewise.
    argument_sizes: Mutex<BTreeMap<u64, Option<u32>>>,
}

impl Entry {
    /// The size of the arguments of the kernel with this descriptor, while the object is loaded.
    pub fn argument_bytes(&self, kernel_object: u64) -> Option<u32> {
        let read = || process_memory::value(kernel_object + SIZE_IN_DESCRIPTOR);
        *lock(&self.argument_sizes)
            .entry(kernel_object)
            .or_insert_with(read)
    }
}

struct Lists {
    by_executable: BTreeMap<u64, Vec<Arc<Entry>>>,
    by_address: BTreeMap<u64, Arc<Entry>>,
    unloaded: VecDeque<Unloaded>,
}

impl Lists {
    const fn new() -> Self {
        Self {
            by_executable: BTreeMap::new(),
            by_address: BTreeMap::new(),
            unloaded: VecDeque::new(),
        }
    }

    fn containing(&self, address: u64) -> Option<&Arc<Entry>> {
        let (base, entry) = self.by_address.range(..=address).next_back()?;
        (address - base < entry.object.load_size).then_some(entry)
    }
}

/// When each loaded range was loaded, in ticks, by address.
pub(super) fn load_times() -> Result<Vec<(Range<u64>, u64)>, Missing> {
    let time = |entry: &Arc<Entry>| {
        let CodeObject {
            load_base,
            load_size,
            ..
        } = entry.object;
        (load_base..load_base + load_size, entry.loaded_ticks)
    };
    let mut times = allocator::collect(all()?.iter().map(time))
        .map_err(|why| Missing::new("code objects", why.to_string()))?;
    times.sort_unstable_by_key(|(range, _)| range.start);
    Ok(times)
}

/// Every entry, in order of loading.
pub fn all() -> Result<Vec<Arc<Entry>>, Missing> {
    let what = "code objects";
    let lists = lock_within(&LISTS, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(what))?;
    let mut entries = allocator::collect(lists.by_address.values().cloned())
        .map_err(|why| Missing::new(what, why.to_string()))?;
    entries.sort_unstable_by_key(|entry| entry.object.id);
    Ok(entries)
}

/// The objects that were unloaded last, oldest first.
pub fn unloaded() -> Result<Vec<UnloadedCode>, Missing> {
    let what = "unloaded code objects";
    let lists = lock_within(&LISTS, HOOK_LOCK_LIMIT).ok_or_else(|| super::stuck(what))?;
    let latest = lists.unloaded.clone();
    drop(lists);
    let mut all: Vec<_> = latest.into_iter().map(Unloaded::describe).collect();
    let nanoseconds = clock::to_nanoseconds();
    for UnloadedCode { unloaded, .. } in &mut all {
        unloaded.time_ns = nanoseconds(unloaded.time_ns);
    }
    Ok(all)
}

/// The entries of one executable.
pub fn of(executable: u64) -> Vec<Arc<Entry>> {
    lock(&LISTS)
        .by_executable
        .get(&executable)
        .cloned()
        .unwrap_or_default()
}

/// Whether an object that starts at this address has been added.
pub fn is_known(load_base: u64) -> bool {
    lock(&LISTS).by_address.contains_key(&load_base)
}

/// The object that is loaded at an address.
pub fn containing(address: u64) -> Option<Arc<Entry>> {
    lock(&LISTS).containing(address).cloned()
}

/// The id for the next object.
pub fn new_id() -> u64 {
    LOADED_SO_FAR.fetch_add(1, Ordering::Relaxed) + 1
}

/// Adds an object that has just been loaded.
pub fn add(executable: u64, object: CodeObject, storage: Storage, saved: Option<PathBuf>) {
    let entry = Arc::new(Entry {
        object,
        storage,
        saved,
        loaded_ticks: clock::ticks(),
        kernel_names: Mutex::default(),
        argument_sizes: Mutex::default(),
    });
    let mut lists = lock(&LISTS);
    lists
        .by_address
        .insert(entry.object.load_base, Arc::clone(&entry));
    lists
        .by_executable
        .entry(executable)
        .or_default()
        .push(entry);
}

/// Takes out the objects of an executable that is about to be destroyed.
pub fn remove(executable: u64, event: HostEvent) {
    let entries = lock(&LISTS).by_executable.remove(&executable);
    for entry in entries.unwrap_or_default() {
        lock(&LISTS).by_address.remove(&entry.object.load_base);
        // A report, or a launch that waits to be checked, may still want all of it.
        entry.storage.leave_image(Arc::strong_count(&entry) > 1);
        unloaded::remember(&mut lock(&LISTS).unloaded, entry, event.clone());
    }
}

pub(super) fn reset() {
    *lock(&LISTS) = Lists::new();
    LOADED_SO_FAR.store(0, Ordering::Relaxed);
}

/// The mangled name of the kernel with this descriptor. This parses, so it is for tracers only.
pub(super) fn kernel_name(kernel_object: u64) -> Option<String> {
    let entry = containing(kernel_object)?;
    if let Some(name) = lock(&entry.kernel_names).get(&kernel_object) {
        return name.clone();
    }
    let look_up = || {
        let bytes = entry.storage.read_all().ok()?;
        let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
        let address = kernel_object.wrapping_sub(entry.object.load_delta);
        let symbols = file.dynamic_symbols().chain(file.symbols());
        let mut names = symbols
            .filter(|it| it.address() == address)
            .map(|it| it.name());
        names.find_map(|name| Some(name.ok()?.strip_suffix(".kd")?.to_owned()))
    };
    let name = look_up();
    lock(&entry.kernel_names).insert(kernel_object, name.clone());
    name
}
