//! What the agent and its helper say to each other, in MessagePack. Both are the same build.
//!
//! The helper sends its build id, and the agent sends a [`Case`]. Then the agent sets one [`Task`] at a time,
//! and answers each [`Message`] that asks for something until the helper is done.

use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;

use rocr_debug_report::View;
use rocr_debug_snapshot::check::Answer;
use rocr_debug_snapshot::{Missing, Snapshot};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most bytes in one message. A brief report fits, and so leaves in one write: ranks that
/// share a terminal do not interleave.
pub const CHUNK: usize = 256 << 10;

/// What comes before the snapshot.
#[derive(Serialize, Deserialize)]
pub struct Case {
    /// Why there is to be no diagnosis, if an earlier helper has failed at it.
    pub undiagnosed: Option<Missing>,
    /// The program's own copy of comgr, which may be in no place where a search would find it.
    pub comgr: Option<PathBuf>,
    /// The runtime's library, which may have a comgr beside it.
    pub runtime: Option<PathBuf>,
    /// Whether questions about launches follow, in place of a snapshot and tasks.
    pub is_for_checks: bool,
}

/// Something to write. Each stands alone, so that a second helper can take over from the first.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// A [`Summary`].
    Summary(View),
    /// The report as text, with more lines under `missing`.
    Text(View, Vec<Missing>),
    /// The report as JSON.
    Json(View),
    /// The core file.
    Core,
    /// The ids of the code objects that have been read.
    UsedCodeObjects,
    /// The answer to a command of the gdb script.
    Answer(String),
    /// A line for each `s_trap 3` that waves stand at.
    Breakpoints,
    /// The [`Resumption`] from those, given the events and the ids of the queues that have failed.
    Resumption(Vec<WaveEvent>, Vec<u64>),
}

/// What the agent itself needs to know of a report.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    /// As in the JSON.
    pub kind: String,
    /// The first line of the brief text.
    pub headline: String,
    /// The guilty kernel, or nothing.
    pub kernel: String,
    /// The bad address or its page, or 0.
    pub address: u64,
    /// For a hang that could be diagnosed: whether it is more than slow work.
    pub is_stuck: Option<bool>,
}

/// The driver's id of a queue, and the exceptions that it has raised.
pub type WaveEvent = (u32, u64);

/// How to make the waves at breakpoints go on.
#[derive(Serialize, Deserialize)]
pub struct Resumption {
    /// Bytes to write into save areas, by address.
    pub edits: Vec<(u64, Vec<u8>)>,
    /// For each event, the exceptions that are left for the runtime.
    pub exceptions: Vec<u64>,
    /// Why some waves may not go on.
    pub failure: Option<String>,
}

/// From the helper, during a task.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// Asks for a [`Reply`] with as much as can be read, up to a [`CHUNK`].
    ReadMemory { address: u64, size: usize },
    /// Asks for a file, which [`send_file`] sends.
    ReadCodeObject { id: u64 },
    /// Asks for a [`Reply`] with the value of an environment variable.
    ReadVariable { name: String },
    /// Asks for the snapshot of the launch that is being checked.
    ReadSnapshot,
    /// Asks for a [`Reply`] of one byte: whether the runtime has given a GPU that memory.
    IsGpus { address: u64 },
    /// The end of a launch's check.
    Checked(Box<Answer>),
    /// The next part of what the task writes.
    Output(ByteBuf),
    /// The task's end, or why it was refused.
    Done(Result<(), String>),
}

pub type Reply = Result<ByteBuf, String>;

pub fn send(out: impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(16 << 10, out);
    rmp_serde::encode::write_named(&mut out, value).map_err(|error| match error {
        rmp_serde::encode::Error::InvalidValueWrite(error) => error.into(),
        other => io::Error::other(other),
    })?;
    out.flush()
}

pub fn receive<T: DeserializeOwned>(input: impl Read) -> io::Result<T> {
    use rmp_serde::decode::Error::{InvalidDataRead, InvalidMarkerRead};
    rmp_serde::from_read(input).map_err(|error| match error {
        InvalidMarkerRead(error) | InvalidDataRead(error) => error,
        other => io::Error::other(other),
    })
}

/// A file may have hundreds of megabytes, so its bytes go bare and unasked. Its size comes first,
/// and before each [`CHUNK`] whether `read` could give that.
pub fn send_file(
    mut out: impl Write,
    size: Result<usize, String>,
    read: impl Fn(usize, &mut [u8]) -> Result<(), String>,
) -> io::Result<()> {
    send(&mut out, &size)?;
    let (size, mut buffer) = (size.unwrap_or(0), vec![0; CHUNK]);
    for offset in (0..size).step_by(CHUNK) {
        let chunk = &mut buffer[..CHUNK.min(size - offset)];
        let outcome = read(offset, chunk);
        send(&mut out, &outcome)?;
        if outcome.is_err() {
            break;
        }
        out.write_all(chunk)?;
    }
    Ok(())
}

pub fn receive_file(mut input: impl Read) -> io::Result<Result<Vec<u8>, String>> {
    let mut file = match receive::<Result<usize, String>>(&mut input)? {
        Ok(size) => vec![0; size],
        Err(why) => return Ok(Err(why)),
    };
    for chunk in file.chunks_mut(CHUNK) {
        if let Err(why) = receive::<Result<(), String>>(&mut input)? {
            return Ok(Err(why));
        }
        input.read_exact(chunk)?;
    }
    Ok(Ok(file))
}

/// A snapshot leaves the bytes of its regions out, so they follow it, each after its size.
pub fn send_snapshot(mut out: impl Write, snapshot: &Snapshot) -> io::Result<()> {
    send(&mut out, snapshot)?;
    let states = snapshot
        .queues
        .iter()
        .flat_map(|it| [&it.state].into_iter().chain(&it.earlier));
    for region in states.flat_map(|it| [&it.descriptor, &it.ring].into_iter().chain(&it.save_areas))
    {
        send(&mut out, &region.bytes.len())?;
        out.write_all(&region.bytes)?;
    }
    Ok(())
}

pub fn receive_snapshot(mut input: impl Read) -> io::Result<Snapshot> {
    let mut snapshot: Snapshot = receive(&mut input)?;
    let states = snapshot
        .queues
        .iter_mut()
        .flat_map(|it| [&mut it.state].into_iter().chain(&mut it.earlier));
    for region in states.flat_map(|it| {
        [&mut it.descriptor, &mut it.ring]
            .into_iter()
            .chain(&mut it.save_areas)
    }) {
        region.bytes = vec![0; receive(&mut input)?];
        input.read_exact(&mut region.bytes)?;
    }
    Ok(snapshot)
}

#[cfg(test)]
mod tests {
    use rocr_debug_snapshot::{Queue, QueueState, Region};

    use super::*;

    #[test]
    fn a_file_arrives_whole_or_not_at_all_and_leaves_the_stream_in_step() {
        let file: Vec<u8> = (0..2 * CHUNK + 5).map(|at| (at % 251) as u8).collect();
        for readable in [0, CHUNK, file.len()] {
            let read = |offset: usize, chunk: &mut [u8]| {
                let part = file[..readable].get(offset..offset + chunk.len());
                part.map(|it| chunk.copy_from_slice(it))
                    .ok_or("cut".to_owned())
            };
            let mut stream = Vec::new();
            send_file(&mut stream, Ok(file.len()), read).unwrap();
            let mut rest = &stream[..];
            let expected = (readable == file.len())
                .then(|| file.clone())
                .ok_or("cut".to_owned());
            assert!(receive_file(&mut rest).unwrap() == expected && rest.is_empty());
        }
    }

    #[test]
    fn a_snapshot_arrives_with_its_regions_and_a_cut_one_is_an_error() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut region = || Region {
            address: random.u64(..),
            bytes: (0..random.usize(..40)).map(|_| random.u8(..)).collect(),
        };
        let mut state = |areas| QueueState {
            descriptor: region(),
            ring: region(),
            save_areas: (0..areas).map(|_| region()).collect(),
            ..QueueState::default()
        };
        let queues = [0, 1, 3].map(|areas| Queue {
            state: state(areas),
            earlier: (areas != 1).then(|| state(2)),
            ..Queue::default()
        });
        let snapshot = Snapshot {
            queues: queues.into(),
            ..Snapshot::default()
        };

        let mut sent = Vec::new();
        send_snapshot(&mut sent, &snapshot).unwrap();
        let received = receive_snapshot(&sent[..]).unwrap();
        assert_eq!(format!("{received:?}"), format!("{snapshot:?}"));
        assert!((0..sent.len()).all(|end| receive_snapshot(&sent[..end]).is_err()));
    }
}
