//! The gateway's failures. Its caller wrote the code, so they are all public.

use harness_agent::HandlerError;
use serde_json::json;

use super::package::Id;
use crate::{diagnostic::Diagnostic, sandbox::Refusal};

pub(super) const BAD_CONFIG: &str = "invalid_cordis_config";
pub(super) const BAD_SOURCE: &str = "invalid_module_source";
pub(super) const ACTIVATION_FAILED: &str = "activation_failed";
pub(super) const UNAVAILABLE: &str = "scope_unavailable";
pub(super) const FORBIDDEN: &str = "FORBIDDEN";

/// A diagnostic whose code is one of the gateway's.
pub(super) type Fault = Diagnostic;

pub(super) fn not_found(id: &Id) -> Fault {
    Fault::new("package_not_found", format!("the scope {} has no package `{}`", id.scope, id.name))
}

pub(super) fn recode(code: &'static str) -> impl Fn(Diagnostic) -> Fault {
    move |diagnostic| Fault { code, ..diagnostic }
}

pub(super) fn unavailable(cause: impl ToString) -> Fault {
    Fault::new(UNAVAILABLE, cause.to_string())
}

/// `None` if there is no such file.
pub(super) fn optional(read: Result<String, Refusal>) -> Result<Option<String>, Refusal> {
    match read {
        Err(absent) if absent.code == "NOT_FOUND" => Ok(None),
        read => read.map(Some),
    }
}

/// An envelope has the pipeline's codes, so the gateway's own goes in its details.
pub(super) fn for_caller(fault: Fault) -> HandlerError {
    if fault.code == FORBIDDEN {
        return HandlerError::forbidden(fault.message);
    }
    let mut detail = json!({ "code": fault.code });
    if let Some(file) = &fault.file {
        (detail["file"], detail["line"]) = (json!(file), json!(fault.line));
    }
    HandlerError::public(fault.to_string()).with_detail(detail)
}

/// A fault of the gateway's own, from a candidate's last step, keeps its code.
pub(super) fn activation_fault(error: harness_core::Error) -> Fault {
    match Fault::from(error) {
        own if [UNAVAILABLE, BAD_CONFIG, BAD_SOURCE, FORBIDDEN].contains(&own.code) => own,
        other => recode(ACTIVATION_FAILED)(other),
    }
}
