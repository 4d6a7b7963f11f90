//! Browser halves: what the manager publishes and shows, and the channel of each kind of backend.

mod native;
mod publication;
mod readiness;
mod script;
mod support;
mod trials;
