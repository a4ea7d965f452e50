//! The file of `--suppressions`: findings of `--check` that are not to be reported.

use std::fs;
use std::path::Path;

use wildmatch::WildMatch;

use crate::check::Site;

const MAX_BYTES: u64 = 1 << 20;

/// The rules of one or more files.
#[derive(Debug, Default)]
pub struct Suppressions(Vec<Rule>);

/// Applies if all its parts match.
#[derive(Debug, Default)]
struct Rule {
    kernel: Option<WildMatch>,
    /// The end of a path, after a slash.
    file: Option<WildMatch>,
    line: Option<u32>,
}

impl Rule {
    fn parse(text: &str) -> Result<Option<Self>, String> {
        let words = shlex::split(text).ok_or("it has an unclosed quote, or ends in a backslash")?;
        let mut rule = Self::default();
        for word in &words {
            let is_repeated = match word.split_once('=').filter(|it| !it.1.is_empty()) {
                _ if word.contains(",line=") || word.contains(",kernel=") => {
                    return Err(format!("{word:?} has two parts; put a space between them"));
                }
                Some(("kernel", name)) if name.starts_with("_Z") => {
                    return Err(format!(
                        "{name:?} is mangled; give the name that the report has"
                    ));
                }
                Some(("kernel", pattern)) => rule.kernel.replace(WildMatch::new(pattern)).is_some(),
                Some(("line", place)) => {
                    let (file, line) = place
                        .rsplit_once(':')
                        .map_or((place, None), |it| (it.0, Some(it.1)));
                    let number =
                        |text: &str| text.parse().ok().filter(|&it| it != 0 && !file.is_empty());
                    let bad = || format!("line= takes FILE or FILE:NUMBER, not {place:?}");
                    rule.line = (line
                        .filter(|&it| it != "*")
                        .map(|it| number(it).ok_or_else(bad)))
                    .transpose()?;
                    if file
                        .rsplit(':')
                        .next()
                        .is_some_and(|it| it.parse::<u32>().is_ok())
                    {
                        return Err(bad());
                    }
                    let file = file.trim_start_matches("./").trim_start_matches('/');
                    rule.file
                        .replace(WildMatch::new(&format!("*/{file}")))
                        .is_some()
                }
                _ => {
                    return Err(format!(
                        "{word:?} is neither kernel=NAME nor line=FILE:NUMBER; put a name with spaces in quotes"
                    ));
                }
            };
            if is_repeated {
                return Err(format!(
                    "{word:?} is the second of its kind; give each rule a line of its own"
                ));
            }
        }
        Ok((!words.is_empty()).then_some(rule))
    }

    fn matches(&self, short_name: &str, site: &Site) -> bool {
        // Only a template's signature has its result.
        let names = [short_name, &site.kernel, &format!("void {}", site.kernel)];
        let is_at = |file: &WildMatch| {
            (site.lines.iter()).any(|(path, line)| {
                file.matches(&format!("/{path}")) && self.line.is_none_or(|it| it == *line)
            })
        };
        self.kernel
            .as_ref()
            .is_none_or(|it| names.iter().any(|name| it.matches(name)))
            && self.file.as_ref().is_none_or(is_at)
    }
}

impl Suppressions {
    /// Adds the rules of a file, and returns a message for each of its mistakes.
    pub fn add_file(&mut self, path: &Path) -> Vec<String> {
        let read = || match fs::metadata(path)? {
            found if !found.is_file() => Err(std::io::Error::other("it is not a regular file")),
            found if found.len() > MAX_BYTES => {
                Err(std::io::Error::other("it is larger than 1 MiB"))
            }
            _ => fs::read_to_string(path),
        };
        let mistakes = match read() {
            Ok(text) => self.add(&text),
            Err(error) => vec![format!(" {error}")],
        };
        let place = |mistake| format!("--suppressions={}:{mistake}", path.display());
        mistakes.into_iter().map(place).collect()
    }

    fn add(&mut self, text: &str) -> Vec<String> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let mistakes = lines.filter_map(|(number, line)| match Rule::parse(line) {
            Ok(rule) => {
                self.0.extend(rule);
                None
            }
            Err(why) => Some(format!("{number}: {why}")),
        });
        mistakes.collect()
    }

    /// Whether a finding in a kernel with this short name is not to be reported.
    pub fn cover(&self, short_name: &str, site: &Site) -> bool {
        self.0.iter().any(|rule| rule.matches(short_name, site))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn judge(text: &str, file: &str) -> (bool, Vec<String>) {
        let site = Site {
            kernel: "void ns::scale<float>(float*, int)".into(),
            lines: vec![("/usr/include/load.h".into(), 7), (file.into(), 12)],
            ..Site::default()
        };
        let mut rules = Suppressions::default();
        let mistakes = rules.add(text);
        (rules.cover("scale", &site), mistakes)
    }

    #[test]
    fn a_rule_applies_if_all_its_parts_match() {
        for (text, applies) in [
            ("kernel=scale", true),
            ("kernel=scal", false),
            ("kernel='void ns::scale<*'", true),
            ("line=k.hip:12", true),
            ("line=src/k.hip", true),
            ("line=/my/src/k.hip:12 # why", true),
            ("line=load.h:7", true),
            ("line=k.hip:*", true),
            ("line=.hip:12", false),
            ("line=k.hip:7", false),
            ("kernel=other line=k.hip:12", false),
            (
                "\u{feff}# known\r\n\r\nkernel=other\r\nkernel=s* line=*.hip:12\r\n",
                true,
            ),
            ("# nothing", false),
        ] {
            assert_eq!(
                judge(text, "/my/src/k.hip"),
                (applies, Vec::new()),
                "{text}"
            );
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_suppresses_nothing() {
        for (text, cause) in [
            ("scale", "neither kernel="),
            ("kernel=", "neither kernel="),
            ("kernel=void scale", "in quotes"),
            ("kernel='scale", "unclosed quote"),
            ("line=k.hip:twelve", "FILE:NUMBER"),
            ("line=12", "FILE:NUMBER"),
            ("line=k.hip:12:5", "FILE:NUMBER"),
            ("kernel=scale,line=k.hip", "a space between"),
            ("kernel=_Z5scalePfi", "mangled"),
            ("line=:12", "FILE:NUMBER"),
            ("kernel=a kernel=scale", "second of its kind"),
        ] {
            let (applies, mistakes) = judge(&format!("# first\n{text}"), "k.hip");
            assert!(
                !applies && mistakes[0].starts_with("2: ") && mistakes[0].contains(cause),
                "{mistakes:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_quoted_file_is_matched_and_junk_before_it_does_no_harm(file in "[a-zé :'\"#=]{1,20}", junk in "[^\n]{0,30}") {
            let word = format!("line={file}:12");
            let text = format!("{junk}\n{}", shlex::try_quote(&word).unwrap());
            prop_assert!(judge(&text, &file).0);
        }
    }
}
