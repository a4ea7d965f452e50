//! One line of disassembly, taken apart.

use std::cell::Cell;

use super::operand::{Operand, parse_integer};
use crate::target::{Family, Target};

/// The type of an operand, as a mnemonic's suffix gives it. `b32` counts as `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    /// One bit for each lane, in scalar registers.
    Mask,
}

impl Type {
    pub const U32: Self = Self::Unsigned(32);
    pub const U64: Self = Self::Unsigned(64);
    pub const I32: Self = Self::Signed(32);
    pub const F16: Self = Self::Float(16);
    pub const F32: Self = Self::Float(32);
    pub const F64: Self = Self::Float(64);

    pub fn parse(suffix: &str) -> Option<Self> {
        let (kind, bits) = suffix.split_at_checked(1)?;
        let bits = bits.parse().ok()?;
        match kind {
            "b" | "u" => Some(Self::Unsigned(bits)),
            "i" => Some(Self::Signed(bits)),
            "f" => Some(Self::Float(bits)),
            _ => None,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
            Self::Mask => 1,
        }
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }
}

/// What the table of semantics is asked about.
#[derive(Clone, Debug)]
pub(crate) struct Syntax {
    pub target: Target,
    pub family: Family,
    pub lanes: usize,
    /// The mnemonic, less any suffix that names its encoding.
    pub mnemonic: String,
    pub operands: Vec<Operand>,
    /// `name:value`, `name(value)` or a bare name.
    pub modifiers: Vec<(String, String)>,
    /// The low half of the first word, where scalar instructions keep an immediate.
    pub immediate: u16,
    /// A bit for each modifier that the table has asked for.
    consulted: Cell<u64>,
}

impl Syntax {
    /// Returns `None` for an operand that is not understood.
    pub fn parse(target: Target, lanes: usize, text: &str, immediate: u16) -> Option<Self> {
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
            depth == 0 && matches!(c, ' ' | ',' | '\t')
        };
        let mut tokens = text.split(is_separator).filter(|token| !token.is_empty());
        let mut mnemonic = tokens.next()?;
        for encoding in ["_dpp", "_sdwa", "_e32", "_e64"] {
            mnemonic = mnemonic.strip_suffix(encoding).unwrap_or(mnemonic);
        }
        let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
        for token in tokens {
            if let Some(operand) = Operand::parse(token) {
                operands.push(operand);
            } else if token.contains("src_") {
                return None;
            } else {
                let (name, value) = token.split_once([':', '(']).unwrap_or((token, ""));
                modifiers.push((name.to_owned(), value.trim_end_matches(')').to_owned()));
            }
        }
        Some(Self {
            target,
            family: target.family,
            lanes,
            mnemonic: mnemonic.to_owned(),
            operands,
            modifiers,
            immediate,
            consulted: Cell::new(0),
        })
    }

    /// The mnemonic without its prefix and types, then the types of result and sources:
    /// `v_cvt_f32_u32` gives `cvt`, `f32` and `u32`. Without a suffix both are `u32`.
    pub fn stem(&self) -> (&str, Type, Type) {
        fn split_type(name: &str) -> Option<(&str, Type)> {
            let (rest, suffix) = name.rsplit_once('_')?;
            Some((rest, Type::parse(suffix)?))
        }
        let name = self.mnemonic.split_once('_').map_or("", |(_, name)| name);
        let (name, source) = split_type(name).unwrap_or((name, Type::U32));
        let (name, result) = split_type(name).unwrap_or((name, source));
        (name, result, source)
    }

    pub fn operand(&self, index: usize) -> Option<Operand> {
        self.operands.get(index).copied()
    }

    pub fn modifier(&self, name: &str) -> Option<&str> {
        let index = self
            .modifiers
            .iter()
            .position(|modifier| modifier.0 == name)?;
        self.consulted.set(self.consulted.get() | 1 << index);
        Some(&self.modifiers[index].1)
    }

    /// Whether the table has asked for every modifier, so that none is silently ignored.
    pub fn is_fully_read(&self) -> bool {
        // The decoder adds this one, for bits that `op_sel` may show as well.
        if self.modifiers.iter().any(|modifier| modifier.0 == "op_sel") {
            self.modifier("halves");
        }
        self.consulted.get().count_ones() as usize == self.modifiers.len()
    }

    pub fn has(&self, name: &str) -> bool {
        self.modifier(name).is_some()
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        parse_integer(self.modifier(name)?)
    }

    pub fn is_set(&self, name: &str, index: usize) -> bool {
        self.entry(name, index) == Some(1)
    }

    /// Entry `index` of a modifier such as `op_sel:[0,1]`.
    pub fn entry(&self, name: &str, index: usize) -> Option<usize> {
        let list = self.modifier(name)?.trim_matches(['[', ']']);
        list.split(',').nth(index)?.parse().ok()
    }
}
