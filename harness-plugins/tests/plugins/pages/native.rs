use std::future::ready;

use harness_core::{Actor, BoxError};
use harness_plugins::{
    PluginContext, Plugins,
    bridge::{Audience, FromPage, Rpc, RpcCode, RpcError, ToPage},
    testing::TestPlugin,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::support::{put, viewer};
use crate::support::Site;

#[derive(Serialize, Deserialize)]
struct Text {
    text: String,
}

const PARSE: Rpc<Text, u8> = Rpc::new("parse");
const PING: FromPage<u8> = FromPage::new("ping");
const PONG: ToPage<(u8, String)> = ToPage::new("pong");

async fn load(plugin: PluginContext) -> Result<(), BoxError> {
    let channel = plugin.channel();
    channel.rpc(&PARSE, |Text { text }, _| {
        ready(match &*text {
            "" => Err(RpcError::public("It is empty.")),
            _ => text.parse().map_err(RpcError::from),
        })
    })?;
    plugin.channel().on(&PING, move |number, page| {
        let pong = (number, page.actor().id().to_owned());
        channel.emit(&PONG, &pong, Audience::Page(page.id())).unwrap();
    })?;
    Ok(())
}

async fn start(site: &Site) -> TestPlugin {
    let settings = Plugins::new().native("probe", load);
    TestPlugin::builder(site.path("it")).settings(settings).start().await.unwrap()
}

#[tokio::test]
async fn calls_and_events_are_typed_and_nothing_leaks() {
    let site = Site::new();
    put(&site, 1, "", "");
    let plugin = start(&site).await;
    let page = plugin.page(viewer("ada")).await.unwrap();
    let parse = async |text: &str| page.call(&PARSE, &Text { text: text.into() }).await;
    assert_eq!(parse("7").await.unwrap(), 7);
    assert_eq!(parse("").await.unwrap_err().message(), "It is empty.");
    assert_eq!(parse("seven").await.unwrap_err().message(), "The handler failed.");
    let mistyped = page.call(&Rpc::<_, Value>::new("parse"), &json!({})).await.unwrap_err();
    assert!(mistyped.message().contains("`text`"), "{mistyped:?}");

    page.emit(&FromPage::new("ping"), &"not a number").unwrap();
    page.emit(&PING, &1).unwrap();
    assert_eq!(page.expect(&PONG).await.unwrap(), (1, "ada".to_owned()));
    assert_eq!(plugin.unload().await, [""; 0]);
    assert_eq!(parse("7").await.unwrap_err().code(), RpcCode::Cancelled);
}

#[tokio::test]
async fn a_page_that_cannot_open_says_why() {
    let site = Site::new();
    site.put("it", 1, "");
    let error = start(&site).await.page(viewer("ada")).await.unwrap_err();
    assert!(error.to_string().contains("no browser half"), "{error}");
    put(&site, 1, "", "");
    let error = start(&site).await.page(Actor::user("eve")).await.unwrap_err();
    assert!(error.to_string().contains("roles"), "{error}");
}
