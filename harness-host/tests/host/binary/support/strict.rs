//! What the strictest providers demand of a request's messages.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

pub(super) fn check(messages: &[Value]) -> Result<(), String> {
    let (mut ids, mut unanswered) = (HashSet::new(), HashSet::new());
    let mut previous = "start";
    for (index, message) in messages.iter().enumerate() {
        let fault = |what: &str| Err(format!("message {index}: {what}"));
        let role = message["role"].as_str().unwrap_or_default();
        match (previous, role) {
            (_, "tool") => {
                if !unanswered.remove(message["tool_call_id"].as_str().unwrap_or_default()) {
                    return fault("it answers no open call");
                }
            }
            _ if !unanswered.is_empty() => return fault("a call before it has no result"),
            ("start", "system")
            | ("start" | "system" | "assistant", "user")
            | ("user" | "tool", "assistant") => {}
            _ => return fault(&format!("roles must alternate, but `{role}` follows `{previous}`")),
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            let id = call["id"].as_str().unwrap_or_default();
            let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
            if id.is_empty() || !ids.insert(id) {
                return fault("a call's id is missing or repeated");
            } else if serde_json::from_str::<Map<String, Value>>(arguments).is_err() {
                return fault("a call's arguments are not a JSON object");
            }
            unanswered.insert(id);
        }
        previous = role;
    }
    let awaits_answer = unanswered.is_empty() && matches!(previous, "user" | "tool");
    awaits_answer.then_some(()).ok_or_else(|| "it is not the model's turn".to_owned())
}

#[test]
fn the_mock_refuses_each_kind_of_broken_history() {
    let user = || json!({ "role": "user", "content": "hi" });
    let result = |id| json!({ "role": "tool", "tool_call_id": id, "content": "ok" });
    let call = |id, arguments| {
        let function = json!({ "name": "echo", "arguments": arguments });
        json!({ "role": "assistant", "tool_calls": [{ "id": id, "function": function }] })
    };
    assert_eq!(check(&[user(), call("a", "{}"), result("a")]), Ok(()));
    for (broken, fault) in [
        (vec![user(), user()], "alternate"),
        (vec![user(), call("a", "{}")], "not the model's turn"),
        (vec![user(), call("a", "{}"), user()], "no result"),
        (vec![user(), call("a", "{}"), result("a"), result("a")], "no open call"),
        (vec![user(), call("a", "{}"), result("a"), call("a", "{}"), result("a")], "repeated"),
        (vec![user(), call("a", "{"), result("a")], "arguments"),
    ] {
        super::assert_has(&check(&broken).unwrap_err(), fault);
    }
}
