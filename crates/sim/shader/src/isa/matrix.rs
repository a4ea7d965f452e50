//! Matrix products: MFMA of gfx908 to gfx950, and WMMA of gfx11 and gfx12.
//!
//! They act on every lane, whatever EXEC says. Sums are kept in `f64` and rounded once.

use super::column::Unpacked;
use super::matrix_layout::{Layout, Row, Shape};
use super::minifloat::Minifloat;
use super::{Semantics, simd};
use crate::decode::{Operand, Place, Syntax, Type};
use crate::target::Family;
use crate::wave::{Lanes, Wave};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Element {
    Double,
    Single,
    /// `xf32`: a single whose mantissa is cut to ten bits.
    Truncated,
    Narrow(Minifloat),
    Integer {
        bits: u32,
        signed: bool,
    },
}

impl Element {
    /// WMMA's `iu8` and `iu4` are signed if the operand has its bit of `neg_lo`.
    fn named(name: &str, syntax: &Syntax, operand: usize) -> Option<Self> {
        let integer = |bits, signed| Self::Integer { bits, signed };
        Some(match name {
            "f64" => Self::Double,
            "f32" => Self::Single,
            "xf32" => Self::Truncated,
            "i32" => integer(32, true),
            "i8" => integer(8, true),
            "iu8" => integer(8, syntax.is_set("neg_lo", operand)),
            "iu4" => integer(4, syntax.is_set("neg_lo", operand)),
            "f8f6f4" => {
                let number = syntax.number(["cbsz", "blgp"][operand]).unwrap_or(0);
                Self::Narrow(*Minifloat::OCP.get(number as usize)?)
            }
            _ => Self::Narrow(Minifloat::named(name, syntax.target)?),
        })
    }

    fn bits(self) -> u32 {
        match self {
            Self::Double => 64,
            Self::Single | Self::Truncated => 32,
            Self::Narrow(format) => format.bits,
            Self::Integer { bits, .. } => bits,
        }
    }
}

/// One matrix of an instruction.
#[derive(Clone, Copy)]
struct Matrix {
    operand: Operand,
    element: Element,
    /// Where a lane's first element starts, and how far apart its elements are, in bits.
    first_bit: u32,
    pitch: u32,
    /// Whether to negate the even and the odd elements.
    negated: [bool; 2],
    absolute: bool,
}

impl Matrix {
    fn new(operand: Operand, element: Element) -> Self {
        Self {
            operand,
            element,
            first_bit: 0,
            pitch: element.bits(),
            negated: [false; 2],
            absolute: false,
        }
    }

    /// Element `index` of every lane begins in this register of the operand, at this bit.
    #[inline(always)]
    fn position(&self, index: usize) -> (usize, u32) {
        let bit = self.first_bit + index as u32 * self.pitch;
        (bit as usize / 32, bit % 32)
    }

    #[inline(always)]
    fn unpack(&self, wave: &Wave, elements: &mut [[f64; 64]]) {
        let constant = [0, 1].map(|word| [(self.constant(wave) >> (32 * word)) as u32; 64]);
        for (index, values) in elements.iter_mut().enumerate() {
            let (word, shift) = self.position(index);
            let register = |next| wave.vector(self.operand.word(word + next).place);
            let [low, high] = [0, 1].map(|next| register(next).unwrap_or(&constant[next]));
            let mut words: Lanes = [0; 64];
            for lane in 0..64 {
                words[lane] = low[lane] >> shift | high[lane] << 1 << (31 - shift);
            }
            macro_rules! convert {
                (|$lane:ident| $value:expr) => {
                    for $lane in 0..64 {
                        values[$lane] = $value.into();
                    }
                };
            }
            match self.element {
                Element::Double => convert!(|lane| {
                    f64::from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32)
                }),
                Element::Single => convert!(|lane| f32::from_bits(words[lane])),
                Element::Truncated => convert!(|lane| f32::from_bits(words[lane] & !0x1fff)),
                Element::Narrow(Minifloat::F16) => {
                    convert!(|lane| Minifloat::F16.widen(words[lane]))
                }
                Element::Narrow(format) => convert!(|lane| format.widen(words[lane])),
                Element::Integer { bits, signed: true } => {
                    convert!(|lane| (words[lane] << (32 - bits)).cast_signed() >> (32 - bits))
                }
                Element::Integer { bits, .. } => convert!(|lane| words[lane] & ((1 << bits) - 1)),
            }
            if self.absolute {
                convert!(|lane| values[lane].abs());
            }
            if self.negated[index % 2] {
                convert!(|lane| -values[lane]);
            }
        }
    }

    /// The bits of an operand that is a constant, which then fills the matrix.
    fn constant(&self, wave: &Wave) -> u64 {
        let half = match (self.element, self.operand.place) {
            (Element::Double, _) => return wave.scalar(&self.operand, Type::F64),
            (Element::Narrow(format), Place::Float(value)) => format.narrow(value as f32, false),
            (Element::Narrow(_), _) => wave.scalar(&self.operand, Type::U32) as u32 & 0xffff,
            _ => return wave.scalar(&self.operand, Type::U32),
        };
        (half << 16 | half).into()
    }

    #[inline(always)]
    fn pack(&self, wave: &mut Wave, elements: &[[f64; 64]], clamps: bool) {
        let lanes = wave.all_lanes();
        for (index, values) in elements.iter().enumerate() {
            let (word, shift) = self.position(index);
            let place = self.operand.word(word).place;
            let mut words = *wave.vector(place).unwrap_or(&[0; 64]);
            macro_rules! convert {
                (|$value:ident, $old:pat_param| $bits:expr) => {
                    for (word, &$value) in words.iter_mut().zip(values) {
                        let $old = *word;
                        *word = $bits;
                    }
                };
            }
            match self.element {
                Element::Double => {
                    convert!(|value, _| (value.to_bits() >> 32) as u32);
                    wave.merge(self.operand.word(word + 1).place, lanes, &words);
                    convert!(|value, _| value.to_bits() as u32);
                }
                Element::Narrow(format) => convert!(|value, old| {
                    format.narrow(value as f32, false) << shift | old & !(0xffff << shift)
                }),
                Element::Integer { .. } if clamps => convert!(|value, _| value as i32 as u32),
                Element::Integer { .. } => convert!(|value, _| value as i64 as u32),
                _ => convert!(|value, _| (value as f32).to_bits()),
            }
            wave.merge(place, lanes, &words);
        }
    }
}

/// D = A B + C.
struct Product {
    /// A, B and C.
    inputs: [Matrix; 3],
    result: Matrix,
    layout: Layout,
    /// BLGP: which lane each lane of B is taken from.
    b_lanes: Option<fn(usize) -> usize>,
    /// The register and byte that scale A, and B: a power of two for each 32 terms of a row.
    scales: Option<[(Operand, u32); 2]>,
    clamps: bool,
}

impl Product {
    #[inline(always)]
    fn execute(&self, wave: &mut Wave, matrices: &mut [Unpacked; 3]) {
        let counts = [0, 0, 1].map(|index| self.layout.elements[index]);
        for ((input, unpacked), count) in self.inputs.iter().zip(&mut *matrices).zip(counts) {
            input.unpack(wave, &mut unpacked[..count]);
        }
        let [a, b, sums] = matrices;
        if let Some(source) = self.b_lanes {
            for values in &mut b[..counts[1]] {
                *values = std::array::from_fn(|lane| values[source(lane)]);
            }
        }
        if let Some([of_a, of_b]) = self.scales {
            self.scale(wave, a, &self.layout.a, of_a);
            self.scale(wave, b, &self.layout.b, of_b);
        }
        match self.layout.shape.n {
            4 => self.multiply::<4>(a, b, sums),
            16 => self.multiply::<16>(a, b, sums),
            _ => self.multiply::<32>(a, b, sums),
        }
        self.result.pack(wave, &sums[..counts[2]], self.clamps);
    }

    #[inline(always)]
    fn multiply<const N: usize>(&self, a: &Unpacked, b: &Unpacked, sums: &mut Unpacked) {
        let layout = &self.layout;
        let Shape { m, k, .. } = layout.shape;
        let inputs = layout.a.chunks(k).zip(layout.b.chunks(k));
        for ((a_columns, b_rows), rows) in inputs.zip(layout.d.chunks(m)) {
            for (i, row) in rows.iter().enumerate() {
                let stored = &mut sums[row.element][row.lane..][..N];
                let mut row = [0.0; N];
                row.copy_from_slice(stored);
                for (a_column, b_row) in a_columns.iter().zip(b_rows) {
                    let factor = a[a_column.element][a_column.lane + i * layout.a_step];
                    let terms = &b[b_row.element][b_row.lane..][..N];
                    for j in 0..N {
                        row[j] = factor.mul_add(terms[j], row[j]);
                    }
                }
                stored.copy_from_slice(&row);
            }
        }
    }

    fn scale(&self, wave: &Wave, matrix: &mut Unpacked, terms: &[Row], scale: (Operand, u32)) {
        let (operand, byte) = scale;
        // Of an inline float, such as 1.0, the exponent is taken.
        let shift = match operand.place {
            Place::Float(_) => 23,
            _ => 8 * byte,
        };
        let factors = wave
            .lanes_of_operand(&operand)
            .map(|word| match (word >> shift) as u8 {
                u8::MAX => f64::NAN,
                exponent => 2f64.powi(i32::from(exponent) - 127),
            });
        let width = self.layout.shape.n;
        for (k, term) in terms.iter().enumerate() {
            let values = &mut matrix[term.element][term.lane..][..width];
            for (value, factor) in values.iter_mut().zip(&factors[k / 32 * width..]) {
                *value *= factor;
            }
        }
    }
}

fn broadcast_pattern(blgp: i64) -> Option<fn(usize) -> usize> {
    Some(match blgp {
        1 => |lane| lane % 32,
        2 => |lane| lane % 32 + 32,
        3 => |lane| (lane + 16) % 64,
        4 => |lane| lane % 16,
        5 => |lane| lane % 16 + 16,
        6 => |lane| lane % 16 + 32,
        7 => |lane| lane % 16 + 48,
        _ => return None,
    })
}

/// Takes apart `f32_32x32x4bf16_1k`, `f32_4x4x1_16b_f32` or `f32_16x16x32_fp8_bf8` into the shape
/// and the types of D, A and B.
fn parse_name(name: &str) -> Option<(Shape, [&str; 3])> {
    let (result, rest) = name.split_once('_')?;
    let (m, rest) = rest.split_once('x')?;
    let (n, rest) = rest.split_once('x')?;
    let (k, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let mut types = rest
        .split('_')
        .filter(|part| part.starts_with(char::is_alphabetic));
    let a = types.next()?;
    let [m, n, k] = [m, n, k].map(str::parse);
    let shape = Shape {
        m: m.ok()?,
        n: n.ok()?,
        k: k.ok()?,
    };
    Some((shape, [result, a, types.next().unwrap_or(a)]))
}

fn mfma(syntax: &Syntax, shape: Shape, result: Matrix, mut inputs: [Matrix; 3]) -> Option<Product> {
    let number = |name| syntax.number(name).unwrap_or(0);
    let [cbsz, abid, blgp] = ["cbsz", "abid", "blgp"].map(number);
    let sums = result.operand.count * 32 / result.element.bits() as usize;
    // Where these modifiers choose formats or signs, they broadcast nothing.
    let broadcasts = !syntax.mnemonic.ends_with("f8f6f4") && result.element != Element::Double;
    let layout = Layout::mfma(
        shape,
        sums,
        [inputs[0], inputs[1], result].map(|matrix| matrix.element.bits()),
        broadcasts.then_some((cbsz as usize, abid as usize)),
    )?;
    for (index, input) in inputs.iter_mut().enumerate() {
        input.negated = [syntax.is_set("neg", index); 2];
    }
    let scale = |index| {
        let [low, high] = ["op_sel", "op_sel_hi"].map(|name| u32::from(syntax.is_set(name, index)));
        Some((syntax.operand(4 + index)?, high << 1 | low))
    };
    Some(Product {
        inputs,
        result,
        layout,
        b_lanes: broadcast_pattern(blgp).filter(|_| broadcasts),
        scales: scale(0).zip(scale(1)).map(Into::into),
        clamps: false,
    })
}

fn wmma(syntax: &Syntax, shape: Shape, mut result: Matrix, mut inputs: [Matrix; 3]) -> Product {
    if !matches!(result.element, Element::Integer { .. }) {
        for (index, input) in inputs.iter_mut().enumerate() {
            let [low, high] = ["neg_lo", "neg_hi"].map(|name| syntax.is_set(name, index));
            (input.negated, input.absolute) = match index {
                2 => ([low; 2], high),
                _ => ([low, high], false),
            };
        }
    }
    let layout = if syntax.family == Family::Gfx11 {
        // A 16-bit sum has a register to itself, and `op_sel` chooses the half.
        for sums in [&mut result, &mut inputs[2]] {
            (sums.pitch, sums.first_bit) = (32, 16 * u32::from(syntax.is_set("op_sel", 2)));
        }
        Layout::wmma_gfx11(syntax.lanes)
    } else {
        Layout::wmma_gfx12(shape, syntax.lanes, inputs[0].element.bits())
    };
    Product {
        inputs,
        result,
        layout,
        b_lanes: None,
        scales: None,
        clamps: syntax.has("clamp"),
    }
}

pub(super) fn look_up(syntax: &Syntax) -> Option<Semantics> {
    let (unit, name) = syntax.mnemonic.strip_prefix("v_")?.split_once('_')?;
    let (shape, [d, a, b]) = parse_name(name.strip_prefix("scale_").unwrap_or(name))?;
    let matrix = |operand: usize, name| {
        let element = Element::named(name, syntax, operand.saturating_sub(1))?;
        Some(Matrix::new(syntax.operand(operand)?, element))
    };
    let (result, inputs) = (matrix(0, d)?, [matrix(1, a)?, matrix(2, b)?, matrix(3, d)?]);
    let product = match unit {
        "mfma" => mfma(syntax, shape, result, inputs)?,
        "wmma" => wmma(syntax, shape, result, inputs),
        _ => return None,
    };
    Some(simd::semantics(
        #[inline(always)]
        move |unit| product.execute(unit.wave, &mut unit.columns.matrices),
    ))
}
