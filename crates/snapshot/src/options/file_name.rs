//! File names with `%` tokens.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::snapshot::Process;

/// A file name as the user gave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName(OsString);

/// The values of the tokens.
#[derive(Clone, Debug)]
pub struct Tokens {
    /// `%p`, `%h`, `%e` and `%r`. A process that no launcher started is rank 0.
    pub process: Process,
    /// `%t`.
    pub epoch_seconds: u64,
    /// `%u`.
    pub uid: u32,
    /// `%g`.
    pub gid: u32,
}

impl Tokens {
    fn value(&self, token: u8) -> Option<String> {
        Some(match token {
            b'p' => self.process.pid.to_string(),
            b'h' => self.process.host.clone(),
            b'e' => self.process.program.clone().unwrap_or_default(),
            b'r' => self.process.rank.unwrap_or(0).to_string(),
            b't' => self.epoch_seconds.to_string(),
            b'u' => self.uid.to_string(),
            b'g' => self.gid.to_string(),
            b'%' => "%".to_owned(),
            _ => return None,
        })
    }
}

impl FileName {
    /// Wraps a name.
    pub fn new(name: impl Into<OsString>) -> Self {
        Self(name.into())
    }

    /// Replaces the tokens. Unknown ones stay as they are, and no value can add a directory.
    pub fn expand(&self, tokens: &Tokens) -> PathBuf {
        let mut expanded = Vec::new();
        let mut rest = self.0.as_bytes();
        while let [byte, after @ ..] = rest {
            if let [b'%', token, after @ ..] = rest
                && let Some(value) = tokens.value(*token)
            {
                expanded.extend(value.replace('/', "_").bytes());
                rest = after;
            } else {
                expanded.push(*byte);
                rest = after;
            }
        }
        OsString::from_vec(expanded).into()
    }

    /// The part of the name before the first component that has a token.
    pub fn fixed_part(&self) -> &Path {
        let mut ancestors = Path::new(&self.0).ancestors();
        let fixed = ancestors.find(|part| !part.as_os_str().as_bytes().contains(&b'%'));
        fixed.unwrap_or(Path::new(""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_expand_once_and_unknown_ones_stay() {
        let process = Process {
            pid: 41,
            host: "n07".into(),
            rank: Some(3),
            program: Some("../%p".into()),
            ..Process::default()
        };
        let tokens = Tokens {
            process,
            epoch_seconds: 99,
            uid: 5,
            gid: 6,
        };
        let name = FileName::new("é/%e-%h-%r-%p-%t-%u-%g-%%p-%x-%");
        assert_eq!(
            name.expand(&tokens),
            PathBuf::from("é/.._%p-n07-3-41-99-5-6-%p-%x-%")
        );
    }
}
