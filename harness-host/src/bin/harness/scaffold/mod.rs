//! `harness plugin new` and `harness sdk export`. The same arguments always give the same bytes.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use crate::{
    Result,
    args::{Form, NewArgs},
    terminal::print_line,
};

/// Empty if the build had no Node.
const SDK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/web/sdk.tgz"));
const SDK_FILE: &str = "harness-bindings.tgz";
const TYPES: (&str, &str) = ("harness.d.ts", harness_plugins::SCRIPT_TYPES);

macro_rules! templates {
    ($form:literal: $($file:literal),+) => {
        vec![$(($file, include_str!(concat!($form, "/", $file)))),+]
    };
}

fn templates(form: Form) -> Vec<(&'static str, &'static str)> {
    let mut files = match form {
        Form::Backend => {
            templates!("backend": "plugin.toml", "backend.mjs", "backend.test.mjs", "jsconfig.json")
        }
        Form::Client => templates!("client":
            "plugin.toml", "README.md", "gitignore", "package.json",
            "client/index.ts", "client/index.test.ts", "client/tsconfig.json"
        ),
        Form::FullStack => templates!("full-stack":
            "plugin.toml", "README.md", "gitignore", "package.json",
            "backend.mjs", "backend.test.mjs", "jsconfig.json",
            "client/index.ts", "client/index.test.ts", "client/protocol.ts", "client/tsconfig.json"
        ),
    };
    files.extend((form != Form::Client).then_some(TYPES));
    files
}

fn sdk() -> Result<&'static [u8]> {
    let absent = "this build of Harness has no SDK; install Node 20 or later, and build it again";
    Ok(Some(SDK).filter(|bytes| !bytes.is_empty()).ok_or(absent)?)
}

pub(crate) fn export_sdk(out: &Path) -> Result {
    let (sdk, file) = (sdk()?, if out.is_dir() { out.join(SDK_FILE) } else { out.to_owned() });
    let written = fs::File::create_new(&file).and_then(|mut file| file.write_all(sdk));
    written.map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(print_line(file.display())?)
}

pub(crate) fn write(NewArgs { id, form, out }: &NewArgs) -> Result {
    harness_plugins::check_plugin_id(id).map_err(|fault| format!("`{id}`: {fault}"))?;
    let prefix = id.rsplit('.').next().unwrap_or(id);
    if prefix.len() > 48 {
        return Err(
            "the last part of an id starts its tools' names, so it may have 48 letters".into()
        );
    }
    let filled = templates(*form).into_iter().map(|(name, text)| {
        // Under its own name, it would apply to the templates.
        let name = if name == "gitignore" { ".gitignore" } else { name };
        (
            name.to_owned(),
            text.replace("PLUGIN_ID", id).replace("PREFIX.", &format!("{prefix}.")).into(),
        )
    });
    let mut files: Vec<(String, Vec<u8>)> = filled.collect();
    let next = match form {
        Form::Backend => format!("harness plugin test {}", out.display()),
        Form::Client | Form::FullStack => {
            files.push((format!("vendor/{SDK_FILE}"), sdk()?.into()));
            format!("cd {} && npm install && npm run build", out.display())
        }
    };
    create(out, files).map_err(|error| format!("{}: {error}", out.display()))?;
    Ok(print_line(format_args!("Wrote {id}. Next: {next}"))?)
}

/// The folder appears whole or not at all, since a watching host may load it at once.
fn create(out: &Path, files: Vec<(String, Vec<u8>)>) -> io::Result<()> {
    let out = out.canonicalize().or_else(|_| std::path::absolute(out))?;
    if out.read_dir().map_or(out.exists(), |mut entries| entries.next().is_some()) {
        return Err(io::Error::other("it exists, and is not an empty folder"));
    } else if std::env::current_dir().is_ok_and(|current| current == out) {
        return Err(io::Error::other(
            "it would be replaced under your shell; name it from outside",
        ));
    }
    let parent = out.parent().unwrap_or(&out);
    fs::create_dir_all(parent)?;
    // One level down, where no catalog looks for a plugin.
    let staging = tempfile::Builder::new().prefix(".new-plugin-").tempdir_in(parent)?;
    let draft = staging.path().join("draft");
    for (name, bytes) in files {
        let file = draft.join(name);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(file, bytes)?;
    }
    // This replaces an empty folder, and no other.
    fs::rename(draft, &out)
}
