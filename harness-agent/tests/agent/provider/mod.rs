//! The adapters, against a server on a loopback socket. What they share is tested on Chat Completions.

mod anthropic;
mod calls;
mod cases;
mod client;
mod endings;
mod errors;
mod every_protocol;
mod fuzz;
mod gemini;
mod limits;
mod own_protocol;
mod requests;
mod responses;
mod schemas;
mod secrets;
mod server;
mod splitting;
mod streams;
mod turns;
mod window;
