use rocr_debug_snapshot::{HostEvent, Snapshot};

use super::*;
use crate::diagnose::fixtures::{buffer, freed_at};

const A: u64 = 0x7f00_4000_0000;
const MIB: u64 = 1 << 20;

#[derive(Default)]
struct Scene {
    snapshot: Snapshot,
    first: Option<u64>,
    unwrapped: Vec<u64>,
    is_graph: bool,
}

fn scene(allocations: &[Allocation]) -> Scene {
    let mut scene = Scene::default();
    scene.snapshot.allocations = allocations.to_vec();
    scene
}

fn of_kind(kind: AllocationKind, allocation: Allocation) -> Allocation {
    Allocation { kind, ..allocation }
}

impl Scene {
    fn with_host(mut self, start: u64, size: u64) -> Self {
        self.snapshot.host_mappings.push(HostMapping {
            start,
            end: start + size,
            name: String::new(),
            is_read_only: false,
        });
        self
    }

    /// Each finding's name, with its buffer's distance from `A` and its size.
    fn judge(&self, address: u64, rule: impl for<'s> Fn(&Facts<'s>) -> Findings<'s>) -> String {
        let facts = Facts {
            buffers: &Buffers::new(&self.snapshot),
            failed: &self.snapshot.failed_allocations,
            variable_at: &|_| None,
            is_read_only: &|_| false,
            gpu: 0,
            address,
            may_write: true,
            first: self.first,
            unwrapped: &self.unwrapped,
            is_graph: self.is_graph,
            has_xnack: false,
            proved_at: None,
        };
        let name = |debug: String| debug.split('(').next().unwrap().to_owned();
        let describe = |finding: &Finding| {
            let range = finding.region().map(|it| &it.range);
            let range = range.map(|it| format!(" {}+{}", it.address - A, it.size));
            name(format!("{finding:?}")) + &range.unwrap_or_default()
        };
        match rule(&facts) {
            Ok(findings) => findings
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join(" or "),
            Err(doubt) => format!("?{}", name(format!("{doubt:?}"))),
        }
    }

    fn given(&self, pointer: u64, address: u64) -> String {
        self.judge(address, |facts| facts.given(pointer))
    }
}

#[test]
fn a_pointer_keeps_its_buffer_at_any_distance_and_whatever_lies_between() {
    let scene = scene(&[
        buffer(A, 100),
        buffer(A + 4096, 4096),
        freed_at(1, buffer(A + 4 * MIB, 4096)),
    ])
    .with_host(A + 8 * MIB, MIB);
    for address in [A + 8192, A + 4 * MIB, A + 8 * MIB, A + (1 << 50), A - 4, 8] {
        assert_eq!(scene.given(A, address), "Outside 0+100");
    }
}

#[test]
fn without_the_pointer_nearness_names_nothing() {
    let scene = scene(&[buffer(A, 4096), freed_at(1, buffer(A + 4096, 4096))]);
    let by = |address, arguments: Option<&'static [u64]>| {
        scene.judge(address, |facts| facts.by_address(arguments))
    };
    assert_eq!(by(A + 8192, Some(&[A])), "?NoPointer");
    assert_eq!(by(A + 4096, Some(&[A])), "?NoPointer");
    assert_eq!(by(A + 4096, None), "?NoPointer");
    assert_eq!(by(A + 4100, Some(&[A, A + 4096])), "Freed 4096+4096");
    assert_eq!(by(MIB, Some(&[0])), "?NoPointer");
    assert_eq!(by(16, None), "Null");
}

#[test]
fn a_shifted_pointer_in_a_neighbour_gives_both_unless_it_was_used_there() {
    let mut scene = scene(&[buffer(A, 4096), buffer(A + 4096, 8192)]);
    let both = "Outside 0+4096 or Outside 4096+8192";
    assert_eq!(scene.given(A + 4000, A + 12288), both);
    scene.first = Some(A + 4096);
    assert_eq!(scene.given(A, A + 12288), both);
    scene.first = Some(A + 4000);
    assert_eq!(scene.given(A + 4000, A + 12288), "Outside 0+4096");
}

#[test]
fn a_shifted_pointer_in_no_buffer_belongs_where_it_was_used() {
    let mut scene = scene(&[buffer(A, 4096)]);
    assert_eq!(scene.given(A - 8, A + 4096), "?Beside");
    assert_eq!(scene.given(A + 4096, A - 4), "Outside 0+4096");
    scene.first = Some(A);
    assert_eq!(scene.given(A - 8, A + 4096), "Outside 0+4096");
}

#[test]
fn a_reused_address_gives_both_unless_the_pointer_tells() {
    let reused = |old, new| scene(&[freed_at(1, buffer(A + old, 16384)), buffer(A + new, 4096)]);
    assert_eq!(
        reused(0, 0).given(A, A + 9000),
        "Outside 0+4096 or Freed 0+16384"
    );
    assert_eq!(reused(0, 0).given(A, A + 20000), "Outside 0+4096");
    assert_eq!(reused(0, 256).given(A + 256, A + 9000), "Outside 256+4096");
    let graph = Scene {
        is_graph: true,
        ..reused(256, 0)
    };
    assert_eq!(graph.given(A + 256, A + 9000), "Freed 256+16384");
}

#[test]
fn freed_memory_that_the_host_has_reused_is_told_by_the_pointer() {
    let scene = scene(&[freed_at(1, buffer(A, MIB))]).with_host(A, MIB);
    assert_eq!(scene.given(A, A + 64), "Freed 0+1048576");
    assert_eq!(scene.given(A + 4096 + 16, A + 8192), "Host");
    assert_eq!(scene.given(A + 256, A + 256), "Freed 0+1048576 or Host");
}

#[test]
fn a_wrap_needs_an_overflow_that_would_have_stayed_inside() {
    let mut scene = scene(&[buffer(A, 1 << 33)]);
    assert_eq!(scene.given(A, A - 28 * MIB), "Outside 0+8589934592");
    scene.unwrapped = vec![A + (1 << 34)];
    assert_eq!(scene.given(A, A - 28 * MIB), "Outside 0+8589934592");
    scene.unwrapped.push(A + (1 << 32) - 28 * MIB);
    assert_eq!(scene.given(A, A - 28 * MIB), "Wrapped 0+8589934592");
}

#[test]
fn chunks_of_one_reservation_are_one_buffer_and_an_unmapped_one_is_freed() {
    let chunk = |index: u64| of_kind(AllocationKind::Mapped, buffer(A + index * 4096, 4096));
    let reserved = of_kind(AllocationKind::Reserved, buffer(A, MIB));
    let scene = scene(&[reserved, chunk(0), chunk(1), freed_at(1, chunk(2))]);
    assert_eq!(scene.given(A, A + 8192), "Freed 8192+4096");
    assert_eq!(scene.given(A + 4096, A + 12288), "Outside 0+8192");
    assert_eq!(scene.given(A + 65536, A + 65536), "Reserved 0+1048576");
}

#[test]
fn a_small_pointer_is_null_or_cut_short_and_otherwise_wild() {
    let mut scene = scene(&[buffer(A, 4096)]);
    assert_eq!(scene.given(0, 1 << 34), "Null");
    assert_eq!(
        scene.given(A & 0xffff_ffff, A & 0xffff_ffff),
        "Truncated 0+4096"
    );
    assert_eq!(scene.given(4 * MIB, 4 * MIB), "Null or Wild");
    assert_eq!(scene.given(0xdead_beef, 0xdead_beef), "Wild");
    scene.snapshot.failed_allocations.push(FailedAllocation {
        size: 1 << 40,
        asked: HostEvent::default(),
    });
    assert_eq!(scene.given(4 * MIB, 4 * MIB), "Null");
}

#[test]
fn among_many_buffers_no_pointer_is_called_cut_short() {
    let segments: Vec<_> = (0..600)
        .map(|index| buffer(A + index * 2 * MIB, 2 * MIB))
        .collect();
    let pointer = (A + 10 * MIB) & 0xffff_ffff;
    assert_eq!(
        scene(&segments[..9]).given(pointer, pointer),
        "Truncated 10485760+2097152"
    );
    assert_eq!(scene(&segments).given(pointer, pointer), "Null or Wild");
}

#[test]
fn inside_a_buffer_its_rights_decide() {
    let with = |change: fn(&mut Allocation)| {
        let mut allocation = buffer(A, 64);
        change(&mut allocation);
        scene(&[allocation]).with_host(A - MIB, 4096)
    };
    assert_eq!(with(|_| {}).given(A, A), "?Reachable");
    assert_eq!(with(|it| it.read_only_for = 1).given(A, A), "ReadOnly 0+64");
    let foreign = with(|it| (it.gpu, it.accessible_by) = (Some(1), 2));
    assert_eq!(foreign.given(A, A), "OtherGpu 0+64");
    let registered = with(|it| it.host_address = Some(A - MIB));
    assert_eq!(registered.given(A - MIB, A - MIB), "Registered 0+64");
    assert_eq!(registered.given(A - MIB + 64, A - MIB + 64), "Host");
}
