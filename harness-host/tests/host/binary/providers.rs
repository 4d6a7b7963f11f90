//! Which provider is chosen, and where each key may go.

use serde_json::json;

use super::support::{Answer, Home, Mock, assert_has};

const DEEPSEEK_KEY: &str = "sk-deepseek-0123456789";

/// Listing models makes no request to a provider.
async fn models(home: &Home, flags: &[&str]) -> Vec<String> {
    home.serve(flags).await.api.models().await
}

#[tokio::test]
async fn deepseeks_key_chooses_deepseek_only_if_no_provider_is_named() {
    let home = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY);
    assert_eq!(models(&home, &[]).await, ["deepseek/deepseek-flash"]);
    assert_eq!(models(&home, &["--model", "pro"]).await[0], "deepseek/pro");
    assert_eq!(models(&home, &["--model", "offline"]).await, ["offline/offline"]);
    assert_eq!(models(&home.with("DEEPSEEK_API_KEY", " "), &[]).await, ["offline/offline"]);

    let mock = Mock::start().await;
    let home = Home::using(&mock, "").with("DEEPSEEK_API_KEY", DEEPSEEK_KEY);
    assert_eq!(models(&home, &[]).await, ["mock/mock"]);
    assert_eq!(models(&home, &["--model", "offline"]).await, ["offline/offline"]);
}

#[tokio::test]
async fn deepseeks_key_is_not_sent_to_a_base_url() {
    let mock = Mock::start().await;
    let home = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY);
    home.run(&["run", "hello", "--base-url", mock.url(), "--model", "m"]).await.ok();
    let request = mock.last_request();
    assert_eq!(request.path, "/v1/chat/completions");
    assert_eq!(request.headers.get("authorization"), None);
}

#[tokio::test]
async fn another_key_is_not_sent_to_deepseek() {
    let home = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY).with("OTHER_KEY", "other");
    home.fail_to_serve(&["--api-key-env", "OTHER_KEY"]).await.assert_fails_saying(&["--base-url"]);
}

#[tokio::test]
async fn the_files_key_and_headers_go_only_to_the_files_server() {
    let (own, other) = (Mock::start().await, Mock::start().await);
    let home = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY).with("OTHER_KEY", "other");
    home.configure(&format!(
        "[[provider]]\nname = 'p'\nmodels = ['m']\nbase_url = '{}'
        api_key_env = 'DEEPSEEK_API_KEY'\nheaders = {{ x-key = 'private' }}",
        own.url()
    ));
    let credentials = |mock: &Mock| {
        let headers = mock.last_request().headers;
        ["authorization", "x-key"]
            .map(|name| headers.get(name).map(|it| it.to_str().unwrap().into()))
    };

    home.run(&["run", "hello", "--base-url", &format!("{}/beta", own.url())]).await.ok();
    assert_eq!(credentials(&own), [Some(format!("Bearer {DEEPSEEK_KEY}")), Some("private".into())]);
    let moved = home.run(&["run", "hello", "--base-url", other.url()]).await;
    assert_eq!(credentials(&other), [None, None]);
    assert_has(&moved.stderr, "--api-key-env");
    home.run(&["run", "hello", "--base-url", other.url(), "--api-key-env", "OTHER_KEY"]).await.ok();
    assert_eq!(credentials(&other), [Some("Bearer other".to_owned()), None]);
}

#[tokio::test]
async fn flags_beat_the_file() {
    let (first, second) = (Mock::start().await, Mock::start().await);
    let home = Home::new().with("FILE_KEY", "from-file").with("FLAG_KEY", "from-flag");
    home.configure(&format!(
        "agent.retries = 0
        [[provider]]\nname = 'a'\nmodels = ['x', 'y']\nbase_url = '{}'\napi_key_env = 'FILE_KEY'
        [[provider]]\nname = 'b'\nmodels = ['y', 'z']\nbase_url = '{}'",
        first.url(),
        second.url()
    ));
    for (flags, mock, model) in [
        (&[][..], &first, "x"),
        (&["--model", "y"], &first, "y"),
        (&["--model", "z"], &second, "z"),
        (&["--model", "b/y"], &second, "y"),
        (&["--model", "vendor/unlisted"], &first, "vendor/unlisted"),
        (&["--base-url", second.url()], &second, "x"),
    ] {
        home.run(&[&["run", "hello"], flags].concat()).await.ok();
        assert_eq!(mock.last_request().body["model"], model, "{flags:?}");
    }
    assert_eq!(first.last_request().headers["authorization"], "Bearer from-file");

    first.script([(); 2].map(|()| Answer::Error(503, "busy".into())));
    home.run(&["run", "hello"]).await.assert_fails_saying(&["busy"]);
    home.run(&["run", "hello", "--retries", "1", "--api-key-env", "FLAG_KEY"]).await.ok();
    assert_eq!(first.last_request().headers["authorization"], "Bearer from-flag");
}

#[tokio::test]
async fn a_providers_settings_reach_its_requests() {
    let (mock, home) = (Mock::start().await, Home::new());
    home.configure(&format!(
        "[[provider]]\nname = 'p'\nmodels = ['m']\nbase_url = '{}'
        dialect = 'mistral'\ntoken_limit_field = 'max_completion_tokens'
        body = {{ thinking = {{ type = 'disabled' }} }}\noverflow_marks = ['too wordy']",
        mock.url()
    ));
    let host = home.serve(&[]).await;
    mock.script([Answer::Error(400, "Too wordy.".into())]);
    let chat = json!({ "messages": [{ "role": "user", "content": "hello" }], "max_tokens": 7 });
    let response = host.api.post("/v1/chat/completions", chat).await;
    response.assert_error(400, "does not fit");
    assert_eq!(response.headers["x-should-retry"], "false");

    let body = mock.last_request().body;
    assert_eq!(body["thinking"], json!({ "type": "disabled" }));
    assert_eq!((&body["max_completion_tokens"], body.get("stream_options")), (&json!(7), None));
}

#[tokio::test]
async fn flags_that_name_half_a_provider_say_what_is_missing() {
    let (mock, home) = (Mock::start().await, Home::new());
    let with_key = |name| ["--base-url", mock.url(), "--model", "m", "--api-key-env", name];
    for (flags, advice) in [
        (&["--model", "m"][..], "--base-url"),
        (&["--base-url", mock.url()], "--model"),
        (&["--base-url", "no-scheme", "--model", "m"], "--base-url: expected a URL"),
        (&with_key("MY_KEY"), "MY_KEY is not set"),
    ] {
        home.fail_to_serve(flags).await.assert_fails_saying(&[advice]);
    }
    for pasted in ["sk-0123456789", "AB12CD34EF56AB78CD90EF12"] {
        let failed = home.fail_to_serve(&with_key(pasted)).await;
        failed.assert_fails_saying(&["not set"]);
        failed.assert_never_shows(pasted);
    }
}

#[tokio::test]
async fn a_fallback_answers_under_its_own_name_and_gets_only_its_own_key() {
    let (first, second) = (Mock::start().await, Mock::start().await);
    let home = Home::new().with("FIRST_KEY", "first");
    let configure = |fallback: &str| {
        home.configure(&format!(
            "agent.retries = 0
            [[provider]]\nname = 'a'\nmodels = ['x']\nbase_url = '{}'\napi_key_env = 'FIRST_KEY'
            fallback = ['{fallback}']
            [[provider]]\nname = 'b'\nmodels = ['y']\nbase_url = '{}'\nfallback = ['a/x']",
            first.url(),
            second.url()
        ));
    };
    configure("b/z");
    home.fail_to_serve(&[]).await.assert_fails_saying(&["provider `a`: fallback `b/z`", "`b/y`"]);

    configure("b/y");
    let host = home.serve(&[]).await;
    first.script([Answer::Error(503, "busy".into())]);
    let reply = host.api.invoke("s", "1", "hello").await.ok();
    assert_eq!(reply["route"], json!({ "provider": "b", "model": "y" }));
    let chat = json!({ "model": "x", "messages": [{ "role": "user", "content": "hello" }] });
    assert_eq!(host.api.post("/v1/chat/completions", chat).await.ok()["model"], "b/y");
    assert_eq!((first.requests().len(), second.requests().len()), (1, 2));
    assert_eq!(second.last_request().headers.get("authorization"), None);
}

#[tokio::test]
async fn a_makers_key_is_used_only_for_a_model_that_names_its_maker() {
    for (maker, key) in [
        ("anthropic", "ANTHROPIC_API_KEY"),
        ("openai", "OPENAI_API_KEY"),
        ("gemini", "GEMINI_API_KEY"),
    ] {
        let model = format!("{maker}/large");
        let without = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY);
        without.fail_to_serve(&["--model", &model]).await.assert_fails_saying(&[key]);
        let home = Home::new().with(key, "secret");
        assert_eq!(models(&home, &["--model", &model]).await, [&*model]);
        assert_eq!(models(&home, &[]).await, ["offline/offline"]);

        // A gateway's models have such names too.
        let mock = Mock::start().await;
        home.run(&["run", "hello", "--base-url", mock.url(), "--model", &model]).await.ok();
        let with_file = Home::using(&mock, "").with(key, "secret");
        let by_flag = mock.last_request();
        with_file.run(&["run", "hello", "--model", &model]).await.ok();
        for request in [by_flag, mock.last_request()] {
            assert_eq!(
                (&*request.path, &request.body["model"]),
                ("/v1/chat/completions", &json!(model))
            );
            assert!(request.headers.values().all(|it| !it.to_str().unwrap().contains("secret")));
        }
    }
}

#[tokio::test]
async fn a_protocol_needs_a_server_and_takes_no_dialect() {
    let home = Home::new().with("DEEPSEEK_API_KEY", DEEPSEEK_KEY).with("GEMINI_API_KEY", "key");
    home.fail_to_serve(&["--protocol", "gemini"]).await.assert_fails_saying(&["--base-url"]);
    home.fail_to_serve(&["--model", "gemini/"]).await.assert_fails_saying(&["a model's name"]);
    let table = "[[provider]]\nname = 'p'\nmodels = ['m']\nbase_url = 'http://127.0.0.1'";
    home.configure(&format!("{table}\nprotocol = 'claude'"));
    home.fail_to_serve(&[]).await.assert_fails_saying(&["claude", "anthropic", "responses"]);
    home.configure(&format!("{table}\nprotocol = 'gemini'\ndialect = 'gemini'"));
    home.fail_to_serve(&[]).await.assert_fails_saying(&["`dialect`", "`chat`"]);
    assert_eq!(models(&home, &["--protocol", "chat"]).await, ["p/m"]);
}
