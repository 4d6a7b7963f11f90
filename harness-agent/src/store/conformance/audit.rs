use super::*;

on_every_store! {
    records_are_selected_by_tenant_and_by_each_field,
    records_come_in_order_and_in_pages,
}

fn record(owner: Owner, capability: Option<&str>, execution: &str, body: &str) -> AuditRow {
    let capability_id = capability.map(str::to_owned);
    let (execution_id, body) = (execution.to_owned(), body.to_owned());
    AuditRow { owner, line: AuditLine { capability_id, execution_id, body } }
}

async fn records_are_selected_by_tenant_and_by_each_field(db: &dyn Backend) {
    let rows = vec![
        record(ada(), Some("pay"), "1", "a"),
        record(ada(), None, "2", "b"),
        record(owner(None, "bob"), Some("pay"), "2", "c"),
        record(owner(Some(AWKWARD_TEXT), AWKWARD_TEXT), Some(AWKWARD_TEXT), AWKWARD_TEXT, "d"),
    ];
    db.append_audit(rows.clone()).await.unwrap();

    let awkward = Some(AWKWARD_TEXT);
    let cases = [
        (None, [None, None, None], "abc"),
        (None, [Some("ada"), None, None], "ab"),
        (None, [None, Some("pay"), None], "ac"),
        (None, [None, None, Some("2")], "bc"),
        (None, [Some("ada"), Some("pay"), Some("2")], ""),
        (awkward, [awkward; 3], "d"),
        (Some("null"), [None; 3], ""),
    ];
    for (tenant, fields, expected) in cases {
        let [actor, capability_id, execution_id] = fields.map(|field| field.map(str::to_owned));
        let filter = AuditFilter { actor, capability_id, execution_id, is_newest_first: false };
        let found = db.audit(tenant, &filter, 0, 9).await.unwrap();
        assert_eq!(found.iter().map(|(_, line)| &*line.body).collect::<String>(), expected);
        assert!(found.iter().all(|(_, line)| rows.iter().any(|row| row.line == *line)));

        let (filter, mut newest) = (AuditFilter { is_newest_first: true, ..filter }, Vec::new());
        while let Some(row) = db
            .audit(tenant, &filter, newest.last().map_or(0, |(no, _)| *no), 1)
            .await
            .unwrap()
            .pop()
        {
            newest.push(row);
        }
        assert!(newest.iter().eq(found.iter().rev()));
    }
}

async fn records_come_in_order_and_in_pages(db: &dyn Backend) {
    let written: Vec<String> = (0..600).map(|n| format!("[{n}, {AWKWARD_JSON}]")).collect();
    for batch in written.chunks(256) {
        let rows = batch.iter().map(|body| record(ada(), None, "1", body));
        db.append_audit(rows.collect()).await.unwrap();
    }

    let (filter, mut read, mut after) = (AuditFilter::default(), Vec::new(), 0);
    for length in [250, 250, 100, 0] {
        let page = db.audit(None, &filter, after, 250).await.unwrap();
        assert_eq!(page.len(), length);
        after = page.last().map_or(after, |(no, _)| *no);
        read.extend(page.into_iter().map(|(_, line)| line.body));
    }
    assert_eq!(read, written);
}
