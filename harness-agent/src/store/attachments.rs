//! Writing, reading and freeing the bytes of attachments, wherever they are kept.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use harness_core::{BoxError, Cause};

use super::{Reservation, SessionNo, Store, StoreError, Stored};
use crate::{json, model::Attachment};

/// For one call of an application's own [`AttachmentStore`].
const PATIENCE: Duration = Duration::from_secs(60);
/// Far longer than it takes to write the bytes of one input.
const RESERVED_FOR: Duration = Duration::from_secs(3600);
const BATCH: usize = 256;

/// Where the bytes of attachments are kept, such as a bucket. The default is the [`Store`] itself.
///
/// The store still knows which sessions hold what, and deletes a key once none does. A key is
/// `TENANT/HASH/ID`, in hexadecimal digits. It always has the same bytes, and is not used again
/// after its delete. Each method may be repeated, by any host, and has a minute.
///
/// ```
/// use std::{collections::HashMap, sync::Mutex};
/// use harness_agent::{AttachmentStore, Store};
/// use harness_core::BoxError;
///
/// #[derive(Default)]
/// struct Bucket(Mutex<HashMap<String, Vec<u8>>>);
///
/// impl AttachmentStore for Bucket {
///     async fn put(&self, key: &str, data: &[u8]) -> Result<(), BoxError> {
///         self.0.lock().unwrap().insert(key.to_owned(), data.to_vec());
///         Ok(())
///     }
///
///     async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
///         Ok(self.0.lock().unwrap().get(key).cloned())
///     }
///
///     async fn delete(&self, key: &str) -> Result<(), BoxError> {
///         self.0.lock().unwrap().remove(key);
///         Ok(())
///     }
/// }
///
/// let store = Store::memory().with_attachments(Bucket::default());
/// ```
pub trait AttachmentStore: Send + Sync + 'static {
    /// Stores the bytes durably.
    fn put(&self, key: &str, data: &[u8]) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// The bytes, or `None` if there are none. An error stops the turn, which is tried again.
    fn get(&self, key: &str) -> impl Future<Output = Result<Option<Vec<u8>>, BoxError>> + Send;

    /// Removes the bytes. That there are none is no error.
    fn delete(&self, key: &str) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// The database's own table, so that an application can also wrap it, as to encrypt.
impl AttachmentStore for Store {
    async fn put(&self, key: &str, data: &[u8]) -> Result<(), BoxError> {
        Ok(self.backend.put_bytes(key, data).await?)
    }

    async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, BoxError> {
        Ok(self.backend.bytes(key).await?)
    }

    async fn delete(&self, key: &str) -> Result<(), BoxError> {
        Ok(self.backend.delete_bytes(key).await?)
    }
}

/// An [`AttachmentStore`] as an object, whose failures are the store's.
pub(crate) trait Bucket: Send + Sync {
    fn write<'a>(&'a self, key: &'a str, data: &'a [u8]) -> BoxFuture<'a, Stored<()>>;
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Stored<Option<Vec<u8>>>>;
    fn remove<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Stored<()>>;
}

impl<S: AttachmentStore> Bucket for S {
    fn write<'a>(&'a self, key: &'a str, data: &'a [u8]) -> BoxFuture<'a, Stored<()>> {
        Box::pin(guarded(async move { self.put(key, data).await }))
    }

    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Stored<Option<Vec<u8>>>> {
        Box::pin(guarded(async move { self.get(key).await }))
    }

    fn remove<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Stored<()>> {
        Box::pin(guarded(async move { self.delete(key).await }))
    }
}

async fn guarded<T>(call: impl Future<Output = Result<T, BoxError>>) -> Stored<T> {
    let failure = match Cause::catch_within(PATIENCE, async { Ok(call.await) }).await {
        Ok(Ok(output)) => return Ok(output),
        Ok(Err(error)) => match error.downcast::<StoreError>() {
            Ok(own) => return Err(*own),
            Err(other) => other.to_string(),
        },
        Err(cause) => cause.to_string(),
    };
    Err(StoreError::Unavailable(format!("the store of attachments failed: {failure}")))
}

impl Store {
    /// Keeps the bytes of attachments in `bytes`. Every host of a database needs the same.
    #[must_use]
    pub fn with_attachments(self, bytes: impl AttachmentStore) -> Self {
        Self { bucket: Some(Arc::new(bytes)), ..self }
    }

    fn bucket(&self) -> &dyn Bucket {
        self.bucket.as_deref().unwrap_or(self)
    }

    /// Writes the bytes that the tenant lacks, and gives the ticket by which a session takes them.
    pub(crate) async fn upload(&self, tenant: Option<&str>, all: &[Attachment]) -> Stored<String> {
        let data = BTreeMap::from_iter(all.iter().map(|it| (it.hash(), it.data())));
        let ticket = uuid::Uuid::now_v7().simple().to_string();
        let folder = json::sha256(json::encode(&tenant));
        let key = |hash: &&str| (hash.to_string(), format!("{}/{hash}/{ticket}", &folder[..16]));
        let reservation = Reservation {
            tenant: tenant.map(str::to_owned),
            ticket: ticket.clone(),
            lapses_in: RESERVED_FOR,
            keys: data.keys().map(key).collect(),
        };
        for (hash, key) in self.backend.reserve(reservation).await? {
            if let Err(error) = self.bucket().write(&key, data[&*hash]).await {
                self.give_up(ticket).await;
                return Err(error);
            }
        }
        Ok(ticket)
    }

    /// For a ticket that no session will take. If this fails, the ticket lapses in its own time.
    pub(crate) async fn give_up(&self, ticket: String) {
        if self.backend.redeem(ticket, None).await.is_ok() {
            self.free_attachments().await;
        }
    }

    /// Gives a session the attachments that have bytes. Even if it fails, it leaves references.
    pub(crate) async fn keep(
        &self,
        (tenant, session): (Option<&str>, SessionNo),
        attachments: &mut [Attachment],
    ) -> Stored<()> {
        let (mut new, whole) =
            (Vec::new(), Vec::from_iter(attachments.iter_mut().map(Attachment::take)));
        for attachment in whole {
            if attachment.has_data()
                && self.backend.held(session, attachment.hash()).await?.is_none()
            {
                new.push(attachment);
            }
        }
        if !new.is_empty() {
            let ticket = self.upload(tenant, &new).await?;
            if !self.backend.redeem(ticket, Some(session)).await? {
                self.free_attachments().await;
            }
        }
        Ok(())
    }

    /// The bytes of an attachment, if this session holds it. A hash alone gives no right to them.
    pub(crate) async fn load(&self, session: SessionNo, hash: &str) -> Stored<Option<Vec<u8>>> {
        match self.backend.held(session, hash).await? {
            Some(key) => self.bucket().read(&key).await,
            None => Ok(None),
        }
    }

    /// Gives a reference its bytes, and says whether they were there.
    pub(crate) async fn fill(
        &self,
        session: SessionNo,
        reference: &mut Attachment,
    ) -> Stored<bool> {
        let data = self.load(session, reference.hash()).await?;
        reference.set_data(data.filter(|it| it.len() == reference.size()).unwrap_or_default());
        Ok(reference.has_data())
    }

    /// Deletes the bytes that nobody holds. A failure is only logged, and a later try goes on.
    pub(crate) async fn free_attachments(&self) {
        let mut has_freed = false;
        let freeing = async {
            loop {
                let keys = self.backend.lapsed(BATCH).await?;
                for key in &keys {
                    if self.backend.retire(key.clone()).await? {
                        self.bucket().remove(key).await?;
                        self.backend.forget(key.clone()).await?;
                        has_freed = true;
                    }
                }
                if keys.len() < BATCH {
                    return Stored::Ok(());
                }
            }
        };
        if let Err(error) = freeing.await {
            tracing::warn!("attachments that no session holds are kept for now: {error}");
        }
        if has_freed {
            self.backend.scrub().await;
        }
    }
}
