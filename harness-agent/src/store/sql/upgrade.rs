//! The part of a migration that lies inside JSON. It edits values rather than today's types, so
//! that it goes on doing what it did when those change.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    database::{Connection, Row, sql},
    inbox::name,
};
use crate::{json, record::Envelope, store::Stored};

const PAGE: usize = 256;
/// Where format 1 kept the calls that had an idempotency key.
const CLAIMS: &str = r#""harness/calls""#;

/// What cannot be read is left as it is, to be reported when it is used, as it would have been.
pub(super) async fn to_format_2(db: &mut dyn Connection) -> Stored<()> {
    types(db).await?;
    open_approvals(db).await?;
    reserved_keys(db).await?;
    claims(db).await?;
    notices(db).await
}

fn object(row: &mut Row) -> Stored<Option<Value>> {
    let value = row.optional_text()?.and_then(|text| json::decode::<Value>(&text).ok());
    Ok(value.filter(Value::is_object))
}

fn upgraded(envelope: &Value) -> Value {
    let Ok(mut envelope) = json::decode::<Envelope>(&envelope.to_string()) else {
        return envelope.clone();
    };
    envelope.upgrade();
    json::to_value(&envelope)
}

/// The rows of `query`, one page at a time. It starts with `no`, and takes the last one as `$1`.
async fn page(db: &mut dyn Connection, query: &str, after: i64) -> Stored<Vec<Row>> {
    db.all(sql!(format!("{query} AND no > $1 ORDER BY no LIMIT $2"), after, PAGE)).await
}

/// Format 1 had an approval's types only in its terms.
async fn types(db: &mut dyn Connection) -> Stored<()> {
    let approvals = "SELECT no, terms FROM harness_executions WHERE types = ''";
    let mut no = 0;
    while let rows = page(db, approvals, no).await?
        && !rows.is_empty()
    {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for mut row in rows {
            no = row.integer()?;
            let Some(terms) = object(&mut row)? else { continue };
            alike.entry(name(&terms["types"])).or_default().push(no);
        }
        for (types, numbers) in alike {
            let save = "UPDATE harness_executions SET types = $2 WHERE no IN @list";
            db.all(sql!(save, json::encode(&numbers), types)).await?;
        }
    }
    Ok(())
}

/// A payload with no state is done, so only those that are not need one.
async fn open_approvals(db: &mut dyn Connection) -> Stored<()> {
    let open = "SELECT no, status, terms, payload FROM harness_executions WHERE due_at IS NOT NULL";
    let mut no = 0;
    while let rows = page(db, open, no).await?
        && !rows.is_empty()
    {
        for mut row in rows {
            no = row.integer()?;
            let (status, terms, payload) = (row.text()?, object(&mut row)?, object(&mut row)?);
            let Some((terms, mut payload)) = terms.zip(payload) else { continue };
            payload["state"] = json!(match &*status {
                "pending" => "pending",
                "approved" => "ready",
                _ => "running",
            });
            if terms["route"].is_object() {
                payload["job"] =
                    json!({ "route": terms["route"], "options": { "scope": terms["scope"] } });
                payload["isAwaited"] = json!(true);
            }
            let execution_id = terms["executionId"].as_str().map(str::to_owned);
            let save =
                "UPDATE harness_executions SET execution_id = $2, payload = $3 WHERE no = $1";
            db.all(sql!(save, no, execution_id, payload.to_string())).await?;
        }
    }
    Ok(())
}

/// A host could die between storing a keyed call's approval and noting that under the key.
async fn reserved_keys(db: &mut dyn Connection) -> Stored<()> {
    let keyed =
        "SELECT no, terms FROM harness_executions WHERE session IS NULL AND call_key IS NOT NULL";
    let mut no = 0;
    while let rows = page(db, keyed, no).await?
        && !rows.is_empty()
    {
        for mut row in rows {
            no = row.integer()?;
            let Some(mut terms) = object(&mut row)? else { continue };
            let owner =
                json!({ "tenant": terms["actor"]["tenant"], "actor": terms["actor"]["id"] });
            let key = json::digest(&json!([owner, terms["idempotencyKey"]]));
            let take = "DELETE FROM harness_values WHERE namespace = $1 AND name = $2 \
                AND value LIKE '%,\"reserved\":{}}' RETURNING value";
            let Some(mut claim) = db.first(sql!(take, CLAIMS, json::encode(&key))).await? else {
                continue;
            };
            terms["requestHash"] = object(&mut claim)?.unwrap_or_default()["fingerprint"].take();
            let save = "UPDATE harness_executions SET key = $2, terms = $3 WHERE no = $1";
            db.all(sql!(save, no, key, terms.to_string())).await?;
        }
    }
    Ok(())
}

/// A claim had only the hashes of its owner and its request. A repeat brings the rest.
async fn claims(db: &mut dyn Connection) -> Stored<()> {
    let take = "DELETE FROM harness_values WHERE namespace = $1 AND name IN \
        (SELECT name FROM harness_values WHERE namespace = $1 LIMIT $2) \
        RETURNING name, updated_at, value";
    while let rows = db.all(sql!(take, CLAIMS, PAGE)).await?
        && !rows.is_empty()
    {
        for mut row in rows {
            let (key, written_at) = (row.text()?.trim_matches('"').to_owned(), row.integer()?);
            let claim = object(&mut row)?.unwrap_or_default();
            let payload = match (&claim["running"]["execution"], &claim["answered"]) {
                _ if claim["reserved"].is_object() => continue,
                (start, Value::Null) if start.is_object() => {
                    json!({ "state": "interrupted", "execution": start })
                }
                (_, answer) if answer.is_object() => json!({ "outcome": upgraded(answer) }),
                // A key that was forgotten would let its call run again.
                _ => json!("damaged"),
            };
            let terms = json!({
                "executionId": key, "capabilityId": "", "actor": { "id": "", "kind": "user" },
                "surface": "direct", "scope": [], "requestHash": claim["fingerprint"],
                "inputHash": "", "types": [],
            });
            let insert = "INSERT INTO harness_executions (id, key, tenant, actor, fingerprint, \
                status, created_at, expires_at, settled_at, terms, payload) \
                VALUES ($1, $1, '', '', '', 'none', $2, $2, $2, $3, $4)";
            db.all(sql!(insert, key, written_at, terms.to_string(), payload.to_string())).await?;
        }
    }
    Ok(())
}

/// The outcome of an approval, on its way through an inbox, was a prompt with a notice.
async fn notices(db: &mut dyn Connection) -> Stored<()> {
    let queued =
        "SELECT position, request FROM harness_turns WHERE outcome IS NULL AND fingerprint = ''";
    for mut row in db.all(sql!(queued)).await? {
        let position = row.integer()?;
        let Some(mut request) = object(&mut row)? else { continue };
        let (notice, scope) = (&request["input"]["notice"], &request["input"]["scope"]);
        let ended = &notice["resolution"];
        if !ended.is_object() {
            continue;
        }
        let settlement = json!({
            "id": ended["approvalId"], "capabilityId": ended["capabilityId"],
            "outcome": upgraded(&ended["outcome"]), "execution": notice["execution"],
            "review": { "approvalId": ended["approvalId"], "status": ended["status"], "comment": ended["comment"] },
        });
        request["input"] = json!({
            "resolution": { "settlement": settlement, "startsTurn": notice["startsTurn"], "steps": 0 },
            "scope": scope.as_array().cloned().unwrap_or_default(),
        });
        let save = "UPDATE harness_turns SET taken = 1, request = $2 WHERE position = $1";
        db.all(sql!(save, position, request.to_string())).await?;
    }
    Ok(())
}
