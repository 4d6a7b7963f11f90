//! Random archives under a good signature.

use std::collections::BTreeMap;

use harness_plugins::Consent;
use tar::EntryType;

use super::{
    format::{entry, file, gzip, sign},
    support::*,
};
use crate::fuzzing::{Case, Tally, cases};

fn is_plain(path: &str) -> bool {
    !path.contains(['\\', ':', '\n']) && path.split('/').all(|it| !["", ".", ".."].contains(&it))
}

/// Its entries, and the files that a host should find in them, unless it should refuse them.
fn archive(case: &mut Case) -> (Vec<u8>, Option<BTreeMap<String, Vec<u8>>>) {
    let mut entries = file("plugin.toml", manifest("a", 1, "").as_bytes());
    let (mut files, mut is_sound) = (BTreeMap::new(), true);
    for _ in 0..case.random.usize(..4) {
        let sound = case.pick(&["a", "b", "lib/a", "lib/é"]);
        let path = case.mutate_text(sound, &["/", ".", "../", "\\", ":", "\n", " "]);
        let path = path.replace(|it: char| it.is_control(), "\n");
        let bytes = vec![case.random.u8(..); case.pick(&[0, 1, 511, 512, 513])];
        let kind = if case.one_in(8) { case.pick(b"123456") } else { b'0' };
        let record = format!(" path={path}\n");
        // A record's length counts its own digits.
        let record = format!("{:03}{record}", record.len() + 3);
        let (before, name) = match case.random.u8(..4) {
            0 => (entry(EntryType::GNULongName, "long", path.as_bytes()), "short"),
            1 if !path.contains('\n') => {
                (entry(EntryType::XHeader, "pax", record.as_bytes()), "short")
            }
            _ => (Vec::new(), &*path),
        };
        entries.extend([before, entry(EntryType::new(kind), name, &bytes)].concat());
        is_sound &= kind == b'0' && is_plain(&path) && files.insert(path, bytes).is_none();
    }
    (entries, is_sound.then_some(files))
}

#[tokio::test]
async fn an_archive_is_installed_as_it_is_or_leaves_nothing_behind() {
    let mut tally = Tally::default();
    for mut case in cases(40) {
        let ((site, author, host), (entries, files)) = (start().await, archive(&mut case));
        let packed = match case.random.u8(..6) {
            0 => gzip(&case.mutate(&entries, &["\0", "7", "/"])),
            1 => case.mutate(gzip(&entries), &["\0"]),
            _ => gzip(&entries),
        };
        let outcome = offer(&host, sign(&author, &packed), Consent::Everything).await;
        tally.note(outcome.as_ref().map_or_else(|error| error.code(), |_| "installed"));

        let stored = host.store.values("harness/plugins").versions().await.unwrap();
        assert_eq!(stored.len(), usize::from(outcome.is_ok()), "{outcome:?}");
        assert_eq!(site.path("").read_dir().unwrap().count(), 0);
        if packed == gzip(&entries) {
            assert_eq!(outcome.is_ok(), files.is_some(), "{outcome:?}, {files:?}");
            for (path, bytes) in files.into_iter().flatten() {
                assert_eq!(site.context("a").file(&path), Some(&*bytes), "{path:?}");
            }
        }
        host.kernel().shutdown().await.unwrap();
    }
    tally.assert_kinds(2);
}
