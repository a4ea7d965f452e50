//! Disassembles the code around a wave, with its source lines.

use rocr_debug_emulate::program::Disassembled;

use crate::code::LoadedCode;
use crate::model::{Address, Disassembly, ListedInstruction};
use crate::wave::Wave;

/// How much code is shown on each side of the pc; the same as AMD's agent.
const CONTEXT_BYTES: u64 = 24;
/// How far back decoding may start, to arrive at the pc in step.
const MAX_LEAD_IN: u64 = 256 << 10;

/// The code around a wave, if it can be read. Without a disassembler it is bare words.
pub fn around(code: &LoadedCode, wave: &Wave) -> Option<Disassembly> {
    let site = wave.site();
    let function = code.function_at(site);
    // Only a function's start and the pc itself are sure to begin an instruction.
    let bounds = function
        .as_ref()
        .map_or(site..u64::MAX, |function| function.range.clone());
    let start = site.saturating_sub(CONTEXT_BYTES).max(bounds.start);
    let end = (site + CONTEXT_BYTES).min(bounds.end).max(site + 4);
    let rows = code
        .code_file(site)
        .map(|file| file.line_rows(start..end))
        .unwrap_or_default();
    let row_start = rows
        .first()
        .map(|row| row.range.start)
        .filter(|row| (bounds.start..=start).contains(row));

    let decode_from = |from: u64| {
        let near = site - from <= MAX_LEAD_IN;
        let instructions = near.then(|| code.instructions(wave.isa, wave.lanes, from..end))??;
        instructions
            .iter()
            .any(|instruction| instruction.address == site)
            .then_some(instructions)
    };
    let instructions = decode_from(row_start.unwrap_or(bounds.start)).or_else(|| decode_from(site));
    let instructions = instructions.unwrap_or_else(|| {
        (start..end)
            .step_by(4)
            .map(|address| Disassembled {
                address,
                size: 4,
                text: None,
            })
            .collect()
    });

    let mut listed = Vec::new();
    let mut last_line = None;
    for instruction in instructions
        .into_iter()
        .filter(|instruction| instruction.address >= start)
    {
        let address = instruction.address;
        let row = rows.iter().find(|row| row.range.contains(&address));
        let line = row
            .and_then(|row| row.file.zip(row.line))
            .filter(|&line| Some(line) != last_line);
        last_line = line.or(last_line);
        let Some(mut text) = instruction
            .text
            .clone()
            .or_else(|| bare_words(code, &instruction))
        else {
            continue;
        };
        if let Some(target) = branch_target(&text, address) {
            let offset = function
                .as_ref()
                .filter(|function| function.range.contains(&target));
            let offset = offset.map(|function| format!(" <+{}>", target - function.range.start));
            text = format!("{text}  # {target:#x}{}", offset.unwrap_or_default());
        }
        listed.push(ListedInstruction {
            address: Address(address),
            offset: function
                .as_ref()
                .map(|function| address - function.range.start),
            text,
            file: line.map(|(file, _)| file.to_owned()),
            line: line.map(|(_, line)| line),
            source: line.and_then(|(file, line)| code.sources.line(file, line)),
        });
    }
    let object = code.loaded_at(site);
    (!listed.is_empty()).then(|| Disassembly {
        function: function.map(|function| function.name),
        code_object: object.map(|object| object.uri.clone()),
        loaded_at: object.map(|object| {
            [
                object.load_base,
                object.load_base.saturating_add(object.load_size),
            ]
            .map(Address)
        }),
        current: Address(site),
        instructions: listed,
    })
}

fn bare_words(code: &LoadedCode, instruction: &Disassembled) -> Option<String> {
    let bytes = code.code_bytes(instruction.address, instruction.size as usize)?;
    let words: Vec<_> = rocr_debug_snapshot::bytes::words(&bytes)
        .map(|word| format!("{word:#010x}"))
        .collect();
    Some(format!(".long {}", words.join(", ")))
}

/// LLVM prints a branch's operand as it is encoded: a count of words from the next instruction.
fn branch_target(text: &str, address: u64) -> Option<u64> {
    let (mnemonic, operand) = text.split_once(' ')?;
    let is_branch = mnemonic == "s_branch" || mnemonic.starts_with("s_cbranch_");
    let words = operand.parse::<i32>().ok().filter(|_| is_branch)? as i16;
    address.checked_add_signed(4 + i64::from(words) * 4)
}
