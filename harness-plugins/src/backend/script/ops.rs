//! Every request that a script can make of the host.

use std::sync::Arc;

use harness_agent::{AGENT, StoreError, model::Attachment};
use harness_core::json::offload;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use super::{
    channel,
    registrations::Spec,
    run::Running,
    services::{self, ServiceCall},
};
use crate::{
    access::Need,
    sandbox::{Host, Link, Performing, Refusal, decode},
    storage::Storage,
};

const MAX_KEY_BYTES: usize = 512;
const MAX_VALUE_BYTES: usize = 1 << 20;

pub(super) struct Ops {
    running: Arc<Running>,
    link: Arc<Link>,
}

#[derive(Deserialize)]
struct Register {
    key: String,
    what: Spec,
}

#[derive(Deserialize)]
struct Unregister {
    key: String,
}

#[derive(Deserialize)]
struct Invoke {
    call: u64,
    id: String,
    input: Value,
}

#[derive(Deserialize)]
struct Attach {
    call: u64,
    name: Option<String>,
    data: Option<String>,
    path: Option<String>,
}

#[derive(Deserialize)]
struct Progress {
    call: u64,
    message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum StorageOp {
    Get(String),
    Set {
        key: String,
        value: Value,
    },
    CompareAndSet {
        key: String,
        #[serde(default, deserialize_with = "present")]
        expected: Option<Value>,
        #[serde(default, deserialize_with = "present")]
        value: Option<Value>,
    },
    Delete(String),
    List(String),
}

/// Keeps a null apart from a field that is left out.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl Ops {
    pub(super) fn new(running: Arc<Running>, link: Arc<Link>) -> Self {
        Self { running, link }
    }

    /// A report that comes after its call has ended is dropped.
    fn progress(&self, Progress { call, message }: Progress) {
        if let Some((call, _)) = self.link.caller(call) {
            call.progress(message);
        }
    }

    async fn attach(&self, Attach { call, name, data, path }: Attach) -> Result<Value, Refusal> {
        let ended = || Refusal::new("CANCELLED", "the call that `attach` belongs to has ended");
        let (call, _) = self.link.caller(call).ok_or_else(ended)?;
        let attachment = match (data, path) {
            (Some(data), None) => offload(data.len(), move || Attachment::from_base64(&data))
                .await
                .map_err(|fault| Refusal::new("NOT_MEDIA", fault))?,
            (None, Some(path)) => {
                self.running.script.access.blocking(move |it, _| it.read_attachment(&path)).await?
            }
            _ => return Err(Refusal::invalid("`attach` takes either `data` or `path`")),
        };
        let attached = call.attach(name.into_iter().fold(attachment, Attachment::with_name));
        attached.map(|()| Value::Null).map_err(|fault| Refusal::new("TOO_LARGE", fault))
    }

    fn invoke(&self, Invoke { call, id, input }: Invoke) -> Result<Performing, Refusal> {
        self.running.script.access.grants.check(Need::Call, &id)?;
        let ended = || Refusal::new("CANCELLED", "the call that `invoke` belongs to has ended");
        let (outer, ending) = self.link.caller(call).ok_or_else(ended)?;
        let agent = self.running.ctx.lookup(&AGENT).ok().flatten().ok_or_else(ended)?;
        Ok(Box::pin(async move {
            let envelope = ending.run_until_cancelled(agent.call_within(&outer, &id, input)).await;
            envelope.ok_or_else(ended)?.into_result().map_err(|error| {
                let details = error.details.iter().map(|detail| format!(" {detail}"));
                Refusal::new(
                    error.code.as_str(),
                    error.message.clone() + &details.collect::<String>(),
                )
            })
        }))
    }
}

impl Host for Ops {
    fn perform(self: Arc<Self>, op: &str, args: &RawValue) -> Result<Performing, Refusal> {
        let script = &self.running.script;
        match op {
            "invoke" => self.invoke(decode(args)?),
            "attach" => {
                let attach = decode(args)?;
                Ok(Box::pin(async move { self.attach(attach).await }))
            }
            "service" => {
                let call: ServiceCall = decode(args)?;
                script.access.grants.check(Need::Services, &call.name)?;
                Ok(Box::pin(async move { call.send(&self.running).await }))
            }
            "storage" => {
                let op = decode(args)?;
                Ok(Box::pin(async move {
                    let script = &self.running.script;
                    if let Some(guard) = &script.storage_guard {
                        guard().await?;
                    }
                    store(&script.storage.with_quota(script.sandbox.storage_bytes), op).await
                }))
            }
            _ => Arc::clone(&script.access).perform(op, args),
        }
    }

    fn perform_at_once(&self, op: &str, args: &RawValue) -> Option<Result<(), Refusal>> {
        let (running, table) = (&self.running, &self.running.registrations);
        Some(match op {
            "register" => decode(args).and_then(|it: Register| table.add(running, it.key, it.what)),
            "unregister" => decode(args).map(|Unregister { key }| table.remove(&key)),
            "emit" => decode(args).map(|it| services::emit(running, it, running.handler(op))),
            "progress" => decode(args).map(|it| self.progress(it)),
            "channel.emit" => decode(args).and_then(|it| channel::emit(running, it)),
            _ => return None,
        })
    }
}

async fn store(storage: &Storage, op: StorageOp) -> Result<Value, Refusal> {
    let (StorageOp::Get(key)
    | StorageOp::Set { key, .. }
    | StorageOp::CompareAndSet { key, .. }
    | StorageOp::Delete(key)
    | StorageOp::List(key)) = &op;
    if key.len() > MAX_KEY_BYTES || key.contains('\0') {
        return Err(Refusal::invalid(format!("a key may have {MAX_KEY_BYTES} bytes, and no NUL")));
    }
    let done: Result<Value, StoreError> = match &op {
        // In a list, so that a stored null differs from nothing.
        StorageOp::Get(_) => storage.get::<Value>(key).await.map(|it| it.into_iter().collect()),
        StorageOp::Set { value, .. } | StorageOp::CompareAndSet { value: Some(value), .. }
            if value.to_string().len() > MAX_VALUE_BYTES =>
        {
            return Err(Refusal::new(
                "TOO_LARGE",
                format!("a stored value may have {MAX_VALUE_BYTES} bytes"),
            ));
        }
        StorageOp::Set { value, .. } => storage.set(key, value).await.map(Value::from),
        StorageOp::CompareAndSet { expected, value, .. } => {
            storage.compare_and_set(key, expected.as_ref(), value.as_ref()).await.map(Value::from)
        }
        StorageOp::Delete(_) => storage.delete(key).await.map(Value::from),
        StorageOp::List(_) => storage
            .list()
            .await
            .map(|keys| keys.into_iter().filter(|it| it.starts_with(key)).collect()),
    };
    done.map_err(|error| match error {
        StoreError::OverQuota { limit } => Refusal::new(
            error.code(),
            format!(
                "this plugin's storage may hold {limit} bytes (`script_storage_bytes`); \
                 delete some of its keys first"
            ),
        ),
        error => Refusal::new(error.code(), error),
    })
}
