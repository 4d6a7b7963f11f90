//! What each list costs in large tables, by the database's own counts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::*;
use crate::{
    store::sql::{Postgres, Sqlite, database::Connection},
    testing::ScratchSchema,
};

const ROWS: u64 = 20_000;
const PAGE: usize = 10;

/// A database that can say how much work a query was.
#[async_trait]
trait Measure: Database {
    /// The most that a page may cost, which is far less than a table's rows.
    const BUDGET: u64;

    async fn cost(&self, query: Statement) -> Stored<(Vec<Row>, u64)>;
}

/// In steps of its virtual machine, of which a row that is passed over takes at least three.
#[async_trait]
impl Measure for Sqlite {
    const BUDGET: u64 = ROWS / 4;

    async fn cost(&self, query: Statement) -> Stored<(Vec<Row>, u64)> {
        self.measure(query).await
    }
}

/// In the rows that it has read of tables and indexes.
#[async_trait]
impl Measure for Postgres {
    const BUDGET: u64 = ROWS / 40;

    async fn cost(&self, query: Statement) -> Stored<(Vec<Row>, u64)> {
        const READ: &str = "SELECT CAST(SUM(pg_stat_get_xact_tuples_returned(oid)) AS BIGINT) \
            FROM pg_class WHERE relnamespace = CAST(current_schema() AS regnamespace)";
        self.write(|db| {
            Box::pin(async move {
                let before = db.one(sql!(READ)).await?.unsigned()?;
                let rows = db.all(query).await?;
                Ok((rows, db.one(sql!(READ)).await?.unsigned()? - before))
            })
        })
        .await
    }
}

/// Adds up the cost of all that is read.
struct Metered<D>(D, AtomicU64);

#[async_trait]
impl<D: Measure> Database for Metered<D> {
    async fn read(&self, statement: Statement) -> Stored<Vec<Row>> {
        let (rows, cost) = self.0.cost(statement).await?;
        self.1.fetch_add(cost, Relaxed);
        Ok(rows)
    }

    async fn write<T, F>(&self, change: F) -> Stored<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut dyn Connection) -> BoxFuture<'c, Stored<T>> + Send + 'static,
    {
        self.0.write(change).await
    }

    async fn close(&self) {
        self.0.close().await;
    }
}

/// Of each kind of name, `old` has the first half of the rows and `new` the second, so each is
/// common and yet absent from one end. `rare` has one row in the middle.
async fn fill(database: &impl Database) {
    let half = ROWS / 2;
    let rows = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {ROWS}), \
         names AS (SELECT n, '\"' || n || '\"' AS id, \
            CASE WHEN n < {half} THEN '\"old\"' WHEN n > {half} THEN '\"new\"' ELSE '\"rare\"' END AS name, \
            CASE WHEN n = {half} + 1 THEN '\"rare\"' ELSE 'null' END AS tenant FROM numbers)"
    );
    let fills = [
        "harness_sessions (tenant, actor, id, title, created_at, updated_at) \
         SELECT tenant, name, id, '', 0, 0",
        "harness_audit (tenant, actor, capability, execution_id, body) \
         SELECT tenant, name, name, id, ''",
        "harness_executions (id, tenant, actor, types, status, due_at, fingerprint, created_at, \
            expires_at, terms) \
         SELECT id, tenant, name, '[' || name || ']', \
            CASE WHEN n % 2 = 0 THEN 'pending' ELSE 'consumed' END, \
            CASE WHEN n % 2 = 0 THEN 99999999999999 END, id, 0, 99999999999999, ''",
    ];
    for fill in fills {
        let fill = sql!(format!("{rows} INSERT INTO {fill} FROM names ORDER BY n"));
        database.write(|db| db.all(fill)).await.unwrap();
    }
}

async fn every_list_is_cheap<D: Measure>(database: D) {
    let store = Sql(Metered(database, AtomicU64::new(0)));
    let check = |what: String, length: usize| {
        let cost = store.0.1.swap(0, Relaxed);
        assert!(length <= PAGE && cost <= D::BUDGET, "{what}: {length} rows cost {cost}");
        length
    };
    let names = ["old", "new", "rare", "absent"];
    let or_none = || names.map(|name| Some(name.to_owned())).into_iter().chain([None]);
    let (mut sessions, mut approvals, mut records) = (0, 0, 0);

    for (tenant, cursor) in [(None, i64::MAX), (None, ROWS as i64 / 4), (Some("rare"), i64::MAX)] {
        for name in names {
            let reader = &Owner { tenant: tenant.map(str::to_owned), actor: name.to_owned() };
            let page = store.sessions(reader, cursor, PAGE).await.unwrap();
            sessions += check(format!("sessions of {reader:?}"), page.len());

            let is_of_its_name = |types: &BTreeSet<String>| types.contains(name);
            let rights: [Option<MayDecide<'_>>; 3] = [None, Some(&is_of_its_name), Some(&|_| true)];
            for (kind, may_decide) in rights.into_iter().enumerate() {
                for status in [None, Some(Pending), Some(Expired), Some(Rejected)] {
                    let query =
                        ApprovalFilter { reader, may_decide, status, before: cursor, limit: PAGE };
                    let page = store.approvals(query).await.unwrap();
                    approvals += check(format!("{status:?} for {reader:?}, {kind}"), page.len());
                }
            }
        }

        let after = if cursor == i64::MAX { 0 } else { cursor };
        for (actor, capability_id) in or_none().flat_map(|a| or_none().map(move |c| (a.clone(), c)))
        {
            for (execution, is_newest_first) in [(None, false), (None, true), (Some("7"), true)] {
                let filter = AuditFilter {
                    actor: actor.clone(),
                    capability_id: capability_id.clone(),
                    execution_id: execution.map(str::to_owned),
                    is_newest_first,
                };
                let page = store.audit(tenant, &filter, after, PAGE).await.unwrap();
                records += check(format!("{filter:?} of {tenant:?} after {after}"), page.len());
            }
        }
    }
    assert!([sessions, approvals, records].iter().all(|found| *found > 3 * PAGE));
    store.close().await;
}

#[tokio::test]
async fn no_list_reads_much_of_its_table_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let database = Sqlite::open(&folder.path().join("db")).await.unwrap();
    fill(&database).await;
    every_list_is_cheap(database).await;
}

#[tokio::test]
async fn no_list_reads_much_of_its_table_on_postgres_by_either_kind_of_plan() {
    let schema = ScratchSchema::create().await;
    let database = Postgres::connect(schema.url()).await.unwrap();
    fill(&database).await;
    let analyze = sql!("ANALYZE harness_sessions, harness_audit, harness_executions");
    database.write(|db| db.all(analyze)).await.unwrap();
    database.close().await;

    for mode in ["force_custom_plan", "force_generic_plan"] {
        let url = format!("{}&options[plan_cache_mode]={mode}", schema.url());
        every_list_is_cheap(Postgres::connect(&url).await.unwrap()).await;
    }
}
