use std::os::unix::fs::symlink;

use super::*;

const REPORT: &str = "{\n  \"schema_version\": 1, \"kind\": \"trap\"}";

/// A process that begins after every file of the test has been written.
fn later(rank: Option<u32>) -> Writer {
    Writer {
        started: SystemTime::now() + Duration::from_secs(3600),
        rank,
    }
}

/// Writes "new" to `name` among `files`, and gives each file's name and text after that.
fn after(writer: Writer, contents: Contents, name: &str, files: &[(&str, &str)]) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let inode = |path: &Path| path.symlink_metadata().unwrap().ino();
    let mut inodes = Vec::new();
    for (name, text) in files {
        let path = directory.path().join(name);
        match text.strip_prefix("-> ") {
            Some(target) => symlink(target, &path).unwrap(),
            None => fs::write(&path, text).unwrap(),
        }
        inodes.push((inode(&path), path));
    }
    let opened = writer.open(&directory.path().join(name), contents).unwrap();
    opened
        .sink
        .write(b"new".into(), Duration::from_secs(60))
        .unwrap();
    assert!(inodes.iter().all(|(before, path)| inode(path) == *before));

    let describe = |entry: io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let text = fs::read_to_string(&path).unwrap().replace(REPORT, "report");
        format!("{}={text}", path.file_name().unwrap().display())
    };
    let mut found: Vec<_> = fs::read_dir(directory.path())
        .unwrap()
        .map(describe)
        .collect();
    found.sort();
    found
}

#[test]
fn text_is_added_to_what_a_file_holds() {
    assert_eq!(
        after(later(None), Contents::Text, "log", &[("log", "old ")]),
        ["log=old new"]
    );
}

#[test]
fn but_not_to_a_file_that_something_else_writes() {
    let this_run = Writer {
        started: SystemTime::UNIX_EPOCH,
        rank: None,
    };
    assert_eq!(
        after(this_run, Contents::Text, "log", &[("log", "old")]),
        ["log.2=new", "log=old"]
    );

    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("log");
    let _tee = File::create(&log).unwrap();
    assert_eq!(
        later(None).open(&log, Contents::Text).unwrap().path,
        log.with_extension("2")
    );
}

#[test]
fn only_the_agents_own_kinds_of_file_are_recognised() {
    let core = include_bytes!("../../tests/released/trap-gfx908.core");
    let json = include_bytes!("../../tests/released/trap-gfx908.json");
    assert!(Contents::Core.recognises(&core[..64]) && Contents::Json.recognises(&json[..64]));
    assert!(!Contents::CodeObject.recognises(&core[..64]));
    assert!(!Contents::Json.recognises(br#"{"schema_version": 1, "my": "settings"}"#));
}

#[test]
fn an_earlier_runs_report_is_kept_in_a_copy() {
    let files = [("r.json", REPORT), ("r.json.~1~", "older")];
    assert_eq!(
        after(later(None), Contents::Json, "r.json", &files),
        ["r.json.~1~=older", "r.json.~2~=report", "r.json=new"]
    );
}

#[test]
fn a_file_that_is_no_earlier_runs_report_stays_as_it_is() {
    let this_run = Writer {
        started: SystemTime::UNIX_EPOCH,
        rank: None,
    };
    for (writer, contents, old, expected) in [
        (
            later(None),
            Contents::Json,
            "{}",
            ["r.2.json=new", "r.json={}"],
        ),
        (
            later(None),
            Contents::Core,
            REPORT,
            ["r.2.json=new", "r.json=report"],
        ),
        (
            this_run,
            Contents::Json,
            REPORT,
            ["r.2.json=new", "r.json=report"],
        ),
        (
            later(Some(3)),
            Contents::Json,
            REPORT,
            ["r.json=report", "r.rank3.json=new"],
        ),
    ] {
        assert_eq!(
            after(writer, contents, "r.json", &[("r.json", old)]),
            expected
        );
    }
}

#[test]
fn a_link_is_written_through() {
    for contents in [Contents::Text, Contents::Json] {
        for files in [&[("link", "-> to")][..], &[("link", "-> to"), ("to", "")]] {
            assert_eq!(
                after(later(None), contents, "link", files),
                ["link=new", "to=new"]
            );
        }
    }
}

#[test]
fn a_path_is_good_if_its_directories_can_be_made() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("file"), "").unwrap();
    let check = |name| check_file(&directory.path().join(name)).map_err(|error| error.kind());
    assert_eq!(check("file"), Ok(()));
    assert_eq!(check("new/deeper/file"), Ok(()));
    assert_eq!(check("file/below"), Err(ErrorKind::NotADirectory));
    symlink("absent/file", directory.path().join("link")).unwrap();
    assert_eq!(check("link"), Err(ErrorKind::NotFound));
    assert_eq!(check("."), Err(ErrorKind::IsADirectory));
    assert_eq!(check("new/"), Err(ErrorKind::IsADirectory));
}
