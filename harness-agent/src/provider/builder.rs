use std::{fmt, time::Duration};

use secrecy::SecretString;
use serde_json::{Map, Value};

use super::{
    Adapter, Protocol,
    endpoint::{Endpoint, Options},
    failure::OVERFLOW_MARKS,
};

/// The settings of an [`Adapter`].
#[derive(Clone)]
#[must_use]
pub struct AdapterBuilder<P> {
    protocol: P,
    base_url: String,
    api_key: Option<SecretString>,
    headers: Vec<(String, SecretString)>,
    fields: Map<String, Value>,
    options: Options,
}

/// Why a provider's settings were refused. The message never holds a key.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidProvider(pub(super) String);

impl<P: Protocol> AdapterBuilder<P> {
    pub(super) fn new(base_url: String) -> Self {
        Self {
            protocol: P::default(),
            base_url,
            api_key: None,
            headers: Vec::new(),
            fields: Map::new(),
            options: Options {
                overflow_marks: OVERFLOW_MARKS.map(str::to_owned).into(),
                stale_marks: P::STALE_MARKS,
                idle_timeout: Duration::from_secs(120),
                output_timeout: Duration::from_secs(15 * 60),
                max_event_bytes: 4 << 20,
            },
        }
    }

    /// Sent in the protocol's own header, unless it is blank. It is masked in errors that quote it.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        let key = Some(key.as_ref().trim()).filter(|key| !key.is_empty());
        Self { api_key: key.map(Into::into), ..self }
    }

    /// Adds a header to each request. A value of eight bytes or more is guarded as the key is.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<str>) -> Self {
        self.headers.push((name.into(), value.as_ref().into()));
        self
    }

    /// Adds a field to each request's body, under the protocol's own name for it. A turn's sampling
    /// setting overrides it.
    pub fn body_field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// Also takes an error that contains `mark`, in any case, for a context overflow.
    pub fn overflow_mark(mut self, mark: impl AsRef<str>) -> Self {
        self.options.overflow_marks.push(mark.as_ref().to_lowercase());
        self
    }

    /// How long the provider may send nothing at all. 120 s by default. There is no total limit.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.options.idle_timeout = timeout;
        self
    }

    /// How long the provider may send only keep-alives. 15 minutes by default, and never less than
    /// the idle timeout.
    pub fn output_timeout(mut self, timeout: Duration) -> Self {
        self.options.output_timeout = timeout;
        self
    }

    /// The largest event, or unstreamed answer. 4 MiB by default; a whole answer may be 8 times it.
    pub fn max_event_bytes(mut self, bytes: usize) -> Self {
        self.options.max_event_bytes = bytes;
        self
    }

    /// Replaces the protocol's default value, for one that has settings of its own.
    pub fn protocol(self, protocol: P) -> Self {
        Self { protocol, ..self }
    }

    /// Checks the settings. It makes no request.
    pub fn build(self) -> Result<Adapter<P>, InvalidProvider> {
        let Self { protocol, base_url, api_key, headers, fields, options } = self;
        if let Some(name) = P::OWN_FIELDS.iter().find(|name| fields.contains_key(**name)) {
            let message = format!("the body field `{name}` is set by Harness itself");
            return Err(InvalidProvider(message));
        } else if options.overflow_marks.iter().any(|mark| mark.trim().is_empty()) {
            let message = "a blank overflow mark would match every error";
            return Err(InvalidProvider(message.to_owned()));
        }
        let endpoint = Endpoint::new::<P>(&base_url, api_key.as_ref(), &headers, options)?;
        Ok(Adapter::new(protocol, endpoint, fields))
    }
}

impl<P> fmt::Debug for AdapterBuilder<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AdapterBuilder").finish_non_exhaustive()
    }
}
