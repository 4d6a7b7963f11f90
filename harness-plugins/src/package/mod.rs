//! A revision as one signed file.
//!
//! It is the line `harness-package-1 KEY SIGNATURE`, and then a gzipped tar archive. What is signed
//! is that first word, and then the archive's SHA-256.

mod archive;
mod consent;

use std::path::Path;

use sha2::{Digest, Sha256};

pub use self::consent::Consent;
pub(crate) use self::consent::asks_for;
use crate::{
    diagnostic::Diagnostic,
    key::{PrivateKey, PublicKey},
    revision::{Revision, too_large},
};

const FAMILY: &str = "harness-package-";
const FORMAT: &str = "harness-package-1";
const MAX_HEAD_BYTES: usize = 256;

/// Packs the plugin in `folder`: its manifest and the files that it declares, which may add up to
/// `max_bytes`. The same files and key give the same bytes. It blocks, and runs none of the code.
///
/// ```
/// use harness_plugins::{PrivateKey, pack};
///
/// # fn main() -> Result<(), harness_core::BoxError> {
/// # let catalog = tempfile::tempdir()?;
/// # let folder = catalog.path().join("greeter");
/// # std::fs::create_dir(&folder)?;
/// # let manifest = "[plugin]\nid = 'com.example.greeter'\nversion = '1.0.0'\nruntime_api = '1'\n";
/// # std::fs::write(folder.join("plugin.toml"), format!("{manifest}[backend]\nnative = 'greeter'"))?;
/// let key = PrivateKey::generate()?;
/// let package = pack(&folder, &key, 32 << 20)?;
/// assert_eq!(package, pack(&folder, &key, 32 << 20)?);
/// # Ok(()) }
/// ```
pub fn pack(
    folder: impl AsRef<Path>,
    key: &PrivateKey,
    max_bytes: usize,
) -> Result<Vec<u8>, Diagnostic> {
    let files = Revision::read(folder.as_ref(), max_bytes)?.files;
    // A wide pattern in `files` takes in a key that is kept beside the code.
    let is_key = |bytes| str::from_utf8(bytes).is_ok_and(|it| it.parse::<PrivateKey>().is_ok());
    if let Some((path, _)) = files.iter().find(|(_, bytes)| is_key(bytes)) {
        return Err(invalid("it is a private key; move it out of the plugin").in_file(path));
    }
    // Or an earlier package, so that no two would be the same.
    if let Some((path, _)) = files.iter().find(|(_, bytes)| split(bytes).is_ok()) {
        return Err(invalid("it is a package; move it out of the plugin").in_file(path));
    }
    let archive = archive::write(&files)?;
    let head = format!("{FORMAT} {} {}\n", key.public(), key.sign(&signed(&archive)));
    Ok([head.into_bytes(), archive].concat())
}

/// Nothing is unpacked before the signature is checked, and then only into memory. It blocks.
pub(crate) fn unpack(
    package: &[u8],
    trusted: &[PublicKey],
    max_bytes: usize,
) -> Result<Revision, Diagnostic> {
    if package.len() > max_bytes {
        return Err(too_large(format!("the package is over {max_bytes} bytes (`plugin_bytes`)")));
    }
    let (signer, signature, archive) = split(package)?;
    // In this order, so that a damaged key is not offered to the operator as one to trust.
    if !signer.has_signed(&signed(archive), signature) {
        let message = "the package does not match its signature; it is damaged or has been changed";
        return Err(Diagnostic::new("PACKAGE_SIGNATURE_INVALID", message));
    }
    check_trust(&signer, trusted)?;
    Revision::packaged(archive::read(archive, max_bytes)?, signer)
}

pub(crate) fn check_trust(signer: &PublicKey, trusted: &[PublicKey]) -> Result<(), Diagnostic> {
    trusted.contains(signer).then_some(()).ok_or_else(|| {
        let message = format!("the package is signed by {signer}, which is not in `trusted_keys`");
        Diagnostic::new("PACKAGE_UNTRUSTED", message)
    })
}

fn split(package: &[u8]) -> Result<(PublicKey, &str, &[u8]), Diagnostic> {
    let foreign = || invalid("it is not a package as `harness plugin pack` writes it");
    let end = package.iter().take(MAX_HEAD_BYTES).position(|byte| *byte == b'\n');
    let (head, archive) =
        end.map(|end| (&package[..end], &package[end + 1..])).ok_or_else(foreign)?;
    match *Vec::from_iter(str::from_utf8(head).map_err(|_| foreign())?.split(' ')) {
        [FORMAT, key, signature] => Ok((key.parse().map_err(|_| foreign())?, signature, archive)),
        [later, ..] if later.starts_with(FAMILY) && later != FORMAT => Err(invalid(format!(
            "its format is {later:?}, and this version of Harness reads {FORMAT:?}; upgrade Harness"
        ))),
        _ => Err(foreign()),
    }
}

fn signed(archive: &[u8]) -> Vec<u8> {
    [FORMAT.as_bytes(), &Sha256::digest(archive)].concat()
}

fn invalid(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new("PACKAGE_INVALID", message)
}
