//! The questions that the gdb script asks, in the words that follow `rocm`.

use std::io::{self, Write};

use rocr_debug_report::{
    Context, View, printable, write_memory, write_text, write_variable, write_wave,
    write_wave_table,
};
use rocr_debug_snapshot::options::Format;

/// Writes the text to print. An error is a message for the user.
pub fn answer(context: &Context, question: &str, out: &mut dyn Write) -> io::Result<()> {
    match question.split_whitespace().collect::<Vec<_>>()[..] {
        ["report", ref options @ ..] => {
            let view = view(options).map_err(io::Error::other)?;
            write_text(&context.report(&view), Some(context), &view, out)
        }
        ["waves"] => write_wave_table(context, out),
        ["wave", id] => {
            let number = id.trim_start_matches("wave_").parse();
            let mut waves = context.waves().iter();
            let wave = waves.find(|wave| Ok(wave.id) == number).ok_or_else(|| {
                io::Error::other(format!(
                    "There is no wave {}; `rocm waves` lists them.",
                    printable(id)
                ))
            })?;
            write_wave(context, wave, out)
        }
        ["variable", name] => write_variable(context, name, out),
        ["memory", address, size] => {
            let address = address.parse().map_err(io::Error::other)?;
            let size = size.parse().map_err(io::Error::other)?;
            write_memory(context, address, size, out)
        }
        _ => Err(io::Error::other(format!(
            "The agent cannot answer {question:?}."
        ))),
    }
}

fn view(options: &[&str]) -> Result<View, String> {
    let mut view = View::default();
    for &option in options {
        match option {
            "-a" | "--all" => view.all = true,
            "--registers" => view.registers = true,
            "--format=brief" => view.format = Format::Brief,
            "--format=classic" => view.format = Format::Classic,
            _ => {
                let known = "--all, --registers and --format=brief|classic";
                return Err(format!("`rocm report` takes {known}, not {option:?}."));
            }
        }
    }
    Ok(view)
}
