//! Source lines and host symbols, which come from this machine's files.

use super::{Context, cached};
use crate::bytes::Bytes;
use crate::model::Frame;

/// Generated code can be one enormous line.
const MAX_LINE_BYTES: usize = 400;

impl Context<'_> {
    /// The text of a source line, with its indentation.
    pub fn source_line(&self, file: &str, line: u32) -> Option<String> {
        if let Some(text) = self
            .answers()
            .source_lines
            .get(file)
            .and_then(|lines| lines.get(&line))
        {
            return Some(text.clone());
        }
        let contents = cached(&self.sources, file.to_owned(), || {
            Bytes::map(&self.target.source_path(file)).ok()
        })?;
        let text = line_of(&contents, line)?;
        self.answers
            .borrow_mut()
            .source_lines
            .entry(file.to_owned())
            .or_default()
            .insert(line, text.clone());
        Some(text)
    }

    /// Fills in the text of a frame's line.
    pub fn add_source(&self, frame: &mut Frame) {
        if let (Some(file), Some(line)) = (&frame.file, frame.line) {
            frame.source = self
                .source_line(file, line)
                .map(|text| text.trim_start().to_owned());
        }
    }

    /// The frames of a host stack, innermost first, with inlined calls.
    pub fn host_frames(&self, stack: &[u64]) -> Vec<Frame> {
        let mut answers = self.answers.borrow_mut();
        let mut frames = Vec::new();
        for &word in stack {
            let known = answers
                .host_frames
                .entry(word)
                .or_insert_with(|| self.host_symbols.frames(word));
            frames.extend_from_slice(known);
        }
        frames
    }
}

/// One line of a source file, from 1.
pub(crate) fn line_of(contents: &[u8], line: u32) -> Option<String> {
    let bytes = contents
        .split(|&byte| byte == b'\n')
        .nth(line.checked_sub(1)? as usize)?;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]);
    Some(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}
