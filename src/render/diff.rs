//! The difference of two traces in the terminal.

use std::io::{self, Write};

use trace_lint_rules::{Severity, words};

use super::style::{self, BOLD, GAIN, paint};
use super::{short, table, text};
use crate::diff::{Change, Diff, Row};
use crate::report::tables::{self, Cell, Field, Table};

pub fn write(out: &mut dyn Write, diff: &Diff) -> io::Result<()> {
    let Change { before, after } = &diff.traces;
    writeln!(out, "{} {}: {}", paint(BOLD, "Before:"), before.path, before.headline())?;
    writeln!(out, "{}  {}: {}\n", paint(BOLD, "After:"), after.path, after.headline())?;
    let lists = [
        (GAIN, "Fixed", &diff.fixed),
        (style::of(Severity::Error), "New", &diff.new),
        (style::of(Severity::Note), "No longer reported, but not fixed", &diff.below_floor),
        (
            style::of(Severity::Warning),
            "Gone, but the later trace cannot show that they are fixed",
            &diff.unchecked,
        ),
    ];
    for (style, title, findings) in lists.into_iter().filter(|(.., findings)| !findings.is_empty())
    {
        writeln!(out, "{}", paint(style, title))?;
        findings.iter().try_for_each(|finding| writeln!(out, "  {}", short::line(finding)))?;
        writeln!(out)?;
    }

    text::growth(out, &diff.growth)?;

    let total = |name, change, cell| {
        [vec![("", "", tables::text(name))], fields(["Before", "After"], change, cell)].concat()
    };
    let totals = [
        total("Calls", known(diff.calls), Cell::Count as fn(u64) -> Cell),
        total("Launches", known(diff.launches), Cell::Count),
        total("Bytes moved", known(diff.bytes_moved), Cell::Bytes),
        total("Kernel time", diff.kernel_ns, Cell::Ns),
        total("Wall time", diff.total_ns, Cell::Ns),
    ];
    table::write(out, &Table::new("", "Totals", totals))?;
    table::write(
        out,
        &Table::new(
            "",
            "Kernels",
            diff.kernels.iter().map(|kernel| row("Kernel", "Launches before", kernel)),
        ),
    )?;
    let changed = diff.apis.iter().filter(|api| api.count.before != api.count.after);
    let changed = changed.map(|api| row("Function", "Calls before", api));
    table::write(out, &Table::new("", "Functions called more or less often", changed))?;

    [before, after]
        .into_iter()
        .try_for_each(|trace| text::damage(out, trace, text::Options::default()))?;
    let fixed = words::count(diff.fixed.len() as u64, "finding");
    let growth = text::too_much_growth(&diff.growth);
    writeln!(out, "{fixed} fixed, {} new, {} unchanged{growth}.", diff.new.len(), diff.unchanged)
}

fn known(change: Change<u64>) -> Change<Option<u64>> {
    Change { before: Some(change.before), after: Some(change.after) }
}

fn row(heading: &'static str, counted: &'static str, row: &Row) -> Vec<Field> {
    let name = vec![("", heading, Cell::Text(row.name.clone()))];
    let counts = fields([counted, "After"], known(row.count), Cell::Count);
    [name, counts, fields(["Time before", "After"], row.total_ns, Cell::Ns)].concat()
}

fn fields(
    headings: [&'static str; 2],
    change: Change<Option<u64>>,
    cell: fn(u64) -> Cell,
) -> Vec<Field> {
    let relative = match (change.before, change.after) {
        (Some(before @ 1..), Some(after)) => {
            Cell::Growth((after as f64 / before as f64 - 1.0) * 100.0)
        }
        _ => Cell::Missing,
    };
    vec![
        ("", headings[0], change.before.map_or(Cell::Missing, cell)),
        ("", headings[1], change.after.map_or(Cell::Missing, cell)),
        ("", "Change", relative),
    ]
}
