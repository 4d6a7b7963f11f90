//! The Ed25519 keys that sign packages.

use std::{fmt, io, str::FromStr};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signature, Signer, VerifyingKey};
use serde::{Deserialize, Serialize};

const PUBLIC: &str = "ed25519:";
const PRIVATE: &str = "ed25519-private:";

/// Why a text is not a key. It never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidKey(&'static str);

/// Whom a host can [trust](crate::Plugins::trust). As text it is `ed25519:` and then Base64.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    pub(crate) fn has_signed(&self, message: &[u8], signature: &str) -> bool {
        let signature = decode(signature).map(|bytes| Signature::from_bytes(&bytes));
        let key = VerifyingKey::from_bytes(&self.0).ok();
        key.zip(signature).is_some_and(|(key, it)| key.verify_strict(message, &it).is_ok())
    }
}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        if text.trim().starts_with(PRIVATE) {
            return Err(InvalidKey(
                "this is a private key; keep it secret, and use its public one",
            ));
        }
        let bytes = text.trim().strip_prefix(PUBLIC).and_then(decode);
        bytes.filter(|it| VerifyingKey::from_bytes(it).is_ok()).map(Self).ok_or(InvalidKey(
            "expected a public key as `harness plugin keygen` prints it, starting with `ed25519:`",
        ))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PUBLIC}{}", BASE64_STANDARD.encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What an author [packs](crate::pack) with. `Debug` shows only its public key.
#[derive(Clone)]
pub struct PrivateKey(ed25519_dalek::SigningKey);

impl PrivateKey {
    /// A new one, from the system's randomness.
    pub fn generate() -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(seed.into()))
    }

    /// The key for hosts to trust.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// The secret as one line of text, which [`parse`](str::parse) reads back.
    pub fn expose_secret(&self) -> String {
        format!("{PRIVATE}{}", BASE64_STANDARD.encode(self.0.as_bytes()))
    }

    pub(crate) fn sign(&self, message: &[u8]) -> String {
        BASE64_STANDARD.encode(self.0.sign(message).to_bytes())
    }
}

impl FromStr for PrivateKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        let seed =
            text.trim_start_matches('\u{feff}').trim().strip_prefix(PRIVATE).and_then(decode);
        seed.map(|seed: [u8; 32]| Self(seed.into())).ok_or(InvalidKey(
            "expected a private key as `harness plugin keygen` writes it, starting with \
             `ed25519-private:`",
        ))
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PrivateKey").field(&self.public()).finish()
    }
}

fn decode<const LENGTH: usize>(base64: &str) -> Option<[u8; LENGTH]> {
    BASE64_STANDARD.decode(base64).ok()?.try_into().ok()
}
