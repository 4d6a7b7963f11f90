//! The bytes are stored once for each tenant, and go with the last session that holds them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use harness_agent::{AttachmentStore, OmissionReason, Retention, Store, TurnRequest};
use harness_core::{Actor, BoxError};

use super::*;

/// `None` while it is down.
#[derive(Clone)]
struct Bucket(Arc<Mutex<Option<Objects>>>);

type Objects = BTreeMap<String, Vec<u8>>;

impl Bucket {
    fn store() -> (Self, Store) {
        let bucket = Self(Arc::new(Mutex::new(Some(Objects::new()))));
        (bucket.clone(), Store::memory().with_attachments(bucket))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Objects) -> T) -> Result<T, BoxError> {
        Ok(work(self.0.lock().unwrap().as_mut().ok_or("the bucket is down")?))
    }

    fn replace(&self, objects: Option<Objects>) -> Option<Objects> {
        std::mem::replace(&mut self.0.lock().unwrap(), objects)
    }

    fn len(&self) -> usize {
        self.with(|all| all.len()).unwrap()
    }
}

impl AttachmentStore for Bucket {
    async fn put(&self, key: &str, data: &[u8]) -> Result<(), BoxError> {
        self.with(|all| drop(all.insert(key.to_owned(), data.to_vec())))
    }

    async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
        self.with(|all| all.get(key).cloned())
    }

    async fn delete(&self, key: &str) -> Result<(), BoxError> {
        self.with(|all| drop(all.remove(key)))
    }
}

#[tokio::test]
async fn a_tenant_has_one_copy_which_goes_with_its_last_session() {
    let (bucket, store) = Bucket::store();
    let agent = host(&store, vec![done(); 3]).start().await.unwrap();
    let actors = [("ada", "acme"), ("bob", "acme"), ("ada", "globex")];
    let actors = actors.map(|(id, tenant)| Actor::user(id).with_tenant(tenant));
    for (actor, copies) in actors.iter().zip([1, 1, 2]) {
        let request = TurnRequest::new(actor.clone(), "Look.").session("s");
        agent.ask(request.attach(image("a")).attach(image("a"))).await.unwrap();
        assert_eq!(bucket.len(), copies);
    }
    for (actor, copies) in actors.iter().zip([2, 1, 0]) {
        let session = agent.session(actor, "s").await.unwrap();
        assert_eq!(session.attachment(image("a").hash()).await.unwrap().data(), image("a").data());
        session.delete().await.unwrap();
        assert_eq!(bucket.len(), copies);
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_fork_holds_what_it_copies_and_a_delete_leaves_nothing_in_the_file() {
    let file = crate::stored_file::File::new().await;
    let agent = host(&file.store, [calls(&["camera"]), done(), done(), done()]);
    let agent = agent.plugin(camera(image("shot"))).start().await.unwrap();
    let first = show(&agent, image("early")).await;
    show(&agent, image("late")).await;
    let stored = || ["early", "shot", "late"].map(|it| file.holds(&format!("~~~ {it}")));
    assert_eq!((stored(), file.holds("R0lGOD")), ([true; 3], false));

    let fork = session(&agent).await.fork(Some(&first.turn_id)).await.unwrap();
    let copy = agent.session(&TestAgent::actor(), &fork).await.unwrap();
    assert_eq!(copy.attachment(image("late").hash()).await.map_err(code_of), Err("NOT_FOUND"));
    session(&agent).await.delete().await.unwrap();
    assert_eq!(stored(), [true, true, false]);
    agent.ask(TestAgent::request("Still?").session(&fork)).await.unwrap();
    assert_eq!(seen(&agent), "early shot");
    copy.delete().await.unwrap();
    assert_eq!(stored(), [false; 3]);
}

#[tokio::test]
async fn an_export_has_the_bytes_of_each_once() {
    let agent = scripted([calls(&["camera"]), done(), done()]).plugin(camera(pdf("made")));
    let agent = agent.start().await.unwrap();
    show(&agent, image("twice")).await;
    show(&agent, image("twice")).await;
    let lists = export(&agent).await.into_iter().flat_map(|line| {
        [line["messages"][0]["attachments"].clone(), line["result"]["attachments"].clone()]
    });
    let all = lists.filter_map(|list| serde_json::from_value::<Vec<Attachment>>(list).ok());
    let data = Vec::from_iter(all.flatten().map(|it| it.data().to_vec()));
    assert_eq!(data, [image("twice").data(), pdf("made").data(), b""]);
}

#[tokio::test(start_paused = true)]
async fn retention_frees_them() {
    let ((bucket, store), age) = (Bucket::store(), Duration::from_secs(60));
    let agent = host(&store, [done()]).plugin(Retention::default().sessions(age));
    let agent = agent.start().await.unwrap();
    show(&agent, image("a")).await;
    assert_eq!(bucket.len(), 1);
    tokio::time::sleep(2 * age).await;
    assert_eq!(bucket.len(), 0);
}

#[tokio::test]
async fn a_repeat_joins_its_turn_and_a_refused_input_leaves_nothing() {
    let (bucket, store) = Bucket::store();
    let agent = host(&store, [done()]).start().await.unwrap();
    let ask = |label| agent.ask(TestAgent::request("go").invocation("go").attach(image(label)));
    assert_eq!(ask("a").await.unwrap(), ask("a").await.unwrap());
    assert_eq!(ask("b").await.map_err(code_of), Err("CONFLICT"));
    assert_eq!(bucket.len(), 1);
    session(&agent).await.delete().await.unwrap();
    assert_eq!(bucket.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_bucket_that_is_down_refuses_input_spares_a_result_and_is_cleared_later() {
    let (bucket, store) = Bucket::store();
    let agent = host(&store, [done(), calls(&["camera"]), done()]).plugin(camera(image("shot")));
    let agent = agent.start().await.unwrap();
    show(&agent, image("a")).await;
    let objects = bucket.replace(None);
    session(&agent).await.delete().await.unwrap();

    let refused = agent.ask(TestAgent::request("go").attach(image("b"))).await;
    assert_eq!(refused.map_err(code_of), Err("STORE_UNAVAILABLE"));
    let reply = agent.say("go").await.unwrap();
    assert_eq!(
        (codes(&agent).await, reply.omissions[0].reason),
        (vec!["ok".into()], OmissionReason::Missing)
    );

    bucket.replace(objects);
    assert_eq!(bucket.len(), 1);
    tokio::time::sleep(Duration::from_secs(601)).await;
    assert_eq!(bucket.len(), 0);
}

#[tokio::test]
async fn bytes_that_are_lost_become_a_note() {
    let (bucket, store) = Bucket::store();
    let agent = host(&store, vec![done(); 3]).start().await.unwrap();
    show(&agent, image("a")).await;
    bucket.replace(Some(Objects::new()));
    assert_eq!(agent.say("second").await.unwrap().omissions[0].reason, OmissionReason::Missing);
    assert_eq!(agent.say("third").await.unwrap().omissions, []);
    assert_eq!(all_seen(&agent), ["a", "", ""]);
    assert!(history(&agent)[0].contains("not in the store"));
    check_requests(&agent).await;
}
