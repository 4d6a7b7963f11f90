//! The real runtime around a scripted model, for testing capabilities and plugins.
//!
//! ```
//! use harness_agent::{Capability, NoInput, Risk, Surface};
//! use harness_agent::testing::{Script, TestAgent};
//! use serde_json::json;
//!
//! # #[tokio::main] async fn main() -> Result<(), harness_core::BoxError> {
//! let dice = Capability::pure("dice.roll", "Roll a die.", |_: NoInput, _| async { Ok(4) });
//! let agent = TestAgent::builder()
//!     .plugin(dice.risk(Risk::Low).expose([Surface::Agent]))
//!     .script([Script::call("dice_roll", json!({})), Script::text("A four.")])
//!     .start()
//!     .await?;
//!
//! assert_eq!(agent.say("Roll for me.").await?.message.content, "A four.");
//! assert_eq!(agent.model().last_message(), r#"{"status":"ok","data":4}"#);
//! # Ok(()) }
//! ```

mod agent;
mod conformance;
mod model;
#[cfg(feature = "postgres")]
mod scratch;
#[cfg(test)]
mod simulation;

#[cfg(feature = "postgres")]
pub use self::scratch::ScratchSchema;
pub use self::{
    agent::{TestAgent, TestAgentBuilder},
    conformance::{Adapter, Conformance},
    model::{Gate, Script, ScriptedModel},
};
