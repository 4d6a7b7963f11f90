//! Reads a connection URL as psql does, as far as the driver can follow. No message quotes the
//! URL, which may hold a password.

use std::collections::BTreeMap;

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

const POOL_SIZE: &str = "pool_max_conns";
const DEFAULT_POOL_SIZE: u32 = 10;
/// What the driver reads from a URL. It would log any other with its value, which may be a secret.
const KNOWN: &str = "application_name dbname host hostaddr options password port user sslcert \
    sslkey sslmode sslrootcert statement-cache-capacity";
/// The driver's other names for some of those.
const ALIASES: [(&str, &str); 5] = [
    ("ssl-ca", "sslrootcert"),
    ("ssl-cert", "sslcert"),
    ("ssl-key", "sslkey"),
    ("ssl-mode", "sslmode"),
    ("ssl-root-cert", "sslrootcert"),
];
/// The variables that ask libpq for protection, and the parameters that they stand for.
const VARIABLES: [(&str, &str); 11] = [
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGREQUIRESSL", "requiressl"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
];

/// The options, and the size of the pool. `variable` reads the environment.
pub(super) fn parse(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(PgConnectOptions, u32), String> {
    let mut url = read(url)?;
    let mut given = parameters(&url, variable);
    let size = given.remove(POOL_SIZE).map_or(Some(DEFAULT_POOL_SIZE), |size| size.parse().ok());
    let size = size.filter(|size| (1..=1000).contains(size));
    let size = size.ok_or_else(|| format!("`{POOL_SIZE}` must be from 1 to 1000"))?;
    let has_authority = given.contains_key("sslrootcert");
    let has_system_authority = given.get("sslrootcert").is_some_and(|it| it == "system");

    url.set_query(None);
    for (name, value) in &given {
        if name == "sslrootcert" && has_system_authority {
            // The driver would take the word for a path. An empty file adds no authority.
            url.query_pairs_mut().append_pair(name, "/dev/null");
        } else if name.starts_with("options[") || KNOWN.split(' ').any(|known| known == name) {
            url.query_pairs_mut().append_pair(name, value);
        } else if demands_protection(name, value) {
            return Err(format!(
                "`{name}`, in its URL or the environment, asks for a protection that the driver \
                 lacks; use `sslmode=verify-full` in its place"
            ));
        } else {
            tracing::warn!("`{name}` in the database's URL is not supported, and has no effect");
        }
    }

    let options = PgConnectOptions::from_url(&url).map_err(|error| error.to_string())?;
    // The driver always trusts the system's authorities too. Without a check of the host's name,
    // anyone's public certificate would therefore pass.
    let mode = match options.get_ssl_mode() {
        _ if has_system_authority => PgSslMode::VerifyFull,
        PgSslMode::Require if has_authority => PgSslMode::VerifyFull,
        PgSslMode::VerifyCa => PgSslMode::VerifyFull,
        mode => mode,
    };
    let name = options.get_application_name().unwrap_or("harness").to_owned();
    Ok((options.ssl_mode(mode).application_name(&name).disable_statement_logging(), size))
}

fn read(text: &str) -> Result<Url, String> {
    let split = text.trim().split_once("://");
    let (_, rest) = split
        .filter(|(scheme, _)| matches!(*scheme, "postgres" | "postgresql"))
        .ok_or("its URL must start with postgres://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (user, server) = authority.rsplit_once('@').unwrap_or(("", authority));
    if server.contains(',') {
        return Err("its URL names several servers; give one that follows the primary".to_owned());
    }
    // Only a web form means a space by `+`.
    let rest = rest.replace('+', "%2B");
    let invalid = |error| format!("its URL is not valid: {error}");
    if !server.is_empty() && !server.starts_with(':') {
        return Url::parse(&format!("postgres://{authority}{rest}")).map_err(invalid);
    }
    // A URL with no host can have neither user nor port, so those become its first parameters.
    let (user, password) = user.split_once(':').unwrap_or((user, ""));
    let (path, query) = rest.split_once('?').unwrap_or((&rest, ""));
    let moved = [("user", user), ("password", password), ("port", server.trim_start_matches(':'))];
    let moved = moved.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| {
        format!("{name}={}&", value.replace('&', "%26").replace('+', "%2B").replace('#', "%23"))
    });
    Url::parse(&format!("postgres://{path}?{}{query}", String::from_iter(moved))).map_err(invalid)
}

/// The URL's override the environment's, and a later one an earlier.
fn parameters(url: &Url, variable: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
    let set = VARIABLES.iter().filter_map(|(from, name)| Some((name.to_string(), variable(from)?)));
    let written = url.query_pairs().into_owned().map(|(name, value)| {
        let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
        (alias.map_or(name, |(_, name)| name.to_string()), value)
    });
    set.filter(|(_, value)| !value.is_empty()).chain(written).collect()
}

/// By its look, since other drivers' names and mistyped ones are meant just as seriously.
fn demands_protection(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let stems = ["binding", "cert", "crypt", "gssenc", "require", "ssl", "tls"];
    let is_met = match &*name {
        // The driver speaks nothing older.
        "ssl_min_protocol_version" => value != "TLSv1.3",
        "ssl_max_protocol_version"
        | "sslcompression"
        | "sslnegotiation"
        | "sslpassword"
        | "sslsni" => true,
        _ => matches!(value, "" | "0" | "allow" | "disable" | "false" | "prefer"),
    };
    stems.iter().any(|stem| name.contains(stem)) && !is_met
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(url: &str) -> PgConnectOptions {
        parse(url, |_| None).unwrap().0
    }

    #[test]
    fn the_host_may_be_left_out_beside_a_user_or_a_port() {
        let it = options("postgresql://a%40b:p+w&d@:5433/app?host=/run/postgresql");
        assert_eq!(
            (it.get_username(), it.get_port(), it.get_database()),
            ("a@b", 5433, Some("app"))
        );
        assert_eq!(it.get_socket().unwrap(), "/run/postgresql");
        let it = options("postgres://ada@?host=db.internal&application_name=a+b");
        assert_eq!((it.get_host(), it.get_application_name()), ("db.internal", Some("a+b")));
    }

    #[test]
    fn a_protection_that_cannot_be_had_is_refused_by_name() {
        let demands = "channel_binding=require gssencmode=require require_auth=scram-sha-256 \
            requiressl=1 ssl=true ssl_mode=require sslMode=require sslcrl=/list \
            ssl_min_protocol_version=TLSv1.3";
        for demand in demands.split(' ') {
            let refusal = parse(&format!("postgres://db/app?{demand}"), |_| None).unwrap_err();
            assert!(refusal.contains(demand.split('=').next().unwrap()), "{refusal}");
        }
        for (name, value) in [("PGCHANNELBINDING", "require"), ("PGSSLMODE", "verify_full")] {
            parse("postgres://db/app", |it| (it == name).then(|| value.to_owned())).unwrap_err();
        }
        options("postgres://db/app?channel_binding=prefer&gssencmode=disable&connect_timeout=5");
    }

    #[test]
    fn whoever_asks_to_check_the_certificate_has_its_name_checked_too() {
        let mode = |query| options(&format!("postgres://db/app?{query}")).get_ssl_mode();
        for query in ["sslmode=verify-ca", "sslmode=require&ssl-ca=/ca.pem", "sslrootcert=system"] {
            assert!(matches!(mode(query), PgSslMode::VerifyFull), "{query}");
        }
        assert!(matches!(mode("sslmode=require"), PgSslMode::Require));
    }
}
