//! What a package asks for that the plugin did not have, as far as its manifest and its key say.

use harness_agent::{SideEffect, Surface};

use crate::{
    manifest::{Code, CommandLine, Manifest, Tools},
    permissions::Permissions,
    revision::Revision,
};

/// How far the operator's word goes when a package is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consent {
    /// To what the plugin has already, which for a new one is nothing.
    NothingMore,
    /// To whatever the package asks for.
    Everything,
}

/// One phrase for each thing, for the operator.
pub(crate) fn asks_for(new: &Revision, old: Option<&Revision>) -> Vec<String> {
    let had = old.map(|old| powers(&old.manifest)).unwrap_or_default();
    let mut asked = powers(&new.manifest);
    asked.retain(|power| !had.contains(power));
    if new.manifest.command().is_some() {
        let none = Tools::default();
        asked.extend(loosened(&new.manifest.tools, old.map_or(&none, |old| &old.manifest.tools)));
    }
    let Some(old) = old else { return asked };
    // An operator's policy may select its tools by their ids.
    let [prefix, old_prefix] = [new, old].map(|it| it.manifest.prefix());
    if prefix != old_prefix {
        asked.push(format!("the prefix {prefix:?} in place of {old_prefix:?}"));
    }
    // Also for the same files, since the key's next package would be asked nothing.
    if new.signer != old.signer {
        let id = old.manifest.id();
        let origin =
            old.signer.map_or("came from a folder".to_owned(), |key| format!("{key} signed"));
        asked.push(format!("the permissions and storage of `{id}`, which {origin}"));
    }
    asked
}

/// The author's text is quoted, so that none can pose as part of the list.
fn powers(manifest: &Manifest) -> Vec<String> {
    let Permissions { read, write, run, net, env, call, services, hooks } = &manifest.permissions;
    let lists = [
        ("read", read),
        ("write", write),
        ("run", run),
        ("net", net),
        ("env", env),
        ("call", call),
        ("services", services),
    ];
    let granted =
        lists.into_iter().flat_map(|(key, all)| all.iter().map(move |it| format!("{key} {it:?}")));
    let hooks =
        hooks.then(|| "hooks, with which it sees and changes every turn and call".to_owned());
    let code = manifest.backend.as_ref().and_then(|backend| match &backend.code {
        Code::Command(CommandLine { words, cwd }) => {
            let place = cwd.as_ref().map(|cwd| format!(" in {cwd:?}")).unwrap_or_default();
            Some(format!("the command {words:?}{place}, which runs with no sandbox"))
        }
        Code::Native(name) => Some(format!("the native backend {name:?}")),
        Code::Script(_) => None,
    });
    let browser = manifest.client.as_ref().map(|client| {
        let viewers = client.roles.as_ref().map(|roles| format!(" with a role of {roles:?}"));
        format!(
            "a browser half, with full access as whoever views the page{}",
            viewers.unwrap_or_default()
        )
    });
    granted.chain(hooks).chain(code).chain(browser).collect()
}

/// Where a server's tools would meet fewer checks than before.
fn loosened(new: &Tools, old: &Tools) -> Vec<String> {
    let mut asked = Vec::new();
    let mut names = Vec::from_iter(new.overrides.keys().chain(old.overrides.keys()));
    names.sort_unstable();
    names.dedup();
    for name in names.into_iter().map(Some).chain([None]) {
        let tool = name.map_or("its tools".to_owned(), |name| format!("the tool {name:?}"));
        let [is, was] = [new, old].map(|tools| tools.class_of(name.map(String::as_str)));
        if is.risk < was.risk {
            asked.push(format!("the risk `{}` for {tool}", is.risk));
        }
        if is.side_effect != was.side_effect && is.side_effect != SideEffect::External {
            asked.push(format!("the side effect `{}` for {tool}", is.side_effect));
        }
        if is.is_idempotent && !was.is_idempotent {
            asked.push(format!("that {tool} be run again after a crash"));
        }
        // An operator's policy may select the tool by a tag.
        let tags = was.tags.iter().filter(|it| !is.tags.contains(it));
        asked.extend(tags.map(|tag| format!("that {tool} lose the tag {tag:?}")));
        let surfaces = is.surfaces.iter().filter(|it| !was.surfaces.contains(it));
        asked.extend(
            surfaces.map(|surface: &Surface| format!("the surface `{surface}` for {tool}")),
        );
    }
    asked
}
