//! The library, driven as an application would drive it.

mod access;
mod approvals;
mod attachments;
mod audit;
mod bridge;
mod builder;
mod capabilities;
mod chat;
mod chat_stream;
mod client;
mod contract;
mod control;
mod custom;
mod events;
mod executions;
mod fixture;
mod fuzz;
mod hooks;
mod invocations;
mod limits;
mod login;
mod metrics;
mod neighbours;
mod openapi;
#[cfg(feature = "web")]
mod page;
mod policies;
mod readers;
mod retries;
mod routing;
mod sessions;
mod socket;
mod waiting;
