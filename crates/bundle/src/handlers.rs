//! A bundle of trap handlers: the attributes as image 0, then one image for each GPU family.

use std::ffi::CStr;

use crate::{Attributes, AttributesError, ContainerError};

/// Why a file cannot supply trap handlers.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandlerBundleError {
    /// The container itself is unsound.
    #[error(transparent)]
    Container(#[from] ContainerError),
    /// Image 0 is absent or is not text.
    #[error("not a handler bundle, or damaged: image 0 holds no attributes")]
    NoAttributes,
    /// Image 0 is text, but not attributes.
    #[error("not a handler bundle, or damaged: in its attributes, {0}")]
    Attributes(AttributesError),
    /// The attributes describe other images than the bundle holds.
    #[error("damaged: the images are not the ones that were built with its attributes")]
    Checksum,
    /// The handlers write records that this reader would misread.
    #[error(
        "its handlers write records of version {found}, but this agent reads version {expected}"
    )]
    RecordVersion {
        /// The bundle's version.
        found: u32,
        /// The reader's version.
        expected: u32,
    },
}

/// A checked handler bundle.
#[derive(Debug)]
pub struct HandlerBundle<'a> {
    attributes: Attributes,
    images: Vec<&'a [u8]>,
}

impl<'a> HandlerBundle<'a> {
    /// Packs `attributes` and one image for each of its entries.
    ///
    /// Image 0 is the attributes' text, a NUL, and a checksum of that text and the other images:
    /// the GPU would run damaged code without complaint.
    pub fn pack(attributes: &Attributes, images: &[Vec<u8>]) -> Result<Vec<u8>, ContainerError> {
        let text = attributes.to_string();
        let mut all: Vec<&[u8]> = images.iter().map(Vec::as_slice).collect();
        let blob = [text.as_bytes(), &[0], &checksum(&text, &all).to_le_bytes()].concat();
        all.insert(0, &blob);
        crate::pack(&all)
    }

    /// Reads a bundle whose handlers write records of version `expected`.
    pub fn parse(bundle: &'a [u8], expected: u32) -> Result<Self, HandlerBundleError> {
        let bundle = Self::parse_any_version(bundle)?;
        match bundle.attributes.record_version {
            found if found == expected => Ok(bundle),
            found => Err(HandlerBundleError::RecordVersion { found, expected }),
        }
    }

    /// Reads a bundle in order to describe it.
    pub fn parse_any_version(bundle: &'a [u8]) -> Result<Self, HandlerBundleError> {
        let all = crate::parse(bundle)?;
        let (blob, images) = all.split_first().ok_or(HandlerBundleError::NoAttributes)?;
        let text = CStr::from_bytes_until_nul(blob)
            .ok()
            .and_then(|text| text.to_str().ok())
            .ok_or(HandlerBundleError::NoAttributes)?;
        let attributes: Attributes = text.parse().map_err(HandlerBundleError::Attributes)?;
        let intact = blob[text.len() + 1..].starts_with(&checksum(text, images).to_le_bytes());
        if !intact || images.len() != attributes.images.len() {
            return Err(HandlerBundleError::Checksum);
        }
        let images = images.to_vec();
        Ok(Self { attributes, images })
    }

    /// What the bundle says about its images.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The code for `isa`, a processor name such as `gfx90a` or the runtime's full ISA name, such
    /// as `amdgcn-amd-amdhsa--gfx90a:xnack-`. It is padded with zeros to a multiple of 64 bytes.
    pub fn image_for(&self, isa: &str) -> Option<&'a [u8]> {
        let target = isa.rsplit_once("--").map_or(isa, |(_, target)| target);
        let processor = target.split_once(':').map_or(target, |(name, _)| name);
        let mut entries = self.attributes.images.iter().zip(&self.images);
        let (_, image) =
            entries.find(|(entry, _)| entry.isas.iter().any(|isa| isa == processor))?;
        Some(image)
    }
}

/// CRC-32 of the text and of the images as the container pads them.
fn checksum(text: &str, images: &[&[u8]]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(text.as_bytes());
    for image in images {
        let mut padded = image.to_vec();
        padded.resize(image.len().next_multiple_of(crate::container::ALIGNMENT), 0);
        crc.update(&padded.len().to_le_bytes());
        crc.update(&padded);
    }
    crc.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle() -> Vec<u8> {
        let attributes = "record-version 2\n\
            image source=a.s processor=gfx900 isas=gfx900,gfx90a\n\
            image source=b.s processor=gfx1200 isas=gfx1201";
        HandlerBundle::pack(&attributes.parse().unwrap(), &[vec![1; 64], vec![2; 4]]).unwrap()
    }

    #[test]
    fn images_are_found_by_isa() {
        let bytes = bundle();
        let bundle = HandlerBundle::parse(&bytes, 2).unwrap();
        let full_name = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";
        assert_eq!(bundle.image_for(full_name), Some(&[1; 64][..]));
        assert_eq!(bundle.image_for("gfx1201").unwrap()[..5], [2, 2, 2, 2, 0]);
        assert_eq!(bundle.image_for("gfx90"), None);
    }

    #[test]
    fn another_record_version_is_refused() {
        let (found, expected) = (2, 1);
        assert_eq!(
            HandlerBundle::parse(&bundle(), 1).unwrap_err(),
            HandlerBundleError::RecordVersion { found, expected }
        );
    }

    #[test]
    fn no_damage_changes_what_is_read() {
        let intact = bundle();
        let expected = HandlerBundle::parse(&intact, 2).unwrap();
        for bit in 0..intact.len() * 8 {
            let mut damaged = intact.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            if let Ok(read) = HandlerBundle::parse(&damaged, 2) {
                assert_eq!(read.attributes, expected.attributes, "bit {bit}");
                assert_eq!(read.images, expected.images, "bit {bit}");
            }
            assert!(HandlerBundle::parse(&intact[..bit / 8], 2).is_err());
        }
    }
}
