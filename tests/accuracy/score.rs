//! Holds one JSON report against the truth.

use serde_json::Value;

use crate::replay::{Fault, Spoil, Truth, address};
use crate::survey::Case;

pub const FACTS: [&str; 7] = [
    "access", "thread", "address", "buffer", "argument", "cause", "value",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    Right,
    /// One of several that the report offers.
    Among,
    Absent,
    False,
}

/// A mark for each of [`FACTS`], or none where there is no such fact and none was claimed.
pub type Marks = [Option<Mark>; FACTS.len()];

pub fn marks(report: &Value, case: &Case, truth: &Truth) -> Marks {
    let (culprit, cause) = (&report["culprit"], &report["cause"]);
    let [access, thread, address] = culprit_marks(culprit, truth);
    [
        Some(access),
        Some(thread),
        Some(address),
        buffer(cause, case, truth),
        Some(single(&cause["argument"], |it| it == case.base.argument)),
        Some(single(&cause["kind"], |it| {
            kinds(case).iter().any(|kind| it == kind)
        })),
        bad_value(cause, case, truth),
    ]
}

fn single(claim: &Value, is_true: impl Fn(&Value) -> bool) -> Mark {
    match claim {
        Value::Null => Mark::Absent,
        _ if is_true(claim) => Mark::Right,
        _ => Mark::False,
    }
}

fn list(claims: &Value) -> &[Value] {
    claims.as_array().map_or(&[], Vec::as_slice)
}

/// The mark of one claim, or failing that of its candidates.
fn one_or_several(claim: &Value, candidates: &Value, is_true: impl Fn(&Value) -> bool) -> Mark {
    match (claim, list(candidates)) {
        (Value::Null, all) if all.iter().any(&is_true) => Mark::Among,
        (Value::Null, [_, ..]) => Mark::False,
        _ => single(claim, is_true),
    }
}

/// Instruction, thread and address must all be those of one failed access.
fn culprit_marks(culprit: &Value, truth: &Truth) -> [Mark; 3] {
    let any =
        |fits: &dyn Fn(&Value) -> bool| truth.faults.iter().any(|Fault { line, .. }| fits(line));
    // A scalar access has no thread: any of its block's will do.
    let agrees = |line: &Value, fields: &[&str]| {
        let differs =
            |name| !culprit[name].is_null() && !line[name].is_null() && culprit[name] != line[name];
        !fields.iter().copied().any(differs)
    };
    let is_access = |claim: &Value| {
        let is_read = |it: &Value| it["access"] == "read";
        any(&|line| line["pc"] == claim["pc"] && is_read(line) == is_read(claim))
    };
    let named = if culprit["pc"].is_null() {
        &Value::Null
    } else {
        culprit
    };
    let access = one_or_several(named, &culprit["candidate_accesses"], is_access);

    let is_thread = |line: &Value| agrees(line, &["pc", "block", "thread"]);
    let is_whole = |line: &Value| !culprit["thread"].is_null() || line["thread"].is_null();
    let thread = if culprit["block"].is_null() && culprit["thread"].is_null() {
        Mark::Absent
    } else if !any(&is_thread) {
        Mark::False
    } else if !culprit["block"].is_null() && any(&|line| is_thread(line) && is_whole(line)) {
        Mark::Right
    } else {
        Mark::Absent
    };
    let address = single(&culprit["address"], |claim| {
        any(&|line| is_thread(line) && line["address"] == *claim)
    });
    [access, thread, address]
}

fn buffer(cause: &Value, case: &Case, truth: &Truth) -> Option<Mark> {
    let exists = !matches!(case.spoil, Spoil::Null | Spoil::Host);
    let start = truth.buffers[&case.base.pointer].start;
    let mark = one_or_several(&cause["allocation"], &cause["candidates"], |claim| {
        let is_freed = matches!(case.spoil, Spoil::Freed);
        exists && address(&claim["address"]) == Some(start) && claim["freed"] == is_freed
    });
    let is_offset = |offset: &Value| {
        let at = offset.as_i64().map(|it| start.wrapping_add_signed(it));
        truth.faults.iter().any(|it| Some(it.address) == at)
    };
    if mark == Mark::Right && single(&cause["offset"], is_offset) == Mark::False {
        return Some(Mark::False);
    }
    (exists || mark == Mark::False).then_some(mark)
}

/// The values of `cause.kind` that are true.
pub fn kinds(case: &Case) -> Vec<&'static str> {
    let kind = match case.spoil {
        Spoil::Null => "null_pointer",
        Spoil::Freed => "use_after_free",
        Spoil::Host => "host_memory",
        _ if case.base.shift < 0 => "underrun",
        _ => "overrun",
    };
    let wrap = case.base.has_wrapped.then_some("index_wrap");
    [kind].into_iter().chain(wrap).collect()
}

fn bad_value(cause: &Value, case: &Case, truth: &Truth) -> Option<Mark> {
    let inputs = list(&cause["inputs"]);
    let number = |input: &Value| input["value"].as_str()?.parse::<i128>().ok();
    let pointer = truth.buffers[&case.pointer].pointer;
    match case.spoil {
        Spoil::Index { at, width, value } => {
            // Without debug info, the bits may be read as unsigned.
            let readings = [value.into(), i128::from(value).rem_euclid(1 << (8 * width))];
            let is_entry = |input: &&Value| {
                number(input).is_some_and(|it| readings.contains(&it))
                    && address(&input["address"]).is_none_or(|it| it == pointer + at)
            };
            Some(match inputs.iter().filter(is_entry).count() {
                _ if inputs.is_empty() => Mark::Absent,
                0 => Mark::False,
                all if all == inputs.len() => Mark::Right,
                _ => Mark::Among,
            })
        }
        // A length, a stride or a sound index can each be said to lead past a short buffer's end.
        Spoil::Short { .. } => None,
        _ => {
            let is_innocent = |input| number(input) != Some(pointer.into());
            inputs.iter().any(is_innocent).then_some(Mark::False)
        }
    }
}

#[test]
fn each_falsified_field_is_marked_false_and_each_removed_one_absent() {
    use crate::replay::Buffer;
    use serde_json::{from_value, json};

    let case: Case = from_value(json!({
        "name": "", "program": "", "isa": "", "symbol": "", "pointer": 0,
        "spoil": {"index": {"at": 8, "width": 4, "value": 4096}},
        "base": {"pointer": 8, "argument": 1, "shift": 0x4000, "has_wrapped": false},
    }))
    .unwrap();
    let buffer = |start| Buffer {
        pointer: start,
        bytes: 4096,
        start,
    };
    let line = json!({"pc": "0x10", "access": "read", "block": [1, 0, 0], "thread": [2, 0, 0], "address": "0x6000"});
    let right = json!({"culprit": line, "cause": {
        "kind": "overrun", "argument": 1, "offset": 0x4000,
        "allocation": {"address": "0x2000", "freed": false},
        "inputs": [{"value": "4096", "address": "0x1008"}],
    }});
    let truth = Truth {
        buffers: [(0, buffer(0x1000)), (8, buffer(0x2000))].into(),
        faults: vec![Fault {
            address: 0x6000,
            line,
        }],
    };
    let mark = |report: &Value, fact| {
        marks(report, &case, &truth)[FACTS.iter().position(|it| *it == fact).unwrap()]
    };
    assert_eq!(marks(&right, &case, &truth), [Some(Mark::Right); 7]);
    assert_eq!(marks(&Value::Null, &case, &truth), [Some(Mark::Absent); 7]);
    for (fact, field, wrong) in [
        ("access", "/culprit/pc", json!("0x14")),
        ("access", "/culprit/access", json!("write")),
        ("thread", "/culprit/block", json!([0, 0, 0])),
        ("thread", "/culprit/thread", json!([3, 0, 0])),
        ("address", "/culprit/address", json!("0x6004")),
        ("buffer", "/cause/allocation/address", json!("0x1000")),
        ("buffer", "/cause/offset", json!(4)),
        ("argument", "/cause/argument", json!(0)),
        ("cause", "/cause/kind", json!("index_wrap")),
        ("value", "/cause/inputs/0/value", json!("4095")),
        ("value", "/cause/inputs/0/address", json!("0x100c")),
    ] {
        let mut report = right.clone();
        *report.pointer_mut(field).unwrap() = wrong;
        assert_eq!(mark(&report, fact), Some(Mark::False), "{field}");
    }
    let other = json!({"address": "0x1000", "freed": false});
    let offering = |candidates| json!({"cause": {"candidates": candidates}});
    let both = offering(json!([other, right["cause"]["allocation"]]));
    assert_eq!(mark(&both, "buffer"), Some(Mark::Among));
    assert_eq!(mark(&offering(json!([other])), "buffer"), Some(Mark::False));
}
