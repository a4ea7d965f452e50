//! What PyTorch was doing, from the names of its native frames.

use super::names::short_name;
use super::outline::before_own;
use crate::model::Frame;

/// Overloads in lower case that end the name of no operation (`native_functions.yaml` of 2.14).
const OVERLOADS: [&str; 12] = [
    "_out",
    "_grad_input",
    "_int",
    "_dtype_layout",
    "_dtype",
    "_device",
    "_self",
    "_vec",
    "_memory_format",
    "_correction",
    "_start_step",
    "_start",
];
/// Operations of which `dim` is an overload. In `take_along_dim` it is part of the name.
const REDUCTIONS: [&str; 7] = ["all", "any", "max", "mean", "median", "min", "sum"];

/// The operation that the user's code called, such as `aten::embedding`, in a marked stack.
pub fn operation(stack: &[Frame]) -> Option<String> {
    names(before_own(stack)).rev().find_map(|function| {
        let (name, method) = function.strip_prefix("at::_ops::")?.split_once("::")?;
        matches!(method, "call" | "redispatch").then(|| format!("aten::{}", without_overload(name)))
    })
}

/// The node of the backward pass that was running, such as `AddBackward0`.
pub fn autograd_node(stack: &[Frame]) -> Option<String> {
    let in_python = || {
        let python = stack.iter().filter(|frame| frame.is_python());
        let before = python.take_while(|it| !is_dispatcher(it));
        let is_method = |name: &&str| name.ends_with(".backward") || name.ends_with(".vjp");
        let functions = before.filter_map(|it| it.function.as_deref());
        let method = functions.filter(is_method).last()?;
        stack.iter().any(is_dispatcher).then(|| short_name(method))
    };
    let native = names(stack).find_map(|function| {
        let name = function.strip_prefix("torch::autograd::")?;
        let node = match name.strip_prefix("generated::") {
            Some(name) => name
                .strip_suffix("::apply")
                .or(name.strip_suffix("_apply_functional")),
            None => name
                .strip_suffix("::apply")
                .filter(|node| matches!(*node, "AccumulateGrad" | "CopyBackwards" | "CopySlices")),
        };
        node.map(str::to_owned)
    });
    native.or_else(in_python)
}

/// Whether it calls the `backward` of a `torch.autograd.Function`.
fn is_dispatcher(frame: &Frame) -> bool {
    (frame.function.as_ref()).is_some_and(|it| it.starts_with("BackwardCFunction.apply"))
}

fn names(stack: &[Frame]) -> impl DoubleEndedIterator<Item = String> {
    let functions = stack.iter().filter_map(|frame| frame.function.as_deref());
    functions.map(short_name)
}

/// An operation's type is named `NAME_OVERLOAD`, and only overloads have a word with a capital.
fn without_overload(name: &str) -> &str {
    let starts_overload = |&at: &usize| name[at + 1..].starts_with(char::is_uppercase);
    let capital = name.match_indices('_').map(|it| it.0).find(starts_overload);
    let name = &name[..capital.unwrap_or(name.len())];
    let name = OVERLOADS
        .iter()
        .fold(name, |name, it| name.strip_suffix(it).unwrap_or(name));
    name.strip_suffix("_dim")
        .filter(|it| REDUCTIONS.contains(it))
        .unwrap_or(name)
}
