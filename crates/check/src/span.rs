//! Ranges of integers.

/// Wide enough for a product of an address and a word, so that nothing here wraps.
pub type Int = i128;

/// The integers from `low` to `high`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub low: Int,
    pub high: Int,
}

/// Rounds down. `divisor` is positive.
pub fn floor(value: Int, divisor: Int) -> Int {
    match divisor & (divisor - 1) {
        0 => value >> divisor.trailing_zeros(),
        _ => value.div_euclid(divisor),
    }
}

/// Rounds up. `divisor` is positive.
pub fn ceiling(value: Int, divisor: Int) -> Int {
    -floor(-value, divisor)
}

/// Every bit that a number from 0 to `high` may have.
pub fn ones_up_to(high: Int) -> Int {
    (u128::MAX >> high.max(1).leading_zeros()) as Int
}

impl Span {
    /// Beyond any value that the algebra allows.
    pub const ALL: Self = Self::new(-(1 << 120), 1 << 120);
    pub const BIT: Self = Self::new(0, 1);

    pub const fn new(low: Int, high: Int) -> Self {
        Self { low, high }
    }

    pub const fn only(value: Int) -> Self {
        Self::new(value, value)
    }

    pub const fn unsigned(bits: u32) -> Self {
        Self::new(0, (1 << bits) - 1)
    }

    /// Those from a threshold on, or else those below it.
    pub const fn side(threshold: Int, is_above: bool) -> Self {
        match is_above {
            true => Self::new(threshold, Self::ALL.high),
            false => Self::new(Self::ALL.low, threshold - 1),
        }
    }

    pub fn point(self) -> Option<Int> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn width(self) -> Int {
        self.high - self.low
    }

    pub fn magnitude(self) -> f64 {
        self.low.abs().max(self.high.abs()) as f64
    }

    /// Whether all are at least `threshold`, or none is.
    pub fn reaches(self, threshold: Int) -> Option<bool> {
        (self.low >= threshold || self.high < threshold).then_some(self.low >= threshold)
    }

    pub fn is_within(self, other: Self) -> bool {
        other.low <= self.low && self.high <= other.high
    }

    pub fn meet(self, other: Self) -> Option<Self> {
        let both = Self::new(self.low.max(other.low), self.high.min(other.high));
        (both.low <= both.high).then_some(both)
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.low + other.low, self.high + other.high)
    }

    #[inline]
    pub fn times(self, factor: Int) -> Self {
        match factor < 0 {
            true => Self::new(self.high * factor, self.low * factor),
            false => Self::new(self.low * factor, self.high * factor),
        }
    }

    /// The integers that `factor` maps into it.
    pub fn over(self, factor: Int) -> Self {
        let positive = self.times(factor.signum());
        Self::new(
            ceiling(positive.low, factor.abs()),
            floor(positive.high, factor.abs()),
        )
    }

    pub fn product(self, other: Self) -> Self {
        self.times(other.low).hull(self.times(other.high))
    }

    pub fn floor(self, divisor: Int) -> Self {
        Self::new(floor(self.low, divisor), floor(self.high, divisor))
    }

    pub fn remainder(self, divisor: Int) -> Self {
        match self.floor(divisor).point() {
            Some(quotient) => self.plus(Self::only(-quotient * divisor)),
            None => Self::new(0, divisor - 1),
        }
    }
}
