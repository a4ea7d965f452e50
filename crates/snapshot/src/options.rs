//! The agent's options, shared by the library and by `rocr-debug run`, which checks them.

mod file_name;
mod suppressions;

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU8;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use lexopt::prelude::*;
use serde::{Deserialize, Serialize};

pub use crate::home::from_home;
pub use crate::library_path::{LibraryPath, normalised};
pub use file_name::{FileName, Tokens};
pub use suppressions::Suppressions;

/// The variable that holds the options.
pub const VARIABLE: &str = "ROCM_DEBUG_AGENT_OPTIONS";

/// The help for every option.
pub const USAGE: &str = "\
Options:
  -o, --output=FILE              Write the text report to FILE, not to stderr
      --tee=FILE                 Also write the text report to FILE
      --json=FILE                Also write the report as JSON
      --core=FILE                Also write the GPU's state as a core file
      --format=brief|classic     The text's format; classic is that of AMD's agent
      --registers                Add one wave's registers for each group of waves
  -a, --all                      Report every wave, and print whole stacks
      --library=PATH             Treat the code under PATH as a library's; may be repeated
      --own=PATH                 Treat the code under PATH as your own; may be repeated
      --check[=all]              Report bad accesses that do not fault; all adds data-dependent ones
      --check-summary            Say at exit how much was checked, even with no finding
      --suppressions=FILE        Do not report the findings that FILE lists; may be repeated
      --error-exitcode=N         Exit with N, in place of 0, if --check has found anything
      --guard                    Make overruns and uses after free fault
      --hang-timeout=SECONDS     Report a queue that does not advance for this long
      --abort-on-hang            Abort after reporting such a queue as stuck
      --breakpoints              Stop at __builtin_debugtrap() for an attached gdb
  -p, --precise-memory           Stop waves right after a faulting access (slow)
  -e, --precise-alu-exceptions   Stop waves right after an ALU exception (slow)
  -s, --save-code-objects[=DIR]  Save the code objects that a report uses (default: .)
  -c, --load-all-code-objects    Read each code object at load; with -s, save it then
  -z, --lazy                     Read no code object before an event
  -d, --disable-linux-signals    Leave SIGQUIT alone
  -l, --log-level=LEVEL          none, error, warning (default), info or verbose
      --trap-handlers=FILE       Use this bundle in place of the embedded one
  -h, --help                     Print this help

File names take %p (pid), %h (host), %r (rank), %t (epoch seconds), %e (program), %u (uid),
%g (gid) and %%, and may start with ~/.
";

/// The layout of the text report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// The diagnosis, then one entry for each group of waves.
    #[default]
    Brief,
    /// AMD's: every wave with all its registers.
    Classic,
}

/// How much the agent says about itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogLevel {
    /// Nothing.
    None,
    /// What stops it from working.
    Error,
    /// Also what it was asked to do and cannot.
    #[default]
    Warning,
    /// Also start-up and shutdown.
    Info,
    /// Also every queue and code object.
    Verbose,
}

/// Which addresses `--check` works out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Those that need no wait.
    Launch,
    /// Those that depend on data too.
    All,
}

/// When code objects are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loading {
    /// Those in memory are copied at load, since the program may free them; files are read later.
    #[default]
    CopyFromMemory,
    /// All at load.
    Eager,
    /// None before an event.
    Lazy,
}

/// Everything that the user can ask for; see [`USAGE`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// `--output`.
    pub output: Option<FileName>,
    /// `--tee`.
    pub tee: Option<FileName>,
    /// `--json`.
    pub json: Option<FileName>,
    /// `--core`.
    pub core: Option<FileName>,
    /// `--format`. Its default depends on the name that the library was loaded under.
    pub format: Option<Format>,
    /// `--registers`.
    pub registers: bool,
    /// `--all`.
    pub all: bool,
    /// `--library` and `--own`, in their order.
    pub library_paths: Vec<LibraryPath>,
    /// `--check`.
    pub check: Option<Check>,
    /// `--check-summary`.
    pub check_summary: bool,
    /// `--suppressions`.
    pub suppressions: Vec<PathBuf>,
    /// `--error-exitcode`.
    pub error_exit_code: Option<NonZeroU8>,
    /// `--guard`.
    pub guard: bool,
    /// `--hang-timeout`.
    pub hang_timeout: Option<Duration>,
    /// `--abort-on-hang`.
    pub abort_on_hang: bool,
    /// `--breakpoints`.
    pub breakpoints: bool,
    /// `--precise-memory`.
    pub precise_memory: bool,
    /// `--precise-alu-exceptions`.
    pub precise_alu: bool,
    /// `--save-code-objects`.
    pub save_code_objects: Option<FileName>,
    /// `--load-all-code-objects` and `--lazy`.
    pub loading: Loading,
    /// `--disable-linux-signals`.
    pub disable_signals: bool,
    /// `--log-level`.
    pub log_level: LogLevel,
    /// `--trap-handlers`.
    pub trap_handlers: Option<PathBuf>,
    /// `--help`.
    pub help: bool,
}

/// An option that was left out.
#[derive(Debug, thiserror::Error)]
pub enum OptionError {
    /// An unknown option, a stray word, or a value that is missing or unwanted.
    #[error(transparent)]
    Syntax(#[from] lexopt::Error),
    /// A value that the option does not take.
    #[error("{option} takes {expected}, not {value:?}")]
    Value {
        /// The option's long name.
        option: &'static str,
        /// What it takes.
        expected: &'static str,
        /// What it got.
        value: OsString,
    },
    /// Both `-c` and `-z`.
    #[error(r#""--load-all-code-objects" and "--lazy" are mutually exclusive"#)]
    LazyAndEager,
    /// `--abort-on-hang` alone.
    #[error("--abort-on-hang needs --hang-timeout")]
    AbortWithoutTimeout,
    /// An option of `--check` alone.
    #[error("{0} needs --check")]
    NeedsCheck(&'static str),
    /// The string cannot be split as a shell would.
    #[error("{VARIABLE} has an unclosed quote or ends in a backslash")]
    Quoting,
}

impl Options {
    /// Parses [`VARIABLE`].
    pub fn from_environment() -> (Self, Vec<OptionError>) {
        Self::parse_string(&std::env::var_os(VARIABLE).unwrap_or_default())
    }

    /// Splits `text` as a shell would, and parses the words.
    pub fn parse_string(text: &OsStr) -> (Self, Vec<OptionError>) {
        // A script saved with CRLF line ends leaves a carriage return on the last option.
        let mut lexer = shlex::bytes::Shlex::new(text.as_bytes().trim_ascii());
        let (options, mut errors) = Self::parse(lexer.by_ref().map(OsString::from_vec));
        if lexer.had_error {
            errors.push(OptionError::Quoting);
        }
        (options, errors)
    }

    /// Parses words. A bad option costs one error, and the rest still apply.
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> (Self, Vec<OptionError>) {
        let mut options = Self::default();
        let mut errors = Vec::new();
        let mut parser = lexopt::Parser::from_args(words);
        loop {
            match options.parse_next(&mut parser) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    // Drops the `=VALUE` of an unknown option, which would be a second error.
                    parser.optional_value();
                    errors.push(error);
                }
            }
        }
        if options.abort_on_hang && options.hang_timeout.is_none() {
            errors.push(OptionError::AbortWithoutTimeout);
        }
        let of_check = [
            ("--check-summary", options.check_summary),
            ("--suppressions", !options.suppressions.is_empty()),
            ("--error-exitcode", options.error_exit_code.is_some()),
        ];
        let idle = of_check
            .into_iter()
            .filter(|it| it.1 && options.check.is_none());
        errors.extend(idle.map(|it| OptionError::NeedsCheck(it.0)));
        (options, errors)
    }

    fn parse_next(&mut self, parser: &mut lexopt::Parser) -> Result<bool, OptionError> {
        let Some(argument) = parser.next()? else {
            return Ok(false);
        };
        match argument {
            Short('o') | Long("output") => self.output = Some(file_name("--output", parser)?),
            Long("tee") => self.tee = Some(file_name("--tee", parser)?),
            Long("json") => self.json = Some(file_name("--json", parser)?),
            Long("core") => self.core = Some(file_name("--core", parser)?),
            Long("format") => self.format = Some(format(parser)?),
            Long("registers") => self.registers = true,
            Short('a') | Long("all") => self.all = true,
            Long("library") => self.library_paths.push(library_path("--library", parser)?),
            Long("own") => self.library_paths.push(library_path("--own", parser)?),
            Long("check") => self.check = Some(check(parser)?),
            Long("check-summary") => self.check_summary = true,
            Long("suppressions") => {
                self.suppressions
                    .push(value(parser, "--suppressions", "a file name", |name| {
                        (!name.is_empty()).then(|| from_home(Path::new(name), std::env::home_dir))
                    })?)
            }
            Long("error-exitcode") => {
                let number = |word: &OsStr| word.to_str()?.parse().ok();
                self.error_exit_code = Some(value(
                    parser,
                    "--error-exitcode",
                    "a number from 1 to 255",
                    number,
                )?);
            }
            Long("guard") => self.guard = true,
            Long("hang-timeout") => self.hang_timeout = Some(seconds(parser)?),
            Long("abort-on-hang") => self.abort_on_hang = true,
            Long("breakpoints") => self.breakpoints = true,
            Short('p') | Long("precise-memory") => self.precise_memory = true,
            Short('e') | Long("precise-alu-exceptions") => self.precise_alu = true,
            Short('s') | Long("save-code-objects") => {
                let directory = following_word(parser).filter(|word| !word.is_empty());
                self.save_code_objects = Some(FileName::new(directory.unwrap_or(".".into())));
            }
            Short('c') | Long("load-all-code-objects") => self.set_loading(Loading::Eager)?,
            Short('z') | Long("lazy") => self.set_loading(Loading::Lazy)?,
            Short('d') | Long("disable-linux-signals") => self.disable_signals = true,
            Short('l') | Long("log-level") => self.log_level = log_level(parser)?,
            Long("trap-handlers") => {
                self.trap_handlers =
                    Some(from_home(Path::new(&parser.value()?), std::env::home_dir))
            }
            Short('h') | Long("help") => self.help = true,
            _ => return Err(argument.unexpected().into()),
        }
        Ok(true)
    }

    fn set_loading(&mut self, loading: Loading) -> Result<(), OptionError> {
        if ![Loading::default(), loading].contains(&self.loading) {
            return Err(OptionError::LazyAndEager);
        }
        self.loading = loading;
        Ok(())
    }
}

/// An attached value, or else a next word that is not an option.
fn following_word(parser: &mut lexopt::Parser) -> Option<OsString> {
    parser.optional_value().or_else(|| {
        parser
            .try_raw_args()?
            .next_if(|word| !word.as_bytes().starts_with(b"-"))
    })
}

fn value<T>(
    parser: &mut lexopt::Parser,
    option: &'static str,
    expected: &'static str,
    convert: impl FnOnce(&OsStr) -> Option<T>,
) -> Result<T, OptionError> {
    let value = following_word(parser).ok_or_else(|| lexopt::Error::MissingValue {
        option: Some(option.to_owned()),
    })?;
    convert(&value).ok_or(OptionError::Value {
        option,
        expected,
        value,
    })
}

fn file_name(option: &'static str, parser: &mut lexopt::Parser) -> Result<FileName, OptionError> {
    value(parser, option, "a file name", |name| {
        (!name.is_empty()).then(|| FileName::new(name))
    })
}

fn library_path(
    option: &'static str,
    parser: &mut lexopt::Parser,
) -> Result<LibraryPath, OptionError> {
    value(parser, option, "a path or a namespace", |word| {
        LibraryPath::new(&word.to_string_lossy(), option == "--library")
    })
}

fn format(parser: &mut lexopt::Parser) -> Result<Format, OptionError> {
    value(parser, "--format", "brief or classic", |word| {
        match word.to_str()? {
            "brief" => Some(Format::Brief),
            "classic" => Some(Format::Classic),
            _ => None,
        }
    })
}

fn check(parser: &mut lexopt::Parser) -> Result<Check, OptionError> {
    match following_word(parser) {
        None => Ok(Check::Launch),
        Some(word) if word == "all" => Ok(Check::All),
        Some(value) => Err(OptionError::Value {
            option: "--check",
            expected: "all, or nothing",
            value,
        }),
    }
}

fn seconds(parser: &mut lexopt::Parser) -> Result<Duration, OptionError> {
    value(
        parser,
        "--hang-timeout",
        "a number of seconds above 0",
        |word| {
            let time = Duration::try_from_secs_f64(word.to_str()?.parse().ok()?).ok()?;
            (!time.is_zero()).then_some(time)
        },
    )
}

fn log_level(parser: &mut lexopt::Parser) -> Result<LogLevel, OptionError> {
    let expected = "none, error, warning, info or verbose";
    value(parser, "--log-level", expected, |word| {
        match word.to_str()? {
            "none" => Some(LogLevel::None),
            "error" => Some(LogLevel::Error),
            "warning" => Some(LogLevel::Warning),
            "info" => Some(LogLevel::Info),
            "verbose" => Some(LogLevel::Verbose),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> (Options, Vec<String>) {
        let (options, errors) = Options::parse_string(text.as_ref());
        (options, errors.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn the_directory_to_save_in_is_optional() {
        for (text, directory) in [
            ("-s", "."),
            ("-s -a", "."),
            ("-s here", "here"),
            ("-shere", "here"),
            ("--save-code-objects=here", "here"),
            ("--save-code-objects 'my dir'", "my dir"),
        ] {
            let (options, errors) = parse(text);
            assert_eq!(errors, [""; 0], "{text}");
            assert_eq!(
                options.save_code_objects,
                Some(FileName::new(directory)),
                "{text}"
            );
        }
    }

    #[test]
    fn a_bad_option_costs_one_message_and_the_rest_apply() {
        for (bad, cause) in [
            ("--nonsense", "--nonsense"),
            ("--nonsense=1", "--nonsense"),
            ("stray", "stray"),
            ("--format=long", "brief or classic"),
            ("--hang-timeout=0", "above 0"),
            ("--hang-timeout=1e400", "above 0"),
            ("--output", "missing argument"),
            ("--json=", "a file name"),
            ("--library=", "a path"),
            ("--own", "missing argument"),
            ("-c -z", "mutually exclusive"),
            ("--abort-on-hang", "needs --hang-timeout"),
            ("--check=some", "all, or nothing"),
            ("--check --error-exitcode=256", "1 to 255"),
            ("--error-exitcode=3", "needs --check"),
            ("--suppressions=known", "needs --check"),
        ] {
            let (options, errors) = parse(&format!("-a {bad} --registers"));
            assert!(options.all && options.registers, "{bad}");
            assert!(
                errors.len() == 1 && errors[0].contains(cause),
                "{bad}: {errors:?}"
            );
        }
    }

    #[test]
    fn an_unclosed_quote_keeps_the_options_before_it() {
        let (options, errors) = parse("--all --json='oops");
        assert!(options.all && options.json.is_none());
        assert!(errors[0].contains("unclosed quote"));
    }

    #[test]
    fn a_carriage_return_is_no_part_of_the_last_option() {
        assert_eq!(parse("--json=a.json\r\n"), parse("--json=a.json"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_quoted_name_arrives_whole(name in "[^\0]{1,40}") {
            let word = format!("--json={name}");
            let (options, errors) = parse(&shlex::try_quote(&word).unwrap());
            prop_assert!(errors.is_empty());
            prop_assert_eq!(options.json, Some(FileName::new(name)));
        }

        #[test]
        fn junk_never_hides_an_earlier_option(junk in "[-=a-z'\" \\\\é]{0,40}") {
            let (options, _) = parse(&format!("--guard {junk}"));
            prop_assert!(options.guard);
        }
    }
}
