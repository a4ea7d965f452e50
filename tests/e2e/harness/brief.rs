//! What holds for the brief text of every report.

const MAX_LINE_CHARS: usize = 160;

/// Asserts that no line of a brief report in `text` is too long, but for code and registers.
#[track_caller]
pub fn assert_lines_fit(text: &str) {
    let (mut is_brief, mut is_prose) = (false, false);
    for line in text.lines() {
        if line.starts_with("GPU ") && !line.starts_with("GPU breakpoint") {
            (is_brief, is_prose) = (true, true);
        } else if line.starts_with("-----") {
            // The rule above each wave of the classic format.
            (is_brief, is_prose) = (false, false);
        } else if !line.is_empty() && !line.starts_with("  ") {
            is_prose = is_brief && line.starts_with("wave_");
        }
        let length = line.chars().count();
        assert!(
            !is_prose || length <= MAX_LINE_CHARS,
            "{length} characters: {line}"
        );
    }
}

/// The text of a report's rows with each of those on one line, and single spaces.
pub fn rows(text: &str) -> Vec<String> {
    let join = |text: String, line: &str| {
        let rest = line.strip_prefix(&" ".repeat(12));
        let is_wrapped = rest.is_some_and(|rest| !rest.starts_with([' ', '#']));
        text + if is_wrapped { " " } else { "\n" } + line
    };
    let unwrapped = text.lines().fold(String::new(), join);
    let rows = unwrapped
        .lines()
        .skip_while(|line| !line.starts_with("GPU "));
    rows.skip_while(|line| !line.is_empty())
        .skip(1)
        .take_while(|line| !line.is_empty())
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// Asserts that one of the [`rows`] starts so.
#[track_caller]
pub fn assert_row(text: &str, start: &str) {
    let rows = rows(text);
    assert!(
        rows.iter().any(|row| row.starts_with(start)),
        "no {start:?} in {rows:#?}"
    );
}
