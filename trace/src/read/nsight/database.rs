//! Reads whole tables of an SQLite file, and never writes to it or beside it.

use std::io;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use rustc_hash::FxHashSet;

use crate::read::Error;
use crate::read::source::Source;

pub(super) struct Database {
    connection: Connection,
    tables: FxHashSet<String>,
    /// A copy for SQLite to open, if the source is no plain file. It must outlive the connection.
    _copy: Option<tempfile::TempPath>,
}

pub(super) struct Row<'a>(&'a rusqlite::Row<'a>);

impl Row<'_> {
    pub fn number(&self, column: usize) -> Option<i64> {
        self.0.get_ref(column).ok()?.as_i64().ok()
    }

    pub fn text(&self, column: usize) -> Option<String> {
        match self.0.get_ref(column).ok()? {
            ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        }
    }
}

impl Database {
    pub fn open(source: &Source) -> Result<Self, Error> {
        let (path, copy) = match &source.path {
            Some(path) => (path.clone(), None),
            None => {
                let mut copy = tempfile::NamedTempFile::new().map_err(Error::NoTemporaryFile)?;
                io::copy(&mut source.buffered(0..source.len), &mut copy)?;
                (copy.path().to_owned(), Some(copy.into_temp_path()))
            }
        };
        let (connection, tables) = connect(&path).map_err(|error| {
            Error::NoCalls(format!("the database is cut short or damaged ({error})"))
        })?;
        Ok(Self { connection, tables, _copy: copy })
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains(table)
    }

    /// Hands `read` each row, until one is damaged. Releases differ in their tables and columns,
    /// so a missing table has no rows, and a missing column no values.
    pub fn scan(
        &self,
        table: &str,
        columns: &[&str],
        mut read: impl FnMut(&Row),
    ) -> rusqlite::Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        let mut present = Vec::<String>::new();
        self.connection.pragma(None, "table_info", table, |row| {
            present.push(row.get("name")?);
            Ok(())
        })?;
        let select = |column: &&str| match present.iter().any(|name| name == column) {
            true => format!("\"{column}\""),
            false => "NULL".to_owned(),
        };
        let columns = columns.iter().map(select).collect::<Vec<_>>().join(", ");
        let mut statement = self.connection.prepare(&format!("SELECT {columns} FROM {table}"))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            read(&Row(row));
        }
        Ok(())
    }
}

fn connect(path: &Path) -> rusqlite::Result<(Connection, FxHashSet<String>)> {
    // An immutable database gets no lock and no journal, so its folder may be read-only too.
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_URI
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
    // Despite its name, `writable_schema` is also what lets SQLite read a file that is cut short.
    connection.execute_batch(
        "PRAGMA writable_schema = ON; PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON",
    )?;
    // Only stored tables count. A view or a virtual table could run any query, without end.
    let tables = connection
        .prepare("SELECT name FROM pragma_table_list WHERE type = 'table'")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    Ok((connection, tables))
}
