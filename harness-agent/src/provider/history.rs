//! The parts of a history in the forms that every provider takes.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
    fmt,
};

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer};
use serde_json::{Value, value::RawValue};

use crate::{
    json,
    model::{Attachment, Message, ToolCall, ToolDefinition},
};

/// A message of the history, and what the adapter has kept of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Past<'a> {
    /// The message.
    pub message: &'a Message,
    /// The provider's own items. There are none if another protocol, address or model gave the
    /// message, if it has been rewritten since, or if the provider has refused them.
    pub items: &'a [Value],
    /// The decoder's memo, if this protocol, address and model gave the message.
    pub memo: &'a str,
    /// Whether the message's opaque fields must stay out, because another protocol, address or model
    /// gave them, or the provider has refused them.
    pub is_withheld: bool,
}

impl<'a> Past<'a> {
    pub(super) fn new(message: &'a Message, origin: &str, takes_items: bool) -> Self {
        let bare = Self { message, items: &[], memo: "", is_withheld: !takes_items };
        let Message::Assistant(said) = message else { return bare };
        match said.native.as_deref() {
            None => bare,
            Some(native) if native.origin != origin => Self { is_withheld: true, ..bare },
            Some(native) => {
                let stand = takes_items && !native.items.is_empty() && native.seal == said.seal();
                Self { items: if stand { &native.items } else { &[] }, memo: &native.memo, ..bare }
            }
        }
    }
}

/// A call as it can go back to a provider.
///
/// A strict server that is shown one malformed call refuses every later request, so each part
/// that it would refuse gets a stand-in. The call's result has told the model what was wrong.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PastCall<'a> {
    /// Its name, or `invalid_name`.
    pub name: &'a str,
    /// Its arguments, or `{}` if those are no JSON object.
    pub arguments: &'a RawValue,
}

impl<'a> From<&'a ToolCall> for PastCall<'a> {
    fn from(ToolCall { name, arguments: text, .. }: &'a ToolCall) -> Self {
        // Only a whole parse finds an escape that is half of a character.
        let is_unicode = || {
            !(text.contains("\\ud") || text.contains("\\uD"))
                || json::parse_foreign::<Value>(text).is_ok()
        };
        let arguments = json::parse_foreign::<&RawValue>(text).ok();
        let arguments = arguments.filter(|it| it.get().starts_with('{') && is_unicode());
        Self {
            name: if ToolDefinition::is_valid_name(name) { name } else { "invalid_name" },
            arguments: arguments.unwrap_or_else(|| serde_json::from_str("{}").expect("it is JSON")),
        }
    }
}

/// Gives the calls of one request ids that are distinct, and that a provider takes. An id is
/// replaced by the same nine characters in every request, so that a cached prefix stays as it was.
#[derive(Debug)]
pub struct WireIds<'a> {
    allows: fn(&str) -> bool,
    given: HashSet<Cow<'a, str>>,
    replaced: HashMap<&'a str, String>,
}

impl<'a> WireIds<'a> {
    /// For a provider that takes the ids which `allows` does.
    pub fn new(allows: fn(&str) -> bool) -> Self {
        Self { allows, given: HashSet::new(), replaced: HashMap::new() }
    }

    /// The id for a call.
    pub fn call(&mut self, id: &'a str) -> Cow<'a, str> {
        if (self.allows)(id) && self.given.insert(id.into()) {
            return id.into();
        }
        // Each repeat starts from the one before, so that many of one id take no longer than a few.
        let mut other = self.replaced.get(id).map_or(id, String::as_str).to_owned();
        loop {
            other = json::sha256(&other)[..9].to_owned();
            if self.given.insert(other.clone().into()) {
                self.replaced.insert(id, other.clone());
                return other.into();
            }
        }
    }

    /// The id for a result, which is that of the latest call that had `id`.
    pub fn result(&self, id: &'a str) -> Cow<'a, str> {
        self.replaced.get(id).map_or(id.into(), |other| other.clone().into())
    }
}

/// Writes an attachment's bytes into a body, with no copy of them.
#[derive(Clone, Copy, Debug)]
pub enum Base64<'a> {
    /// As base64 alone.
    Plain(&'a Attachment),
    /// As a `data:` URL.
    Url(&'a Attachment),
}

impl fmt::Display for Base64<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Plain(file) | Self::Url(file)) = self;
        if matches!(self, Self::Url(_)) {
            write!(f, "data:{};base64,", file.media_type())?;
        }
        Base64Display::new(file.data(), &BASE64_STANDARD).fmt(f)
    }
}

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
