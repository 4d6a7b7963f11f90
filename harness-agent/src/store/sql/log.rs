//! A log's entries, of which a fork has the first in other sessions' rows.
//!
//! An entry never changes, and goes only once no session has it. So a page may be put together from
//! several reads: either they give all of it, or its session has been deleted meanwhile.

use std::collections::HashMap;

use super::{
    Sql,
    database::{Cell, Connection, Database, Lock, Row, Statement, insert, sql},
    holds,
};
use crate::store::{line::Part, *};

/// Columns of the entry `e`, of which there may be none.
const TEXT: &str = "e.body, e.part";
const SIZE: &str = "COALESCE(octet_length(e.body) + e.part_bytes, 0), ''";

/// The number up to which the session `$1` has its entries from others, with the number and the
/// `columns` of each of its own after `$2` and up to `$3`. With no entry, that number is 0.
fn own(columns: &str) -> String {
    format!(
        "SELECT COALESCE(f.through, 0), COALESCE(e.seq, 0), {columns} FROM harness_sessions s \
         LEFT JOIN harness_forks f ON f.session = s.no \
         LEFT JOIN harness_events e ON e.session = s.no AND e.seq > $2 AND e.seq <= $3 \
         WHERE s.no = $1"
    )
}

/// The sessions whose own entries `session` has after `after_seq`, in order, each with the last.
fn sources(session: SessionNo, after_seq: u64) -> Statement {
    sql!(
        "WITH RECURSIVE links (source, through) AS ( \
            SELECT source, through FROM harness_forks WHERE session = $1 AND through > $2 \
            UNION ALL SELECT f.source, f.through FROM links \
                JOIN harness_forks f ON f.session = links.source WHERE f.through > $2) \
         SELECT source, through FROM links ORDER BY through",
        session,
        after_seq,
    )
}

impl<D: Database> Sql<D> {
    pub(super) async fn read_lines(
        &self,
        session: SessionNo,
        after_seq: u64,
        last_seq: u64,
    ) -> Stored<Option<Vec<String>>> {
        let own = self.0.read(sql!(own(TEXT), session, after_seq, last_seq)).await?;
        let Some(page) = self.with_inherited(own, TEXT, session, after_seq, last_seq).await? else {
            return Ok(None);
        };
        let mut lines = Vec::with_capacity(page.len());
        for mut entry in page {
            let mut line = entry.text()?;
            if let Some(last) = entry.optional_text()?
                && !self.add_parts(&mut line, last).await?
            {
                return self.explain_gap(session).await;
            }
            lines.push(line);
        }
        Ok(Some(lines))
    }

    pub(super) async fn read_ahead(
        &self,
        session: SessionNo,
        (after_seq, after_chunks): (u64, usize),
        last_seq: u64,
    ) -> Stored<Option<Ahead>> {
        // In one statement, since the next entry replaces the drafts.
        let ahead = format!(
            "SELECT 0, own.* FROM ({}) AS own \
             UNION ALL SELECT 1, through, 0, 0, body FROM harness_drafts \
                WHERE session = $1 AND after_seq = $2 AND through > $4",
            own(SIZE)
        );
        let (mut own, mut drafts) = (Vec::new(), Vec::new());
        for mut row in self.0.read(sql!(ahead, session, after_seq, last_seq, after_chunks)).await? {
            if row.flag()? {
                let (through, _, _) = (row.unsigned()? as usize, row.integer()?, row.integer()?);
                drafts.push(Draft { through, body: row.text()? });
            } else {
                own.push(row);
            }
        }
        drafts.sort_unstable_by_key(|draft| draft.through);
        let Some(page) = self.with_inherited(own, SIZE, session, after_seq, last_seq).await? else {
            return Ok(None);
        };
        let sizes = page.into_iter().map(|mut entry| Ok(entry.unsigned()? as usize));
        Ok(Some(Ahead { sizes: sizes.collect::<Stored<_>>()?, drafts }))
    }

    /// The `columns` of each entry of a page, given the rows of [`own`].
    async fn with_inherited(
        &self,
        own: Vec<Row>,
        columns: &str,
        session: SessionNo,
        after_seq: u64,
        last_seq: u64,
    ) -> Stored<Option<Vec<Row>>> {
        let (mut last_inherited, mut entries) = (None, Vec::new());
        for mut row in own {
            last_inherited = Some(row.unsigned()?.min(last_seq));
            entries.push((row.unsigned()?, row));
        }
        let Some(last_inherited) = last_inherited else { return Ok(None) };
        entries.retain(|(seq, _)| *seq != 0);
        entries.sort_unstable_by_key(|(seq, _)| *seq);

        let mut page = Vec::new();
        if after_seq < last_inherited {
            let run = format!(
                "SELECT {columns} FROM harness_events e \
                 WHERE session = $1 AND seq > $2 AND seq <= $3 ORDER BY seq"
            );
            let mut seq = after_seq;
            for mut link in self.0.read(sources(session, after_seq)).await? {
                let (source, through) = (link.integer()?, link.unsigned()?.min(last_seq));
                if seq < through {
                    page.extend(self.0.read(sql!(run.clone(), source, seq, through)).await?);
                    seq = through;
                }
            }
            if page.len() as u64 != last_inherited - after_seq {
                return self.explain_gap(session).await;
            }
        }
        page.extend(entries.into_iter().map(|(_, entry)| entry));
        Ok(Some(page))
    }

    /// Adds the parts up to `last` to `line`, and says whether they are all there.
    async fn add_parts(&self, line: &mut String, last: String) -> Stored<bool> {
        // A union, so that it ends even if a damaged table has a circle.
        let chain = sql!(
            "WITH RECURSIVE chain (hash, parent) AS ( \
                SELECT hash, parent FROM harness_parts WHERE hash = $1 \
                UNION SELECT p.hash, p.parent FROM chain JOIN harness_parts p ON p.hash = chain.parent) \
             SELECT parent, hash, (SELECT body FROM harness_parts WHERE hash = chain.hash) FROM chain",
            &last,
        );
        let by_parent = |mut row: Row| Ok((row.optional_text()?, (row.text()?, row.text()?)));
        let mut after = HashMap::<_, _>::from_iter(self.rows(chain, by_parent).await?);
        line.reserve_exact(after.values().map(|(_, text)| text.len()).sum());
        let mut reached = None;
        while let Some((hash, text)) = after.remove(&reached) {
            line.push_str(&text);
            reached = Some(hash);
        }
        Ok(reached == Some(last))
    }

    /// Rows are missing, which is right only if the session has been deleted.
    async fn explain_gap<T>(&self, session: SessionNo) -> Stored<Option<T>> {
        let exists = sql!("SELECT 1 FROM harness_sessions WHERE no = $1", session);
        if self.0.read(exists).await?.is_empty() {
            return Ok(None);
        }
        Err(StoreError::Unreadable("the database lacks rows that the session's log shares".into()))
    }
}

/// The source's row is locked so that whoever deletes it sees the new link.
pub(super) async fn fork(
    db: &mut dyn Connection,
    from: SessionNo,
    prefix: Prefix,
    id: String,
) -> Stored<bool> {
    let Prefix { last_seq, summary_seq, then, attachments } = prefix;
    db.lock(Lock::SessionExists(from)).await?;
    let create = sql!(
        "INSERT INTO harness_sessions \
            (tenant, actor, id, title, created_at, updated_at, last_seq, checkpoint_seq) \
         SELECT tenant, actor, $2, title, @now, @now, $3, $4 FROM harness_sessions \
         WHERE no = $1 RETURNING no",
        from,
        id,
        last_seq + then.len() as u64,
        summary_seq,
    );
    let Some(mut created) = db.first(create).await? else { return Ok(false) };
    let fork = created.integer()?;
    if last_seq > 0 {
        let earlier = db.first(sources(from, last_seq - 1)).await?;
        let source = earlier.map_or(Ok(from), |mut link| link.integer())?;
        db.all(sql!("INSERT INTO harness_forks VALUES ($1, $2, $3)", fork, source, last_seq))
            .await?;
    }
    holds::copy(db, (from, fork), attachments).await?;
    add_entries(db, fork, last_seq, then.into_iter().map(Line::from).collect()).await?;
    Ok(true)
}

/// Whoever adds parts has the owner's [`Lock::Sharing`].
pub(super) async fn add_entries(
    db: &mut dyn Connection,
    session: SessionNo,
    after_seq: u64,
    entries: Vec<Line>,
) -> Stored<()> {
    let part = |it: &Part| [(&it.hash).into(), it.parent.clone().into(), (&it.text).into()];
    let parts = parts(&entries).into_iter().map(part).collect();
    insert(db, "harness_parts", parts, "ON CONFLICT DO NOTHING").await?;
    let entry = |(seq, line): (u64, Line)| -> [Cell; 5] {
        let (part, part_bytes) = line.tail();
        [session.into(), seq.into(), line.head.into(), part.into(), part_bytes.into()]
    };
    insert(db, "harness_events", (after_seq + 1..).zip(entries).map(entry).collect(), "").await
}

/// In one order for all, so that no two who add the same ones wait for each other.
pub(super) fn parts(entries: &[Line]) -> Vec<&Part> {
    let mut parts = Vec::from_iter(entries.iter().flat_map(|line| &line.parts));
    parts.sort_unstable_by_key(|part| &part.hash);
    parts
}
