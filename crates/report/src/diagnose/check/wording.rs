//! The English of a comparison. A check states what should hold, so each phrase denies that.

use rocr_debug_emulate::instruction::{Comparison, NumberKind};

use crate::diagnose::launch::Encoding;
use crate::model::Input;

const BELOW: u8 = Comparison::BELOW;
const EQUAL: u8 = Comparison::EQUAL;
const ABOVE: u8 = Comparison::ABOVE;

/// What is true of a value and its bound.
pub struct Outcome {
    pub relation: Comparison,
    pub values: [u64; 2],
    /// Whether the bound stands in the code.
    pub is_literal: bool,
    /// Whether the source declares the value so.
    pub is_unsigned: bool,
}

impl Outcome {
    pub fn value(&self) -> String {
        self.text(self.values[0])
    }

    /// `named` is the bound, if that has a name.
    pub fn remark(&self, named: Option<&Input>) -> String {
        let [value, bound] = self.values;
        let is_integer = self.encoding() != Encoding::Float;
        let limit = named.map_or(self.text(bound), |it| format!("{} = {}", it.name, it.value));
        let outcomes = self.outcomes();
        let tests_sign = match self.relation.kind {
            NumberKind::Unsigned => self.encoding() == Encoding::Signed && outcomes & BELOW == 0,
            NumberKind::Signed => outcomes & ABOVE == 0 && matches!(&*limit, "0" | "-1"),
            NumberKind::Float => false,
        };
        let remark = match outcomes {
            EQUAL if self.is_literal => return "which it must not be".to_owned(),
            EQUAL => format!("equal to {limit}"),
            _ if tests_sign && self.is_negative(value) => "negative".to_owned(),
            _ if self.value() == "NaN" => "not a number".to_owned(),
            // The compiler turns `i >= 100` into `i > 99`.
            ABOVE if self.is_literal && is_integer && bound % 2 == 1 => {
                format!("not below {}", self.text(bound.wrapping_add(1)))
            }
            ABOVE => format!("above {limit}"),
            BELOW => format!("below {limit}"),
            it if it == ABOVE | EQUAL => format!("not below {limit}"),
            it if it == BELOW | EQUAL => format!("not above {limit}"),
            it if it == BELOW | ABOVE => format!("not {limit}"),
            _ => format!("compared with {limit}"),
        };
        format!("which is {remark}")
    }

    /// The remark on a number to which `addend` was added for the test: the compiler makes one
    /// unsigned comparison of `10 <= i && i <= 20`.
    pub fn of_range(&self, addend: u64) -> Option<String> {
        let bound = self.values[1];
        let passing = match self.outcomes() {
            _ if self.relation.kind != NumberKind::Unsigned || !self.is_literal => return None,
            ABOVE => [0, bound],
            BELOW => [bound, u64::MAX],
            it if it == ABOVE | EQUAL => [0, bound.wrapping_sub(1)],
            it if it == BELOW | EQUAL => [bound.wrapping_add(1), u64::MAX],
            _ => return None,
        };
        let unused = 64 - self.relation.bits;
        let [least, greatest] =
            passing.map(|it| (it.wrapping_sub(addend) << unused) as i64 >> unused);
        Some(match least <= greatest {
            true => format!("which is not between {least} and {greatest}"),
            false => format!("which is between {} and {}", greatest + 1, least - 1),
        })
    }

    fn outcomes(&self) -> u8 {
        self.relation.outcomes & (BELOW | EQUAL | ABOVE)
    }

    fn is_negative(&self, value: u64) -> bool {
        value >> (self.relation.bits - 1) & 1 != 0
    }

    /// An unsigned comparison is also how the compiler tests `0 <= i && i < n`.
    fn encoding(&self) -> Encoding {
        match self.relation.kind {
            NumberKind::Float => Encoding::Float,
            NumberKind::Unsigned if self.is_unsigned || self.is_negative(self.values[1]) => {
                Encoding::Unsigned
            }
            _ => Encoding::Signed,
        }
    }

    fn text(&self, value: u64) -> String {
        self.encoding().text(value, (self.relation.bits / 8).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unsigned(outcomes: u8, values: [i32; 2]) -> Outcome {
        Outcome {
            relation: Comparison {
                outcomes,
                kind: NumberKind::Unsigned,
                bits: 32,
            },
            values: values.map(|it| (it as u32).into()),
            is_literal: true,
            is_unsigned: false,
        }
    }

    #[test]
    fn only_a_signed_value_is_called_negative() {
        let mut outcome = unsigned(ABOVE, [-100, 99]);
        assert_eq!(outcome.remark(None), "which is negative");
        outcome.is_unsigned = true;
        assert_eq!(outcome.remark(None), "which is not below 100");
    }

    #[test]
    fn both_forms_of_a_range_test_give_its_ends() {
        let expected = Some("which is not between 10 and 20");
        assert_eq!(
            unsigned(ABOVE, [-7, 10])
                .of_range(-10_i64 as u64)
                .as_deref(),
            expected
        );
        assert_eq!(
            unsigned(BELOW, [-18, -11])
                .of_range(-21_i64 as u64)
                .as_deref(),
            expected
        );
        let inside = unsigned(BELOW, [2, 11]).of_range(-10_i64 as u64);
        assert_eq!(inside.as_deref(), Some("which is between 10 and 20"));
    }
}
