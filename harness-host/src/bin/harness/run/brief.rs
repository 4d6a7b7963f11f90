//! A call and its result in a few words each.

use harness_agent::{Envelope, ErrorCode};
use harness_core::json::check_outline;
use serde_json::Value;

use crate::terminal::{cut, summary};

const CALL_CHARS: usize = 72;
const RESULT_CHARS: usize = 60;

pub(super) fn call(name: &str, arguments: &str) -> String {
    let outline = check_outline(arguments.as_bytes(), usize::MAX).ok();
    let subject = outline.and_then(|()| subject(name, &serde_json::from_str(arguments).ok()?));
    cut(&format!("{name} {}", subject.as_deref().unwrap_or(arguments)), CALL_CHARS)
}

fn subject(name: &str, input: &Value) -> Option<String> {
    let field = |key: &str| input[key].as_str();
    Some(match name {
        "files_list" => field("path").unwrap_or(".").to_owned(),
        "files_read" | "files_edit" | "files_write" => field("path")?.to_owned(),
        "files_search" => field("query")?.to_owned(),
        "shell_run" => field("command")?.to_owned(),
        "cordis_define" => field("name")?.to_owned(),
        "cordis_invoke" => {
            let arguments = input.get("arguments").map(|it| format!(" {it}")).unwrap_or_default();
            format!("{}.{}{arguments}", field("package")?, field("tool")?)
        }
        _ => return None,
    })
}

pub(super) fn result(name: &str, result: &Envelope) -> String {
    match result.clone().into_result() {
        Ok(_) if !result.attachments().is_empty() => {
            let attached = Vec::from_iter(result.attachments().iter().map(ToString::to_string));
            cut(&attached.join(", "), RESULT_CHARS)
        }
        Ok(data) => cut(&gist(name, &data).unwrap_or_else(|| data.to_string()), RESULT_CHARS),
        Err(error) if error.code == ErrorCode::ApprovalRejected => "rejected".to_owned(),
        Err(error) if error.code == ErrorCode::NotStarted => "not started".to_owned(),
        Err(error) => summary(&error.to_string()),
    }
}

fn gist(name: &str, data: &Value) -> Option<String> {
    let more = if data["truncated"] == true { "+" } else { "" };
    let count = |key: &str| Some(format!("{}{more} found", data[key].as_array()?.len()));
    Some(match name {
        "files_list" => count("entries")?,
        "files_search" => count("matches")?,
        "files_read" => {
            format!(
                "lines {}-{} of {}",
                data.get("startLine")?,
                data["endLine"],
                data["totalLines"]
            )
        }
        "files_edit" | "files_write" | "cordis_define" => "saved".to_owned(),
        "cordis_invoke" => data.get("value")?.to_string(),
        "shell_run" if data["timedOut"] == true => "timed out".to_owned(),
        "shell_run" => {
            let end = data["signal"].as_str().map_or(format!("exit {}", data["code"]), Into::into);
            let streams =
                if data["code"] == 0 { ["stdout", "stderr"] } else { ["stderr", "stdout"] };
            let last = streams.iter().find_map(|key| data[key].as_str()?.trim().lines().last());
            last.map(|line| format!("{end}: {}", line.trim())).unwrap_or(end)
        }
        _ => return None,
    })
}
