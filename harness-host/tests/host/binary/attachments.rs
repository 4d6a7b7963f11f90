//! `--attach`, from a file to the provider's wire.

use super::support::{Answer, Home, Mock, assert_has};

const GIF: &str = "GIF89a~~~~~~";
const ON_THE_WIRE: &str = "data:image/gif;base64,R0lGODlhfn5+fn5+";

fn home_with_picture(mock: &Mock, more: &str) -> Home {
    let home = Home::using(mock, more);
    home.write("current/cat.txt", GIF);
    home
}

fn copies_sent(mock: &Mock) -> usize {
    mock.last_request().body.to_string().matches(ON_THE_WIRE).count()
}

#[tokio::test]
async fn a_file_goes_with_the_first_message_and_stays_in_the_session() {
    let mock = Mock::start().await;
    let home = home_with_picture(&mock, "");
    let mut run = home.spawn(&["run", "--session", "s", "--attach", "cat.txt"]);
    run.type_in("one\ntwo\n").await;
    run.finish().await.ok();
    assert_eq!(copies_sent(&mock), 1);

    let host = home.serve(&[]).await;
    let path = home.path("current/cat.txt");
    host.client(&["invoke", "three", "--session", "s", "--attach", path.to_str().unwrap()])
        .await
        .ok();
    assert_eq!(copies_sent(&mock), 2);
    host.stop().await;
}

#[tokio::test]
async fn the_user_is_told_what_the_model_was_not_shown() {
    let mock = Mock::start().await;
    mock.script([Answer::Error(400, "unknown variant `image_url`".into())]);
    let home = home_with_picture(&mock, "");
    let refused = home.run(&["run", "one", "--attach", "cat.txt"]).await;
    assert_has(refused.ok(), "Left out here");
    assert_has(&refused.stderr, "mock/mock was not shown the image \"cat.txt\"");

    let provider = format!("name = 'mock'\nbase_url = '{}'\nmodels = ['mock']", mock.url());
    home.configure(&format!("[[provider]]\n{provider}\ntext_only = true"));
    let known = home.run(&["run", "one", "--attach", "cat.txt"]).await;
    assert_has(&known.stderr, "reads only text");
    let asked = mock.requests().into_iter().filter(|it| it.path.ends_with("/chat/completions"));
    assert_eq!((asked.count(), copies_sent(&mock)), (3, 0));
}

#[tokio::test]
async fn a_file_that_cannot_be_sent_is_named() {
    let mock = Mock::start().await;
    let home = home_with_picture(&mock, "[limits]\nattachment_bytes = 11");
    home.write("current/notes.png", "Notes.");
    for (file, cause) in [
        ("cat.txt", "`attachment_bytes`"),
        ("notes.png", "must be a PNG"),
        ("absent.png", "No such file"),
    ] {
        home.run(&["run", "one", "--attach", file]).await.assert_fails_saying(&[file, cause]);
    }
    assert!(mock.requests().is_empty());
}
