//! JSON that is safe to print: the standard escapes leave C1 and bidirectional controls as they are.

use std::io::{self, Write};

use serde::Serialize;

use crate::text::is_control;

/// Indented, with a final line break.
pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_escaped(out, &serde_json::to_string_pretty(value)?)
}

/// On one line.
pub fn write_line(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    write_escaped(out, &serde_json::to_string(value)?)
}

fn write_escaped(out: &mut dyn Write, json: &str) -> io::Result<()> {
    writeln!(out, "{}", escape(json, |c| c > '~' && is_control(c)))
}

/// Writes some characters as `\uXXXX`. They must be ones that JSON has only inside strings.
pub fn escape(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_escaped(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
