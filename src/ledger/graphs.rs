//! Where the launches of HIP's graphs were captured. A replay's own stack is the same for them all.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use once_cell::sync::Lazy;
use rocr_debug_snapshot::{CapturedLaunch, Graphs, HostEvent, LaunchShape, Missing};
use rustc_hash::FxHashMap;

use super::spans::{Begun, Spans};
use super::{clock, thread};
use crate::sys::allocator::{self, OutOfMemory};
use crate::sys::boundary::{aside, contain};
use crate::sys::wait::lock;

/// A capture of more is given up. That also ends one that the program has abandoned.
const MAX_IN_ONE: usize = 1 << 16;
/// For all the graphs that are alive.
const MAX_IN_ALL: usize = 1 << 18;
/// Handles up to `hipStreamPerThread` mean another stream in each thread.
const LAST_SHARED_HANDLE: u64 = 2;

type Launches = Arc<Vec<CapturedLaunch>>;

static BOOK: Lazy<Mutex<Book>> = Lazy::new(Mutex::default);
static IS_CAPTURING: AtomicBool = AtomicBool::new(false);
static REPLAYS: Spans<Launches> = Spans::new("replays of graphs", 1024);

/// A `hipGraph_t`, or the `hipGraphExec_t` that is made of one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Handle {
    Graph(u64),
    Executable(u64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stream(u64, Option<u32>);

impl Stream {
    fn of(handle: u64, thread: u32) -> Self {
        Self(handle, (handle <= LAST_SHARED_HANDLE).then_some(thread))
    }
}

#[derive(Default)]
struct Book {
    capturing: Vec<(Stream, Vec<CapturedLaunch>)>,
    captured: FxHashMap<Handle, Launches>,
}

impl Book {
    fn end(&mut self, stream: Stream) -> Option<Vec<CapturedLaunch>> {
        let place = self.capturing.iter().position(|it| it.0 == stream)?;
        Some(self.capturing.swap_remove(place).1)
    }

    fn set(&mut self, handle: Handle, launches: Option<Launches>) {
        self.captured.remove(&handle);
        let has_room = allocator::check().is_ok() && self.captured.try_reserve(1).is_ok();
        self.captured
            .extend(launches.filter(|_| has_room).map(|it| (handle, it)));
    }
}

fn update(change: impl FnOnce(&mut Book)) {
    if let Some(mut book) = contain(|| lock(&BOOK)) {
        aside(|| change(&mut book));
        IS_CAPTURING.store(!book.capturing.is_empty(), Ordering::Relaxed);
    }
}

fn this_stream(handle: u64) -> Stream {
    Stream::of(handle, crate::sys::thread::id())
}

pub(super) fn reset() {
    *lock(&BOOK) = Book::default();
    IS_CAPTURING.store(false, Ordering::Relaxed);
    REPLAYS.clear();
}

/// Whether any stream is being captured.
#[inline]
pub fn is_capturing() -> bool {
    IS_CAPTURING.load(Ordering::Relaxed)
}

pub fn capture_begun(stream: u64) {
    update(|book| {
        book.end(this_stream(stream));
        book.capturing.push((this_stream(stream), Vec::new()));
    });
}

/// Notes a launch of the calling thread's, for every capture that is going on.
pub fn launched(stream: u64, shape: impl FnOnce() -> Option<LaunchShape>) {
    let Some(launched) = contain(thread::event) else {
        return;
    };
    let (stream, shape) = (
        Stream::of(stream, launched.thread),
        contain(shape).flatten(),
    );
    update(|book| {
        // A capture that lacks a launch would have another taken for it.
        book.capturing.retain_mut(|(origin, launches)| {
            let has_room = launches.len() < MAX_IN_ONE
                && allocator::check().is_ok()
                && launches.try_reserve(1).is_ok();
            let launch = shape.filter(|_| has_room).map(|shape| CapturedLaunch {
                shape,
                is_on_stream: stream == *origin,
                launched: launched.clone(),
            });
            launch.map(|it| launches.push(it)).is_some()
        });
    });
}

/// `graph` is the result, unless the capture has failed.
pub fn capture_ended(stream: u64, graph: Option<u64>) {
    update(|book| {
        let launches = book.end(this_stream(stream));
        let kept: usize = book.captured.values().map(|it| it.len()).sum();
        let launches = launches.filter(|it| kept + it.len() <= MAX_IN_ALL);
        if let Some(graph) = graph {
            book.set(Handle::Graph(graph), launches.map(Arc::new));
        }
    });
}

/// Notes that an executable now runs the launches of a graph.
pub fn instantiated(executable: u64, graph: u64) {
    update(|book| {
        let launches = book.captured.get(&Handle::Graph(graph)).cloned();
        book.set(Handle::Executable(executable), launches);
    });
}

/// Forgets one that is about to be destroyed, or edited.
pub fn forget(handle: Handle) {
    update(|book| book.set(handle, None));
}

/// A node does not say which graph it is in.
pub fn node_edited() {
    update(|book| {
        book.captured
            .retain(|handle, _| matches!(handle, Handle::Executable(_)));
    });
}

/// Notes a replay, which lasts until the result is dropped.
pub fn replay(executable: u64) -> Option<Begun<'static, Launches>> {
    let handle = Handle::Executable(executable);
    REPLAYS.begin(
        thread::moment,
        contain(|| lock(&BOOK).captured.get(&handle).cloned())??,
    )
}

/// The replays during which any of these launches were made, and their graphs.
pub fn replayed<'e>(made: impl Iterator<Item = &'e HostEvent> + Clone) -> Result<Graphs, Missing> {
    let (mut graphs, mut distinct) = (Graphs::default(), Vec::<Launches>::new());
    for (span, launches) in REPLAYS.around(made)? {
        let known = distinct.iter().position(|it| Arc::ptr_eq(it, &launches));
        let index = known.unwrap_or(distinct.len());
        distinct.extend(known.is_none().then_some(launches));
        graphs.replays.push((span, index as u32));
    }
    let nanoseconds = clock::to_nanoseconds();
    let in_nanoseconds = |mut launch: CapturedLaunch| {
        launch.launched.time_ns = nanoseconds(launch.launched.time_ns);
        launch
    };
    graphs.captures = (distinct.iter())
        .map(|launches| allocator::collect(launches.iter().cloned().map(in_nanoseconds)))
        .collect::<Result<_, OutOfMemory>>()
        .map_err(|why| Missing::new("the capture of graphs", why.to_string()))?;
    Ok(graphs)
}
