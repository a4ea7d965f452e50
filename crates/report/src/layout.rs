//! Where the numbers and the pointers of a type lie, and how they are read.
//!
//! Core files hold these types, so a field may be added only with a default.

use serde::{Deserialize, Serialize};

/// A class.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    pub size: u64,
    pub members: Vec<Member>,
}

/// How a member's bytes are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Pointer,
    Signed,
    Unsigned,
    Float,
    /// IEEE binary16.
    Half,
    /// The upper half of a `float`.
    BrainFloat,
    Boolean,
}

impl Encoding {
    /// A value of 1 to 8 bytes, as its type suggests.
    pub fn text(self, value: u64, size: u64) -> String {
        let unused = 64 - 8 * size;
        match (self, size) {
            (Self::Signed, _) => ((value << unused) as i64 >> unused).to_string(),
            (Self::Unsigned, _) => (value << unused >> unused).to_string(),
            (Self::Boolean, _) => (value != 0).to_string(),
            (Self::Float, 4) => format!("{:?}", f32::from_bits(value as u32)),
            (Self::Float, 8) => format!("{:?}", f64::from_bits(value)),
            (Self::Half, _) => format!("{:?}", widened_half(value as u32)),
            (Self::BrainFloat, _) => format!("{:?}", f32::from_bits((value as u32) << 16)),
            (Self::Pointer | Self::Float, _) => format!("{value:#x}"),
        }
    }
}

fn widened_half(bits: u32) -> f32 {
    let shifted = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    match bits >> 10 & 31 {
        31 => f32::from_bits(shifted | f32::INFINITY.to_bits()),
        // The exponents' biases are 127 and 15.
        _ => f32::from_bits(shifted) * 2_f32.powi(112),
    }
}

/// A number or a pointer inside a parameter, or the whole of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Such as `.tiles[2].data`; empty for the parameter itself.
    pub path: String,
    pub offset: u64,
    pub size: u64,
    pub encoding: Encoding,
    /// What a pointer points to.
    pub element: Option<Element>,
}

/// The type of an array's elements.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Element {
    pub name: String,
    pub size: u64,
    pub is_const: bool,
    /// As for a parameter.
    pub members: Vec<Member>,
}
