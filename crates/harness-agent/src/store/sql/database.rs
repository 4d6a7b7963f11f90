//! The little that the shared SQL needs from a database.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;

use crate::store::{StoreError, Stored};

/// A parameter or a column.
#[derive(Clone, Debug)]
pub(in crate::store) enum Cell {
    Null,
    Integer(i64),
    Text(String),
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
    Option<String> => |value| value.map_or(Self::Null, Self::Text);
}

/// SQL text, whose `$1`, `$2`, … are the values after it. `@now` is the database's clock.
macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::database::Statement {
            text: $text.into(),
            values: vec![$($value.into()),*],
        }
    };
}
pub(super) use sql;

pub(in crate::store) struct Statement {
    /// Never holds outside input.
    pub(super) text: std::borrow::Cow<'static, str>,
    pub(super) values: Vec<Cell>,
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

    /// Does what it can to remove deleted rows from the database's own logs.
    async fn scrub(&self);

    async fn close(&self);
}

pub(super) fn millis(duration: std::time::Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Each statement is a round trip, so rows go many to a statement.
pub(super) async fn insert<const COLUMNS: usize>(
    db: &mut dyn Connection,
    table: &'static str,
    rows: Vec<[Cell; COLUMNS]>,
) -> Stored<()> {
    /// This bounds both a statement's parameters and the number of distinct statements.
    const ROWS_PER_INSERT: usize = 32;

    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let values: Vec<Cell> = rows.by_ref().take(ROWS_PER_INSERT).flatten().collect();
        let marks: Vec<String> = (1..=values.len()).map(|number| format!("${number}")).collect();
        let tuples: Vec<String> = marks.chunks(COLUMNS).map(|row| row.join(", ")).collect();
        let text = format!("INSERT INTO {table} VALUES ({})", tuples.join("), (")).into();
        db.all(Statement { text, values }).await?;
    }
    Ok(())
}
