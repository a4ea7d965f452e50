//! Writes a core file: what a report needs and what a debugger needs, without the bulk of VRAM.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use object::elf;
use object::{LittleEndian as LE, U16, U32, U64, bytes_of};
use rocr_debug_snapshot::Queue;
use rocr_debug_snapshot::bytes::u32_at;

use super::driver_note::DriverNote;
use super::segments::link_maps;
use super::{
    DRIVER_NOTE_NAME, NOTE_NAME, NT_AMDGPU_CORE_STATE, NT_CODE_OBJECT, NT_DEBUG_FILE,
    NT_EARLIER_REGION, NT_STATE, STATE_VERSION, State, regions,
};
use crate::context::Context;
use crate::wave::Wave;

const ELFOSABI_AMDGPU_HSA: elf::OsAbi = elf::OsAbi(64);

/// Scratch memory is shared out among the waves from this much, lowest addresses first.
const SCRATCH_BUDGET: u64 = 8 << 20;
/// A larger code object's loaded image is left out, but for the pages that the diagnosis read.
const MAX_LOADED_IMAGE: u64 = 1 << 20;
const MAX_KERNARGS: u64 = 64 << 10;
/// ROCdbgapi reads whole lines of this size.
const CACHE_LINE: u64 = 64;
/// More would need the extended numbering of program headers.
const MAX_SEGMENTS: usize = 0xfffe;

/// Writes the snapshot and every answer as a core file. The queues must still be stopped.
///
/// # Errors
/// Those of `out`.
pub fn write_core(cx: &Context, out: &mut dyn Write) -> io::Result<()> {
    let answers = cx.answers();
    let kernargs = cx.missing.attempt("kernel names", || kernargs(cx));
    let kept_pages = cx.memory.kept_pages();
    let mut memory = Pieces::default();
    let snapshot = cx.snapshot();
    let final_regions = || {
        snapshot
            .queues
            .iter()
            .flat_map(|queue| regions(&queue.state))
    };
    for region in final_regions() {
        memory.add(region.address, Cow::Borrowed(&region.bytes));
    }
    add_empty_save_areas(cx, &mut memory);
    for (&address, page) in kept_pages.iter() {
        memory.add(address, Cow::Borrowed(page.as_deref().unwrap_or_default()));
    }
    add_debugger_needs(cx, kernargs.unwrap_or_default(), &mut memory);

    let region_sizes = final_regions()
        .map(|region| region.bytes.len() as u64)
        .collect();
    let state = State {
        snapshot,
        answers: &answers,
        region_sizes,
    };
    let state = rmp_serde::to_vec_named(&state).map_err(io::Error::other)?;
    let state_header = [STATE_VERSION, crc32fast::hash(&state)]
        .map(u32::to_le_bytes)
        .concat();
    let driver_note = DriverNote::of(snapshot).to_bytes();

    // The bulky notes come last, so that a core that was cut short still gives a report.
    let mut first_notes = Segment::new(elf::PT_NOTE, 0);
    first_notes.add_note(DRIVER_NOTE_NAME, NT_AMDGPU_CORE_STATE, &[], &driver_note)?;
    first_notes.add_note(NOTE_NAME, NT_STATE, &state_header, &state)?;
    let mut last_notes = Segment::new(elf::PT_NOTE, 0);
    let earlier = snapshot
        .queues
        .iter()
        .flat_map(|queue| &queue.earlier)
        .flat_map(regions);
    for (index, region) in (0_u64..).zip(earlier) {
        last_notes.add_note(
            NOTE_NAME,
            NT_EARLIER_REGION,
            &index.to_le_bytes(),
            &region.bytes,
        )?;
    }
    for (object, file) in cx.code_objects_used() {
        let id = object.id.to_le_bytes();
        last_notes.add_note(NOTE_NAME, NT_CODE_OBJECT, &id, file.elf.bytes())?;
        if let Some(debug_file) = file.elf.debug_file() {
            last_notes.add_note(NOTE_NAME, NT_DEBUG_FILE, &id, debug_file)?;
        }
    }

    let mut segments = vec![first_notes];
    segments.extend(memory.into_segments());
    segments.extend(Some(last_notes).filter(|notes| notes.size != 0));
    write_elf(&segments, &mut BufWriter::with_capacity(1 << 16, out))
}

/// An idle queue's save area was not captured, and its header may describe waves long gone.
fn add_empty_save_areas(cx: &Context, memory: &mut Pieces) {
    let snapshot = cx.snapshot();
    for queue in snapshot
        .queues
        .iter()
        .filter(|queue| queue.save_area_address != 0)
    {
        let xccs = queue
            .gpu
            .and_then(|gpu| snapshot.gpus.get(gpu as usize))
            .map_or(0, |gpu| gpu.num_xcc);
        for xcc in queue.state.save_areas.len() as u64..xccs.into() {
            let address = queue
                .save_area_address
                .wrapping_add(xcc * u64::from(queue.save_area_size));
            let mut header = cx.memory.read_unkept(address, CACHE_LINE);
            header.iter_mut().take(16).for_each(|byte| *byte = 0);
            memory.add(address, Cow::Owned(header));
        }
    }
}

/// The size of the arguments, by their address, of each launch that has waves or heads its queue.
fn kernargs(cx: &Context) -> BTreeMap<u64, u32> {
    let snapshot = cx.snapshot();
    let of_wave = |wave: &Wave| {
        Some((
            wave.packet_in(snapshot)?.kernarg_address,
            wave.kernel_in(snapshot, &cx.code)?,
        ))
    };
    let at_head = |queue: &Queue| {
        let packet = queue.state.dispatch(queue.state.pending().next()?)?;
        Some((
            packet.kernarg_address,
            cx.code.kernel(packet.kernel_object)?,
        ))
    };
    let launches = cx
        .waves()
        .iter()
        .filter_map(of_wave)
        .chain(snapshot.queues.iter().filter_map(at_head));
    launches
        .map(|(address, kernel)| (address, cx.code.kernarg_size(&kernel).unwrap_or(0)))
        .collect()
}

/// What ROCdbgapi reads, and what a user would look at next.
fn add_debugger_needs(cx: &Context, kernargs: BTreeMap<u64, u32>, memory: &mut Pieces) {
    let snapshot = cx.snapshot();
    let mut keep = |address: u64, size: u64| {
        let start = address - address % CACHE_LINE;
        let lines = cx
            .memory
            .read_unkept(start, (address - start + size).next_multiple_of(CACHE_LINE));
        let wanted = lines
            .iter()
            .skip((address - start) as usize)
            .take(size as usize)
            .copied()
            .collect();
        memory.add(start, Cow::Owned(lines));
        wanted
    };
    if let Some(r_debug) = snapshot.runtime.r_debug {
        link_maps(r_debug, &mut keep);
    }
    for queue in &snapshot.queues {
        // The header's `debug_offset`: where a debugger keeps the instruction that it parks waves on.
        if let Some(offset) = u32_at(&keep(queue.save_area_address, CACHE_LINE), 16) {
            keep(
                queue.save_area_address.wrapping_add(offset.into()),
                4 * CACHE_LINE,
            );
        }
    }
    for handler in snapshot.gpus.iter().filter_map(|gpu| gpu.runtime_handler) {
        keep(handler.address, handler.size.min(MAX_LOADED_IMAGE));
    }
    for (object, _) in cx
        .code_objects_used()
        .filter(|(object, _)| object.load_size <= MAX_LOADED_IMAGE)
    {
        keep(object.load_base, object.load_size);
    }

    for (address, size) in kernargs {
        keep(address, u64::from(size).min(MAX_KERNARGS));
    }
    let scratches: Vec<_> = cx.waves().iter().filter_map(|wave| wave.scratch).collect();
    for scratch in &scratches {
        keep(
            scratch.base,
            scratch.size.min(SCRATCH_BUDGET / scratches.len() as u64),
        );
    }
}

/// Memory on its way to the file. Where pieces overlap, the one added first counts.
#[derive(Default)]
struct Pieces<'a>(BTreeMap<u64, Cow<'a, [u8]>>);

impl<'a> Pieces<'a> {
    fn add(&mut self, address: u64, bytes: Cow<'a, [u8]>) {
        let Some(end) = address.checked_add(bytes.len() as u64) else {
            return;
        };
        let before = self.0.range(..address).next_back();
        let taken = before.into_iter().chain(self.0.range(address..end));
        let taken = taken.map(|(&start, piece)| start..start + piece.len() as u64);
        let mut gaps = Vec::new();
        let mut next = address;
        for range in taken.chain(std::iter::once(end..end)) {
            if next < range.start {
                gaps.push((next - address) as usize..(range.start - address) as usize);
            }
            next = next.max(range.end);
        }
        for gap in gaps {
            let start = address + gap.start as u64;
            let piece = match &bytes {
                Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[gap]),
                Cow::Owned(bytes) => Cow::Owned(bytes[gap].to_vec()),
            };
            self.0.insert(start, piece);
        }
    }

    fn into_segments(self) -> Vec<Segment<'a>> {
        let mut segments: Vec<Segment> = Vec::new();
        for (address, piece) in self.0 {
            match segments.last_mut() {
                Some(last) if last.address + last.size == address => last.push(piece),
                _ => segments
                    .push_mut(Segment::new(elf::PT_LOAD, address))
                    .push(piece),
            }
        }
        segments
    }
}

struct Segment<'a> {
    kind: elf::ProgramType,
    address: u64,
    size: u64,
    pieces: Vec<Cow<'a, [u8]>>,
}

impl<'a> Segment<'a> {
    fn new(kind: elf::ProgramType, address: u64) -> Self {
        Self {
            kind,
            address,
            size: 0,
            pieces: Vec::new(),
        }
    }

    fn push(&mut self, piece: Cow<'a, [u8]>) {
        self.size += piece.len() as u64;
        self.pieces.push(piece);
    }

    /// Adds a note whose contents are `prefix`, a multiple of four bytes, and then `body`.
    fn add_note(
        &mut self,
        name: &[u8],
        kind: u32,
        prefix: &[u8],
        body: &'a [u8],
    ) -> io::Result<()> {
        let size = u32::try_from(prefix.len() + body.len())
            .map_err(|_| io::Error::other("a note is over 4 GiB"))?;
        let mut head = [name.len() as u32 + 1, size, kind]
            .map(u32::to_le_bytes)
            .concat();
        head.extend(name);
        head.resize((head.len() + 1).next_multiple_of(4), 0);
        head.extend(prefix);
        self.push(head.into());
        self.push(body.into());
        self.push(vec![0; body.len().next_multiple_of(4) - body.len()].into());
        Ok(())
    }
}

fn write_elf(segments: &[Segment], out: &mut impl Write) -> io::Result<()> {
    const ALIGNMENT: u64 = 8;
    if segments.len() > MAX_SEGMENTS {
        return Err(io::Error::other(
            "the memory to keep lies in too many pieces",
        ));
    }
    let (header_size, entry_size) = (
        size_of::<elf::FileHeader64<LE>>(),
        size_of::<elf::ProgramHeader64<LE>>(),
    );
    out.write_all(bytes_of(&elf::FileHeader64 {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: ELFOSABI_AMDGPU_HSA,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, elf::ET_CORE),
        e_machine: U16::new(LE, elf::EM_AMDGPU),
        e_version: U32::new(LE, 1),
        e_entry: U64::default(),
        e_phoff: U64::new(LE, header_size as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, header_size as u16),
        e_phentsize: U16::new(LE, entry_size as u16),
        e_phnum: U16::new(LE, segments.len() as u16),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }))?;
    let mut offset = (header_size + entry_size * segments.len()) as u64;
    for segment in segments {
        let is_load = segment.kind == elf::PT_LOAD;
        out.write_all(bytes_of(&elf::ProgramHeader64 {
            p_type: U32::new(LE, segment.kind),
            p_flags: U32::new(LE, elf::PF_R | elf::PF_W),
            p_offset: U64::new(LE, offset),
            p_vaddr: U64::new(LE, segment.address),
            p_paddr: U64::default(),
            p_filesz: U64::new(LE, segment.size),
            p_memsz: U64::new(LE, if is_load { segment.size } else { 0 }),
            p_align: U64::new(LE, if is_load { 1 } else { 4 }),
        }))?;
        offset += segment.size.next_multiple_of(ALIGNMENT);
    }
    for segment in segments {
        segment
            .pieces
            .iter()
            .try_for_each(|piece| out.write_all(piece))?;
        let padding = segment.size.next_multiple_of(ALIGNMENT) - segment.size;
        out.write_all(&[0; ALIGNMENT as usize][..padding as usize])?;
    }
    out.flush()
}
