//! Shared, immutable bytes.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use rocr_debug_snapshot::bytes::part;
use rocr_debug_snapshot::target::SharedBytes;

/// A cheaply cloned view of a file's contents.
#[derive(Clone)]
pub struct Bytes(Rc<(SharedBytes, Range<usize>)>);

impl Bytes {
    /// A part of these bytes, if they are that long.
    pub fn slice(&self, offset: u64, size: u64) -> Option<Self> {
        part(self, offset, size)?;
        let (owner, range) = &*self.0;
        let start = range.start + offset as usize;
        Some(Self(Rc::new((owner.clone(), start..start + size as usize))))
    }

    /// The same bytes, in the form that a [`rocr_debug_snapshot::target::Target`] hands out.
    pub fn share(&self) -> SharedBytes {
        struct Part(SharedBytes, Range<usize>);
        impl AsRef<[u8]> for Part {
            fn as_ref(&self) -> &[u8] {
                &(*self.0).as_ref()[self.1.clone()]
            }
        }
        let (owner, range) = &*self.0;
        Arc::new(Part(owner.clone(), range.clone()))
    }
}

impl From<SharedBytes> for Bytes {
    fn from(owner: SharedBytes) -> Self {
        let size = (*owner).as_ref().len();
        Self(Rc::new((owner, 0..size)))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::from(Arc::new(bytes) as SharedBytes)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        let (owner, range) = &*self.0;
        &(**owner).as_ref()[range.clone()]
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bytes({})", self.len())
    }
}

// SAFETY: the owner is a vector or a mapping behind an `Arc` that nobody mutates, so the slice
// stays where it is when a `Bytes` moves.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares that owner and that range.
unsafe impl gimli::CloneStableDeref for Bytes {}
