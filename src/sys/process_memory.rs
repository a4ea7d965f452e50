//! The process's own memory, VRAM included, read so that a bad address is an error and no signal.
//!
//! The driver serves `/proc/self/mem` even for VRAM that the CPU cannot map (Linux
//! `amdgpu_ttm.c: amdgpu_ttm_access_memory`). A process that is not dumpable cannot open that
//! file, and then reaches host memory only.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rocr_debug_snapshot::Region;
use zerocopy::{FromBytes, IntoBytes};

use super::allocator::{self, OutOfMemory};
use super::descriptor::Descriptor;

const PATH: &str = "/proc/self/mem";
/// A whole page of VRAM comes through a buffer that all processes share without a lock, and may be
/// another's (`amdgpu_ttm_access_memory_sdma`).
const VRAM_PIECE: usize = 2048;

static VIEW: Descriptor = Descriptor::none();

/// Opens the view that reaches VRAM, unless it is open. It outlasts a drop of privileges.
pub fn open() -> io::Result<()> {
    VIEW.get_or_open(|| File::open(PATH)).map(drop)
}

/// Returns how many leading bytes could be read. Allocates nothing.
pub fn read(address: u64, buffer: &mut [u8]) -> usize {
    read_in_pieces(address, buffer, VRAM_PIECE)
}

/// [`read`], faster, for a range that is not VRAM.
pub fn read_host(address: u64, buffer: &mut [u8]) -> usize {
    read_in_pieces(address, buffer, usize::MAX)
}

fn read_in_pieces(address: u64, buffer: &mut [u8], piece: usize) -> usize {
    let (view, mut done) = (VIEW.get(), 0);
    while done < buffer.len() {
        let end = buffer.len().min(done.saturating_add(piece));
        let (next, rest) = (address.wrapping_add(done as u64), &mut buffer[done..end]);
        let count = match view {
            Ok(view) => rustix::io::pread(view, rest, next).unwrap_or(0),
            Err(_) => read_host_memory(next, rest),
        };
        if count == 0 {
            break;
        }
        done += count;
    }
    done
}

fn read_host_memory(address: u64, buffer: &mut [u8]) -> usize {
    let vector = |iov_base| libc::iovec {
        iov_base,
        iov_len: buffer.len(),
    };
    let (from, mut to) = (vector(address as *mut _), vector(std::ptr::null_mut()));
    to.iov_base = buffer.as_mut_ptr().cast();
    // SAFETY: the kernel writes to `buffer` only, and checks the other address.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) }.max(0) as usize
}

/// Reads one plain value.
pub fn value<T: FromBytes + IntoBytes>(address: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    (read(address, value.as_mut_bytes()) == size_of::<T>()).then_some(value)
}

/// Copies a whole range; `None` if some of it cannot be read.
pub fn region(address: u64, size: usize) -> Result<Option<Region>, OutOfMemory> {
    region_in_pieces(address, size, VRAM_PIECE)
}

/// [`region`], faster, for a range that is not VRAM.
pub fn host_region(address: u64, size: usize) -> Result<Option<Region>, OutOfMemory> {
    region_in_pieces(address, size, usize::MAX)
}

fn region_in_pieces(
    address: u64,
    size: usize,
    piece: usize,
) -> Result<Option<Region>, OutOfMemory> {
    let mut bytes = allocator::zeroed(size)?;
    let count = read_in_pieces(address, &mut bytes, piece);
    Ok((count == size).then_some(Region { address, bytes }))
}

/// Writes bytes. Only resuming waves from a breakpoint does, so no writable view is kept.
pub fn write(address: u64, bytes: &[u8]) -> io::Result<()> {
    File::options()
        .write(true)
        .open(PATH)?
        .write_all_at(bytes, address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_call_asks_for_a_whole_page() {
        let calls = || {
            let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
            let count = counts.lines().find_map(|line| line.strip_prefix("syscr: "));
            count.unwrap().parse::<usize>().unwrap()
        };
        let (pages, mut copy) = (vec![7; 64 * 4096], vec![0; 64 * 4096]);
        open().unwrap();
        let before = calls();
        assert_eq!(read(pages.as_ptr().addr() as u64, &mut copy), copy.len());
        assert!(calls() - before >= 2 * 64 && copy == pages);
    }
}
