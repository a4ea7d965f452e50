//! The questions that the gdb script asks, in the words that follow `rocm`.

use rocr_debug_report::options::Format;
use rocr_debug_report::{Context, View, printable, write_text, write_wave, write_wave_table};

/// The text to print, or an error message.
pub fn answer(context: &Context, question: &str) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    let written = match question.split_whitespace().collect::<Vec<_>>()[..] {
        ["report", ref options @ ..] => {
            let view = view(options)?;
            write_text(&context.analyse(&view), Some(context), &view, &mut text)
        }
        ["waves"] => write_wave_table(context, &mut text),
        ["wave", id] => {
            let number = id.trim_start_matches("wave_").parse();
            let mut waves = context.waves().iter();
            let wave = waves.find(|wave| Ok(wave.id) == number).ok_or_else(|| {
                format!(
                    "There is no wave {}; `rocm waves` lists them.",
                    printable(id)
                )
            })?;
            write_wave(context, wave, &mut text)
        }
        _ => return Err(format!("The agent cannot answer {question:?}.")),
    };
    written.map(|()| text).map_err(|error| error.to_string())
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
