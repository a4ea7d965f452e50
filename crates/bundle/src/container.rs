//! The image container: a 64-byte table of offsets, the padded images, and a zero trailer.

const HEADER_SIZE: usize = 64;
pub(crate) const ALIGNMENT: usize = 64;
const TRAILER_SIZE: usize = 128;

/// The header has room for the count and this many offsets.
pub const MAX_IMAGES: usize = HEADER_SIZE / size_of::<u32>() - 1;

/// Why images cannot be packed, or bytes are not a bundle.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ContainerError {
    /// More images than the header can list.
    #[error("{0} images, but a bundle holds at most {MAX_IMAGES}")]
    TooManyImages(usize),
    /// An offset would not fit in 32 bits.
    #[error("the images come to 4 GiB or more, which a bundle cannot address")]
    TooLarge,
    /// No bundle has this length.
    #[error("not a bundle, or cut short: its size is {0} bytes")]
    BadSize(usize),
    /// An image starts off its alignment, before its predecessor or outside the file.
    #[error("not a bundle, or damaged: image {index} cannot start at offset {offset}")]
    BadOffset {
        /// The image's position in the header.
        index: usize,
        /// Where the header says that it starts.
        offset: usize,
    },
    /// The header's unused slots or the trailer hold something.
    #[error("not a bundle, or damaged: the {0} is not filled with zeros")]
    NotZero(&'static str),
}

/// Packs `images` in order.
pub fn pack(images: &[impl AsRef<[u8]>]) -> Result<Vec<u8>, ContainerError> {
    if images.len() > MAX_IMAGES {
        return Err(ContainerError::TooManyImages(images.len()));
    }
    let mut header = vec![images.len()];
    let mut bundle = vec![0; HEADER_SIZE];
    for image in images {
        header.push(bundle.len());
        bundle.extend_from_slice(image.as_ref());
        bundle.resize(bundle.len().next_multiple_of(ALIGNMENT), 0);
    }
    for (slot, word) in bundle.chunks_exact_mut(size_of::<u32>()).zip(header) {
        let word = u32::try_from(word).map_err(|_| ContainerError::TooLarge)?;
        slot.copy_from_slice(&word.to_le_bytes());
    }
    bundle.resize(bundle.len() + TRAILER_SIZE, 0);
    Ok(bundle)
}

/// Splits a bundle into its images. The container stores no lengths, so each keeps its padding.
pub fn parse(bundle: &[u8]) -> Result<Vec<&[u8]>, ContainerError> {
    if bundle.len() < HEADER_SIZE + TRAILER_SIZE || !bundle.len().is_multiple_of(ALIGNMENT) {
        return Err(ContainerError::BadSize(bundle.len()));
    }
    let (body, trailer) = bundle.split_at(bundle.len() - TRAILER_SIZE);
    let (words, _) = body[..HEADER_SIZE].as_chunks();
    let header: Vec<usize> = words
        .iter()
        .map(|word| u32::from_le_bytes(*word) as usize)
        .collect();
    let count = header[0];
    let (offsets, unused) = header[1..]
        .split_at_checked(count)
        .ok_or(ContainerError::TooManyImages(count))?;
    if unused.iter().any(|&word| word != 0) {
        return Err(ContainerError::NotZero("rest of the header"));
    }
    if trailer.iter().any(|&byte| byte != 0) {
        return Err(ContainerError::NotZero("end of the file"));
    }

    let mut images = Vec::with_capacity(count);
    let mut end = body.len();
    for (index, &offset) in offsets.iter().enumerate().rev() {
        let last_start = if index == 0 { HEADER_SIZE } else { end };
        if !(HEADER_SIZE..=last_start).contains(&offset) || !offset.is_multiple_of(ALIGNMENT) {
            return Err(ContainerError::BadOffset { index, offset });
        }
        images.push(&body[offset..end]);
        end = offset;
    }
    if end != HEADER_SIZE {
        return Err(ContainerError::BadSize(bundle.len()));
    }
    images.reverse();
    Ok(images)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn layout_is_byte_for_byte() {
        let mut expected = vec![0; 64 + 64 + 128 + 128];
        expected[..12].copy_from_slice(&[2, 0, 0, 0, 64, 0, 0, 0, 128, 0, 0, 0]);
        expected[64..67].fill(7);
        expected[128..193].fill(9);
        assert_eq!(pack(&[vec![7; 3], vec![9; 65]]), Ok(expected));
    }

    #[test]
    fn a_sixteenth_image_is_refused() {
        assert_eq!(pack(&[[1]; 16]), Err(ContainerError::TooManyImages(16)));
    }

    fn images() -> impl Strategy<Value = Vec<Vec<u8>>> {
        vec(vec(any::<u8>(), 0..150), 0..=MAX_IMAGES)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn images_come_back_with_zero_padding(mut images in images()) {
            let bundle = pack(&images)?;
            for image in &mut images {
                image.resize(image.len().div_ceil(64) * 64, 0);
            }
            prop_assert_eq!(parse(&bundle)?, images);
        }

        #[test]
        fn only_what_pack_writes_is_accepted(
            images in images(), at in 0..64usize, byte: u8, cut: Option<Index>,
        ) {
            let mut bundle = pack(&images)?;
            bundle[at] = byte;
            bundle.truncate(cut.map_or(bundle.len(), |cut| cut.index(bundle.len())));
            if let Ok(images) = parse(&bundle) {
                prop_assert_eq!(&pack(&images)?, &bundle);
            }
        }
    }
}
