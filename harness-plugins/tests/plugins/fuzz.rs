//! Damaged manifests and keys.

use std::io::Read;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use harness_plugins::{PrivateKey, PublicKey, pack};

use crate::{
    fuzzing::{Case, Tally, cases},
    support::Site,
};

const MANIFEST: &str = "[plugin]\nid = 'test.a'\nversion = '1'\nruntime_api = '1'
[backend]\nscript = './main.mjs'\nfiles = ['lib/**', '*.{mjs,js}']
[client]\nbundle = 'ui.js'\n[tools]\nprefix = 'a'
[permissions]\nread = ['notes/a']\nnet = ['*.a.test:80']\n[config]\nday = 2024-02-29\n";
const TOKENS: &[&str] = &[
    "../",
    "/",
    ".",
    "-",
    "*",
    "{",
    "}",
    "[",
    "]",
    ",",
    "\\",
    ":",
    "'",
    "\"",
    "=",
    "#",
    "\n",
    "\r",
    "A",
    "é",
    "\u{feff}",
    "link/",
    "../outside/",
];

fn private_key(case: &mut Case) -> String {
    let seed = [(); 32].map(|()| case.random.u8(..));
    format!("ed25519-private:{}", BASE64_STANDARD.encode(seed))
}

/// Most changes go into a value, where they reach our rules and not only TOML's.
fn damaged_manifest(case: &mut Case) -> Vec<u8> {
    if case.one_in(3) {
        return case.mutate(MANIFEST, TOKENS);
    }
    let mut parts = Vec::from_iter(MANIFEST.split('\'').map(str::to_owned));
    let value = 2 * case.random.usize(..parts.len() / 2) + 1;
    parts[value] = case.mutate_text(&parts[value], TOKENS);
    parts.join("'").into()
}

fn assert_keeps_the_rules(text: &str) {
    let manifest: toml::Table = text.parse().unwrap();
    let id = manifest["plugin"]["id"].as_str().unwrap();
    let words = Vec::from_iter(id.split(['.', '-']));
    let is_plain = |it| matches!(it, 'a'..='z' | '0'..='9' | '.' | '-');
    assert!(words.len() > 1 && !words.contains(&"") && id.chars().all(is_plain), "{text}");
    let grants = manifest.get("permissions").and_then(|it| it.get("read")?.as_array());
    for path in grants.into_iter().flatten().map(|it| it.as_str().unwrap()) {
        assert!(!path.starts_with('/') && path.split('/').all(|part| part != ".."), "{text}");
    }
}

#[test]
fn a_manifest_keeps_the_rules_and_its_own_folder_or_is_refused_with_its_place() {
    let (site, key, mut tally) = (Site::new(), PrivateKey::generate().unwrap(), Tally::default());
    for file in ["main.mjs", "ui.js", "lib/x"] {
        site.write(&format!("a/{file}"), "");
        site.write(&format!("outside/{file}"), "not the plugin's");
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../outside", site.path("a/link")).unwrap();
    for mut case in cases(200) {
        let bytes = damaged_manifest(&mut case);
        site.write("a/plugin.toml", &bytes);
        let (packed, text) = (pack(site.path("a"), &key, 1 << 20), String::from_utf8_lossy(&bytes));
        tally.note(packed.as_ref().map_or_else(|fault| fault.code, |_| "packed"));
        match packed {
            Ok(package) => {
                assert_keeps_the_rules(&text);
                let (archive, mut tar) = (package.splitn(2, |it| *it == b'\n').last(), Vec::new());
                GzDecoder::new(archive.unwrap()).read_to_end(&mut tar).unwrap();
                assert!(!String::from_utf8_lossy(&tar).contains("not the plugin's"), "{text}");
            }
            Err(fault) => {
                let is_toml = toml::from_slice::<toml::Table>(&bytes).is_ok();
                let is_in_text = |line| (1..=text.split('\n').count()).contains(&line);
                assert!(text != MANIFEST && fault.file.is_some(), "{text}\n{fault}");
                assert!(is_toml || fault.code == "MANIFEST_INVALID", "{text}\n{fault}");
                assert!(fault.line.is_none_or(is_in_text), "{text}\n{fault}");
            }
        }
    }
    tally.assert_kinds(3);
}

#[test]
fn a_key_has_one_spelling_and_a_refusal_never_quotes_it() {
    let mut tally = Tally::default();
    for mut case in cases(100) {
        let secret = private_key(&mut case);
        let public = secret.parse::<PrivateKey>().unwrap().public().to_string();
        for (sound, is_public) in [(public, true), (secret, false)] {
            let text = case.mutate_text(&sound, &[" ", "\n", "=", "A", "/", "-", ":", "é"]);
            let readings = [
                text.parse::<PublicKey>().map(|key| key.to_string()),
                text.parse::<PrivateKey>().map(|key| key.expose_secret()),
            ];
            if text == sound {
                assert_eq!(readings.each_ref().map(Result::is_ok), [is_public, !is_public]);
            }
            for reading in readings {
                tally.note(reading.is_ok());
                match reading {
                    Ok(written) => assert_eq!(written, text.trim()),
                    Err(fault) => assert!(!fault.to_string().contains(&sound[30..38]), "{fault}"),
                }
            }
        }
    }
    tally.assert_kinds(2);
}
