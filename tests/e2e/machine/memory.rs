//! Memory that the host sees otherwise than the GPU does.

use serde_json::Value;

use super::{on, simulated_on};
use crate::diagnosis::Diagnosed;
use crate::harness::{Run, Target, on_each};
use crate::report::missing;

fn case(name: &str, target: &Target) -> Run {
    Run::new("machine/memories", target).args([name])
}

#[test]
fn what_the_host_cannot_read_is_not_taken_for_zeros() {
    on_each(on(&["gfx942", "gfx1201"]), |target| {
        let it = Diagnosed::new(case("wild_pointer", target), target);
        assert_eq!(it.cause()["kind"], "wild");
        let input = &it.cause()["inputs"][0];
        assert_eq!([&input["now"], &input["neighbours"]], [&Value::Null; 2]);
        assert!(
            it.missing("values in memory")["why"]
                .to_string()
                .contains("hipMemMap")
        );

        let mut running = case("spin", target).agent(["--hang-timeout=0.3"]).spawn();
        running.wait_for("End of disassembly");
        running.signal(libc::SIGKILL);
        let outcome = running.finish();
        let report = outcome.report();
        assert!(!outcome.stderr.contains("holds 0"));
        assert_ne!(report["hang"]["state"], "slow");
        missing(&report, "values in memory");
    });
}

#[test]
fn managed_memory_is_known_whichever_gpus_hip_shows() {
    on_each(simulated_on(&["gfx942"]), |target| {
        for visible in ["0", "1", "0,1"] {
            let run = case("freed_managed", target).another_gpu("gfx942");
            let it = Diagnosed::new(run.env("HIP_VISIBLE_DEVICES", visible), target);
            it.assert_lacks_only(&[]);
            let buffer = &it.cause()["allocation"];
            assert_eq!(
                (&buffer["kind"], buffer["size"].as_u64()),
                (&"managed".into(), Some(4 << 20))
            );
        }
    });
}
