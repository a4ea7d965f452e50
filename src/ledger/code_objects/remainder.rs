//! A copy of an ELF file that leaves out what the runtime's loaded image has, and compresses the rest.
//!
//! The runtime keeps that image in host memory for as long as the object is loaded (ROCr
//! `amd_loader_context.cpp: RegionMemory`). Neither a GPU nor a debugger writes to it.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use lz4_flex::block::{compress_into, decompress_into, get_maximum_output_size};
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHF_ALLOC, SHT_NOTE, SHT_PROGBITS, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::process_memory;
use crate::sys::wait::lock;

/// What is compressed at once, and so must be unpacked to read any of it.
const BLOCK: usize = 256 << 10;

/// A program with several GPUs loads each object on one after the other.
static LATEST: Mutex<Weak<Vec<Block>>> = Mutex::new(Weak::new());

/// The runtime's copy of an object's loaded range.
pub struct Image<'a> {
    pub bytes: &'a [u8],
    /// The ELF address of its first byte.
    pub start: u64,
}

#[derive(PartialEq)]
struct Block {
    place: Range<usize>,
    compressed: Vec<u8>,
}

struct Section {
    place: Range<usize>,
    address: u64,
}

pub struct Remainder {
    blocks: Arc<Vec<Block>>,
    /// The parts that only the image has.
    sections: Vec<Section>,
    /// Those of them that have been taken over, by their offsets.
    rescued: Vec<(usize, Vec<u8>)>,
}

impl Remainder {
    pub fn new(file: &[u8], image: &Image) -> Result<Self, OutOfMemory> {
        let sections = unchanged_sections(file, image).unwrap_or_default();
        let mut scratch = allocator::zeroed(get_maximum_output_size(BLOCK))?;
        let (mut blocks, mut from) = (Vec::new(), 0);
        let skipped = sections.iter().map(|it| it.place.clone());
        for next in skipped.chain(std::iter::once(file.len()..file.len())) {
            for start in (from..next.start).step_by(BLOCK) {
                let place = start..next.start.min(start + BLOCK);
                let size = compress_into(&file[place.clone()], &mut scratch)
                    .expect("there is room for the worst case");
                let compressed = allocator::copy(&scratch[..size])?;
                blocks.push(Block { place, compressed });
            }
            from = from.max(next.end);
        }
        let latest = lock(&LATEST).upgrade().filter(|it| **it == blocks);
        let blocks = latest.unwrap_or_else(|| Arc::new(blocks));
        *lock(&LATEST) = Arc::downgrade(&blocks);
        Ok(Self {
            blocks,
            sections,
            rescued: Vec::new(),
        })
    }

    /// How many bytes it takes.
    pub fn size(&self) -> usize {
        let blocks = self.blocks.iter().map(|it| it.compressed.len());
        blocks.chain(self.rescued.iter().map(|it| it.1.len())).sum()
    }

    /// Lets go of the image, which is about to be freed. If `is_needed`, it first takes over its parts.
    pub fn leave_image(&mut self, is_needed: bool) {
        let copies = self
            .sections
            .drain(..)
            .filter(|_| is_needed)
            .filter_map(|it| {
                let copy = process_memory::host_region(it.address, it.place.len()).ok()??;
                Some((it.place.start, copy.bytes))
            });
        self.rescued.extend(copies);
    }

    /// Fills `part` from `offset` on.
    pub fn read(&self, mut offset: usize, mut part: &mut [u8]) -> Option<()> {
        while !part.is_empty() {
            let count = self.read_some(offset, part).filter(|&count| count != 0)?;
            (offset, part) = (offset + count, &mut part[count..]);
        }
        Some(())
    }

    fn read_some(&self, offset: usize, part: &mut [u8]) -> Option<usize> {
        if let Some(section) = self.sections.iter().find(|it| it.place.contains(&offset)) {
            let address = section.address + (offset - section.place.start) as u64;
            let count = part.len().min(section.place.end - offset);
            return Some(process_memory::read_host(address, &mut part[..count]));
        }
        let mut take = |start: usize, bytes: &[u8]| {
            let rest = bytes.get(offset.checked_sub(start)?..)?;
            let count = part.len().min(rest.len());
            part[..count].copy_from_slice(&rest[..count]);
            Some(count).filter(|&count| count != 0)
        };
        if let Some(count) = self.rescued.iter().find_map(|it| take(it.0, &it.1)) {
            return Some(count);
        }
        let next = self.blocks.partition_point(|it| it.place.end <= offset);
        let Block { place, compressed } = self.blocks.get(next)?;
        let mut bytes = allocator::zeroed(place.len()).ok()?;
        decompress_into(compressed, &mut bytes).ok()?;
        take(place.start, &bytes)
    }
}

/// Code, constants and metadata, in the order of the file. The tables of symbols are not among them,
/// since kernels' names are wanted after an unloading.
///
/// The loader may have relocated any section.
fn unchanged_sections(file: &[u8], image: &Image) -> Option<Vec<Section>> {
    let headers = FileHeader64::<LE>::parse(file).ok()?;
    let is_bulk = |it: &&SectionHeader64<LE>| {
        [SHT_PROGBITS, SHT_NOTE].contains(&it.sh_type(LE)) && it.sh_flags(LE).contains(SHF_ALLOC)
    };
    let bulk = headers
        .section_headers(LE, file)
        .ok()?
        .iter()
        .filter(is_bulk);
    let unchanged = bulk.filter_map(|header| {
        let bytes = header.data(LE, file).ok()?;
        let start = header.sh_addr(LE).checked_sub(image.start)? as usize;
        let loaded = image.bytes.get(start..)?.get(..bytes.len())?;
        let offset = header.sh_offset(LE) as usize;
        (loaded == bytes && !bytes.is_empty()).then(|| Section {
            place: offset..offset + bytes.len(),
            address: loaded.as_ptr().addr() as u64,
        })
    });
    let mut sections = allocator::collect(unchanged).ok()?;
    sections.sort_unstable_by_key(|it| it.place.start);
    Some(sections)
}

#[cfg(test)]
mod tests {
    use object::elf::PT_LOAD;
    use object::read::elf::ProgramHeader;

    use super::*;

    /// Any ELF file will do. Its image is its segments at their addresses.
    fn file_and_image() -> (Vec<u8>, Vec<u8>) {
        let file = std::fs::read("/bin/bash").unwrap();
        let headers = FileHeader64::<LE>::parse(&*file).unwrap();
        let mut image = Vec::new();
        for header in headers.program_headers(LE, &*file).unwrap() {
            if header.p_type(LE) == PT_LOAD {
                image.resize(header.p_vaddr(LE) as usize, 0);
                image.extend(header.data(LE, &*file).unwrap());
            }
        }
        (file, image)
    }

    fn read(remainder: &Remainder, place: Range<usize>) -> Option<Vec<u8>> {
        let mut part = vec![0; place.len()];
        remainder.read(place.start, &mut part).map(|()| part)
    }

    #[test]
    fn any_part_reads_as_in_the_file_whatever_the_loader_has_changed() {
        let (file, image) = file_and_image();
        let mut random = fastrand::Rng::with_seed(1);
        for changes in 0..4 {
            let mut image = image.clone();
            for _ in 0..changes {
                *random.choice(&mut image).unwrap() ^= 1;
            }
            let (bytes, start) = (&image[..], 0);
            let remainder = Remainder::new(&file, &Image { bytes, start }).unwrap();
            assert!(changes != 0 || remainder.size() < file.len() / 4);
            assert!(read(&remainder, 0..file.len()).as_ref() == Some(&file));
            assert_eq!(read(&remainder, file.len() - 1..file.len() + 1), None);
            for _ in 0..20 {
                let start = random.usize(..file.len());
                let place = start..random.usize(start..=file.len());
                assert!(read(&remainder, place.clone()).as_deref() == Some(&file[place]));
            }
        }
    }

    #[test]
    fn without_its_image_it_has_what_it_took_over_and_no_more() {
        for is_needed in [true, false] {
            let (file, mut image) = file_and_image();
            let (bytes, start) = (&image[..], 0);
            let mut remainder = Remainder::new(&file, &Image { bytes, start }).unwrap();
            remainder.leave_image(is_needed);
            image.fill(0);
            assert!(read(&remainder, 0..file.len()).as_ref() == is_needed.then_some(&file));
            assert_eq!(read(&remainder, 0..64).unwrap(), file[..64]);
        }
    }
}
