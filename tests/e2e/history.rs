//! What the ledger knows of the time before a fault, read back from a core file.

use rocr_debug_report::Context;
use rocr_debug_snapshot::packet::DispatchPacket;
use rocr_debug_snapshot::{Allocation, AllocationKind};

use crate::harness::{
    Outcome, Program, Run, Target, compile_module, on_each, on_every_runtime, since_rocm_6,
};
use crate::ledger::{CORE, core_of, line_of, number, range};

const MIB: u64 = 1 << 20;

fn every_runtime() -> Vec<Target> {
    on_every_runtime("gfx90a")
}

fn from_rocm_6() -> Vec<Target> {
    since_rocm_6(every_runtime())
}

fn case(name: &str, target: &Target) -> Run {
    Run::new("ledger/history", target).args([name])
}

fn examine(run: Run, check: impl FnOnce(&Outcome, &Context)) {
    let outcome = run.agent([CORE]).finish();
    outcome.assert_aborted();
    check(&outcome, &core_of(&outcome).context());
}

fn freed_at(context: &Context, range: &Allocation) -> Option<u64> {
    range.freed.as_ref().map(|freed| line_of(context, freed))
}

#[test]
fn the_latest_failed_allocations_are_kept_each_once() {
    on_each(every_runtime(), |target| {
        examine(case("failures", target), |outcome, context| {
            let total: u64 = outcome.printed("total").parse().unwrap();
            let failures = context.snapshot().failed_allocations.iter();
            let found: Vec<_> = failures
                .map(|it| (it.size, line_of(context, &it.asked)))
                .collect();
            // HIP 5 has no table, and keeps these from the runtime.
            let too_large = (6..=20).filter(|_| !target.runtime.is_old());
            let expected: Vec<_> = too_large
                .map(|more| (total + more, outcome.line("more than there is")))
                .chain([(total / 2, outcome.line("more than is left"))])
                .collect();
            assert_eq!(found, expected);
        });
    });
}

#[test]
fn registered_memory_has_both_its_addresses() {
    on_each(every_runtime(), |target| {
        examine(case("registered", target), |outcome, context| {
            let host = number(outcome.printed("host"));
            assert_eq!(range(context, outcome, "device").host_address, Some(host));
            assert_eq!(range(context, outcome, "ordinary").host_address, None);
        });
    });
}

#[test]
fn managed_memory_is_freed_by_the_call_that_freed_it() {
    on_each(every_runtime(), |target| {
        examine(case("managed", target), |outcome, context| {
            let [kept, freed] = ["kept", "freed"].map(|name| range(context, outcome, name));
            assert_eq!((freed.kind, freed.size), (AllocationKind::Managed, 3 * MIB));
            assert_eq!(freed_at(context, freed), Some(outcome.line("free managed")));
            assert_eq!(freed_at(context, kept), None);
        });
    });
}

#[test]
fn an_unmapped_chunk_is_freed_by_the_unmapping() {
    on_each(from_rocm_6(), |target| {
        examine(case("chunks", target), |outcome, context| {
            for (name, freed) in [("kept", None), ("freed", Some(outcome.line("unmap")))] {
                let chunk = range(context, outcome, name);
                assert_eq!((chunk.kind, chunk.size), (AllocationKind::Mapped, 2 * MIB));
                assert_eq!(line_of(context, &chunk.allocated), outcome.line("map"));
                assert_eq!(freed_at(context, chunk), freed);
            }
        });
    });
}

#[test]
fn the_latest_unloaded_modules_keep_their_kernels_names() {
    on_each(every_runtime(), |target| {
        let directory = tempfile::tempdir().unwrap();
        let module = directory.path().join("module.co");
        let source = "kernel void store(global long *to, long value) { *to = value; }";
        compile_module(source, &module, target);
        examine(
            case("modules", target).args([&module]),
            |outcome, context| {
                let snapshot = context.snapshot();
                assert_eq!(snapshot.unloaded_code.len(), 32);
                let oldest = &snapshot.unloaded_code[0].unloaded;
                assert_eq!(line_of(context, oldest), outcome.line("unload unused"));
                let launches: Vec<_> = (snapshot.dispatches.iter())
                    .map(|it| (DispatchPacket::parse(&it.packet).unwrap(), &it.launched))
                    .filter(|(packet, _)| packet.grid_size[0] == 7)
                    .collect();
                assert_eq!(launches.len(), 2);
                for ((packet, launched), mark) in
                    launches.iter().zip(["unload file", "unload memory"])
                {
                    let kernel = packet.kernel_object;
                    let mut latest = snapshot.unloaded_code[30..].iter();
                    let code = latest
                        .find(|it| kernel.wrapping_sub(it.load_base) < it.load_size)
                        .unwrap();
                    assert_eq!(code.kernels, [(kernel, "store".to_owned())], "{mark}");
                    assert!(code.unloaded.time_ns > launched.time_ns);
                    // HIP's own thread unloads a module if it is the last to let go of a launch.
                    if code.unloaded.thread == launched.thread {
                        assert_eq!(line_of(context, &code.unloaded), outcome.line(mark));
                    }
                }
            },
        );
    });
}

/// The line, destination, source and size of each.
fn transfers(context: &Context) -> Vec<(u64, u64, Option<u64>, u64)> {
    let transfers = context.snapshot().transfers.iter();
    transfers
        .map(|it| {
            (
                line_of(context, &it.asked),
                it.destination,
                it.source,
                it.size,
            )
        })
        .collect()
}

#[test]
fn hips_copies_and_fills_are_noted_as_the_program_asked_for_them() {
    on_each(from_rocm_6(), |target| {
        examine(case("transfers", target), |outcome, context| {
            let [first, second, host] =
                ["first", "second", "host"].map(|name| number(outcome.printed(name)));
            let expected = [
                (outcome.line("small"), first, Some(host), 100),
                (outcome.line("large"), first + 8, Some(host), 5 * MIB),
                (outcome.line("within"), second, Some(first), 300),
                (outcome.line("bytes"), second + 1, None, 400),
                (outcome.line("words"), second, None, 2000),
                (outcome.line("rows"), first, Some(host), 2 * 256 + 16),
                (outcome.line("back"), host, Some(second), 600),
            ];
            assert_eq!(transfers(context), expected);
        });
    });
}

#[test]
fn so_are_the_latest_of_the_runtimes() {
    let program = Program::new("ledger/runtime_copies").plain_hsa();
    on_each(every_runtime(), |target| {
        examine(Run::new(&program, target), |outcome, context| {
            let [device, host] = ["device", "host"].map(|name| number(outcome.printed(name)));
            let expected = [
                (outcome.line("copy"), device, Some(host), 100),
                (outcome.line("fill"), device + 8, None, 200),
                (outcome.line("async"), host, Some(device), 300),
            ];
            assert_eq!(transfers(context)[1021..], expected);
        });
    });
}

#[test]
fn a_launch_has_its_own_arguments_or_none() {
    let in_host_memory = every_runtime().into_iter().map(|target| (target, "0"));
    let in_vram = from_rocm_6().into_iter().map(|target| (target, "1"));
    for (target, place) in in_host_memory.chain(in_vram) {
        let run = case("arguments", &target).env("HIP_FORCE_DEV_KERNARG", place);
        examine(run, |outcome, context| {
            let to = number(outcome.printed("to"));
            let mut known = Vec::new();
            for dispatch in &context.snapshot().dispatches {
                let packet = DispatchPacket::parse(&dispatch.packet).unwrap();
                let value = u64::from(packet.grid_size[0]);
                let expected = match value {
                    1..=6 => vec![to, value],
                    7 => [&[to][..], &[7; 80]].concat(),
                    8 => vec![0, 8],
                    _ => continue,
                };
                if !dispatch.arguments.is_empty() {
                    let expected: Vec<_> =
                        expected.iter().flat_map(|it| it.to_le_bytes()).collect();
                    assert_eq!(dispatch.arguments, expected, "{target}");
                    known.push(value);
                }
            }
            match place {
                "0" => assert_eq!(known, [1, 2, 3, 4, 5, 6, 7, 8], "{target}"),
                // HIP may have used the place of those that the program waited for again.
                _ => assert!(known.ends_with(&[4, 5, 6, 7, 8]), "{target}: {known:?}"),
            }
        });
    }
}

#[test]
fn a_program_that_polls_memory_and_reuses_the_place_of_its_arguments_keeps_them() {
    on_each(every_runtime(), |target| {
        let run = Run::new(Program::new("ledger/polling").plain_hsa(), target);
        examine(run, |_, context| {
            let launches = context.snapshot().dispatches.iter().map(|it| {
                let threads = DispatchPacket::parse(&it.packet).unwrap().grid_size[0];
                (threads, it.arguments.get(8).copied())
            });
            let values = [1, 2, 3, 4].map(Some);
            assert_eq!(Vec::from_iter(launches), Vec::from_iter((1..).zip(values)));
        });
    });
}

#[test]
fn a_pool_block_is_freed_by_the_programs_call_and_not_by_the_trim() {
    on_each(from_rocm_6(), |target| {
        examine(case("pool", target), |outcome, context| {
            let mut blocks: Vec<_> = context.snapshot().allocations.iter().collect();
            blocks.retain(|it| it.kind == AllocationKind::Pooled);
            blocks.sort_by_key(|it| it.allocated.time_ns);
            assert!(
                blocks
                    .iter()
                    .all(|it| (it.gpu, it.accessible_by) == (Some(0), 1))
            );
            let found: Vec<_> = (blocks.iter())
                .map(|it| {
                    (
                        it.address,
                        it.size,
                        line_of(context, &it.allocated),
                        freed_at(context, it),
                    )
                })
                .collect();
            let expected = [
                ("first", 4 * MIB, "first use", Some("end of first use")),
                ("kept", 4 * MIB - 8, "kept", None),
                ("trimmed", 16 * MIB, "trimmed", Some("release trimmed")),
                ("freed", 1000, "freed", Some("release freed")),
            ]
            .map(|(name, size, allocated, freed)| {
                let freed = freed.map(|mark| outcome.line(mark));
                (
                    number(outcome.printed(name)),
                    size,
                    outcome.line(allocated),
                    freed,
                )
            });
            assert_eq!(found, expected);
        });
    });
}
