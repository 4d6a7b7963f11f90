//! A browser's sign-in, as the store keeps it.
//!
//! A browser sends a cookie to every port of a host name, so a cookie alone must open nothing. A
//! sign-in has a second secret, which the page keeps in its origin's storage. The two together name
//! a record and give the key to the token in it, so the database alone opens nothing either.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use aes_gcm::{Aes256Gcm, KeyInit, aead::Aead};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use harness_agent::{Error, STORE, Values};
use harness_core::Context;
use hkdf::Hkdf;
use sha2::Sha256;
use tokio::sync::Notify;

use super::patrol::{Patrol, Patrolled};
use crate::builder::Harness;

/// Each key seals one token once, so the nonce need not vary.
const NONCE: [u8; 12] = [0; 12];
/// How long a stream or a socket may outlive its sign-in.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A login adds one record and removes up to this many, which keeps both it and the table small.
const EXPIRED_PER_LOGIN: usize = 100;

/// What a signed-in browser holds.
pub(super) struct Secrets {
    /// It starts with the time at which it expires, as the name of its record does. Expired records
    /// can then be found without reading any.
    pub(super) cookie: String,
    pub(super) page: String,
}

impl Secrets {
    pub(super) fn generate(lifetime: Duration) -> Self {
        let expiry = now().saturating_add(lifetime.as_secs());
        Self { cookie: format!("{expiry}.{}", random()), page: random() }
    }
}

/// The record that a pair of secrets names, whether or not it exists.
#[derive(Clone)]
pub(super) struct SignIn {
    records: Values,
    name: String,
    key: [u8; 32],
}

impl SignIn {
    pub(super) fn new(
        harness: &Harness,
        Secrets { cookie, page }: &Secrets,
    ) -> Result<Self, Error> {
        let store = harness.kernel().lookup(&STORE).ok().flatten().ok_or(Error::ShuttingDown)?;
        let secrets = Hkdf::<Sha256>::new(Some(cookie.as_bytes()), page.as_bytes());
        let derive = |purpose: &str| {
            let mut bytes = [0; 32];
            secrets.expand(purpose.as_bytes(), &mut bytes).expect("HKDF can give 32 bytes");
            bytes
        };
        Ok(Self {
            records: store.values("sign-ins"),
            name: format!("{}.{}", expiry(cookie), BASE64.encode(derive("name"))),
            key: derive("key"),
        })
    }

    pub(super) async fn begin(&self, token: &str) -> Result<(), Error> {
        let names = self.records.versions().await?.into_iter().map(|(name, _)| name);
        for name in Vec::from_iter(names.filter(|name| has_expired(name)).take(EXPIRED_PER_LOGIN)) {
            self.records.remove(&name).await?;
        }
        let sealed = self.cipher().encrypt(&NONCE.into(), token.as_bytes());
        let sealed = sealed.expect("a token is far shorter than AES-GCM's limit");
        self.records.set(&self.name, 0, &BASE64.encode(sealed)).await?;
        Ok(())
    }

    /// The token, unless the sign-in has expired, has ended or never began.
    pub(super) async fn token(&self) -> Result<Option<Vec<u8>>, Error> {
        if has_expired(&self.name) {
            return Ok(None);
        }
        let record = self.records.get::<String>(&self.name).await?;
        let sealed = record.and_then(|(_, text)| BASE64.decode(text).ok());
        Ok(sealed.and_then(|sealed| self.cipher().decrypt(&NONCE.into(), &*sealed).ok()))
    }

    pub(super) async fn end(&self) -> Result<(), Error> {
        Ok(self.records.remove(&self.name).await?)
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.key.into())
    }
}

/// The sign-ins on which open streams and sockets depend. One read of the store checks them all.
pub(super) struct SignIns(Patrol<InUse>);

struct InUse {
    sign_in: SignIn,
    ended: Notify,
}

impl SignIns {
    pub(super) fn new(kernel: &Context) -> Self {
        Self(Patrol::new(kernel, CHECK_INTERVAL))
    }

    /// Waits until it has ended, on any host, or until the store cannot say that it has not.
    pub(super) async fn end_of(&self, sign_in: SignIn) {
        let in_use = self.0.add(InUse { sign_in, ended: Notify::new() });
        in_use.ended.notified().await;
    }
}

impl Patrolled for InUse {
    const LABEL: &str = "sign-ins";

    async fn visit(all: Vec<Arc<Self>>) {
        let Some(any) = all.last() else { return };
        let stored = any.sign_in.records.versions().await.unwrap_or_default();
        for Self { sign_in: SignIn { name, .. }, ended } in all.iter().map(Arc::as_ref) {
            if has_expired(name) || stored.binary_search_by_key(&name, |(name, _)| name).is_err() {
                ended.notify_one();
            }
        }
    }
}

fn random() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    BASE64.encode(bytes)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// The time at the start of a cookie or a name. Text that has none expired long ago.
fn expiry(text: &str) -> u64 {
    text.split_once('.').and_then(|(time, _)| time.parse().ok()).unwrap_or(0)
}

fn has_expired(name: &str) -> bool {
    expiry(name) <= now()
}
