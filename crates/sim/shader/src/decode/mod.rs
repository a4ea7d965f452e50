//! From bytes to executable instructions. LLVM sees each encoding once.

mod encoding;
mod halves;
mod llvm;
mod operand;
mod syntax;

use std::collections::HashMap;

pub use llvm::{Disassembler, Release};
pub(crate) use operand::{Field, Operand, Place};
pub(crate) use syntax::{Syntax, Type};

use crate::device::{Device, PageFault};
use crate::isa::Instruction;
use crate::shader::Error;
use crate::target::{Family, Target};

pub(crate) const PAGE_SIZE: u64 = 4096;
const WORDS_PER_PAGE: usize = PAGE_SIZE as usize / 4;
/// That of an image instruction on gfx10.
const LONGEST_WORDS: usize = 5;

/// The decoded code of one processor and wave size.
pub(crate) struct Code {
    target: Target,
    lanes: usize,
    disassembler: Option<Disassembler>,
    /// Every instruction seen. None depends on its address, so they outlive an invalidation.
    instructions: Vec<Instruction>,
    by_encoding: HashMap<Vec<u8>, u32>,
    /// For each word of a page, the index of the instruction that starts there.
    pages: Vec<[Option<u32>; WORDS_PER_PAGE]>,
    page_indices: HashMap<u64, usize>,
    last_page: Option<(u64, usize)>,
}

impl Code {
    pub fn new(target: Target, lanes: usize) -> Self {
        Self {
            target,
            lanes,
            disassembler: None,
            instructions: Vec::new(),
            by_encoding: HashMap::new(),
            pages: Vec::new(),
            page_indices: HashMap::new(),
            last_page: None,
        }
    }

    pub fn invalidate(&mut self) {
        self.pages.clear();
        self.page_indices.clear();
        self.last_page = None;
    }

    /// The instruction at `pc`.
    #[inline]
    pub fn fetch(
        &mut self,
        pc: u64,
        device: &mut dyn Device,
    ) -> Result<Result<&Instruction, PageFault>, Error> {
        let page = match self.last_page {
            Some((number, page)) if number == pc / PAGE_SIZE => page,
            _ => self.turn_to_page(pc / PAGE_SIZE),
        };
        let word = (pc % PAGE_SIZE / 4) as usize;
        let index = match self.pages[page][word] {
            Some(index) => index,
            None => match self.decode(pc, device)? {
                Some(index) => *self.pages[page][word].insert(index),
                None => return Ok(Err(PageFault)),
            },
        };
        Ok(Ok(&self.instructions[index as usize]))
    }

    /// Looks up what has been decoded on the page that was last fetched from.
    #[inline]
    pub fn last_page<'a>(&'a self) -> Option<impl Fn(u64) -> Option<&'a Instruction>> {
        let (number, page) = self.last_page?;
        let (page, instructions) = (&self.pages[page], &self.instructions[..]);
        Some(move |pc: u64| {
            let index = page[(pc % PAGE_SIZE / 4) as usize].filter(|_| pc / PAGE_SIZE == number)?;
            instructions.get(index as usize)
        })
    }

    fn turn_to_page(&mut self, number: u64) -> usize {
        let page = *self.page_indices.entry(number).or_insert_with(|| {
            self.pages.push([None; WORDS_PER_PAGE]);
            self.pages.len() - 1
        });
        self.last_page = Some((number, page));
        page
    }

    /// Returns `None` if `pc` cannot be read.
    #[cold]
    fn decode(&mut self, pc: u64, device: &mut dyn Device) -> Result<Option<u32>, Error> {
        let mut bytes = Vec::new();
        for address in (pc & !3..).step_by(4).take(LONGEST_WORDS) {
            let mut word = [0; 4];
            if device.fetch(address, &mut word).is_err() {
                break;
            }
            bytes.extend(word);
            if let Some(&index) = self.by_encoding.get(&bytes) {
                return Ok(Some(index));
            }
        }
        if bytes.is_empty() {
            return Ok(None);
        }
        let disassembler = match &mut self.disassembler {
            Some(disassembler) => disassembler,
            none => {
                let release = Release::of(self.target);
                let made = Disassembler::new(release, self.target, self.lanes);
                none.insert(made.map_err(|reason| Error::NoDecoder {
                    release: release.major(),
                    reason,
                })?)
            }
        };
        let family = self.target.family;
        let instruction = if let Some((text, size)) = disassemble(disassembler, family, &bytes) {
            bytes.truncate(size);
            Instruction::new(self.target, self.lanes, text, &bytes)
        } else if let Some(mnemonic) = encoding::mnemonic(disassembler, family, &bytes) {
            let words = bytes.as_chunks().0.iter().take(2);
            let words: Vec<_> = words
                .map(|&word| format!("{:08x}", u32::from_le_bytes(word)))
                .collect();
            Instruction::lacking(format!("{mnemonic} (in the form {})", words.join(" ")))
        } else {
            Instruction::illegal()
        };
        let index = self.instructions.len() as u32;
        self.instructions.push(instruction);
        self.by_encoding.insert(bytes, index);
        Ok(Some(index))
    }
}

/// The text and size of the first instruction in `bytes`.
fn disassemble(llvm: &mut Disassembler, family: Family, bytes: &[u8]) -> Option<(String, usize)> {
    let mut as_encoded = |bytes: &[u8]| match family {
        Family::Gfx11 | Family::Gfx12 => {
            encoding::with_known_opcode(family, bytes, |bytes| halves::disassemble(llvm, bytes))
        }
        _ if family.is_rdna() && halves::is_only_vop3(bytes) => halves::disassemble(llvm, bytes),
        _ => llvm.disassemble(bytes),
    };
    match as_encoded(bytes) {
        None if family.is_rdna() => encoding::without_unused_sources(bytes, as_encoded),
        decoded => decoded,
    }
}

#[cfg(test)]
mod tests;
