//! The page's own files.

use axum::{Router, body::Body};
use harness_host::prelude::*;
use http::Request;
use tower_service::Service;

use super::{
    client::Client,
    fixture::{Host, tokens},
};

#[tokio::test]
async fn the_files_need_no_token_and_come_with_a_policy_and_a_tag() {
    let stranger = Host::playing([]).await.stranger();
    for (path, kind) in [
        ("/", "text/html"),
        ("/app.js", "text/javascript"),
        ("/app.css", "text/css"),
        ("/icon.svg", "image/svg"),
    ] {
        let file = stranger.get(path).unchecked().await;
        assert!(
            file.status == 200 && file.header("content-type").unwrap().starts_with(kind),
            "{path}"
        );
        assert_eq!(file.header("x-content-type-options"), Some("nosniff"));
        assert_eq!(file.header("cache-control"), Some("no-cache"));
        let policy = file.header("content-security-policy").unwrap();
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
        assert!(!policy.contains("unsafe") && !policy.contains(['*']) && !policy.contains("http"));

        let again = |tags: &str| stranger.get(path).header("if-none-match", tags).unchecked();
        let kept = again(&format!("\"old\", W/{}", file.header("etag").unwrap())).await;
        assert_eq!((kept.status, kept.json.as_str()), (304, Some("")));
        assert_eq!(again("\"old\"").await.json, file.json);
    }
    stranger.get("/app.js.map").await.fails(401, "UNAUTHENTICATED");
}

#[tokio::test]
async fn they_are_served_only_if_asked_for() {
    let api = HttpApi::builder(Host::playing([]).await.harness, tokens()).routes([Routes::Login]);
    let ada = Client { api: api.prefix("/a").build(), token: Some("ada") };
    for path in ["/a", "/a/", "/a/app.js"] {
        ada.get(path).await.fails(404, "ROUTE_NOT_FOUND");
    }
}

#[tokio::test]
async fn however_it_is_mounted_the_page_gets_its_trailing_slash() {
    let host = Host::playing([]).await;
    let whole = |client: Client| Router::new().fallback_service(client.api);
    let nested = |at, client: Client| Router::new().nest_service(at, client.api);
    for (mut app, public) in [
        (whole(host.api(|api| api.prefix("/a/b"))), "/a/b/"),
        (nested("/a/b", host.stranger()), "/a/b/"),
        (nested("/a", host.api(|api| api.prefix("/b").stripped_prefix("/proxy"))), "/proxy/a/b/"),
    ] {
        let mut get = async |uri: &str| {
            let Ok(response) = app.call(Request::get(uri).body(Body::empty()).unwrap()).await;
            let location =
                response.headers().get("location").map(|it| it.to_str().unwrap().to_owned());
            (response.status().as_u16(), location)
        };
        assert_eq!(get("/a/b").await, (307, Some(public.to_owned())));
        assert_eq!(get("/a/b?from=mail").await, (307, Some(format!("{public}?from=mail"))));
        for uri in ["/a/b/", "/a/b/?from=mail", "/a/b/app.js"] {
            assert_eq!(get(uri).await, (200, None), "{uri}");
        }
    }
}
