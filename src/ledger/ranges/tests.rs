use AllocationKind::{Device, Managed, Mapped, Pinned};

use super::*;

fn range(kind: AllocationKind, address: u64, size: u64) -> Allocation {
    Allocation {
        kind,
        address,
        size,
        ..Allocation::default()
    }
}

fn at(time_ns: u64) -> HostEvent {
    HostEvent {
        time_ns,
        thread: 7,
        ..HostEvent::default()
    }
}

/// The address and size of each live range.
fn live(ranges: &Ranges) -> Vec<(u64, u64)> {
    let live = ranges.all().filter(|range| range.freed.is_none());
    live.map(|range| (range.address, range.size)).collect()
}

#[test]
fn small_frees_and_pins_are_bounded_and_do_not_push_out_a_large_buffer() {
    let mut ranges = Ranges::default();
    let mut cycle = |name, range| {
        ranges.add(name, range);
        ranges.free(name, at(1));
    };
    cycle(Name::Buffer(8), range(Device, 8, 64 << 20));
    for _ in 0..3 * REMEMBERED {
        cycle(Name::Buffer(16), range(Device, 16, 100));
        cycle(Name::Other(Pinned, 24), range(Pinned, 32, 64 << 20));
    }
    let all: Vec<_> = ranges.all().collect();
    assert_eq!(all.len(), 2 * REMEMBERED + 1);
    assert!(all.iter().any(|range| range.address == 8));
}

#[test]
fn a_refused_free_leaves_the_buffer_live_and_an_unknown_one_changes_nothing() {
    let mut ranges = Ranges::default();
    for address in [8, 16] {
        ranges.add(Name::Buffer(address), range(Device, address, 1));
        ranges.free(Name::Buffer(address), at(address));
    }
    ranges.free(Name::Buffer(0), at(20));
    ranges.restore(Name::Buffer(8), (8, 7));
    assert_eq!((live(&ranges), ranges.all().count()), (vec![(8, 1)], 2));
}

#[test]
fn memory_pinned_twice_stays_pinned_until_it_is_unpinned_twice() {
    let (mut ranges, name) = (Ranges::default(), Name::Other(Pinned, 8));
    ranges.add(name, range(Pinned, 4096, 10));
    ranges.add(name, range(Pinned, 4096, 20));
    ranges.free(name, at(1));
    assert_eq!(live(&ranges), [(4096, 10)]);
    ranges.free(name, at(2));
    assert_eq!(live(&ranges), []);
}

#[test]
fn a_grant_changes_the_named_gpus_access_to_the_mappings_in_its_span() {
    let mut ranges = Ranges::default();
    for address in [100, 200, 300] {
        ranges.add(Name::Other(Mapped, address), range(Mapped, address, 100));
    }
    ranges.grant(
        Mapped,
        100..400,
        Grant {
            gpus: 3,
            readable: 3,
            writable: 3,
        },
    );
    ranges.grant(
        Mapped,
        200..400,
        Grant {
            gpus: 2,
            readable: 2,
            writable: 0,
        },
    );
    ranges.grant(
        Mapped,
        300..400,
        Grant {
            gpus: 3,
            readable: 0,
            writable: 0,
        },
    );
    let access = ranges.all().map(|it| (it.accessible_by, it.read_only_for));
    assert_eq!(access.collect::<Vec<_>>(), [(3, 0), (3, 2), (0, 0)]);
}

#[test]
fn managed_memory_replaces_what_it_overlaps() {
    let mut ranges = Ranges::default();
    for (address, size) in [(0, 100), (100, 100), (200, 100), (300, 100), (150, 150)] {
        ranges.replace_overlapped(range(Managed, address, size));
    }
    assert_eq!(live(&ranges), [(0, 100), (150, 150), (300, 100)]);
}

#[test]
fn a_pool_block_goes_with_its_buffer_and_comes_back_with_it() {
    let mut ranges = Ranges::default();
    ranges.add(Name::Buffer(100), range(Device, 100, 50));
    ranges.add_pool_block(range(Pooled, 100, 40));
    ranges.add_pool_block(range(Pooled, 900, 40));
    ranges.free(Name::Buffer(100), at(1));
    assert_eq!((live(&ranges), ranges.all().count()), (vec![], 2));
    ranges.restore(Name::Buffer(100), (1, 7));
    assert_eq!(live(&ranges), [(100, 50), (100, 40)]);
}

#[test]
fn a_release_that_is_noted_late_spares_the_next_block_at_that_address() {
    let mut ranges = Ranges::default();
    ranges.add(Name::Other(Mapped, 100), range(Mapped, 100, 100));
    for (size, allocated) in [(10, at(1)), (20, at(3))] {
        ranges.add_pool_block(Allocation {
            allocated,
            ..range(Pooled, 150, size)
        });
    }
    ranges.free(Name::Other(Pooled, 150), at(2));
    assert_eq!(live(&ranges), [(100, 100), (150, 20)]);
}

#[test]
fn a_journal_keeps_the_order_of_changes_to_one_address() {
    let mut journal = Journal::default();
    for size in 1..=100 {
        journal.free(Name::Buffer(8), at(size));
        journal.add(Name::Buffer(8), range(Device, 8, size));
    }
    assert!(journal.is_full());
    assert_eq!(live(journal.ranges()), [(8, 100)]);
    assert_eq!(journal.ranges().all().count(), 100);
}
