//! The MessagePack note that describes each kernel's arguments (LLVM's AMDGPU usage guide,
//! "Code Object V3 and Above Metadata").

use object::LittleEndian;
use object::read::elf::ProgramHeader;
use serde::Deserialize;

use crate::elf::Elf;
use crate::message_pack;

const NT_AMDGPU_METADATA: u32 = 32;

/// What the compiler says of one kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct KernelMetadata {
    /// The symbol of its descriptor, ending in `.kd`.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// Its arguments, hidden ones included.
    #[serde(rename = ".args")]
    pub arguments: Vec<ArgumentMetadata>,
    /// Their size together.
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_size: u32,
    /// Whether its stack has no static bound.
    #[serde(rename = ".uses_dynamic_stack")]
    pub uses_dynamic_stack: bool,
}

/// What the compiler says of one argument.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ArgumentMetadata {
    /// Its name, which HIP usually leaves out.
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// Its type's name, likewise.
    #[serde(rename = ".type_name")]
    pub type_name: Option<String>,
    /// Its offset among the arguments.
    #[serde(rename = ".offset")]
    pub offset: u32,
    /// Its size.
    #[serde(rename = ".size")]
    pub size: u32,
    /// `global_buffer`, `by_value`, `hidden_block_count_x` and so on.
    #[serde(rename = ".value_kind")]
    pub value_kind: String,
}

impl ArgumentMetadata {
    /// Whether it is a pointer to global memory.
    pub fn is_pointer(&self) -> bool {
        self.value_kind == "global_buffer" && self.size == 8
    }
}

#[derive(Deserialize)]
struct Note {
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<KernelMetadata>,
}

/// The kernels of every metadata note that can be read.
pub(super) fn parse(elf: &Elf) -> Vec<KernelMetadata> {
    let mut kernels = Vec::new();
    for header in elf.elf_program_headers() {
        let Ok(Some(mut notes)) = header.notes(LittleEndian, elf.data()) else {
            continue;
        };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == b"AMDGPU"
                && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA
                && let Ok(note) = message_pack::parse::<Note>(note.desc())
            {
                kernels.extend(note.kernels);
            }
        }
    }
    kernels
}
