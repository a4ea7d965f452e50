//! `rocr-debug merge` on the reports of a large job.

#![allow(unsafe_code)]

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, mem};

use crate::harness::{Run, rocr_debug, targets};
use crate::table::heading;

pub fn measure() {
    let mut report = Run::new("demo", &targets(&["gfx908"])[0]).finish().report();
    heading("Merging", &["Reports", "Size", "Time", "Peak memory"]);
    for count in [1_000, 10_000] {
        let directory = tempfile::tempdir().unwrap();
        let mut size = 0;
        for rank in 0..count {
            report["process"]["rank"] = rank.into();
            report["process"]["host"] = format!("n{}", rank / 8).into();
            report["culprit"]["kernel"] = format!("kernel_{}()", rank % 5).into();
            let text = format!("{report:#}");
            size += text.len();
            fs::write(directory.path().join(format!("{rank}.json")), text).unwrap();
        }
        let mut runs = [(); 5].map(|()| merge(directory.path()));
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (seconds, mebibytes) = runs[2];
        println!(
            "| {count} | {} MiB | {seconds:.2} s | {mebibytes} MiB |",
            size >> 20
        );
    }
}

/// The seconds that one merge takes, and its peak resident size in MiB.
fn merge(directory: &Path) -> (f64, i64) {
    // A child's peak starts at its parent's, which the earlier parts have raised (proc(5)).
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let start = Instant::now();
    let mut command = Command::new(rocr_debug());
    command.arg("merge").arg(directory).stdout(Stdio::null());
    let pid = command.spawn().unwrap().id() as i32;
    let mut status = -1;
    // SAFETY: all-zero is a valid rusage, and both outputs outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::wait4(pid, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0);
    (start.elapsed().as_secs_f64(), usage.ru_maxrss >> 10)
}
