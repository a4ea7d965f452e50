//! The last bit of `v_rcp` and its kin, which the manuals only bound.

use std::f64::consts::TAU;

use super::column::{Kernel, each_lane};
use crate::decode::Type;
use crate::unknowns::Approximation;

/// `exact`, made to follow the `approximation` switch if `stem` names an approximation.
pub(super) fn skewed(exact: Kernel, stem: &str, kind: Type) -> Kernel {
    let precise: fn(f64) -> f64 = match stem {
        "rcp" | "rcp_iflag" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsq" => |a| a.sqrt().recip(),
        "exp" => f64::exp2,
        "log" => f64::log2,
        "sin" => |turns| (turns * TAU).sin(),
        "cos" => |turns| (turns * TAU).cos(),
        _ => return exact,
    };
    let skewed = match kind {
        Type::F32 => each_lane(move |sources, lane| {
            let value = precise(sources.value::<f32>(0, lane).into());
            single(value, sources.approximation)
        }),
        Type::F64 => each_lane(move |sources, lane| {
            double(precise(sources.value(0, lane)), sources.approximation)
        }),
        _ => return exact,
    };
    Box::new(move |sources, result| match sources.approximation {
        Approximation::Exact => exact(sources, result),
        _ => skewed(sources, result),
    })
}

/// Stays within one unit of the true value, on which compilers' integer division relies.
fn single(value: f64, approximation: Approximation) -> f32 {
    let nearest = value as f32;
    match approximation {
        _ if !nearest.is_normal() => nearest,
        Approximation::Low if f64::from(nearest) > value => nearest.next_down(),
        Approximation::High if f64::from(nearest) < value => nearest.next_up(),
        _ => nearest,
    }
}

/// The manuals allow these far more than the one unit that is used here.
fn double(nearest: f64, approximation: Approximation) -> f64 {
    match approximation {
        Approximation::Low if nearest.is_normal() => nearest.next_down(),
        Approximation::High if nearest.is_normal() => nearest.next_up(),
        _ => nearest,
    }
}
