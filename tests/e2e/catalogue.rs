//! The catalogue's programs, with and without the agent.

use crate::harness::{Run, targets};

#[test]
fn a_healthy_program_computes_its_result() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new("vector_add", &target).no_agent().finish();
        outcome.assert_healthy();
        assert_eq!(outcome.printed("result"), "ok");
    }
}
