//! Registers and LDS in the layout of AMD's agent. A full GPU comes to a gigabyte of this, so the
//! lanes are formatted by hand.

use std::io::{self, Write};

use crate::missing::MissingLog;
use crate::model::{RegisterValues, WaveState};

const TRAP_REGISTERS: [&str; 9] = [
    "ttmp4", "ttmp5", "ttmp6", "ttmp7", "ttmp8", "ttmp9", "ttmp10", "ttmp11", "ttmp13",
];
const SYSTEM_REGISTERS: [&str; 9] = [
    "mode",
    "trapsts",
    "trap_ctrl",
    "excp_flag_priv",
    "excp_flag_user",
    "xnack_mask",
    "flat_scratch",
    "status",
    "state_priv",
];
const NAME_WIDTH: usize = 14;
const LDS_WORDS_PER_ROW: usize = 8;

/// A register's name, value, and size in bytes.
type Scalar<'a> = (&'a str, u64, usize);

pub(super) fn write(
    wave: &WaveState,
    registers: &RegisterValues,
    out: &mut impl Write,
) -> io::Result<()> {
    let mask_bytes = if wave.lanes == 32 { 4 } else { 8 };
    let is_gfx12 = registers.special.contains_key("state_priv");
    let special = |name: &'static str| {
        let bytes = match name {
            "vcc" | "xnack_mask" => mask_bytes,
            "flat_scratch" => 8,
            _ => 4,
        };
        let renamed = name == "flat_scratch" && is_gfx12;
        Some((
            if renamed { "scratch_base" } else { name },
            registers.special.get(name)?.0,
            bytes,
        ))
    };
    let names: Vec<_> = (0..registers.sgprs.len())
        .map(|number| format!("s{number}"))
        .collect();
    let sgprs = names
        .iter()
        .zip(&registers.sgprs)
        .map(|(name, &value)| (name.as_str(), value.into(), 4));
    let general = [
        special("m0"),
        Some(("pc", wave.pc.0, 8)),
        Some(("exec", wave.exec.0, mask_bytes)),
        special("vcc"),
    ];

    scalars("scalar", sgprs, out)?;

    scalars(
        "system",
        SYSTEM_REGISTERS.into_iter().filter_map(special),
        out,
    )?;
    scalars("trap", TRAP_REGISTERS.into_iter().filter_map(special), out)?;
    out.write_all(b"\nvector registers:\n")?;
    vectors('v', &registers.vgprs, out)?;
    vectors('a', &registers.agprs, out)?;
    scalars("general", general.into_iter().flatten(), out)?;
    local_memory(&registers.lds, out)
}

/// Like [`write`], but writes nothing if that panics.
pub(super) fn write_whole(
    wave: &WaveState,
    values: &RegisterValues,
    failures: &MissingLog,
    out: &mut impl Write,
) -> io::Result<()> {
    let text = failures.attempt("the text of the registers", || {
        let mut text = Vec::new();
        write(wave, values, &mut text).map(|()| text)
    });
    text.map_or(Ok(()), |text| out.write_all(&text?))
}

/// Sixteen bytes' worth of registers of one size share a line.
fn scalars<'a>(
    class: &str,
    registers: impl Iterator<Item = Scalar<'a>>,
    out: &mut impl Write,
) -> io::Result<()> {
    write!(out, "\n{class} registers:")?;
    let (mut last_size, mut used) = (0, 0);
    for (name, value, size) in registers {
        if size != last_size || used == 16 {
            out.write_all(b"\n")?;
            used = 0;
        }
        (last_size, used) = (size, used + size);
        out.write_all(&[b' '; NAME_WIDTH][name.len().min(NAME_WIDTH)..])?;
        out.write_all(name.as_bytes())?;
        out.write_all(b": ")?;
        if size == 8 {
            out.write_all(&hex((value >> 32) as u32))?;
        }
        out.write_all(&hex(value as u32))?;
    }
    out.write_all(b"\n")
}

fn vectors(letter: char, rows: &[Vec<u32>], out: &mut impl Write) -> io::Result<()> {
    // One line is laid out once, and each register's digits are put in its gaps.
    let mut line = Vec::new();
    let mut gaps = Vec::new();
    for (number, row) in rows.iter().enumerate() {
        if gaps.len() != row.len() {
            (line, gaps) = (Vec::new(), Vec::new());
            for lane in 0..row.len() {
                write!(line, " [{lane}] 00000000")?;
                gaps.push(line.len() - 8);
            }
        }
        for (&gap, &value) in gaps.iter().zip(row) {
            line[gap..gap + 8].copy_from_slice(&hex(value));
        }
        write!(out, "{:>NAME_WIDTH$}:", format!("{letter}{number}"))?;
        out.write_all(&line)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}

fn local_memory(words: &[u32], out: &mut impl Write) -> io::Result<()> {
    if !words.is_empty() {
        out.write_all(b"\nLocal memory content:\n")?;
    }
    for (index, row) in words.chunks(LDS_WORDS_PER_ROW).enumerate() {
        let offset = hex((index * LDS_WORDS_PER_ROW * 4) as u32);
        let zeros = offset
            .iter()
            .take(4)
            .take_while(|&&digit| digit == b'0')
            .count();
        out.write_all(b"    0x")?;
        out.write_all(&offset[zeros..])?;
        out.write_all(b":")?;
        for &word in row {
            out.write_all(b" ")?;
            out.write_all(&hex(word))?;
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

/// Eight hexadecimal digits, all worked out at once in the bytes of one integer.
fn hex(value: u32) -> [u8; 8] {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let mut nibbles = u64::from(value);
    nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
    nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
    nibbles = (nibbles | nibbles << 4) & (0xf * EACH_BYTE);
    let is_letter = (nibbles + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
    (nibbles + u64::from(b'0') * EACH_BYTE + is_letter * u64::from(b'a' - b'0' - 10)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    #[test]
    fn hex_agrees_with_the_standard_library() {
        for value in (0..4096_u32)
            .map(|n| n.wrapping_mul(0x9e37_79b9))
            .chain([u32::MAX])
        {
            assert_eq!(super::hex(value), format!("{value:08x}").as_bytes());
        }
    }
}
