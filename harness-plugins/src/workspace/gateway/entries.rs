//! `cordis.yaml` as a list of packages. A fault in one entry is that entry's alone.

use std::collections::{BTreeMap, btree_map};

use serde_json::{Value, json};

use super::{
    fault::Fault,
    package::is_name,
    tree::{Node, Shape},
};
use crate::manifest::InsidePath;

/// Each one that runs is a thread or a process.
pub(super) const MAX_PACKAGES: usize = 256;
const KEYS: [&str; 6] = ["id", "name", "config", "disabled", "inject", "group"];

/// By name, or for an entry that has no proper one, by its line.
pub(super) type Entries = BTreeMap<String, Entry>;

#[derive(Clone)]
pub(super) struct Entry {
    /// Its index in the list, after those of the groups that it is in.
    pub(super) place: Vec<usize>,
    /// The module as it is named.
    pub(super) module: String,
    /// Its path in the scope's folder, if it is a proper one.
    pub(super) file: Option<String>,
    pub(super) is_disabled: bool,
    pub(super) is_in_disabled_group: bool,
    pub(super) is_listed_twice: bool,
    pub(super) settings: Result<Settings, Fault>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Settings {
    /// The module's path in the scope's folder.
    pub(super) file: String,
    pub(super) config: Value,
    pub(super) inject: Vec<String>,
}

impl Settings {
    /// Those of a package that has no entry yet.
    pub(super) fn new(name: &str) -> Self {
        Self { file: format!("plugins/{name}.mjs"), config: json!({}), inject: Vec::new() }
    }
}

impl Entry {
    pub(super) fn is_enabled(&self) -> bool {
        !self.is_disabled && !self.is_in_disabled_group
    }
}

/// What an entry has from the groups that it is in.
#[derive(Clone, Default)]
struct Within {
    place: Vec<usize>,
    is_disabled: bool,
    inject: Vec<String>,
    fault: Option<Fault>,
}

pub(super) fn parse(text: &str) -> Result<Entries, Fault> {
    let mut entries = Entries::new();
    collect(&Node::parse(text)?, &Within::default(), &mut entries)?;
    Ok(entries)
}

fn collect(list: &Node, within: &Within, entries: &mut Entries) -> Result<(), Fault> {
    let Shape::List(items) = &list.shape else {
        return Err(list.fault("expected a list of entries, each like `- id: NAME`"));
    };
    for (index, item) in items.iter().enumerate() {
        let own = within.and(item, index);
        if is_group(item) {
            item.get("config").map_or(Ok(()), |members| collect(members, &own, entries))?;
            continue;
        } else if entries.len() == MAX_PACKAGES {
            return Err(item.fault(format!("a scope may have {MAX_PACKAGES} packages")));
        }
        let name = item.get("id").and_then(Node::as_str).filter(|id| is_name(id));
        let settings = match name {
            Some(_) => own.fault.map_or_else(|| settings(item, own.inject), Err),
            None => Err(item.fault("an entry needs an `id` of up to 64 of `a-z`, `0-9` and `_`")),
        };
        match entries.entry(name.map_or_else(|| format!("line {}", item.line), str::to_owned)) {
            btree_map::Entry::Occupied(mut first) => {
                first.get_mut().is_listed_twice = true;
                first.get_mut().settings =
                    Err(item.fault(format!("`{}` is listed twice", first.key())));
            }
            btree_map::Entry::Vacant(room) => drop(room.insert(Entry {
                place: own.place,
                module: item.get("name").and_then(Node::as_str).unwrap_or_default().to_owned(),
                file: file(item).ok(),
                is_disabled: flag(item, "disabled") == Ok(true),
                is_in_disabled_group: within.is_disabled,
                is_listed_twice: false,
                settings,
            })),
        }
    }
    Ok(())
}

fn is_group(item: &Node) -> bool {
    let name = item.get("name").and_then(Node::as_str).unwrap_or_default();
    flag(item, "group") == Ok(true) || name == "cordis:group" || name.ends_with("plugin-group")
}

impl Within {
    fn and(&self, item: &Node, index: usize) -> Self {
        let mut inner = self.clone();
        inner.place.push(index);
        let mut take_in = || {
            inner.is_disabled |= flag(item, "disabled")?;
            inner.inject.extend(item.get("inject").map(inject).transpose()?.unwrap_or_default());
            flag(item, "group")?;
            let unknown = item.fields().iter().find(|(key, _)| !KEYS.contains(&&**key));
            unknown.map_or(Ok(()), |(key, value)| {
                Err(value
                    .fault(format!("unknown key `{key}`; expected one of {}", KEYS.join(", "))))
            })
        };
        let fault = take_in().err();
        Self { fault: inner.fault.or(fault), ..inner }
    }
}

fn flag(item: &Node, key: &str) -> Result<bool, Fault> {
    let Some(node) = item.get(key) else { return Ok(false) };
    match node.to_json()? {
        Value::Null => Ok(false),
        value => {
            value.as_bool().ok_or_else(|| node.fault(format!("`{key}` must be true or false")))
        }
    }
}

fn inject(node: &Node) -> Result<Vec<String>, Fault> {
    let names = match node.to_json()? {
        // A service that is optional needs no declaring.
        Value::Object(mut lists) if lists.keys().all(|it| it == "required" || it == "optional") => {
            lists.remove("required").unwrap_or_default()
        }
        Value::Object(services) => services.keys().map(String::as_str).collect(),
        names => names,
    };
    let names = serde_json::from_value::<Option<_>>(names).map(Option::unwrap_or_default);
    names.map_err(|_| node.fault("`inject` must be a list of services' names"))
}

fn settings(item: &Node, inject: Vec<String>) -> Result<Settings, Fault> {
    let config = item.get("config").map(Node::to_json).transpose()?.filter(|it| !it.is_null());
    Ok(Settings { file: file(item)?, config: config.unwrap_or_else(|| json!({})), inject })
}

fn file(item: &Node) -> Result<String, Fault> {
    let node = item
        .get("name")
        .ok_or_else(|| item.fault("an entry needs a `name`, as in ./plugins/NAME.mjs"))?;
    let module = node.to_json()?;
    let Some(path) = module.as_str().filter(|it| it.starts_with(['.', '/'])) else {
        return Err(node.fault(format!(
            "{module} is not a file, as in ./plugins/NAME.mjs; npm packages are not loaded"
        )));
    };
    let file = InsidePath::try_from(path.to_owned()).ok().filter(InsidePath::is_module);
    file.map(|it| it.0).ok_or_else(|| node.fault("expected a .mjs or .js file inside this folder"))
}
