//! Python's frames, with what their source files add to them.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rocr_debug_snapshot::{PythonFrame, PythonLines};

use crate::model::Frame;
use crate::source;

/// An empty frame if the snapshot lacks the line.
pub fn frame(all: &PythonLines, frame: PythonFrame) -> Frame {
    let line = all.lines.get(frame.line as usize);
    let name = |index: u32| all.names.get(index as usize).cloned();
    let file = line.and_then(|it| name(it.file));
    let text = (file.as_deref()).and_then(|file| as_imported(Path::new(file), all.started_ns));
    let text = text.unwrap_or_default();
    let scopes = (line.and_then(|it| it.definition)).map(|line| scopes(&text, line));
    let line_text = |number| source::line_of(text.as_bytes(), number).filter(|it| !it.is_empty());
    Frame {
        function: (line.and_then(|it| name(it.function))).map(|name| match scopes {
            Some(scopes) if !name.starts_with('<') => scopes + &name,
            _ => name,
        }),
        line: line.and_then(|it| it.line),
        source: (line.and_then(|it| line_text(it.line?))).map(|it| it.trim_start().to_owned()),
        language: Some("python".to_owned()),
        file,
        ..Frame::default()
    }
}

/// A file's text, unless it may have been edited since the interpreter read it.
fn as_imported(path: &Path, started_ns: u64) -> Option<String> {
    // `mv` and `rsync -a` keep the time of modification, but not that of the inode's change.
    let status = path.metadata().ok()?;
    let changed_ns = i128::from(status.ctime()) * 1_000_000_000 + i128::from(status.ctime_nsec());
    let is_same = path.is_absolute() && changed_ns <= started_ns.into();
    let bytes = is_same.then(|| source::read(path))??;
    // Python also ends a line at a lone carriage return.
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    Some(text.trim_start_matches('\u{feff}').replace('\r', "\n"))
}

/// What `__qualname__` puts before the name of the function that is defined at a line.
fn scopes(text: &str, definition: u32) -> String {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let mut open = Open::default();
    let lines = text.lines().take(definition as usize);
    let lines: Vec<_> = lines.filter(|line| open.begins_anew(line)).collect();
    let mut depth = lines.last().map_or(0, |it| indentation(it));
    let mut scopes = String::new();
    let begins_statement = |it: &&&str| it.trim_start().starts_with(char::is_alphabetic);
    for line in lines.iter().rev().filter(begins_statement) {
        if indentation(line) >= depth {
            continue;
        }
        depth = indentation(line);
        let mut words = (line.split(|it: char| it.is_whitespace() || "(:[".contains(it)))
            .filter(|it| !it.is_empty() && *it != "async");
        match (words.next(), words.next()) {
            (Some("class"), Some(name)) => scopes = format!("{name}.{scopes}"),
            (Some("def"), Some(name)) => scopes = format!("{name}.<locals>.{scopes}"),
            _ => {}
        }
    }
    scopes
}

/// The string and the brackets that a line of Python leaves open.
#[derive(Default)]
struct Open {
    quote: Option<&'static str>,
    brackets: usize,
    is_continued: bool,
}

impl Open {
    /// Reads the next line, and says if it continues no earlier one.
    fn begins_anew(&mut self, line: &str) -> bool {
        let is_new = self.quote.is_none() && self.brackets == 0 && !self.is_continued;
        let mut rest = line.as_bytes();
        while let [first, ..] = rest {
            let starts = |quote: &&str| rest.starts_with(quote.as_bytes());
            let mut length = 1;
            match (self.quote, first) {
                (_, b'\\') => length = 2,
                (Some(quote), _) if starts(&quote) => (self.quote, length) = (None, quote.len()),
                (Some(_), _) => {}
                (None, b'#') => break,
                (None, b'(' | b'[' | b'{') => self.brackets += 1,
                (None, b')' | b']' | b'}') => self.brackets = self.brackets.saturating_sub(1),
                (None, _) => {
                    self.quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(starts);
                    length = self.quote.map_or(1, str::len);
                }
            }
            rest = rest.get(length..).unwrap_or_default();
        }
        self.is_continued = rest.is_empty() && line.ends_with('\\');
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scopes_of_a_function_are_those_of_its_qualified_name() {
        let text = "class Other: pass
class Größe(
    Base,
):
    def first(self): pass

# a comment
    if True:
        @property
        async def second(self):
            def inner(): pass
def alone(): pass
";
        let found = [5, 9, 11, 12, 0].map(|line| scopes(text, line));
        let expected = ["Größe.", "Größe.", "Größe.second.<locals>.", "", ""];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_line_that_continues_another_is_no_scope() {
        for (start, end) in [
            ("\"\"\" ' \\\"\"\"", "\"\"\""),
            ("r'''#(", "''' # '("),
            ("'a\\", "'"),
            ("[')',", "]"),
            ("1 + \\", ""),
        ] {
            let text = format!("class Model:\n  x = {start}\nclass Prompt: {end}\n  def f(): 0");
            assert_eq!(scopes(&text, 4), "Model.", "{text}");
        }
    }

    #[test]
    fn any_text_has_scopes() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "class", "def", " ", "\t", "\n", "é", "(", ":", "\u{2003}", "'", "\\",
        ];
        for _ in 0..500 {
            let text: String = (0..40).filter_map(|_| random.choice(pieces)).collect();
            let found = scopes(&text, random.u32(..12));
            assert!(found.is_empty() || found.ends_with('.'));
        }
    }
}
