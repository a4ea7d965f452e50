//! Questions about device code: whose it is, which line it came from, and what it says.

use std::ops::Range;
use std::rc::Rc;

use rocr_debug_snapshot::bytes::u32_at;
use rocr_debug_snapshot::isa::Isa;
use rocr_debug_snapshot::uri::Uri;
use rocr_debug_snapshot::{CodeObject, Missing};

use super::{Context, cached};
use crate::bytes::Bytes;
use crate::code::disassembler::Disassembler;
use crate::code::{CodeFile, Function, Instruction, Kernel, KernelDescriptor, KernelMetadata};
use crate::elf::{ElfFile, demangle};
use crate::model::{Address, Frame};

/// gfx10's image instructions with separate address registers.
const MAX_INSTRUCTION_BYTES: u64 = 20;

impl<'s> Context<'s> {
    /// The code object that is loaded at an address.
    pub fn loaded_at(&self, address: u64) -> Option<&'s CodeObject> {
        Some(&self.snapshot.code_objects[self.object_index(address)?])
    }

    /// The file of the code object at an address. A failure to read it is noted as missing.
    pub fn code_file(&self, address: u64) -> Option<&CodeFile> {
        let index = self.object_index(address)?;
        let object = &self.snapshot.code_objects[index];
        let open = || {
            let note = |why: String| {
                let what = format!("the symbols of {}", object.uri);
                self.missing(Missing::new(what, why.clone()));
                self.answers
                    .borrow_mut()
                    .unreadable_code_objects
                    .insert(object.id, why);
            };
            self.open(object).map_err(note).ok()
        };
        self.files[index].get_or_init(open).as_ref()
    }

    /// The code objects that analysis has read so far, with their files.
    pub fn code_objects_used(&self) -> impl Iterator<Item = (&'s CodeObject, &CodeFile)> {
        let files = self.snapshot.code_objects.iter().zip(&self.files);
        files.filter_map(|(object, file)| Some((object, file.get()?.as_ref()?)))
    }

    /// Loaded code or constants: from memory, or else from the code object's file.
    pub fn code_bytes(&self, address: u64, size: usize) -> Option<Vec<u8>> {
        self.read(address, size).or_else(|| {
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
        frames.iter_mut().for_each(|frame| self.add_source(frame));
        frames
    }

    /// The kernel whose descriptor is at `kernel_object`.
    pub fn kernel(&self, kernel_object: u64) -> Option<Rc<Kernel>> {
        cached(&self.kernels, kernel_object, || {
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
        })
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

    /// The wave size of the code at a pc.
    pub(crate) fn lanes_at(&self, pc: u64) -> Option<u32> {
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
    ) -> Option<Vec<Instruction>> {
        let size = range.end.checked_sub(range.start)?;
        let with_tail = self.code_bytes(
            range.start,
            size.saturating_add(MAX_INSTRUCTION_BYTES) as usize,
        );
        let code = with_tail.or_else(|| self.code_bytes(range.start, size as usize))?;
        let mut instructions = Vec::new();
        let mut address = range.start;
        while address < range.end {
            let known = self
                .answers()
                .instructions
                .get(&address)
                .filter(|known| known.0 >= 4)
                .cloned();
            let (size, text) = match known {
                Some(known) => known,
                None => self.disassemble(
                    isa,
                    lanes,
                    &code[(address - range.start) as usize..],
                    address,
                )?,
            };
            instructions.push(Instruction {
                address,
                size,
                text,
            });
            address = address.checked_add(size.into())?;
        }
        Some(instructions)
    }

    fn disassemble(
        &self,
        isa: &'static Isa,
        lanes: u32,
        code: &[u8],
        address: u64,
    ) -> Option<(u32, Option<String>)> {
        let disassembler = self.disassembler(isa, lanes)?;
        let decoded = match disassembler.decode(code, address) {
            Some((size, text)) => (size, Some(text)),
            None if disassembler.processor == isa.name => (4, None),
            None => {
                let why = format!(
                    "{} does not know {}, so its code was read as {}'s",
                    disassembler.library, isa.name, disassembler.processor
                );
                let remedy = format!(
                    "install a newer comgr, or libLLVM {} or later",
                    isa.first_llvm
                );
                let caveat = Missing::new("some instructions", why).remedy(remedy);
                let caveats = &mut self.answers.borrow_mut().caveats;
                if !caveats.contains(&caveat) {
                    caveats.push(caveat);
                }
                // In every family, the encodings whose top two bits are set take two words.
                (if u32_at(code, 0)? >> 30 == 3 { 8 } else { 4 }, None)
            }
        };
        self.answers
            .borrow_mut()
            .instructions
            .insert(address, decoded.clone());
        Some(decoded)
    }

    fn disassembler(&self, isa: &'static Isa, lanes: u32) -> Option<Rc<Disassembler>> {
        cached(&self.disassemblers, (isa.name, lanes), || {
            Disassembler::open(isa, lanes)
                .map(Rc::new)
                .map_err(|missing| self.missing(missing))
                .ok()
        })
    }

    fn object_index(&self, address: u64) -> Option<usize> {
        let objects = &self.snapshot.code_objects;
        let after = self
            .load_order
            .partition_point(|&index| objects[index].load_base <= address);
        let index = *self.load_order[..after].last()?;
        (address - objects[index].load_base < objects[index].load_size).then_some(index)
    }

    fn open(&self, object: &CodeObject) -> Result<CodeFile, String> {
        if let Some(why) = self.answers().unreadable_code_objects.get(&object.id) {
            return Err(why.clone());
        }
        let bytes = Bytes::from(self.target.code_object_bytes(object)?);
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
