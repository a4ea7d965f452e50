//! Registers, and the splitting of LLVM's assembly syntax into operands and modifiers.

use super::{PRIVATE_APERTURE, Place, SHARED_APERTURE, Source};

/// A 32-bit register. Scalar ones have the numbers that encode them as operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u16);

impl Reg {
    /// The return address, in this register and the next (LLVM's AMDGPUUsage, calling conventions).
    pub const RETURN_ADDRESS: Self = Self(30);
    /// The stack pointer.
    pub const STACK_POINTER: Self = Self(32);
    /// The vector condition code, in this register and the next.
    pub const VCC: Self = Self(106);
    /// The first trap temporary.
    pub const TTMP0: Self = Self(108);
    /// M0.
    pub const M0: Self = Self(124);
    /// The exec mask, in this register and the next.
    pub const EXEC: Self = Self(126);
    /// The scalar condition code.
    pub const SCC: Self = Self(128);
    const FLAT_SCRATCH: Self = Self(130);
    /// The first VGPR.
    pub const V0: Self = Self(256);
    /// The first AGPR.
    pub const A0: Self = Self(512);
    /// One past the highest number, with room for the widest operand to start at the last register.
    pub const COUNT: usize = 768 + 64;

    /// The register `count` places on.
    pub fn plus(self, count: u16) -> Self {
        Self(self.0 + count)
    }

    /// Whether each lane has its own.
    pub fn is_vector(self) -> bool {
        self >= Self::V0
    }
}

/// One operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// The first of some registers, and how many.
    Registers(Reg, u16),
    /// Half of a register, or one whose sign or magnitude is taken.
    Modified(Reg, u16),
    Integer(i64),
    Float(f64),
    /// `off` or `null`: reads as zero, and a write to it is lost.
    Absent,
    Other,
}

impl Operand {
    fn parse(text: &str) -> Self {
        let special = match text {
            "off" | "null" => return Self::Absent,
            "src_shared_base" => return Self::Integer(SHARED_APERTURE as i64),
            "src_private_base" => return Self::Integer(PRIVATE_APERTURE as i64),
            "vcc" => Some((Reg::VCC, 2)),
            "vcc_lo" => Some((Reg::VCC, 1)),
            "vcc_hi" => Some((Reg::VCC.plus(1), 1)),
            "exec" => Some((Reg::EXEC, 2)),
            "exec_lo" => Some((Reg::EXEC, 1)),
            "exec_hi" => Some((Reg::EXEC.plus(1), 1)),
            "flat_scratch" => Some((Reg::FLAT_SCRATCH, 2)),
            "flat_scratch_lo" => Some((Reg::FLAT_SCRATCH, 1)),
            "flat_scratch_hi" => Some((Reg::FLAT_SCRATCH.plus(1), 1)),
            "m0" => Some((Reg::M0, 1)),
            "scc" | "src_scc" => Some((Reg::SCC, 1)),
            _ => None,
        };
        if let Some((first, count)) = special.or_else(|| numbered(text)) {
            Self::Registers(first, count)
        } else if let Some(value) = integer(text) {
            Self::Integer(value)
        } else if let Ok(value) = text.parse() {
            Self::Float(value)
        } else {
            Self::Other
        }
    }

    /// The registers that are lost when this is a destination.
    pub fn registers(self) -> Option<(Reg, u16)> {
        match self {
            Self::Registers(first, count) | Self::Modified(first, count) => Some((first, count)),
            _ => None,
        }
    }

    /// As a 32-bit input.
    pub fn word(self) -> Source {
        match self {
            Self::Registers(first, _) => Source::word(first),
            Self::Integer(value) => Source::Constant(u64::from(value as u32)),
            Self::Float(value) => Source::Constant(u64::from((value as f32).to_bits())),
            Self::Absent => Source::ZERO,
            Self::Modified(..) | Self::Other => Source::Unknown,
        }
    }

    /// As a 64-bit input.
    pub fn pair(self) -> Source {
        match self {
            Self::Registers(first, 2..) => Source::Place(Place::Pair(first)),
            // Whether such a literal's sign is extended depends on the opcode.
            Self::Integer(0x8000_0000..=0xffff_ffff) => Source::Unknown,
            Self::Integer(value) => Source::Constant(value as u64),
            Self::Float(value) => Source::Constant(value.to_bits()),
            Self::Absent => Source::ZERO,
            _ => Source::Unknown,
        }
    }

    /// As a 64-bit float, of which a literal gives the high half.
    pub fn double(self) -> Source {
        match self {
            Self::Integer(high @ 65..=0xffff_ffff) => Source::Constant((high as u64) << 32),
            _ => self.pair(),
        }
    }

    /// As the low or the high half of a 64-bit input.
    pub fn half(self, half: u16) -> Source {
        match self.pair() {
            Source::Place(Place::Pair(first)) => Source::word(first.plus(half)),
            Source::Constant(value) => Source::Constant(value >> (32 * half) & 0xffff_ffff),
            _ if half == 0 && matches!(self, Self::Integer(_)) => self.word(),
            _ => Source::Unknown,
        }
    }

    /// As one bit for each lane.
    pub fn mask(self) -> Source {
        match self {
            Self::Registers(first, _) if !first.is_vector() => Source::Place(Place::Mask(first)),
            Self::Integer(0) | Self::Absent => Source::ZERO,
            Self::Integer(-1) => Source::Constant(1),
            _ => Source::Unknown,
        }
    }
}

/// What is written around an operand, as in `-|v1|`, `sext(v1)` and `v1.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub negated: bool,
    pub absolute: bool,
    pub sign_extended: bool,
    /// Which half of the register it names.
    pub half: Option<u8>,
}

impl Marks {
    /// The marks, and the text inside them.
    fn strip(mut text: &str) -> (Self, &str) {
        let mut unwrap = |open: &str, close: &str| {
            let inner = text
                .strip_prefix(open)
                .and_then(|it| it.strip_suffix(close));
            // The sign of a number is part of it.
            let inner = inner.filter(|it| open != "-" || !it.starts_with(char::is_numeric));
            inner.map(|inner| text = inner).is_some()
        };
        let marks = Self {
            negated: unwrap("-", "") || unwrap("neg(", ")"),
            absolute: unwrap("|", "|") || unwrap("abs(", ")"),
            sign_extended: unwrap("sext(", ")"),
            half: (0..2).find(|&half| unwrap("", [".l", ".h"][usize::from(half)])),
        };
        (marks, text)
    }
}

/// `v3`, `s[4:7]` and the like.
fn numbered(text: &str) -> Option<(Reg, u16)> {
    let files = [
        ("v", Reg::V0, 256),
        ("s", Reg(0), 106),
        ("a", Reg::A0, 256),
        ("ttmp", Reg::TTMP0, 16),
    ];
    let (rest, base, limit) = files
        .iter()
        .find_map(|&(prefix, base, limit)| Some((text.strip_prefix(prefix)?, base, limit)))?;
    let (first, last) = match rest.strip_prefix('[') {
        Some(range) => range.strip_suffix(']')?.split_once(':')?,
        None => (rest, rest),
    };
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last && last < limit && last - first < 32)
        .then(|| (base.plus(first), last - first + 1))
}

fn integer(text: &str) -> Option<i64> {
    // From LLVM 21, a literal that could have been an inline constant is marked.
    let marked = text
        .strip_prefix("lit(")
        .and_then(|it| it.strip_suffix(')'));
    let text = marked.unwrap_or(text);
    let (digits, negative) = text
        .strip_prefix('-')
        .map_or((text, false), |digits| (digits, true));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    } as i64;
    Some(if negative {
        magnitude.wrapping_neg()
    } else {
        magnitude
    })
}

/// An instruction's text, taken apart.
pub struct Syntax<'a> {
    /// The mnemonic, without a suffix that only names its encoding.
    pub name: &'a str,
    operands: Vec<(Operand, Marks)>,
    /// What follows the last operand, such as `offset:8`, `glc` or `vmcnt(0)`.
    pub modifiers: Vec<&'a str>,
}

impl<'a> Syntax<'a> {
    /// Never fails: what is not understood becomes [`Operand::Other`].
    pub fn parse(text: &'a str) -> Self {
        let (mnemonic, mut rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let name = ["_e32", "_e64", "_sdwa"]
            .iter()
            .find_map(|suffix| mnemonic.strip_suffix(suffix));
        let mut syntax = Self {
            name: name.unwrap_or(mnemonic),
            operands: Vec::new(),
            modifiers: Vec::new(),
        };
        loop {
            rest = rest.trim_start();
            let (token, after) = rest.split_at(token_length(rest));
            if token.is_empty() {
                return syntax;
            }
            let (marks, bare) = Marks::strip(token);
            let operand = Operand::parse(bare);
            if let Some(more) = after.strip_prefix(',') {
                syntax.operands.push((operand, marks));
                rest = more;
                continue;
            }
            syntax.operands.push((operand, marks));
            syntax
                .modifiers
                .extend((operand == Operand::Other).then_some(token));
            syntax.modifiers.extend(after.split_whitespace());
            return syntax;
        }
    }

    /// How many operands it has.
    pub fn len(&self) -> usize {
        self.operands.len()
    }

    /// The operand at `index`.
    pub fn operand(&self, index: usize) -> Operand {
        match self.marked(index) {
            (operand, marks) if marks == Marks::default() => operand,
            (Operand::Registers(first, count), _) => Operand::Modified(first, count),
            _ => Operand::Other,
        }
    }

    /// The operand at `index`, apart from its marks.
    pub fn marked(&self, index: usize) -> (Operand, Marks) {
        let absent = (Operand::Other, Marks::default());
        self.operands.get(index).copied().unwrap_or(absent)
    }

    /// Whether each of its modifiers is one of these, with any value.
    pub fn has_only(&self, keys: &[&str]) -> bool {
        let is_listed = |text: &str| keys.contains(&text.split_once(':').map_or(text, |it| it.0));
        self.modifiers.iter().all(|modifier| is_listed(modifier))
    }

    /// One bit of a modifier such as `op_sel:[0,1]`.
    pub fn bit(&self, key: &str, index: usize) -> Option<bool> {
        Some(*self.setting(key)?.as_bytes().get(1 + 2 * index)? == b'1')
    }

    /// The value of a modifier such as `bitop3:0xc8`.
    pub fn number(&self, key: &str) -> Option<i64> {
        self.setting(key).and_then(integer)
    }

    /// Whether it has a modifier such as `offen`.
    pub fn has(&self, flag: &str) -> bool {
        self.modifiers.contains(&flag)
    }

    /// The value of a modifier such as `src0_sel:WORD_1`.
    pub fn setting(&self, key: &str) -> Option<&'a str> {
        self.modifiers
            .iter()
            .find_map(|modifier| modifier.strip_prefix(key)?.strip_prefix(':'))
    }

    /// The immediate offset of a memory instruction.
    pub fn offset(&self) -> i64 {
        self.number("offset").unwrap_or(0)
    }
}

/// The length up to the first comma or space outside brackets.
fn token_length(text: &str) -> usize {
    let mut depth = 0_usize;
    let end = text.bytes().position(|byte| {
        match byte {
            b'(' | b'[' => depth += 1,
            b')' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (byte == b',' || byte == b' ')
    });
    end.unwrap_or(text.len())
}
