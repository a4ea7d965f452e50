//! How the GPU rounds `v_rcp_f32`.

use super::{OTHER, Reading};

/// From the GPU's 1/1, 1/2, 1/3 and so on.
pub fn approximation(reciprocals: &[u32]) -> Option<Reading> {
    let count = Some(reciprocals.len()).filter(|&count| count > 0)?;
    let (mut nearest, mut low, mut high) = (0, 0, 0);
    for (&bits, number) in reciprocals.iter().zip(1u32..) {
        let (result, true_value) = (f32::from_bits(bits), 1.0 / f64::from(number));
        let between =
            |below: f32, above: f32| f64::from(below) < true_value && true_value < above.into();
        let is_true = f64::from(result) == true_value;
        nearest += usize::from(result == true_value as f32);
        low += usize::from(is_true || between(result, result.next_up()));
        high += usize::from(is_true || between(result.next_down(), result));
    }
    let readings = [("exact", nearest), ("low", low), ("high", high)];
    let reading = readings
        .iter()
        .find(|it| it.1 == count)
        .map_or(OTHER, |it| it.0);
    Some((
        reading,
        format!(
            "of {count} results of v_rcp_f32, {nearest} fit rounding to nearest, {low} down and {high} up"
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reciprocals_that_err_both_ways_fit_no_reading() {
        let mut results: Vec<u32> = (1..100).map(|it| (1.0 / it as f32).to_bits()).collect();
        assert_eq!(approximation(&results).unwrap().0, "exact");
        results[2] -= 1;
        let (reading, seen) = approximation(&results).unwrap();
        assert_eq!(reading, OTHER);
        assert!(seen.contains("98 fit rounding to nearest"), "{seen}");
    }
}
