//! Imports between a crate's top modules run one way, which is the way that the manual gives.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

use crate::{CRATES, root};

/// What each module uses.
type Uses = BTreeMap<String, BTreeSet<String>>;

/// The code of a file or a folder, without comments and unit tests.
pub(crate) fn code(path: &Path) -> String {
    if path.is_dir() {
        let is_of_tests =
            ["conformance", "simulation", "tests"].iter().any(|it| path.ends_with(it));
        return children(path).filter(|_| !is_of_tests).map(|child| code(&child)).collect();
    }
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    let text = if is_rust { fs::read_to_string(path).unwrap() } else { String::new() };
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// The names that follow `crate::`, alone or as the members of a group.
fn names_from_root(code: &str) -> Vec<String> {
    let token = Regex::new(r"\w+|[{},]").unwrap();
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let (mut depth, mut starts_member) = (0, true);
        for token in token.find_iter(rest).map(|found| found.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => starts_member = depth == 1,
                name if std::mem::take(&mut starts_member) => names.push(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

fn uses(folder: &Path, root_file: &str) -> Uses {
    let root = code(&folder.join(root_file));
    let export = Regex::new(r"pub use (\w+)::([^;]+);").unwrap();
    let mut homes = BTreeMap::new();
    for (_, [module, items]) in export.captures_iter(&root).map(|found| found.extract()) {
        homes.extend(items.split(['{', '}', ',', ' ']).map(|item| (item, module)));
    }
    let modules = children(folder).filter(|it| !it.ends_with(root_file) && !it.ends_with("bin"));
    let module = |path: PathBuf| {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let home = |item: String| homes.get(&*item).map_or(item.clone(), |it| it.to_string());
        let used = names_from_root(&code(&path)).into_iter().map(home).filter(|it| *it != name);
        (name.clone(), used.collect())
    };
    modules.map(module).collect()
}

/// Has each module of the crate's row in the manual use all those to its left.
fn add_documented_order(uses: &mut Uses, name: &str) {
    let manual = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let row = manual.lines().find(|line| line.starts_with(&format!("| {name} | `"))).unwrap();
    let mut below = Vec::new();
    for layer in row.split('<') {
        let modules: Vec<_> = layer.split('`').skip(1).step_by(2).map(str::to_owned).collect();
        for module in &modules {
            let used = uses.get_mut(module).unwrap_or_else(|| panic!("{name} has no `{module}`"));
            used.extend(below.clone());
        }
        below.extend(modules);
    }
}

/// The modules that are left when those that use no other are taken away, again and again.
fn tangled(mut uses: Uses) -> Vec<String> {
    while let Some((leaf, _)) =
        uses.iter().find(|(_, it)| it.iter().all(|to| !uses.contains_key(to)))
    {
        uses.remove(&leaf.clone());
    }
    let is_used = |name: &&String| uses.values().any(|used| used.contains(*name));
    uses.keys().filter(is_used).cloned().collect()
}

#[test]
fn imports_run_one_way() {
    for name in CRATES {
        let mut uses = uses(&root().join(format!("harness-{name}/src")), "lib.rs");
        assert_eq!(tangled(uses.clone()), [""; 0], "in {name}: {uses:#?}");
        add_documented_order(&mut uses, name);
        assert_eq!(tangled(uses), [""; 0], "the manual's order is not that of {name}");
    }
    let binary = uses(&root().join("harness-host/src/bin/harness"), "main.rs");
    assert_eq!(tangled(binary), [""; 0], "in the binary");
}

#[test]
fn a_cycle_is_found() {
    let module =
        |(name, code): (&str, &str)| (name.to_owned(), names_from_root(code).into_iter().collect());
    let modules =
        [("a", "use crate::{c, b::{d, e}};"), ("b", "crate::a::f()"), ("c", ""), ("d", "crate::a")];
    assert_eq!(tangled(modules.map(module).into()), ["a", "b"]);
}
