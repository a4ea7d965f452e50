//! Markdown tables, printed a row at a time.

use crate::contender::{Contender, Figures};

pub fn heading(title: &str, columns: &[&str]) {
    println!(
        "\n### {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

/// A table with a column for each of some contenders.
pub struct Comparison(Vec<Contender>);

impl Comparison {
    /// Prints the heading. AMD's agent is left out unless it is there.
    pub fn new(title: &str, contenders: &[Contender]) -> Self {
        let present = Vec::from_iter(contenders.iter().copied().filter(|it| it.is_present()));
        let names = Vec::from_iter(present.iter().map(|it| it.name()));
        heading(
            title,
            &[&["Work"], &names[..], &["The agent's cost"]].concat(),
        );
        Self(present)
    }

    pub fn row(&self, work: &str, figures: Figures, unit: &str, cost: &str) {
        let cell = |&it: &Contender| amount(figures[it as usize].unwrap(), unit);
        let cells = Vec::from_iter(self.0.iter().map(cell));
        println!("| {work} | {} | {cost} |", cells.join(" | "));
    }

    /// A row that ends with the agent's figure less the bare one.
    pub fn difference(&self, work: &str, figures: Figures, unit: &str) {
        let more = figures[1].unwrap() - figures[0].unwrap();
        self.row(
            work,
            figures,
            unit,
            &format!("{} added", amount(more, unit)),
        );
    }

    /// A row that ends with the agent's figure over the bare one.
    pub fn ratio(&self, work: &str, figures: Figures, unit: &str) {
        let times = figures[1].unwrap() / figures[0].unwrap();
        self.row(work, figures, unit, &amount(times, "times"));
    }
}

/// Three significant digits, or a whole number.
pub fn amount(figure: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0]
        .into_iter()
        .filter(|&limit| figure.abs() < limit)
        .count();
    format!("{figure:.decimals$} {unit}").trim_end().into()
}
