//! Memory that has more than one user: dma-bufs, which the virtual-memory API is built on, and IPC.
//!
//! Both pass a [`Ticket`] that says where the pages lie in the exporter's file. So another process
//! can import them only while the exporter lives.

use std::collections::HashMap;
use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromZeros, IntoBytes};

use crate::abi::{
    DmabufInfo, Errno, ExportDmabuf, ImportDmabuf, IpcExport, IpcImport, Result, structures,
};
use crate::address_space::Permissions;
use crate::driver::Driver;
use crate::host::{self, Span, View};
use crate::memory::{Allocation, FILE_SIZE, Pages};
use crate::process::Process;

structures! {
    Ticket { offset: u64, size: u64, pid: u32, fd: i32, gpu_id: u32, flags: u32 }
}

/// Each exporting process's file appears at its own multiple of this, past the end of ours.
const FOREIGN_STRIDE: u64 = FILE_SIZE;

/// `amdgpu_bo_metadata`, which every importer of a buffer sees. The exporter's file keeps it, this
/// far past the buffer.
pub type Metadata = [u64; 35];
const METADATA_DISTANCE: u64 = FILE_SIZE / 2;

/// A buffer object of libdrm's.
struct BufferObject {
    gpu: usize,
    pages: Arc<Pages>,
}

#[derive(Default)]
pub struct Imports {
    /// The files of exporting processes.
    files: Vec<File>,
    objects: HashMap<u32, BufferObject>,
    last_object: u32,
    /// Tickets behind IPC handles, which have no room for one.
    exported: Vec<File>,
}

fn read_ticket(file: &File) -> Result<Ticket> {
    let mut ticket = Ticket::new_zeroed();
    file.read_exact_at(ticket.as_mut_bytes(), 0)
        .map_err(|_| Errno(libc::EINVAL))?;
    Ok(ticket)
}

fn open_theirs(pid: u32, fd: c_int) -> Result<File> {
    Ok(File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/{pid}/fd/{fd}"))?)
}

impl Driver {
    fn issue_ticket(&self, process: &mut Process, handle: u64) -> Result<File> {
        let allocation = process.allocations.get(handle)?;
        let Pages::File {
            view,
            mmap_offset,
            is_shared,
        } = &*allocation.pages
        else {
            return Err(Errno(libc::EPERM));
        };
        is_shared.store(true, Relaxed);
        let file = process.imports.foreign(*mmap_offset).unwrap_or(&self.file);
        let ticket = Ticket {
            offset: mmap_offset % FOREIGN_STRIDE,
            size: view.span().size,
            pid: self.pid,
            fd: file.as_raw_fd(),
            gpu_id: process.devices[allocation.gpu].gpu.id(),
            flags: allocation.flags,
        };
        let mut file = host::anonymous_file(c"dmabuf")?;
        file.write_all(ticket.as_bytes())?;
        Ok(file)
    }

    fn redeem(&self, process: &mut Process, ticket: &Ticket) -> Result<Arc<Pages>> {
        let (file, base) = if (ticket.pid, ticket.fd) == (self.pid, self.file.as_raw_fd()) {
            (&self.file, 0)
        } else {
            process
                .imports
                .remember(open_theirs(ticket.pid, ticket.fd)?)?
        };
        Ok(Pages::shared(
            View::new(file, ticket.offset, ticket.size)?,
            base + ticket.offset,
        ))
    }

    /// Returns the new allocation's handle and mmap offset.
    fn import(&self, ticket: &Ticket, address: u64) -> Result<(u64, u64)> {
        let mut process = self.lock();
        let pages = self.redeem(&mut process, ticket)?;
        let mmap_offset = pages.mmap_offset().unwrap_or(0);
        let gpu = process.gpu_index(ticket.gpu_id)?;
        let allocation = Allocation {
            address,
            pages,
            gpu,
            flags: ticket.flags,
            charge: 0,
            mapped_on: Vec::new(),
        };
        Ok((process.allocations.insert(allocation), mmap_offset))
    }

    pub fn export_dmabuf(&self, args: &mut ExportDmabuf) -> Result {
        args.fd = self
            .issue_ticket(&mut self.lock(), args.handle)?
            .into_raw_fd();
        Ok(())
    }

    pub fn describe_dmabuf(&self, args: &mut DmabufInfo) -> Result {
        const DOMAIN_AND_VISIBILITY: u32 = 0x2000_0003;
        let ticket = read_ticket(&host::duplicate(args.fd)?)?;
        (args.size, args.metadata_size) = (ticket.size, 0);
        (args.gpu_id, args.flags) = (ticket.gpu_id, ticket.flags & DOMAIN_AND_VISIBILITY);
        Ok(())
    }

    pub fn import_dmabuf(&self, args: &mut ImportDmabuf) -> Result {
        (args.handle, _) = self.import(&read_ticket(&host::duplicate(args.fd)?)?, args.address)?;
        Ok(())
    }

    /// The IPC calls are those of AMD's out-of-tree driver, which the runtimes use by default.
    pub fn export_ipc(&self, args: &mut IpcExport) -> Result {
        let mut process = self.lock();
        let ticket = self.issue_ticket(&mut process, args.handle)?;
        args.share_handle = [self.pid, ticket.as_raw_fd() as u32, args.flags, 0];
        process.imports.exported.push(ticket);
        Ok(())
    }

    pub fn import_ipc(&self, args: &mut IpcImport) -> Result {
        let [pid, fd, flags, _] = args.share_handle;
        let ticket = read_ticket(&open_theirs(pid, fd as c_int)?)?;
        (args.handle, args.mmap_offset) = self.import(&ticket, args.address)?;
        args.flags = flags;
        Ok(())
    }

    /// Returns the new buffer object's id and size.
    pub fn import_object(&self, gpu: usize, dmabuf: c_int) -> Result<(u32, u64)> {
        let ticket = read_ticket(&host::duplicate(dmabuf)?)?;
        let mut process = self.lock();
        let pages = self.redeem(&mut process, &ticket)?;
        let imports = &mut process.imports;
        imports.last_object += 1;
        imports
            .objects
            .insert(imports.last_object, BufferObject { gpu, pages });
        Ok((imports.last_object, ticket.size))
    }

    /// The file that holds a buffer object's metadata, and the place in it.
    fn metadata_place<'a>(&'a self, imports: &'a Imports, id: u32) -> Result<(&'a File, u64)> {
        let offset = imports.object_mmap_offset(id)?;
        let file = imports.foreign(offset).unwrap_or(&self.file);
        Ok((file, offset % FOREIGN_STRIDE + METADATA_DISTANCE))
    }

    pub fn object_metadata(&self, id: u32) -> Result<Metadata> {
        let (process, mut metadata) = (self.lock(), Metadata::new_zeroed());
        let (file, offset) = self.metadata_place(&process.imports, id)?;
        file.read_exact_at(metadata.as_mut_bytes(), offset)?;
        Ok(metadata)
    }

    pub fn set_object_metadata(&self, id: u32, metadata: &Metadata) -> Result {
        let process = self.lock();
        let (file, offset) = self.metadata_place(&process.imports, id)?;
        Ok(file.write_all_at(metadata.as_bytes(), offset)?)
    }
}

impl Imports {
    /// Keeps an exporter's file, once, and returns it with the mmap offset of its start.
    fn remember(&mut self, file: File) -> Result<(&File, u64)> {
        let identity = host::identity(file.as_raw_fd());
        let known = self
            .files
            .iter()
            .position(|other| host::identity(other.as_raw_fd()) == identity);
        let index = known.unwrap_or(self.files.len());
        let base = FOREIGN_STRIDE
            .checked_mul(index as u64 + 1)
            .ok_or(Errno(libc::ENOMEM))?;
        if known.is_none() {
            self.files.push(file);
        }
        Ok((&self.files[index], base))
    }

    /// The other process's file that an mmap offset lies in.
    pub fn foreign(&self, mmap_offset: u64) -> Option<&File> {
        self.files
            .get((mmap_offset / FOREIGN_STRIDE).checked_sub(1)? as usize)
    }

    fn object(&self, id: u32) -> Result<&BufferObject> {
        self.objects.get(&id).ok_or(Errno(libc::EINVAL))
    }

    /// Where the object is in this process, for as long as it is not freed.
    pub fn object_span(&self, id: u32) -> Result<Span> {
        Ok(self.object(id)?.pages.span())
    }

    pub fn object_mmap_offset(&self, id: u32) -> Result<u64> {
        self.object(id)?
            .pages
            .mmap_offset()
            .ok_or(Errno(libc::EINVAL))
    }

    pub fn free_object(&mut self, id: u32) -> Result {
        self.objects
            .remove(&id)
            .map(drop)
            .ok_or(Errno(libc::EINVAL))
    }
}

impl Process {
    pub fn map_object(&mut self, id: u32, offset: u64, size: u64, address: u64) -> Result {
        let object = self.imports.object(id)?;
        let permissions = Permissions {
            writable: true,
            executable: true,
            is_vram: true,
        };
        self.devices[object.gpu].memory.map(
            address,
            &object.pages,
            offset..offset.saturating_add(size),
            permissions,
        )
    }

    pub fn unmap_object(&mut self, id: u32, address: u64) -> Result {
        self.devices[self.imports.object(id)?.gpu]
            .memory
            .unmap(address);
        Ok(())
    }
}
