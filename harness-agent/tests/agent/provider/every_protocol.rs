//! What holds for each protocol, under whole turns.

use std::sync::Arc;

use harness_agent::{
    Capability, Risk, Surface,
    anthropic::AnthropicProtocol,
    gemini::GeminiProtocol,
    hooks::{CHOOSE_ROUTE, PRE_STEP},
    model::{Message, Model, ModelErrorKind, ModelRoute, RouteId},
    openai::ChatProtocol,
    provider::Protocol,
    responses::ResponsesProtocol,
    testing::{TestAgent, TestAgentBuilder},
};
use harness_core::plugin;
use serde_json::{Value, json};

use super::{
    anthropic,
    client::{Line, continued, question, send},
    gemini, responses,
    server::{DONE, Response, Server, delta, finish, fragment},
};
use crate::{
    fuzzing::{JSON_TOKENS, cases},
    log_schema::validator,
    support::export,
};

/// A provider whose first answer is "Well." with signed reasoning and a call of `echo`, and whose
/// second is "Done." It then repeats those.
struct Provider {
    name: &'static str,
    server: Server,
    adapter: Arc<dyn Model>,
    signed_call: Response,
}

impl Provider {
    async fn start<P: Protocol>(signed_call: Response, done: Response) -> Self {
        let responses = [&signed_call, &done].into_iter().cycle().take(8).cloned();
        let Line { server, adapter } = Line::<P>::playing(responses).await;
        Self { name: P::NAME, server, adapter: Arc::new(adapter), signed_call }
    }

    async fn all() -> [Self; 4] {
        let call = json!({"id": "a", "function": {"name": "echo", "arguments": r#"{"text":"a"}"#}});
        let said = delta(json!({"reasoning_content": "SIGNED", "content": "Well."}));
        let chat = Response::stream([said, fragment(call), finish("tool_calls"), DONE.to_owned()]);
        [
            Self::start::<ChatProtocol>(chat, Response::saying("Done.")).await,
            Self::start::<AnthropicProtocol>(anthropic::signed_call(), anthropic::done()).await,
            Self::start::<ResponsesProtocol>(responses::signed_call(), responses::done()).await,
            Self::start::<GeminiProtocol>(gemini::signed_call(), gemini::done()).await,
        ]
    }

    fn agent(&self) -> TestAgentBuilder {
        let echo = Capability::pure("test.echo", "Repeat.", |it: Value, _| async { Ok(it) });
        let echo = echo.tool_name("echo").input_schema(json!({"type": "object"}));
        TestAgent::builder()
            .plugin(ModelRoute::new("first", "m", Arc::clone(&self.adapter)))
            .configure(|settings| settings.default_route = Some(RouteId::new("first", "m")))
            .plugin(echo.risk(Risk::Low).expose([Surface::Agent]))
    }

    fn last_request(&self) -> String {
        self.server.requests().pop().unwrap().text
    }
}

#[tokio::test]
async fn each_request_starts_with_the_one_before_byte_for_byte() {
    for provider in Provider::all().await {
        let agent = provider.agent().start().await.unwrap();
        for input in ["One.", "Two.", "Three."] {
            assert_eq!(agent.say(input).await.unwrap().message.content, "Done.");
        }
        let requests = provider.server.requests();
        assert_eq!(requests.len(), 6);
        for (before, after) in requests.iter().zip(&requests[1..]) {
            let prefix = before.text.strip_suffix("]}").unwrap();
            assert!(after.text.starts_with(prefix), "{}\n{}", before.text, after.text);
        }
        // Each answer had the same call id, which the turn has replaced.
        assert_eq!(provider.last_request().matches("SIGNED").count(), 3, "{}", provider.name);
    }
}

#[tokio::test]
async fn the_log_has_the_items_and_the_usage_and_a_client_only_the_usage() {
    for provider in Provider::all().await.into_iter().skip(1) {
        let agent = provider.agent().start().await.unwrap();
        let usage = agent.say("Hello?").await.unwrap().usage;
        assert_eq!((usage.input, usage.cache_read, usage.reasoning), (200, 120, 30));

        let log = export(&agent).await;
        log.iter().for_each(|line| assert!(validator().is_valid(line), "{line}"));
        assert_eq!(log.last().unwrap()["usage"], json!(usage));
        let log = json!(log).to_string();
        assert!(log.contains("SIGNED") && !log.contains(&provider.server.url), "{log}");
    }
}

#[tokio::test]
async fn another_protocol_address_or_model_gets_the_call_and_not_the_items() {
    for first in 0..4 {
        for second in 0..5 {
            let (firsts, others) = (Provider::all().await, Provider::all().await);
            let (first, model) = (&firsts[first], if second < 4 { "m" } else { "other" });
            let second = others.get(second).unwrap_or(first);
            let hand_over = plugin("hand-over", move |ctx| async move {
                ctx.on_waterfall(&CHOOSE_ROUTE, move |mut choice, next| async move {
                    if choice.step == 2 {
                        choice.route = RouteId::new("second", model);
                    }
                    Ok(next.run(choice).await?)
                })?;
                Ok(())
            });
            let route = ModelRoute::new("second", model, Arc::clone(&second.adapter));
            let agent = first.agent().plugin(route).plugin(hand_over).start().await.unwrap();
            agent.say("Hello?").await.unwrap();
            let sent = second.last_request();
            assert!(sent.contains("Well.") && sent.contains("data"), "{sent}");
            assert!(!sent.contains("SIGNED"), "{} to {}: {sent}", first.name, second.name);

            // The first model still gets its own.
            agent.say("Again.").await.unwrap();
            let requests = first.server.requests();
            let again = requests.iter().find(|it| it.text.contains("Again.")).unwrap();
            assert!(again.text.contains("SIGNED"), "{}", again.text);
        }
    }
}

#[tokio::test]
async fn a_hook_that_rewrites_a_message_discards_its_items() {
    for provider in Provider::all().await.into_iter().skip(1) {
        let redact = plugin("redact", |ctx| async move {
            ctx.on_waterfall(&PRE_STEP, |mut step, next| async move {
                for message in &mut step.request.messages {
                    if let Message::Assistant(said) = Arc::make_mut(message) {
                        said.content = said.content.replace("Well.", "[hidden]");
                    }
                }
                Ok(next.run(step).await?)
            })?;
            Ok(())
        });
        provider.agent().plugin(redact).start().await.unwrap().say("Hello?").await.unwrap();
        let sent = provider.last_request();
        assert_eq!(
            ["[hidden]", "Well.", "SIGNED"].map(|it| sent.contains(it)),
            [true, false, false]
        );
    }
}

#[tokio::test]
async fn a_damaged_stream_gives_an_error_or_an_answer_that_can_be_sent_back() {
    async fn play<P: Protocol>(sound: &Response) {
        let body = sound.bytes();
        let damaged =
            cases(150).map(|mut case| sound.with_reads([&*case.mutate(&body, JSON_TOKENS)]));
        // Each is played for the request that follows it too.
        let damaged = Vec::from_iter(damaged.flat_map(|it| [it.clone(), it]));
        let (line, mut answers) = (Line::<P>::playing(damaged.clone()).await, 0);
        for _ in 0..damaged.len() / 2 {
            let next = match line.send(&question()).await {
                Ok(answer) => continued(question(), &answer),
                Err(error) => {
                    assert_ne!(error.kind(), ModelErrorKind::Timeout, "{error}");
                    question()
                }
            };
            answers += usize::from(next.messages.len() > 1);
            send(&line.adapter, &next).await.ok();
        }
        assert!((1..damaged.len() / 2).contains(&answers), "{}: {answers}", P::NAME);
    }
    let [_, anthropic, responses, gemini] = Provider::all().await;
    play::<AnthropicProtocol>(&anthropic.signed_call).await;
    play::<ResponsesProtocol>(&responses.signed_call).await;
    play::<GeminiProtocol>(&gemini.signed_call).await;
}
