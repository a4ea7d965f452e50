//! The process's own mappings, which tell ordinary host memory from a wild address.

use std::fs;

use rocr_debug_report::snapshot::{HostMapping, Missing};

/// The mappings that the host can read, by address.
pub fn readable() -> Result<Vec<HostMapping>, Missing> {
    let maps = fs::read("/proc/self/maps")
        .map_err(|error| Missing::new("host mappings", format!("/proc/self/maps: {error}")))?;
    Ok(String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(parse)
        .collect())
}

/// `start-end permissions offset device inode   name`, as in proc_pid_maps(5).
fn parse(line: &str) -> Option<HostMapping> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    fields
        .next()
        .filter(|permissions| permissions.starts_with('r'))?;
    Some(HostMapping {
        start: u64::from_str_radix(start, 16).ok()?,
        end: u64::from_str_radix(end, 16).ok()?,
        name: fields.nth(3).unwrap_or_default().trim_start().to_owned(),
    })
}
