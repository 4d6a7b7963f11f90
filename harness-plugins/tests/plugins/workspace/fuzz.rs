//! Random edits of files with any line ends.

use serde_json::json;

use super::support::Desk;
use crate::fuzzing::{Case, Tally, cases};

/// A character of the text, or a line's end, which is one however it is written.
type Unit = &'static str;

fn units(case: &mut Case, most: usize, ends: &[Unit]) -> Vec<Unit> {
    case.several(
        most,
        |it| if it.one_in(3) { it.pick(ends) } else { it.pick(&["a", "b", "é", " "]) },
    )
}

fn unix(units: &[Unit]) -> String {
    units.concat().replace('\r', "")
}

#[tokio::test]
async fn an_edit_changes_its_one_passage_and_no_other_byte() {
    let (desk, mut tally) = (Desk::new().await, Tally::default());
    for mut case in cases(200) {
        let (any, mark) = (&["\n", "\r\n"][..], case.pick(&["", "", "\u{feff}"]));
        let ends = case.pick(&[any, &any[..1], &any[1..]]);
        let (file, new) = (units(&mut case, 16, ends), units(&mut case, 5, any));
        let start = case.random.usize(..=file.len());
        let quoted = file[start..case.random.usize(start..=file.len())].to_vec();
        let old = if case.one_in(4) { units(&mut case, 3, any) } else { quoted };
        let before = mark.to_owned() + &file.concat();
        desk.write("a.txt", &before);

        let old_text = case.pick(&[old.concat(), unix(&old)]);
        let input = json!({ "path": "a.txt", "oldText": old_text, "newText": new.concat() });
        let is_at = |at: &usize| unix(&file[*at..]).starts_with(&unix(&old));
        let places = Vec::from_iter((0..file.len()).filter(is_at));
        tally.note(places.len().min(2));
        if places.len() != 1 || old.is_empty() || unix(&old) == unix(&new) {
            desk.refusal("files.edit", input).await;
            assert_eq!(desk.read("a.txt"), before);
            continue;
        }
        desk.approved("files.edit", input.clone()).await;
        let (after, story) = (desk.read("a.txt"), format!("{input} in {before:?}"));
        let head = mark.to_owned() + &file[..places[0]].concat();
        let tail = file[places[0] + old.len()..].concat();
        let passage =
            after.strip_prefix(&head).and_then(|it| it.strip_suffix(&tail)).expect(&story);
        assert_eq!(passage.replace("\r\n", "\n"), unix(&new), "{story}");
        if let ([end], true) = (ends, before.contains('\n')) {
            assert_eq!(passage, unix(&new).replace('\n', end), "{story}");
        }
    }
    tally.assert_kinds(3);
}
