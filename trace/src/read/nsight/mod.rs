//! The SQLite export of an Nsight Systems report.

mod database;
mod tables;

use super::source::Source;
use super::{Error, Reader, profile};
use crate::{Format, Outcome, TraceInfo};
use database::Database;
use tables::Collector;

pub(super) fn open(
    source: &Source,
    outcome: &mut Outcome,
) -> Result<(TraceInfo, Box<dyn Reader>), Error> {
    let database = Database::open(source)?;
    if is_cut_short(source)? {
        outcome.problem(1, "the database is cut short");
        outcome.cut_short("the file is cut short");
    } else if !database.has(tables::STRINGS) {
        return Err(Error::NotATrace("it is an SQLite database, but no export of Nsight Systems"));
    }
    let mut collector = Collector::default();
    collector.info.format = Format::Nsight;
    for (table, columns, add) in tables::ALL {
        let mut damaged = 0u64;
        let read = |row: &database::Row| damaged += u64::from(add(&mut collector, row).is_none());
        let problem = match database.scan(table, columns, read) {
            Err(error) => format!("the table {table} could not be read to its end: {error}"),
            Ok(()) if damaged > 0 => {
                format!("rows of {table} are damaged: {damaged} were left out")
            }
            Ok(()) => continue,
        };
        outcome.problem(1, problem);
        outcome.damage(0);
    }
    let (events, info) = collector.finish();
    if !events.has_gpu_events() {
        return Err(Error::NoCalls(match outcome.problems.first() {
            Some(problem) => problem.message.clone(),
            None => "the report shows no CUDA call; profile with `nsys profile --trace=cuda,nvtx`"
                .to_owned(),
        }));
    }
    profile::open(events, info, outcome)
}

/// SQLite's header has the size of a page at byte 16, where 1 means 65,536, and their number at 28.
fn is_cut_short(source: &Source) -> std::io::Result<bool> {
    let number = |bytes: Vec<u8>| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let (size, pages) = (number(source.read(16..18)?), number(source.read(28..32)?));
    Ok(source.len < pages * if size == 1 { 1 << 16 } else { size })
}
