//! The process's own memory, VRAM included, read so that a bad address is an error and no signal.
//!
//! The driver serves `/proc/self/mem` even for VRAM that the CPU cannot map (Linux
//! `amdgpu_ttm.c: amdgpu_ttm_access_memory`).

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;

use rocr_debug_report::snapshot::Region;
use zerocopy::{FromBytes, FromZeros, IntoBytes};

use crate::os;

const PATH: &str = "/proc/self/mem";

/// An open view of the process's memory.
pub struct Memory(File);

impl Memory {
    /// Opens the view, which keeps working after the program drops privileges.
    pub fn open() -> io::Result<Self> {
        os::past_standard_streams(File::open(PATH)?).map(Self)
    }

    /// Returns how many leading bytes could be read.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while done < buffer.len() {
            match self
                .0
                .read_at(&mut buffer[done..], address.wrapping_add(done as u64))
            {
                Ok(count @ 1..) => done += count,
                _ => break,
            }
        }
        done
    }

    /// Reads one plain value.
    pub fn value<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        (self.read(address, value.as_mut_bytes()) == size_of::<T>()).then_some(value)
    }

    /// Copies a whole range, or nothing.
    pub fn region(&self, address: u64, size: usize) -> Option<Region> {
        let mut bytes = u8::new_vec_zeroed(size).ok()?;
        (self.read(address, &mut bytes) == size).then_some(Region { address, bytes })
    }

    /// Writes bytes. Only resuming waves from a breakpoint does, so no writable view is kept.
    pub fn write(address: u64, bytes: &[u8]) -> io::Result<()> {
        OpenOptions::new()
            .write(true)
            .open(PATH)?
            .write_all_at(bytes, address)
    }
}
