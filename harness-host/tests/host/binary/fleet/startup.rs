//! `harness serve --database postgres://…`

use futures::future::join_all;
use harness_agent::testing::ScratchSchema;

use super::{
    SESSION,
    plugins::{machine, said, serve},
};
use crate::binary::support::{ClosedPort, Home, assert_has};

#[tokio::test]
async fn four_hosts_start_at_once_on_an_empty_database() {
    let (schema, machines) = (ScratchSchema::create().await, ["one"; 4].map(machine));
    let hosts = join_all(machines.iter().map(|machine| serve(machine, &schema))).await;

    let inputs = ["a", "b", "c", "d"];
    for (host, input) in hosts.iter().zip(inputs) {
        assert_eq!(said(host).await, "one");
        host.api.invoke(SESSION, input, input).await.ok();
    }
    assert_eq!(hosts[0].api.inputs(SESSION).await, inputs);
    join_all(hosts.into_iter().map(|host| host.stop())).await;
}

#[tokio::test]
async fn a_server_that_is_not_there_stops_the_start_without_showing_the_password() {
    let closed = ClosedPort::new();
    let url = closed.url().replace("http://", "postgres://ada:s3cret@") + "/db";
    let finished = Home::new().fail_to_serve(&["--database", &url]).await;
    finished.assert_fails_saying(&["database is unavailable", "refused"]);
    finished.assert_never_shows("s3cret");
}

#[tokio::test]
async fn an_unknown_parameter_is_reported_without_its_value() {
    let (schema, home) = (ScratchSchema::create().await, Home::new());
    let url = format!("{}&sslpassword=s3cret", schema.url());
    let finished = home.serve(&["--database", &url]).await.stop().await;
    assert_has(&finished.stderr, "`sslpassword`");
    finished.assert_never_shows("s3cret");
}
