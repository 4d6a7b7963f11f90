//! Changing one entry of `cordis.yaml`, and nothing else in it.

use std::str::FromStr;

use serde_json::{Value, json};
use yaml_edit::{Sequence, YamlFile};

use super::{
    fault::{BAD_CONFIG, Fault},
    layout::Layout,
    tree::{FILE, Node},
};

pub(super) enum Edit<'a> {
    Add { name: &'a str, file: &'a str, is_disabled: bool },
    SetDisabled { place: &'a [usize], is_disabled: bool },
    Remove { place: &'a [usize] },
}

/// The result is read back, and refused unless it means just what was asked.
pub(super) fn rewrite(text: &str, edit: &Edit<'_>) -> Result<String, Fault> {
    let mut wanted = Node::parse(text)?.meaning();
    let (mark, body) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
    // Only if every line ends so. A file that mixes them keeps each line's own.
    let is_used = |end: &&str| body.contains(end) && !body.replace(end, "").contains(['\r', '\n']);
    let end = ["\r\n", "\r"].into_iter().find(is_used).unwrap_or("\n");
    let edited = edit.on_text(&body.replace(end, "\n")).map(|it| it.replace('\n', end));
    let is_right = |edited: &String| {
        edit.on_meaning(&mut wanted).is_some()
            && Node::parse(edited).is_ok_and(|it| it.meaning() == wanted)
    };
    edited.map(|edited| mark.to_owned() + &edited).filter(is_right).ok_or_else(|| {
        let message = "this change would disturb other entries or comments; make it by hand";
        Fault::new(BAD_CONFIG, message).in_file(FILE)
    })
}

impl Edit<'_> {
    fn on_meaning(&self, root: &mut Value) -> Option<()> {
        fn list<'a>(root: &'a mut Value, place: &[usize]) -> Option<(&'a mut Vec<Value>, usize)> {
            let (index, groups) = place.split_last()?;
            let list =
                groups.iter().try_fold(root, |list, at| list.get_mut(at)?.get_mut("config"))?;
            Some((list.as_array_mut()?, *index))
        }
        match *self {
            Self::Add { name, file, is_disabled } => {
                let mut entry = json!({ "id": name, "name": format!("./{file}") });
                if is_disabled {
                    entry["disabled"] = true.into();
                }
                root.as_array_mut()?.push(entry);
            }
            Self::SetDisabled { place, is_disabled } => {
                let (list, index) = list(root, place)?;
                list.get_mut(index)?.as_object_mut()?.insert("disabled".into(), is_disabled.into());
            }
            Self::Remove { place } => {
                drop(list(root, place).map(|(list, index)| list.remove(index))?)
            }
        }
        Some(())
    }

    /// `None` if it would cost a comment.
    fn on_text(&self, text: &str) -> Option<String> {
        let file = YamlFile::from_str(text).ok()?;
        let layout = Layout::new(text, &file);
        let root = file.document().and_then(|document| document.as_sequence());
        let list = |place: &[usize]| -> Option<(Sequence, usize)> {
            let (index, groups) = place.split_last()?;
            let inner =
                |list: Sequence, at: &usize| list.get(*at)?.as_mapping()?.get_sequence("config");
            Some((groups.iter().try_fold(root.clone()?, inner)?, *index))
        };
        let edited = match *self {
            Self::Add { name, file, is_disabled } => {
                let is_word = matches!(name, "true" | "false" | "null");
                let id = if is_word { format!("{name:?}") } else { name.to_owned() };
                let mut fields = vec![format!("id: {id}"), format!("name: ./{file}")];
                fields.extend(is_disabled.then(|| "disabled: true".to_owned()));
                layout.add(root.as_ref(), &fields)?
            }
            Self::SetDisabled { place, is_disabled } => {
                let (list, index) = list(place)?;
                list.get(index)?.as_mapping()?.set("disabled", is_disabled);
                file.to_string()
            }
            Self::Remove { place } => {
                let (list, index) = list(place)?;
                layout.remove(&list, index, place.len() > 1)?
            }
        };
        let after = Layout::new(&edited, &YamlFile::from_str(&edited).ok()?);
        let is_whole = layout.comments(0..text.len()).eq(after.comments(0..edited.len()));
        is_whole.then_some(edited)
    }
}
