//! Lines of source files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use rocr_debug_snapshot::target::Target;

use crate::answers::SourceLines;
use crate::bytes::Bytes;
use crate::file;
use crate::model::Frame;

/// Generated code can be one enormous line.
const MAX_LINE_BYTES: usize = 400;
/// No line is shown of a larger file.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// Reads each file once, and keeps the lines that were asked for.
pub(crate) struct SourceFiles<'s> {
    target: &'s dyn Target,
    files: RefCell<HashMap<String, Option<Bytes>>>,
    lines: RefCell<SourceLines>,
}

impl<'s> SourceFiles<'s> {
    /// The `known` lines are never looked up.
    pub fn new(target: &'s dyn Target, known: SourceLines) -> Self {
        Self {
            target,
            files: RefCell::default(),
            lines: known.into(),
        }
    }

    /// The text of a line, with its indentation.
    pub fn line(&self, file: &str, line: u32) -> Option<String> {
        let mut lines = self.lines.borrow_mut();
        if let Some(text) = lines.get(file).and_then(|lines| lines.get(&line)) {
            return Some(text.clone());
        }
        let mut files = self.files.borrow_mut();
        let contents = files
            .entry(file.to_owned())
            .or_insert_with(|| read(&self.target.source_path(file)));
        let text = line_of(contents.as_ref()?, line)?;
        lines
            .entry(file.to_owned())
            .or_default()
            .insert(line, text.clone());
        Some(text)
    }

    /// Fills in the text of a frame's line.
    pub fn fill(&self, frame: &mut Frame) {
        if let (Some(file), Some(line)) = (&frame.file, frame.line) {
            frame.source = self
                .line(file, line)
                .map(|text| text.trim_start().to_owned());
        }
    }

    pub fn known_lines(&self) -> SourceLines {
        self.lines.borrow().clone()
    }
}

/// The contents of a source file.
pub(crate) fn read(path: &Path) -> Option<Bytes> {
    let fits = path.metadata().ok()?.len() <= MAX_FILE_BYTES;
    fits.then(|| file::read(path).ok())?
}

/// One line of a source file, from 1.
pub(crate) fn line_of(contents: &[u8], line: u32) -> Option<String> {
    let bytes = contents
        .split(|&byte| byte == b'\n')
        .nth(line.checked_sub(1)? as usize)?;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]);
    Some(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fake_process::FakeProcess;

    #[test]
    fn lines_come_from_the_file_as_it_was_first_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (name, process) = (file.path().to_str().unwrap(), FakeProcess::default());
        let contents = format!("\u{feff}first\r\n{}  last", "\n".repeat(9000));
        std::fs::write(name, contents).unwrap();
        let sources = SourceFiles::new(&process, SourceLines::new());
        assert_eq!(sources.line(name, 1).unwrap(), "first");
        std::fs::write(name, "").unwrap();
        assert_eq!(sources.line(name, 9002).unwrap(), "  last");
        assert_eq!(
            (sources.line(name, 0), sources.line(name, 9003)),
            (None, None)
        );

        file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(read(file.path()).is_none());
    }
}
