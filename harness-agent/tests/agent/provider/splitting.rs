//! How a body is divided into reads never changes the outcome.

use super::{
    cases::{self, Case},
    client::{question, send},
    server::{Response, Server, Then},
};

const RANDOM_SPLITS: u64 = 12;

fn split_at_random(response: &Response, body: &[u8], seed: u64) -> Response {
    let mut random = fastrand::Rng::with_seed(seed);
    let longest = random.choice([8, 64, 512]).unwrap();
    let mut rest = body;
    response.with_reads(std::iter::from_fn(|| {
        let size = random.usize(1..=longest).min(rest.len());
        rest.split_off(..size).filter(|read| !read.is_empty())
    }))
}

#[tokio::test]
async fn any_split_of_a_case_has_the_same_outcome() {
    let cases = cases::all().into_iter().filter(|case| case.response.then == Then::Close);
    for Case { name, response, expect } in cases {
        let body = response.bytes();
        let marked = ["\u{feff}".as_bytes(), &body].concat();
        let mut splits = vec![
            ("whole".to_owned(), response.with_reads([&*body])),
            ("bytewise, with a byte order mark".to_owned(), response.with_reads(marked.chunks(1))),
        ];
        splits.extend(
            (0..RANDOM_SPLITS)
                .map(|seed| (format!("seed {seed}"), split_at_random(&response, &body, seed))),
        );

        let server = Server::start(splits.iter().map(|(_, split)| split.clone())).await;
        let adapter = server.adapter().build().unwrap();
        for (how, _) in &splits {
            expect.check(&send(&adapter, &question()).await, &format!("{name} ({how})"));
        }
    }
}
