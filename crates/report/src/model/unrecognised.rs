//! Values of `kind` and its like that a later release has added.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

/// Such a value, as the JSON spells it. It is displayed as words, and nothing is made of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Unrecognised(pub &'static str);

impl<'de> Deserialize<'de> for Unrecognised {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Leaked so that the enums stay `Copy`. Only short-lived commands read JSON.
        Ok(Self(String::deserialize(deserializer)?.leak()))
    }
}

impl fmt::Display for Unrecognised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.replace('_', " "))
    }
}
