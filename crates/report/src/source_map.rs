//! Finds source files on a machine other than the one that compiled them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::model::Report;
use crate::source::{self, line_of};

/// Pairs of a directory as the debug info names it, and where it is now.
#[derive(Clone, Debug, Default)]
pub struct SourceMap(pub Vec<(PathBuf, PathBuf)>);

impl SourceMap {
    /// Where a file is now, by the first pair that applies.
    pub fn apply(&self, file: &str) -> PathBuf {
        let moved = self
            .0
            .iter()
            .find_map(|(from, to)| Some(to.join(Path::new(file).strip_prefix(from).ok()?)));
        moved.unwrap_or_else(|| file.into())
    }

    /// Adds the text of each source line that a report names but lacks.
    ///
    /// # Errors
    /// None in practice: the report is taken through its own JSON form.
    pub fn fill(&self, report: &mut Report) -> serde_json::Result<()> {
        let waves = std::mem::take(&mut report.waves);
        let mut value = serde_json::to_value(&*report)?;
        self.fill_value(&mut value);
        *report = Report {
            waves,
            ..serde_json::from_value(value)?
        };
        Ok(())
    }

    /// Frames and listed instructions, wherever they lie, have `file`, `line` and `source`.
    fn fill_value(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_value(item)),
            Value::Object(fields) => {
                let read = || {
                    let contents = source::read(&self.apply(fields.get("file")?.as_str()?))?;
                    line_of(&contents, fields.get("line")?.as_u64()?.try_into().ok()?)
                };
                if let Some(text) = read() {
                    fields.entry("source").or_insert(text.trim_start().into());
                }
                fields.values_mut().for_each(|field| self.fill_value(field));
            }
            _ => {}
        }
    }
}
