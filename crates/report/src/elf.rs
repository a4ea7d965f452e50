//! Symbols and source lines of one ELF file, host or device. Each is parsed on first use.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fmt::Write as _;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::bytes::Bytes;
use crate::file;
use crate::model::Frame;

/// The variable that lists more directories of separate debug files, split by colons.
pub const DEBUG_PATH_VARIABLE: &str = "ROCR_DEBUG_FILE_PATH";

/// A compressed section may grow to this many times its file; a corrupt header could ask for any size.
const MAX_INFLATION: u64 = 16;

/// How DWARF is read.
pub type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;

/// A parsed ELF header, with its section and symbol tables found.
pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

type DebugInfo = (Arc<gimli::Dwarf<Reader>>, addr2line::Context<Reader>);

/// A function or a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its mangled name.
    pub name: String,
    /// Its address in the file.
    pub address: u64,
    /// Its size.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
    /// Whether the file gives it no size, so that it is taken to reach the next.
    pub is_unsized: bool,
}

/// A symbol whose name has not been read.
struct SymbolEntry {
    address: u64,
    size: u64,
    index: object::SymbolIndex,
    dynamic: bool,
}

/// One ELF file, and the separate debug file that belongs to it.
pub struct ElfFile {
    bytes: Bytes,
    debug_file: Option<Bytes>,
    symbols: OnceCell<Vec<SymbolEntry>>,
    dwarf: OnceCell<Option<DebugInfo>>,
}

impl ElfFile {
    /// Takes a 64-bit little-endian ELF file. If it has no DWARF, looks for its debug file by
    /// build id and by debug link; `path` is where the file itself lies.
    ///
    /// # Errors
    /// The bytes are not such a file.
    pub fn new(bytes: Bytes, path: Option<&Path>) -> Result<Self, object::Error> {
        let elf = Elf::parse(&bytes)?;
        let debug_file = if has_dwarf(&elf) {
            None
        } else {
            find_debug_file(&elf, path)
        };
        Ok(Self::with_debug_file(bytes, debug_file))
    }

    pub(crate) fn with_debug_file(bytes: Bytes, debug_file: Option<Bytes>) -> Self {
        Self {
            bytes,
            debug_file,
            symbols: OnceCell::new(),
            dwarf: OnceCell::new(),
        }
    }

    /// A file of which only the symbols will be read.
    pub(crate) fn without_debug_info(bytes: Bytes) -> Self {
        Self {
            dwarf: OnceCell::from(None),
            ..Self::with_debug_file(bytes, None)
        }
    }

    /// The file's contents.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The separate debug file, if one was found.
    pub fn debug_file(&self) -> Option<&Bytes> {
        self.debug_file.as_ref()
    }

    /// The file's headers.
    pub fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse(&*self.bytes).ok()
    }

    /// What the file loads at an address.
    pub fn loaded_bytes(&self, address: u64, size: u64) -> Option<&[u8]> {
        self.elf()?
            .segments()
            .find_map(|segment| segment.data_range(address, size).ok()?)
    }

    /// The symbol that covers an address.
    pub fn symbol_at(&self, address: u64) -> Option<Symbol> {
        let symbols = self.symbols();
        let entry = symbols[..symbols.partition_point(|entry| entry.address <= address)].last()?;
        (address - entry.address < entry.size.max(1)).then(|| self.read_symbol(entry))?
    }

    /// The variables whose mangled names contain a text.
    pub(crate) fn variables_with(&self, text: &str) -> Vec<Symbol> {
        let Ok(elf) = Elf::parse(&**self.richest()) else {
            return Vec::new();
        };
        let is_stripped = elf.symbols().next().is_none();
        let symbols = (elf.symbols()).chain(elf.dynamic_symbols().filter(|_| is_stripped));
        let variables = symbols.filter(|it| it.kind() == SymbolKind::Data && it.is_definition());
        let variables = variables.filter_map(|it| {
            Some(Symbol {
                name: it
                    .name()
                    .ok()
                    .filter(|name| name.contains(text))?
                    .to_owned(),
                address: it.address(),
                size: it.size(),
                is_function: false,
                is_unsized: it.size() == 0,
            })
        });
        variables.collect()
    }

    /// The addresses of the symbols of one size, which is how kernel descriptors are found.
    pub(crate) fn symbols_of_size(&self, size: u64) -> impl Iterator<Item = u64> {
        self.symbols()
            .iter()
            .filter(move |entry| entry.size == size)
            .map(|entry| entry.address)
    }

    /// The DWARF sections, if there are any.
    pub fn dwarf(&self) -> Option<&gimli::Dwarf<Reader>> {
        self.debug_info().map(|(dwarf, _)| &**dwarf)
    }

    /// The index from addresses to compilation units, functions and lines.
    pub fn addr2line(&self) -> Option<&addr2line::Context<Reader>> {
        self.debug_info().map(|(_, context)| context)
    }

    /// The function and line of an address, then those of each call that it is inlined through.
    /// Without DWARF, one frame from the symbol table; without that, none.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = self.dwarf_frames(address).unwrap_or_default();
        let symbol = self.symbol_at(address).filter(|symbol| symbol.is_function);
        if frames.is_empty() && symbol.is_some() {
            frames.push(Frame::default());
        }
        let Some((outermost, inlined)) = frames.split_last_mut() else {
            return frames;
        };
        inlined.iter_mut().for_each(|frame| frame.inlined = true);
        if let Some(symbol) = symbol {
            // Line tables alone hold the short name; the symbol has the signature.
            outermost.function = Some(demangle(&symbol.name));
            outermost.offset = Some(address - symbol.address);
        }
        frames
    }

    fn dwarf_frames(&self, address: u64) -> Option<Vec<Frame>> {
        let mut found = self
            .addr2line()?
            .find_frames(address)
            .skip_all_loads()
            .ok()?;
        let mut frames = Vec::new();
        while let Ok(Some(frame)) = found.next() {
            let name = frame
                .function
                .as_ref()
                .and_then(|function| function.raw_name().ok());
            let location = frame.location.as_ref();
            frames.push(Frame {
                function: name.map(|name| demangle(&name)),
                file: location
                    .and_then(|location| location.file)
                    .map(str::to_owned),
                line: location.and_then(|location| location.line),
                column: location
                    .and_then(|location| location.column)
                    .filter(|&column| column != 0),
                ..Frame::default()
            });
        }
        Some(frames)
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        let load = || {
            #[expect(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
            let dwarf = Arc::new(load_dwarf(self.richest())?);
            Some((
                dwarf.clone(),
                addr2line::Context::from_arc_dwarf(dwarf).ok()?,
            ))
        };
        self.dwarf.get_or_init(load).as_ref()
    }

    fn richest(&self) -> &Bytes {
        self.debug_file.as_ref().unwrap_or(&self.bytes)
    }

    fn symbols(&self) -> &[SymbolEntry] {
        self.symbols.get_or_init(|| {
            let mut entries = symbol_entries(self.richest(), false);
            if entries.is_empty() {
                entries = symbol_entries(&self.bytes, true);
            }
            // Of several symbols at one address, a search finds the last: the largest.
            entries.sort_unstable_by_key(|entry| (entry.address, entry.size, entry.index.0));
            if let Some(elf) = self.elf() {
                extend_unsized_kernels(&elf, &mut entries);
            }
            entries
        })
    }

    fn read_symbol(&self, entry: &SymbolEntry) -> Option<Symbol> {
        let elf = Elf::parse(if entry.dynamic {
            &self.bytes
        } else {
            self.richest()
        })
        .ok()?;
        let table = if entry.dynamic {
            elf.elf_dynamic_symbol_table()
        } else {
            elf.elf_symbol_table()
        };
        let symbol = table.symbol(entry.index).ok()?;
        Some(Symbol {
            name: String::from_utf8_lossy(table.symbol_name(LittleEndian, symbol).ok()?)
                .into_owned(),
            address: entry.address,
            size: entry.size,
            is_function: symbol.st_type() != object::elf::STT_OBJECT,
            is_unsized: symbol.st_size.get(LittleEndian) == 0,
        })
    }
}

/// The C++ name that a symbol stands for, or the symbol itself.
pub fn demangle(symbol: &str) -> String {
    // Without the prefix test, a C function named `f` would come out as the type `float`.
    let parsed = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::Symbol::new(symbol).ok())
        .flatten();
    parsed
        .and_then(|parsed| parsed.demangle().ok())
        .unwrap_or_else(|| symbol.to_owned())
}

/// Kernels written in assembly, as rocBLAS's are, have no size. Each reaches the next symbol.
fn extend_unsized_kernels(elf: &Elf, entries: &mut [SymbolEntry]) {
    let is_for_gpu = elf.elf_header().e_machine.get(LittleEndian) == object::elf::EM_AMDGPU;
    let Some(text) = elf.section_by_name(".text").filter(|_| is_for_gpu) else {
        return;
    };
    let mut end = text.address().saturating_add(text.size());
    for entry in entries.iter_mut().rev() {
        if (text.address()..end).contains(&entry.address) {
            if entry.size == 0 {
                entry.size = end - entry.address;
            }
            end = entry.address;
        }
    }
}

fn symbol_entries(bytes: &[u8], dynamic: bool) -> Vec<SymbolEntry> {
    let Ok(elf) = Elf::parse(bytes) else {
        return Vec::new();
    };
    let symbols = if dynamic {
        elf.dynamic_symbols()
    } else {
        elf.symbols()
    };
    symbols
        .filter(|symbol| matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data))
        .filter(|symbol| symbol.is_definition())
        .map(|symbol| SymbolEntry {
            address: symbol.address(),
            size: symbol.size(),
            index: symbol.index(),
            dynamic,
        })
        .collect()
}

fn has_dwarf(elf: &Elf) -> bool {
    elf.section_by_name(".debug_info")
        .is_some_and(|section| section.size() != 0)
}

fn load_dwarf(bytes: &Bytes) -> Option<gimli::Dwarf<Reader>> {
    let elf = Elf::parse(bytes).ok().filter(has_dwarf)?;
    let contents = |id: gimli::SectionId| {
        let range = elf
            .section_by_name(id.name())?
            .compressed_file_range()
            .ok()?;
        if range.format == object::CompressionFormat::None {
            return bytes.slice(range.offset, range.compressed_size);
        }
        if range.uncompressed_size > bytes.len() as u64 * MAX_INFLATION {
            return None;
        }
        Some(Bytes::from(
            range.data(&**bytes).ok()?.decompress().ok()?.into_owned(),
        ))
    };
    let reader = |id| {
        Reader::new(
            contents(id).unwrap_or_else(|| Vec::new().into()),
            gimli::LittleEndian,
        )
    };
    gimli::Dwarf::load(|id| Ok::<_, ()>(reader(id))).ok()
}

/// Looks where gdb does ("Debugging Information in Separate Files" in its manual).
fn find_debug_file(elf: &Elf, path: Option<&Path>) -> Option<Bytes> {
    let listed = std::env::var_os(DEBUG_PATH_VARIABLE).unwrap_or_default();
    let mut roots: Vec<PathBuf> = std::env::split_paths(&listed)
        .filter(|root| root.is_dir())
        .collect();
    roots.push("/usr/lib/debug".into());
    let build_id = elf.build_id().ok().flatten();
    let link = elf.gnu_debuglink().ok().flatten();

    let mut candidates = Vec::new();
    if let Some([first, rest @ ..]) = build_id {
        let mut name = format!(".build-id/{first:02x}/");
        rest.iter()
            .try_for_each(|byte| write!(name, "{byte:02x}"))
            .ok()?;
        candidates.extend(roots.iter().map(|root| root.join(format!("{name}.debug"))));
    }
    if let Some(name) = link.and_then(|(name, _)| Path::new(OsStr::from_bytes(name)).file_name()) {
        if let Some(directory) = path.and_then(Path::parent) {
            let relative = directory.strip_prefix("/").unwrap_or(directory);
            candidates.extend([directory.join(name), directory.join(".debug").join(name)]);
            candidates.extend(roots.iter().map(|root| root.join(relative).join(name)));
        }
        candidates.extend(roots.iter().map(|root| root.join(name)));
    }

    // A stale debug file would give wrong lines.
    let belongs = |bytes: &Bytes| match (Elf::parse(&**bytes), build_id) {
        (Ok(candidate), Some(id)) => has_dwarf(&candidate) && candidate.build_id() == Ok(Some(id)),
        (Ok(_), None) => link.is_some_and(|(_, checksum)| crc32fast::hash(bytes) == checksum),
        (Err(_), _) => false,
    };
    candidates
        .iter()
        .filter_map(|path| file::read(path).ok())
        .find(belongs)
}
