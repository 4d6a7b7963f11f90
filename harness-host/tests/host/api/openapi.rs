use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    contract::{self, DOCUMENT},
    fixture::Host,
};

const METHODS: [&str; 6] = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// Each method and path of the document.
pub(super) fn documented() -> BTreeSet<(&'static str, &'static str)> {
    let paths = DOCUMENT["paths"].as_object().unwrap().keys();
    let all = paths.flat_map(|path| METHODS.map(|method| (method, path.as_str())));
    all.filter(|(method, path)| DOCUMENT["paths"][path].get(method.to_lowercase()).is_some())
        .collect()
}

pub(super) fn example_of(template: &str) -> String {
    let parts = template.split('/').map(|part| if part.starts_with('{') { "x" } else { part });
    parts.collect::<Vec<_>>().join("/")
}

#[tokio::test]
async fn the_documented_operations_are_exactly_the_routed_ones() {
    // A router cannot list its paths, so they come from its source. The methods are tried.
    let sources = [
        include_str!("../../../src/http/routes.rs"),
        include_str!("../../../src/http/chat/mod.rs"),
    ];
    let texts = sources.into_iter().flat_map(|source| source.split('"').skip(1).step_by(2));
    let paths = texts.filter(|text| text.starts_with('/') && !text.ends_with("{*rest}"));
    let host = Host::playing([]).await;
    let mut routed = BTreeSet::new();
    for path in paths {
        for method in METHODS {
            // A role is checked after the route is found, and before any endless stream starts.
            let answer = host.user("roleless").request(method, &example_of(path)).await;
            assert_ne!(answer.json["error"]["code"], "ROUTE_NOT_FOUND", "{path}");
            if answer.status != 405 {
                routed.insert((method, path.replace('*', "")));
            }
        }
    }
    assert_eq!(routed, documented().into_iter().map(|(m, path)| (m, path.to_owned())).collect());
}

#[test]
fn every_reference_resolves_and_every_component_is_used() {
    fn collect(node: &'static Value, used: &mut BTreeSet<String>) {
        contract::resolve(node);
        used.extend(node["$ref"].as_str().map(str::to_owned));
        let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
        fields.chain(node.as_array().into_iter().flatten()).for_each(|child| collect(child, used));
    }
    let mut used = BTreeSet::new();
    collect(&DOCUMENT, &mut used);

    let defined = ["parameters", "responses", "schemas"].into_iter().flat_map(|kind| {
        let names = DOCUMENT["components"][kind].as_object().unwrap().keys();
        names.map(move |name| format!("#/components/{kind}/{name}"))
    });
    assert_eq!(used, defined.collect());
}

#[test]
fn the_check_of_responses_notices_missing_and_undocumented_fields() {
    let schema =
        contract::response_schema("GET", "/api/v1/sessions/s", 404, Some("application/json"));
    let accepts = |error| schema.as_ref().unwrap().accepts(&json!({ "error": error }));
    assert!(accepts(json!({ "code": "NOT_FOUND", "message": "" })));
    assert!(!accepts(json!({ "code": "NOT_FOUND" })));
    assert!(!accepts(json!({ "code": "NOT_FOUND", "message": "", "stack": "" })));
}

#[test]
fn the_reference_page_has_every_operation_and_error_code() {
    let page = include_str!("../../../../docs/http.md");
    for (method, path) in documented() {
        assert!(page.contains(&format!("`{method} {path}`")), "{method} {path}");
    }
    for code in DOCUMENT["components"]["schemas"]["ErrorCode"]["enum"].as_array().unwrap() {
        assert!(page.contains(&format!("`{}`", code.as_str().unwrap())), "{code}");
    }
    assert_eq!(DOCUMENT["info"]["version"], env!("CARGO_PKG_VERSION"));
}
