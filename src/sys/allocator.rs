//! Keeps a lack of memory from aborting the program, which is what Rust does about it.
//!
//! What `malloc` refuses comes from a small reserve. Whatever can be large, or can grow with the
//! program, is allocated through the functions here, which fail while the reserve still has room.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, ErrorKind, Write};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use linked_list_allocator::Heap;
use zerocopy::FromZeros;

use super::wait::lock;

/// Only address space, until it is needed.
const RESERVE_SIZE: usize = 8 << 20;
/// The most that one request gets of it, and the use at which memory counts as short.
const QUARTER: usize = RESERVE_SIZE / 4;

static mut RESERVE: MaybeUninit<[u8; RESERVE_SIZE]> = MaybeUninit::uninit();
static HEAP: Mutex<Heap> = Mutex::new(Heap::empty());
static SHORT: AtomicBool = AtomicBool::new(false);

struct WithReserve;

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

#[inline]
fn is_in_reserve(block: *mut u8) -> bool {
    block.addr().wrapping_sub((&raw const RESERVE).addr()) < RESERVE_SIZE
}

#[cold]
fn with_reserve<T>(work: impl FnOnce(&mut Heap) -> T) -> T {
    let mut heap = lock(&HEAP);
    if heap.size() == 0 {
        // SAFETY: the lock makes this happen once, and nothing else uses the array.
        unsafe { heap.init((&raw mut RESERVE).cast(), RESERVE_SIZE) };
    }
    let result = work(&mut heap);
    SHORT.store(heap.used() > QUARTER, Ordering::Relaxed);
    result
}

#[cold]
fn from_reserve(layout: Layout) -> *mut u8 {
    if layout.size() > QUARTER {
        return ptr::null_mut();
    }
    with_reserve(|heap| heap.allocate_first_fit(layout)).map_or(ptr::null_mut(), NonNull::as_ptr)
}

// SAFETY: each block comes from one of two allocators, and its address says which gets it back.
unsafe impl GlobalAlloc for WithReserve {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own request.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() {
            from_reserve(layout)
        } else {
            block
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's own request; a block of the reserve has the layout's size.
        unsafe {
            let mut block = System.alloc_zeroed(layout);
            if block.is_null() {
                block = from_reserve(layout);
                NonNull::new(block).inspect(|block| block.write_bytes(0, layout.size()));
            }
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block goes back to where it came from, with the layout that it had.
        unsafe {
            if is_in_reserve(block) {
                with_reserve(|heap| heap.deallocate(NonNull::new_unchecked(block), layout));
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's own request. A block that cannot be resized is left as it was, and
        // the copy is no longer than either block.
        unsafe {
            if !is_in_reserve(block) {
                let resized = System.realloc(block, layout, size);
                if !resized.is_null() {
                    return resized;
                }
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// The process has no memory for something that the agent can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the process is out of memory")]
pub struct OutOfMemory;

/// Fails once the reserve is being used up. Nothing more may be kept then.
#[inline]
pub fn check() -> Result<(), OutOfMemory> {
    match SHORT.load(Ordering::Relaxed) {
        true => Err(OutOfMemory),
        false => Ok(()),
    }
}

/// A buffer of zeros.
pub fn zeroed(size: usize) -> Result<Vec<u8>, OutOfMemory> {
    check()?;
    u8::new_vec_zeroed(size).map_err(|_| OutOfMemory)
}

/// A copy of `bytes`.
pub fn copy(bytes: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    check()?;
    let mut copy = Vec::new();
    copy.try_reserve_exact(bytes.len())
        .map_err(|_| OutOfMemory)?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// [`Iterator::collect`], for any number of items.
pub fn collect<T>(items: impl Iterator<Item = T>) -> Result<Vec<T>, OutOfMemory> {
    let (mut all, least) = (Vec::new(), items.size_hint().0);
    for item in items {
        check()?;
        let more = if all.is_empty() { least.max(1) } else { 1 };
        all.try_reserve(more).map_err(|_| OutOfMemory)?;
        all.push(item);
    }
    Ok(all)
}

/// A `Vec` to write to, for any number of bytes.
#[derive(Default)]
pub struct Buffer(pub Vec<u8>);

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .try_reserve(bytes.len())
            .map_err(|_| ErrorKind::OutOfMemory)?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_the_reserve_keeps_its_bytes_when_it_moves_back_to_the_heap() {
        let layout = Layout::new::<[u8; 100]>();
        let block = from_reserve(layout);
        assert!(is_in_reserve(block));
        // SAFETY: the block came from the global allocator, with this layout.
        let mut bytes = unsafe { Vec::from_raw_parts(block, 0, 100) };
        bytes.extend(0..100);
        bytes.extend(100..=255);
        assert!(!is_in_reserve(bytes.as_mut_ptr()));
        assert!(bytes.into_iter().eq(0..=255));
        assert_eq!(with_reserve(|heap| heap.used()), 0);
    }

    #[test]
    fn what_cannot_be_had_is_an_error() {
        assert_eq!(zeroed(1 << 60), Err(OutOfMemory));
        assert_eq!(collect(0..1u64 << 58), Err(OutOfMemory));
    }
}
