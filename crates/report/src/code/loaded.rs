//! Questions about device code: whose it is, which line it came from, and what it says.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::rc::Rc;

use object::{Object, ObjectSection, SectionKind};
use rocr_debug_emulate::program::{Code, Disassembled};
use rocr_debug_snapshot::bytes::u32_at;
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::target::Target;
use rocr_debug_snapshot::uri::Uri;
use rocr_debug_snapshot::{CodeObject, Missing};

use super::disassembler::MAX_INSTRUCTION_BYTES;
use super::instructions::InstructionCache;
use super::{CodeFile, Function, Kernel, KernelDescriptor, KernelMetadata, triton};
use crate::answers::{Answers, HostClasses, TritonKernels, TritonParameter};
use crate::bytes::Bytes;
use crate::elf::{ElfFile, demangle};
use crate::file;
use crate::layout::Layout;
use crate::missing::MissingLog;
use crate::model::{Address, Frame};
use crate::process_memory::ProcessMemory;
use crate::source::SourceFiles;

/// How far a question about code is pursued.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// No file is opened.
    Memory,
    /// The code objects' own symbols and metadata too.
    Symbols,
    /// Debug info, sources and a disassembler too.
    Everything,
}

/// The loaded code objects. Each is opened when a question first needs it.
pub(crate) struct LoadedCode<'s> {
    pub depth: Depth,
    pub sources: SourceFiles<'s>,
    objects: &'s [CodeObject],
    target: &'s dyn Target,
    memory: Rc<ProcessMemory<'s>>,
    missing: Rc<MissingLog>,
    /// Indices of the objects, by load address.
    load_order: Vec<usize>,
    files: Vec<OnceCell<Option<CodeFile>>>,
    /// Why an object could not be read, by its id.
    unreadable: RefCell<BTreeMap<u64, String>>,
    /// Whether an object has failed to open that was not known to be unreadable.
    lacked_file: Cell<bool>,
    /// By descriptor.
    kernels: RefCell<HashMap<u64, Option<Rc<Kernel>>>>,
    triton_kernels: RefCell<TritonKernels>,
    /// For each object, the program or the library that it came in.
    host_files: Vec<OnceCell<Option<ElfFile>>>,
    host_classes: RefCell<HostClasses>,
    instructions: InstructionCache,
}

impl<'s> LoadedCode<'s> {
    pub fn new(
        objects: &'s [CodeObject],
        target: &'s dyn Target,
        memory: &Rc<ProcessMemory<'s>>,
        missing: &Rc<MissingLog>,
        known: Answers,
        depth: Depth,
    ) -> Self {
        let mut load_order: Vec<_> = (0..objects.len()).collect();
        load_order.sort_by_key(|&index| objects[index].load_base);
        Self {
            depth,
            sources: SourceFiles::new(target, known.source_lines),
            objects,
            target,
            memory: Rc::clone(memory),
            missing: Rc::clone(missing),
            load_order,
            files: objects.iter().map(|_| OnceCell::new()).collect(),
            unreadable: known.unreadable_code_objects.into(),
            lacked_file: Cell::new(false),
            kernels: RefCell::default(),
            host_files: objects.iter().map(|_| OnceCell::new()).collect(),
            host_classes: known.host_classes.into(),
            triton_kernels: known.triton_kernels.into(),
            instructions: InstructionCache::new(known.instructions, known.caveats),
        }
    }

    /// What it has learned from files and the disassembler.
    pub fn answers(&self) -> Answers {
        Answers {
            instructions: self.instructions.known.borrow().clone(),
            caveats: self.caveats(),
            source_lines: self.sources.known_lines(),
            unreadable_code_objects: self.unreadable.borrow().clone(),
            triton_kernels: self.triton_kernels.borrow().clone(),
            host_classes: self.host_classes.borrow().clone(),
            ..Answers::default()
        }
    }

    /// What limits the accuracy of the disassembly.
    pub fn caveats(&self) -> Vec<Missing> {
        self.instructions.caveats.lines()
    }

    /// Whether it has wanted a file or an instruction that it was neither given nor could get.
    pub fn has_gaps(&self) -> bool {
        self.lacked_file.get() || self.instructions.fell_short.get()
    }

    /// The code object that is loaded at an address.
    pub fn loaded_at(&self, address: u64) -> Option<&'s CodeObject> {
        Some(&self.objects[self.object_index(address)?])
    }

    /// The file of the code object at an address. A failure to read it is noted as missing.
    pub fn code_file(&self, address: u64) -> Option<&CodeFile> {
        let index = self
            .object_index(address)
            .filter(|_| self.depth != Depth::Memory)?;
        let object = &self.objects[index];
        let open = || {
            let note = |why: String| {
                let what = format!("the symbols of {}", object.uri);
                self.missing.note(Missing::new(what, why.clone()));
                if self
                    .unreadable
                    .borrow_mut()
                    .insert(object.id, why)
                    .is_none()
                {
                    self.lacked_file.set(true);
                }
            };
            self.open(object).map_err(note).ok()
        };
        self.files[index].get_or_init(open).as_ref()
    }

    /// The code objects that have been read so far, with their files.
    pub fn files_used(&self) -> impl Iterator<Item = (&'s CodeObject, &CodeFile)> {
        let files = self.objects.iter().zip(&self.files);
        files.filter_map(|(object, file)| Some((object, file.get()?.as_ref()?)))
    }

    /// Loaded code or constants: from memory, or else from the code object's file.
    pub fn code_bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        self.memory.read(address, size).or_else(|| {
            let file = self.code_file(address)?;
            Some(
                file.elf
                    .loaded_bytes(file.unload(address), size as u64)?
                    .to_vec(),
            )
        })
    }

    /// One word of loaded code.
    pub fn code_word(&self, address: u64) -> Option<u32> {
        u32_at(&self.code_bytes(address, 4)?, 0)
    }

    /// The function that holds a pc.
    pub fn function_at(&self, pc: u64) -> Option<Function> {
        self.code_file(pc)?.function_at(pc)
    }

    /// The name and the addresses of the `__device__` or `__constant__` variable at an address.
    pub fn variable_at(&self, address: u64) -> Option<(String, Range<u64>)> {
        let symbol = self.code_file(address)?.symbol_at(address)?;
        let range = symbol.address..symbol.address.saturating_add(symbol.size);
        (!symbol.is_function && range.contains(&address)).then(|| (demangle(&symbol.name), range))
    }

    /// The function and line of a pc, with the line's text, then each call that it is inlined
    /// through. There is always a frame, if only with the address.
    pub fn device_frames(&self, pc: u64) -> Vec<Frame> {
        let mut frames = self
            .code_file(pc)
            .map(|file| file.frames(pc))
            .unwrap_or_default();
        if frames.is_empty() {
            frames.push(Frame {
                address: Some(Address(pc)),
                ..Frame::default()
            });
        }
        frames.iter_mut().for_each(|frame| self.sources.fill(frame));
        frames
    }

    /// The frames at `pc` and at each call that led there, given the return addresses.
    pub fn call_stack(&self, pc: u64, callers: &[u64]) -> Vec<Frame> {
        let calls = callers.iter().map(|address| address.wrapping_sub(4));
        std::iter::once(pc)
            .chain(calls)
            .flat_map(|pc| self.device_frames(pc))
            .collect()
    }

    /// Whether an address lies in a part of a code object that nothing writes once it is loaded.
    pub fn is_read_only(&self, address: u64) -> bool {
        let Some((file, elf)) = self
            .code_file(address)
            .and_then(|file| Some((file, file.elf.elf()?)))
        else {
            return false;
        };
        let address = file.unload(address);
        elf.sections().any(|section| {
            let fixed = matches!(
                section.kind(),
                SectionKind::Text | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
            ) || section.name() == Ok(".got");
            fixed
                && section.address() != 0
                && address.wrapping_sub(section.address()) < section.size()
        })
    }

    /// The kernel whose descriptor is at `kernel_object`.
    pub fn kernel(&self, kernel_object: u64) -> Option<Rc<Kernel>> {
        let read = || {
            let descriptor =
                KernelDescriptor::parse(&self.code_bytes(kernel_object, KernelDescriptor::SIZE)?)?;
            let symbol = self.code_file(kernel_object).and_then(|file| {
                let symbol = file
                    .symbol_at(kernel_object)
                    .filter(|symbol| symbol.address == kernel_object)?;
                Some(symbol.name.strip_suffix(".kd")?.to_owned())
            });
            Some(Rc::new(Kernel {
                name: symbol.as_deref().map(demangle),
                symbol,
                descriptor_address: kernel_object,
                entry: kernel_object.wrapping_add(descriptor.entry_offset),
                descriptor,
            }))
        };
        self.kernels
            .borrow_mut()
            .entry(kernel_object)
            .or_insert_with(read)
            .clone()
    }

    /// The kernel whose own code holds a pc; none for a pc in a function that kernels call.
    pub fn kernel_containing(&self, pc: u64) -> Option<Rc<Kernel>> {
        let file = self.code_file(pc)?;
        self.kernel(file.descriptor_of_entry(file.symbol_at(pc)?.address)?)
    }

    /// What the compiler says of a kernel and its arguments.
    pub fn kernel_metadata(&self, kernel: &Kernel) -> Option<&KernelMetadata> {
        self.code_file(kernel.descriptor_address)?
            .kernel_metadata(kernel.symbol.as_ref()?)
    }

    /// The parameters of a kernel, or why they are not known, if Triton compiled it.
    pub fn triton_parameters(
        &self,
        kernel: &Kernel,
    ) -> Option<Result<Vec<TritonParameter>, String>> {
        let file = &self.code_file(kernel.descriptor_address)?.elf;
        let name = kernel.symbol.as_ref().filter(|_| triton::made(file))?;
        let look_up = || triton::parameters(self.target, name, file.bytes());
        let mut known = self.triton_kernels.borrow_mut();
        let parameters = known.entry(kernel.descriptor_address);
        Some(parameters.or_insert_with(look_up).clone())
    }

    /// The program or the library that the code object at an address came in, unless that file has
    /// been rebuilt. For one that HIP has unpacked to memory, the program.
    pub fn host_file(&self, address: u64) -> Option<&ElfFile> {
        let (index, own) = (self.object_index(address)?, self.code_file(address)?);
        let open = || {
            let uri = Uri::parse(&self.objects[index].uri)?;
            let holds_it = |path: &PathBuf| {
                file::read_part(path, uri.offset, uri.size).is_ok_and(|it| *it == **own.elf.bytes())
            };
            let path = match uri.path.clone() {
                Some(path) => Some(path).filter(holds_it)?,
                None => self.target.executable()?,
            };
            ElfFile::new(file::read_symbols(&path).ok()?, Some(&path)).ok()
        };
        self.host_files[index].get_or_init(open).as_ref()
    }

    /// The layout of a class that the code object at an address declares at a place in its DWARF.
    /// What `look_up` finds in the [`Self::host_file`] is kept for the core file.
    pub fn host_class(
        &self,
        address: u64,
        place: u64,
        look_up: impl FnOnce() -> Option<Layout>,
    ) -> Option<Layout> {
        let mut known = self.host_classes.borrow_mut();
        let classes = known.entry(self.loaded_at(address)?.load_base).or_default();
        classes.entry(place).or_insert_with(look_up).clone()
    }

    /// The size of a kernel's arguments, unless that is past belief.
    pub fn kernarg_size(&self, kernel: &Kernel) -> Option<u32> {
        let size = match kernel.descriptor.kernarg_size {
            0 => self.kernel_metadata(kernel)?.kernarg_size,
            size => size,
        };
        (size <= Kernel::MAX_ARGUMENT_BYTES).then_some(size)
    }

    /// The wave size of the code at a pc.
    pub fn lanes_at(&self, pc: u64) -> Option<u32> {
        let kernel = self
            .kernel_containing(pc)
            .or_else(|| self.kernel(self.code_file(pc)?.any_descriptor()?))?;
        Some(kernel.descriptor.lanes())
    }

    /// The instructions that start in a range, whose own start must be that of one.
    ///
    /// Gives none if the code cannot be read or there is no disassembler, which it notes as missing.
    pub fn instructions(
        &self,
        isa: &'static Isa,
        lanes: u32,
        range: Range<u64>,
    ) -> Option<Vec<Disassembled>> {
        if self.depth != Depth::Everything {
            return None;
        }
        let size = range.end.checked_sub(range.start)?;
        let with_tail = self.code_bytes(
            range.start,
            size.saturating_add(MAX_INSTRUCTION_BYTES as u64) as usize,
        );
        let code = with_tail.or_else(|| self.code_bytes(range.start, size as usize))?;
        self.instructions
            .decode(isa, lanes, &code, range, &self.missing)
    }

    fn object_index(&self, address: u64) -> Option<usize> {
        let objects = self.objects;
        let after = self
            .load_order
            .partition_point(|&index| objects[index].load_base <= address);
        let index = *self.load_order[..after].last()?;
        (address - objects[index].load_base < objects[index].load_size).then_some(index)
    }

    fn open(&self, object: &CodeObject) -> Result<CodeFile, String> {
        if let Some(why) = self.unreadable.borrow().get(&object.id) {
            return Err(why.clone());
        }
        let bytes = Bytes::from(self.target.code_object_bytes(object)?);
        if self.depth != Depth::Everything {
            return Ok(CodeFile::new(
                ElfFile::without_debug_info(bytes),
                object.load_delta,
            ));
        }
        let elf = match self.target.debug_file(object) {
            Some(debug_file) => ElfFile::with_debug_file(bytes, Some(debug_file.into())),
            None => {
                let path = Uri::parse(&object.uri).and_then(|uri| uri.path);
                ElfFile::new(bytes, path.as_deref())
                    .map_err(|error| format!("it is not a valid ELF file: {error}"))?
            }
        };
        Ok(CodeFile::new(elf, object.load_delta))
    }
}

/// The code as waves of one processor and size read it.
pub(crate) struct Disassembling<C> {
    pub code: C,
    pub isa: &'static Isa,
    pub lanes: u32,
}

impl<'s, C: Deref<Target = LoadedCode<'s>>> Code for Disassembling<C> {
    fn function_range(&self, pc: u64) -> Option<Range<u64>> {
        Some(self.code.function_at(pc)?.range)
    }

    fn disassemble(&self, range: Range<u64>) -> Option<Vec<Disassembled>> {
        self.code.instructions(self.isa, self.lanes, range)
    }
}
