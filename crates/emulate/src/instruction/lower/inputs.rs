//! From operands, with their marks and selections, to an operation's inputs.

use super::{Lowering, SCC, ZERO};
use crate::instruction::narrow::Part;
use crate::instruction::operand::Operand;
use crate::instruction::recipe::Recipe;
use crate::instruction::{Modifier, Place, Reg, Source};

/// What an instruction sees of `source` through a modifier.
pub fn modified(source: Source, modifier: Modifier) -> Source {
    match source {
        Source::Place(place) => Source::Modified(place, modifier),
        Source::Constant(value) => Source::Constant(modifier.apply(value)),
        _ => Source::Unknown,
    }
}

fn field(source: Source, Part { shift, bits }: Part, signed: bool) -> Source {
    modified(
        source,
        Modifier::Field {
            shift,
            bits,
            signed,
        },
    )
}

impl Lowering<'_> {
    /// A recipe's inputs, from operand `first` on, unless the operands are not those it expects.
    pub(super) fn inputs(&self, recipe: &Recipe, first: usize) -> Option<[Source; 3]> {
        let count = recipe.operands();
        // The dual-issue form of `v_cndmask_b32` does not name vcc.
        let implies_vcc = self.syntax.name == "v_dual_cndmask_b32" && self.syntax.len() == count;
        if self.syntax.len() != first + count && !implies_vcc {
            return None;
        }
        let (mut from, mut number) = ([ZERO; 3], 0);
        for (source, letter) in from.iter_mut().zip(recipe.inputs.bytes()) {
            *source = match letter {
                b'0' | b'x' => ZERO,
                b'C' => Source::Place(SCC),
                b'W' => self.syntax.operand(0).word(),
                b'D' => self.syntax.operand(0).pair(),
                b'm' if implies_vcc => Source::Place(Place::Mask(Reg::VCC)),
                _ => self.input(first + number, number, letter),
            };
            number += usize::from(letter.is_ascii_lowercase());
        }
        from.swap(0, recipe.leading);
        Some(from)
    }

    /// Operand `index`, which modifiers know as source `number`, read as a recipe's `letter` says.
    pub(super) fn input(&self, index: usize, number: usize, letter: u8) -> Source {
        let (operand, marks) = self.syntax.marked(index);
        let is_half = matches!(letter, b'h' | b'u' | b'i');
        let high = marks.half == Some(1) || self.syntax.bit("op_sel", number) == Some(true);
        let mut source = match (letter, operand) {
            _ if !is_half && (high || marks.half.is_some()) => Source::Unknown,
            (b'd', _) => operand.pair(),
            (b'g', _) => operand.double(),
            (b'm', _) => operand.mask(),
            (_, Operand::Registers(..)) => operand.word(),
            // Families differ on a constant's high half, and on a float as a 16-bit integer.
            _ if high => Source::Unknown,
            (_, Operand::Float(_)) if is_half && self.is_vector() => Source::Unknown,
            _ => operand.word(),
        };
        if high || matches!(letter, b'u' | b'i') {
            source = field(source, Part::half(high), letter == b'i');
        } else if letter == b'b' {
            source = field(source, Part { shift: 0, bits: 8 }, true);
        }
        let key = ["src0_sel", "src1_sel"].get(number);
        if let Some(selection) = key.and_then(|key| self.syntax.setting(key))
            && selection != "DWORD"
        {
            source = Part::named(selection).map_or(Source::Unknown, |part| {
                field(source, part, marks.sign_extended)
            });
        }
        let sign = |bit| Modifier::Sign {
            bit,
            absolute: marks.absolute,
            negated: marks.negated,
        };
        match letter {
            _ if !marks.absolute && !marks.negated => source,
            b'f' => modified(source, sign(31)),
            b'g' => modified(source, sign(63)),
            _ => Source::Unknown,
        }
    }

    fn is_vector(&self) -> bool {
        self.syntax.name.starts_with('v')
    }

    /// One half of a 64-bit operand that is moved or combined bit by bit.
    pub(super) fn half_of(&self, index: usize, half: u16) -> Source {
        match self.syntax.operand(index) {
            // LLVM relies on a move to extend its literal with zeros.
            Operand::Integer(0..=0xffff_ffff)
                if half == 1 && self.syntax.name.ends_with("_mov_b64") =>
            {
                ZERO
            }
            operand => operand.half(half),
        }
    }
}
