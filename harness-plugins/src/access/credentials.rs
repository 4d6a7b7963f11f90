//! Keeps the credentials in Git's settings out of what a model or a script is shown.
//!
//! They are found in two ways. Their form gives them away in any repository, and their value gives
//! away those of this one, even where a command has printed nothing around them.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::{Captures, Match, Regex};

const MASK: &str = "[redacted]";
/// Where credentials are kept outside a repository's own folder.
const FILES: [&str; 10] = [
    ".config/git/config",
    ".config/git/credentials",
    ".git-credentials",
    ".gitconfig",
    ".gitmodules",
    ".lfsconfig",
    ".netrc",
    ".npmrc",
    ".pypirc",
    "_netrc",
];
const MAX_FILES: usize = 1024;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Forms that mean a credential wherever they stand. Each has one group, which is the secret.
const IN_ANY_TEXT: &str = r#"
      (?:https?|ftps?|socks\w*):// (?<userinfo> [^\s\x00/?\#"<>{}]+ ) @
    | ssh:// [^\s/:@]* : ( [^\s/]+ ) @
    | extraheader [\ \t=]+ "? [\w-]+ : [\ \t]* ( [^\r\n\x00"]+ )
    | ^ authorization: \ (?:basic|bearer) \  ( [\w.~+/=-]{8,} ) \r? $
    | machine \s+ \S+ \s+ login \s+ \S+ \s+ password \s+ ( \S+ )
"#;
/// Forms that source code has too. A value that starts with `$` only names a variable.
const IN_SETTINGS: &str = r"
      (?:token|secret|pass(?:word|wd)?|_auth) [\ \t]* = [\ \t]* ( [^\s$] [^\r\n]* )
    | (?:^|[\ \t]) password [\ \t]+ ( [^\s=] \S* )
";
/// How one file of Git's names another: an include, the file of `credential-store`, or the
/// repository of a worktree or submodule.
const REFERENCE: &str = r#"(?: ^ \s* path \s* = | --file [\ =] | ^ gitdir: ) \s* "? ( [^"\r\n]+ )"#;

static ANY_TEXT: LazyLock<Regex> = LazyLock::new(|| compile(IN_ANY_TEXT));
static SETTINGS: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("{IN_ANY_TEXT}|{IN_SETTINGS}")));
static REFERENCES: LazyLock<Regex> = LazyLock::new(|| compile(REFERENCE));

fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?imx){pattern}")).expect("the pattern is a valid constant")
}

/// What Git would find from one folder.
#[derive(Default)]
pub(super) struct Credentials {
    files: BTreeSet<PathBuf>,
    values: BTreeSet<String>,
}

impl Credentials {
    /// Reads the settings of `folder`, of each repository that it is in, and of `home`. It blocks.
    pub(super) fn find(folder: &Path, home: Option<&Path>) -> Self {
        let mut queue = Vec::from_iter(folder.ancestors().map(|it| it.join(".git")));
        queue.extend(
            home.into_iter().chain([folder]).flat_map(|it| FILES.map(|name| it.join(name))),
        );
        let (mut found, mut seen) = (Self::default(), BTreeSet::new());
        while let Some(path) = queue.pop().filter(|_| seen.len() < MAX_FILES) {
            let Some(path) = path.canonicalize().ok().filter(|it| seen.insert(it.clone())) else {
                continue;
            };
            if path.join("HEAD").exists() || (path.ends_with(".git") && path.is_dir()) {
                queue.extend(settings_of_repository(&path));
            } else if let Some(text) = read(&path) {
                found.values.extend(SETTINGS.captures_iter(&text).flat_map(distinctive_words));
                queue.extend(references(&text, &path, home));
                found.files.insert(path);
            }
        }
        found
    }

    /// Whether the file at this real, absolute path is of a kind that holds credentials.
    pub(super) fn may_be_in(&self, file: &Path) -> bool {
        let is_config = file.file_stem().is_some_and(|it| it == "config");
        self.files.contains(file)
            || FILES.iter().any(|name| file.ends_with(name))
            || file.parent().is_some_and(|it| it.iter().any(|it| it.eq_ignore_ascii_case(".git")))
            || (is_config && file.with_file_name("HEAD").exists())
    }

    pub(super) fn mask_file(&self, text: &str) -> String {
        self.mask(text, &SETTINGS)
    }

    pub(super) fn mask_output(&self, text: &str) -> String {
        self.mask(text, &ANY_TEXT)
    }

    fn mask(&self, text: &str, forms: &Regex) -> String {
        let masked = forms.replace_all(text, |found: &Captures<'_>| {
            let (whole, secret) = (found.get_match(), secret(found));
            [&text[whole.start()..secret.start()], MASK, &text[secret.end()..whole.end()]].concat()
        });
        self.values.iter().fold(Cow::into_owned(masked), |text, value| text.replace(value, MASK))
    }
}

fn secret<'t>(found: &Captures<'t>) -> Match<'t> {
    found.iter().flatten().last().unwrap_or(found.get_match())
}

/// The parts of a secret that can be masked anywhere without garbling ordinary text.
fn distinctive_words(found: Captures<'_>) -> Vec<String> {
    let words = secret(&found).as_str().split([' ', '\t', ':', ';', '"', '\'']).enumerate();
    let distinctive = words.filter(|(index, word)| {
        // A user's name is in many paths, and only its length tells a token from it.
        let is_user = *index == 0 && found.name("userinfo").is_some();
        let is_plain = is_user || word.chars().all(char::is_lowercase);
        word.len() >= if is_plain { 20 } else { 8 }
    });
    distinctive.map(|(_, word)| word.to_owned()).collect()
}

/// Its own files of settings, and the repositories that it shares them with or holds.
fn settings_of_repository(repository: &Path) -> Vec<PathBuf> {
    let mut paths = vec![repository.join("config"), repository.join("config.worktree")];
    paths.extend(read(&repository.join("commondir")).map(|it| repository.join(it.trim())));
    let mut folders = vec![repository.join("modules"), repository.join("worktrees")];
    while let Some(folder) = folders.pop() {
        let children = folder.read_dir().into_iter().flatten().flatten();
        for child in children.filter(|it| it.file_type().is_ok_and(|it| it.is_dir())) {
            // A submodule's name may have slashes.
            let is_repository = child.path().join("HEAD").exists();
            if is_repository { &mut paths } else { &mut folders }.push(child.path());
        }
    }
    paths
}

fn references(text: &str, file: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    let resolve = |found: Captures<'_>| match found[1].trim().strip_prefix("~/") {
        Some(in_home) => Some(home?.join(in_home)),
        None => Some(file.parent()?.join(found[1].trim())),
    };
    REFERENCES.captures_iter(text).filter_map(resolve).collect()
}

/// A pipe would make it wait.
fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into())
}
