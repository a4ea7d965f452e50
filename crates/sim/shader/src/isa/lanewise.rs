//! The machinery of instructions that compute each lane on its own.
//!
//! Sources are fetched into [`Columns`], with every modifier applied and anything narrower than
//! 32 bits widened. A [`Kernel`] then maps columns to a column, and that is narrowed and written.

use half::f16;

use super::cross_lane::Dpp;
use super::float;
use crate::decode::{Field, Operand, Place, Type};
use crate::unit::{Unit, copy_lanes, lanes_of};
use crate::wave::Lanes;

/// The low and the high word of a value in every lane.
pub(super) type Column = [Lanes; 2];

#[repr(align(64))]
pub(crate) struct Columns {
    pub(super) sources: [Column; 3],
    pub(super) result: Column,
}

impl Columns {
    pub fn new() -> Self {
        Self {
            sources: [[[0; 64]; 2]; 3],
            result: [[0; 64]; 2],
        }
    }
}

/// A value as a column holds it.
pub(super) trait Value: Copy {
    fn from_words(low: u32, high: u32) -> Self;
    fn store(self, low: &mut u32, high: &mut u32);
}

macro_rules! values {
    ($($name:ty: |$low:ident, $high:pat_param| $load:expr, |$value:ident| $bits:expr;)*) => {$(
        impl Value for $name {
            fn from_words($low: u32, $high: u32) -> Self {
                $load
            }

            fn store(self, low: &mut u32, high: &mut u32) {
                let $value = self;
                let bits = u64::from($bits);
                *low = bits as u32;
                if size_of::<Self>() == 8 {
                    *high = (bits >> 32) as u32;
                }
            }
        }
    )*};
}

values! {
    u32: |low, _| low, |value| value;
    i32: |low, _| low.cast_signed(), |value| value.cast_unsigned();
    f32: |low, _| f32::from_bits(low), |value| value.to_bits();
    bool: |low, _| low != 0, |value| u32::from(value).wrapping_neg();
    u64: |low, high| u64::from(low) | u64::from(high) << 32, |value| value;
    i64: |low, high| u64::from_words(low, high).cast_signed(), |value| value.cast_unsigned();
    f64: |low, high| f64::from_bits(u64::from_words(low, high)), |value| value.to_bits();
    (u32, bool): |low, high| (low, high != 0),
        |sum| u64::from_words(sum.0, u32::from(sum.1).wrapping_neg());
}

/// Computes the result column for so many lanes.
pub(super) type Kernel = Box<dyn Fn(&mut Columns, usize) + Send>;

pub(super) fn ternary<A: Value, B: Value, C: Value, R: Value>(
    operation: impl Fn(A, B, C) -> R + Send + 'static,
) -> Kernel {
    Box::new(move |columns, lanes| {
        let ([a, b, c], [low, high]) = (&columns.sources, &mut columns.result);
        // A count that is a multiple of eight lets the compiler vectorise with no tail.
        for lane in 0..lanes.min(64).next_multiple_of(8) {
            let a = A::from_words(a[0][lane], a[1][lane]);
            let b = B::from_words(b[0][lane], b[1][lane]);
            let c = C::from_words(c[0][lane], c[1][lane]);
            operation(a, b, c).store(&mut low[lane], &mut high[lane]);
        }
    })
}

pub(super) fn binary<A: Value, B: Value, R: Value>(
    operation: impl Fn(A, B) -> R + Send + 'static,
) -> Kernel {
    ternary(move |a, b, _: u32| operation(a, b))
}

pub(super) fn unary<A: Value, R: Value>(operation: impl Fn(A) -> R + Send + 'static) -> Kernel {
    binary(move |a, _: u32| operation(a))
}

/// What becomes of the bits of a destination outside the field that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unused {
    Zero,
    Sign,
    Keep,
}

/// One lane-by-lane instruction, ready to run.
pub(super) struct Lanewise {
    pub kernel: Kernel,
    pub sources: Vec<(Operand, Type)>,
    pub result: (Operand, Type),
    /// Receives the carries of a 32-bit sum, or the result of a comparison once more.
    pub second_result: Option<Operand>,
    pub unused: Unused,
    pub clamp: bool,
    pub scale: Option<f32>,
    pub dpp: Option<Box<Dpp>>,
    /// The ALU exception that an infinite result from a zero raises.
    pub zero_divisor: Option<u32>,
}

const BITS: [u32; 32] = {
    let mut bits = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// Gathers lanes that are all ones or all zeros into a mask.
fn to_mask(lanes: &Lanes) -> u64 {
    let half = |lanes: &[u32]| {
        lanes
            .iter()
            .zip(BITS)
            .fold(0, |mask, (lane, bit)| mask | lane & bit)
    };
    u64::from_words(half(&lanes[..32]), half(&lanes[32..]))
}

fn map(lanes: &mut Lanes, change: impl Fn(u32) -> u32) {
    lanes.iter_mut().for_each(|lane| *lane = change(*lane));
}

fn extract(lanes: &mut Lanes, Field { shift, width }: Field, signed: bool) {
    let (up, down) = (32 - shift - width, 32 - width);
    if signed {
        map(lanes, |bits| {
            ((bits << up).cast_signed() >> down).cast_unsigned()
        });
    } else {
        map(lanes, |bits| bits << up >> down);
    }
}

fn flush_denormals(lanes: &mut Lanes) {
    map(lanes, |bits| {
        if bits & 0x7f80_0000 == 0 {
            bits & 1 << 31
        } else {
            bits
        }
    });
}

const MODE_F32_DENORMAL_SOURCES: u32 = 1 << 4;
const MODE_F32_DENORMAL_RESULTS: u32 = 1 << 5;

#[inline]
fn fetch(unit: &mut Unit, index: usize, operand: &Operand, kind: Type) {
    let flushes = kind == Type::F32 && unit.wave.hardware.mode & MODE_F32_DENORMAL_SOURCES == 0;
    if kind.bits() != 32 || flushes || operand.is_modified() {
        return fetch_and_convert(unit, index, operand, kind);
    }
    match unit.wave.vector(operand.place) {
        Some(register) => copy_lanes(
            &mut unit.columns.sources[index][0],
            register,
            unit.wave.lanes,
        ),
        None => unit.columns.sources[index][0] = [unit.word(operand); 64],
    }
}

#[inline(never)]
fn fetch_and_convert(unit: &mut Unit, index: usize, operand: &Operand, kind: Type) {
    if kind == Type::Mask {
        let mask = unit.scalar(operand, Type::Unsigned(unit.wave.lanes as u32));
        let halves = unit.columns.sources[index][0].as_chunks_mut::<32>().0;
        for (lanes, half) in halves.iter_mut().zip([mask as u32, (mask >> 32) as u32]) {
            lanes
                .iter_mut()
                .zip(BITS)
                .for_each(|(lane, bit)| *lane = half & bit);
        }
        return;
    }
    let bits = kind.bits();
    let words = if bits == 64 { 2 } else { 1 };
    for word in 0..words {
        match unit.wave.vector(operand.word(word).place) {
            Some(register) => unit.columns.sources[index][word] = *register,
            None => {
                unit.columns.sources[index][word] =
                    [(unit.scalar(operand, kind) >> (32 * word)) as u32; 64]
            }
        }
    }
    let top = &mut unit.columns.sources[index][words - 1];
    if let Some(field) = operand.field {
        extract(top, field, operand.sign_extend);
    }
    if operand.absolute || operand.negate {
        let sign = 1 << (bits.min(32) - 1);
        let (clear, flip) = (
            sign * u32::from(operand.absolute),
            sign * u32::from(operand.negate),
        );
        map(top, |bits| bits & !clear ^ flip);
    }
    match kind {
        Type::F16 => map(top, |bits| f16::from_bits(bits as u16).to_f32().to_bits()),
        Type::F32 if unit.wave.hardware.mode & MODE_F32_DENORMAL_SOURCES == 0 => {
            flush_denormals(top)
        }
        _ if bits < 32 => extract(
            top,
            Field {
                shift: 0,
                width: bits,
            },
            kind.is_signed(),
        ),
        _ => {}
    }
}

impl Lanewise {
    pub fn execute(&self, unit: &mut Unit) {
        for (index, (operand, kind)) in self.sources.iter().enumerate() {
            fetch(unit, index, operand, *kind);
        }
        let (result, kind) = &self.result;
        let is_scalar =
            *kind != Type::Mask && matches!(result.place, Place::Scalar(_) | Place::Scc);
        let mut active = if is_scalar { 1 } else { unit.wave.active() };
        if let Some(dpp) = &self.dpp {
            active = dpp.shuffle(&mut unit.columns.sources[0], active);
        }
        (self.kernel)(unit.columns, 64 - active.leading_zeros() as usize);

        if *kind == Type::Mask {
            let mask = to_mask(&unit.columns.result[0]) & active;
            for destination in [result].into_iter().chain(&self.second_result) {
                unit.set_scalar(destination, mask);
            }
            return;
        }
        if kind.is_float()
            && (self.zero_divisor.is_some() || unit.wave.enabled_alu_exceptions() != 0)
        {
            let raised = lanes_of(active).map(|lane| float::exceptions(self, unit.columns, lane));
            unit.alu_exception(raised.fold(0, |all, one| all | one));
        }
        if kind.is_float() || result.field.is_some() {
            self.finish(unit);
        }
        if let Some(carries) = &self.second_result {
            // The carry out of a 64-bit result is not modelled: compilers never read it.
            let mask = if kind.bits() == 64 {
                0
            } else {
                to_mask(&unit.columns.result[1])
            };
            unit.set_scalar(carries, mask & active);
        }
        let [low, high] = &unit.columns.result;
        if is_scalar {
            return unit.set_scalar(result, u64::from_words(low[0], high[0]));
        }
        unit.wave.merge(result.place, active, low);
        if kind.bits() == 64 {
            unit.wave.merge(result.word(1).place, active, high);
        }
    }

    /// Applies the output modifiers, and puts a narrow result in its place in the register.
    fn finish(&self, unit: &mut Unit) {
        let (result, kind) = self.result;
        let [low, high] = &mut unit.columns.result;
        if kind.is_float() && (self.clamp || self.scale.is_some()) {
            let modify = |value: f64| match value * f64::from(self.scale.unwrap_or(1.0)) {
                scaled if self.clamp && scaled.is_nan() => 0.0,
                scaled if self.clamp => scaled.clamp(0.0, 1.0),
                scaled => scaled,
            };
            for (low, high) in low.iter_mut().zip(high) {
                match kind {
                    Type::F64 => modify(f64::from_words(*low, *high)).store(low, high),
                    _ => (modify(f32::from_bits(*low).into()) as f32).store(low, high),
                }
            }
        }
        let saturate = |lanes, min, max| {
            map(lanes, |bits| {
                bits.cast_signed().clamp(min, max).cast_unsigned()
            })
        };
        match kind {
            Type::F16 => map(low, |bits| {
                f16::from_f32(f32::from_bits(bits)).to_bits().into()
            }),
            Type::F32 if unit.wave.hardware.mode & MODE_F32_DENORMAL_RESULTS == 0 => {
                flush_denormals(low)
            }
            Type::Unsigned(16) if self.clamp => saturate(low, 0, u16::MAX.into()),
            Type::Signed(16) if self.clamp => saturate(low, i16::MIN.into(), i16::MAX.into()),
            _ => {}
        }
        let Some(field) = result.field else {
            return;
        };
        let low = &mut unit.columns.result[0];
        extract(
            low,
            Field { shift: 0, ..field },
            self.unused == Unused::Sign,
        );
        map(low, |bits| bits << field.shift);
        if let (Unused::Keep, Some(old)) = (self.unused, unit.wave.vector(result.place)) {
            low.iter_mut()
                .zip(old)
                .for_each(|(new, old)| *new |= old & !field.mask());
        }
    }
}
