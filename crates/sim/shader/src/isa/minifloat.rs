//! Floating-point formats narrower than `f32`. Nothing here branches on a value, so loops over
//! lanes are vectorised.

use crate::target::Target;

/// Which encodings are not finite numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The top exponent, as in IEEE 754.
    Ieee,
    /// All ones is NaN, and there is no infinity.
    TopNan,
    /// The place of negative zero is NaN, and there is no infinity.
    ZeroNan,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Minifloat {
    pub bits: u32,
    mantissa: u32,
    bias: u32,
    specials: Specials,
}

const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const QUIET: u32 = 1 << 22;

impl Minifloat {
    pub const F16: Self = Self::new(16, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::new(16, 7, 127, Specials::Ieee);
    /// Those of the Open Compute Project, in the order in which `v_mfma_*_f8f6f4` numbers them:
    /// E4M3, E5M2, E2M3, E3M2 and E2M1.
    pub const OCP: [Self; 5] = [
        Self::new(8, 3, 7, Specials::TopNan),
        Self::new(8, 2, 15, Specials::Ieee),
        Self::new(6, 3, 1, Specials::None),
        Self::new(6, 2, 3, Specials::None),
        Self::new(4, 1, 1, Specials::None),
    ];

    const fn new(bits: u32, mantissa: u32, bias: u32, specials: Specials) -> Self {
        Self {
            bits,
            mantissa,
            bias,
            specials,
        }
    }

    /// The format that a mnemonic means by `name`. gfx942 has 8-bit formats of its own, "FNUZ".
    pub fn named(name: &str, target: Target) -> Option<Self> {
        Some(match (name, target.name) {
            ("f16", _) => Self::F16,
            ("bf16", _) => Self::BF16,
            ("fp8", "gfx942") => Self::new(8, 3, 8, Specials::ZeroNan),
            ("bf8", "gfx942") => Self::new(8, 2, 16, Specials::ZeroNan),
            ("fp8", _) => Self::OCP[0],
            ("bf8", _) => Self::OCP[1],
            ("fp4", _) => Self::OCP[4],
            _ => return None,
        })
    }

    #[inline(always)]
    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    /// The encoding of the largest finite value.
    #[inline(always)]
    fn largest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - (1 << self.mantissa) - 1,
            Specials::TopNan => self.sign() - 2,
            Specials::ZeroNan | Specials::None => self.sign() - 1,
        }
    }

    /// The `f32` whose last place is this format's smallest step. Adding it rounds to that step.
    #[inline(always)]
    fn denormal_offset(self) -> f32 {
        f32::from_bits((127 + 24 - self.bias - self.mantissa) << 23)
    }

    /// The value of the low bits of `word`.
    #[inline(always)]
    pub fn widen(self, word: u32) -> f32 {
        if self == Self::BF16 {
            return f32::from_bits(word << 16);
        }
        let (sign, magnitude) = (word << (32 - self.bits) & SIGN, word & (self.sign() - 1));
        let shifted = magnitude << (23 - self.mantissa);
        let offset = self.denormal_offset();
        let bits = if magnitude > self.largest() {
            shifted | INFINITY
        } else if self.specials == Specials::ZeroNan && sign != 0 && magnitude == 0 {
            INFINITY | QUIET
        } else if magnitude >> self.mantissa == 0 {
            (f32::from_bits(offset.to_bits() | magnitude) - offset).to_bits()
        } else {
            shifted + ((127 - self.bias) << 23)
        };
        f32::from_bits(sign | bits)
    }

    /// Rounds to nearest, and ties to even. A finite value that is too large gives the largest one
    /// if `saturates`; otherwise infinity, or NaN where there is none.
    #[inline(always)]
    pub fn narrow(self, value: f32, saturates: bool) -> u32 {
        let (bits, dropped) = (value.abs().to_bits(), 23 - self.mantissa);
        let rebias = (127 - self.bias) << 23;
        let offset = self.denormal_offset();
        let rounded = if self != Self::BF16 && bits < rebias + (1 << 23) {
            (value.abs() + offset).to_bits() - offset.to_bits()
        } else {
            (bits - rebias + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped
        };
        let magnitude = if rounded <= self.largest() && bits <= INFINITY {
            rounded
        } else if saturates && bits < INFINITY || self.specials == Specials::None {
            self.largest()
        } else if bits > INFINITY && self.specials == Specials::Ieee {
            (self.largest() + 1) | (bits | QUIET) >> dropped & ((1 << self.mantissa) - 1)
        } else {
            self.largest() + 1
        };
        let has_sign = magnitude != 0 || self.specials != Specials::ZeroNan;
        magnitude | (value.to_bits() >> 31 & u32::from(has_sign)) << (self.bits - 1)
    }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    #[test]
    fn sixteen_bit_formats_agree_with_the_half_crate() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
        for bits in 0..=u16::MAX {
            let widened = Minifloat::F16.widen(bits.into());
            assert!(same(widened, f16::from_bits(bits).into()), "{bits:#x}");
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            // Clearing low bits makes ties common.
            let value = f32::from_bits(random.u32(..) & u32::MAX << random.u32(0..20));
            let narrowed =
                [Minifloat::F16, Minifloat::BF16].map(|it| it.narrow(value, false) as u16);
            let expected = [
                f16::from_f32(value).to_bits(),
                bf16::from_f32(value).to_bits(),
            ];
            assert_eq!(narrowed, expected, "{value:e}");
        }
    }

    #[test]
    fn small_formats_have_their_published_ranges_and_round_trip() {
        let gfx942 = Target::from_name("gfx942").unwrap();
        let fnuz = ["fp8", "bf8"].map(|name| Minifloat::named(name, gfx942).unwrap());
        let largest = [448.0, 57344.0, 7.5, 28.0, 6.0, 240.0, 57344.0];
        for (format, largest) in Minifloat::OCP.into_iter().chain(fnuz).zip(largest) {
            assert_eq!(format.widen(format.narrow(1e9, true)), largest);
            let overflowed = format.widen(format.narrow(-1e9, false));
            assert_eq!(overflowed.is_finite(), format.bits < 8);
            for bits in (0..1 << format.bits).filter(|&bits| !format.widen(bits).is_nan()) {
                assert_eq!(format.narrow(format.widen(bits), false), bits);
            }
        }
    }
}
