//! The Chat Completions adapter, against a server on a loopback socket.

mod calls;
mod cases;
mod client;
mod endings;
mod errors;
mod fuzz;
mod limits;
mod own_protocol;
mod requests;
mod secrets;
mod server;
mod splitting;
mod streams;
mod turns;
mod window;
