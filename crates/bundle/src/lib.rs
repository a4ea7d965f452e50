//! Builds device code with clang and packs the images into a bundle.
