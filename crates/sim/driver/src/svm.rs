//! Shared virtual memory (`kfd_svm.c`): the program's own pages, opened to GPUs at their own address.
//!
//! A range is mapped when access is granted. Nothing migrates: a location is only remembered.

use std::collections::BTreeMap;
use std::ops::Range;

use zerocopy::FromBytes;

use crate::abi::{Errno, Result, structures};
use crate::address_space::Permissions;
use crate::host::{PAGE, Span};
use crate::process::{Device, Process};

structures! {
    SvmRequest { start: u64, size: u64, operation: u32, count: u32 }
    Attribute { kind: u32, value: u32 }
}

const SET: u32 = 0;
const GET: u32 = 1;

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

const SYSTEM_MEMORY: u32 = 0;
const UNDEFINED: u32 = u32::MAX;

const HOST_ACCESS_AND_COHERENT: u32 = 0x3;
const READ_ONLY: u32 = 0x8;
const EXECUTABLE: u32 = 0x10;

const INVALID: Errno = Errno(libc::EINVAL);

/// Pages that have the same attributes. The masks have a bit for each GPU.
#[derive(Clone, Copy)]
struct Piece {
    end: u64,
    /// Preferred, and prefetched to.
    locations: [u32; 2],
    flags: u32,
    granularity: u32,
    access: u32,
    in_place: u32,
}

impl Piece {
    fn new(end: u64) -> Self {
        Self {
            end,
            locations: [UNDEFINED; 2],
            flags: HOST_ACCESS_AND_COHERENT,
            granularity: 9,
            access: 0,
            in_place: 0,
        }
    }

    /// `gpu` is the bit of the GPU that the attribute names.
    fn apply(&mut self, Attribute { kind, value }: Attribute, gpu: u32) {
        match kind {
            PREFERRED_LOCATION | PREFETCH_LOCATION => self.locations[kind as usize] = value,
            SET_FLAGS => self.flags |= value,
            CLEAR_FLAGS => self.flags &= !value,
            GRANULARITY => self.granularity = value.min(0x3f),
            _ => {
                self.access = self.access & !gpu | (gpu * u32::from(kind == ACCESS));
                self.in_place = self.in_place & !gpu | (gpu * u32::from(kind == ACCESS_IN_PLACE));
            }
        }
    }

    /// As in KFD, a GPU that has lost its access keeps the mapping that it had.
    fn map(&self, start: u64, devices: &mut [Device]) -> Result {
        let permissions = Permissions {
            writable: self.flags & READ_ONLY == 0,
            executable: self.flags & EXECUTABLE != 0,
            is_vram: false,
        };
        for (gpu, device) in devices.iter_mut().enumerate() {
            if (self.access | self.in_place) >> gpu & 1 != 0 {
                device.memory.share(start..self.end, permissions)?;
            }
        }
        Ok(())
    }
}

/// The ranges that have attributes, by their start.
#[derive(Default)]
pub struct SharedRanges(BTreeMap<u64, Piece>);

impl SharedRanges {
    fn overlapping(&self, range: &Range<u64>) -> impl Iterator<Item = &Piece> {
        let below_end = self.0.range(..range.end).rev().map(|(_, piece)| piece);
        below_end.take_while(|piece| piece.end > range.start)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    /// Makes each piece lie wholly inside `range` or wholly outside.
    fn cut_at(&mut self, range: &Range<u64>) {
        for address in [range.start, range.end] {
            if let Some((_, piece)) = self.0.range_mut(..address).next_back()
                && piece.end > address
            {
                let upper = *piece;
                piece.end = address;
                self.0.insert(address, upper);
            }
        }
    }

    /// The program has unmapped these pages (`svm_range_unmap_from_cpu`).
    pub fn forget(&mut self, range: Range<u64>, process: &mut Process) {
        self.cut_at(&range);
        self.0.extract_if(range.clone(), |_, _| true).for_each(drop);
        for device in &mut process.devices {
            device.memory.unshare(&range);
        }
    }

    pub fn ioctl(&mut self, process: &mut Process, bytes: &mut [u8]) -> Result {
        let (request, rest) = SvmRequest::mut_from_prefix(bytes).map_err(|_| INVALID)?;
        let attributes = <[Attribute]>::mut_from_prefix_with_elems(rest, request.count as usize);
        let (attributes, _) = attributes.map_err(|_| INVALID)?;
        if request.start == 0 || request.size == 0 || (request.start | request.size) % PAGE != 0 {
            return Err(INVALID);
        }
        Span::pin(request.start, request.size)?;
        let range = request.start..request.start + request.size;
        if process
            .devices
            .iter()
            .any(|device| device.memory.has_buffer_in(&range))
        {
            return Err(Errno(libc::EADDRINUSE));
        }
        match request.operation {
            SET => self.set(process, range, attributes),
            GET => attributes
                .iter_mut()
                .try_for_each(|it| self.get(process, &range, it)),
            _ => Err(INVALID),
        }
    }

    fn set(
        &mut self,
        process: &mut Process,
        range: Range<u64>,
        attributes: &[Attribute],
    ) -> Result {
        let gpu_named = |attribute: &Attribute| match (attribute.kind, attribute.value) {
            (PREFERRED_LOCATION, UNDEFINED)
            | (PREFERRED_LOCATION | PREFETCH_LOCATION, SYSTEM_MEMORY)
            | (SET_FLAGS..=GRANULARITY, _) => Ok(0),
            (..=NO_ACCESS, gpu_id) => gpu_bit(process, gpu_id),
            _ => Err(INVALID),
        };
        let gpus: Vec<u32> = attributes.iter().map(gpu_named).collect::<Result<_>>()?;
        self.cut_at(&range);
        let mut start = range.start;
        while start < range.end {
            let next = self.0.range(start..range.end).next();
            let gap_end = next.map_or(range.end, |(&next, _)| next);
            let piece = self.0.entry(start).or_insert(Piece::new(gap_end));
            for (&attribute, &gpu) in attributes.iter().zip(&gpus) {
                piece.apply(attribute, gpu);
            }
            piece.map(start, &mut process.devices)?;
            start = piece.end;
        }
        Ok(())
    }

    /// Answers with what the whole range has in common (`svm_range_get_attr`).
    fn get(&self, process: &Process, range: &Range<u64>, attribute: &mut Attribute) -> Result {
        let mut pieces: Vec<Piece> = self.overlapping(range).copied().collect();
        if pieces.is_empty() {
            pieces.push(Piece::new(range.end));
        }
        let all = |mask: fn(&Piece) -> u32| pieces.iter().map(mask).fold(u32::MAX, |a, b| a & b);
        match attribute.kind {
            kind @ (PREFERRED_LOCATION | PREFETCH_LOCATION) => {
                let mut locations = pieces.iter().map(|piece| piece.locations[kind as usize]);
                let common = locations
                    .next()
                    .filter(|&first| locations.all(|it| it == first));
                attribute.value = common.unwrap_or(UNDEFINED);
            }
            ACCESS => {
                attribute.kind = match gpu_bit(process, attribute.value)? {
                    gpu if all(|piece| piece.access) & gpu != 0 => ACCESS,
                    gpu if all(|piece| piece.in_place) & gpu != 0 => ACCESS_IN_PLACE,
                    _ => NO_ACCESS,
                }
            }
            SET_FLAGS => attribute.value = all(|piece| piece.flags),
            CLEAR_FLAGS => attribute.value = all(|piece| !piece.flags),
            GRANULARITY => {
                attribute.value = pieces
                    .iter()
                    .fold(0xff, |least, it| it.granularity.min(least));
            }
            _ => return Err(INVALID),
        }
        Ok(())
    }
}

fn gpu_bit(process: &Process, gpu_id: u32) -> Result<u32> {
    let gpu = process.gpu_index(gpu_id)?;
    process.devices[gpu]
        .gpu
        .has_svm()
        .then_some(1 << gpu)
        .ok_or(INVALID)
}
