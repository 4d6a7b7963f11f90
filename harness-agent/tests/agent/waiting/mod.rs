//! Calls that wait for a decision or a result, and what can happen to a job meanwhile.

mod ask_user;
mod cancelling;
mod corrections;
mod deferred;
mod deferred_crashes;
mod deferred_direct;
mod events;
mod fixtures;
mod forks;
mod jobs;
mod named_tools;
mod new_messages;
mod order;
mod steering;
mod stopped_answers;
#[cfg(feature = "sqlite")]
mod storing;
