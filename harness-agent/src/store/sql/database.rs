//! The little that the shared SQL needs from a database.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::broadcast;

use crate::store::{
    Append, Appended, Hint, Host, NewTurn, SessionNo, StoreError, Stored, Submitted,
};

/// A parameter or a column.
#[derive(Clone, Debug)]
pub(in crate::store) enum Cell {
    Null,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
}

macro_rules! cell_from {
    ($($type:ty => |$value:ident| $cell:expr;)+) => {$(
        impl From<$type> for Cell {
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )+};
}

cell_from! {
    i64 => |value| Self::Integer(value);
    u64 => |value| Self::Integer(value.try_into().unwrap_or(i64::MAX));
    usize => |value| Self::from(value as u64);
    String => |value| Self::Text(value);
    &str => |value| Self::Text(value.to_owned());
    &String => |value| Self::Text(value.clone());
    &Arc<str> => |value| Self::Text(value.to_string());
    &[u8] => |value| Self::Bytes(value.to_vec());
    Option<String> => |value| value.map_or(Self::Null, Self::Text);
}

/// SQL text, whose `$1`, `$2`, … are the values after it, and whose `@` words are a [`Dialect`]'s.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::database::Statement {
            text: $text.into(),
            values: vec![$($value.into()),*],
        }
    };
}
pub(super) use sql;

#[derive(Clone)]
pub(in crate::store) struct Statement {
    /// Never holds outside input.
    pub(super) text: std::borrow::Cow<'static, str>,
    pub(super) values: Vec<Cell>,
}

/// How one database spells the little that the two do not spell alike.
pub(super) struct Dialect {
    /// `@now`: the database's clock, in milliseconds.
    pub(super) now: &'static str,
    /// `@list`: a subquery that gives the numbers of the JSON array in `$1`.
    pub(super) list: &'static str,
    /// `@locked`, after a query: nobody else changes its rows until the transaction ends.
    pub(super) locked: &'static str,
    /// `@unless_locked`: the same, but it leaves out rows rather than wait for them.
    pub(super) unless_locked: &'static str,
    /// `@after_audit_writers`, after a query with no `FROM`: it is answered once each transaction
    /// that had the [`Lock::AuditWriter`] has ended.
    pub(super) after_audit_writers: &'static str,
}

impl Dialect {
    pub(super) fn spell(&self, text: &str) -> String {
        let words = [
            ("now", self.now),
            ("list", self.list),
            ("locked", self.locked),
            ("unless_locked", self.unless_locked),
            ("after_audit_writers", self.after_audit_writers),
        ];
        let mut parts = text.split('@');
        let mut spelt = String::with_capacity(2 * text.len());
        spelt.extend(parts.next());
        for part in parts {
            let (word, spelling) =
                words.into_iter().find(|(word, _)| part.starts_with(word)).unwrap_or(("", "@"));
            spelt.extend([spelling, &part[word.len()..]]);
        }
        spelt
    }
}

/// What a transaction can keep others from until it ends. A session is always taken before its
/// turns, its executions and its owner, so that no two wait for each other.
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(in crate::store) enum Lock {
    Session(SessionNo),
    /// Only from deleting it.
    SessionExists(SessionNo),
    /// The session that the execution with this number belongs to, if any.
    SessionOfExecution(i64),
    /// Only from reading past the audit records that it adds. Writers share it.
    AuditWriter,
    /// Only from erasing the parts of this owner, which is a tenant and an actor. Writers share it.
    Sharing(String),
    /// From both sharing and erasing what this owner's sessions have in common.
    Erasing(String),
    /// A row that may not exist yet.
    Name(String),
}

/// One row, read from left to right.
pub(in crate::store) struct Row(pub(super) std::vec::IntoIter<Cell>);

impl Row {
    pub(super) fn integer(&mut self) -> Stored<i64> {
        match self.0.next() {
            Some(Cell::Integer(value)) => Ok(value),
            _ => Err(unexpected_column()),
        }
    }

    pub(super) fn unsigned(&mut self) -> Stored<u64> {
        self.integer()?.try_into().map_err(|_| unexpected_column())
    }

    pub(super) fn flag(&mut self) -> Stored<bool> {
        Ok(self.integer()? != 0)
    }

    pub(super) fn time(&mut self) -> Stored<Timestamp> {
        Timestamp::from_millisecond(self.integer()?).map_err(|_| unexpected_column())
    }

    pub(super) fn text(&mut self) -> Stored<String> {
        self.optional_text()?.ok_or_else(unexpected_column)
    }

    pub(super) fn bytes(&mut self) -> Stored<Vec<u8>> {
        match self.0.next() {
            Some(Cell::Bytes(bytes)) => Ok(bytes),
            _ => Err(unexpected_column()),
        }
    }

    pub(super) fn optional_text(&mut self) -> Stored<Option<String>> {
        match self.0.next() {
            Some(Cell::Text(text)) => Ok(Some(text)),
            Some(Cell::Null) => Ok(None),
            _ => Err(unexpected_column()),
        }
    }
}

fn unexpected_column() -> StoreError {
    StoreError::Unreadable("the database has a row that Harness did not write".to_owned())
}

#[async_trait]
pub(in crate::store) trait Connection: Send {
    async fn all(&mut self, statement: Statement) -> Stored<Vec<Row>>;

    /// What comes after it sees all that the lock's earlier holders wrote.
    async fn lock(&mut self, lock: Lock) -> Stored<()>;

    async fn first(&mut self, statement: Statement) -> Stored<Option<Row>> {
        Ok(self.all(statement).await?.into_iter().next())
    }

    /// For a statement that always gives a row.
    async fn one(&mut self, statement: Statement) -> Stored<Row> {
        self.first(statement).await?.ok_or_else(unexpected_column)
    }
}

#[async_trait]
pub(in crate::store) trait Database: Send + Sync {
    async fn read(&self, statement: Statement) -> Stored<Vec<Row>>;

    /// Runs `change` in a transaction, to its end even if the caller leaves, and answers once it
    /// is durable. An error undoes it.
    async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static;

    /// The same for a change that gives room back, and so must be made even on a full disk.
    async fn erase<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>>,
        F: Clone + Send + 'static,
    {
        self.write(change).await
    }

    /// A shortcut for the usual submission, where statements are dear. With `None` it has written
    /// nothing, and the transaction must run.
    async fn submit_at_once(&self, _host: &Host, _turn: &NewTurn) -> Stored<Option<Submitted>> {
        Ok(None)
    }

    /// The same for an append.
    async fn append_at_once(&self, _host: &Host, _append: &Append) -> Stored<Option<Appended>> {
        Ok(None)
    }

    /// A number that changes with each commit, by any process, if the database has one.
    async fn data_version(&self) -> Stored<Option<i64>> {
        Ok(None)
    }

    async fn scrub(&self) {}

    fn hint(&self, _hint: Hint) {}

    fn hints(&self) -> Option<broadcast::Receiver<Hint>> {
        None
    }

    async fn close(&self);
}

pub(super) fn closed() -> StoreError {
    StoreError::Unavailable("it has been closed".to_owned())
}

/// At most a thousand years, so that adding it to the clock gives a date.
pub(super) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().min(1000 * 365 * 86_400_000) as u64
}

/// Brings the tables to the last of `scripts`, where format N is the result of the first N. The
/// caller has a transaction that keeps other hosts out, and a table `harness_migrations`.
pub(super) async fn migrate(db: &mut dyn Connection, scripts: &[&'static str]) -> Stored<()> {
    let latest = sql!("SELECT version FROM harness_migrations ORDER BY version DESC LIMIT 1");
    let found = db.first(latest).await?.map_or(Ok(0), |mut row| row.integer())?;
    let supported = scripts.len() as i64;
    if found > supported {
        return Err(StoreError::Newer { found, supported });
    }
    for (version, script) in (1_i64..).zip(scripts).filter(|(version, _)| *version > found) {
        for statement in script.split_inclusive(";\n") {
            db.all(sql!(statement)).await?;
        }
        if version == 2 {
            super::upgrade::to_format_2(db).await?;
        }
        db.all(sql!("INSERT INTO harness_migrations VALUES ($1, @now)", version)).await?;
    }
    Ok(())
}

/// Each statement is a round trip, so rows go many to a statement.
pub(super) async fn insert<const COLUMNS: usize>(
    db: &mut dyn Connection,
    table: &'static str,
    rows: Vec<[Cell; COLUMNS]>,
    on_conflict: &'static str,
) -> Stored<()> {
    /// This bounds both a statement's parameters and the number of distinct statements.
    const ROWS_PER_INSERT: usize = 32;

    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let values: Vec<Cell> = rows.by_ref().take(ROWS_PER_INSERT).flatten().collect();
        let marks: Vec<String> = (1..=values.len()).map(|number| format!("${number}")).collect();
        let tuples: Vec<String> = marks.chunks(COLUMNS).map(|row| row.join(", ")).collect();
        let text =
            format!("INSERT INTO {table} VALUES ({}) {on_conflict}", tuples.join("), (")).into();
        db.all(Statement { text, values }).await?;
    }
    Ok(())
}
