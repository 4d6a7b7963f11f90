//! One connection. Every call blocks its thread.

use std::{
    borrow::Cow,
    cell::RefCell,
    collections::HashMap,
    path::Path,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use rusqlite::{
    ErrorCode, OpenFlags, config::DbConfig, ffi::SQLITE_IOERR_SHMSIZE, types::ValueRef,
};

use crate::store::{
    StoreError, Stored,
    sql::database::{Cell, Connection, Dialect, Lock, Row, Statement, sql},
};

/// There is one writer at a time, so nothing needs a lock.
const DIALECT: Dialect = Dialect {
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    list: "(SELECT value FROM json_each($1))",
    locked: "",
    unless_locked: "",
    after_audit_writers: "",
};
/// How long to wait for another process's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// A checkpoint keeps every writer out while it waits for a reader, such as a backup.
const CHECKPOINT_TIMEOUT: Duration = Duration::from_millis(500);
/// More than there are, counting each length of an `INSERT`.
const CACHED_STATEMENTS: usize = 320;

pub(super) struct File {
    connection: rusqlite::Connection,
    /// Each text that has been run, as SQLite spells it. They are few, since none holds outside input.
    spellings: RefCell<HashMap<Cow<'static, str>, String>>,
}

impl File {
    pub(super) fn open(path: &Path) -> Stored<Self> {
        connect(path, OpenFlags::empty()).map_err(explain)
    }

    /// Switching a new file to WAL takes a lock that SQLite does not wait for, so this waits.
    pub(super) fn open_to_write(path: &Path) -> Stored<Self> {
        const SETTINGS: [&str; 3] =
            ["PRAGMA secure_delete = ON", "PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL"];
        if has_wal_reset_bug(rusqlite::version_number()) {
            return Err(StoreError::Unavailable(format!(
                "this program links SQLite {}, whose write-ahead log can lose commits when two \
                 connections use it; link 3.51.3 or later",
                rusqlite::version()
            )));
        }
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            let file = connect(path, OpenFlags::SQLITE_OPEN_CREATE).map_err(explain)?;
            match SETTINGS.into_iter().try_for_each(|setting| file.query(sql!(setting)).map(drop)) {
                Err(error) if is_busy(&error) && Instant::now() < deadline => drop(file),
                set => return set.map(|()| file).map_err(explain),
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(5..50)));
        }
    }

    pub(super) fn run(&self, statement: Statement) -> Stored<Vec<Row>> {
        self.query(statement).map_err(explain)
    }

    /// Moves the write-ahead log into the file, and with that erases the deleted rows in it.
    pub(super) fn empty_log(&self) -> Stored<()> {
        self.connection.busy_timeout(CHECKPOINT_TIMEOUT).map_err(explain)?;
        let rows = self.run(sql!("PRAGMA wal_checkpoint(TRUNCATE)"));
        self.connection.busy_timeout(BUSY_TIMEOUT).map_err(explain)?;
        match rows?.pop().map(|mut row| row.flag()) {
            Some(Ok(true)) => Err(StoreError::Unavailable("the log is in use".to_owned())),
            _ => Ok(()),
        }
    }

    /// Moves what it can of the log into the file, so that the next commit writes over it.
    pub(super) fn reuse_log(&self) -> Stored<()> {
        self.run(sql!("PRAGMA wal_checkpoint(PASSIVE)")).map(drop)
    }

    /// The database's bytes, with the pages that are still only in the log or in this transaction.
    pub(super) fn size(&self) -> Stored<u64> {
        let number = |pragma: &'static str| {
            self.run(sql!(pragma))?.pop().map_or(Ok(0), |mut row| row.unsigned())
        };
        Ok(number("PRAGMA page_count")? * number("PRAGMA page_size")?)
    }

    /// Runs a query, and counts the steps that SQLite's virtual machine takes for it.
    #[cfg(test)]
    pub(super) fn measure(&self, statement: Statement) -> Stored<(Vec<Row>, u64)> {
        let text = statement.text.clone();
        let rows = self.run(statement)?;
        let run =
            self.connection.prepare_cached(&self.spellings.borrow()[&text]).map_err(explain)?;
        Ok((rows, run.reset_status(rusqlite::StatementStatus::VmStep) as u64))
    }

    fn query(&self, Statement { text, values }: Statement) -> rusqlite::Result<Vec<Row>> {
        // SQLite takes `$2` for a name, and numbers names in the order in which they appear.
        let spell = |text: &Cow<'_, str>| DIALECT.spell(text).replace('$', "?");
        let mut spellings = self.spellings.borrow_mut();
        let spelt = spellings.entry(text).or_insert_with_key(spell);
        let mut statement = self.connection.prepare_cached(spelt)?;
        for (number, value) in (1..=statement.parameter_count()).zip(values) {
            match value {
                Cell::Null => statement.raw_bind_parameter(number, rusqlite::types::Null),
                Cell::Integer(value) => statement.raw_bind_parameter(number, value),
                Cell::Text(text) => statement.raw_bind_parameter(number, text),
                Cell::Bytes(bytes) => statement.raw_bind_parameter(number, bytes),
            }?;
        }
        let columns = statement.column_count();
        statement.raw_query().mapped(|row| decode(row, columns)).collect()
    }
}

/// Its futures are ready at once.
#[async_trait]
impl Connection for File {
    async fn all(&mut self, statement: Statement) -> Stored<Vec<Row>> {
        self.run(statement)
    }

    async fn lock(&mut self, _: Lock) -> Stored<()> {
        Ok(())
    }
}

/// The bundled SQLite is recent enough, but a build can put the system's or SQLCipher in its place.
/// The fix was also released as 3.44.6 and 3.50.7. See <https://sqlite.org/wal.html#walresetbug>.
fn has_wal_reset_bug(version: i32) -> bool {
    !matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..)
}

fn connect(path: &Path, flags: OpenFlags) -> rusqlite::Result<File> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Or SQLite compiles a statement anew for each value, in the hope of a better plan.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    Ok(File { connection, spellings: RefCell::default() })
}

fn decode(row: &rusqlite::Row<'_>, columns: usize) -> rusqlite::Result<Row> {
    let cell = |index: usize| match row.get_ref(index)? {
        ValueRef::Null => Ok(Cell::Null),
        ValueRef::Integer(value) => Ok(Cell::Integer(value)),
        ValueRef::Blob(bytes) => Ok(Cell::Bytes(bytes.to_vec())),
        _ => row.get(index).map(Cell::Text),
    };
    Ok(Row((0..columns).map(cell).collect::<Result<Vec<_>, _>>()?.into_iter()))
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn explain(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => StoreError::Full,
        _ if error.sqlite_error().is_some_and(|it| it.extended_code == SQLITE_IOERR_SHMSIZE) => {
            StoreError::Full
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            StoreError::Unreadable(format!(
                "the database is corrupt ({error}); restore it from a backup, or move it away to \
                 start afresh"
            ))
        }
        Some(ErrorCode::SystemIoFailure) => {
            StoreError::Unavailable(format!("{error}; is the disk or a quota full?"))
        }
        _ => StoreError::Unavailable(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_is_not_compiled_again_for_other_values() {
        const FIND: &str = "SELECT a FROM t WHERE a = ?1 LIMIT ?2";
        let folder = tempfile::tempdir().unwrap();
        let file = File::open_to_write(&folder.path().join("db")).unwrap();
        file.run(sql!("CREATE TABLE t (a INTEGER UNIQUE)")).unwrap();
        for value in 1..4_i64 {
            file.run(sql!(FIND, value, value)).unwrap();
        }
        let statement = file.connection.prepare_cached(FIND).unwrap();
        let counts = [rusqlite::StatementStatus::Run, rusqlite::StatementStatus::RePrepare];
        assert_eq!(counts.map(|it| statement.get_status(it)), [3, 0]);
    }

    #[test]
    fn only_a_sqlite_with_the_wal_reset_fix_is_used() {
        assert!([3_044_005, 3_046_000, 3_050_006, 3_051_002].into_iter().all(has_wal_reset_bug));
        assert!(![3_044_006, 3_050_007, 3_051_003, 3_053_000].into_iter().any(has_wal_reset_bug));
    }
}
