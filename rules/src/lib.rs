//! The rules, and the engine that feeds them from one replay of a trace.
//!
//! A rule reads the model, and reports a bug or proposes a change. It knows no trace syntax, no
//! output format and no other rule. The built-in rules use only what this crate exports.

mod build;
mod correctness;
mod engine;
mod frameworks;
mod kernels;
mod lifetime;
pub mod patterns;
mod portability;
mod savings;
mod synchronization;
pub mod testing;
mod transfers;

pub use engine::{
    Analysis, BelowFloor, Brief, Caller, Category, Cause, Context, Diagnostic, Entry, Example,
    Finding, Group, GroupId, Groups, History, MIN_BYTES, MIN_SAVING, MIN_SHARE, Meta, Need,
    Proposal, Registry, Related, Rule, Saving, Settings, Severity, Skipped, Subject, Suppressions,
    Threshold, Unchecked, Variant, analyze,
};
pub use frameworks::Idiom;
pub use savings::{
    Arrival, Breakdown, Change, Cost, Driver, Estimate, HostCall, MarkedRange, Phase, Remedy,
    RepeatingStep, Route, Step, TimeReport, Timing,
};
pub use trace_lint_trace::words;
