//! The rules, and the engine that feeds them from one replay of a trace.
//!
//! A rule sees the model's objects, commands and waits, and returns findings as data. It knows no
//! trace syntax and no output format.

mod context;
mod correctness;
mod engine;
mod finding;
mod groups;
mod lifetime;
mod meta;
mod needs;
mod performance;
mod portability;
mod registry;
mod rule;
mod settings;
mod subscriptions;
mod synchronization;
pub mod testing;
mod time_report;
mod timing;
mod usage;
pub mod words;

pub use context::Context;
pub use engine::{Analysis, Skipped, analyze};
pub use finding::{Diagnostic, Finding, History, Related, Saving};
pub use groups::{Cause, Group, Groups};
pub use meta::{Category, Meta, Severity, Threshold};
pub use needs::Need;
pub use registry::{Entry, Registry};
pub use rule::Rule;
pub use settings::Settings;
pub use time_report::{Breakdown, MarkedRange, TimeReport};
