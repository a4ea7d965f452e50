//! What the atomic operations of every memory compute.

use super::minifloat::Minifloat;
use crate::decode::Type;

/// Gives the new value from the old one, the data and the value to compare with.
pub(super) type Update = fn(u64, u64, u64) -> u64;

fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

fn add_halves(format: Minifloat, old: u64, data: u64) -> u64 {
    let sum = |shift: u32| {
        let [a, b] = [old, data].map(|word| format.widen((word >> shift) as u32));
        u64::from(format.narrow(a + b, false)) << shift
    };
    sum(0) | sum(16)
}

/// The operation that `name` stands for in any family, and its size in bytes.
pub(super) fn look_up(name: &str, suffix: Type) -> Option<(Update, usize)> {
    // Before gfx11 the name carries the size and the type.
    let (name, bits) = name
        .strip_suffix("_x2")
        .map_or((name, suffix.bits().max(32)), |name| (name, 64));
    let (name, kind) = match name {
        "smin" | "smax" => (&name[1..], Type::Signed(bits)),
        "umin" | "umax" => (&name[1..], Type::Unsigned(bits)),
        "fmin" | "fmax" => (&name[1..], Type::Float(bits)),
        _ => (name.trim_end_matches("_num"), suffix),
    };
    let update: Update = match (name, kind) {
        ("swap" | "wrxchg" | "storexchg", _) => |_, data, _| data,
        ("cmpswap" | "cmpst" | "cmpstore", Type::Unsigned(_)) => {
            |old, data, expected| if old == expected { data } else { old }
        }
        ("cmpswap" | "cmpst" | "cmpstore", Type::F32) => |old, data, expected| {
            if single(old) == single(expected) {
                data
            } else {
                old
            }
        },
        ("pk_add", Type::F16) => |old, data, _| add_halves(Minifloat::F16, old, data),
        ("pk_add_bf16", _) => |old, data, _| add_halves(Minifloat::BF16, old, data),
        ("csub" | "sub_clamp", _) => |old, data, _| old.saturating_sub(data),
        ("cond_sub", _) => |old, data, _| old.checked_sub(data).unwrap_or(old),
        ("mskor", _) => |old, mask, data| old & !mask | data,
        ("add", Type::F32) => |old, data, _| (single(old) + single(data)).to_bits().into(),
        ("min", Type::F32) => |old, data, _| single(old).min(single(data)).to_bits().into(),
        ("max", Type::F32) => |old, data, _| single(old).max(single(data)).to_bits().into(),
        ("add", Type::F64) => |old, data, _| (f64::from_bits(old) + f64::from_bits(data)).to_bits(),
        ("min", Type::F64) => {
            |old, data, _| f64::from_bits(old).min(f64::from_bits(data)).to_bits()
        }
        ("max", Type::F64) => {
            |old, data, _| f64::from_bits(old).max(f64::from_bits(data)).to_bits()
        }
        ("min", Type::I32) => |old, data, _| (old as i32).min(data as i32) as u64,
        ("max", Type::I32) => |old, data, _| (old as i32).max(data as i32) as u64,
        ("min", Type::Signed(_)) => |old, data, _| (old as i64).min(data as i64) as u64,
        ("max", Type::Signed(_)) => |old, data, _| (old as i64).max(data as i64) as u64,
        ("min", _) => |old, data, _| old.min(data),
        ("max", _) => |old, data, _| old.max(data),
        ("add", _) => |old, data, _| old.wrapping_add(data),
        ("sub", _) => |old, data, _| old.wrapping_sub(data),
        ("rsub", _) => |old, data, _| data.wrapping_sub(old),
        ("and", _) => |old, data, _| old & data,
        ("or", _) => |old, data, _| old | data,
        ("xor", _) => |old, data, _| old ^ data,
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        _ => return None,
    };
    Some((update, bits as usize / 8))
}
