//! The functions that Rust gives the prelude. Only `send` and `log` reach outside the guest.

use std::{collections::HashMap, rc::Rc};

use rquickjs::{Ctx, Exception, Function, Object, Result, TypedArray};
use url::{Url, form_urlencoded, quirks};

use super::{meter::Meter, outbox::Outbox};
use crate::sandbox::wire::{Level, MAX_MESSAGE_BYTES};

pub(super) fn all<'js>(
    ctx: &Ctx<'js>,
    meter: &Rc<Meter>,
    outbox: &Rc<Outbox>,
) -> Result<Object<'js>> {
    let (meter, sender, logger) = (Rc::clone(meter), Rc::clone(outbox), Rc::clone(outbox));
    let send = move |ctx: Ctx<'js>, line: String| {
        if line.len() > MAX_MESSAGE_BYTES {
            let message = format!("a value may have {MAX_MESSAGE_BYTES} bytes as JSON");
            return Err(Exception::throw_range(&ctx, &message));
        }
        // Code that has been interrupted can run on, and even return, with half its work undone.
        if meter.overrun().is_none() {
            sender.push_line(&line);
        }
        Ok(())
    };
    let log = move |level: usize, text: String| {
        let levels = [Level::Debug, Level::Info, Level::Warn, Level::Error];
        logger.log(levels.get(level).copied().unwrap_or(Level::Info), &text);
    };
    let encode = |ctx: Ctx<'js>, text: String| TypedArray::<u8>::new_copy(ctx, text.as_bytes());

    let natives = Object::new(ctx.clone())?;
    natives.set("send", Function::new(ctx.clone(), send)?)?;
    natives.set("log", Function::new(ctx.clone(), log)?)?;
    natives.set("encode", Function::new(ctx.clone(), encode)?)?;
    natives.set("decode", Function::new(ctx.clone(), decode)?)?;
    natives.set("parseUrl", Function::new(ctx.clone(), parse_url)?)?;
    natives.set("changeUrl", Function::new(ctx.clone(), change_url)?)?;
    natives.set("parseQuery", Function::new(ctx.clone(), parse_query)?)?;
    natives.set("encodeQuery", Function::new(ctx.clone(), encode_query)?)?;
    Ok(natives)
}

#[expect(unsafe_code, reason = "it is the only way to the bytes of a typed array")]
fn decode(bytes: TypedArray<'_, u8>, is_fatal: bool) -> Option<String> {
    // SAFETY: no JavaScript runs, and so nothing can change or free the bytes, while they are read.
    let bytes = unsafe { bytes.as_bytes() }.unwrap_or_default();
    (!is_fatal || str::from_utf8(bytes).is_ok()).then(|| String::from_utf8_lossy(bytes).into())
}

type Parts = HashMap<&'static str, String>;

fn parse_url(text: String, base: Option<String>) -> Option<Parts> {
    let base = base.as_deref().map(Url::parse).transpose().ok()?;
    Url::options().base_url(base.as_ref()).parse(&text).ok().as_ref().map(parts)
}

/// As in a browser, a value that does not fit changes nothing.
fn change_url(href: String, part: String, value: String) -> Option<Parts> {
    let mut parsed = Url::parse(&href).ok()?;
    let (url, value) = (&mut parsed, value.as_str());
    match part.as_str() {
        "href" => quirks::set_href(url, value).ok()?,
        "protocol" => quirks::set_protocol(url, value).unwrap_or_default(),
        "username" => quirks::set_username(url, value).unwrap_or_default(),
        "password" => quirks::set_password(url, value).unwrap_or_default(),
        "host" => quirks::set_host(url, value).unwrap_or_default(),
        "hostname" => quirks::set_hostname(url, value).unwrap_or_default(),
        "port" => quirks::set_port(url, value).unwrap_or_default(),
        "pathname" => quirks::set_pathname(url, value),
        "search" => quirks::set_search(url, value),
        "hash" => quirks::set_hash(url, value),
        _ => {}
    }
    Some(parts(url))
}

fn parts(url: &Url) -> Parts {
    let parts = [
        ("href", quirks::href(url)),
        ("origin", &quirks::origin(url)),
        ("protocol", quirks::protocol(url)),
        ("username", quirks::username(url)),
        ("password", quirks::password(url)),
        ("host", quirks::host(url)),
        ("hostname", quirks::hostname(url)),
        ("port", quirks::port(url)),
        ("pathname", quirks::pathname(url)),
        ("search", quirks::search(url)),
        ("hash", quirks::hash(url)),
    ];
    parts.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

fn parse_query(query: String) -> Vec<Vec<String>> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    pairs.map(|(name, value)| vec![name.into(), value.into()]).collect()
}

fn encode_query(text: String) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
