//! The gateway over MCP: results with no envelope, and the gateway's own error codes.

use harness_agent::{CallError, Envelope, ErrorCode, Filter, mcp::Face};
use serde_json::{Value, json};

use super::packages::Packages;

pub(super) struct BareResults(pub(super) Packages);

impl Face for BareResults {
    fn instructions(&self) -> &str {
        "This server runs small tools that you write for this workspace. cordis_list_tools shows \
         those that exist, and cordis_invoke calls one. cordis_define adds a package of them, which \
         can be called at once; cordis_promote keeps a good one in the repository."
    }

    fn filter(&self) -> Filter {
        Filter::default().ids(["cordis.*"])
    }

    fn present(&self, envelope: Envelope) -> Result<Value, Value> {
        let failure =
            |error| json!({ "error": describe(error), "catalogVersion": self.0.catalog.version() });
        envelope.into_result().map_err(failure)
    }
}

fn describe(CallError { code, message, mut details, .. }: CallError) -> Value {
    let own = details.first_mut().and_then(|first| first.as_object_mut()?.remove("code"));
    let details = match own {
        Some(_) => details.pop().filter(|it| *it != json!({})),
        None => Some(details).filter(|it| !it.is_empty()).map(Value::from),
    };
    let message = match code {
        ErrorCode::CapabilityNotFound => "There is no such tool; see cordis_list_tools.".to_owned(),
        _ => message,
    };
    let code = own.unwrap_or_else(|| {
        json!(match code {
            ErrorCode::CapabilityNotFound => "tool_not_found",
            ErrorCode::InputInvalid => "invalid_arguments",
            ErrorCode::Timeout => "invoke_timeout",
            ErrorCode::ExecutionFailed => "runtime_error",
            other => other.as_str(),
        })
    });
    let mut error = json!({ "code": code, "message": message });
    details.into_iter().for_each(|details| error["details"] = details);
    error
}
