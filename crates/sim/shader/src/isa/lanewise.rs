//! The machinery of instructions that compute each lane on its own.
//!
//! A source is read in place, or fetched into a column with every modifier applied and anything
//! narrower than 32 bits widened. A [`Kernel`] computes the result, which is narrowed and written.

use super::column::{Column, Columns, Kernel, Sources, Value};
use super::cross_lane::Dpp;
use super::minifloat::Minifloat;
use super::{Semantics, float, simd};
use crate::decode::{Field, Operand, Place, Type};
use crate::registers::MODE_FP16_OVERFLOW;
use crate::unit::{LANE_BITS, Unit, lanes_of};
use crate::unknowns::Approximation;
use crate::wave::{Lanes, Wave};

const MODE_F32_DENORMAL_SOURCES: u32 = 1 << 4;
const MODE_F32_DENORMAL_RESULTS: u32 = 1 << 5;
const MODE_F32_DENORMALS: u32 = MODE_F32_DENORMAL_SOURCES | MODE_F32_DENORMAL_RESULTS;
static ZEROS: Lanes = [0; 64];

/// What becomes of the bits of a destination outside the field that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unused {
    Zero,
    Sign,
    Keep,
}

/// One lane-by-lane instruction.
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

/// Gathers lanes that are all ones or all zeros into a mask.
#[inline(always)]
fn to_mask(lanes: &Lanes) -> u64 {
    let mut halves = [0; 2];
    for (half, lanes) in halves.iter_mut().zip(lanes.as_chunks::<32>().0) {
        for (lane, bit) in lanes.iter().zip(&LANE_BITS) {
            *half |= lane & bit;
        }
    }
    u64::from_words(halves[0], halves[1])
}

#[inline(always)]
fn map(lanes: &mut Lanes, change: impl Fn(u32) -> u32) {
    for lane in lanes {
        *lane = change(*lane);
    }
}

#[inline(always)]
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

#[inline(always)]
fn flush_denormals(lanes: &mut Lanes) {
    map(lanes, |bits| {
        if bits & 0x7f80_0000 == 0 {
            bits & 1 << 31
        } else {
            bits
        }
    });
}

/// Fills `column` with a source as kernels take it.
#[inline(always)]
fn fetch(wave: &Wave, operand: &Operand, kind: Type, column: &mut Column) {
    if kind == Type::Mask {
        let mask = wave.scalar(operand, Type::Unsigned(wave.lanes as u32));
        for (half, lanes) in column[0].as_chunks_mut::<32>().0.iter_mut().enumerate() {
            for (lane, bit) in lanes.iter_mut().zip(&LANE_BITS) {
                *lane = (mask >> (32 * half)) as u32 & bit;
            }
        }
        return;
    }
    let bits = kind.bits();
    let words = if bits == 64 { 2 } else { 1 };
    for (word, lanes) in column[..words].iter_mut().enumerate() {
        match wave.vector(operand.word(word).place) {
            Some(register) => *lanes = *register,
            None => *lanes = [(wave.scalar(operand, kind) >> (32 * word)) as u32; 64],
        }
    }
    let top = &mut column[words - 1];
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
        Type::F16 => map(top, |bits| Minifloat::F16.widen(bits).to_bits()),
        Type::F32 if wave.hardware.mode & MODE_F32_DENORMAL_SOURCES == 0 => flush_denormals(top),
        _ if bits < 32 => extract(top, Field::low(bits), kind.is_signed()),
        _ => {}
    }
}

/// The registers of a source that needs no conversion.
#[inline(always)]
fn in_place<'a>(wave: &'a Wave, operand: &Operand, kind: Type) -> Option<[&'a Lanes; 2]> {
    let flushes = kind == Type::F32 && wave.hardware.mode & MODE_F32_DENORMAL_SOURCES == 0;
    let low = (wave.vector(operand.place)).filter(|_| !flushes && !operand.is_modified())?;
    match kind.bits() {
        32 => Some([low, &ZEROS]),
        64 => Some([low, wave.vector(operand.word(1).place)?]),
        _ => None,
    }
}

impl Lanewise {
    pub fn into_semantics(self) -> Semantics {
        let Some(destination) = self.plain_destination() else {
            return Self::together([self]);
        };
        let is_float = |&(_, kind): &(Operand, Type)| kind.is_float();
        let has_floats = is_float(&self.result) || self.sources.iter().any(is_float);
        simd::semantics(
            #[inline(always)]
            move |unit| {
                let wave = &*unit.wave;
                if has_floats
                    && (!wave.hardware.mode & MODE_F32_DENORMALS != 0
                        || wave.enabled_alu_exceptions() != 0)
                {
                    let active = self.compute(unit, 0);
                    return self.write(unit, 0, active);
                }
                self.execute_plain(unit, destination);
            },
        )
    }

    /// Runs all as one instruction: none sees what another writes.
    pub fn together<const N: usize>(parts: [Self; N]) -> Semantics {
        simd::semantics(
            #[inline(always)]
            move |unit| {
                let mut active = [0; N];
                for (index, part) in parts.iter().enumerate() {
                    active[index] = part.compute(unit, index);
                }
                for (index, part) in parts.iter().enumerate() {
                    part.write(unit, index, active[index]);
                }
            },
        )
    }

    /// The destination, if the instruction maps whole words to one VGPR with no modifier. Most do.
    fn plain_destination(&self) -> Option<Place> {
        let is_word =
            |(operand, kind): &(Operand, Type)| kind.bits() == 32 && !operand.is_modified();
        let is_plain = self.sources.iter().chain([&self.result]).all(is_word)
            && self.result.0.is_vector()
            && self.second_result.is_none()
            && self.dpp.is_none()
            && self.zero_divisor.is_none()
            && !(self.result.1.is_float() && (self.clamp || self.scale.is_some()));
        is_plain.then_some(self.result.0.place)
    }

    #[inline(always)]
    fn execute_plain(&self, unit: &mut Unit, destination: Place) {
        let Columns {
            sources: columns,
            results,
            ..
        } = &mut *unit.columns;
        let active = unit.wave.active();
        let mut sources = Self::no_sources(unit.wave, active, unit.unknowns.approximation);
        for (([word, _], [column, _]), (operand, _)) in
            sources.words.iter_mut().zip(columns).zip(&self.sources)
        {
            *word = match unit.wave.vector(operand.place) {
                Some(register) => register,
                None => {
                    *column = [unit.wave.scalar(operand, Type::U32) as u32; 64];
                    column
                }
            };
        }
        (self.kernel)(&sources, &mut results[0]);
        unit.wave.merge(destination, active, &results[0][0]);
    }

    #[inline(always)]
    fn no_sources(wave: &Wave, active: u64, approximation: Approximation) -> Sources<'static> {
        Sources {
            words: [[&ZEROS; 2]; 3],
            has_upper_lanes: active >> 32 != 0,
            saturates: wave.hardware.mode & MODE_FP16_OVERFLOW != 0,
            approximation,
        }
    }

    fn is_scalar(&self) -> bool {
        self.result.1 != Type::Mask && matches!(self.result.0.place, Place::Scalar(_) | Place::Scc)
    }

    /// Leaves the result in column `slot`, and returns the lanes that will write it.
    #[inline(always)]
    fn compute(&self, unit: &mut Unit, slot: usize) -> u64 {
        let Columns {
            sources: columns,
            results,
            ..
        } = &mut *unit.columns;
        let (wave, result) = (&*unit.wave, &mut results[slot]);
        let mut active = if self.is_scalar() { 1 } else { wave.active() };
        let mut sources = Self::no_sources(wave, active, unit.unknowns.approximation);
        let mut dpp = self.dpp.as_deref();
        for ((words, column), (operand, kind)) in
            sources.words.iter_mut().zip(columns).zip(&self.sources)
        {
            if let (None, Some(registers)) = (dpp, in_place(wave, operand, *kind)) {
                *words = registers;
                continue;
            }
            fetch(wave, operand, *kind, column);
            if let Some(dpp) = dpp.take() {
                active = dpp.shuffle(column, active);
            }
            *words = column.each_ref();
        }
        (self.kernel)(&sources, result);

        let mut raised = 0;
        if self.result.1.is_float() && self.may_raise(wave, &sources, result) {
            for lane in lanes_of(active) {
                raised |= float::exceptions(self, &sources, result, lane);
            }
        }
        self.narrow(wave, result);
        if raised != 0 {
            unit.alu_exception(raised);
        }
        active
    }

    /// Whether it is worth asking each lane for its exceptions.
    #[inline(always)]
    fn may_raise(&self, wave: &Wave, sources: &Sources, result: &Column) -> bool {
        if self.zero_divisor.is_none() || self.result.1 != Type::F32 {
            return self.zero_divisor.is_some() || wave.enabled_alu_exceptions() != 0;
        }
        let is_normal = |bits: u32| (bits >> 23).wrapping_add(1) & 0xfe != 0;
        let mut all_normal = true;
        for (&source, &result) in sources.words[0][0].iter().zip(&result[0]).take(wave.lanes) {
            all_normal &= is_normal(source) & is_normal(result);
        }
        !all_normal
    }

    /// Applies the output modifiers, and moves a narrow result to its place in the word.
    #[inline(always)]
    fn narrow(&self, wave: &Wave, column: &mut Column) {
        let (result, kind) = self.result;
        if kind.is_float() && (self.clamp || self.scale.is_some()) {
            self.scale_and_clamp(column);
        }
        let low = &mut column[0];
        let saturate = |bits: u32, min, max| bits.cast_signed().clamp(min, max).cast_unsigned();
        let mode = wave.hardware.mode;
        match kind {
            Type::F16 => {
                for bits in low.iter_mut() {
                    *bits = Minifloat::F16
                        .narrow(f32::from_bits(*bits), mode & MODE_FP16_OVERFLOW != 0);
                }
            }
            Type::F32 if mode & MODE_F32_DENORMAL_RESULTS == 0 => flush_denormals(low),
            Type::Unsigned(16) if self.clamp => map(low, |bits| saturate(bits, 0, 0xffff)),
            Type::Signed(16) if self.clamp => map(low, |bits| saturate(bits, -0x8000, 0x7fff)),
            _ => {}
        }
        if let Some(field) = result.field {
            extract(low, Field::low(field.width), self.unused == Unused::Sign);
            map(low, |bits| bits << field.shift);
        }
    }

    fn scale_and_clamp(&self, [low, high]: &mut Column) {
        let modify = |value: f64| match value * f64::from(self.scale.unwrap_or(1.0)) {
            scaled if self.clamp && scaled.is_nan() => 0.0,
            scaled if self.clamp => scaled.clamp(0.0, 1.0),
            scaled => scaled,
        };
        for (low, high) in low.iter_mut().zip(high) {
            match self.result.1 {
                Type::F64 => modify(f64::from_words(*low, *high)).store(low, high),
                _ => (modify(f32::from_bits(*low).into()) as f32).store(low, high),
            }
        }
    }

    #[inline(always)]
    fn write(&self, unit: &mut Unit, slot: usize, active: u64) {
        let (wave, [low, high]) = (&mut *unit.wave, &mut unit.columns.results[slot]);
        let (result, kind) = &self.result;
        if *kind == Type::Mask {
            let mask = to_mask(low) & active;
            wave.set_scalar(result, mask);
            if let Some(again) = &self.second_result {
                wave.set_scalar(again, mask);
            }
            return;
        }
        if let Some(carries) = &self.second_result {
            // The carry out of a 64-bit result is not modelled: compilers never read it.
            let mask = if kind.bits() == 64 { 0 } else { to_mask(high) };
            wave.set_scalar(carries, mask & active);
        }
        if self.is_scalar() {
            return wave.set_scalar(result, u64::from_words(low[0], high[0]));
        }
        if let (Unused::Keep, Some(field), Some(old)) =
            (self.unused, result.field, wave.vector(result.place))
        {
            for (new, old) in low.iter_mut().zip(old) {
                *new |= old & !field.mask();
            }
        }
        wave.merge(result.place, active, low);
        if kind.bits() == 64 {
            wave.merge(result.word(1).place, active, high);
        }
    }
}
