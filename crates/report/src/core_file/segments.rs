//! A sparse address space, made of pieces that do not overlap.

use std::collections::BTreeMap;

use rocr_debug_snapshot::bytes::u64_at;

use crate::bytes::Bytes;

/// No piece of text that a core file points to is longer.
const MAX_STRING: usize = 16 << 10;

/// The loaded segments of a core file.
#[derive(Default)]
pub(super) struct LoadedSegments(BTreeMap<u64, Bytes>);

impl LoadedSegments {
    pub fn add(&mut self, address: u64, bytes: Bytes) {
        if !bytes.is_empty() && address.checked_add(bytes.len() as u64).is_some() {
            self.0.entry(address).or_insert(bytes);
        }
    }

    /// Fills as much of the buffer as is there without a gap, and returns that size.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        for piece in self.pieces(address, buffer.len() as u64) {
            buffer[done..done + piece.len()].copy_from_slice(piece);
            done += piece.len();
        }
        done
    }

    /// As much of a range as is there without a gap.
    pub fn copy(&self, address: u64, size: u64) -> Vec<u8> {
        self.pieces(address, size).collect::<Vec<_>>().concat()
    }

    fn pieces(&self, mut address: u64, mut size: u64) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let (start, bytes) = self.0.range(..=address).next_back()?;
            let rest = bytes.get(usize::try_from(address - start).ok()?..)?;
            let piece = &rest[..size.min(rest.len() as u64) as usize];
            address += piece.len() as u64;
            size -= piece.len() as u64;
            (!piece.is_empty()).then_some(piece)
        })
    }
}

/// One entry of the runtime's list of code objects: a `link_map` of `link.h`.
pub(super) struct LinkMap {
    pub load_delta: u64,
    pub uri: String,
}

/// Walks the list of `_amdgpu_r_debug`. `read` gives as much of a range as it can.
pub(super) fn link_maps(r_debug: u64, mut read: impl FnMut(u64, u64) -> Vec<u8>) -> Vec<LinkMap> {
    let mut maps = Vec::new();
    let mut seen = std::collections::HashSet::new();
    let mut next = u64_at(&read(r_debug, 40), 8);
    while let Some(address) = next.filter(|&address| address != 0 && seen.insert(address)) {
        let entry = read(address, 40);
        let (Some(load_delta), Some(name)) = (u64_at(&entry, 0), u64_at(&entry, 8)) else {
            break;
        };
        let mut text = Vec::new();
        while !text.contains(&0) && text.len() < MAX_STRING {
            let more = read(name.wrapping_add(text.len() as u64), 128);
            if more.is_empty() {
                break;
            }
            text.extend(more);
        }
        let uri = text.split(|&byte| byte == 0).next().unwrap_or_default();
        maps.push(LinkMap {
            load_delta,
            uri: String::from_utf8_lossy(uri).into_owned(),
        });
        next = u64_at(&entry, 24);
    }
    maps
}
