//! Replays a suspect's one thread, with numbers for its ids, to see it make the bad access.

use rocr_debug_emulate::instruction::Access;

pub use rocr_debug_snapshot::check::Wrong;

use crate::algebra::{Form, Id, Kind};
use crate::ids::Position;
use crate::judge::{Judge, Suspect, Through};
use crate::launch::Place;
use crate::search::Answer;
use crate::thread::{self, FirstLanes, Plan, Pointer, Run};

/// Linux maps nothing below `vm.mmap_min_addr`, and no offset from a null pointer reaches 2^40.
const NULL_POINTERS: u64 = 64 << 10;
const NULL_ADDRESSES: u64 = 1 << 40;
const PAGE: u64 = 4096;

/// A bad access that a thread will make.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The instruction's address.
    pub pc: u64,
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    /// What it does.
    pub access: Access,
    /// The thread.
    pub position: Position,
    /// Whether no thread before it makes a bad access at that line.
    pub is_first: bool,
    /// The first byte; in shared memory, its offset.
    pub address: u64,
    /// The pointer that the address is computed from.
    pub pointer: Option<Pointer>,
    /// What is wrong.
    pub wrong: Wrong,
}

/// `from_first_lane` are the instructions at which the thread takes another lane's value.
pub fn replay(plan: Plan, position: Position, from_first_lane: &FirstLanes) -> Run {
    let run = |position, given: &FirstLanes| {
        thread::run(Plan {
            replay: Some((position, given)),
            ..plan
        })
    };
    let mut given = from_first_lane.clone();
    if !given.is_empty() {
        let first = position.first_of_wave(plan.launch, plan.code.program.dialect.lanes);
        let values = run(first, &FirstLanes::default()).first_lanes;
        given
            .iter_mut()
            .for_each(|(pc, value)| *value = values.get(pc).copied().flatten());
    }
    run(position, &given)
}

/// The first bad access of the replayed thread at the suspect's line.
pub fn confirm(plan: Plan, replayed: &mut Run, suspect: &Suspect) -> Option<Finding> {
    let mut judge = Judge::new(replayed, plan.launch, plan.world);
    let groups = judge.uses().into_iter();
    let is_same = |through| match (suspect.through, through) {
        (Through::Pointer(a), Through::Pointer(b)) => a.value == b.value,
        (Through::Shared, other) | (other, Through::Shared) => other == Through::Shared,
        (sought, _) => sought == Through::Unknown,
    };
    let mut uses: Vec<_> = (groups.filter(|it| is_same(it.0)))
        .flat_map(|(through, uses)| uses.into_iter().map(move |it| (through, it)))
        .collect();
    uses.sort_by_key(|it| it.1.touch);
    uses.iter().find_map(|(through, used)| {
        let touch = judge.run.touches[used.touch].clone();
        let goal = (touch.access == suspect.access).then(|| judge.leaves(used, &suspect.home))?;
        let (Answer::At(mut point), mut goal) = judge.surely(goal) else {
            return None;
        };
        (plan.world.line(touch.pc) == suspect.line).then_some(())?;
        for id in judge.run.algebra.below(&[], &[goal], Id::FIRST) {
            if judge.run.algebra[id].kind == Kind::Variable {
                point = judge.least(goal, Form::of(id), point).0;
                let turn = point.value(&judge.run.algebra, Form::of(id))?;
                let is_then = judge.run.algebra.equal(Form::of(id), Form::constant(turn));
                goal = judge.run.algebra.and(goal, is_then);
            }
        }
        let address = judge.address_at(used, &point)?;
        let pointer = match through {
            Through::Pointer(pointer) => Some(*pointer),
            _ => None,
        };
        Some(Finding {
            pc: touch.pc,
            callers: touch.callers.iter().rev().copied().collect(),
            access: touch.access,
            position: suspect.position,
            is_first: suspect.is_first,
            address,
            pointer,
            wrong: wrong(plan, suspect, pointer, address)?,
        })
    })
}

fn wrong(plan: Plan, suspect: &Suspect, pointer: Option<Pointer>, address: u64) -> Option<Wrong> {
    match suspect.through {
        Through::Shared => return Some(Wrong::OutsideShared),
        Through::Pointer(_) if !suspect.home.is_empty() => {
            return Some(Wrong::Outside(suspect.home.clone()));
        }
        _ => {}
    }
    let is_null = match pointer {
        Some(pointer) => pointer.value < NULL_POINTERS,
        None => (address as i64).unsigned_abs() < NULL_ADDRESSES && suspect.home.is_empty(),
    };
    match plan.world.place(address) {
        // With its pointer unknown, an access may be meant for any buffer.
        Place::Buffer(_) | Place::Tensor(_) | Place::Unlisted => None,
        Place::Freed(_) => Some(Wrong::Freed),
        Place::Host if suspect.home.is_empty() => Some(Wrong::Host),
        _ if is_null => Some(Wrong::Null),
        _ if (suspect.home.start.saturating_sub(PAGE)..suspect.home.end + PAGE)
            .contains(&address)
            && !suspect.home.is_empty() =>
        {
            Some(Wrong::Outside(suspect.home.clone()))
        }
        _ => Some(Wrong::Wild),
    }
}
