//! Makes a doctest of each Rust snippet in the README and the manual.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/agent.md")]
struct Agent;

#[cfg(doctest)]
#[doc = include_str!("../docs/answers.md")]
struct Answers;

#[cfg(doctest)]
#[doc = include_str!("../docs/attachments.md")]
struct Attachments;

#[cfg(doctest)]
#[doc = include_str!("../docs/bridge.md")]
struct Bridge;

#[cfg(doctest)]
#[doc = include_str!("../docs/capabilities.md")]
struct Capabilities;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;

#[cfg(doctest)]
#[doc = include_str!("../docs/extending.md")]
struct Extending;

#[cfg(doctest)]
#[doc = include_str!("../docs/kernel.md")]
struct Kernel;

#[cfg(doctest)]
#[doc = include_str!("../docs/mcp.md")]
struct Mcp;

#[cfg(doctest)]
#[doc = include_str!("../docs/plugins.md")]
struct Plugins;

#[cfg(doctest)]
#[doc = include_str!("../docs/providers.md")]
struct Providers;

#[cfg(doctest)]
#[doc = include_str!("../docs/scripts.md")]
struct Scripts;

#[cfg(doctest)]
#[doc = include_str!("../docs/writing-plugins.md")]
struct WritingPlugins;
