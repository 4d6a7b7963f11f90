//! Images and PDFs over HTTP: in on each route, and out only to a session's readers.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use harness_host::agent::{
    ResultFrom,
    model::{ModelError, ModelErrorKind},
    testing::Script,
};
use serde_json::{Value, json};

use super::fixture::{Host, deferred, each};

const GIF: &str = "GIF89a<script>alert(1)</script>";
const PDF: &str = "%PDF-1.7 a receipt";

fn upload(data: &str) -> Value {
    json!({ "mediaType": "text/html", "data": BASE64_STANDARD.encode(data), "name": "a.html" })
}

fn invocation(attachments: Value) -> Value {
    json!({ "input": "", "sessionId": "s", "attachments": attachments })
}

/// The bytes of each attachment in the model's last request.
fn seen(host: &Host) -> Vec<String> {
    let messages = host.model.requests().pop().unwrap().messages;
    let all = messages.iter().flat_map(|message| message.attachments());
    all.map(|it| String::from_utf8_lossy(it.data()).into()).collect()
}

fn refusal() -> Script {
    Script::error(ModelError::new(ModelErrorKind::BadRequest, "No pictures."))
}

#[tokio::test]
async fn only_a_sessions_readers_fetch_its_attachments_and_never_as_active_content() {
    let host = Host::playing(vec![Script::text("Seen."); 3]).await;
    host.ada.invoke("i", invocation(json!([upload(GIF), upload(PDF)]))).await.ok();
    assert_eq!(seen(&host), [GIF, PDF]);
    let listed =
        host.ada.get("/api/v1/sessions/s").await.ok()["transcript"][0]["attachments"].take();
    let started =
        host.ada.get("/api/v1/sessions/s/events").open().await.first("turn.started").await;
    assert_eq!(started["attachments"], listed);

    let path = |at: usize| {
        format!("/api/v1/sessions/s/attachments/{}", listed[at]["hash"].as_str().unwrap())
    };
    for (at, data, media_type, disposition) in
        [(0, GIF, "image/gif", "inline"), (1, PDF, "application/pdf", "attachment")]
    {
        let answer = host.ada.get(&path(at)).unchecked().await;
        let headers = [
            "content-type",
            "content-disposition",
            "x-content-type-options",
            "content-security-policy",
        ];
        let expected = [media_type, disposition, "nosniff", "sandbox; default-src 'none'"];
        assert_eq!(headers.map(|name| answer.header(name).unwrap()), expected);
        assert_eq!(answer.ok(), data);
    }
    let of_ada = path(0) + "?actor=ada";
    assert_eq!(host.user("admin").get(&of_ada).unchecked().await.ok(), GIF);

    for other in [host.user("bob"), host.user("foreign-ada")] {
        other.say("s", "Mine.").await.ok();
        other.get(&path(0)).await.fails(404, "NOT_FOUND");
        other.get(&of_ada).await.fails(403, "FORBIDDEN");
        other.invoke("borrow", invocation(listed.clone())).await.fails(400, "INVALID_REQUEST");
    }
    host.user("foreign-admin").get(&of_ada).await.fails(404, "NOT_FOUND");
    host.stranger().get(&path(0)).await.fails(401, "UNAUTHENTICATED");
    host.ada.delete("/api/v1/sessions/s").await;
    host.ada.get(&path(0)).await.fails(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_bad_attachment_is_refused_with_its_cause() {
    let host = Host::with([], |it| it.configure(|settings| settings.attachment_bytes = 20)).await;
    for (attachment, cause) in [
        (upload("<svg xmlns='x'/>"), "must be a PNG, JPEG, GIF, WebP or PDF"),
        (json!({ "data": "data:image/png;base64,AAAA" }), "Base64"),
        (json!({ "mediaType": "image/png" }), "needs `data`"),
        (json!({ "url": "https://example.com/a.png" }), "`url`"),
    ] {
        let answer = host.ada.invoke("i", invocation(json!([attachment]))).await;
        answer.fails(400, "INVALID_REQUEST").naming(cause);
    }
    let answer = host.ada.invoke("i", invocation(json!([upload(GIF)]))).await;
    answer.fails(413, "ATTACHMENT_TOO_LARGE").naming("`attachment_bytes`");
    assert_eq!(host.ada.get("/api/v1/sessions").await.ok()["sessions"], json!([]));
}

#[tokio::test]
async fn the_reply_and_the_events_tell_what_was_left_out() {
    let host = Host::playing([refusal(), Script::text("Unseen.")]).await;
    let reply = host.ada.invoke("i", invocation(json!([upload(GIF)]))).await.ok();
    assert_eq!(each(&reply["omissions"], "reason"), ["refused"]);
    let mut events = host.ada.get("/api/v1/sessions/s/events").open().await;
    assert_eq!(
        events.first("attachments.omitted").await["message"],
        reply["omissions"][0]["message"]
    );
}

#[tokio::test]
async fn a_deferred_result_can_have_them() {
    let render = deferred("render", ResultFrom::Caller, Duration::from_secs(3600));
    let scripts = [Script::call("render", json!({})), Script::text("Seen.")];
    let host = Host::with(scripts, |builder| builder.plugin(render)).await;
    let id = host.ada.say("s", "go").await.waits_for("result");
    let failure = json!({ "error": "No.", "attachments": [upload(PDF)] });
    host.ada.complete(&id, failure).await.fails(400, "INVALID_REQUEST");
    let stored =
        host.ada.complete(&id, json!({ "data": 1, "attachments": [upload(PDF)] })).await.ok();
    assert_eq!(each(&stored["attachments"], "mediaType"), ["application/pdf"]);
    host.ada.get("/api/v1/agent/invocations/go?wait=job").await.ok();
    assert_eq!(seen(&host), [PDF]);
}

#[tokio::test]
async fn chat_completions_takes_openais_parts_and_fetches_nothing() {
    let host = Host::playing([Script::text("Seen."), refusal(), Script::text("Unseen.")]).await;
    let url = |data| format!("data:image/png;base64,{}", BASE64_STANDARD.encode(data));
    let image = json!({ "type": "image_url", "image_url": { "url": url(GIF), "detail": "low" } });
    let file = json!({ "type": "file", "file": { "filename": "r.pdf", "file_data": url(PDF) } });
    let chat =
        |role, parts| host.ada.chat(json!({ "messages": [{ "role": role, "content": parts }] }));

    chat("user", json!([{ "type": "text", "text": "Look." }, image, file])).await.ok();
    assert_eq!(
        (seen(&host), host.model.last_message()),
        (vec![GIF.into(), PDF.into()], "Look.".into())
    );
    let completion = chat("user", json!([file])).await.ok();
    assert_eq!(
        completion["choices"][0]["message"]["omissions"][0]["attachments"][0]["name"],
        "r.pdf"
    );

    for (role, part, cause) in [
        (
            "user",
            json!({ "type": "image_url", "image_url": { "url": "https://example.com/a.png" } }),
            "no other is fetched",
        ),
        ("user", json!({ "type": "file", "file": { "file_id": "file-1" } }), "no file ids"),
        ("user", json!({ "type": "input_audio", "input_audio": {} }), "parts of type"),
        ("system", image, "only a user's or a tool's"),
    ] {
        chat(role, json!([part])).await.fails(400, "INVALID_REQUEST").naming(cause);
    }
}
