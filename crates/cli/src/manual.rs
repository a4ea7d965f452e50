//! The man pages and shell completions, generated from the command line's definition.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, CommandFactory, ValueHint};
use clap_complete::{Shell, generate_to};
use rocr_debug_snapshot::options::USAGE;

/// Where to write.
#[derive(clap::Args)]
pub struct Arguments {
    /// The data directory, such as /usr/share
    share: PathBuf,
}

/// Writes each file where its reader looks for it.
pub fn main(Arguments { share }: Arguments) -> Result<ExitCode> {
    let file_names = USAGE.split_once("\n\n").map_or("", |(_, rest)| rest);
    let visible = crate::Command::command();
    let mut command = clap::Command::new("rocr-debug")
        .about(visible.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_subcommand(true)
        .subcommands(
            visible
                .get_subcommands()
                .filter(|it| !it.is_hide_set())
                .cloned(),
        )
        .mut_subcommand("run", |run| {
            run.args(agent_options()).after_help(file_names)
        });
    let directory = |name| {
        let directory = share.join(name);
        fs::create_dir_all(&directory).map(|()| directory)
    };
    clap_mangen::generate_to(command.clone(), directory("man/man1")?)?;
    for (shell, name) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        let path = generate_to(shell, &mut command, "rocr-debug", directory(name)?)?;
        // In half of its bash script, clap_complete takes our name's hyphen for a subcommand.
        let script = fs::read_to_string(&path)?;
        fs::write(path, script.replace("rocr__subcmd__debug", "rocr__debug"))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The agent's options, from lines of its help such as `  -o, --output=FILE   Write...`.
fn agent_options() -> impl Iterator<Item = Arg> {
    let options = USAGE.lines().filter_map(|line| {
        let (short, rest) = line.strip_prefix("  ")?.split_once("--")?;
        let (form, help) = rest.split_once(' ')?;
        let (name, value) = form.split_once('=').unwrap_or((form, ""));
        let long = name.trim_end_matches('[');
        let option = Arg::new(long).long(long).help(help.trim());
        let option = option.short(short.chars().find(char::is_ascii_alphabetic));
        Some(match value {
            "" => option.action(ArgAction::SetTrue),
            "FILE" => option.value_name(value).value_hint(ValueHint::FilePath),
            "DIR]" => option
                .value_name("DIR")
                .value_hint(ValueHint::DirPath)
                .num_args(0..=1),
            "all]" => option
                .value_name("all")
                .value_parser(["all"])
                .require_equals(true)
                .num_args(0..=1),
            _ if value.contains('|') => option.value_parser(value.split('|').collect::<Vec<_>>()),
            _ => option.value_name(value),
        })
    });
    options.filter(|option| option.get_id() != "help")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_help_is_an_option_with_a_whole_value() {
        let (table, _) = USAGE.split_once("\n\n").unwrap();
        let rows = table.lines().filter(|line| line.starts_with("  "));
        // Clap adds `--help` itself.
        assert_eq!(agent_options().count() + 1, rows.count());
        for option in agent_options() {
            let names = option.get_value_names().unwrap_or_default();
            assert!(names.iter().all(|it| !it.contains(']')), "{names:?}");
        }
    }
}
