//! The answers that came from this machine's files and libraries, which a core file carries along.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Frame, Missing};

/// Memory and code objects are answers too, but a core file keeps those in its own form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Answers {
    /// The size and text of the instruction at each address.
    pub instructions: BTreeMap<u64, (u32, Option<String>)>,
    /// What limits their accuracy.
    pub caveats: Vec<Missing>,
    /// By file and line.
    pub source_lines: BTreeMap<String, BTreeMap<u32, String>>,
    /// By the word of a host stack.
    pub host_frames: BTreeMap<u64, Vec<Frame>>,
    /// Why a code object could not be read, by its id.
    pub unreadable_code_objects: BTreeMap<u64, String>,
}
