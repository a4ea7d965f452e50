//! Holds a run's accesses against the buffers, and finds the first thread for each bad one.

mod home;

use std::ops::Range;

use rocr_debug_emulate::instruction::Access;

use crate::algebra::{Algebra, Condition, Form, Id};
use crate::ids::Position;
use crate::launch::{Launch, World};
use crate::search::{Answer, Point, Searcher};
use crate::span::{Int, Span};
use crate::thread::{Base, Pointer, Run, Target, Touch};
use crate::unknown::{Doubt, Reason};

/// Evaluations of a node, for all the questions about one run.
const WORK: usize = 10_000_000;
/// How many of a pointer's accesses are asked which buffer they are in.
const MAX_SAMPLES: usize = 8;

/// How far before a buffer the pointer for an index that starts at 1 lies, at most.
const NEAR: u64 = 16;

/// An access, with the pointer that it goes through.
#[derive(Clone)]
pub struct Use {
    /// Its place among the run's.
    pub touch: usize,
    pub guard: Condition,
    pub address: Form,
    pub size: u32,
}

/// What some accesses go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Through {
    /// The block's shared memory.
    Shared,
    /// This pointer.
    Pointer(Pointer),
    /// A pointer that is not known.
    Unknown,
}

/// An access that the algebra says is bad.
pub struct Suspect {
    pub line: String,
    pub access: Access,
    pub through: Through,
    /// Where it belongs. Empty if the pointer has no buffer.
    pub home: Range<u64>,
    pub position: Position,
    pub is_first: bool,
    order: Int,
}

pub struct Judge<'a> {
    pub run: &'a mut Run,
    world: &'a dyn World,
    launch: &'a Launch,
    searcher: Searcher,
    /// One for each line, kind of access and pointer.
    pub suspects: Vec<Suspect>,
    /// Why some accesses are neither bad nor sound.
    pub doubt: Doubt,
    /// The sites on which more work could settle some of those.
    pub curable: Doubt,
}

fn has_doubt(algebra: &Algebra, id: Id) -> bool {
    algebra[id].uses.doubt != Doubt::NONE
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a mut Run, launch: &'a Launch, world: &'a dyn World) -> Self {
        Self {
            run,
            world,
            launch,
            searcher: Searcher::new(WORK),
            suspects: Vec::new(),
            doubt: Doubt::NONE,
            curable: Doubt::NONE,
        }
    }

    /// The accesses with known addresses, by what they go through.
    pub fn uses(&mut self) -> Vec<(Through, Vec<Use>)> {
        let mut groups: Vec<(Through, Vec<Use>)> = Vec::new();
        let Run {
            algebra,
            touches,
            bases,
            ..
        } = &mut *self.run;
        for (
            touch,
            &Touch {
                guard,
                size,
                target,
                ..
            },
        ) in touches.iter().enumerate()
        {
            let mut add = |through, guard, address| {
                let new = Use {
                    touch,
                    guard,
                    address,
                    size,
                };
                match groups
                    .iter_mut()
                    .rfind(|it| it.0 == through && through != Through::Unknown)
                {
                    Some(group) => group.1.push(new),
                    None => groups.push((through, vec![new])),
                }
            };
            match target {
                Target::Shared(offset) => add(Through::Shared, guard, offset),
                Target::Global(address, tag) => match bases.get(&tag) {
                    Some(Base::One(pointer)) => add(Through::Pointer(*pointer), guard, address),
                    Some(Base::Listed { value, index, all }) => {
                        algebra.assume(guard);
                        let offset = algebra.subtract(address, *value);
                        for (place, pointer) in (0..).zip(all.iter()) {
                            let is_it = algebra.equal(*index, Form::constant(place));
                            add(
                                Through::Pointer(*pointer),
                                algebra.and(guard, is_it),
                                offset.plus(pointer.value.into()),
                            );
                        }
                    }
                    Some(Base::Own) => {}
                    None => add(Through::Unknown, guard, address),
                },
                Target::Unknown(_) => {}
            }
        }
        groups
    }

    /// Whether a condition may hold, for some values of what is not known.
    fn may_hold(&mut self, goal: Condition) -> bool {
        let possible = self.run.algebra.quantified(goal, false, &has_doubt);
        !matches!(
            self.searcher.find(&mut self.run.algebra, possible),
            Answer::Never
        )
    }

    /// A point at which it holds whatever they are, and the goal that says so.
    pub fn surely(&mut self, goal: Condition) -> (Answer, Condition) {
        let sure = self.run.algebra.quantified(goal, true, &has_doubt);
        (self.searcher.find(&mut self.run.algebra, sure), sure)
    }

    /// Notes a doubt, unless no thread meets its condition.
    fn doubt_if(&mut self, goal: Condition, doubt: Doubt) {
        let guard = self.run.algebra.uses_of(goal).doubt;
        let curable = match doubt {
            Doubt::NONE => guard.curable(),
            _ if doubt.curable() == Doubt::NONE => Doubt::NONE,
            _ => doubt | guard.curable(),
        };
        let doubt = if doubt == Doubt::NONE { guard } else { doubt };
        if !(self.doubt.covers(doubt) && self.curable.covers(curable)) && self.may_hold(goal) {
            self.doubt |= doubt;
            self.curable |= curable;
        }
    }

    /// Whether an access is made, and reaches outside some bytes.
    pub fn leaves(&mut self, used: &Use, home: &Range<u64>) -> Condition {
        let algebra = &mut self.run.algebra;
        let Some(facts) = algebra.facts(used.guard) else {
            return Condition::FALSE;
        };
        algebra.assume(used.guard);
        let room = Span::new(0, Int::from(home.end - home.start) - Int::from(used.size));
        let offset = used.address.plus(-Int::from(home.start));
        let offset = algebra.signed(offset, 64);
        let span = Some(algebra.span(offset)).filter(|it| it.is_within(room));
        let span = span.unwrap_or_else(|| algebra.span_under(offset, &facts));
        let is_under = if span.low < 0 {
            algebra.at_least(Form::constant(-1), offset)
        } else {
            Condition::FALSE
        };
        let is_over = if span.high > room.high {
            algebra.at_least(offset, Form::constant(room.high + 1))
        } else {
            Condition::FALSE
        };
        let is_outside = algebra.or(is_under, is_over);
        algebra.assume(Condition::TRUE);
        algebra.and(used.guard, is_outside)
    }

    pub fn address_at(&self, used: &Use, point: &Point) -> Option<u64> {
        Some(point.value(&self.run.algebra, used.address)? as u64)
    }

    pub fn least(&mut self, goal: Condition, form: Form, point: Point) -> (Point, bool) {
        self.searcher
            .least(&mut self.run.algebra, goal, form, point)
    }

    /// The stretches of memory that were read on trust, and that the launch may write.
    pub fn overwritten(&mut self) -> Vec<Range<u64>> {
        let trusted = self.run.trusted.clone();
        if trusted.is_empty() {
            return Vec::new();
        }
        let mut written = Vec::new();
        for (_, buffer) in &trusted {
            let is_elsewhere = |pointer: u64| {
                !(buffer.start.saturating_sub(NEAR)..=buffer.end).contains(&pointer)
                    && self.world.place(pointer).live().is_some()
            };
            let may_lead_there = |doubt: Doubt| {
                let mut pointers = self
                    .run
                    .bases
                    .iter()
                    .filter(|it| doubt.covers(it.0.as_doubt()))
                    .peekable();
                pointers.peek().is_none()
                    || pointers.any(|it| !matches!(it.1, Base::One(it) if is_elsewhere(it.value)))
            };
            let stores = self
                .run
                .touches
                .iter()
                .filter(|it| it.access != Access::Read);
            let unknown = stores
                .filter(|it| matches!(it.target, Target::Unknown(doubt) if may_lead_there(doubt)));
            let guards: Vec<_> = unknown.map(|it| it.guard).collect();
            if !written.contains(buffer) && guards.into_iter().any(|guard| self.may_hold(guard)) {
                written.push(buffer.clone());
            }
        }
        for (through, uses) in self.uses() {
            for (read, buffer) in &trusted {
                let mut writes = uses
                    .iter()
                    .filter(|_| through != Through::Shared && !written.contains(buffer));
                let meets = writes.any(|used| {
                    let reach = u64::from(used.size);
                    let misses = self.leaves(
                        used,
                        &(read.start.saturating_sub(reach - 1)..read.end + reach - 1),
                    );
                    let meets = self.run.algebra.unless(used.guard, misses);
                    self.run.touches[used.touch].access != Access::Read && self.may_hold(meets)
                });
                written.extend(meets.then(|| buffer.clone()));
            }
        }
        written
    }

    pub fn judge(&mut self) {
        for (through, uses) in self.uses() {
            match through {
                Through::Shared => self.hold(through, &uses, 0..self.launch.shared_bytes.into()),
                _ => self.hold_at_home(through, &uses),
            }
        }
        for index in 0..self.run.touches.len() {
            if let Touch {
                guard,
                target: Target::Unknown(doubt),
                ..
            } = self.run.touches[index]
            {
                self.doubt_if(guard, doubt);
            }
        }
    }

    /// Notes that it is not known whether a goal holds.
    fn open(&mut self, goal: Condition, doubt: Doubt) {
        let is_plain = doubt == Doubt::NONE && self.run.algebra.uses_of(goal).doubt == Doubt::NONE;
        self.doubt_if(
            goal,
            if is_plain {
                Reason::Effort.into()
            } else {
                doubt
            },
        );
    }

    fn hold(&mut self, through: Through, uses: &[Use], home: Range<u64>) {
        for used in uses {
            let goal = self.leaves(used, &home);
            match self.surely(goal) {
                (Answer::At(point), sure) => self.suspect(through, used, &home, sure, point),
                (Answer::Open, _) => self.doubt |= Reason::Effort.into(),
                (Answer::Never, sure) if sure != goal => self.open(goal, Doubt::NONE),
                (Answer::Never, _) => {}
            }
        }
    }

    fn suspect(
        &mut self,
        through: Through,
        used: &Use,
        home: &Range<u64>,
        goal: Condition,
        point: Point,
    ) {
        let Touch { pc, access, .. } = self.run.touches[used.touch];
        let (line, order) = (self.world.line(pc), self.run.ids.order);
        let known = self
            .suspects
            .iter()
            .position(|it| (&it.line, it.access, it.through) == (&line, access, through));
        let (goal, point) = match known {
            None => (goal, point),
            Some(known) => {
                let is_sooner = self
                    .run
                    .algebra
                    .at_least(Form::constant(self.suspects[known].order - 1), order);
                let sooner = self.run.algebra.and(goal, is_sooner);
                match self.surely(sooner).0 {
                    Answer::At(point) => (sooner, point),
                    Answer::Open => return self.suspects[known].is_first = false,
                    Answer::Never => return,
                }
            }
        };
        let (point, is_first) = self.least(goal, order, point);
        let value = |form| point.value(&self.run.algebra, form).unwrap_or_default();
        let [block, thread] =
            [self.run.ids.block, self.run.ids.thread].map(|ids| ids.map(|it| value(it) as u32));
        let is_first = is_first && known.is_none_or(|it| self.suspects[it].is_first);
        let suspect = Suspect {
            line,
            access,
            through,
            home: home.clone(),
            position: Position { block, thread },
            is_first,
            order: value(order),
        };
        match known {
            Some(known) => self.suspects[known] = suspect,
            None => self.suspects.push(suspect),
        }
    }
}
