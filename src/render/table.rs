//! Tables in the terminal.

use std::io::{self, Write};

use textwrap::core::display_width;

use super::style::{BOLD, DIM, paint};
use crate::report::tables::Table;

/// Writes nothing for a table without rows.
pub fn write(out: &mut dyn Write, table: &Table) -> io::Result<()> {
    if table.rows.is_empty() {
        return Ok(());
    }
    let columns = table.columns();
    let headings = columns.iter().map(|column| paint(DIM, column.heading)).collect();
    let cells =
        table.rows.iter().map(|row| row.iter().map(|(.., cell)| cell.to_string()).collect());
    let rows: Vec<Vec<String>> = std::iter::once(headings).chain(cells).collect();
    writeln!(out, "{}", paint(BOLD, table.title))?;
    write_rows(out, &rows, |column| columns[column].is_numeric)?;
    writeln!(out)
}

/// Indented and aligned. Every row has the same number of cells.
pub fn write_rows(
    out: &mut dyn Write,
    rows: &[Vec<String>],
    is_right: impl Fn(usize) -> bool,
) -> io::Result<()> {
    let width =
        |column: usize| rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let gap = " ".repeat(widths[column] - display_width(cell));
            line +=
                &if is_right(column) { format!("  {gap}{cell}") } else { format!("  {cell}{gap}") };
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
