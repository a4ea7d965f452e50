//! A static archive that holds a bundle as data.

use std::env::consts::ARCH;

use anyhow::{Result, bail};
use object::write::{Object, StandardSection, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};

const MAGIC: &[u8] = b"!<arch>\n";
const MEMBER_HEADER_SIZE: usize = 60;

/// Accepts a name that C can declare.
pub fn identifier(name: &str) -> Result<String, &'static str> {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    match starts_well
        && name
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_')
    {
        true => Ok(name.to_owned()),
        false => Err("it must be a C identifier"),
    }
}

/// An archive that defines `const unsigned char SYMBOL[]` and `const size_t SYMBOL_size`.
pub fn wrap(symbol: &str, bundle: &[u8]) -> Result<Vec<u8>> {
    let size = bundle.len().to_le_bytes();
    let symbols = [
        (symbol.to_owned(), bundle),
        (format!("{symbol}_size"), &size),
    ];
    let object = data_object(&symbols)?;

    // The index, which linkers need: a count, the member's offset for each symbol, and the names.
    let mut names: Vec<u8> = symbols
        .iter()
        .flat_map(|(name, _)| name.bytes().chain([0]))
        .collect();
    names.resize(names.len().next_multiple_of(2), 0);
    let index_size = size_of::<u32>() * (1 + symbols.len()) + names.len();
    let member_offset = u32::try_from(MAGIC.len() + MEMBER_HEADER_SIZE + index_size)?;
    let words = [symbols.len() as u32, member_offset, member_offset].map(u32::to_be_bytes);
    let index = [words.as_flattened(), &names].concat();
    Ok([MAGIC, &member("/", &index), &member("bundle.o/", &object)].concat())
}

fn data_object(symbols: &[(String, &[u8])]) -> Result<Vec<u8>> {
    let architecture = match ARCH {
        "x86_64" => Architecture::X86_64,
        "aarch64" => Architecture::Aarch64,
        other => bail!("cannot write an archive for {other}"),
    };
    let mut object = Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    let section = object.section_id(StandardSection::ReadOnlyData);
    for (name, data) in symbols {
        let value = object.append_section_data(section, data, 64);
        object.add_symbol(Symbol {
            name: name.clone().into(),
            value,
            size: data.len() as u64,
            kind: SymbolKind::Data,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    }
    // Without this note the linker gives the whole program an executable stack.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    Ok(object.write()?)
}

/// Name, time, user, group, mode and size, then the contents, padded to an even length.
fn member(name: &str, contents: &[u8]) -> Vec<u8> {
    let header = format!(
        "{name:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n",
        0,
        0,
        0,
        644,
        contents.len()
    );
    [header.as_bytes(), contents, &b"\n"[..contents.len() % 2]].concat()
}
