//! Lines of text with a column of labels. Whatever is put here is made safe for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::wrap::wrapped;
use crate::missing::MissingLog;
use crate::stacks::{is_closure, short_name, without_template_arguments};

const HEADLINE: Style = AnsiColor::Red.on_default().bold();
const LABEL: Style = AnsiColor::Cyan.on_default();
const EMPHASIS: Style = Style::new().bold();

/// The column at which a row's text starts.
const ROW_START: usize = 10;
/// Template instances run to thousands of characters; the JSON has them whole.
const MAX_TYPE_CHARS: usize = 60;

/// Lines waiting to be written.
pub(super) struct Page {
    colour: bool,
    whole_stacks: bool,
    lines: Vec<String>,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self {
            colour,
            whole_stacks: false,
            lines: Vec::new(),
        }
    }

    /// Has each stack printed whole, after its outline.
    pub fn with_whole_stacks(self, whole_stacks: bool) -> Self {
        Self {
            whole_stacks,
            ..self
        }
    }

    pub fn shows_whole_stacks(&self) -> bool {
        self.whole_stacks
    }

    /// The first line, wrapped, and a blank one.
    pub fn headline(&mut self, text: impl AsRef<str>) {
        for line in wrapped(&printable(text.as_ref()), 0) {
            self.styled(HEADLINE, &line);
        }
        self.blank();
    }

    /// A fact, wrapped, under a label of up to seven characters.
    pub fn row(&mut self, label: &str, text: impl AsRef<str>) {
        let style = self.style(if label.is_empty() {
            Style::new()
        } else {
            LABEL
        });
        let mut lines = wrapped(&printable(text.as_ref()), ROW_START);
        lines[0].insert_str(0, &format!("  {style}{label:7}{style:#} "));
        self.lines.extend(lines);
    }

    /// A further line of the last row.
    pub fn more(&mut self, text: impl AsRef<str>) {
        self.row("", text);
    }

    /// A line outside the rows, of any length.
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push(printable(text.as_ref()).into_owned());
    }

    /// Such a line in bold.
    pub fn emphasis(&mut self, text: impl AsRef<str>) {
        self.styled(EMPHASIS, text.as_ref());
    }

    pub fn blank(&mut self) {
        self.lines.push(String::new());
    }

    /// Adds one part, or none of it if that panics. Says whether it did.
    pub fn part(
        &mut self,
        failures: &MissingLog,
        name: &'static str,
        add: impl FnOnce(&mut Self),
    ) -> bool {
        let start = self.len();
        let added = failures.attempt(name, || add(self)).is_some();
        if !added {
            self.lines.truncate(start);
        }
        added
    }

    /// How many lines are waiting.
    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// Writes the waiting lines, and forgets them.
    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        self.lines
            .drain(..)
            .try_for_each(|line| writeln!(out, "{line}"))
    }

    fn styled(&mut self, style: Style, text: &str) {
        let style = self.style(style);
        self.lines
            .push(format!("{style}{}{style:#}", printable(text)));
    }

    fn style(&self, style: Style) -> Style {
        if self.colour { style } else { Style::new() }
    }
}

/// Whether a terminal would act on a character: a control, or one that reorders text.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text with its control characters spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        match c {
            '\t' => safe.push_str("    "),
            c if is_unprintable(c) => safe.extend(c.escape_default()),
            c => safe.push(c),
        }
    }
    safe.into()
}

/// A type, without its template arguments if it is long.
pub(super) fn shortened(name: &str) -> Cow<'_, str> {
    if is_closure(name) {
        return short_name(name).into();
    } else if name.chars().count() <= MAX_TYPE_CHARS {
        return name.into();
    }
    without_template_arguments(name).into()
}

/// `1 wave`, `2 waves`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
