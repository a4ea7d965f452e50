//! Reads a core file, ours or the runtime's, as a snapshot and a target.

use std::collections::HashMap;
use std::path::PathBuf;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use rocr_debug_snapshot::bytes::{u32_at, u64_at};
use rocr_debug_snapshot::options::LibraryPath;
use rocr_debug_snapshot::target::{SharedBytes, Target};
use rocr_debug_snapshot::{CodeObject, Missing, Snapshot};

use super::driver_note::DriverNote;
use super::segments::LoadedSegments;
use super::{
    DRIVER_NOTE_NAME, NOTE_NAME, NT_AMDGPU_CORE_STATE, NT_CODE_OBJECT, NT_DEBUG_FILE,
    NT_EARLIER_REGION, NT_STATE, STATE_VERSION, State, regions_mut, runtime_core,
};
use crate::answers::Answers;
use crate::bytes::Bytes;
use crate::context::Context;
use crate::message_pack;
use crate::source_map::SourceMap;

/// Why a file gives no report at all.
#[derive(Debug, thiserror::Error)]
pub enum CoreError {
    /// Its ELF headers cannot be read.
    #[error("its ELF headers are cut short or corrupt: {0}")]
    Elf(#[from] object::Error),
    /// It is an executable or a library.
    #[error("it is an ELF file, but not a core file")]
    NotCore,
    /// It is a host's core, or its notes are damaged.
    #[error("it has no readable AMDGPU note: it is no GPU core file, or its start is damaged")]
    NoGpuState,
}

/// An opened core file.
pub struct CoreFile {
    snapshot: Snapshot,
    answers: Answers,
    contents: Contents,
    /// Whether the snapshot is one that our agent took.
    ours: bool,
    /// Where to look for source lines that the core lacks.
    pub source_map: SourceMap,
}

#[derive(Default)]
struct Contents {
    memory: LoadedSegments,
    driver_note: Option<DriverNote>,
    state_note: Option<Bytes>,
    /// Our other notes, by type and by the number that each starts with.
    numbered_notes: HashMap<(u32, u64), Bytes>,
    /// The size of the files, which bounds what is copied out of them.
    size: u64,
    cut_short: bool,
}

impl CoreFile {
    /// Opens a GPU core file. The runtime's lacks host memory, which the same process's own core
    /// can supply.
    ///
    /// # Errors
    /// Nothing of the GPU's state can be read. Lesser damage is listed as missing in the report.
    pub fn open(core: &Bytes, host_core: Option<&Bytes>) -> Result<Self, CoreError> {
        let mut contents = Contents::default();
        [core]
            .into_iter()
            .chain(host_core)
            .try_for_each(|file| contents.add(file))?;
        let state = contents.state_note.as_deref().map(parse_state);
        let ours = matches!(state, Some(Ok(_)));
        let (mut snapshot, answers) = match state {
            Some(Ok(state)) => contents.restore(state),
            other => {
                let note = contents.driver_note.as_ref().ok_or(CoreError::NoGpuState)?;
                let why = other.and_then(Result::err);
                (
                    runtime_core::snapshot(note, &contents.memory, contents.size, why),
                    Answers::default(),
                )
            }
        };
        if contents.cut_short {
            let missing = Missing::new("the end of the core file", "it was cut short");
            snapshot
                .missing
                .insert(0, missing.remedy("check free space and ulimit -c"));
        }
        Ok(Self {
            snapshot,
            answers,
            contents,
            ours,
            source_map: SourceMap::default(),
        })
    }

    /// Adds to the `--library` and `--own` options of the run.
    pub fn add_library_paths(&mut self, paths: &[LibraryPath]) {
        self.snapshot.library_paths.extend_from_slice(paths);
    }

    /// Starts a diagnosis, which gives the same report as the live one did.
    pub fn context(&self) -> Context<'_> {
        Context::of_core(&self.snapshot, self, self.answers.clone())
    }
}

impl Contents {
    fn add(&mut self, file: &Bytes) -> Result<(), CoreError> {
        let header = FileHeader64::<LE>::parse(&**file)?;
        let endian = header.endian()?;
        if header.e_type(endian) != elf::ET_CORE {
            return Err(CoreError::NotCore);
        }
        self.size += file.len() as u64;
        for segment in header.program_headers(endian, &**file)? {
            let (offset, size) = segment.file_range(endian);
            let present = size.min((file.len() as u64).saturating_sub(offset));
            // At its size limit the runtime leaves the remaining headers empty.
            self.cut_short |= present < size || segment.p_type(endian) == elf::PT_NULL;
            let Some(bytes) = file.slice(offset, present) else {
                continue;
            };
            match segment.p_type(endian) {
                elf::PT_LOAD => self.memory.add(segment.p_vaddr(endian), bytes),
                elf::PT_NOTE => self.add_notes(&bytes),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_notes(&mut self, segment: &Bytes) {
        let Ok(mut notes) = NoteIterator::<FileHeader64<LE>>::new(LE, 4, segment) else {
            return;
        };
        while let Ok(Some(note)) = notes.next() {
            let offset =
                (note.desc().as_ptr().addr() as u64).wrapping_sub(segment.as_ptr().addr() as u64);
            let size = note.desc().len() as u64;
            match (note.name(), note.n_type(LE).0) {
                (DRIVER_NOTE_NAME, NT_AMDGPU_CORE_STATE) => {
                    self.driver_note = DriverNote::parse(note.desc())
                }
                (NOTE_NAME, NT_STATE) => self.state_note = segment.slice(offset, size),
                (NOTE_NAME, kind) => {
                    if let Some(number) = u64_at(note.desc(), 0) {
                        let body = segment.slice(offset + 8, size - 8);
                        self.numbered_notes
                            .extend(body.map(|body| ((kind, number), body)));
                    }
                }
                _ => {}
            }
        }
    }

    /// Gives the snapshot's regions their bytes back.
    fn restore(&self, state: State) -> (Snapshot, Answers) {
        let State {
            mut snapshot,
            answers,
            region_sizes,
        } = state;
        let mut budget = self.size;
        let regions = snapshot
            .queues
            .iter_mut()
            .flat_map(|queue| regions_mut(&mut queue.state));
        for (region, size) in regions.zip(region_sizes) {
            region.bytes = self.memory.copy(region.address, size.min(budget));
            budget -= region.bytes.len() as u64;
        }
        let earlier = snapshot
            .queues
            .iter_mut()
            .flat_map(|queue| &mut queue.earlier)
            .flat_map(regions_mut);
        let mut complete = true;
        for (index, region) in (0..).zip(earlier) {
            match self.numbered_notes.get(&(NT_EARLIER_REGION, index)) {
                Some(bytes) => region.bytes = bytes.to_vec(),
                None => complete = false,
            }
        }
        // Half of a first sample would make waves seem to have moved.
        if !complete {
            snapshot
                .queues
                .iter_mut()
                .for_each(|queue| queue.earlier = None);
        }
        (snapshot, answers)
    }

    fn file(&self, kind: u32, object: &CodeObject) -> Option<SharedBytes> {
        self.numbered_notes
            .get(&(kind, object.id))
            .map(Bytes::share)
    }
}

fn parse_state(note: &[u8]) -> Result<State, &'static str> {
    const CORRUPT: &str = "the agent's note in this core is corrupt";
    let body = note.get(8..).ok_or(CORRUPT)?;
    if u32_at(note, 4) != Some(crc32fast::hash(body)) {
        return Err(CORRUPT);
    }
    let state = message_pack::parse(body)
        .ok()
        .filter(|_| u32_at(note, 0) == Some(STATE_VERSION));
    state.ok_or("another release of the agent wrote this core")
}

impl Target for CoreFile {
    fn read_memory(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.contents.memory.read(address, buffer)
    }

    fn code_object_bytes(&self, object: &CodeObject) -> Result<SharedBytes, String> {
        match self.contents.file(NT_CODE_OBJECT, object) {
            Some(bytes) => Ok(bytes),
            None if self.ours => Err("the core file does not hold it".to_owned()),
            None => {
                runtime_core::code_object(&object.uri, &self.contents.memory, self.contents.size)
                    .map(|bytes| bytes.share())
            }
        }
    }

    fn debug_file(&self, object: &CodeObject) -> Option<SharedBytes> {
        self.contents.file(NT_DEBUG_FILE, object)
    }

    fn source_path(&self, file: &str) -> PathBuf {
        self.source_map.apply(file)
    }
}
