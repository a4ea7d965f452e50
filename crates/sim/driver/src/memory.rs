//! Allocations. VRAM, GTT and doorbells are all ranges of one sparse file, which also stands behind
//! `/dev/kfd` and the render nodes, so that the runtime's own `mmap` calls just work.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::abi::{AllocMemory, AvailableMemory, Errno, MapMemory, Result};
use crate::address_space::Permissions;
use crate::host::{self, PAGE, Span, View};
use crate::process::Process;

pub const VRAM: u32 = 1 << 0;
pub const USERPTR: u32 = 1 << 2;
const DOORBELL: u32 = 1 << 3;
const EXECUTABLE: u32 = 1 << 30;
const WRITABLE: u32 = 1 << 31;

pub const FILE_SIZE: u64 = 1 << 56;
const FIRST_ALLOCATION: u64 = 1 << 40;
pub const DOORBELL_BYTES: u64 = 2 * PAGE;

/// Where a GPU's doorbells lie in the file. The 5.2 thunk needs the low 32 bits to be zero.
pub fn doorbell_offset(gpu: usize) -> u64 {
    (gpu as u64 + 1) << 32
}

/// The memory behind an allocation.
#[derive(Debug)]
pub enum Pages {
    /// The program's own.
    User(Span),
    /// Part of this process's file, or of another's.
    File {
        view: View,
        /// What to pass to `mmap` on a render node.
        mmap_offset: u64,
        /// Someone else may use the pages after they are freed here.
        is_shared: AtomicBool,
    },
}

impl Pages {
    pub fn shared(view: View, mmap_offset: u64) -> Arc<Self> {
        Arc::new(Self::File {
            view,
            mmap_offset,
            is_shared: true.into(),
        })
    }

    pub fn span(&self) -> Span {
        match self {
            Self::User(span) => *span,
            Self::File { view, .. } => view.span(),
        }
    }

    pub fn mmap_offset(&self) -> Option<u64> {
        match self {
            Self::User(_) => None,
            Self::File { mmap_offset, .. } => Some(*mmap_offset),
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Self::File {
            view, is_shared, ..
        } = self
            && !is_shared.load(Relaxed)
        {
            view.discard();
        }
    }
}

pub struct Allocation {
    pub address: u64,
    pub pages: Arc<Pages>,
    pub gpu: usize,
    pub flags: u32,
    /// What it takes of its GPU's VRAM.
    pub charge: u64,
    /// The GPUs that it is mapped on.
    pub mapped_on: Vec<usize>,
}

#[derive(Default)]
pub struct Allocations {
    by_handle: HashMap<u64, Allocation>,
    last_handle: u64,
    /// File ranges are never used twice, so new memory is always zero.
    file_bytes_used: u64,
}

impl Allocations {
    pub fn get(&mut self, handle: u64) -> Result<&mut Allocation> {
        self.by_handle.get_mut(&handle).ok_or(Errno(libc::EINVAL))
    }

    pub fn insert(&mut self, allocation: Allocation) -> u64 {
        self.last_handle += 1;
        self.by_handle.insert(self.last_handle, allocation);
        self.last_handle
    }

    fn fresh_pages(&mut self, file: &File, size: u64) -> Result<Pages> {
        let mmap_offset = FIRST_ALLOCATION + self.file_bytes_used;
        let view = View::new(file, mmap_offset, size)?;
        self.file_bytes_used += size;
        Ok(Pages::File {
            view,
            mmap_offset,
            is_shared: false.into(),
        })
    }
}

impl Process {
    pub fn allocate(&mut self, file: &File, args: &mut AllocMemory) -> Result {
        let gpu = self.gpu_index(args.gpu_id)?;
        let size = args
            .size
            .checked_next_multiple_of(PAGE)
            .filter(|&size| size > 0);
        let size = size.ok_or(Errno(libc::EINVAL))?;
        let charge = if args.flags & VRAM != 0 { size } else { 0 };
        if charge > self.devices[gpu].free_vram {
            return Err(Errno(libc::ENOMEM));
        }
        let pages = if args.flags & USERPTR != 0 {
            Arc::new(Pages::User(Span::pin(args.mmap_offset, size)?))
        } else if args.flags & DOORBELL != 0 {
            self.devices[gpu].doorbells.clone()
        } else {
            Arc::new(self.allocations.fresh_pages(file, size)?)
        };
        self.devices[gpu].free_vram -= charge;
        args.mmap_offset = pages.mmap_offset().unwrap_or(args.mmap_offset);
        args.handle = self.allocations.insert(Allocation {
            address: args.address,
            pages,
            gpu,
            flags: args.flags,
            charge,
            mapped_on: Vec::new(),
        });
        Ok(())
    }

    /// Returns where this process had its pages.
    pub fn free(&mut self, handle: u64) -> Result<u64> {
        let allocation = self
            .allocations
            .by_handle
            .remove(&handle)
            .ok_or(Errno(libc::EINVAL))?;
        self.devices[allocation.gpu].free_vram += allocation.charge;
        for gpu in allocation.mapped_on {
            self.devices[gpu].memory.unmap(allocation.address);
        }
        Ok(allocation.pages.span().address())
    }

    /// Takes an allocation out of the page tables, unknown to the runtime.
    pub fn invalidate(&mut self, handle: u64) {
        if let Ok(allocation) = self.allocations.get(handle) {
            for &gpu in &allocation.mapped_on {
                self.devices[gpu].memory.unmap(allocation.address);
            }
        }
    }

    /// Maps or unmaps an allocation on each GPU listed.
    pub fn set_mapped(&mut self, args: &mut MapMemory, mapped: bool) -> Result {
        let gpu_ids: Vec<u32> = host::read_user_array(args.gpu_ids, args.gpu_count)?;
        for &gpu_id in gpu_ids.iter().skip(args.done_count as usize) {
            let gpu = self.gpu_index(gpu_id)?;
            let allocation = self.allocations.get(args.handle)?;
            let memory = &mut self.devices[gpu].memory;
            let was_mapped = allocation.mapped_on.contains(&gpu);
            if mapped && !was_mapped {
                let permissions = Permissions {
                    writable: allocation.flags & WRITABLE != 0,
                    executable: allocation.flags & EXECUTABLE != 0,
                    is_vram: allocation.flags & VRAM != 0,
                };
                let size = allocation.pages.span().size;
                if self.machine.faults.lose_mapping != Some(size) {
                    memory.map(allocation.address, &allocation.pages, 0..size, permissions)?;
                }
                allocation.mapped_on.push(gpu);
            } else if was_mapped && !mapped {
                memory.unmap(allocation.address);
                allocation.mapped_on.retain(|&other| other != gpu);
            }
            args.done_count += 1;
        }
        Ok(())
    }

    pub fn available_memory(&self, args: &mut AvailableMemory) -> Result {
        args.bytes = self.devices[self.gpu_index(args.gpu_id)?].free_vram;
        Ok(())
    }
}
