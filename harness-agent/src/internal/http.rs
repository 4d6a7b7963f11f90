use std::{error::Error, sync::Arc};

use harness_core::BoxError;
use reqwest::{Client, Url, redirect::Policy};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

/// Brings its own cryptography, because installing a default would change the whole process.
pub fn tls_config(url: &Url) -> Result<ClientConfig, BoxError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // Plain HTTP must work on a machine that has no certificates.
    let tls = match url.scheme() {
        "https" => tls.with_platform_verifier()?,
        _ => tls.with_root_certificates(RootCertStore::empty()),
    };
    let mut tls = tls.with_no_client_auth();
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(tls)
}

/// A client for the origin of `url`.
pub fn http_client(url: &Url) -> Result<Client, BoxError> {
    let client = Client::builder()
        .tls_backend_preconfigured(tls_config(url)?)
        .user_agent(concat!("harness/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the body, and any custom header, to another host.
        .redirect(Policy::none());
    Ok(if is_loopback(url) { client.no_proxy() } else { client }.build()?)
}

/// Whether `url` names this machine, which no proxy could reach.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// The innermost cause, since the outer ones only say that a request failed.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| error.to_string(), ToString::to_string)
}
