//! The URIs by which the runtime's loader names code objects.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// Where the loader says that a code object came from (ROCr `amd_hsa_loader.cpp`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uri {
    /// The file, or none for the process's memory.
    pub path: Option<PathBuf>,
    /// The offset in that file, or the address.
    pub offset: u64,
    /// The size, or none for the whole file.
    pub size: Option<u64>,
}

impl Uri {
    /// Reads a `file://` or `memory://` URI.
    pub fn parse(uri: &str) -> Option<Self> {
        let (location, fields) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
        let path = match location.split_once("://")? {
            ("file", path) => Some(
                OsString::from_vec(percent_encoding::percent_decode_str(path).collect()).into(),
            ),
            ("memory", _) => None,
            _ => return None,
        };
        let field = |name: &str| {
            let value = fields
                .split('&')
                .find_map(|field| field.strip_prefix(name))?;
            value
                .strip_prefix("0x")
                .map_or_else(|| value.parse(), |hex| u64::from_str_radix(hex, 16))
                .ok()
        };
        Some(Self {
            path,
            offset: field("offset=").unwrap_or(0),
            size: field("size="),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_schemes_are_read_in_either_base() {
        let file = Uri::parse("file:///my%20dir/caf%C3%A9#offset=8192&size=0x10").unwrap();
        assert_eq!(file.path, Some("/my dir/caf\u{e9}".into()));
        assert_eq!((file.offset, file.size), (8192, Some(16)));
        let memory = Uri::parse("memory://77?offset=0x7f00").unwrap();
        assert_eq!(
            (memory.path, memory.offset, memory.size),
            (None, 0x7f00, None)
        );
        assert_eq!(Uri::parse("other://77"), None);
    }
}
