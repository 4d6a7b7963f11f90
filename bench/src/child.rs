//! This same program as a server in a child process.

use std::process::Stdio;

use axum::{Router, serve::ListenerExt};
use harness_host::prelude::BoxError;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpSocket,
    process::{Child, Command},
};

/// It exits when this is dropped, and so its standard input closes.
pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) url: String,
}

impl Server {
    pub(crate) async fn spawn(args: &[&str]) -> Result<Self, BoxError> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process =
            command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(process.stdout.take().ok_or("no output")?).lines();
        Ok(Self { process, url: output.next_line().await?.ok_or("the server did not start")? })
    }
}

/// A client for servers on this machine.
pub(crate) fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build()
}

/// The child's side.
pub(crate) async fn serve(router: Router) -> Result<(), BoxError> {
    let socket = TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(4096)?;
    println!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).into_future());
    tokio::io::stdin().read_to_end(&mut Vec::new()).await?;
    Ok(())
}
