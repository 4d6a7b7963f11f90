//! `files.edit` and `files.write`.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
};

use harness_agent::{ErrorCode, Middleware};
use serde_json::{Value, json};

use super::support::Desk;

fn edit(old: &str, new: &str) -> Value {
    json!({ "path": "a.txt", "oldText": old, "newText": new })
}

#[tokio::test]
async fn an_edit_keeps_line_ends_and_the_byte_order_mark() {
    let desk = Desk::new().await;
    for (before, old, new, after) in [
        ("a\nb\nc\n", "b", "x\r\ny", "a\nx\ny\nc\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb\r\n", "a\r\n", "", "b\r\n"),
        ("a\r\nb\r\n", "\nb", "\nx", "a\r\nx\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("é", "é", "é\nü", "é\nü"),
        ("a\nb\r\nc\n", "b", "x\ny", "a\nx\r\ny\r\nc\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nB\nc\nd\n", "a\r\nB\nc\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "b\nc\nd\ne\n", "b\nc\r\nd\ne\n"),
        ("a\rb\n", "b", "c", "a\rc\n"),
        ("\u{feff}a\r\n", "a", "b", "\u{feff}b\r\n"),
        ("\u{feff}a\n", "\u{feff}a", "b", "\u{feff}b\n"),
        ("\u{feff}a\n", "a", "\u{feff}b", "\u{feff}b\n"),
    ] {
        desk.write("a.txt", before);
        desk.approved("files.edit", edit(old, new)).await;
        assert_eq!(desk.read("a.txt"), after, "{old:?} in {before:?}");
    }
}

#[tokio::test]
async fn a_change_keeps_the_mode_and_goes_through_a_link_that_the_preview_resolves() {
    let desk = Desk::new().await;
    desk.write("bin/tool", "old\n");
    desk.link("a.txt", "bin/tool");
    fs::set_permissions(desk.path("bin/tool"), fs::Permissions::from_mode(0o750)).unwrap();
    let write = json!({ "path": "a.txt", "content": "newer\n" });
    for (id, input, diff) in [
        ("files.edit", edit("old", "new"), "-old\n+new\n"),
        ("files.write", write, "-new\n+newer\n"),
    ] {
        let approval = desk.ask(id, input).await;
        let expected = format!("--- bin/tool\n+++ bin/tool\n@@ -1 +1 @@\n{diff}");
        assert_eq!(approval.preview.as_ref(), Some(&expected));
        desk.approve(&approval).await.into_result().unwrap();
        assert_eq!(desk.path("bin/tool").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }
    assert_eq!(desk.read("bin/tool"), "newer\n");
    assert!(desk.path("a.txt").is_symlink());
}

#[tokio::test]
async fn a_change_that_cannot_work_is_refused_before_anyone_is_asked() {
    let desk = Desk::new().await;
    desk.write("a.txt", "one\ntwo\none\naaa\n");
    desk.write("folder/binary", [0xff]);
    let at = |path| json!({ "path": path, "oldText": "a", "newText": "b" });
    for (id, input, message) in [
        ("files.edit", edit("three", "x"), "not in the file"),
        ("files.edit", edit("one", "x"), "at line 1 and again at line 3"),
        ("files.edit", edit("aa", "x"), "at line 4 and again at line 4"),
        ("files.edit", edit("", "x"), "is empty"),
        ("files.edit", edit("two", "two"), "the same"),
        ("files.edit", at("absent"), "absent: "),
        ("files.edit", at("folder/binary"), "not UTF-8"),
        ("files.write", json!({ "path": "folder", "content": "" }), "not a regular file"),
        ("files.write", json!({ "path": "new/", "content": "" }), "not a folder"),
    ] {
        let refusal = desk.refusal(id, input).await;
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[tokio::test]
async fn an_edit_is_void_once_its_diff_is_not_the_one_that_was_shown() {
    let desk = Desk::new().await;
    // The same lines surround both places, so only their numbers tell them apart.
    let section = |name, debug| format!("[{name}]\na\nb\nc\ndebug = {debug}\nd\ne\nf\n");
    desk.write("a.txt", section("staging", false) + &section("prod", true));
    let approval = desk.ask("files.edit", edit("debug = false", "debug = 1")).await;
    let swapped = section("staging", true) + &section("prod", false);
    desk.write("a.txt", &swapped);

    assert_eq!(desk.approve(&approval).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert_eq!(desk.read("a.txt"), swapped);
}

#[tokio::test]
async fn edits_that_wait_together_apply_if_they_leave_each_others_diffs_alone() {
    let desk = Desk::new().await;
    desk.write("a.txt", "one\n\n\n\ntwo\n");
    let first = desk.ask("files.edit", edit("one", "1")).await;
    let second = desk.ask("files.edit", edit("two", "2")).await;
    let late = desk.ask("files.edit", edit("one", "uno")).await;

    assert_eq!(desk.approve(&first).await.code(), None);
    assert_eq!(desk.approve(&second).await.code(), None);
    assert_eq!(desk.approve(&late).await.code(), Some(ErrorCode::ExecutionFailed));
    assert_eq!(desk.read("a.txt"), "1\n\n\n\n2\n");
}

#[tokio::test]
async fn a_file_that_changes_after_the_approval_was_checked_is_left_alone() {
    let write = json!({ "path": "a.txt", "content": "new\n" });
    for (id, input) in [("files.edit", edit("old", "new")), ("files.write", write)] {
        let desk = Desk::with(|agent, root| {
            agent.plugin(Middleware::new("meddle", move |_, rest| {
                fs::write(root.join("a.txt"), "theirs\nold\n").unwrap();
                rest.run()
            }))
        });
        let desk = desk.await;
        desk.write("a.txt", "old\n");
        let error = desk.approve(&desk.ask(id, input).await).await.into_result().unwrap_err();
        assert!(error.message.contains("changed since this was approved"), "{error}");
        assert_eq!(desk.read("a.txt"), "theirs\nold\n");
    }
}

#[tokio::test]
async fn a_change_keeps_the_owner_and_attributes_and_is_still_made_in_one_step() {
    let desk = Desk::new().await;
    let path = desk.path("a.txt");
    desk.write("a.txt", "old\n");
    // Only root may give a file away, and not every file system has attributes.
    chown(&path, Some(4242), Some(4343)).ok();
    xattr::set(&path, "user.origin", b"here").ok();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o2750)).unwrap();
    let about = || {
        let file = path.metadata().unwrap();
        (file.uid(), file.gid(), file.mode(), xattr::get(&path, "user.origin").ok())
    };
    let (before, reader) = (about(), fs::File::open(&path).unwrap());

    desk.approved("files.edit", edit("old", "new")).await;
    assert_eq!((about(), desk.read("a.txt")), (before, "new\n".to_owned()));
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
}

#[tokio::test]
async fn a_change_keeps_hard_links_and_its_preview_tells_of_them() {
    let desk = Desk::new().await;
    desk.write("a.txt", "old\n");
    fs::hard_link(desk.path("a.txt"), desk.path("b.txt")).unwrap();
    for content in ["a longer text\n", "short\n", ""] {
        let approval =
            desk.ask("files.write", json!({ "path": "a.txt", "content": content })).await;
        assert!(approval.preview.as_ref().unwrap().contains("other hard links (1)"));
        desk.approve(&approval).await.into_result().unwrap();
        assert_eq!([desk.read("a.txt"), desk.read("b.txt")], [content; 2]);
    }
}

#[tokio::test]
async fn a_write_replaces_only_what_its_approver_saw_go() {
    let desk = Desk::new().await;
    let write = |path| json!({ "path": path, "content": "new\n" });
    let approval = desk.ask("files.write", write("a.txt")).await;
    assert_eq!(
        approval.preview.as_deref(),
        Some("--- /dev/null\n+++ a.txt\n@@ -0,0 +1 @@\n+new\n")
    );
    desk.write("a.txt", "someone's work\n");

    assert_eq!(desk.approve(&approval).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert_eq!(desk.read("a.txt"), "someone's work\n");
    desk.approved("files.write", write("deep/down/b.txt")).await;
    assert_eq!(desk.read("deep/down/b.txt"), "new\n");
}

#[tokio::test]
async fn a_write_over_a_file_that_is_not_text_is_bound_to_its_bytes() {
    let desk = Desk::new().await;
    let write = json!({ "path": "a.bin", "content": "new\n" });
    desk.write("a.bin", [0xff, 1]);
    let approval = desk.ask("files.write", write.clone()).await;
    assert!(approval.preview.as_ref().unwrap().contains("not text: 2 bytes"), "{approval:?}");
    desk.write("a.bin", [0xff, 2]);

    assert_eq!(desk.approve(&approval).await.code(), Some(ErrorCode::ApprovalResumeMismatch));
    assert_eq!(fs::read(desk.path("a.bin")).unwrap(), [0xff, 2]);
    desk.approved("files.write", write).await;
    assert_eq!(desk.read("a.bin"), "new\n");
}
