//! With the feature `web`, builds bindings-ts into `OUT_DIR/web`. Without Node it warns, and leaves
//! a page there that says how to get the real one.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

const SOURCES: [&str; 11] = [
    ".npmrc",
    "LICENSE-APACHE",
    "LICENSE-MIT",
    "README.md",
    "build.mjs",
    "package-lock.json",
    "package.json",
    "page",
    "src",
    "tsconfig.build.json",
    "tsconfig.json",
];
const BUILT: [&str; 5] = ["index.html", "app.js", "app.css", "icon.svg", "sdk.tgz"];
const NO_PAGE: &str = "<!doctype html><meta charset=utf-8><title>Harness</title>\
    <h1>This build of Harness has no page</h1><p>The API works. To get the page, install Node 20 \
    or later with npm, and build Harness again.";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = |name| PathBuf::from(env::var_os(name).unwrap_or_default());
    let (root, out) = (folder("CARGO_MANIFEST_DIR"), folder("OUT_DIR"));
    // `web` is a link, which a package holds as a folder and Git on Windows may leave as a file.
    let sources = root.join(if root.join("web").is_dir() { "web" } else { "../bindings-ts" });
    let web = out.join("web");
    fs::create_dir_all(&web)?;
    if env::var_os("CARGO_FEATURE_WEB").is_some() {
        let Err(cause) = build(&sources, &out.join("bindings-ts"), &web) else { return Ok(()) };
        println!("cargo::rerun-if-env-changed=PATH");
        println!("cargo::warning=the page was not built, which needs Node 20 or later: {cause}");
    }
    BUILT.iter().try_for_each(|file| fs::write(web.join(file), ""))?;
    fs::write(web.join("index.html"), NO_PAGE)
}

/// In a copy, since a build script may write nowhere else.
fn build(sources: &Path, copy: &Path, web: &Path) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    for name in SOURCES {
        println!("cargo::rerun-if-changed={}", sources.join(name).display());
    }
    for name in SOURCES {
        replace(&sources.join(name), &copy.join(name))?;
    }
    let (lock, installed) =
        (copy.join("package-lock.json"), copy.join("node_modules/installed-lock.json"));
    if fs::read(&installed).ok() != Some(fs::read(&lock)?) {
        let npm = if cfg!(windows) { "npm.cmd" } else { "npm" };
        let flags = [
            "ci",
            "--include=dev",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
            "--prefer-offline",
        ];
        run(Command::new(npm).args(flags).current_dir(copy))?;
        fs::copy(lock, installed)?;
    }
    run(Command::new("node").arg("build.mjs").arg(web).current_dir(copy))
}

fn replace(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        let name = |error| io::Error::other(format!("{}: {error}", from.display()));
        return fs::copy(from, to).map(drop).map_err(name);
    }
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    fs::create_dir(to)?;
    from.read_dir()?.try_for_each(|entry| {
        let entry = entry?;
        replace(&entry.path(), &to.join(entry.file_name()))
    })
}

fn run(command: &mut Command) -> io::Result<()> {
    let program = command.get_program().display().to_string();
    let output =
        command.output().map_err(|error| io::Error::other(format!("{program}: {error}")))?;
    // Cargo shows only one line of a warning.
    let said = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    output
        .status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("{program}: {said}")))
}
