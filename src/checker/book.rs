//! What the launching threads and the checking thread share.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rocr_debug_snapshot::check::Coverage;
use rustc_hash::FxHashMap;

use super::launch::Launch;
use super::tally::Tally;
use super::verdicts::{Key, Known, Verdict, Verdicts};
use crate::sys::wait::lock;

/// Launches that wait to be checked. The ledgers remember freed buffers for far longer than this.
const BACKLOG: usize = 256;

pub static SHARED: Shared = Shared {
    book: Mutex::new(None),
    has_work: Condvar::new(),
};

pub struct Shared {
    /// None unless launches are being checked.
    pub book: Mutex<Option<Book>>,
    pub has_work: Condvar,
}

impl Shared {
    pub fn with<T>(&self, work: impl FnOnce(&mut Book) -> T) -> Option<T> {
        lock(&self.book).as_mut().map(work)
    }

    /// The next launch to check; none once checking has ended.
    pub fn next(&self) -> Option<Arc<Launch>> {
        let is_idle = |book: &mut Option<Book>| book.as_ref().is_some_and(Book::is_idle);
        let book = self.has_work.wait_while(lock(&self.book), is_idle);
        Some(Arc::clone(
            &book
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()?
                .waiting
                .front()?
                .0,
        ))
    }
}

pub struct Book {
    /// `--check=all`
    pub is_thorough: bool,
    verdicts: Verdicts,
    /// The first is being checked.
    waiting: VecDeque<(Arc<Launch>, Key)>,
    /// How often each of those has been made again.
    repeats: FxHashMap<Key, u64>,
    /// How many have left that queue.
    pub answered: u64,
    pub gave_up_at: Option<u64>,
    pub tally: Tally,
}

impl Book {
    pub fn new(is_thorough: bool) -> Self {
        Self {
            is_thorough,
            verdicts: Verdicts::default(),
            waiting: VecDeque::new(),
            repeats: FxHashMap::default(),
            answered: 0,
            gave_up_at: None,
            tally: Tally::new(is_thorough),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn has_room(&mut self) -> bool {
        self.waiting.len() < BACKLOG
    }

    /// Counts a launch, unless it needs a check of its own.
    pub fn count_if_known(&mut self, launch: &Launch, can_wait: bool) -> Known {
        let wants_data = self.is_thorough && can_wait;
        if let Some(verdict) = self
            .verdicts
            .of(launch)
            .filter(|it| !wants_data || !it.needs_data())
        {
            verdict.count_again(&mut self.tally, 1);
            return Known::Yes;
        }
        let repeats = (!wants_data)
            .then(|| self.repeats.get_mut(&Key::whole(launch)))
            .flatten();
        repeats.map_or(Known::No, |count| {
            *count += 1;
            Known::Yes
        })
    }

    /// Returns what [`Self::answered`] will be when the launch has been checked.
    pub fn submit(&mut self, launch: Launch) -> u64 {
        let key = Key::whole(&launch);
        self.repeats.entry(key.clone()).or_default();
        self.waiting.push_back((Arc::new(launch), key));
        self.answered + self.waiting.len() as u64
    }

    /// Notes that a launch that was held goes ahead without its answer.
    pub fn release(&mut self, ticket: u64) {
        let place = ticket.checked_sub(self.answered + 1);
        if let Some((launch, _)) = place.and_then(|it| self.waiting.get(it as usize)) {
            launch.release();
        }
    }

    /// The verdict on the first launch, if another's has turned out to be that.
    pub fn inherited(&self, launch: &Launch) -> Option<Verdict> {
        let verdict = self.verdicts.of(launch)?;
        (!verdict.needs_data() || !launch.has_data()).then(|| verdict.repeated())
    }

    /// Takes the first launch out.
    pub fn settle(&mut self, verdict: Verdict, is_lasting: bool) {
        let Some((launch, key)) = self.waiting.pop_front() else {
            return;
        };
        self.answered += 1;
        verdict.count(&mut self.tally, 1);
        verdict.count_again(&mut self.tally, self.repeats.remove(&key).unwrap_or(0));
        if is_lasting {
            self.verdicts.insert(&launch, verdict);
        }
    }

    pub fn close(mut self) -> Tally {
        let left = self.waiting.len() as u64 + self.repeats.values().sum::<u64>();
        self.tally.count(
            "",
            Coverage::Nothing("the program ended first".into()),
            left,
        );
        self.tally
    }
}
