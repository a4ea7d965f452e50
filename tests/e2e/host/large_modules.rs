//! A large code object from memory, of which the agent copies only a part.

use std::fs;
use std::path::Path;

use crate::harness::{Outcome, Program, Run, Target, compile_module, on_each, on_every_runtime};
use crate::ledger::{CORE, core_of};

const TABLE_MIB: f64 = 6.0;
/// The store is on line 3.
const SOURCE: &str = "constant char table[6 << 20] = {1};
kernel void fill(global int *to) {
  to[__builtin_amdgcn_workitem_id_x()] = table[__builtin_amdgcn_workitem_id_x()];
}";

fn on_each_runtime(check: impl Fn(&dyn Fn(&str) -> Run, &Path)) {
    on_each(on_every_runtime("gfx90a"), |target: &Target| {
        let directory = tempfile::tempdir().unwrap();
        let module = directory.path().join("module.co");
        compile_module(SOURCE, &module, target);
        let run = Run::new("host/module_in_memory", target).args([&module]);
        check(&|case| run.clone().args([case]), &module);
    });
}

fn assert_line(outcome: &Outcome) {
    assert_eq!(outcome.report()["culprit"]["frames"][0]["line"], 3);
}

#[test]
fn it_keeps_its_lines_and_every_byte() {
    on_each_runtime(|case, module| {
        let outcome = case("null").agent(["--save-code-objects=saved"]).finish();
        assert_line(&outcome);
        let saved = fs::read_dir(outcome.path("saved")).unwrap();
        let mut saved = saved.map(|it| fs::read(it.unwrap().path()).unwrap());
        assert!(saved.any(|it| it == fs::read(module).unwrap()));
    });
}

#[test]
fn it_costs_little_memory_however_the_heap_is_laid_out() {
    on_each_runtime(|case, _| {
        for tuning in ["tcache_count=7", "mxfast=0", "top_pad=16777216"] {
            let run = case("fits").env("GLIBC_TUNABLES", format!("glibc.malloc.{tuning}"));
            let mib = |run: Run| {
                let outcome = run.finish();
                outcome.assert_success();
                outcome.printed("mib").parse::<f64>().unwrap()
            };
            let usual = mib(run.clone());
            let added = usual - mib(run.clone().no_agent());
            let saved = mib(run.agent(["--load-all-code-objects"])) - usual;
            assert!(added.abs() < TABLE_MIB / 4.0, "{tuning}: {added} MiB added");
            assert!(saved > 0.9 * TABLE_MIB, "{tuning}: {saved} MiB saved");
        }
    });
}

#[test]
fn a_launch_is_checked_though_its_module_is_unloaded_first() {
    on_each_runtime(|case, _| {
        let outcome = case("short").agent(["--check"]).finish();
        outcome.assert_success();
        assert_line(&outcome);
    });
}

#[test]
fn threads_may_load_at_once() {
    on_each(on_every_runtime("gfx90a"), |target| {
        let directory = tempfile::tempdir().unwrap();
        let module = directory.path().join("module.co");
        // An executable can hold it many times only if it exports nothing.
        let source = "__attribute__((used, retain)) static constant char pad[132000] = {1};";
        compile_module(source, &module, target);
        assert!(module.metadata().unwrap().len() > 128 << 10);
        let run = Run::new(Program::new("host/parallel_loads").plain_hsa(), target);
        run.args([module]).finish().assert_healthy();
    });
}

#[test]
fn its_kernels_names_outlive_it() {
    on_each_runtime(|case, _| {
        let outcome = case("unload-then-fault").agent([CORE]).finish();
        let core = core_of(&outcome);
        let context = core.context();
        let unloaded = context.snapshot().unloaded_code.last().unwrap();
        assert_eq!(unloaded.kernels[0].1, "fill");
    });
}
