//! A script's requests for files, programs and the network, by name.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use super::Access;
use crate::sandbox::{Host, Performing, Refusal, decode};

#[derive(Deserialize)]
struct ReadText {
    path: String,
}

#[derive(Deserialize)]
struct WriteText {
    path: String,
    text: String,
}

impl Host for Access {
    fn perform(self: Arc<Self>, op: &str, args: &RawValue) -> Result<Performing, Refusal> {
        match op {
            "readText" => start(args, |ReadText { path }| async move {
                self.blocking(move |it, _| it.read_text(&path)).await
            }),
            "writeText" => start(args, |WriteText { path, text }| async move {
                self.blocking(move |it, _| it.write_text(&path, &text)).await
            }),
            "list" => start(args, |list| async move {
                self.blocking(move |it, unwanted| it.list(&list, unwanted)).await
            }),
            "search" => start(args, |search| async move {
                self.blocking(move |it, unwanted| it.search(&search, unwanted)).await
            }),
            #[cfg(unix)]
            "exec" => start(args, |exec| async move { self.exec(exec).await }),
            "fetch" => start(args, |fetch| async move { self.fetch(fetch).await }),
            "lookup" => start(args, |lookup| async move { self.lookup(lookup).await }),
            "probe" => start(args, |probe| async move { self.probe(probe).await }),
            _ => Err(Refusal::invalid(format!("this host has no `{op}`"))),
        }
    }
}

fn start<A: DeserializeOwned, T: Serialize, Fut>(
    args: &RawValue,
    work: impl FnOnce(A) -> Fut,
) -> Result<Performing, Refusal>
where
    Fut: Future<Output = Result<T, Refusal>> + Send + 'static,
{
    let work = work(decode(args)?);
    Ok(Box::pin(async move { work.await.map(|value| json!(value)) }))
}
