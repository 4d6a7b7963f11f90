//! What the binary exports over OTLP.

#![cfg(feature = "otel")]

use http::Method;
use opentelemetry_proto::tonic::trace::v1::{Span, status::StatusCode};
use serde_json::json;

use super::support::{Answer, ClosedPort, Collector, Home, Mock, Response, assert_has, attribute};

const POLICY: &str = "[[policy]]\nname = 'p'\nids = ['now']\ndecision = 'require-approval'\n";
const CALL: &str = "agent.capability_call";

/// The names of `span` and all below it.
fn tree(spans: &[Span], span: &Span) -> String {
    let children = spans.iter().filter(|child| child.parent_span_id == span.span_id);
    match children.map(|child| tree(spans, child)).collect::<Vec<_>>().join(", ") {
        children if children.is_empty() => span.name.clone(),
        children => format!("{}({children})", span.name),
    }
}

fn named<'a>(spans: &'a [Span], name: &str) -> Vec<&'a Span> {
    spans.iter().filter(|span| span.name == name).collect()
}

/// `ok`, or the error's code.
fn outcome(span: &Span) -> String {
    match (
        span.status.clone().unwrap_or_default().code(),
        attribute(&span.attributes, "error.type"),
    ) {
        (StatusCode::Ok, None) => "ok".to_owned(),
        (StatusCode::Error, Some(code)) => code,
        _ => panic!("{span:#?}"),
    }
}

#[tokio::test]
async fn a_turn_is_one_tree_under_the_callers_span() {
    let (mock, collector) = (Mock::start().await, Collector::start().await);
    let host = collector.watch(&Home::using(&mock, POLICY)).serve(&[]).await;
    mock.script([Answer::call("echo", json!({ "text": "hi" })), Answer::call("now", json!({}))]);
    let request = host.api.request(Method::POST, "/api/v1/agent/invocations/1");
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    Response::to(request.header("traceparent", parent).json(&json!({ "input": "go" }))).await.ok();
    assert_has(
        &host.api.get("/metrics").await.text,
        r#"direction="input",model="mock",provider="mock"} 20"#,
    );
    host.stop().await;

    let mut spans = collector.spans();
    spans.retain(|span| span.trace_id == [0xab; 16]);
    assert_eq!(spans[0].parent_span_id, [0xcd; 8]);
    let expected = format!(
        "http.request(invoke_agent(chat mock, \
         {CALL}(agent.policy_evaluation, agent.procedure_execution), chat mock, \
         {CALL}(agent.policy_evaluation, agent.approval_request)))"
    );
    assert_eq!(tree(&spans, &spans[0]), expected);
    assert_eq!(named(&spans, CALL).into_iter().map(outcome).collect::<Vec<_>>(), ["ok", "ok"]);
    for (name, key, value) in [
        ("http.request", "http.response.status_code", "200"),
        ("invoke_agent", "gen_ai.usage.input_tokens", "20"),
        ("chat mock", "gen_ai.usage.output_tokens", "5"),
        (CALL, "gen_ai.tool.name", "echo"),
        (CALL, "harness.surface", "agent"),
    ] {
        assert_eq!(attribute(&named(&spans, name)[0].attributes, key).unwrap(), value);
    }
}

#[tokio::test]
async fn an_approved_call_runs_under_its_decision_with_the_same_execution_id() {
    let (home, collector) = (Home::new(), Collector::start().await);
    home.configure(POLICY);
    let host = collector.watch(&home).serve(&[]).await;
    host.api.approve(&host.api.call("now", json!({})).await.held()).await.ok();
    host.stop().await;

    let spans = collector.spans();
    let expected =
        format!("http.request({CALL}(agent.policy_evaluation, agent.procedure_execution))");
    assert_eq!(tree(&spans, named(&spans, "http.request")[1]), expected);
    let [asked, ran] = named(&spans, CALL).try_into().unwrap();
    let execution = |span: &Span| attribute(&span.attributes, "harness.execution.id").unwrap();
    assert_eq!(execution(asked), execution(ran));
}

#[tokio::test]
async fn a_failure_has_its_code_and_what_a_caller_made_up_is_left_out() {
    let (mock, collector) = (Mock::start().await, Collector::start().await);
    let host = collector.watch(&Home::using(&mock, "")).serve(&[]).await;
    assert_eq!(host.api.call("echo", json!({})).await.status, 400);
    assert_eq!(host.api.call("INVENTED", json!({})).await.status, 404);
    let odd = host.api.request("INVENTED".parse().unwrap(), "/health");
    assert_eq!(Response::to(odd.header("traceparent", "INVENTED")).await.status, 405);
    mock.script([Answer::Error(422, "INVENTED".into())]);
    assert_eq!(host.api.invoke("s", "1", "hello").await.status, 502);
    host.stop().await;

    let spans = collector.spans();
    let outcomes = |name| named(&spans, name).into_iter().map(outcome).collect::<Vec<_>>();
    assert_eq!(outcomes(CALL), ["INPUT_INVALID", "CAPABILITY_NOT_FOUND"]);
    assert_eq!(outcomes("invoke_agent"), ["PROVIDER_ERROR"]);
    assert_eq!(outcomes("chat mock"), ["bad_request"]);
    let is_error =
        |span: &Span| span.status.clone().unwrap_or_default().code() == StatusCode::Error;
    let errors: Vec<_> = named(&spans, "http.request").into_iter().map(is_error).collect();
    assert_eq!(errors, [false, false, false, true]);
    assert!(!collector.text().contains("INVENTED"));
}

#[tokio::test]
async fn the_actors_id_is_exported_only_on_request() {
    for (toml, expected) in
        [("", vec![]), ("agent.trace_actor_ids = true", vec!["invoke_agent", CALL])]
    {
        let (home, collector) = (Home::new(), Collector::start().await);
        home.configure(toml);
        collector.watch(&home).run(&["run", "/call now"]).await.ok();
        let spans = collector.spans();
        assert_eq!(named(&spans, CALL).len(), 1);
        let with_id = spans.iter().filter(|it| attribute(&it.attributes, "enduser.id").is_some());
        assert_eq!(with_id.map(|span| &span.name).collect::<Vec<_>>(), expected);
        assert_eq!(collector.text().contains("operator"), !expected.is_empty());
    }
}

#[tokio::test]
async fn the_export_follows_opentelemetrys_variables() {
    let collector = Collector::start().await;
    let home = collector.watch(&Home::new());
    for (variable, value) in [("OTEL_SDK_DISABLED", "true"), ("OTEL_TRACES_EXPORTER", "none")] {
        home.with(variable, value).run(&["run", "hello"]).await.ok();
    }
    assert_eq!(collector.requests().len(), 0);

    let own = home.with("OTEL_SERVICE_NAME", "shop").with("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k");
    own.run(&["run", "hello"]).await.ok();
    let (head, _) = &collector.requests()[0];
    assert_eq!((head.uri.path(), head.headers["x-key"].as_bytes()), ("/v1/traces", &b"k"[..]));
    let resource = collector.batches().remove(0).resource.unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "shop");

    home.with("OTEL_RESOURCE_ATTRIBUTES", "service.name=till").run(&["run", "hello"]).await.ok();
    let resource = collector.batches().pop().unwrap().resource.unwrap();
    assert_eq!(attribute(&resource.attributes, "service.name").unwrap(), "till");
}

#[tokio::test]
async fn an_endpoint_that_was_meant_for_other_programs_stops_nothing() {
    let home = Home::new().with("OTEL_EXPORTER_OTLP_ENDPOINT", "localhost:4317");
    let host = home.serve(&[]).await;
    host.api.echo("served").await.ok();
    assert_has(&host.stop().await.stderr, "spans are not exported: OTEL_EXPORTER_OTLP_ENDPOINT");
}

#[tokio::test]
async fn a_collector_that_is_down_costs_one_warning() {
    let closed = ClosedPort::new();
    let home = Home::new().with("OTEL_EXPORTER_OTLP_ENDPOINT", &closed.url());
    let mut host = home.with("OTEL_BSP_SCHEDULE_DELAY", "10").serve(&[]).await;
    host.api.echo("before").await.ok();
    host.process.stderr.wait_for("spans are being lost").await;
    assert_has(&host.api.invoke("s", "1", "/call now").await.answer(), "\"ok\"");
    assert_eq!(host.stop().await.stderr.matches("spans are being lost").count(), 1);
}
