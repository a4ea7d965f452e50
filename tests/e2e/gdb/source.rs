//! Lines and variables of the GPU's code, which gdb takes for the host's.

use super::{START, assert_finished, assert_has, debug, outputs};
use crate::harness::{Outcome, Program, simulated, targets, with_openmp};

const WARNING: &str = "gdb cannot stop in GPU code";
const TO_CHECKPOINT: &str = "break checkpoint\ncontinue";

fn program() -> Program {
    Program::new("gdb/variables")
}

#[track_caller]
fn assert_prints(outcome: &Outcome, command: &str, value: &str) {
    assert_has(outputs(outcome, command)[0], &format!(" = {value}\n"));
}

#[test]
fn a_breakpoint_on_a_line_of_gpu_code_says_where_it_went() {
    let cases = [
        ("kernel", true),
        ("helper", true),
        ("lambda", true),
        ("host", false),
        ("header", false),
        ("comment", false),
    ];
    let place = |mark| format!("break variables.hip:{}", program().line(mark));
    let explicit = place("kernel").replace("variables.hip:", "-source variables.hip -line ");
    let commands = cases.map(|(mark, _)| place(mark)).join("\n");
    for target in targets(&["gfx942"]) {
        let outcome = debug(program(), &target, &[], &[&commands, &explicit]).finish();
        assert_has(outputs(&outcome, &explicit)[0], WARNING);
        for (mark, is_gpu_code) in cases {
            let output = outputs(&outcome, &place(mark))[0];
            let reason = format!("line {} has no host code. {WARNING}", program().line(mark));
            assert_eq!(output.contains(&reason), is_gpu_code, "{output}");
            assert_eq!(output.contains(WARNING), is_gpu_code, "{output}");
        }
    }
}

#[test]
fn so_does_one_in_an_openmp_region() {
    let program = Program::new("reading/openmp").openmp();
    let command = format!("break openmp.hip:{}", program.line("stride"));
    for target in with_openmp(targets(&["gfx942"])) {
        let outcome = debug(program.clone(), &target, &[], &[&command]).finish();
        assert_has(outputs(&outcome, &command)[0], WARNING);
    }
}

#[test]
fn rocm_print_shows_what_the_kernel_left() {
    let values = [
        ("print counter", "0"),
        ("rocm print counter", "42"),
        ("rocm print limit", "12"),
        ("rocm print shared_total", "9"),
        ("rocm print/x stats::größe", "0xff"),
        ("rocm print table[40000 - 1]", "2.5"),
        ("rocm print table[39998]@2", "{0, 2.5}"),
        ("rocm print settings.scale", "{0.5, 1.5}"),
        ("print $[1]", "1.5"),
        ("rocm print current->steps", "12"),
        (
            "rocm print *current",
            "{steps = 12, scale = {0.5, 1.5}, verbose = 1}",
        ),
        ("rocm print heap[3]", "7.25"),
    ];
    let refused = [
        ("rocm print", "Name a variable"),
        (
            "rocm print count",
            "No loaded GPU code has a variable count.",
        ),
        ("rocm print table", "That is 320000 bytes"),
        ("rocm print counter + 1", "does not understand ' + 1'"),
        ("rocm print counter[1]", "type int has no elements"),
        ("rocm print settings.step", "no member named step"),
        ("rocm print table[counter]", "counter is on the GPU too"),
        ("rocm print heap[1L << 44]", "cannot be read"),
    ];
    let mut commands = vec![START, TO_CHECKPOINT];
    commands.extend(values.iter().chain(&refused).map(|it| it.0));
    commands.push("continue");
    for target in targets(&["gfx942"]) {
        let run = debug(program(), &target, &[], &commands);
        let outcome = run.env("LC_ALL", "C.UTF-8").finish();
        assert_finished(&outcome);
        for (command, value) in values {
            assert_prints(&outcome, command, value);
        }
        for (_, message) in refused {
            outcome.assert_stderr_has(message);
        }
    }
}

#[test]
fn each_gpu_has_its_own_copy_and_without_debug_info_it_is_words() {
    let commands = [START, TO_CHECKPOINT, "rocm print settings[0]"];
    for target in simulated(&["gfx942"]) {
        let run = debug(program().flag("-g0"), &target, &[], &commands);
        let outcome = run.another_gpu("gfx942").finish();
        let output = outputs(&outcome, commands[2])[0];
        for part in ["taking unsigned int", " = 12  (GPU 0, ", " = 13  (GPU 1, "] {
            assert_has(output, part);
        }
    }
}
