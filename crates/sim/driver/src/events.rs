//! Events, which is how the runtime sleeps until the device wants it (kfd_events.c).

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use zerocopy::{Immutable, IntoBytes};

use crate::abi::{CreateEvent, Errno, EventData, Result, WaitEvents};
use crate::host::{self, Span};
use crate::memory::Pages;

const SIGNAL: u32 = 0;
pub const HARDWARE_EXCEPTION: u32 = 3;
const DEBUG: u32 = 5;
pub const MEMORY: u32 = 8;

const SLOT_COUNT: u32 = 4096;
const FIRST_SLOTLESS_ID: u32 = 1 << 30;
const UNSIGNALLED: u64 = u64::MAX;

const WAIT_COMPLETE: u32 = 0;
const WAIT_TIMEOUT: u32 = 1;
const WAIT_FAILED: u32 = 2;

struct Event {
    kind: u32,
    auto_reset: bool,
    signalled: bool,
    /// Starts at 1 and rises with each set.
    age: u64,
    /// One entry for each wait that this event has yet to satisfy.
    waiters: Vec<Arc<Condvar>>,
    payload: [u64; 4],
}

impl Event {
    fn set(&mut self) {
        self.signalled = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        self.wake();
    }

    fn wake(&mut self) {
        self.waiters
            .drain(..)
            .for_each(|waiter| waiter.notify_one());
    }

    fn is_awaited_by(&self, waiter: &Arc<Condvar>) -> bool {
        self.waiters.iter().any(|other| Arc::ptr_eq(other, waiter))
    }
}

#[derive(Default)]
struct Table {
    events: BTreeMap<u32, Event>,
    /// The page of mailboxes, one for each signal event.
    page: Option<Arc<Pages>>,
}

impl Table {
    fn mailbox(&self, id: u32) -> Option<Span> {
        let page = self.page.as_ref()?.span();
        let offset = u64::from(id) * 8;
        (offset < page.size).then(|| page.part(offset, 8))
    }

    /// Empties an event's mailbox, and tells whether it had been written.
    fn acknowledge(&self, id: u32) -> bool {
        let old = self
            .mailbox(id)
            .and_then(|mailbox| mailbox.update(|_| UNSIGNALLED));
        old.is_some_and(|old| old != UNSIGNALLED)
    }

    fn get(&mut self, id: u32) -> Result<&mut Event> {
        self.events.get_mut(&id).ok_or(Errno(libc::EINVAL))
    }

    fn signal(&mut self, id: u32) -> Result<&mut Event> {
        let event = self.get(id)?;
        if event.kind == SIGNAL {
            Ok(event)
        } else {
            Err(Errno(libc::EINVAL))
        }
    }
}

/// The events of a process. They have a lock of their own, so that a busy device delays no wait.
#[derive(Default)]
pub struct Events(Mutex<Table>);

impl Events {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(|error| error.into_inner())
    }

    /// `page` comes with the first event of a process.
    pub fn create(&self, args: &mut CreateEvent, page: Option<Arc<Pages>>) -> Result {
        let mut table = self.lock();
        if page.is_some() {
            table.page = page;
        }
        let has_mailbox = matches!(args.event_type, SIGNAL | DEBUG);
        // Id 0 is the driver's own (kfd_event_init_process).
        let mut ids = if has_mailbox {
            1..SLOT_COUNT
        } else {
            FIRST_SLOTLESS_ID..u32::MAX
        };
        let id = ids
            .find(|id| !table.events.contains_key(id))
            .ok_or(Errno(libc::ENOMEM))?;
        table.acknowledge(id);
        let event = Event {
            kind: args.event_type,
            auto_reset: args.auto_reset != 0,
            signalled: false,
            age: 1,
            waiters: Vec::new(),
            payload: [0; 4],
        };
        table.events.insert(id, event);
        const EVENT_PAGE_MMAP_TYPE: u64 = 2 << 62;
        (args.page, args.slot) = if has_mailbox {
            (EVENT_PAGE_MMAP_TYPE, id)
        } else {
            (0, 0)
        };
        (args.event_id, args.trigger_data) = (id, id);
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result {
        self.lock()
            .events
            .remove(&id)
            .ok_or(Errno(libc::EINVAL))?
            .wake();
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result {
        self.lock().signal(id).map(Event::set)
    }

    pub fn reset(&self, id: u32) -> Result {
        self.lock().signal(id).map(|event| event.signalled = false)
    }

    /// Sets every event of an exception's kind.
    pub fn broadcast(&self, kind: u32, payload: &(impl IntoBytes + Immutable)) {
        for event in self
            .lock()
            .events
            .values_mut()
            .filter(|event| event.kind == kind)
        {
            event.payload.as_mut_bytes()[..size_of_val(payload)]
                .copy_from_slice(payload.as_bytes());
            event.set();
        }
    }

    /// An interrupt from the device. The id is a hint: if that mailbox is empty, all are searched
    /// (kfd_signal_event_interrupt).
    pub fn interrupt(&self, id: u32) {
        let mut table = self.lock();
        let written: Vec<u32> = if table.events.contains_key(&id) && table.acknowledge(id) {
            vec![id]
        } else {
            let ids = table.events.range(..SLOT_COUNT).map(|(&id, _)| id);
            ids.filter(|&id| table.acknowledge(id)).collect()
        };
        for id in written {
            let _ = table.get(id).map(Event::set);
        }
    }

    /// `has_ages` tells whether the driver is new enough to compare event ages.
    pub fn wait(&self, args: &mut WaitEvents, has_ages: bool) -> Result {
        args.result = WAIT_FAILED;
        let mut entries: Vec<EventData> = host::read_user_array(args.events, args.count)?;
        let deadline = Instant::now() + Duration::from_millis(args.timeout_ms.into());
        let waiter = Arc::new(Condvar::new());
        let known_age = |entry: &EventData, event: &Event| {
            Some(entry.payload[0]).filter(|&age| has_ages && event.kind == SIGNAL && age != 0)
        };

        let mut table = self.lock();
        entries
            .iter()
            .try_for_each(|entry| table.get(entry.event_id).map(drop))?;
        let mut pending = Vec::new();
        for entry in &entries {
            let event = table.get(entry.event_id)?;
            let has_aged = known_age(entry, event).is_some_and(|age| age != event.age);
            let is_pending = !event.signalled && !has_aged;
            if is_pending {
                event.waiters.push(waiter.clone());
            }
            pending.push(is_pending);
            event.signalled &= !event.auto_reset;
        }

        args.result = loop {
            let mut is_destroyed = false;
            for (entry, pending) in entries.iter().zip(&mut pending) {
                match table.events.get(&entry.event_id) {
                    Some(event) => *pending &= event.is_awaited_by(&waiter),
                    None => is_destroyed = true,
                }
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if is_destroyed {
                break WAIT_FAILED;
            } else if !pending.contains(&true) || args.wait_for_all == 0 && pending.contains(&false)
            {
                break WAIT_COMPLETE;
            } else if left.is_zero() {
                break WAIT_TIMEOUT;
            }
            table = waiter
                .wait_timeout(table, left)
                .unwrap_or_else(|error| error.into_inner())
                .0;
        };

        for (entry, pending) in entries.iter_mut().zip(pending) {
            let Ok(event) = table.get(entry.event_id) else {
                continue;
            };
            event.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
            if !pending && matches!(event.kind, MEMORY | HARDWARE_EXCEPTION) {
                entry.payload = event.payload;
            } else if !pending && known_age(entry, event).is_some() {
                entry.payload[0] = event.age;
            }
        }
        match args.result {
            WAIT_FAILED => Err(Errno(libc::EIO)),
            WAIT_COMPLETE => host::write_user(args.events, entries.as_slice()),
            _ => Ok(()),
        }
    }
}
