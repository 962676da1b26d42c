//! The summary tables. Each column is declared once, for the terminal, JSON and HTML alike.

use std::fmt;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use trace_lint_rules::words;
use trace_lint_trace::summary::{
    ApiRow, ContextRow, KernelRow, Summary, Tally, TopRow, TransferRow,
};

use crate::text::{Text, shortened};

#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Missing,
    Text(Text),
    Id(u64),
    Count(u64),
    Ns(u64),
    Bytes(u64),
    BytesPerSecond(u64),
    Percent(f64),
    /// In percent of the earlier figure.
    Growth(f64),
    Sizes(Vec<u64>),
}

impl Cell {
    /// What a numeric column sorts by.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Missing | Self::Text(_) => None,
            Self::Id(n)
            | Self::Count(n)
            | Self::Ns(n)
            | Self::Bytes(n)
            | Self::BytesPerSecond(n) => Some(*n as f64),
            Self::Percent(percent) | Self::Growth(percent) => Some(*percent),
            Self::Sizes(sizes) => Some(sizes.iter().map(|&size| size as f64).product()),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("-"),
            Self::Text(text) => shortened(text.raw()).fmt(f),
            Self::Id(id) => id.fmt(f),
            Self::Count(count) => words::grouped(*count).fmt(f),
            Self::Ns(ns) => words::duration(*ns).fmt(f),
            Self::Bytes(bytes) => words::bytes(*bytes).fmt(f),
            Self::BytesPerSecond(rate) => write!(f, "{}/s", words::bytes(*rate)),
            Self::Percent(percent) => write!(f, "{percent:.1}%"),
            Self::Growth(percent) if percent.abs() < 0.05 => f.write_str("0%"),
            Self::Growth(percent) => write!(f, "{percent:+.1}%"),
            Self::Sizes(sizes) => words::sizes(sizes).fmt(f),
        }
    }
}

/// A cell, with its column's key in JSON and its heading.
pub type Field = (&'static str, &'static str, Cell);

pub struct Table {
    pub key: &'static str,
    pub title: &'static str,
    /// Each has the same columns.
    pub rows: Vec<Vec<Field>>,
}

pub struct Column {
    pub heading: &'static str,
    pub is_numeric: bool,
}

impl Table {
    pub fn new(
        key: &'static str,
        title: &'static str,
        rows: impl IntoIterator<Item = Vec<Field>>,
    ) -> Self {
        Self { key, title, rows: rows.into_iter().collect() }
    }

    pub fn columns(&self) -> Vec<Column> {
        let column = |(index, (_, heading, _)): (usize, &Field)| Column {
            heading,
            is_numeric: !self.rows.iter().any(|row| matches!(row[index].2, Cell::Text(_))),
        };
        self.rows.iter().take(1).flatten().enumerate().map(column).collect()
    }
}

#[derive(Default)]
pub struct Tables(pub Vec<Table>);

impl Serialize for Tables {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Row<'a>(&'a [Field]);

        impl Serialize for Row<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().map(|(key, _, cell)| (key, cell)))
            }
        }

        let mut map = serializer.serialize_map(None)?;
        for table in &self.0 {
            map.serialize_entry(
                table.key,
                &table.rows.iter().map(|row| Row(row)).collect::<Vec<_>>(),
            )?;
        }
        map.end()
    }
}

impl Tables {
    pub fn new(summary: &Summary) -> Self {
        let host_ns =
            summary.apis.iter().fold(0, |sum, row| row.calls.total_ns.saturating_add(sum));
        let contexts = summary.contexts.iter();
        Self(vec![
            Table::new("apis", "API calls", summary.apis.iter().map(|row| api(row, host_ns))),
            Table::new(
                "kernels",
                "Kernels",
                summary.kernels.iter().map(|row| kernel(row, summary)),
            ),
            Table::new("transfers", "Transfers", summary.transfers.iter().map(transfer)),
            Table::new("contexts", "Contexts", contexts.clone().map(context)),
            Table::new("context_commands", "Commands by context", contexts.flat_map(commands)),
            Table::new(
                "top_kernels",
                "Longest launches",
                summary.top_kernels.iter().map(top_kernel),
            ),
            Table::new(
                "top_transfers",
                "Longest transfers",
                summary.top_transfers.iter().map(top_transfer),
            ),
        ])
    }
}

pub fn text(text: &str) -> Cell {
    Cell::Text(text.into())
}

fn or_missing(number: Option<u64>, cell: fn(u64) -> Cell) -> Cell {
    number.map_or(Cell::Missing, cell)
}

fn time(tally: &Tally, ns: u64) -> Cell {
    or_missing((tally.timed > 0).then_some(ns), Cell::Ns)
}

fn times(tally: &Tally, all_ns: u64) -> Vec<Field> {
    let percent = (tally.total_ns as f64 * 1e4 / all_ns as f64).round() / 100.0;
    let is_known = all_ns > 0 && tally.timed > 0;
    vec![
        ("total_ns", "Time", time(tally, tally.total_ns)),
        ("percent", "Share", if is_known { Cell::Percent(percent) } else { Cell::Missing }),
        ("mean_ns", "Mean", or_missing(tally.mean_ns(), Cell::Ns)),
        ("min_ns", "Min", time(tally, tally.min_ns)),
        ("max_ns", "Max", time(tally, tally.max_ns)),
    ]
}

fn api(row: &ApiRow, all_ns: u64) -> Vec<Field> {
    let head = vec![
        ("name", "Function", text(&row.name)),
        ("calls", "Calls", Cell::Count(row.calls.count)),
        ("failures", "Failed", Cell::Count(row.failures)),
    ];
    [head, times(&row.calls, all_ns)].concat()
}

fn kernel(row: &KernelRow, summary: &Summary) -> Vec<Field> {
    let head = vec![
        ("name", "Kernel", text(&row.name)),
        ("device", "Device", text(&row.device)),
        ("launches", "Launches", Cell::Count(row.launches.count)),
    ];
    let estimated = ("estimated", "Estimated", Cell::Count(row.launches.estimated));
    let estimated = summary.has_estimates.then_some(estimated);
    let times = times(&row.launches, summary.kernel_ns.unwrap_or(0));
    head.into_iter().chain(times).chain(estimated).collect()
}

fn moved(tally: &Tally) -> Vec<Field> {
    vec![
        ("count", "Count", Cell::Count(tally.count)),
        ("total_ns", "Time", time(tally, tally.total_ns)),
        ("bytes", "Size", or_missing(Some(tally.bytes).filter(|&bytes| bytes > 0), Cell::Bytes)),
        ("bytes_per_second", "Rate", or_missing(tally.rate(), Cell::BytesPerSecond)),
    ]
}

fn transfer(row: &TransferRow) -> Vec<Field> {
    let head = vec![("api", "Function", text(row.api)), ("route", "Where", text(&row.route))];
    [head, moved(&row.transfers)].concat()
}

fn context_number(row: &ContextRow) -> Field {
    ("context", "Context", or_missing(row.number.map(u64::from), Cell::Id))
}

fn transfers_of(row: &ContextRow) -> [(&'static str, &Tally); 5] {
    [
        ("reads", &row.reads),
        ("writes", &row.writes),
        ("maps", &row.maps),
        ("copies", &row.copies),
        ("fills", &row.fills),
    ]
}

pub fn sum<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> Tally {
    tallies.into_iter().fold(Tally::default(), |sum, tally| Tally {
        count: sum.count + tally.count,
        timed: sum.timed + tally.timed,
        total_ns: sum.total_ns.saturating_add(tally.total_ns),
        bytes: sum.bytes.saturating_add(tally.bytes),
        ..sum
    })
}

fn context(row: &ContextRow) -> Vec<Field> {
    let launches = sum(row.launches.iter().map(|(_, tally)| tally));
    let transfers = sum(transfers_of(row).map(|(_, tally)| tally));
    vec![
        context_number(row),
        ("queues", "Queues", Cell::Count(row.queues)),
        ("buffers", "Buffers", Cell::Count(row.buffers)),
        ("images", "Images", Cell::Count(row.images)),
        ("launches", "Launches", Cell::Count(launches.count)),
        ("kernel_ns", "Kernel time", time(&launches, launches.total_ns)),
        ("transfers", "Transfers", Cell::Count(transfers.count)),
        ("transfer_ns", "Transfer time", time(&transfers, transfers.total_ns)),
        ("bytes", "Size", Cell::Bytes(transfers.bytes)),
    ]
}

fn commands(row: &ContextRow) -> Vec<Vec<Field>> {
    let launches = row.launches.iter().map(|(device, tally)| ("launches", text(device), tally));
    let transfers = transfers_of(row).map(|(kind, tally)| (kind, Cell::Missing, tally));
    (launches.chain(transfers).filter(|(.., tally)| tally.count > 0))
        .map(|(kind, device, tally)| {
            let head = vec![
                context_number(row),
                ("kind", "Commands", text(kind)),
                ("device", "Device", device),
            ];
            [head, moved(tally)].concat()
        })
        .collect()
}

fn top(row: &TopRow, heading: &'static str, figures: [Field; 2]) -> Vec<Field> {
    let head = [
        ("name", heading, text(&row.name)),
        ("device", "Device", text(&row.device)),
        ("route", "Where", text(&row.route)),
        ("duration_ns", "Time", Cell::Ns(row.duration_ns)),
    ];
    let place = [
        ("thread", "Thread", Cell::Id(row.place.thread)),
        ("index", "Call", Cell::Id(row.place.index.into())),
        ("trace_line", "Line", Cell::Id(row.place.line.into())),
    ];
    head.into_iter().chain(figures).chain(place).collect()
}

fn top_kernel(row: &TopRow) -> Vec<Field> {
    let sizes =
        |sizes: &[u64]| if sizes.is_empty() { Cell::Missing } else { Cell::Sizes(sizes.to_vec()) };
    let global = ("global_size", "Global size", sizes(&row.global_size));
    top(row, "Kernel", [global, ("local_size", "Local size", sizes(&row.local_size))])
}

fn top_transfer(row: &TopRow) -> Vec<Field> {
    let rate = ("bytes_per_second", "Rate", or_missing(row.rate(), Cell::BytesPerSecond));
    top(row, "Function", [("bytes", "Size", or_missing(row.bytes, Cell::Bytes)), rate])
}
