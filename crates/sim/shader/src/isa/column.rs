//! A value in every lane, and the [`Kernel`]s that map such columns to another.

use super::simd;
use crate::unknowns::Approximation;
use crate::wave::Lanes;

/// The low and the high word of a value in every lane.
pub(super) type Column = [Lanes; 2];

/// A matrix as the registers hold it, by element and lane. No lane holds more than 32 elements.
pub(super) type Unpacked = [[f64; 64]; 32];

/// Room for the sources that cannot be read in place, for the two results of a dual instruction,
/// and for the three matrices of a product.
#[repr(C, align(64))]
pub(crate) struct Columns {
    pub(super) sources: [Column; 3],
    pub(super) results: [Column; 2],
    pub(super) matrices: [Unpacked; 3],
}

impl Columns {
    pub fn new() -> Self {
        Self {
            sources: [[[0; 64]; 2]; 3],
            results: [[[0; 64]; 2]; 2],
            matrices: [[[0.0; 64]; 32]; 3],
        }
    }
}

/// What a kernel reads.
pub(super) struct Sources<'a> {
    pub words: [[&'a Lanes; 2]; 3],
    /// Whether any of lanes 32 to 63 is active.
    pub has_upper_lanes: bool,
    /// MODE.FP16_OVFL: a result too large for a narrow format becomes its largest value.
    pub saturates: bool,
    pub approximation: Approximation,
}

impl Sources<'_> {
    #[inline(always)]
    pub fn value<T: Value>(&self, index: usize, lane: usize) -> T {
        T::from_words(self.words[index][0][lane], self.words[index][1][lane])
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
            #[inline(always)]
            fn from_words($low: u32, $high: u32) -> Self {
                $load
            }

            #[inline(always)]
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

/// Computes the result column.
pub(super) type Kernel = Box<dyn Fn(&Sources, &mut Column) + Send>;

/// A kernel from what one lane computes.
pub(super) fn each_lane<R: Value>(
    operation: impl Fn(&Sources, usize) -> R + Send + 'static,
) -> Kernel {
    simd::kernel(
        #[inline(always)]
        move |sources, [low, high]| {
            // A count that is a multiple of 32 lets the compiler vectorise with no tail.
            for lane in 0..32 << usize::from(sources.has_upper_lanes) {
                operation(sources, lane).store(&mut low[lane], &mut high[lane]);
            }
        },
    )
}

pub(super) fn ternary<A: Value, B: Value, C: Value, R: Value>(
    operation: impl Fn(A, B, C) -> R + Send + 'static,
) -> Kernel {
    each_lane(
        #[inline(always)]
        move |sources, lane| {
            let (a, b) = (sources.value(0, lane), sources.value(1, lane));
            operation(a, b, sources.value(2, lane))
        },
    )
}

pub(super) fn binary<A: Value, B: Value, R: Value>(
    operation: impl Fn(A, B) -> R + Send + 'static,
) -> Kernel {
    ternary(
        #[inline(always)]
        move |a, b, _: u32| operation(a, b),
    )
}

pub(super) fn unary<A: Value, R: Value>(operation: impl Fn(A) -> R + Send + 'static) -> Kernel {
    binary(
        #[inline(always)]
        move |a, _: u32| operation(a),
    )
}
