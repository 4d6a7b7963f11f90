//! Reading a session from its end.

use futures::{StreamExt, TryStreamExt};
use harness_agent::{
    Error, Paged, Paging,
    testing::{Gate, Script, TestAgent},
};

use crate::support::*;

/// Every page, oldest first.
async fn pages<T>(
    turns: usize,
    read: impl AsyncFn(Paging) -> Result<Paged<T>, Error>,
) -> Vec<Vec<T>> {
    let (mut pages, mut cursor) = (Vec::new(), None);
    loop {
        let page = read(Paging::first(turns).after(cursor)).await.unwrap();
        pages.insert(0, page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return pages;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn pages_hold_whole_turns_and_add_up_to_the_session() {
    let agent = scripted([done()]).plugin(constant("look", 1)).start().await.unwrap();
    agent.say("first").await.unwrap();
    // The handle is older than most of the log, and one turn is longer than a read of the store.
    let session = session(&agent).await;
    for count in [1, 100, 2, 1, 3] {
        agent.model().push([calls(&vec!["look"; count]), done()]);
        agent.say("next").await.unwrap();
    }

    for (turns, expected_pages) in [(1, 6), (3, 2), (4, 2), (6, 1), (1000, 1)] {
        let said = pages(turns, async |paging| session.recent_transcript(paging).await).await;
        assert_eq!(said.len(), expected_pages);
        assert_eq!(said.concat(), session.transcript().await.unwrap());

        let events = pages(turns, async |paging| session.recent_events(paging).await).await;
        for (said, events) in said.iter().zip(&events) {
            assert_eq!(said[0].turn_id, events[0].turn_id);
            assert!(said[0].route.is_some());
        }
        let events = events.concat();
        let followed = session.events(Default::default()).take(events.len());
        assert_eq!(events, followed.try_collect::<Vec<_>>().await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn following_from_a_page_in_mid_answer_gives_the_rest_of_it() {
    let gate = Gate::new();
    let answer = Script::text("Half").then_wait(&gate).then_text(" and half.");
    let agent = scripted([done(), answer]).start().await.unwrap();
    agent.say("first").await.unwrap();
    let _turn = begin(&agent, "second").await;
    gate.reached().await;

    let session = session(&agent).await;
    let mut events = session.recent_events(Paging::first(1)).await.unwrap().items;
    let rest = session.events(events.last().unwrap().id);
    gate.open();
    events.extend(follow_turn(rest).await);
    let deltas = events.iter().filter_map(|event| match &event.kind {
        harness_agent::EventKind::Text { delta, .. } => Some(&**delta),
        _ => None,
    });
    assert_eq!(deltas.collect::<String>(), "Half and half.");
}

#[tokio::test(start_paused = true)]
async fn a_bad_page_and_a_session_that_is_gone_are_refused() {
    let agent = scripted([done(), done()]).start().await.unwrap();
    agent.say("first").await.unwrap();
    let session = session(&agent).await;
    let after = |cursor: &str| Paging::default().after(Some(cursor.to_owned()));
    for paging in [Paging::first(0), Paging::first(1001), after("x"), after("-1"), after("999")] {
        assert!(matches!(session.recent_events(paging).await, Err(Error::Invalid(_))));
    }

    session.clone().delete().await.unwrap();
    agent.ask(TestAgent::request("Another of the same id.")).await.unwrap();
    assert!(matches!(session.recent_events(Paging::default()).await, Err(Error::Deleted)));
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn the_end_of_a_long_session_takes_as_few_rows_as_that_of_a_short_one() {
    const ROWS: usize = 128;
    for turns in [40, 400] {
        let file = crate::stored_file::File::new().await;
        let agent = host(&file.store, vec![done(); turns]).start().await.unwrap();
        for _ in 0..turns {
            agent.say("next").await.unwrap();
        }
        let session = session(&agent).await;
        // Merely fetching a row that is not UTF-8 fails, so this counts the rows that are fetched.
        let read_with_only = async |rows| {
            file.execute(format!(
                "UPDATE harness_events SET body = CAST(x'ff' AS TEXT) \
                 WHERE seq <= (SELECT last_seq FROM harness_sessions) - {rows}"
            ))
            .await;
            let paging = Paging::first(10);
            (session.recent_transcript(paging.clone()).await, session.recent_events(paging).await)
        };
        let (said, events) = read_with_only(ROWS).await;
        assert_eq!(said.unwrap().items.len(), 20);
        assert!(events.unwrap().next_cursor.is_some());
        assert!(matches!(read_with_only(ROWS - 1).await, (Err(_), Err(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn entries_larger_than_a_page_change_nothing_that_is_read() {
    let (long, mut answer) = ("é".repeat(300_000), Script::default());
    for _ in 0..300 {
        answer = answer.then_text("word ".repeat(200));
    }
    let agent = scripted([done(), answer, done(), done()]).start().await.unwrap();
    for input in ["first", &long, &long, "last"] {
        agent.say(input).await.unwrap();
    }
    let session = session(&agent).await;
    let transcript = session.transcript().await.unwrap();
    assert_eq!(transcript.len(), 8);
    assert!(transcript.iter().step_by(2).all(|asked| asked.route.is_some()));
    let said = pages(1, async |paging| session.recent_transcript(paging).await).await;
    assert_eq!((said.len(), said.concat()), (4, transcript));

    let events = pages(1, async |paging| session.recent_events(paging).await).await.concat();
    assert_eq!(events.len(), 4 * 2 + 3 + 300);
    for seen in [0, 3, 4, 150, 304, 305] {
        let rest = session.events(events[seen].id).take(events.len() - seen - 1);
        assert_eq!(rest.try_collect::<Vec<_>>().await.unwrap(), events[seen + 1..]);
    }
}
