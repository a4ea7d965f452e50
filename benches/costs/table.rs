//! Markdown tables, printed a row at a time.

use crate::contender::Figures;

pub fn heading(title: &str, columns: &[&str]) {
    println!(
        "\n### {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

/// The heading of a table of [`comparison`]s.
pub fn comparisons(title: &str) {
    heading(
        title,
        &[
            "Work",
            "Bare",
            "Agent",
            "`--guard`",
            "AMD's agent",
            "Result",
            "Target",
        ],
    );
}

pub fn comparison(work: &str, figures: Figures, unit: &str, result: &str, target: &str) {
    let cells = figures.map(|figure| figure.map_or("-".into(), |figure| amount(figure, unit)));
    println!("| {work} | {} | {result} | {target} |", cells.join(" | "));
}

/// Three significant digits, or a whole number.
pub fn amount(figure: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0]
        .into_iter()
        .filter(|&limit| figure.abs() < limit)
        .count();
    format!("{figure:.decimals$} {unit}").trim_end().into()
}

pub fn judged(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**missed**" })
}
