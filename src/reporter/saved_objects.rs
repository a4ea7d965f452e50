//! Saves code objects, for `--save-code-objects` and `ROCM_DEBUG_SAVE_CODE_OBJECT`.

use std::path::PathBuf;

use rocr_debug_snapshot::CodeObject;
use rocr_debug_snapshot::options::Loading;

use super::output::write_file;
use crate::files::{self, Contents};
use crate::log::log;
use crate::settings::Settings;

const LONGEST_URI: usize = 220;

/// Saves an object for `--save-code-objects`, if that was given, under the name that AMD's agent uses.
pub fn save(settings: &Settings, object: &CodeObject, file: &[u8]) {
    let Some(directory) = &settings.options.save_code_objects else {
        return;
    };
    let plain = |c: char| {
        if ":/#?&=".contains(c) || !c.is_ascii_graphic() {
            '_'
        } else {
            c
        }
    };
    let uri: String = object.uri.chars().map(plain).collect();
    let name = format!(
        "{}_{}",
        object.id,
        &uri[uri.len().saturating_sub(LONGEST_URI)..]
    );
    save_as(settings, settings.path(directory), &name, file);
}

/// Saves an object that has just been loaded, if that is asked for. Returns the numbered copy.
pub fn save_at_load(settings: &Settings, object: &CodeObject, file: &[u8]) -> Option<PathBuf> {
    if settings.options.loading == Loading::Eager {
        save(settings, object, file);
    }
    let directory = settings.numbered_code_objects.clone()?;
    save_as(
        settings,
        directory,
        &format!("ROCm_Code_Object_{}", object.id - 1),
        file,
    )
}

fn save_as(settings: &Settings, directory: PathBuf, name: &str, file: &[u8]) -> Option<PathBuf> {
    let path = directory.join(name);
    if files::holds(&path, file) {
        return Some(path);
    }
    let write = |out: &mut dyn std::io::Write| out.write_all(file).map_err(|it| it.to_string());
    write_file(settings.writer, &path, Contents::CodeObject, write)
        .inspect_err(|why| {
            log!(
                Error,
                "cannot save {name} in {}: {why}",
                directory.display()
            )
        })
        .ok()
}
