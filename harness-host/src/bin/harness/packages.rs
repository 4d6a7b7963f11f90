//! `harness plugin keygen`, `pack`, and `install`.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use harness_plugins::PrivateKey;
use reqwest::{Method, Response, Url, header};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::time::timeout;

use crate::{
    Result,
    args::{InstallArgs, PackArgs},
    client::{Client, Failure, http_client, root_cause},
    commands::{items, text},
    config::WebUrl,
    state::StateFolder,
    terminal::{note, print_line},
};

/// Of what this command reads. A host has its own limit, which is lower unless it was raised.
const MAX_BYTES: usize = 256 << 20;
const MAX_REDIRECTS: usize = 10;
const MAX_SILENCE: Duration = Duration::from_secs(30);

pub(crate) fn keygen(out: &Path, as_json: bool) -> Result {
    let key = PrivateKey::generate()?;
    let file = staged(out, format!("{}\n", key.expose_secret()).as_bytes())?;
    file.persist_noclobber(out).map_err(|failed| at(out)(failed.error))?;
    if as_json {
        return Ok(print_line(json!({ "publicKey": key.public() }))?);
    }
    note(format_args!("Keep {} secret. Hosts list this in `trusted_keys`:", out.display()));
    Ok(print_line(key.public())?)
}

pub(crate) fn pack(PackArgs { folder, key, out }: &PackArgs, as_json: bool) -> Result {
    let secret = String::from_utf8_lossy(&read(key, 4096)?).parse();
    let key: PrivateKey = secret.map_err(at(key))?;
    let package = harness_plugins::pack(folder, &key, MAX_BYTES).map_err(at(folder))?;
    // A slip of the flags must not cost the key, or any other file.
    if out.exists() && !starts_as(out, &package) {
        return Err(at(out)("it exists and is not a package, so it is left alone").into());
    }
    let file = staged(out, &package)?;
    #[cfg(unix)]
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    file.persist(out).map_err(|failed| at(out)(failed.error))?;

    let (file, bytes, signer) = (out.display().to_string(), package.len(), key.public());
    Ok(match as_json {
        true => print_line(json!({ "file": file, "bytes": bytes, "signer": signer })),
        false => print_line(format_args!("wrote {file}: {bytes} bytes, signed by {signer}")),
    }?)
}

/// Whether it is a plain file that is empty, or has the first word of a package of any format.
fn starts_as(path: &Path, package: &[u8]) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|old| old.take(16).read_to_end(&mut start)).is_ok()
        && package.starts_with(&start)
}

pub(crate) async fn install(
    client: &Client,
    args: &InstallArgs,
    state: Option<&Path>,
) -> Result<Value> {
    let package = match args.source.to_str().map(WebUrl::parse) {
        Some(Ok(WebUrl(url))) => {
            download(url).await.map_err(|why| format!("cannot download the package: {why}"))?
        }
        _ if args.source.is_dir() || !args.source.exists() => {
            return install_folder(client, &args.source).await;
        }
        _ => read(&args.source, MAX_BYTES)?,
    };
    // Consent is to the package whose demands were shown, and a URL may serve another by now.
    let (state, digest) = (StateFolder::locate(state).ok(), hex::encode(Sha256::digest(&package)));
    let shown = state.as_ref().and_then(|state| state.shown_package(&args.source));
    let is_swapped = args.accept_permissions && shown.is_some_and(|shown| shown != digest);
    let request = (client.control(Method::POST, &["packages"]))
        .query(&[("acceptPermissions", args.accept_permissions && !is_swapped)])
        .header(header::CONTENT_TYPE, "application/octet-stream");
    match client.json(request.body(package)).await {
        Err(Failure::Refused { body, .. }) if body["asked"].is_array() => {
            // With no state to write to, the next `--accept-permissions` is taken at its word.
            state.and_then(|state| state.note_shown_package(&args.source, &digest).ok());
            let list: String =
                items(&body["asked"]).map(|it| format!("\n  - {}", text(it))).collect();
            let (lead, advice) = match is_swapped {
                true => ("this is not the package that you were shown. It", "run this again"),
                false => ("the package", "add --accept-permissions"),
            };
            Err(format!("{lead} asks for more:{list}\nTo give it that, {advice}.").into())
        }
        answer => {
            let answer = answer?;
            state.inspect(|state| state.forget_shown_package(&args.source));
            Ok(answer)
        }
    }
}

/// The host reads it, and may see folders that this command cannot.
async fn install_folder(client: &Client, folder: &Path) -> Result<Value> {
    let root = std::path::absolute(folder)?;
    let body = json!({ "pluginRoot": root.to_string_lossy(), "expectedAbsent": true });
    match client.json(client.control(Method::POST, &["plugins", "install"]).json(&body)).await {
        Err(refusal) if refusal.has_code("NOT_IN_CATALOG") && !folder.exists() => {
            Err(at(folder)(format!("there is no such file here, and {refusal}")).into())
        }
        answer => Ok(answer?),
    }
}

/// It never sends the host's token. The signature, not the server, says who wrote what comes back.
async fn download(url: Url) -> Result<Vec<u8>> {
    let (mut response, mut package) = (follow(url).await?, Vec::new());
    while let Some(chunk) = promptly(response.chunk()).await? {
        if package.len() + chunk.len() > MAX_BYTES {
            return Err(format!("it is over {MAX_BYTES} bytes").into());
        }
        package.extend_from_slice(&chunk);
    }
    Ok(package)
}

async fn follow(mut url: Url) -> Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        let response = promptly(http_client(&url)?.get(url.clone()).send()).await?;
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        url = match (response.status(), location) {
            (status, _) if status.is_success() => return Ok(response),
            (status, Some(location)) if status.is_redirection() => url.join(location)?,
            (status, _) => return Err(format!("the server answered {status}").into()),
        };
    }
    Err(format!("it redirects more than {MAX_REDIRECTS} times").into())
}

async fn promptly<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, String> {
    let silent = |_| format!("the server was silent for {MAX_SILENCE:?}");
    timeout(MAX_SILENCE, step).await.map_err(silent)?.map_err(|it| root_cause(&it.without_url()))
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(at(path))?;
    file.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(at(path))?;
    (bytes.len() <= limit)
        .then_some(bytes)
        .ok_or_else(|| at(path)(format!("it is over {limit} bytes")))
}

/// A whole file beside `path`, that only its owner can read, ready to take that name.
fn staged(path: &Path, bytes: &[u8]) -> Result<NamedTempFile, String> {
    let staged = std::path::absolute(path).and_then(|path| {
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all().map(|()| file)
    });
    staged.map_err(at(path))
}

fn at<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |error| format!("{}: {error}", path.display())
}
