//! Several users of one host.

use super::Home;

/// Each one's token is its id.
const TEAM: [(&str, &str); 4] = [
    ("ada", "'chat'"),
    ("grace", "'chat', 'approve'"),
    ("lin", "'chat', 'manager'"),
    ("root", "'admin'"),
];

impl Home {
    /// A home whose configuration is `toml`, and then a token for each of the [`TEAM`].
    pub(crate) fn with_team(toml: &str) -> Self {
        let (mut home, mut toml) = (Self::new(), toml.to_owned());
        for (id, roles) in TEAM {
            home = home.with(id, id);
            toml +=
                &format!("\n[[token]]\nenv = '{id}'\nactor = {{ id = '{id}', roles = [{roles}] }}");
        }
        home.configure(&toml);
        home
    }
}
