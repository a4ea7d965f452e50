//! Imports run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Which top-level modules each one names.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

/// The first segment of each path that follows `root` in `code`, as in `root{a::b, c}`.
fn named_after(root: &str, code: &str) -> Vec<String> {
    let first_word = |text: &str| {
        let mut words = text
            .trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_');
        words.next().unwrap().to_owned()
    };
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        let Some(list) = rest.strip_prefix('{') else {
            names.push(first_word(rest));
            continue;
        };
        names.push(first_word(list));
        let mut depth = 0;
        for (index, character) in list.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => names.push(first_word(&list[index + 1..])),
                _ => {}
            }
        }
    }
    names
}

fn imports(sources: &Path) -> Imports {
    let mut imports = Imports::new();
    for file in files_under(sources)
        .iter()
        .filter(|it| it.extension().is_some_and(|it| it == "rs"))
    {
        let path = file.strip_prefix(sources).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap().to_owned();
        let text = fs::read_to_string(file).unwrap();
        // A unit test may use what it likes.
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");
        let depth = path.iter().count() - usize::from(path.ends_with("mod"));
        let mut named = named_after("crate::", &code);
        named.extend(named_after(&format!(" {}", "super::".repeat(depth)), &code));
        named.retain(|name| *name != module && !path.ends_with("tests"));
        imports.entry(module).or_default().extend(named);
    }
    imports.retain(|module, _| !["lib", "main"].contains(&&**module));
    let modules: BTreeSet<_> = imports.keys().cloned().collect();
    imports
        .values_mut()
        .for_each(|named| named.retain(|name| modules.contains(name)));
    imports
}

/// The modules that are in a circle, or that import one.
fn in_circles(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, named| !named.is_disjoint(&left));
        if imports.len() == left.len() {
            return imports;
        }
    }
}

#[test]
fn each_module_of_the_agent_uses_only_the_groups_above_it() {
    let sources = repository().join("src");
    let (root, mut imports) = (
        fs::read_to_string(sources.join("lib.rs")).unwrap(),
        imports(&sources),
    );
    assert!(imports["hooks"].contains("ledger") && imports["lifecycle"].contains("reporter"));
    let mut above = BTreeSet::new();
    for group in root.split("\n\n") {
        let modules = group
            .lines()
            .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
        for module in modules.clone() {
            let named = imports.remove(module).unwrap();
            let upwards: Vec<_> = named.difference(&above).collect();
            assert!(upwards.is_empty(), "{module} imports {upwards:?}");
        }
        above.extend(modules.map(str::to_owned));
    }
    assert_eq!(imports, Imports::new());
}

#[test]
fn no_modules_of_the_products_crates_form_a_circle() {
    for name in [
        "bundle", "check", "cli", "emulate", "host", "launcher", "report", "snapshot",
    ] {
        let imports = imports(&repository().join("crates").join(name).join("src"));
        assert_eq!(in_circles(imports), Imports::new(), "in {name}");
    }
}

#[test]
fn the_check_sees_every_form_of_import_and_a_circle() {
    let code = "use crate::a::X; use crate::{b::{c, d}, e}; crate::f::g();";
    assert_eq!(named_after("crate::", code), ["a", "b", "e", "f"]);
    let edges = [("a", "b"), ("b", "a"), ("c", "d")];
    let imports = edges.map(|(from, to)| (from.to_owned(), BTreeSet::from([to.to_owned()])));
    assert!(in_circles(imports.into()).keys().eq(["a", "b"]));
}
