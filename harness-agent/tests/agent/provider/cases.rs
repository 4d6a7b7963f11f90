//! The files in `tests/provider-streams`. `docs/providers.md` describes their format.

use std::{collections::HashSet, fs, time::Duration};

use futures::future::join_all;
use harness_agent::model::{Answer, FinishReason, ModelError, ModelErrorKind, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::{Outcome, follow_up, has_nine_characters, question, send},
    server::{Response, Server},
};

#[derive(Deserialize)]
pub(super) struct Case {
    #[serde(skip)]
    pub(super) name: String,
    #[serde(flatten)]
    pub(super) response: Response,
    pub(super) expect: Expect,
}

/// Unknown fields are refused, so that no expectation goes unchecked.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Expect {
    Error { error: ExpectedError },
    Answer(ExpectedAnswer),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ExpectedError {
    kind: ModelErrorKind,
    retryable: bool,
    message_contains: Option<String>,
    retry_after_seconds: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ExpectedAnswer {
    pub(super) text: String,
    pub(super) tool_calls: Vec<ExpectedCall>,
    finish: FinishReason,
    reasoning: Option<String>,
    usage: Option<Usage>,
    replay: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ExpectedCall {
    id: Option<String>,
    pub(super) name: String,
    pub(super) arguments: Option<Value>,
    raw_arguments: Option<String>,
}

pub(super) fn all() -> Vec<Case> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/provider-streams");
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!paths.is_empty(), "there are no cases in {folder}");
    paths.sort();
    let read = |path: &std::path::PathBuf| {
        let name = path.file_name().unwrap().display().to_string();
        let case = serde_json::from_slice(&fs::read(path).unwrap());
        Case { name: name.clone(), ..case.unwrap_or_else(|error| panic!("{name}: {error}")) }
    };
    paths.iter().map(read).collect()
}

impl Expect {
    pub(super) fn check(&self, outcome: &Outcome, name: &str) {
        match (self, outcome) {
            (Self::Answer(expected), Ok(answer)) => expected.check(answer, name),
            (Self::Error { error: expected }, Err(error)) => expected.check(error, name),
            _ => panic!("{name}: did not expect {outcome:?}"),
        }
    }
}

impl ExpectedError {
    pub(super) fn check(&self, error: &ModelError, name: &str) {
        assert_eq!(
            (error.kind(), error.is_retryable(), error.retry_after()),
            (self.kind, self.retryable, self.retry_after_seconds.map(Duration::from_secs)),
            "{name}: {error}"
        );
        if let Some(part) = &self.message_contains {
            assert!(error.to_string().contains(part), "{name}: {error}");
        }
    }
}

impl ExpectedAnswer {
    fn check(&self, answer: &Answer, name: &str) {
        let message = &answer.message;
        assert_eq!((&message.content, answer.finish_reason), (&self.text, self.finish), "{name}");
        if let Some(reasoning) = &self.reasoning {
            assert_eq!(&message.reasoning, reasoning, "{name}");
        }
        if let Some(usage) = self.usage {
            assert_eq!(answer.usage, usage, "{name}");
        }
        assert_eq!(message.calls.len(), self.tool_calls.len(), "{name}");
        let mut ids = HashSet::new();
        for (call, expected) in message.calls.iter().zip(&self.tool_calls) {
            assert!(ids.insert(&call.id), "{name}: {} is used twice", call.id);
            match &expected.id {
                Some(id) => assert_eq!(&call.id, id, "{name}"),
                None => assert!(has_nine_characters(&call.id), "{name}: {}", call.id),
            }
            assert_eq!(call.name, expected.name, "{name}");
            assert_eq!(serde_json::from_str(&call.arguments).ok(), expected.arguments, "{name}");
            if let Some(raw) = &expected.raw_arguments {
                assert_eq!(&call.arguments, raw, "{name}");
            }
        }
    }

    /// `sent` is the answer's message in the next request.
    pub(super) fn check_replay(&self, sent: &Value, name: &str) {
        let replay = self.replay.clone().unwrap_or(json!({"role": "assistant"}));
        assert!(contains(sent, &replay), "{name}: {sent} lacks {replay}");
    }
}

fn contains(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected
            .iter()
            .all(|(key, expected)| actual.get(key).is_some_and(|value| contains(value, expected))),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(value, expected)| contains(value, expected))
        }
        _ => actual == expected,
    }
}

#[tokio::test]
async fn every_case_has_its_expected_outcome() {
    join_all(all().into_iter().map(|Case { name, response, expect }| async move {
        let server = Server::start([response, Response::saying("Done.")]).await;
        let adapter = server.adapter().build().unwrap();
        let outcome = send(&adapter, &question()).await;
        expect.check(&outcome, &name);
        if let (Expect::Answer(expected), Ok(answer)) = (expect, outcome) {
            send(&adapter, &follow_up(&answer)).await.unwrap();
            expected.check_replay(&server.last_body()["messages"][1], &name);
        }
    }))
    .await;
}
