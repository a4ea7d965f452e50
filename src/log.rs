//! The agent's messages about itself. Reports do not go through here.

use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocr_debug_report::options::LogLevel;

use crate::patience;

/// Where messages go.
pub type Sink = Arc<Mutex<dyn Write + Send>>;

const WRITE_LIMIT: Duration = Duration::from_secs(2);

static LOG: Mutex<(LogLevel, Option<Sink>)> = Mutex::new((LogLevel::Warning, None));

/// Sets the level, and a sink in place of stderr.
pub fn configure(level: LogLevel, sink: Option<Sink>) {
    *patience::lock(&LOG) = (level, sink);
}

/// Writes one line, if its level is on.
pub fn write(level: LogLevel, message: fmt::Arguments) {
    let (threshold, sink) = patience::lock(&LOG).clone();
    if level <= threshold {
        let mut line = String::from("rocr-debug-agent: ");
        for character in message.to_string().chars() {
            match character.is_control() {
                true => line.extend(character.escape_default()),
                false => line.push(character),
            }
        }
        print(line + "\n", sink);
    }
}

/// Writes text from a thread of ours, since a closed or full pipe would end or hang the caller.
pub fn print(text: String, sink: Option<Sink>) {
    let _ = patience::within(WRITE_LIMIT, move || match sink {
        Some(sink) => patience::lock(&sink).write_all(text.as_bytes()),
        None => io::stderr().write_all(text.as_bytes()),
    });
}

macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        $crate::log::write(
            rocr_debug_report::options::LogLevel::$level,
            format_args!($($message)+),
        )
    };
}
pub(crate) use log;
