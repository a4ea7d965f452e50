//! The process's memory map.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Where it is read.
pub const PATH: &str = "/proc/self/maps";

/// One line of it.
#[derive(Debug, PartialEq, Eq)]
pub struct Mapping {
    /// The addresses.
    pub range: Range<u64>,
    /// Whether the host may read them.
    pub is_readable: bool,
    /// Whether it may write them.
    pub is_writable: bool,
    /// The file, or a name such as `[heap]`; empty if it is anonymous.
    pub name: PathBuf,
}

/// The mappings by address, read as they are asked for.
pub fn read() -> io::Result<impl Iterator<Item = Mapping>> {
    let lines = BufReader::new(File::open(PATH)?).split(b'\n');
    Ok(lines.map_while(Result::ok).filter_map(|line| parse(&line)))
}

/// The file that is mapped at `address`. Unlike the name that it was opened by, this holds after
/// a `chdir`, and ends in ` (deleted)` if the file has been replaced.
pub fn file_at(address: u64) -> Option<PathBuf> {
    let mapping = read().ok()?.find(|it| it.range.contains(&address))?;
    Some(mapping.name).filter(|name| name.is_absolute())
}

/// `start-end permissions offset device inode   name`, as in proc_pid_maps(5).
fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let address = |text| u64::from_str_radix(text, 16).ok();
    let permissions = fields.next()?;
    Some(Mapping {
        range: address(start)?..address(end)?,
        is_readable: permissions.contains(&b'r'),
        is_writable: permissions.contains(&b'w'),
        name: OsStr::from_bytes(fields.nth(3).unwrap_or_default().trim_ascii_start()).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_arrives_whole_and_any_cut_line_is_harmless() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let range = random.u64(..)..random.u64(..);
            let letters = (0..random.usize(..20)).map(|_| random.choice(*b"a/ -\xff\xc3"));
            let name: Vec<u8> = [b'/'].into_iter().chain(letters.flatten()).collect();
            let head = format!(
                "{:08x}-{:08x} r-xp 00001000 fe:00 77    ",
                range.start, range.end
            );
            let line = [head.as_bytes(), &name].concat();
            let name = OsStr::from_bytes(&name).into();
            assert_eq!(
                parse(&line),
                Some(Mapping {
                    range,
                    is_readable: true,
                    is_writable: false,
                    name
                })
            );
            parse(&line[..random.usize(..line.len())]);
        }
    }

    #[test]
    fn code_has_a_file_and_the_heap_has_none() {
        assert_eq!(
            file_at((parse as *const ()).addr() as u64),
            std::env::current_exe().ok()
        );
        assert_eq!(file_at((&raw const *Box::new(1)).addr() as u64), None);
    }
}
