//! Short names for functions and places.

use crate::elf::demangle;
use crate::model::Frame;

const OPENMP_REGION: &str = "__omp_offloading_";
const LAMBDA: &str = "lambda";

/// A function's name without its return type, template arguments and parameters:
/// `thrust::gather`, `main::lambda`, `smooth (omp target, line 9)`.
pub fn short_name(function: &str) -> String {
    if let Some((parent, line)) = openmp_region(function) {
        return format!("{} (omp target, line {line})", qualified(&demangle(parent)));
    }
    mangled_start(function).unwrap_or_else(|| qualified(function))
}

/// Whether a function is an OpenMP `target` region, or was outlined from one.
pub(crate) fn is_openmp_region(function: &str) -> bool {
    openmp_region(function).is_some()
}

/// The function that an OpenMP region stands in, and the line of its pragma.
pub(super) fn region_place(function: &str) -> Option<(String, u32)> {
    openmp_region(function).map(|(parent, line)| (qualified(&demangle(parent)), line))
}

/// Whether a type is a lambda's, and so is named after the function around it.
pub(crate) fn is_closure(name: &str) -> bool {
    let last_parts = name.rmatch_indices("::").map(|(at, _)| &name[at + 2..]);
    last_parts.filter_map(after_closure).any(str::is_empty)
}

/// A type with `<...>` for each list of template arguments.
pub(crate) fn without_template_arguments(mut rest: &str) -> String {
    let mut short = String::new();
    while let Some(start) = rest.find('<') {
        short += &rest[..start];
        short += "<...>";
        rest = after_group(&rest[start..]);
    }
    short + rest
}

/// `file.hip:6`; without a line, `function+0x34`; without that, the address.
pub fn position(frame: &Frame) -> String {
    if let (Some(file), Some(line)) = (&frame.file, frame.line) {
        return format!("{}:{line}", base_name(file));
    }
    let function = frame.function.as_deref().map(short_name);
    let module = || Some(base_name(frame.module.as_ref()?).to_owned());
    match (function.or_else(module), frame.offset) {
        (Some(name), Some(offset)) => format!("{name}+{offset:#x}"),
        (Some(name), None) => name,
        (None, _) => frame
            .address
            .map_or_else(|| "?".to_owned(), |address| address.to_string()),
    }
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The function and the line in `__omp_offloading_DEVICE_INODE_FUNCTION_lLINE[_SUFFIX]`.
fn openmp_region(function: &str) -> Option<(&str, u32)> {
    let rest = function
        .strip_prefix(OPENMP_REGION)?
        .splitn(3, '_')
        .nth(2)?;
    rest.rmatch_indices("_l").find_map(|(at, mark)| {
        let line = rest[at + mark.len()..].split(['_', '.', '(']).next()?;
        Some((&rest[..at], line.parse().ok()?))
    })
}

/// The leading names of a symbol that was too intricate for the demangler.
fn mangled_start(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_Z")?;
    rest = rest.trim_start_matches(['Z', 'N', 'K', 'L']);
    let mut names = Vec::new();
    loop {
        let name = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let length = rest[..rest.len() - name.len()].parse().ok();
        let Some((name, after)) = length.and_then(|length| name.split_at_checked(length)) else {
            return (!names.is_empty()).then(|| names.join("::"));
        };
        names.extend((!name.starts_with("_GLOBAL__N")).then_some(name));
        rest = after;
    }
}

fn qualified(function: &str) -> String {
    // Neither Python's `<module>` and `f.<locals>.g` nor a phrase has anything to lose.
    let is_python = function.starts_with('<') || function.contains(".<");
    if is_python || !function.contains(['(', '<', '[']) {
        return function.to_owned();
    }
    let (mut name, mut rest) = (String::new(), function);
    while let Some(next) = rest.chars().next() {
        let starts_a_name = name.is_empty() || name.ends_with("::");
        if starts_a_name && let Some(length) = operator_length(rest) {
            name += &rest[..length];
            rest = rest[length..].trim_start();
        } else if let Some(after) = rest.strip_prefix("(anonymous namespace)::") {
            rest = after;
        } else if starts_a_name && let Some(after) = after_closure(rest) {
            name += LAMBDA;
            rest = after;
        } else if matches!(next, '(' | '<' | '[') {
            rest = after_group(rest);
            if next == '(' {
                rest = after_qualifiers(rest);
            }
        } else if next == ' ' {
            rest = &rest[1..];
            // What came before was the return type, unless only `[clone .cold]` follows.
            if !rest.is_empty() && !rest.starts_with('[') {
                name.clear();
            }
        } else {
            name.push(next);
            rest = &rest[next.len_utf8()..];
        }
    }
    let name = name.replace("lambda::operator()", LAMBDA);
    if name.is_empty() {
        function.to_owned()
    } else {
        name
    }
}

/// The length of `operator<<`, `operator()` or `operator unsigned int` at the start of a text.
fn operator_length(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("operator")?;
    let symbol = if rest.starts_with("()") || rest.starts_with("[]") {
        2
    } else if rest.starts_with(' ') {
        rest.find(['(', '<']).unwrap_or(rest.len())
    } else {
        let angled = ["<=>", "<<=", "<<", "<=", "<"];
        match angled.iter().find(|it| rest.starts_with(**it)) {
            Some(symbol) => symbol.len(),
            None => {
                rest.len()
                    - rest
                        .trim_start_matches(|c| "+-*/%^&|~!=>,".contains(c))
                        .len()
            }
        }
    };
    (symbol != 0).then_some("operator".len() + symbol)
}

/// What follows the name of a closure's type: `{lambda(int)#1}`, or clang's `$_0`.
fn after_closure(text: &str) -> Option<&str> {
    if text.starts_with("{lambda") {
        return Some(after_group(text));
    }
    let number = text.strip_prefix("$_")?;
    Some(number.trim_start_matches(|c: char| c.is_ascii_digit()))
}

fn after_qualifiers(mut text: &str) -> &str {
    let ends_a_word = |rest: &&str| !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    while let Some(rest) = [" const", " volatile", " &&", " &"]
        .iter()
        .find_map(|word| text.strip_prefix(word).filter(ends_a_word))
    {
        text = rest;
    }
    text
}

/// What follows the bracket that closes the one which a text starts with.
fn after_group(text: &str) -> &str {
    let mut open = Vec::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        // Within other brackets, and after an operand, an angle may be a comparison.
        let in_angles = open.last().is_none_or(|&last| last == '<');
        let follows_operand =
            before.trim_end_matches('<').ends_with(')') && !before.ends_with("operator()");
        let is_operator = before
            .trim_end_matches(['<', '>', '-'])
            .ends_with("operator");
        let is_comparison = after.starts_with('=') || before.ends_with('-');
        match c {
            '(' | '[' | '{' => open.push(c),
            '<' if in_angles && !follows_operand && !is_operator => open.push(c),
            '>' if in_angles && !is_comparison && !is_operator => drop(open.pop()),
            ')' | ']' | '}' => drop(open.pop()),
            _ => {}
        }
        if open.is_empty() {
            return after;
        }
    }
    ""
}
