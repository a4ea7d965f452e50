//! Disassembly, of which each instruction is kept: a core file gives it again without a disassembler.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use rocr_debug_emulate::instruction::with_halves_shown;
use rocr_debug_emulate::program::Disassembled;
use rocr_debug_snapshot::Missing;
use rocr_debug_snapshot::isa::Isa;

use super::disassembler::Disassembler;
use super::encoding::encoded_size;
use crate::answers::Instructions;
use crate::missing::MissingLog;

pub(super) struct InstructionCache {
    pub known: RefCell<Instructions>,
    /// What limits their accuracy.
    pub caveats: MissingLog,
    /// Whether an instruction was wanted that is not known, and no disassembler could give.
    pub fell_short: Cell<bool>,
    /// By processor and wave size.
    disassemblers: RefCell<HashMap<(&'static str, u32), Opened>>,
}

type Opened = Result<Rc<Disassembler>, Missing>;

impl InstructionCache {
    pub fn new(known: Instructions, caveats: Vec<Missing>) -> Self {
        Self {
            known: known.into(),
            caveats: MissingLog::new(caveats),
            fell_short: Cell::new(false),
            disassemblers: RefCell::default(),
        }
    }

    /// The instructions that start in a range. `code` starts where the range does.
    pub fn decode(
        &self,
        isa: &'static Isa,
        lanes: u32,
        code: &[u8],
        range: Range<u64>,
        missing: &MissingLog,
    ) -> Option<Vec<Disassembled>> {
        let mut instructions = Vec::new();
        let mut address = range.start;
        while address < range.end {
            let known = self.known.borrow().get(&address).cloned();
            let (size, text) = match known.filter(|known| known.0 >= 4) {
                Some(known) => known,
                None => {
                    let disassembler = self.disassembler(isa, lanes, missing)?;
                    let rest = &code[(address - range.start) as usize..];
                    self.decode_one(&disassembler, isa, rest, address)?
                }
            };
            instructions.push(Disassembled {
                address,
                size,
                text,
            });
            address = address.checked_add(size.into())?;
        }
        Some(instructions)
    }

    fn decode_one(
        &self,
        disassembler: &Disassembler,
        isa: &Isa,
        code: &[u8],
        address: u64,
    ) -> Option<(u32, Option<String>)> {
        let decoded = match disassembler.decode(code, address) {
            Some((size, text)) => (size, Some(with_halves_shown(text, code))),
            None if disassembler.processor == isa.name => (encoded_size(isa.family, code), None),
            None => {
                let why = format!(
                    "{} does not know {}, so its code was read as {}'s",
                    disassembler.library, isa.name, disassembler.processor
                );
                let remedy = format!(
                    "install a newer comgr, or libLLVM {} or later",
                    isa.first_llvm
                );
                self.caveats
                    .note(Missing::new("some instructions", why).remedy(remedy));
                (encoded_size(isa.family, code), None)
            }
        };
        self.known.borrow_mut().insert(address, decoded.clone());
        Some(decoded)
    }

    fn disassembler(
        &self,
        isa: &'static Isa,
        lanes: u32,
        missing: &MissingLog,
    ) -> Option<Rc<Disassembler>> {
        let open = || Disassembler::open(isa, lanes).map(Rc::new);
        match self
            .disassemblers
            .borrow_mut()
            .entry((isa.name, lanes))
            .or_insert_with(open)
        {
            Ok(disassembler) => Some(Rc::clone(disassembler)),
            Err(why) => {
                missing.note(why.clone());
                self.fell_short.set(true);
                None
            }
        }
    }
}
