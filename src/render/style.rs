//! The terminal's colours and width. Text is always styled: the stream strips what is not wanted.

use std::fmt::Display;

use annotate_snippets::renderer::{DEFAULT_ERROR_STYLE, DEFAULT_NOTE_STYLE, DEFAULT_WARNING_STYLE};
use anstyle::{AnsiColor, Style};
use trace_lint_rules::Severity;

/// Fixed, so that the same input gives the same bytes.
pub const WIDTH: usize = 100;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GAIN: Style = AnsiColor::Green.on_default().bold();

pub fn of(severity: Severity) -> Style {
    match severity {
        Severity::Error => DEFAULT_ERROR_STYLE,
        Severity::Warning => DEFAULT_WARNING_STYLE,
        Severity::Note => DEFAULT_NOTE_STYLE,
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Breaks lines at spaces, leaving `margin` columns free and starting each with `indent`.
pub fn wrap(text: &str, margin: usize, indent: &str) -> String {
    let options = textwrap::Options::new(WIDTH - margin)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(text, options)
}
