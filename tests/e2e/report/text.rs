//! The two text formats.

use super::{assert_no_control_characters, plain, show};
use crate::harness::{Outcome, Program, Run, full_matrix, rocr_debug, simulated, targets};

fn headers(text: &str) -> Vec<&str> {
    text.lines()
        .filter(|line| line.starts_with("wave_"))
        .collect()
}

#[test]
fn the_brief_report_of_a_crowded_gpu_fits_in_sixty_lines() {
    let blocks = if full_matrix() { 2432 } else { 128 };
    for target in simulated(&["gfx942"]) {
        let outcome = Run::new(plain("report/crowd"), &target)
            .sim(["--full-size"])
            .args([blocks.to_string()])
            .agent(["--output=text"])
            .finish();
        assert_eq!(outcome.report()["wave_count"], blocks * 4);
        let text = outcome.read("text");
        assert!(text.lines().count() <= 60, "{text}");
        assert!(
            headers(&text)[0].ends_with("(stopped, reason: MEMORY_VIOLATION)"),
            "{text}"
        );
        assert!(
            text.contains("\nDisassembly for function crowd(unsigned int*, unsigned int, int*):\n"),
            "{text}"
        );
        assert!(text.ends_with("End of disassembly.\n"), "{text}");
        assert!(!text.contains("registers:"), "{text}");
    }
}

#[test]
fn the_classic_format_gives_each_wave_in_amds_layout() {
    for target in targets(&["gfx908", "gfx1201"]) {
        let options = ["--format=classic", "--all", "--output=text", "--core=core"];
        let outcome = Run::new(plain("report/patterns"), &target)
            .agent(options)
            .finish();
        let text = outcome.read("text");
        let waves = if target.has_wave32() { 48 } else { 24 };
        assert_eq!(headers(&text).len(), waves);
        assert_eq!(
            headers(&text)
                .iter()
                .filter(|line| line.ends_with(") (running)"))
                .count(),
            waves - 1
        );
        assert_eq!(text.matches("\nEnd of disassembly.\n").count(), waves);

        let trapped = show(&outcome.path("core"), &["--format=classic"]).stdout;
        let [header] = headers(&trapped)[..] else {
            panic!("{trapped}")
        };
        assert!(
            header.contains(" <patterns(unsigned int*)>, kernargs=0x"),
            "{header}"
        );
        assert!(text.contains(&trapped));
        let (exec, thread) = if target.has_wave32() {
            ("0000f0f0", 32)
        } else {
            ("ffffffff0000f0f0", 64)
        };
        for expected in [
            "\nscalar registers:\n            s0: ",
            "           s50: 50070001           s51: ",
            &format!(
                "\n           v40: [0] 400700{thread:02x} [1] 400700{:02x} [2] ",
                thread + 1
            ),
            &format!("          exec: {exec}"),
            "\nLocal memory content:\n    0x0000: 1d070000 1d070001 ",
            "\n    0x0020: 1d070008 ",
            &format!("\n{:<8}  __builtin_trap();", outcome.line("fault")),
            ">:    s_trap 2\n",
        ] {
            assert!(
                trapped.contains(expected),
                "{target}: no {expected:?} in {trapped}"
            );
        }

        let brief = show(&outcome.path("core"), &["--registers"]).stdout;
        assert_eq!(brief.matches("\nscalar registers:\n").count(), 1, "{brief}");
        assert!(brief.contains("s50: 50070001"), "{brief}");
    }
}

#[test]
fn control_characters_in_names_paths_and_source_are_spelled_out() {
    let source = "#include \"catalogue.h\"
        __device__ __attribute__((noinline)) void check(int) asm(\"na\\033[2Jme\");
        __device__ __forceinline__ void inner(int value) {
          if (value) __builtin_trap(); /* \x1b]0;title\x07 \u{9b}31m na\u{ef}ve */\r
        }
        #line 40 \"pa\\033[5mth.hip\"
        __device__ void check(int value) { inner(value); }
        __global__ void run(int value) { check(value); }
        int main() { LAUNCH(run, 1, 1, 1); synchronize(); }";
    for target in targets(&["gfx908"]) {
        let program = Program::from_source("control", source)
            .plain_hsa()
            .flag("-Wno-everything");
        let outcome = Run::new(program, &target)
            .agent(["--core=core", "--output=text"])
            .finish();
        let brief = outcome.read("text");
        let classic = show(&outcome.path("core"), &["--format=classic"]).stdout;
        for text in [
            &brief,
            &classic,
            &show(&outcome.path("report.json"), &[]).stdout,
        ] {
            assert_no_control_characters(text);
            for spelled in [
                "na\\u{1b}[2Jme",
                "\\u{1b}]0;title\\u{7} \\u{9b}31m na\u{ef}ve",
            ] {
                assert!(text.contains(spelled), "no {spelled} in {text}");
            }
        }
        assert_no_control_characters(&outcome.read("report.json"));
        assert!(
            outcome.report()["wave_groups"][0]["frames"][0]["source"]
                .as_str()
                .unwrap()
                .contains("\u{9b}31m na\u{ef}ve")
        );
        assert!(brief.contains("pa\\u{1b}[5mth.hip:40"), "{brief}");
        assert_eq!(
            outcome.report()["wave_groups"][0]["frames"][1]["function"],
            "na\x1b[2Jme"
        );
    }
}

#[test]
fn only_a_terminal_gets_colour() {
    for target in targets(&["gfx908"]) {
        let outcome = Run::new(plain("trap"), &target).finish();
        assert!(outcome.stderr.contains("wave_") && !outcome.stderr.contains('\x1b'));
        let on_terminal = |no_colour: &str| {
            let variables = [
                format!("NO_COLOR={no_colour}"),
                format!("TOOL={}", rocr_debug().display()),
                format!("FILE={}", outcome.path("report.json").display()),
            ];
            let script = [
                "script",
                "--quiet",
                "--command",
                r#""$TOOL" show "$FILE""#,
                "/dev/null",
            ];
            Outcome::of("env", variables.into_iter().chain(script.map(String::from))).stdout
        };
        assert!(on_terminal("").contains("\x1b["));
        let refused = on_terminal("1");
        assert!(
            refused.contains("wave_") && !refused.contains('\x1b'),
            "{refused}"
        );
    }
}
