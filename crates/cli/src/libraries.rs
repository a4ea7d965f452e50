//! `--library` and `--own`, for the commands that read reports.

use clap::{Arg, ArgAction, ArgMatches, Command};
use rocr_debug_snapshot::options::LibraryPath;

const OPTIONS: [(&str, bool, &str); 2] = [
    (
        "library",
        true,
        "Treat the code under PATH as a library's; may be repeated",
    ),
    (
        "own",
        false,
        "Treat the code under PATH as your own; may be repeated",
    ),
];

/// Both options in the order given, which a derived parser would lose.
pub struct LibraryPaths(pub Vec<LibraryPath>);

impl clap::Args for LibraryPaths {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.map(|(name, is_library, help)| {
            let parse = move |text: &str| {
                LibraryPath::new(text, is_library).ok_or("expected a path or a namespace")
            };
            Arg::new(name)
                .long(name)
                .value_name("PATH")
                .action(ArgAction::Append)
                .value_parser(parse)
                .help(help)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for LibraryPaths {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given: Vec<(usize, &LibraryPath)> = Vec::new();
        for (name, ..) in OPTIONS {
            let indices = matches.indices_of(name).into_iter().flatten();
            given.extend(indices.zip(matches.get_many(name).into_iter().flatten()));
        }
        given.sort_by_key(|&(index, _)| index);
        Ok(Self(given.into_iter().map(|it| it.1.clone()).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
