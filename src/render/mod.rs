//! One report, several formats.

pub mod calls;
mod diagnostic;
pub mod json;
pub mod rules;
pub mod short;
pub mod style;
mod table;
pub mod text;
