//! Sizes and times as people say them.

/// `1 byte`, `4000 bytes`, `20 MiB`, `1.5 GiB`.
pub fn bytes(count: u64) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| count >> shift != 0) {
        Some((shift, unit)) if count.is_multiple_of(1 << shift) => {
            format!("{} {unit}", count >> shift)
        }
        Some((shift, unit)) if count >= 100_000 => {
            format!("{:.1} {unit}", count as f64 / (1_u64 << shift) as f64)
        }
        _ if count == 1 => "1 byte".to_owned(),
        _ => format!("{count} bytes"),
    }
}

/// `65,536`.
pub fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// `40 us`, `3 ms`, `12 s`.
pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds / 1000 {
        micro @ ..1000 => format!("{micro} us"),
        micro @ ..10_000_000 => format!("{} ms", micro / 1000),
        micro => format!("{} s", micro / 1_000_000),
    }
}
