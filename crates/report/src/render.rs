//! A report as text or as JSON.

pub mod json;
pub mod text;
pub mod variable;
