//! Finds a disassembler on this machine: ROCm's comgr, or else LLVM. Neither is needed.

mod comgr;
mod llvm;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rocr_debug_snapshot::Missing;
use rocr_debug_snapshot::bytes::{Field, bit, u32_at};
use rocr_debug_snapshot::isa::{Family, Isa};

use super::encoding::{self, LITERAL};

/// The variable that chooses the disassembler: `none`, `comgr`, `llvm`, or a library of either.
pub const DISASSEMBLER_VARIABLE: &str = "ROCR_DEBUG_DISASSEMBLER";

const COMGR_SONAMES: [&str; 2] = ["libamd_comgr.so.3", "libamd_comgr.so.2"];
const LLVM_VERSIONS: std::ops::RangeInclusive<u32> = 14..=24;

/// gfx10's image instructions with separate address registers.
pub(super) const MAX_INSTRUCTION_BYTES: usize = 20;

static RUNTIME: OnceLock<PathBuf> = OnceLock::new();

/// Has a comgr beside this runtime tried last. A wheel keeps one there, under any of its names.
pub fn look_beside(runtime: &Path) {
    RUNTIME.get_or_init(|| runtime.to_owned());
}

trait Engine {
    /// The size and text of the instruction that `code` starts with.
    fn decode(&self, code: &[u8], address: u64) -> Option<(u32, String)>;
}

/// A disassembler for one processor and wave size.
pub struct Disassembler {
    engine: Box<dyn Engine>,
    family: Family,
    has_long_literals: bool,
    /// The library that does the work.
    pub library: String,
    /// The processor that it was given, which is a relative where it lacks the true one.
    pub processor: &'static str,
}

impl Disassembler {
    /// Opens the first library that knows the processor, or else a close relative of it.
    ///
    /// # Errors
    /// Says why there is none, and what to install.
    pub fn open(isa: &'static Isa, lanes: u32) -> Result<Self, Missing> {
        let choice = std::env::var_os(DISASSEMBLER_VARIABLE).unwrap_or_default();
        let wave64 = lanes == 64 && isa.has_wave32;
        let libraries = libraries(&choice, wave64);

        let open = |isa: &'static Isa| {
            libraries.iter().find_map(|library| {
                let engine = open_engine(library, isa, wave64)?;
                Some(Self {
                    engine,
                    family: isa.family,
                    has_long_literals: isa.has_long_literals,
                    library: library.display().to_string(),
                    processor: isa.name,
                })
            })
        };
        open(isa)
            .or_else(|| open(isa.older_relative()?))
            .ok_or_else(|| why_none(&choice, isa))
    }

    /// The size and text of the instruction that `code` starts with, if it is a valid one.
    pub fn decode(&self, code: &[u8], address: u64) -> Option<(u32, String)> {
        // LLVM 22 crashes on an operand whose literal it cannot read, so there are always bytes for it.
        let mut padded = [0; MAX_INSTRUCTION_BYTES];
        let present = code.len().min(padded.len());
        padded[..present].copy_from_slice(&code[..present]);
        if has_reserved_selector(&padded) || !self.has_long_literals && asks_for_third_word(&padded)
        {
            return None;
        }
        // It also crashes on `v_fmaak_f16` and its kin if their constant is the mark of a literal.
        if encoding::constant(self.family, &padded) == Some(LITERAL) {
            return None;
        }
        let decoded = self.engine.decode(&padded, address);
        let (size, text) = decoded.or_else(|| self.decode_llvm_23(padded, address))?;
        let fits = size != 0 && size % 4 == 0 && size as usize <= code.len();
        fits.then(|| (size, text.trim().to_owned()))
    }

    /// From gfx10 on, LLVM 23 fills the sources that a long vector instruction has no use for with
    /// the constant 0. Earlier releases refuse anything there but zero bits, which mean `s0`.
    fn decode_llvm_23(
        &self,
        mut code: [u8; MAX_INSTRUCTION_BYTES],
        address: u64,
    ) -> Option<(u32, String)> {
        const CONSTANT_ZERO: u32 = 0x80;
        const ANOTHER_REGISTER: u32 = 4;
        let (first, mut sources) = (u32_at(&code, 0)?, u32_at(&code, 4)?);
        let is_vop3_or_vop3p = Field(31, 26).of(first) == 0x35 || Field(31, 24).of(first) == 0xcc;
        let mut decode_with = |sources: u32| {
            code[4..8].copy_from_slice(&sources.to_le_bytes());
            self.engine.decode(&code, address)
        };
        for source in [Field(26, 18), Field(17, 9), Field(8, 0)] {
            if !is_vop3_or_vop3p || source.of(sources) != CONSTANT_ZERO {
                break;
            }
            sources ^= CONSTANT_ZERO << source.1;
            if let Some(decoded) = decode_with(sources) {
                // A source that is in use would now read `s0`, and change with the register.
                let changed = decode_with(sources | ANOTHER_REGISTER << source.1);
                return changed
                    .is_none_or(|changed| changed == decoded)
                    .then_some(decoded);
            }
        }
        None
    }
}

fn is_sdwa(word: u32) -> bool {
    const SDWA_OPERAND: u32 = 0xf9;
    !bit(word, 31) && Field(8, 0).of(word) == SDWA_OPERAND
}

/// A gfx9 instruction of two words with a literal among its operands. LLVM reads no more than two
/// for these processors, however many it is given.
fn asks_for_third_word(code: &[u8]) -> bool {
    const VOP3: u32 = 0x34;
    const MUBUF: u32 = 0x38;
    const MTBUF: u32 = 0x3a;
    let (Some(first), Some(second)) = (u32_at(code, 0), u32_at(code, 4)) else {
        return false;
    };
    let is_literal = |field: Field| field.of(second) == LITERAL;
    match Field(31, 26).of(first) {
        VOP3 => [Field(8, 0), Field(17, 9), Field(26, 18)]
            .into_iter()
            .any(is_literal),
        MUBUF | MTBUF => is_literal(Field(31, 24)),
        // Bits 23 and 31 make the two sources scalar.
        _ if is_sdwa(first) => {
            bit(second, 23) && is_literal(Field(7, 0))
                || bit(second, 31) && Field(16, 9).of(first) == LITERAL
        }
        _ => false,
    }
}

/// An SDWA instruction with a reserved value in a selector, on which LLVM's printer crashes
/// (`AMDGPUInstPrinter::printSDWASel`). No compiler emits one, but a wave can jump into data.
fn has_reserved_selector(code: &[u8]) -> bool {
    const COMPARISON: u32 = 0x3e;
    let (Some(word), Some(selectors)) = (u32_at(code, 0), u32_at(code, 4)) else {
        return false;
    };

    let all_ones = |field: Field| field.of(selectors) == field.of(u32::MAX);
    let has_destination = Field(31, 25).of(word) != COMPARISON;
    let bad_destination = has_destination && (all_ones(Field(10, 8)) || all_ones(Field(12, 11)));
    is_sdwa(word) && (bad_destination || all_ones(Field(18, 16)) || all_ones(Field(26, 24)))
}

fn libraries(choice: &OsStr, wave64: bool) -> Vec<OsString> {
    let comgr = COMGR_SONAMES.map(OsString::from);
    let llvm = LLVM_VERSIONS.rev().flat_map(|version| {
        [
            format!("libLLVM.so.{version}.1").into(),
            format!("libLLVM-{version}.so.1").into(),
        ]
    });
    let names = COMGR_SONAMES.into_iter().chain(["libamd_comgr.so"]);
    let beside = names.filter_map(|name| Some(RUNTIME.get()?.with_file_name(name).into()));
    match choice.to_str() {
        Some("none") => Vec::new(),
        Some("comgr") => comgr.into_iter().chain(beside).collect(),
        Some("llvm") => llvm.collect(),
        // comgr cannot be told the wave size, and would print half of each lane mask.
        Some("") if wave64 => llvm.chain(comgr).chain(beside).collect(),
        Some("") => comgr.into_iter().chain(llvm).chain(beside).collect(),
        _ => vec![choice.to_owned()],
    }
}

fn open_engine(name: &OsStr, isa: &Isa, wave64: bool) -> Option<Box<dyn Engine>> {
    let library = llvm::load(name)?;
    if comgr::is_comgr(library) {
        Some(Box::new(comgr::Comgr::new(library, isa)?))
    } else {
        Some(Box::new(llvm::Llvm::new(library, name, isa, wave64)?))
    }
}

fn why_none(choice: &OsStr, isa: &Isa) -> Missing {
    if choice.is_empty() {
        let why = format!("no comgr or LLVM library here knows {}", isa.name);
        let remedy = format!(
            "install ROCm's comgr, or libLLVM {} or later",
            isa.first_llvm
        );
        return Missing::new("disassembly", why).remedy(remedy);
    }
    let why = format!(
        "{DISASSEMBLER_VARIABLE}={} gives no disassembler for {}",
        choice.display(),
        isa.name
    );
    Missing::new("disassembly", why).remedy(format!("unset {DISASSEMBLER_VARIABLE}"))
}
