//! The attributes file, which names each image's source and the ISAs that it serves.
//!
//! ```text
//! record-version 1
//! image source=gfx9.s processor=gfx900 isas=gfx900,gfx906
//! image source=gfx9.s processor=gfx942 define=HAS_XCC=1 isas=gfx942,gfx950
//! ```
//!
//! Lines take shell quoting and `#` comments. A handler bundle carries the same text as image 0.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use crate::MAX_IMAGES;

/// The contents of an attributes file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attributes {
    /// The version of the record format that the handlers write.
    pub record_version: u32,
    /// The images in bundle order. The first is image 1, after the attributes themselves.
    pub images: Vec<ImageAttributes>,
}

/// How one image is built, and which GPUs run it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ImageAttributes {
    /// The source file, relative to the attributes file.
    pub source: String,
    /// The processor that clang assembles for.
    pub processor: String,
    /// Assembler symbols and their values.
    pub defines: Vec<(String, String)>,
    /// The processors that run the image.
    pub isas: Vec<String>,
}

/// What is wrong with an attributes file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AttributesError {
    /// A line that cannot be understood.
    #[error("line {number}: {problem}")]
    Line {
        /// Counted from 1.
        number: usize,
        /// What was expected there.
        problem: String,
    },
    /// A kind of line that every file needs is absent.
    #[error("there is no `{0}` line")]
    Missing(&'static str),
    /// Two images claim one ISA.
    #[error("{0:?} is listed more than once under `isas`")]
    DuplicateIsa(String),
    /// The images and the attributes would not fit in one bundle.
    #[error("{0} images, but a bundle holds at most {most} beside its attributes", most = MAX_IMAGES - 1)]
    TooManyImages(usize),
}

impl FromStr for Attributes {
    type Err = AttributesError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut record_version = None;
        let mut images = Vec::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            let error = |problem| AttributesError::Line { number, problem };
            let words = shlex::split(line).ok_or_else(|| error("a quote is not closed".into()))?;
            match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                [] => {}
                ["record-version", version] if record_version.is_none() => {
                    let not_a_number = |_| error(format!("{version:?} is not a version number"));
                    record_version = Some(version.parse().map_err(not_a_number)?);
                }
                ["image", ref fields @ ..] => images.push(parse_image(fields).map_err(error)?),
                _ => {
                    return Err(error(format!(
                        "expected one `record-version N`, or `image FIELD=VALUE...`, not {line:?}"
                    )));
                }
            }
        }
        let record_version = record_version.ok_or(AttributesError::Missing("record-version"))?;
        if images.is_empty() {
            return Err(AttributesError::Missing("image"));
        }
        if images.len() >= MAX_IMAGES {
            return Err(AttributesError::TooManyImages(images.len()));
        }
        let mut seen = HashSet::new();
        let mut isas = images.iter().flat_map(|image| &image.isas);
        if let Some(isa) = isas.find(|isa| !seen.insert(*isa)) {
            return Err(AttributesError::DuplicateIsa(isa.clone()));
        }
        Ok(Self {
            record_version,
            images,
        })
    }
}

fn parse_image(fields: &[&str]) -> Result<ImageAttributes, String> {
    let mut image = ImageAttributes::default();
    for field in fields {
        if field.contains(char::is_control) {
            return Err(format!("{field:?} holds a control character"));
        }
        match field.split_once('=') {
            Some(("source", source)) => image.source = source.into(),
            Some(("processor", processor)) => image.processor = processor.into(),
            Some(("define", define)) => {
                let (name, value) = define.split_once('=').unwrap_or((define, "1"));
                image.defines.push((name.into(), value.into()));
            }
            Some(("isas", isas)) => {
                let isas = isas.split([',', ' ']).filter(|isa| !isa.is_empty());
                image.isas.extend(isas.map(String::from));
            }
            _ => {
                return Err(format!(
                    "expected source=, processor=, define= or isas=, not {field:?}"
                ));
            }
        }
    }
    if image.source.is_empty() || image.processor.is_empty() || image.isas.is_empty() {
        return Err("an image needs source=, processor= and isas=".into());
    }
    Ok(image)
}

impl fmt::Display for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoter = shlex::Quoter::new().allow_nul(true);
        let quote = |word: &str| quoter.quote(word).map(String::from).map_err(|_| fmt::Error);
        writeln!(f, "record-version {}", self.record_version)?;
        for image in &self.images {
            let (source, processor) = (quote(&image.source)?, quote(&image.processor)?);
            write!(f, "image source={source} processor={processor}")?;
            for (name, value) in &image.defines {
                write!(f, " define={}={}", quote(name)?, quote(value)?)?;
            }
            let isas: Result<Vec<_>, _> = image.isas.iter().map(|isa| quote(isa)).collect();
            writeln!(f, " isas={}", isas?.join(","))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CLEAN: &str = "record-version 3\n\
        image source='my é.s' processor=gfx900 define=A define=B=2 isas=gfx900,gfx906\n";

    #[test]
    fn fields_are_read() {
        let attributes: Attributes = CLEAN.parse().unwrap();
        let expected = ImageAttributes {
            source: "my é.s".into(),
            processor: "gfx900".into(),
            defines: vec![("A".into(), "1".into()), ("B".into(), "2".into())],
            isas: vec!["gfx900".into(), "gfx906".into()],
        };
        assert_eq!(attributes.record_version, 3);
        assert_eq!(attributes.images, [expected]);
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let saved = format!("\u{feff}# it's a comment\n\n{CLEAN}").replace('\n', "\r\n");
        assert_eq!(saved.parse::<Attributes>(), Ok(CLEAN.parse().unwrap()));
    }

    #[test]
    fn mistakes_are_named() {
        for (addition, expected) in [
            ("image source=a", "line 3: an image needs"),
            ("image colour=red", "line 3: expected source="),
            ("image source='a", "line 3: a quote is not closed"),
            ("record-version 4", "line 3: expected one"),
            ("image source=a processor=b isas=gfx906", "more than once"),
        ] {
            let error = format!("{CLEAN}{addition}").parse::<Attributes>();
            let message = error.unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_read_prints_and_reads_back(at in 0..40usize, noise in r##"[a=,'"#\\ é$\n]{0,4}"##) {
            let mut text = CLEAN.to_owned();
            text.insert_str(text.len() - at, &noise);
            if let Ok(attributes) = text.parse::<Attributes>() {
                prop_assert_eq!(attributes.to_string().parse::<Attributes>()?, attributes);
            }
        }
    }
}
