//! What an application gets by depending on a crate.

use crate::cargo;

/// The lines of its tree that name any of `unwanted`.
fn found(name: &str, unwanted: &[&str]) -> Vec<String> {
    let tree = cargo(&format!("tree -p harness-{name} -e normal,features --prefix none"), &[]);
    let names = |line: &&str| line.split([' ', '"']).any(|word| unwanted.contains(&word));
    tree.lines().filter(names).map(str::to_owned).collect()
}

#[test]
fn the_kernel_and_the_bridge_bring_no_sql_tls_http_or_javascript() {
    let heavy = ["sqlx", "rusqlite", "rustls", "http", "rquickjs", "genai-prices", "harness-agent"];
    assert_eq!([found("core", &heavy), found("bridge", &heavy)].concat(), [""; 0]);
    assert_ne!(found("host", &["rusqlite"]), [""; 0]);
}

#[test]
fn the_agent_knows_nothing_of_the_bridge() {
    assert_eq!(found("agent", &["harness-bridge"]), [""; 0]);
}

#[test]
fn no_lower_crate_changes_how_the_application_reads_json() {
    for name in ["core", "agent", "bridge"] {
        assert_eq!(found(name, &["arbitrary_precision", "preserve_order"]), [""; 0], "{name}");
        assert_ne!(found(name, &["raw_value"]), [""; 0], "{name}");
    }
}

#[test]
fn no_crate_makes_the_applications_own_tls_client_panic() {
    // Either leaves reqwest or rustls without one provider to choose.
    for name in ["agent", "plugins", "host"] {
        let features = found(name, &["rustls-no-provider", "ring"]);
        assert_eq!(features, [""; 0], "{name}");
        assert_ne!(found(name, &["aws_lc_rs"]), [""; 0], "{name}");
    }
}
