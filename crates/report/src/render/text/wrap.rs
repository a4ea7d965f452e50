//! Breaks long lines.

/// The most characters on a line of the brief text, outside the disassembly.
pub const MAX_LINE_CHARS: usize = 160;

/// Where a line may break, best first, and how much of that stays on the line.
const BREAKS: [(&str, usize); 6] = [
    ("  <-  ", 0),
    ("   ", 0),
    ("; ", 1),
    (", ", 1),
    (" ", 0),
    ("::", 2),
];
/// A break any earlier would waste most of a line.
const MIN_LINE_CHARS: usize = 60;
const HANGING_INDENT: usize = 2;

/// The lines of a text that starts at column `start`. Each but the first brings its own
/// indentation. Nothing is lost but the spaces at a break.
pub fn wrapped(text: &str, start: usize) -> Vec<String> {
    let (mut lines, mut rest) = (Vec::new(), text);
    let (mut column, mut indent) = (start, 0);
    loop {
        let byte_at = |limit: usize| rest.char_indices().nth(limit.saturating_sub(column));
        let end = byte_at(MAX_LINE_CHARS).map_or(rest.len(), |(room, _)| {
            let least = byte_at(MIN_LINE_CHARS).map_or(0, |it| it.0).max(1);
            let found = BREAKS.iter().find_map(|(mark, kept)| {
                Some(rest[..room].rfind(mark)? + kept).filter(|&end| end >= least)
            });
            found.unwrap_or(room)
        });
        lines.push(format!(
            "{:indent$}{}",
            "",
            rest[..end].trim_end_matches(' ')
        ));
        rest = rest[end..].trim_start_matches(' ');
        if rest.is_empty() {
            return lines;
        }
        indent = start + HANGING_INDENT;
        column = indent;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_fits_and_loses_only_spaces() {
        let pieces = ["a", "é", "漢", "🦀", " ", "   ", "  <-  ", "; ", ", ", "::"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let variety = random.usize(1..=pieces.len());
            let count = random.usize(..500);
            let text: String = (0..count)
                .map(|_| pieces[random.usize(..variety)])
                .collect();
            let start = random.usize(..12);
            let lines = wrapped(&text, start);
            let printed = " ".repeat(start) + &lines.join("\n");
            assert!(
                printed
                    .lines()
                    .all(|it| it.chars().count() <= MAX_LINE_CHARS)
            );
            assert_eq!(lines.concat().replace(' ', ""), text.replace(' ', ""));
            assert!(lines.len() == 1 || start + text.chars().count() > MAX_LINE_CHARS);
        }
    }

    #[test]
    fn a_stack_breaks_between_its_frames() {
        let frame = format!("{}  a.py:1", "f".repeat(70));
        let lines = wrapped(&[&*frame; 2].join("  <-  "), 10);
        assert_eq!(lines, [frame.clone(), format!("{:12}<-  {frame}", "")]);
    }
}
