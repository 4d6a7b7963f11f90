//! What `import` can reach: the script's own files, and nothing else.

use std::rc::Rc;

use rquickjs::{
    Ctx, Exception, Module, Result,
    loader::{ImportAttributes, Loader, Resolver},
    module::Declared,
};

use crate::{manifest::MAX_SCRIPT_BYTES, sandbox::wire::Sources};

/// No path of a script's own has a colon.
const OURS: &str = "harness:";
/// The only one of ours that a script can import.
const TEST: &str = "harness:test";

macro_rules! prelude {
    ($($file:literal),+) => { [$(($file, include_str!(concat!("../js/", $file)))),+] };
}

const PRELUDE: &[(&str, &str)] = &prelude![
    "abort.js",
    "channel.js",
    "console.js",
    "context.js",
    "encoding.js",
    "fetch.js",
    "io.js",
    "native.js",
    "scope.js",
    "test.js",
    "timers.js",
    "url.js"
];

#[derive(Clone)]
pub(super) struct Modules(pub(super) Rc<Sources>);

impl Modules {
    fn find(&self, base: &str, name: &str) -> std::result::Result<String, String> {
        if base.starts_with(OURS) {
            // The prelude names its own modules by a relative path, and the entry by a plain one.
            return Ok(name.strip_prefix("./").map_or(name.to_owned(), |it| format!("{OURS}{it}")));
        } else if name == TEST {
            return Ok(format!("{TEST}.js"));
        } else if !name.starts_with("./") && !name.starts_with("../") {
            return Err(way_around(name));
        }
        let mut path: Vec<&str> = base.split('/').collect();
        path.pop();
        for part in name.split('/').filter(|part| !matches!(*part, "" | ".")) {
            match part {
                ".." => drop(path.pop().ok_or("it is outside the plugin's folder")?),
                _ => path.push(part),
            }
        }
        let path = Some(path.join("/")).filter(|it| !it.contains(':') && self.0.contains_key(it));
        path.ok_or_else(|| "it is not among the text files that a plugin's `files` declares, and a workspace's module is one file".into())
    }
}

fn way_around(name: &str) -> String {
    let instead = match name.trim_start_matches("node:").split('/').next().unwrap_or_default() {
        "fs" => "use ctx.readText, ctx.writeText, ctx.list and ctx.search",
        "child_process" => "use ctx.exec",
        "http" | "https" | "http2" => "use ctx.fetch",
        "net" | "dns" | "tls" => "use ctx.net.lookup and ctx.net.probe",
        "process" | "os" => "use ctx.env",
        "path" => "join paths with `/`, or use ctx.resolveWorkspace",
        "url" | "util" | "timers" => "use the globals URL, TextEncoder, TextDecoder and setTimeout",
        "test" | "assert" => "import `test` and `assert` from \"harness:test\"",
        _ => "bundle it into the script",
    };
    format!(
        "a script has no Node modules and no packages; {instead}. \
         Code that needs Node can be a plugin whose `command` is an MCP server"
    )
}

impl Resolver for Modules {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        base: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<String> {
        self.find(base, name).map_err(|why| {
            let message = format!("cannot import \"{name}\": {why}");
            // The engine knows no line here, so it is that of the first quotation of the name.
            let quotes =
                |line: &str| ['"', '\''].iter().any(|q| line.contains(&format!("{q}{name}{q}")));
            let line = self.0.get(base).and_then(|source| source.lines().position(quotes));
            let error = Exception::from_message(ctx.clone(), &message).and_then(|error| {
                error.set("stack", format!("at {base}:{}", line.unwrap_or_default() + 1))?;
                Ok(error)
            });
            error.map_or_else(|error| error, Exception::throw)
        })
    }
}

impl Loader for Modules {
    fn load<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> Result<Module<'js, Declared>> {
        let ours = name.strip_prefix(OURS).and_then(|file| PRELUDE.iter().find(|it| it.0 == file));
        let text = ours.map(|it| it.1).or_else(|| self.0.get(name).map(String::as_str));
        let refuse = |why: &str| Exception::throw_message(ctx, &format!("{name} {why}"));
        let text = text.ok_or_else(|| refuse("is not UTF-8 text"))?.trim_start_matches('\u{feff}');
        let literal = || serde_json::Value::from(text);
        let source = match name.rsplit('.').next() {
            _ if text.len() > MAX_SCRIPT_BYTES => {
                return Err(refuse(&format!("has over {MAX_SCRIPT_BYTES} bytes")));
            }
            Some("js" | "mjs") => text.to_owned(),
            Some("json") => format!("export default JSON.parse({})", literal()),
            _ => format!("export default {}", literal()),
        };
        Module::declare(ctx.clone(), name, source)
    }
}
