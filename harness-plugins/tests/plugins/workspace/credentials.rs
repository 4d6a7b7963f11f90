//! The credentials in Git's settings reach the model by no tool.

use serde_json::{Value, json};

use super::support::{Desk, worker};

const HEADER: &str = "eC1hY2Nlc3M6SECRETdG9rZW4=";

/// A real repository with a submodule, a worktree, an include and a file of stored credentials.
async fn repository() -> Desk {
    let desk = Desk::new().await;
    let setup = format!(
        "set -e; git() {{ command git -c user.name=T -c user.email=t@example.test \"$@\"; }}
        git init -q ../library; git -C ../library commit -q --allow-empty -m first
        git init -q; git -c protocol.file.allow=always submodule -q add ../library vendor/lib
        git commit -q -m first; git worktree add -q tree
        git remote add origin https://ada:pSECRET1word@example.test/a.git
        git remote add token https://ghp_SECRET0123456789abcdef@example.test/b.git
        git remote add plain git@example.test:c.git
        git config http.https://example.test/.extraheader 'AUTHORIZATION: basic {HEADER}'
        git config include.path ../local.inc; git config -f local.inc github.token inSECRET2clude
        git config credential.helper 'store --file=../stored'
        git config extensions.worktreeConfig true
        git -C tree config --worktree http.extraHeader 'Private-Token: treeSECRET3'
        git -C vendor/lib remote set-url origin https://ada:subSECRET4@example.test/lib.git
        git init -q --bare bare; git -C bare remote add origin https://a:SECRET@example.test/d
        echo https://ada:storeSECRET5@example.test | tee stored > .git-credentials
        printf 'machine example.test\\n login ada\\n password netSECRET6\\n' > .netrc"
    );
    let ran = run(&desk, &setup).await;
    assert_eq!(ran["code"], 0, "{ran}");
    desk
}

async fn run(desk: &Desk, command: &str) -> Value {
    desk.approved("shell.run", json!({ "command": command })).await
}

#[track_caller]
fn assert_masked(shown: &str) {
    assert!(shown.contains("[redacted]") && !shown.contains("SECRET"), "{shown}");
}

#[tokio::test]
async fn a_file_of_settings_is_read_and_searched_with_its_credentials_masked() {
    let desk = repository().await;
    desk.link("alias", ".git/config");
    for path in [
        ".git/config",
        ".git/modules/vendor/lib/config",
        ".git/worktrees/tree/config.worktree",
        ".git-credentials",
        ".netrc",
        "alias",
        "bare/config",
        "local.inc",
        "stored",
    ] {
        assert_masked(&desk.ok("files.read", json!({ "path": path })).await.to_string());
        let search = json!({ "path": path, "query": ".", "regex": true });
        assert_masked(&desk.ok("files.search", search).await.to_string());
        let guess = desk.ok("files.search", json!({ "path": path, "query": "SECRET" })).await;
        assert_eq!(guess["matches"], json!([]), "{path}");
    }
    let config = desk.ok("files.read", json!({ "path": ".git/config" })).await.to_string();
    for kept in ["https://[redacted]@example.test/a.git", "git@example.test:c.git"] {
        assert!(config.contains(kept), "{config}");
    }
    desk.link("AGENTS.md", ".git/config");
    assert_masked(&desk.offered(worker()).await.0);
}

#[tokio::test]
async fn a_mask_is_never_written_back_and_an_edit_confirms_no_guess() {
    let desk = repository().await;
    let edit = |old| json!({ "path": ".netrc", "oldText": old, "newText": "x" });
    for (id, input) in [
        ("files.edit", edit("netSECRET")),
        ("files.edit", edit("netWRONG")),
        ("files.write", json!({ "path": ".netrc", "content": "password [redacted]" })),
    ] {
        let refusal = desk.refusal(id, input).await;
        assert_eq!(refusal, "`.netrc` holds credentials, and so is not written");
    }
    let harmless = json!({ "path": ".gitmodules", "oldText": "../library", "newText": "../moved" });
    desk.approved("files.edit", harmless).await;
}

#[tokio::test]
async fn a_command_prints_no_credential() {
    let desk = repository().await;
    for command in [
        "git remote -v",
        "git config --list >&2",
        "git config --list -z",
        "git config --get-regexp 'http.*'",
        "git config github.token",
        "git remote get-url origin | cut -d: -f3",
        "git remote get-url token | grep -o 'ghp_[^@]*'",
        "git remote -v | grep --color=always ada:p",
        "git -C tree config http.extraheader",
        "git -C vendor/lib remote get-url origin | cut -d: -f3",
        "git -C bare remote -v",
        "cat .git/config .git-credentials .netrc",
        // The cut at 8 KiB falls in the middle of the token.
        "printf %8170s; git remote get-url token; seq 9999",
    ] {
        assert_masked(&run(&desk, command).await.to_string());
    }
}

#[tokio::test]
async fn source_code_that_speaks_of_credentials_is_left_as_it_is() {
    let desk = repository().await;
    let code = "token = fetch(ada)\nheaders = { 'Authorization': f'Bearer {token}' }\n\
        DB = 'postgres://app:app@localhost/app'\nURL = 'https://example.test/@ada?to=a@b'\n\
        # git clone https://${TOKEN}@example.test/a.git or ssh://git@example.test/a.git\n";
    desk.write("app.py", code);
    assert_eq!(run(&desk, "cat app.py").await["stdout"], code);
    assert_eq!(desk.ok("files.read", json!({ "path": "app.py" })).await["text"], code);
}
