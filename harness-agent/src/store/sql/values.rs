//! Changing a keyed value, and keeping the sum that a quota is held against.

use super::{
    database::{Cell, Connection, Lock, Statement, sql},
    inbox::name,
};
use crate::{
    json,
    store::{
        values::{ROW_BYTES, reweigh, weight},
        *,
    },
};

/// Where a namespace's weight is among the counters.
const WEIGHTS: &str = r#""harness/values""#;
const KEY: &str = "namespace = $1 AND name = $2";

/// A refusal is the inner error, since the outer one would undo all that shares the commit.
pub(super) async fn change(db: &mut dyn Connection, change: ValueChange) -> Stored<Stored<bool>> {
    let ValueChange { namespace, key, edit, quota } = change;
    let (namespace, new) = (&*namespace, weight(&key, edit.value()));
    let place = [json::encode(&namespace), json::encode(&key)];
    let Some(quota) = quota else { return Ok(Ok(db.first(write(place, edit)).await?.is_some())) };

    let counter = name(&namespace);
    db.lock(Lock::Name(format!("values {counter}"))).await?;
    let Some(old) = weight_if_as_expected(db, &place, &edit).await? else { return Ok(Ok(false)) };
    let known = "SELECT total FROM harness_counters WHERE namespace = $1 AND name = $2";
    let total = match db.first(sql!(known, WEIGHTS, &counter)).await? {
        Some(mut row) => row.unsigned()?,
        None => {
            let sum = format!(
                "INSERT INTO harness_counters SELECT $2, $3, COALESCE(SUM({}), 0) \
                 FROM harness_values WHERE namespace = $1 RETURNING total",
                row_weight()
            );
            db.one(sql!(sum, &place[0], WEIGHTS, &counter)).await?.unsigned()?
        }
    };
    let total = match reweigh(total, (old, new), quota) {
        Ok(total) => total,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let is_written = db.first(write(place, edit)).await?.is_some();
    if is_written && old != new {
        let save = "UPDATE harness_counters SET total = $3 WHERE namespace = $1 AND name = $2";
        db.all(sql!(save, WEIGHTS, counter, total)).await?;
    }
    Ok(Ok(is_written))
}

/// [`weight`] in SQL.
fn row_weight() -> String {
    format!("octet_length(name) + octet_length(value) + {ROW_BYTES}")
}

async fn weight_if_as_expected(
    db: &mut dyn Connection,
    [namespace, key]: &[String; 2],
    edit: &Edit,
) -> Stored<Option<u64>> {
    let (condition, expected): (_, Cell) = match edit {
        Edit::Set { version, .. } => ("revision = $3", (*version).into()),
        Edit::Replace { old, .. } => ("value = $3", old.into()),
        Edit::Remove => ("TRUE", Cell::Null),
    };
    let find = format!(
        "SELECT CASE WHEN {condition} THEN 1 ELSE 0 END, {} FROM harness_values WHERE {KEY}",
        row_weight()
    );
    Ok(match db.first(sql!(find, namespace, key, expected)).await? {
        Some(mut row) => row.flag()?.then_some(row.unsigned()?),
        None => matches!(edit, Edit::Set { version: 0, .. }).then_some(0),
    })
}

/// It gives a row if the key was as expected.
fn write([namespace, key]: [String; 2], edit: Edit) -> Statement {
    let update = |condition| {
        format!(
            "UPDATE harness_values SET revision = revision + 1, updated_at = @now, value = $4 \
             WHERE {KEY} AND {condition} RETURNING 1"
        )
    };
    let delete =
        |condition| format!("DELETE FROM harness_values WHERE {KEY} {condition} RETURNING 1");
    match edit {
        Edit::Set { version: 0, value } => sql!(
            "INSERT INTO harness_values VALUES ($1, $2, 1, @now, $3) \
             ON CONFLICT DO NOTHING RETURNING 1",
            namespace,
            key,
            value,
        ),
        Edit::Set { version, value } => {
            sql!(update("revision = $3"), namespace, key, version, value)
        }
        Edit::Replace { old, new: Some(new) } => {
            sql!(update("value = $3"), namespace, key, old, new)
        }
        Edit::Replace { old, new: None } => sql!(delete("AND value = $3"), namespace, key, old),
        Edit::Remove => sql!(delete(""), namespace, key),
    }
}
