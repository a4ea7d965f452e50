//! Little-endian reads that never go out of bounds, and the bits of a word.

/// A run of bits in a 32-bit word: the highest, then the lowest.
#[derive(Clone, Copy, Debug)]
pub struct Field(pub u32, pub u32);

impl Field {
    /// Its value in a word.
    pub const fn of(self, word: u32) -> u32 {
        (word >> self.1) & (u32::MAX >> (31 - (self.0 - self.1)))
    }
}

/// One bit of a word.
pub const fn bit(word: u32, position: u32) -> bool {
    word >> position & 1 != 0
}

/// `size` bytes at `offset`.
pub fn part(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..usize::try_from(size).ok()?)
}

/// The 16-bit word at a byte offset.
#[inline]
pub fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The 32-bit word at a byte offset.
#[inline]
pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The 64-bit word at a byte offset.
#[inline]
pub fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Every whole 32-bit word.
pub fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> + '_ {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
}
