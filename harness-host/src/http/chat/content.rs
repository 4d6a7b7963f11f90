//! A message's `content`, which is text or a list of OpenAI's parts.

use harness_agent::model::Attachment;
use serde_json::Value;

use crate::HttpError;

const RULE: &str =
    "a message's `content` must be text, or parts of type `text`, `image_url` or `file`";

/// The texts as one, and the images and files in their order.
pub(super) fn read(content: Value) -> Result<(String, Vec<Attachment>), HttpError> {
    let parts = match content {
        Value::Null => Vec::new(),
        Value::String(text) => return Ok((text, Vec::new())),
        Value::Array(parts) => parts,
        _ => return Err(HttpError::invalid(RULE)),
    };
    let (mut texts, mut attachments) = (Vec::new(), Vec::new());
    for part in &parts {
        match part["type"].as_str() {
            Some("image_url") => attachments.push(image(&part["image_url"])?),
            Some("file") => attachments.push(file(&part["file"])?),
            _ => texts.push(part["text"].as_str().ok_or_else(|| HttpError::invalid(RULE))?),
        }
    }
    Ok((texts.join("\n"), attachments))
}

/// A host that fetched whatever address it was given could be turned on its own network.
fn image(image: &Value) -> Result<Attachment, HttpError> {
    let data = image["url"].as_str().or(image.as_str()).and_then(of_data_url);
    decode(data.ok_or_else(|| {
        HttpError::invalid("an `image_url` must be a `data:` URL in Base64; no other is fetched")
    })?)
}

fn file(file: &Value) -> Result<Attachment, HttpError> {
    let no_data = || HttpError::invalid("a `file` must have `file_data`; there are no file ids");
    let data = file["file_data"].as_str().ok_or_else(no_data)?;
    let name = file["filename"].as_str().unwrap_or_default();
    Ok(decode(of_data_url(data).unwrap_or(data))?.with_name(name))
}

fn of_data_url(url: &str) -> Option<&str> {
    Some(url.strip_prefix("data:")?.split_once(";base64,")?.1)
}

fn decode(base64: &str) -> Result<Attachment, HttpError> {
    Attachment::from_base64(base64).map_err(|fault| HttpError::invalid(fault.to_string()))
}
