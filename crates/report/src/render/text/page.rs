//! Lines of text with a column of labels. Whatever is put here is made safe for a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::missing::MissingLog;
use crate::model::Frame;

const HEADLINE: Style = AnsiColor::Red.on_default().bold();
const LABEL: Style = AnsiColor::Cyan.on_default();
const EMPHASIS: Style = Style::new().bold();

/// Template instances run to thousands of characters; the JSON has them whole.
const MAX_NAME_CHARS: usize = 160;

/// Lines waiting to be written.
pub(super) struct Page {
    colour: bool,
    lines: Vec<String>,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self {
            colour,
            lines: Vec::new(),
        }
    }

    /// The first line, and a blank one.
    pub fn headline(&mut self, text: impl AsRef<str>) {
        self.styled(HEADLINE, text.as_ref());
        self.blank();
    }

    /// A fact, under a label of up to seven characters.
    pub fn row(&mut self, label: &str, text: impl AsRef<str>) {
        let style = self.style(LABEL);
        self.lines.push(format!(
            "  {style}{label:7}{style:#} {}",
            printable(text.as_ref())
        ));
    }

    /// A further line of the last row.
    pub fn more(&mut self, text: impl AsRef<str>) {
        self.line(format!("          {}", text.as_ref()));
    }

    /// A line outside the rows.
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

/// A name with its middle left out if it is very long.
pub(super) fn shortened(name: &str) -> Cow<'_, str> {
    let count = name.chars().count();
    if count <= MAX_NAME_CHARS {
        return name.into();
    }
    let tail = MAX_NAME_CHARS / 4;
    let head: String = name.chars().take(MAX_NAME_CHARS - tail).collect();
    format!(
        "{head}...{}",
        name.chars().skip(count - tail).collect::<String>()
    )
    .into()
}

/// `file.hip:6`; without a line, `function+0x34`; without that, the address.
pub(super) fn position(frame: &Frame) -> String {
    let base_name = |path: &'_ str| path.rsplit('/').next().unwrap_or(path).to_owned();
    if let (Some(file), Some(line)) = (&frame.file, frame.line) {
        return format!("{}:{line}", base_name(file));
    }
    let function = frame
        .function
        .as_deref()
        .map(|name| shortened(name).into_owned());
    match (
        function.or_else(|| frame.module.as_deref().map(base_name)),
        frame.offset,
    ) {
        (Some(name), Some(offset)) => format!("{name}+{offset:#x}"),
        (Some(name), None) => name,
        (None, _) => frame
            .address
            .map_or_else(|| "?".to_owned(), |address| address.to_string()),
    }
}

/// `1 wave`, `2 waves`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
