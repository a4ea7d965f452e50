//! The agent's library, and the environment that loads it into a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;
use rocr_debug_bundle::HandlerBundle;
use rocr_debug_host::tool_list;
use rocr_debug_snapshot::options::{self, Options, Suppressions};
use rocr_debug_snapshot::trap_record::RECORD_VERSION;

use crate::UsageError;

/// The library's file name.
pub const LIBRARY_NAME: &str = "librocr_debug_agent64.so";

const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library"));

/// The path of the agent's library.
pub fn library() -> Result<PathBuf> {
    Ok(rocr_debug_launcher::locate(LIBRARY_NAME, EMBEDDED)?)
}

/// The variables that load the agent with the options in `words`, which follow any already in
/// the environment. A bad option is a [`UsageError`].
pub fn environment(words: &[OsString]) -> Result<Vec<(&'static str, OsString)>> {
    let option_string = option_string(words)?;
    let options = check(&option_string)?;
    let mut variables = loading_environment()?;
    variables.push((options::VARIABLE, option_string));
    if options.guard {
        variables.push(("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1".into()));
    }
    Ok(variables)
}

/// The variables that load the agent, whatever its options.
pub fn loading_environment() -> Result<Vec<(&'static str, OsString)>> {
    let library = library()?;
    let mut variables = rocr_debug_launcher::preload(&library)?;
    let other_tools = env::var_os(tool_list::VARIABLE).unwrap_or_default();
    variables.extend([
        (tool_list::VARIABLE, tool_list::with(&other_tools, &library)),
        // Without it, waves on gfx90a are launched without their block ids.
        ("HSA_ENABLE_DEBUG", "1".into()),
        (tool_list::BESIDE_PROFILERS, "1".into()),
    ]);
    Ok(variables)
}

/// A script may change its directory before it starts the program.
fn with_absolute_suppressions(words: &[OsString]) -> Result<Vec<OsString>> {
    const OPTION: &[u8] = b"--suppressions=";
    let mut words = words.to_vec();
    for index in 0..words.len() {
        let (word, follows) = (
            words[index].as_bytes(),
            index > 0 && words[index - 1] == "--suppressions",
        );
        let (option, name) = word.split_at(if word.starts_with(OPTION) {
            OPTION.len()
        } else {
            0
        });
        if (follows || !option.is_empty()) && Path::new(OsStr::from_bytes(name)).exists() {
            let path = std::path::absolute(OsStr::from_bytes(name))?;
            words[index] = OsString::from_vec([option, path.as_os_str().as_bytes()].concat());
        }
    }
    Ok(words)
}

/// The inherited options, followed by `words`.
pub fn option_string(words: &[OsString]) -> Result<OsString> {
    let inherited = env::var_os(options::VARIABLE).unwrap_or_default();
    let words = with_absolute_suppressions(words)?;
    let given = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))?;
    let joined = [inherited.as_bytes().trim_ascii(), &given].join(&b' ');
    Ok(OsString::from_vec(joined.trim_ascii().to_vec()))
}

/// Parses the options as the agent will, and checks the files that they name.
pub fn check(option_string: &OsStr) -> Result<Options, UsageError> {
    let (options, errors) = Options::parse_string(option_string);
    if let Some(error) = errors.first() {
        let (_, inherited_errors) = Options::from_environment();
        let inherited = inherited_errors
            .iter()
            .any(|it| it.to_string() == error.to_string());
        return Err(UsageError(match inherited {
            true => format!("in {}: {error}", options::VARIABLE),
            false => format!("{error} (see `rocr-debug run --help`)"),
        }));
    }
    if let Some(path) = &options.trap_handlers {
        check_handlers(path)
            .map_err(|error| UsageError(format!("--trap-handlers={}: {error}", path.display())))?;
    }
    let mut suppressions = Suppressions::default();
    let mut mistakes = options
        .suppressions
        .iter()
        .flat_map(|it| suppressions.add_file(it));
    match mistakes.next() {
        Some(mistake) => Err(UsageError(mistake)),
        None => Ok(options.clone()),
    }
}

fn check_handlers(path: &Path) -> Result<()> {
    HandlerBundle::parse(&fs::read(path)?, RECORD_VERSION)?;
    Ok(())
}
