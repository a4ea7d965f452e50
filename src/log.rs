//! The agent's messages about itself. Reports do not go through here.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use rocr_debug_snapshot::options::LogLevel;

use crate::files::Sink;
use crate::sys::boundary::aside;
use crate::sys::wait::lock;

const WRITE_LIMIT: Duration = Duration::from_secs(2);

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Warning as u8);
static SINK: Mutex<Sink> = Mutex::new(Sink::Stderr);

/// Sets the level, and where messages go.
pub fn configure(level: LogLevel, sink: Sink) {
    LEVEL.store(level as u8, Ordering::Relaxed);
    *lock(&SINK) = sink;
}

/// Writes one line, if its level is on.
pub fn write(level: LogLevel, message: fmt::Arguments) {
    if level as u8 <= LEVEL.load(Ordering::Relaxed) {
        aside(|| {
            let mut line = String::from("rocr-debug-agent: ");
            for character in message.to_string().chars() {
                match character.is_control() {
                    true => line.extend(character.escape_default()),
                    false => line.push(character),
                }
            }
            let sink = lock(&SINK).clone();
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
