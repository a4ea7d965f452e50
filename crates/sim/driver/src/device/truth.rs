//! `--truth`: the accesses that really faulted, for tests to hold a report against.
//!
//! Each is in the file before the driver hears of it, so an abort loses none.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process;

use rocr_sim_shader::{Access, FailedAccess};
use serde_json::{Value, json};

use super::bus::Bus;
use super::image::Image;
use crate::address_space::PageFault;
use crate::host;

/// A wave's place in its grid.
#[derive(Clone, Copy)]
pub struct Position {
    pub block: [u32; 3],
    pub block_size: [u32; 3],
    pub first_thread: u32,
}

impl Position {
    fn thread(&self, lane: usize) -> [u32; 3] {
        let (number, [width, height, _]) = (self.first_thread + lane as u32, self.block_size);
        [
            number % width,
            number / width % height,
            number / width / height,
        ]
    }
}

pub fn hex(value: u64) -> String {
    format!("{value:#x}")
}

/// Appends in one write, since other processes may share the file.
pub fn append(bus: &Bus, path: &Path, entries: impl Iterator<Item = Value>) {
    let line = |mut entry: Value| {
        (entry["pid"], entry["gpu"]) = (process::id().into(), bus.gpu.index.into());
        format!("{entry}\n")
    };
    let text: String = entries.map(line).collect();
    let file = File::options().append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        host::fatal(format!("cannot write {}: {error}", path.display()));
    }
}

/// Lists what failed in one turn of a wave of the kernel with this descriptor.
pub fn of_wave(bus: &Bus, descriptor: u64, position: &Position, failed: &[FailedAccess]) {
    let Some(path) = bus.machine.truth.as_ref().filter(|_| !failed.is_empty()) else {
        return;
    };
    let image = Image::holding(bus.memory, descriptor);
    let kernel = image
        .as_ref()
        .and_then(|image| image.kernel_name(descriptor));
    let entry = |failed: &FailedAccess| {
        let in_code = image.as_ref().filter(|_| failed.access != Access::Execute);
        json!({
            "by": "wave",
            "kernel": kernel,
            "pc": hex(failed.pc),
            "elf_address": in_code.and_then(|image| failed.pc.checked_sub(image.start)).map(hex),
            "block": position.block,
            "thread": failed.lane.map(|lane| position.thread(lane)),
            "address": hex(failed.address),
            "size": failed.size,
            "access": match failed.access {
                Access::Read => "read",
                Access::Write => "write",
                Access::Execute => "execute",
            },
            "fault": if failed.is_violation { "violation" } else { "page" },
        })
    };
    append(bus, path, failed.iter().map(entry));
}

/// Lists a fault of the packet processor or of a copy engine.
pub fn of_engine(bus: &Bus, engine: &str, fault: PageFault) {
    let entry = json!({
        "by": engine,
        "address": hex(fault.address),
        "access": if fault.is_write { "write" } else { "read" },
        "fault": "page",
    });
    if let Some(path) = &bus.machine.truth {
        append(bus, path, [entry].into_iter());
    }
}
