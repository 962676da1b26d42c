//! Runs the real binary as a user would.

mod baseline;
#[cfg(unix)]
mod browser;
#[cfg(unix)]
mod chromium;
mod commands;
mod config;
mod files;
mod formats;
mod html;
mod project;
#[cfg(target_os = "linux")]
mod run;
mod snapshots;
mod sources;
