//! The agent's messages about itself. Reports do not go through here.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use rocr_debug_snapshot::options::LogLevel;

use crate::files::Sink;
use crate::sys::boundary::aside;
use crate::sys::wait::lock;

const WRITE_LIMIT: Duration = Duration::from_secs(2);

static LOG: Mutex<(LogLevel, Sink)> = Mutex::new((LogLevel::Warning, Sink::Stderr));

/// Sets the level, and where messages go.
pub fn configure(level: LogLevel, sink: Sink) {
    *lock(&LOG) = (level, sink);
}

/// Writes one line, if its level is on.
pub fn write(level: LogLevel, message: fmt::Arguments) {
    let (threshold, sink) = lock(&LOG).clone();
    if level <= threshold {
        aside(|| {
            let mut line = String::from("rocr-debug-agent: ");
            for character in message.to_string().chars() {
                match character.is_control() {
                    true => line.extend(character.escape_default()),
                    false => line.push(character),
                }
            }
            sink.write((line + "\n").into(), WRITE_LIMIT)
        });
    }
}

/// Writes text to stderr as it is.
pub fn print(text: fmt::Arguments) {
    aside(|| Sink::Stderr.write(text.to_string().into(), WRITE_LIMIT));
}

macro_rules! log {
    ($level:ident, $($message:tt)+) => {
        $crate::log::write(
            rocr_debug_snapshot::options::LogLevel::$level,
            format_args!($($message)+),
        )
    };
}
pub(crate) use log;
