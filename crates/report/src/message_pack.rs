//! MessagePack, which code objects and core files hold.

/// Reads MessagePack that may be corrupt, without running out of stack on it.
pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(
    bytes: &'a [u8],
) -> Result<T, rmp_serde::decode::Error> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(32);
    T::deserialize(&mut deserializer)
}
