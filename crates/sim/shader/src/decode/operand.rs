//! Operands, as LLVM prints them.

use crate::device::{LDS_APERTURE, PRIVATE_APERTURE};
use crate::wave::slot;

/// Where an operand's value is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Place {
    /// `null` or `off`: reads as zero, and discards what is written.
    #[default]
    Null,
    /// A slot of the scalar file.
    Scalar(usize),
    Vector(usize),
    Accumulator(usize),
    /// A constant whose bits are the same whatever the operand's type.
    Integer(i64),
    /// 32 bits that follow the instruction, widened according to the operand's type.
    Literal(u32),
    /// An inline constant, in the format of the operand's type.
    Float(f64),
    Scc,
}

/// Some bits of a register: an SDWA selection, or one half.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Field {
    pub shift: u32,
    pub width: u32,
}

impl Field {
    pub fn half(high: bool) -> Self {
        let shift = if high { 16 } else { 0 };
        Self { shift, width: 16 }
    }

    pub fn low(width: u32) -> Self {
        Self { shift: 0, width }
    }

    /// The field that an SDWA selector names, unless that is the whole register.
    pub fn from_selector(selector: &str) -> Option<Self> {
        let (unit, index) = selector.split_once('_')?;
        let width = if unit == "BYTE" { 8 } else { 16 };
        let shift = index.parse::<u32>().ok()? * width;
        Some(Self { shift, width })
    }

    pub fn mask(self) -> u32 {
        (u32::MAX >> (32 - self.width)) << self.shift
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Operand {
    pub place: Place,
    /// How many registers it spans.
    pub count: usize,
    pub field: Option<Field>,
    pub negate: bool,
    pub absolute: bool,
    pub sign_extend: bool,
}

impl Operand {
    pub fn new(place: Place, count: usize) -> Self {
        Self {
            place,
            count,
            ..Self::default()
        }
    }

    pub fn integer(value: i64) -> Self {
        Self::new(Place::Integer(value), 1)
    }

    pub fn is_vector(&self) -> bool {
        matches!(self.place, Place::Vector(_) | Place::Accumulator(_))
    }

    pub fn is_modified(&self) -> bool {
        self.field.is_some() || self.negate || self.absolute
    }

    /// One register of a range. The upper words of a constant are its sign, or zero.
    #[inline]
    pub fn word(self, index: usize) -> Self {
        let place = match self.place {
            Place::Scalar(first) => Place::Scalar(first + index),
            Place::Vector(first) => Place::Vector(first + index),
            Place::Accumulator(first) => Place::Accumulator(first + index),
            place if index == 0 => place,
            Place::Integer(value) => Place::Integer(value >> 32),
            _ => Place::Null,
        };
        Self {
            place,
            count: 1,
            ..self
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let mut operand;
        // From LLVM 21, a literal that could have been an inline constant is marked.
        if let Some(place) = parse_number(inside("lit(", ")").unwrap_or(text)) {
            operand = Self::new(place, 1);
        } else if let Some(inner) = inside("neg(", ")").or(text.strip_prefix('-')) {
            operand = Self::parse(inner)?;
            operand.negate = true;
        } else if let Some(inner) = inside("|", "|") {
            operand = Self::parse(inner)?;
            operand.absolute = true;
        } else if let Some(inner) = inside("sext(", ")") {
            operand = Self::parse(inner)?;
            operand.sign_extend = true;
        } else if let Some((register, half @ ("l" | "h"))) = text.split_once('.') {
            operand = Self::parse(register)?;
            operand.field = Some(Field::half(half == "h"));
        } else {
            operand = parse_name(text).or_else(|| parse_range(text))?;
        }
        Some(operand)
    }
}

pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    match text.split_once("0x") {
        Some(("", digits)) => u64::from_str_radix(digits, 16).ok().map(u64::cast_signed),
        Some(("-", digits)) => i64::from_str_radix(digits, 16).ok().map(|value| -value),
        _ => text.parse().ok(),
    }
}

fn parse_number(text: &str) -> Option<Place> {
    match parse_integer(text) {
        Some(value) if text.starts_with("0x") && value >> 32 == 0 => {
            Some(Place::Literal(value as u32))
        }
        Some(value) => Some(Place::Integer(value)),
        // The hardware's 1/2π is one unit in the last place below the nearest double.
        None if text.starts_with("0.159") => Some(Place::Float(0.159_154_943_091_895_32)),
        None if text.contains('.') => text.parse().ok().map(Place::Float),
        None => None,
    }
}

fn parse_name(text: &str) -> Option<Operand> {
    let (name, offset, count) = match text.rsplit_once('_') {
        Some((name, "lo")) => (name, 0, 1),
        Some((name, "hi")) => (name, 1, 1),
        _ => (text, 0, 2),
    };
    let aperture = |address: u64| Place::Integer(address.cast_signed());
    let place = match name {
        "vcc" => Place::Scalar(slot::VCC + offset),
        "exec" => Place::Scalar(slot::EXEC + offset),
        "flat_scratch" => Place::Scalar(slot::FLAT_SCRATCH + offset),
        "xnack_mask" => Place::Scalar(slot::XNACK_MASK + offset),
        "m0" => return Some(Operand::new(Place::Scalar(slot::M0), 1)),
        "null" | "off" => Place::Null,
        "src_scc" => Place::Scc,
        "src_shared_base" => aperture(LDS_APERTURE),
        "src_shared_limit" => aperture(LDS_APERTURE | 0xffff_ffff),
        "src_private_base" => aperture(PRIVATE_APERTURE),
        "src_private_limit" => aperture(PRIVATE_APERTURE | 0xffff_ffff),
        _ => return None,
    };
    Some(Operand::new(place, count))
}

fn parse_range(text: &str) -> Option<Operand> {
    let (file, range) = text.split_at(text.find(|c: char| !c.is_ascii_lowercase())?);
    let range = range.trim_matches(['[', ']']);
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
    let place = match file {
        "s" => Place::Scalar(first),
        "ttmp" => Place::Scalar(slot::TTMP + first),
        "v" => Place::Vector(first),
        "a" => Place::Accumulator(first),
        _ => return None,
    };
    Some(Operand::new(place, last.checked_sub(first)? + 1))
}
