//! Long work on every core, and word of its progress.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

/// Written directly, since the test runner hides what a passing test prints.
pub fn say(text: &str) {
    io::stderr()
        .write_all(format!("{text}\n").as_bytes())
        .unwrap();
}

/// The result of `work` on each item, in the items' order.
pub fn in_parallel<'a, T: Sync, R: Send>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, work(items.get(index)?)))
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().unwrap().get();
        let start = |_| scope.spawn(|| iter::from_fn(take).collect::<Vec<_>>());
        let workers: Vec<_> = (0..cores).map(start).collect();
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
