//! What a model and a program get of each kind of answer.

use harness_agent::{model::Attachment, testing::Script};
use serde_json::{Value, json};

use super::support::{DIRECT, Host, Site};

const FOR_BOTH: &str = "[tools]\nexpose = ['agent', 'direct']";

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

async fn model_gets(host: &Host, result: &Value) -> Value {
    let call = Script::call("probe_reply", json!({ "result": result }));
    host.model().push([call, Script::text("Done.")]);
    host.say("Go on.").await.unwrap();
    serde_json::from_str::<Value>(&host.model().last_message()).unwrap()["data"].take()
}

#[tokio::test]
async fn a_model_gets_all_that_was_said_once_and_a_program_the_structured_content() {
    let site = Site::probe(FOR_BOTH);
    let host = site.host().await;
    let warning = text("Only the first page is shown.");
    for (content, structured, added) in [
        (json!([warning]), json!({ "rows": [1] }), true),
        (json!([text("{\"rows\": [1]}"), warning]), json!({ "rows": [1] }), true),
        (json!([text("{\n  \"rows\": [1]\n}")]), json!({ "rows": [1] }), false),
        // As the filesystem server and the Python SDK repeat themselves.
        (json!([text("Hello.")]), json!({ "content": "Hello." }), false),
        (json!([text("a"), text("{\"b\": 2}")]), json!({ "result": ["a", { "b": 2 }] }), false),
    ] {
        let result = json!({ "content": content, "structuredContent": structured });
        let both = json!({ "content": [warning], "structuredContent": structured });
        assert_eq!(&model_gets(&host, &result).await, if added { &both } else { &structured });
        assert_eq!(host.run("probe.reply", json!({ "result": result })).await.unwrap(), structured);
    }
    host.stop().await;
}

#[tokio::test]
async fn a_model_gets_a_note_for_what_is_not_text_and_a_program_the_bytes() {
    let site = Site::probe(FOR_BOTH);
    let host = site.host().await;
    let data = "QUJD".repeat(30_000);
    let image = json!({ "type": "image", "data": data, "mimeType": "image/png" });
    let audio = json!({ "type": "audio", "data": data, "mimeType": "audio/wav" });
    let file = json!({ "type": "resource", "resource": { "uri": "file:///a.pdf", "blob": data } });
    let note = |what| format!("[{what}, 90000 bytes) is left out: it is not text.]");
    for (block, what) in [
        (&image, "An image (image/png"),
        (&audio, "Audio (audio/wav"),
        (&file, "The file file:///a.pdf (of unknown type"),
    ] {
        let result = json!({ "content": [block, text("Sales by month.")] });
        let expected = json!({ "content": [text(&note(what)), text("Sales by month.")] });
        assert_eq!(model_gets(&host, &result).await, expected);
        assert_eq!(host.run("probe.reply", json!({ "result": result })).await.unwrap(), result);
    }

    let twice = json!({ "content": [image], "structuredContent": { "content": [image] } });
    let noted =
        json!({ "type": "image", "data": note("An image (image/png"), "mimeType": "image/png" });
    assert_eq!(model_gets(&host, &twice).await, json!({ "content": [noted] }));
    host.stop().await;
}

#[tokio::test]
async fn a_model_is_shown_images_and_pdfs_unless_they_are_too_large() {
    let site = Site::probe(FOR_BOTH);
    let host = site.host().await;
    let image = |data: &str| json!({ "type": "image", "data": data, "mimeType": "image/png" });
    let (small, large) =
        (image("R0lGODlhfn5+fn5+"), image(&("R0lGODlh".to_owned() + &"fn5+".repeat(2 << 20))));
    let file =
        json!({ "type": "resource", "resource": { "uri": "file:///a.pdf", "blob": "JVBERi0x" } });
    let shown = || {
        let result = host.model().requests().pop().unwrap().messages.pop().unwrap();
        let describe = |it: &Attachment| format!("{it}: {}", String::from_utf8_lossy(it.data()));
        Vec::from_iter(result.attachments().iter().map(describe))
    };

    let twice = json!({ "content": [small, file], "structuredContent": { "again": small } });
    let told = model_gets(&host, &twice).await;
    assert_eq!(
        told["structuredContent"]["again"]["data"],
        "[An image (image/png, 12 bytes) is attached.]"
    );
    assert_eq!(shown(), ["an image: GIF89a~~~~~~", "the PDF \"a.pdf\": %PDF-1"]);

    let told = model_gets(&host, &json!({ "content": [large] })).await;
    assert!(told["content"][0]["text"].as_str().unwrap().contains("`attachment_bytes`"), "{told}");
    assert_eq!(shown(), [""; 0]);
    host.stop().await;
}

#[tokio::test]
async fn an_error_gives_its_reason_wherever_that_is() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let failed = |content, structured| json!({ "result": { "isError": true, "content": content, "structuredContent": structured } });
    let refused =
        |message| json!({ "error": { "code": -32602, "message": message, "data": ["day"] } });
    for (reply, message) in [
        (failed(json!([]), json!({ "quota": 0 })), r#"{"quota":0}"#),
        (failed(json!([text("No.")]), json!({ "quota": 0 })), "No.\n{\"quota\":0}"),
        (failed(json!([text("{\"quota\": 0}")]), json!({ "quota": 0 })), r#"{"quota":0}"#),
        (refused("No such day."), r#"The server refused the call: No such day. ["day"]"#),
        (
            refused("MCP error -32602: Invalid tools/call result: no content"),
            "The capability failed. It had started, so it may still have taken effect.",
        ),
    ] {
        assert_eq!(host.run("probe.reply", reply).await.unwrap_err().message, message);
    }
    host.stop().await;
}

#[tokio::test]
async fn a_granted_variable_is_masked_in_an_error() {
    let site = Site::probe(&format!("{DIRECT}[permissions]\nenv = ['CARGO_PKG_NAME']"));
    let (host, said) = (site.host().await, format!("Bad key {}.", env!("CARGO_PKG_NAME")));
    for reply in [
        json!({ "result": { "isError": true, "content": [text(&said)] } }),
        json!({ "error": { "code": -32602, "message": said } }),
    ] {
        let error = host.run("probe.reply", reply).await.unwrap_err();
        assert!(error.message.ends_with("Bad key [redacted CARGO_PKG_NAME]."), "{error}");
    }
    host.stop().await;
}

#[tokio::test]
async fn an_answer_that_would_take_too_much_memory_costs_only_its_call() {
    let site = Site::probe(DIRECT);
    let host = site.host().await;
    let value = async |code| host.run("probe.inspect", json!({ "code": code })).await;
    let process = value("os.getpid()").await.unwrap();
    assert!(value("[{'a': 1}] * 1000").await.is_ok());
    assert!(value("[{'a': 1}] * 200_000").await.is_err());
    assert_eq!(value("os.getpid()").await.unwrap(), process);
    host.stop().await;
}
