//! A launch that `record.cpp` saved, and what its code object says of its arguments.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use object::LittleEndian;
use object::read::elf::{ElfFile64, ProgramHeader};
use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Kernel {
    #[serde(rename = ".symbol")]
    symbol: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u64,
    #[serde(rename = ".size")]
    size: u64,
    #[serde(rename = ".value_kind")]
    kind: String,
}

pub struct Launch {
    pub directory: PathBuf,
    pub symbol: String,
    /// For each pointer's offset among the arguments' bytes, the argument that it is or lies in.
    pub pointers: BTreeMap<u64, usize>,
}

impl Launch {
    pub fn read(directory: &Path) -> Self {
        let symbol = fs::read_to_string(directory.join("symbol")).unwrap();
        let arguments = arguments_of(&symbol, &fs::read(directory.join("code-object")).unwrap());
        let mut pointers = BTreeMap::new();
        for (index, argument) in arguments.iter().enumerate() {
            let offsets = argument.offset..argument.offset + argument.size;
            let saved = offsets.filter(|offset| buffer_file(directory, *offset).exists());
            if !argument.kind.starts_with("hidden") {
                pointers.extend(saved.map(|offset| (offset, index)));
            }
        }
        Self {
            directory: directory.to_owned(),
            symbol,
            pointers,
        }
    }

    /// The bytes of an entry, if the pointer's buffer starts as a table of small integers would.
    pub fn table_width(&self, pointer: u64) -> Option<u64> {
        let contents = fs::read(buffer_file(&self.directory, pointer)).unwrap();
        let words = contents.as_chunks().0.iter().take(16).copied();
        let small = words.map(u32::from_le_bytes).take_while(|&it| it < 1 << 16);
        let words: Vec<u32> = small.collect();
        let is_table = words.len() > 1 && words.iter().any(|&it| it != 0);
        let is_wide = words.iter().skip(1).step_by(2).all(|&it| it == 0);
        is_table.then_some(if is_wide { 8 } else { 4 })
    }
}

fn buffer_file(directory: &Path, pointer: u64) -> PathBuf {
    directory.join(format!("buffer-{pointer}"))
}

fn arguments_of(symbol: &str, code_object: &[u8]) -> Vec<Argument> {
    let elf = ElfFile64::<LittleEndian>::parse(code_object).unwrap();
    let segments = elf.elf_program_headers().iter();
    // Code objects that were linked together keep a note each.
    let notes = segments.filter_map(|it| it.notes(LittleEndian, code_object).unwrap());
    let notes = notes.flatten().map(Result::unwrap);
    let mut kernels = notes
        .filter(|note| note.name() == b"AMDGPU")
        .flat_map(|note| {
            rmp_serde::from_slice::<Metadata>(note.desc())
                .unwrap()
                .kernels
        });
    let kernel = kernels.find(|it| it.symbol.strip_suffix(".kd") == Some(symbol));
    kernel.expect("a kernel has metadata").arguments
}
