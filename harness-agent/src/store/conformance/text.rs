//! The layers above keep their side of the contract, so that any text survives in every store.

use harness_core::Actor;
use serde_json::json;

use super::{AWKWARD_TEXT, on_every_store};
use crate::{
    Capability, Error, Risk, Store, StoreError, Surface, TurnRequest,
    testing::{Script, TestAgent},
};

on_every_store! {
    |store| &store;
    nul_survives_a_turn,
    an_id_with_nul_is_refused_before_it_reaches_the_store,
    a_key_is_any_text_of_up_to_1024_bytes,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    text: String,
}

async fn nul_survives_a_turn(store: &Store) {
    let (text, actor) = (AWKWARD_TEXT, Actor::user(AWKWARD_TEXT).with_tenant(AWKWARD_TEXT));
    let request = |input| TurnRequest::new(actor.clone(), input).session("s");
    let echo = Capability::write("echo", "Echoes.", async |note: Note, _| Ok(note.text));
    let first = TestAgent::builder()
        .store(store.clone())
        .script([Script::call("echo", json!({ "text": text })), Script::text(text)])
        .plugin(echo.risk(Risk::Low).expose([Surface::Agent]));
    let first = first.start().await.unwrap();
    first.ask(request(text).invocation("i")).await.unwrap();
    first.idle().await;

    // This one knows only what the store tells it.
    let second = TestAgent::builder().store(store.clone()).script([Script::text("done")]);
    let second = second.start().await.unwrap();
    assert_eq!(second.ask(request(text).invocation("i")).await.unwrap().message.content, text);
    second.ask(request("more")).await.unwrap();
    let asked = second.model().requests().remove(0);
    let said: Vec<_> = asked.messages.iter().map(|message| message.content()).collect();
    let result = format!(r#"{{"status":"ok","data":{}}}"#, json!(text));
    assert!(said.ends_with(&[text, "", result.as_str(), text, "more"]), "{said:?}");
}

async fn an_id_with_nul_is_refused_before_it_reaches_the_store(store: &Store) {
    let agent = TestAgent::builder().store(store.clone()).start().await.unwrap();
    let (actor, id) = (TestAgent::actor(), "a\0b");
    let errors = [
        agent.ask(TestAgent::request("hi").session(id)).await.err(),
        agent.ask(TestAgent::request("hi").invocation(id)).await.err(),
        agent.cancel(&actor, id).await.err(),
        agent.session(&actor, id).await.err(),
        agent.approval(&actor, id).await.err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::Invalid(_)))), "{errors:?}");
}

async fn a_key_is_any_text_of_up_to_1024_bytes(store: &Store) {
    let (values, mut random) = (store.values("n"), fastrand::Rng::with_seed(7));
    // Escapes make these up to six times as long, and chance keeps them from being compressed.
    for alphabet in ['\0'..='\x1f', '\0'..='\x2f', '\0'..='\x3f', '\0'..='\x7f', 'a'..='z'] {
        let key: String = (0..1024).map(|_| random.char(alphabet.clone())).collect();
        assert_eq!(values.set(&key, 0, &AWKWARD_TEXT).await, Ok(true), "{alphabet:?}");
        assert_eq!(values.get(&key).await, Ok(Some((1, AWKWARD_TEXT.to_owned()))));

        let longer = key + "k";
        assert_eq!(values.set(&longer, 0, &0).await, Err(StoreError::KeyTooLong { limit: 1024 }));
        assert_eq!(values.get::<u8>(&longer).await, Ok(None));
    }
}
