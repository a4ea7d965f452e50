//! Compiles the loops over lanes twice: for any x86-64, and for a CPU with AVX2 and FMA.
//!
//! Only what is inlined into the closure gets the wider instructions, which is why the closures
//! and their helpers are marked `inline(always)`.
#![allow(unsafe_code)]

use std::arch::is_x86_feature_detected;

fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
}

/// Defines a function that boxes a closure, in the version that suits this CPU.
macro_rules! boxing {
    ($name:ident($($argument:ident: $type:ty),*)) => {
        pub(super) fn $name(
            body: impl Fn($($type),*) + Send + 'static,
        ) -> Box<dyn Fn($($type),*) + Send> {
            #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
            fn wide(body: impl Fn($($type),*) + Send + 'static) -> Box<dyn Fn($($type),*) + Send> {
                // A closure has the features of the function that defines it.
                Box::new(move |$($argument),*| body($($argument),*))
            }
            match has_avx2() {
                // SAFETY: the CPU has every feature that `wide` enables.
                true => unsafe { wide(body) },
                false => Box::new(body),
            }
        }
    };
}

boxing!(semantics(unit: &mut crate::unit::Unit));
boxing!(kernel(sources: &super::column::Sources, result: &mut super::column::Column));
