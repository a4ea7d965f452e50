//! How much of a report the user asked for.

use rocr_debug_snapshot::options::Format;
use serde::{Deserialize, Serialize};

use crate::model::Kind;

/// What a report holds, and how its text looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// The text's layout.
    pub format: Format,
    /// Every wave, not only those with an event.
    pub all: bool,
    /// Registers and LDS: of one wave in each group, or with `all`, in JSON, of every wave.
    pub registers: bool,
    /// Whether the text has ANSI colours.
    pub colour: bool,
}

impl View {
    /// Whether a report of this kind covers the waves that have no event.
    pub(crate) const fn covers_running_waves(&self, kind: Kind) -> bool {
        self.all || kind.concerns_every_wave()
    }
}
