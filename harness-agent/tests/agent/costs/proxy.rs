//! Counts what a client asks of PostgreSQL. The fleet benchmark has this file too.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

#[derive(Default)]
pub(crate) struct Tally {
    /// On the pool's connections.
    pub(crate) round_trips: AtomicU64,
    /// On the one that listens.
    pub(crate) hint_batches: AtomicU64,
}

/// Stands before the server and counts, for as long as its task is kept. Gives the way to it.
pub(crate) async fn start(
    to: PgConnectOptions,
    tally: Arc<Tally>,
) -> std::io::Result<(PgConnectOptions, JoinSet<()>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (port, server) = (listener.local_addr()?.port(), (to.get_host().to_owned(), to.get_port()));
    let accept = async move {
        let mut relays = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            relays.spawn(relay(client, server.clone(), Arc::clone(&tally)));
        }
    };
    Ok((to.host("127.0.0.1").port(port).ssl_mode(PgSslMode::Disable), JoinSet::from_iter([accept])))
}

async fn relay(mut client: TcpStream, to: (String, u16), tally: Arc<Tally>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(to).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((requests, mut to_client), (mut answers, mut to_server)) =
        (client.split(), server.split());
    let forward = async {
        // The first message has no kind.
        let (mut requests, mut kind) = (BufReader::new(requests), None);
        let mut count = &tally.round_trips;
        loop {
            let length = requests.read_u32().await?;
            let mut body = vec![0; length as usize - 4];
            requests.read_exact(&mut body).await?;
            if body.starts_with(b"LISTEN") {
                count = &tally.hint_batches;
            }
            // The client waits for an answer after a simple query, and after a sync.
            count.fetch_add(matches!(kind, Some(b'Q' | b'S')).into(), Relaxed);
            to_server.write_all(&[kind.as_slice(), &length.to_be_bytes(), &body].concat()).await?;
            kind = Some(requests.read_u8().await?);
        }
    };
    tokio::select! {
        ended = forward => ended,
        ended = tokio::io::copy(&mut answers, &mut to_client) => ended.map(drop),
    }
}
