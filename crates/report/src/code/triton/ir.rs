//! Reads a kernel's parameters from the text of Triton's IR:
//! `tt.func public @scale(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32} loc("x"(#loc)), ...)`.

use crate::answers::TritonParameter;

/// None unless the whole list can be read.
pub fn parameters(text: &str, kernel: &str) -> Option<Vec<TritonParameter>> {
    let list = text.lines().find_map(|line| {
        let rest = line.trim_start().strip_prefix("tt.func public @")?;
        let (symbol, list) = rest.split_once('(')?;
        (unquoted(symbol).as_deref().unwrap_or(symbol) == kernel).then_some(list)
    })?;
    split(list)?.into_iter().map(parameter).collect()
}

/// The items of a list, up to its closing parenthesis.
fn split(list: &str) -> Option<Vec<&str>> {
    let (mut items, mut start) = (Vec::new(), 0);
    let (mut depth, mut is_quoted) = (0_u32, false);
    for (at, character) in list.char_indices() {
        match character {
            // A quote within a string is written `\22`.
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            ',' | ')' if depth == 0 => {
                items.extend(Some(list[start..at].trim()).filter(|it| !it.is_empty()));
                start = at + 1;
                if character == ')' {
                    return Some(items);
                }
            }
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

fn parameter(item: &str) -> Option<TritonParameter> {
    let (_, declaration) = item.strip_prefix('%')?.split_once(": ")?;
    let (declaration, location) = declaration.split_once(" loc(").unwrap_or((declaration, ""));
    // A location with no name, as before Triton 3.5, is `"file.py":3:0`.
    let name = (location.split_once("(#")).and_then(|(name, _)| unquoted(name));
    Some(TritonParameter {
        name: name.map(|name| subscripted(&name)),
        ir_type: declaration.split(" {").next().map(str::to_owned),
    })
}

/// A string whose bytes outside ASCII are written `\C3`.
fn unquoted(quoted: &str) -> Option<String> {
    let mut pieces = quoted.strip_prefix('"')?.strip_suffix('"')?.split('\\');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.as_bytes());
    }
    String::from_utf8(bytes).ok()
}

/// `strides.1` as Python has it: `strides[1]`.
fn subscripted(name: &str) -> String {
    let piece = |(place, piece): (usize, &str)| match piece.parse::<u32>() {
        _ if place == 0 => piece.to_owned(),
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{piece}"),
    };
    name.split('.').enumerate().map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = concat!(
        "#loc = loc(\"/a (b), c/k.py\":6:1)\r\n",
        "  tt.func private @helper(%x: i64 loc(\"x\"(#loc))) {\r\n",
        "  tt.func public @k(%p: !tt.ptr<f32> {a = 16 : i32, b = 32 : i32} loc(\"p\"(#loc)), ",
        "%t.1.0: i64 loc(\"t.1.0\"(#loc)), %grC3B6: f32 loc(\"gr\\C3\\B6\"(#loc)), ",
        "%arg3: i1 loc(\"/a (b), c/k.py\":6:1)) attributes {noinline = false} {\r\n",
    );

    #[test]
    fn each_form_of_a_parameter_is_read() {
        let found = parameters(TEXT, "k").unwrap();
        let found: Vec<_> = (found.iter())
            .map(|it| (it.name.as_deref(), it.ir_type.as_deref().unwrap()))
            .collect();
        let expected = [
            (Some("p"), "!tt.ptr<f32>"),
            (Some("t[1][0]"), "i64"),
            (Some("grö"), "f32"),
            (None, "i1"),
        ];
        assert_eq!(found, expected);
        assert_eq!(parameters(TEXT, "helper"), None);
        assert_eq!(parameters("tt.func public @k() {", "k"), Some(Vec::new()));
    }

    #[test]
    fn a_file_cut_short_gives_all_the_parameters_or_none() {
        for end in 0..TEXT.len() {
            let found = parameters(&TEXT[..end], "k");
            assert!(found.is_none() || found == parameters(TEXT, "k"), "{end}");
        }
    }

    #[test]
    fn one_damaged_character_costs_at_most_two_names() {
        let (mut random, whole) = (fastrand::Rng::with_seed(1), parameters(TEXT, "k").unwrap());
        for _ in 0..2000 {
            let (mut text, at) = (TEXT.to_owned(), random.usize(..TEXT.len()));
            let damage = random
                .choice(Vec::from_iter("\"\\()<>{},%: é\0".chars()))
                .unwrap();
            text.replace_range(at..=at, &damage.to_string());
            if let Some(found) = parameters(&text, "k").filter(|it| it.len() == whole.len()) {
                let changed = found.iter().zip(&whole).filter(|(a, b)| a != b);
                assert!(changed.count() <= 2, "{text}");
            }
        }
    }
}
