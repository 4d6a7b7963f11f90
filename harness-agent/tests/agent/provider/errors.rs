//! Telling failures apart.

use std::time::{Duration, SystemTime};

use harness_agent::{
    model::{ModelError, ModelErrorKind::*},
    openai::ChatCompletions,
};
use serde_json::json;
use tokio::net::TcpSocket;

use super::{
    client::{attempt, attempt_with, question, send},
    server::{DONE, Response, Server, Then, event, finish, text},
};

fn refusal(status: u16, message: &str) -> Response {
    Response::json(status, json!({"error": {"message": message}}))
}

async fn error_of(response: Response) -> ModelError {
    attempt(response).await.unwrap_err()
}

#[tokio::test]
async fn a_status_means_the_same_in_the_head_and_inside_a_stream() {
    let statuses = [
        (400, BadRequest, false),
        (401, Auth, false),
        (402, RateLimit, false),
        (403, Auth, false),
        (404, BadRequest, false),
        (408, Timeout, true),
        (413, BadRequest, false),
        (422, BadRequest, false),
        (429, RateLimit, true),
        (500, Unavailable, true),
        (503, Unavailable, true),
    ];
    for (status, kind, retryable) in statuses {
        let body = json!({"error": {"code": status, "message": "why"}});
        let responses =
            [refusal(status, "why"), Response::json(200, &body), Response::stream([event(body)])];
        for response in responses {
            let error = error_of(response).await;
            assert_eq!((error.kind(), error.is_retryable()), (kind, retryable), "{status}");
            assert!(error.to_string().ends_with(&format!("(HTTP {status}): why")), "{error}");
        }
    }
}

#[tokio::test]
async fn waiting_cannot_help_a_request_over_the_token_allowance() {
    let body = json!({"error": {"code": "rate_limit_exceeded", "message": "Request too large"}});
    let error = error_of(Response::json(413, body).header("retry-after", "3")).await;
    assert_eq!(
        (error.kind(), error.is_retryable(), error.retry_after()),
        (BadRequest, false, None)
    );
}

#[tokio::test]
async fn retry_after_is_kept_on_any_retryable_status() {
    for status in [402, 408, 429, 503] {
        let error = error_of(refusal(status, "later").header("retry-after", "7")).await;
        assert!(error.is_retryable(), "{status}");
        assert_eq!(error.retry_after(), Some(Duration::from_secs(7)), "{status}");
    }
}

#[tokio::test]
async fn retry_after_may_be_a_date_a_fraction_or_nonsense() {
    let wait = async |value: &str| {
        let error = error_of(refusal(429, "later").header("retry-after", value)).await;
        error.retry_after().map(|wait| wait.as_secs())
    };
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(24 * 3600));
    assert_eq!(wait(&tomorrow).await.map(|seconds| seconds.div_ceil(3600)), Some(24));
    assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT").await, Some(0));
    assert_eq!(wait("1.5").await, Some(2));
    for nonsense in ["soon", "-1", "NaN", "1e99"] {
        assert_eq!(wait(nonsense).await, None, "{nonsense}");
    }
}

#[tokio::test]
async fn the_message_is_found_in_any_shape_of_body() {
    let bodies = [
        r#"{"error":"the reason"}"#,
        r#"[{"error":{"message":"the reason"}}]"#,
        r#"{"error":null,"message":"the reason"}"#,
        r#"{"message":{"detail":["the reason"]}}"#,
        r#"{"detail":"the reason"}"#,
        "the reason",
    ];
    for body in bodies {
        let error = error_of(Response::json(400, body)).await;
        assert!(error.to_string().contains("the reason"), "{body}: {error}");
    }
    for body in ["", "<html>Bad gateway</html>"] {
        let error = error_of(Response::json(502, body)).await;
        assert_eq!(error.to_string(), "the provider failed (HTTP 502)");
    }
}

#[tokio::test]
async fn the_status_stands_when_its_body_breaks_off() {
    for then in [Then::Reset, Then::Hang] {
        assert_eq!(error_of(Response::json(401, "{\"err").then(then)).await.kind(), Auth);
    }
}

#[tokio::test]
async fn an_error_in_a_stream_fails_it_in_any_shape() {
    let reports = [
        ("event: error\ndata: {\"message\":\"why\"}\n\n".to_owned(), Unavailable),
        ("event: error\ndata: why\n\n".to_owned(), Unavailable),
        (event(json!({"error": "why", "choices": "none"})), Unavailable),
        (event(json!({"object": "error", "message": "why"})), Unavailable),
        (event(json!({"code": 429, "message": "why"})), RateLimit),
        (event(json!([{"error": {"code": 429, "message": "why"}}])), RateLimit),
        (event(json!({"error": {"type": "rate_limit_error", "message": "why"}})), RateLimit),
        (event(json!({"choices": [{"error": {"code": 400, "message": "why"}}]})), BadRequest),
    ];
    for (report, kind) in reports {
        let error = error_of(Response::stream([&text("a"), &finish("stop"), &report, DONE])).await;
        assert_eq!(error.kind(), kind, "{report}");
        assert!(error.to_string().ends_with(": why"), "{report}: {error}");
    }
}

#[tokio::test]
async fn some_finish_reasons_are_failures() {
    for reason in ["error", "insufficient_system_resource"] {
        let error = error_of(Response::stream([&text("a"), &finish(reason), DONE])).await;
        assert_eq!((error.kind(), error.is_retryable()), (Unavailable, true), "{reason}");
    }
}

#[tokio::test]
async fn spent_credit_is_not_retryable_inside_a_stream_either() {
    let report = event(json!({"error": {"type": "insufficient_quota"}}));
    let error = error_of(Response::stream([report])).await;
    assert_eq!((error.kind(), error.is_retryable()), (RateLimit, false));
}

#[tokio::test]
async fn each_overflow_mark_counts_except_on_a_429() {
    let reports = [
        json!({"code": "context_length_exceeded"}),
        json!({"type": "exceed_context_size_error"}),
        json!({"message": "Over the Maximum Context Length."}),
        json!({"message": "It exceeds the maximum number of tokens."}),
        json!({"message": "Too long for the context window."}),
        json!({"message": "prompt is too long: 210000 tokens > 200000 maximum"}),
        json!({"message": "prompt too long; exceeded by 9 tokens"}),
        json!({"message": "Input is too long for this model."}),
        json!({"message": "The maximum prompt length is 131072."}),
        json!({"message": "It is longer than the maximum model length of 4096."}),
        json!({"message": "Please reduce the length of the messages."}),
        json!({"message": "The tokens to keep are more than the context length."}),
        json!({"message": "The input is longer than the model's context length."}),
        json!({"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}),
    ];
    for body in reports.map(|report| json!({"error": report})) {
        for (status, kind) in [(400, ContextOverflow), (500, ContextOverflow), (429, RateLimit)] {
            assert_eq!(error_of(Response::json(status, &body)).await.kind(), kind, "{body}");
        }
        assert_eq!(error_of(Response::stream([event(body)])).await.kind(), ContextOverflow);
    }
}

#[tokio::test]
async fn one_request_over_a_minutes_allowance_is_an_overflow() {
    let error = error_of(refusal(429, "The input or output tokens must be reduced.")).await;
    assert_eq!((error.kind(), error.is_retryable()), (ContextOverflow, false));
}

#[tokio::test]
async fn the_wait_may_be_in_the_body() {
    let body = json!([{"error": {"code": 429, "details": [{}, {"retryDelay": "41s"}]}}]);
    let error = error_of(Response::json(429, body)).await;
    assert_eq!(error.retry_after(), Some(Duration::from_secs(41)));
}

#[tokio::test]
async fn overflow_marks_can_be_added() {
    let response = refusal(400, "it is too wordy");
    assert_eq!(error_of(response.clone()).await.kind(), BadRequest);
    let outcome = attempt_with(response, |adapter| adapter.overflow_mark("TOO wordy")).await;
    assert_eq!(outcome.unwrap_err().kind(), ContextOverflow);
}

#[tokio::test]
async fn an_unreachable_provider_is_named_without_its_credentials() {
    // Bound but not listening: it refuses connections, and nothing else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let adapter = ChatCompletions::builder(format!("http://me:hush@{address}/v1?key=hush"));

    let error = send(&adapter.build().unwrap(), &question()).await.unwrap_err();
    assert_eq!((error.kind(), error.is_retryable()), (Unavailable, true));
    assert!(
        error.to_string().contains(&format!("http://{address}/v1/chat/completions")),
        "{error}"
    );
    assert!(!error.to_string().contains("hush"), "{error}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([Response::saying("a")]).await;
    for status in [302, 307] {
        let error = error_of(Response::json(status, "").header("location", &elsewhere.url)).await;
        assert_eq!((error.kind(), error.is_retryable()), (BadRequest, false));
        assert!(error.to_string().contains("base URL"), "{error}");
    }
    assert_eq!(elsewhere.connections_opened(), 0);
}

#[tokio::test]
async fn only_a_web_page_is_kept_out_of_the_message() {
    let said = "<400> InternalError.Algo.InvalidParameter: Something is wrong";
    for response in [refusal(400, said), Response::json(400, said)] {
        assert!(error_of(response).await.to_string().ends_with(said));
    }
    let page = error_of(Response::json(413, "<html>Too large</html>")).await;
    assert!(page.to_string().ends_with("(HTTP 413)"), "{page}");
}

#[tokio::test]
async fn a_wait_in_milliseconds_beats_one_in_seconds() {
    for (millis, seconds) in [("2500.5", 3), ("-1", 60), ("soon", 60)] {
        let limited = refusal(429, "later").header("retry-after", "60");
        let error = error_of(limited.header("retry-after-ms", millis)).await;
        assert_eq!(error.retry_after(), Some(Duration::from_secs(seconds)), "{millis}");
    }
}
