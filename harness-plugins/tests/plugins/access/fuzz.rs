//! Random paths and addresses against a grant.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::support::{Place, Script};
use crate::fuzzing::{Case, Tally, cases};

const GRANTED: [&str; 2] = ["notes/a", "notes/deep/a"];
const OTHERS: [&str; 6] = ["a", "notes2/a", "notes/.env", "notes/deep/.env", "../a", "../far/a"];

/// The value, or else the error's code.
async fn attempt(script: &Script, call: String) -> Value {
    script.get(&format!("{call}.catch((error) => error.code)")).await
}

/// With at most one `..` of its own, no reading of it leaves the test's folder.
fn path(case: &mut Case) -> String {
    let start =
        case.pick(&["notes", "notes", "./notes", "notes/deep/..", "../work/notes", "notes2"]);
    let mut parts = case.several(2, |it| it.pick(&["deep", "notes", "up", "out", "in", ".", ""]));
    if case.one_in(3) {
        parts.insert(case.random.usize(..=parts.len()), "..");
    }
    [vec![start], parts, vec![case.pick(&["a", "a", "a", ".env", "secret"])]].concat().join("/")
}

/// The granted file that it names, if both its spelling and its links keep within the grant.
fn granted_file(place: &Place, path: &str) -> Option<&'static str> {
    let mut spelled = PathBuf::new();
    for part in &place.path(path) {
        match part == ".." {
            true => drop(spelled.pop()),
            false => spelled.push(part),
        }
    }
    let real = spelled.canonicalize().ok().filter(|_| spelled.starts_with(place.path("notes")))?;
    GRANTED.into_iter().find(|file| place.path(file) == real)
}

#[tokio::test]
async fn any_path_reaches_a_granted_file_or_none() {
    let files = Vec::from_iter(GRANTED.into_iter().chain(OTHERS).map(|path| (path, path)));
    let (place, mut tally) = (Place::with(&files), Tally::default());
    for (link, target) in [("up", ".."), ("out", "../../far"), ("in", "deep"), ("secret", ".env")] {
        place.link(&format!("notes/{link}"), target);
    }
    let script = place.script("read = ['notes']\nwrite = ['notes']").await;
    let around =
        || ["", "..", "../far", "notes2"].map(|it| fs::read_dir(place.path(it)).unwrap().count());
    let before = around();
    for mut case in cases(200) {
        let path = path(&mut case);
        let expected = granted_file(&place, &path);
        let read = attempt(&script, format!("ctx.readText({path:?})")).await;
        match expected {
            Some(file) => assert_eq!(read, file, "{path}"),
            None => assert!(read == "PERMISSION_DENIED" || read == "NOT_FOUND", "{path}: {read}"),
        }
        // A write to what is not there would make it, and change the cases after this one.
        if read != "NOT_FOUND" {
            let written = attempt(&script, format!("ctx.writeText({path:?}, 'changed')")).await;
            let changed = files.iter().map(|it| it.0).filter(|file| place.read(file) != *file);
            assert_eq!(Vec::from_iter(changed), Vec::from_iter(expected), "{path}: {written}");
            assert_eq!(around(), before, "{path}");
            expected.into_iter().for_each(|file| place.write(file, file));
        }
        tally.note(read.as_str().unwrap());
    }
    tally.assert_kinds(4);
}

/// One of the ways to write `127.0.0.LAST`.
fn loopback(case: &mut Case, last: u32) -> String {
    case.pick(&[
        format!("127.0.0.{last}"),
        format!("127.0.0.{last}."),
        format!("127.{last}"),
        format!("0x7F.0.0.0{last:o}"),
        format!("{}", 0x7f00_0000 + last),
    ])
}

/// Only addresses are asked for, since a look-up of one contacts nothing.
#[tokio::test]
async fn a_grant_covers_its_own_address_in_any_spelling_and_no_other() {
    let (place, mut tally) = (Place::with(&[]), Tally::default());
    for mut case in cases(20) {
        let granted = case.several(3, |case| case.pick(&[1, 10, 11]));
        let mut grants = Vec::from_iter(granted.iter().map(|last| loopback(&mut case, *last)));
        grants.extend(
            case.several(2, |it| it.pick(&["*.0.0.1", "*.1", "localhost", "[::1]"]).into()),
        );
        grants.iter_mut().for_each(|grant| *grant += case.pick(&["", ":1", ":65535"]));
        let script = place.script(&format!("net = {}", json!(grants))).await;
        for last in [1, 10, 11, 101] {
            let asked = loopback(&mut case, last);
            let expected = match granted.contains(&last) {
                true => json!([{ "address": format!("127.0.0.{last}"), "family": 4 }]),
                false => json!("PERMISSION_DENIED"),
            };
            let found = attempt(&script, format!("ctx.net.lookup({asked:?})")).await;
            assert_eq!(found, expected, "{asked} under {grants:?}");
            tally.note(found.is_array());
        }
        script.0.unload().await;
    }
    tally.assert_kinds(2);
}
