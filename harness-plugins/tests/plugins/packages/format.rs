//! What is packed, and what a host refuses to unpack.

use std::{fs, io::Write, time::SystemTime};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use flate2::{Compression, write::GzEncoder};
use harness_plugins::{Consent, PrivateKey, PublicKey, pack};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use super::support::*;

/// One tar entry, with none of the checks that the `tar` crate makes of a path.
pub(super) fn entry(kind: EntryType, path: impl AsRef<[u8]>, bytes: &[u8]) -> Vec<u8> {
    let (mut header, path) = (Header::new_gnu(), path.as_ref());
    header.as_old_mut().name[..path.len()].copy_from_slice(path);
    header.set_entry_type(kind);
    header.set_size(bytes.len() as u64);
    header.set_cksum();
    let mut entry = [header.as_bytes(), bytes].concat();
    entry.resize(entry.len().next_multiple_of(512), 0);
    entry
}

pub(super) fn file(path: impl AsRef<[u8]>, bytes: &[u8]) -> Vec<u8> {
    entry(EntryType::Regular, path, bytes)
}

pub(super) fn gzip(entries: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&[entries, &[0; 1024]].concat()).unwrap();
    encoder.finish().unwrap()
}

/// As docs/packages.md says, and with none of the code that packs.
pub(super) fn sign(Author(key): &Author, archive: &[u8]) -> Vec<u8> {
    let seed = BASE64_STANDARD.decode(key.expose_secret().split_once(':').unwrap().1).unwrap();
    let key = SigningKey::from_bytes(&seed.try_into().unwrap());
    let signature = key.sign(&[&b"harness-package-1"[..], &Sha256::digest(archive)].concat());
    let public = BASE64_STANDARD.encode(key.verifying_key().as_bytes());
    let signature = BASE64_STANDARD.encode(signature.to_bytes());
    [format!("harness-package-1 ed25519:{public} {signature}\n").as_bytes(), archive].concat()
}

/// A sound plugin, and then `entries`.
fn with(author: &Author, entries: &[u8]) -> Vec<u8> {
    let manifest = file("plugin.toml", manifest("a", 1, "").as_bytes());
    sign(author, &gzip(&[&manifest, entries].concat()))
}

/// Gives the code and the message, having checked that nothing was stored or run.
async fn refusal(site: &Site, host: &Host, package: Vec<u8>) -> String {
    let error = offer(host, package, Consent::Everything).await.unwrap_err();
    let stored = host.store.values("harness/plugins").versions().await.unwrap();
    assert!(stored.is_empty() && site.controls.contexts.lock().is_empty(), "{error}");
    format!("{}: {error}", error.code())
}

#[test]
fn the_same_files_give_the_same_bytes_whatever_their_times_modes_and_order() {
    let (site, Author(key)) = (Site::new(), Author::new());
    let manifest = manifest("a", 1, "").replace("[config]", "files = ['lib/**']\n[config]");
    let long = format!("lib/{}/é", "x".repeat(120));
    let mut files = [("plugin.toml", &*manifest), ("lib/a", "1"), ("lib/b", "2"), (&long, "3")];
    for folder in ["one", "two"] {
        files.iter().for_each(|(path, text)| site.write(&format!("{folder}/{path}"), text));
        files.reverse();
    }
    site.write("two/undeclared", "");
    let touched = fs::File::options().write(true).open(site.path("two/lib/a")).unwrap();
    touched.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    #[cfg(unix)]
    touched.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();

    let packed = |folder| pack(site.path(folder), &key, MAX_BYTES).unwrap();
    assert_eq!(packed("one"), packed("two"));
    site.write(&format!("two/{long}"), "4");
    assert_ne!(packed("one"), packed("two"));
}

#[test]
fn a_private_key_among_the_files_is_not_packed() {
    let (site, Author(key)) = (Site::new(), Author::new());
    site.write(
        "a/plugin.toml",
        manifest("a", 1, "").replace("[config]", "files = ['*']\n[config]"),
    );
    site.write("a/author.key", key.expose_secret() + "\n");
    let refusal = pack(site.path("a"), &key, MAX_BYTES).unwrap_err().to_string();
    assert!(refusal.contains("author.key") && refusal.contains("private key"), "{refusal}");

    site.write("a/author.key", "not one");
    let earlier = pack(site.path("a"), &key, MAX_BYTES).unwrap();
    std::fs::write(site.path("a/author.key"), earlier).unwrap();
    let refusal = pack(site.path("a"), &key, MAX_BYTES).unwrap_err().to_string();
    assert!(refusal.contains("it is a package"), "{refusal}");
}

#[test]
fn a_key_is_read_back_and_neither_kind_passes_for_the_other() {
    let Author(key) = Author::new();
    let (secret, public) = (key.expose_secret(), key.public());
    assert_eq!(secret.parse::<PrivateKey>().unwrap().public(), public);
    assert_eq!(public.to_string().parse(), Ok(public));
    assert!(public.to_string().parse::<PrivateKey>().is_err());
    assert!(public.to_string()[..40].parse::<PublicKey>().is_err());

    let shown = format!("{key:?} {}", secret.parse::<PublicKey>().unwrap_err());
    assert!(shown.contains("keep it secret") && !shown.contains(&secret[20..]), "{shown}");
}

#[tokio::test]
async fn a_package_made_by_other_tools_is_installed() {
    let (site, author, host) = start().await;
    let long = format!("lib/{}", "x".repeat(200));
    let named = entry(EntryType::GNULongName, "././@LongLink", long.as_bytes());
    install(&host, with(&author, &[named, file("lib/x", b"data")].concat())).await;
    assert_eq!(host.version("a").await, Some(1));
    assert_eq!(site.context("a").file(&long), Some(&b"data"[..]));
    let stored = host.store.values("harness/plugins").versions().await.unwrap();
    assert_eq!(stored, [("test.a".to_owned(), 1)]);
}

#[tokio::test]
async fn any_changed_missing_or_added_byte_is_refused() {
    let (site, author, host) = start().await;
    let package = author.release(1, "");
    let changed = (0..package.len()).map(|at| {
        let mut changed = package.clone();
        changed[at] ^= 1;
        changed
    });
    let cut = [0, 17, 100, package.len() - 1].map(|length| package[..length].to_vec());
    for damaged in changed.chain(cut).chain([[&package[..], &[0]].concat()]) {
        let refusal = refusal(&site, &host, damaged).await;
        let codes = ["PACKAGE_INVALID", "PACKAGE_SIGNATURE_INVALID"];
        assert!(codes.iter().any(|code| refusal.starts_with(code)), "{refusal}");
    }
    install(&host, package).await;
}

#[tokio::test]
async fn an_unknown_key_is_named_and_its_archive_is_not_opened() {
    let ((site, _, host), stranger) = (start().await, Author::new());
    for package in [stranger.release(1, ""), sign(&stranger, b"no archive")] {
        let refusal = refusal(&site, &host, package).await;
        assert!(refusal.starts_with("PACKAGE_UNTRUSTED"), "{refusal}");
        assert!(refusal.contains(&stranger.0.public().to_string()), "{refusal}");
    }
}

#[tokio::test]
async fn a_signed_archive_may_hold_only_plain_files_inside_its_root() {
    let (site, author, host) = start().await;
    let outside = site.path("outside").display().to_string();
    let paths = ["../x", "a/../../x", &outside, "./x", "a//x", "a/", "..\\x", "C:x", "a\nb", ""];
    let kinds = [EntryType::Symlink, EntryType::Link, EntryType::Directory, EntryType::Fifo];
    let renamed = |kind, name| [entry(kind, "name", name), file("x", b"")].concat();
    let others = [
        (renamed(EntryType::GNULongName, &b"../x"[..]), "not a plain path"),
        (renamed(EntryType::XHeader, &b"13 path=../x\n"[..]), "not a plain path"),
        (file(b"\xff", b""), "not UTF-8"),
        (file("plugin.toml", manifest("b", 2, "").as_bytes()), "twice"),
        (file("x", &[1; 9000])[..600].to_vec(), "not valid"),
    ];
    let paths = paths.map(|path| (file(path, b""), "not a plain path"));
    let kinds = kinds.map(|kind| (entry(kind, "x", b""), "only plain files"));
    for (entries, why) in paths.into_iter().chain(kinds).chain(others) {
        let refusal = refusal(&site, &host, with(&author, &entries)).await;
        assert!(refusal.starts_with("PACKAGE_INVALID") && refusal.contains(why), "{refusal}");
    }
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_signed_archive_must_hold_a_whole_plugin() {
    let (site, author, host) = start().await;
    let script = manifest("a", 1, "").replace("native = \"probe\"", "script = 'main.mjs'");
    for (archive, start) in [
        (b"no archive".to_vec(), "PACKAGE_INVALID"),
        (gzip(&[]), "FILE_UNREADABLE: plugin.toml"),
        (gzip(&file("plugin.toml", b"[plugin")), "MANIFEST_INVALID"),
        (gzip(&file("plugin.toml", script.as_bytes())), "FILE_UNREADABLE: main.mjs"),
    ] {
        let refusal = refusal(&site, &host, sign(&author, &archive)).await;
        assert!(refusal.starts_with(start), "{refusal}");
    }
    let later = refusal(&site, &host, b"harness-package-2 more\n".to_vec()).await;
    assert!(later.contains("upgrade"), "{later}");
}

#[tokio::test]
async fn a_small_package_that_unpacks_past_the_limit_is_refused() {
    let (site, author, host) = start().await;
    let room = MAX_BYTES - manifest("a", 1, "").len();
    for entries in [
        file("x", &vec![0; room + 1]),
        [file("x", &vec![0; room]), file("y", b"1")].concat(),
        entry(EntryType::GNULongName, "name", &vec![b'x'; 21 << 20]),
    ] {
        let refusal = refusal(&site, &host, with(&author, &entries)).await;
        assert!(refusal.starts_with("PLUGIN_TOO_LARGE: the package unpacks"), "{refusal}");
    }
    let large = refusal(&site, &host, vec![0; MAX_BYTES + 1]).await;
    assert!(large.starts_with("PLUGIN_TOO_LARGE: the package is over"), "{large}");
    install(&host, with(&author, &file("x", &vec![0; room]))).await;
}

#[tokio::test]
async fn too_many_files_are_refused_however_small() {
    let (site, author) = (Site::new(), Author::new());
    let plugins = site.plugins().trust(author.0.public());
    let host = Host::start(plugins, harness_agent::Store::memory()).await;
    let entries: Vec<u8> = (0..10_000).flat_map(|number| file(number.to_string(), b"")).collect();
    let refusal = refusal(&site, &host, with(&author, &entries)).await;
    assert_eq!(refusal, "PLUGIN_TOO_LARGE: a package may have 10000 files");
    install(&host, with(&author, &entries[512..])).await;
}

#[tokio::test]
async fn a_path_may_have_1024_bytes() {
    let (site, author, host) = start().await;
    let named = |length| {
        let name = entry(EntryType::GNULongName, "name", &vec![b'x'; length]);
        with(&author, &[name, file("x", b"")].concat())
    };
    let refusal = refusal(&site, &host, named(1025)).await;
    assert!(refusal.starts_with("PACKAGE_INVALID") && refusal.contains("1024 bytes"), "{refusal}");
    install(&host, named(1024)).await;
}

#[tokio::test]
async fn a_package_may_be_as_large_as_the_limit() {
    let (site, author, host) = start().await;
    let archive = gzip(&file("plugin.toml", manifest("a", 1, "").as_bytes()));
    let padding = vec![0; MAX_BYTES - sign(&author, &archive).len()];
    let larger = sign(&author, &[&archive, &padding, &[0][..]].concat());
    assert!(refusal(&site, &host, larger).await.contains("`plugin_bytes`"));
    install(&host, sign(&author, &[archive, padding].concat())).await;
}
