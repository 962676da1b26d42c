//! One report, several formats.

mod abbreviate;
pub mod calls;
mod diagnostic;
pub mod diff;
pub mod html;
pub mod json;
pub mod perfetto;
pub mod rules;
pub mod sarif;
pub mod short;
pub mod style;
mod table;
pub mod text;
