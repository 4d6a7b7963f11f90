use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, builder::NonEmptyStringValueParser};
use serde_json::Value;

use crate::config::ProtocolName;

/// An agent runtime whose every tool call is checked and logged.
#[derive(Parser)]
#[command(name = "harness", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve the HTTP API
    Serve(ServeArgs),
    /// Run one turn in the terminal, or a conversation if no prompt is given
    Run(RunArgs),
    /// Serve your capabilities, or with --workspace the gateway, to an MCP client on stdio
    Mcp(HostArgs),
    /// Set a repository up for the gateway, or accept its modules
    #[command(subcommand)]
    Workspace(WorkspaceAction),
    /// Write the TypeScript package, for browser halves and clients
    #[command(subcommand)]
    Sdk(SdkAction),
    /// Run one turn on a running host; Ctrl-C cancels it
    Invoke(InvokeArgs),
    /// Stop an invocation on a running host, and withdraw what it waits for
    Cancel(CancelArgs),
    /// Write, check, test or pack a plugin, or change those of a running host
    Plugin(PluginArgs),
    /// List, show, approve or reject approvals on a running host
    Approvals(ApprovalsArgs),
    /// List, show, fork, export or delete sessions on a running host
    Sessions(SessionsArgs),
    /// List the capabilities that you can reach on a running host
    Capabilities(ClientArgs),
}

#[derive(Args, Default)]
#[command(mut_group("ModuleArgs", |flags| flags.requires("workspace")))]
pub(crate) struct HostArgs {
    /// The configuration file [default: harness/harness.toml in your configuration folder]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Where the database and the token are kept [default: harness in your state folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// sqlite:PATH, postgres://USER@HOST/NAME, or memory [default: harness.db in the state folder]
    #[arg(long, value_name = "URL")]
    pub(crate) database: Option<String>,
    /// A model server; the protocol's path, such as /chat/completions, is appended
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The protocol that the default provider speaks [default: chat]
    #[arg(long, value_name = "NAME")]
    pub(crate) protocol: Option<ProtocolName>,
    /// The default model, as NAME or PROVIDER/NAME. anthropic/NAME, openai/NAME and gemini/NAME need
    /// only ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) model: Option<String>,
    /// The environment variable that holds the provider's key
    #[arg(long, value_name = "NAME")]
    pub(crate) api_key_env: Option<String>,
    /// How many tokens the default provider's models can read
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) context_window: Option<u64>,
    /// How often to retry a failed model request [default: 3]
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,
    /// A folder of plugin folders, whose code will be run; may be repeated. `serve` installs them
    /// for good, and `run` and `mcp` only for themselves
    #[arg(long, value_name = "DIR")]
    pub(crate) plugins: Vec<PathBuf>,
    /// Update a plugin whenever its folder changes
    #[arg(long)]
    pub(crate) watch: bool,
    /// The folder to work in; it gives the agent file tools and a shell
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Option<PathBuf>,
    /// Let the agent write tools of its own, and run those in the workspace's .harness
    #[arg(long, requires = "workspace")]
    pub(crate) gateway: bool,
    #[command(flatten)]
    pub(crate) modules: ModuleArgs,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Gateway (a grant may be repeated, and written PACKAGE=VALUE)")]
pub(crate) struct ModuleArgs {
    /// The scope that Git keeps [default: .harness in the workspace]
    #[arg(long, value_name = "DIR")]
    pub(crate) project_dir: Option<PathBuf>,
    /// The scope that Git ignores [default: scratch in the project's folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) scratch_dir: Option<PathBuf>,
    /// Let modules write this file or folder of the workspace
    #[arg(long, value_name = "PATH")]
    pub(crate) allow_write: Vec<String>,
    /// Let modules run this program, and so do all that it can
    #[arg(long, value_name = "PROGRAM")]
    pub(crate) allow_run: Vec<String>,
    /// Let modules connect to this host, or HOST:PORT
    #[arg(long, value_name = "HOST")]
    pub(crate) allow_net: Vec<String>,
    /// Let modules read this environment variable
    #[arg(long, value_name = "NAME")]
    pub(crate) allow_env: Vec<String>,
}

impl ModuleArgs {
    pub(crate) fn has_grants(&self) -> bool {
        let all = [&self.allow_write, &self.allow_run, &self.allow_net, &self.allow_env];
        all.iter().any(|grants| !grants.is_empty())
    }
}

#[derive(Subcommand)]
pub(crate) enum SdkAction {
    /// Write it as a tarball that npm installs
    Export {
        /// A file that does not exist, or a folder to put harness-bindings.tgz in
        #[arg(long, value_name = "PATH", default_value = ".")]
        out: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum WorkspaceAction {
    /// Write three starter packages, and print the MCP client's configuration
    Init(InitArgs),
    /// Accept modules as they are now, so that they get the gateway's grants; read them first
    ///
    /// They are accepted for the --allow flags given here, or else for those of the last gateway
    /// that ran in the workspace with any.
    Trust(Box<TrustArgs>),
}

#[derive(Args)]
pub(crate) struct TrustArgs {
    /// NAME in the project, or scratch.NAME [default: all]
    #[arg(value_name = "PACKAGE")]
    pub(crate) packages: Vec<String>,
    /// The repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) workspace: PathBuf,
    /// The gateway's state folder [default: harness in your state folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// The gateway's database, which keeps what is accepted [default: harness.db in the state folder]
    #[arg(long, value_name = "URL")]
    pub(crate) database: Option<String>,
    #[command(flatten)]
    pub(crate) modules: ModuleArgs,
}

#[derive(Args)]
pub(crate) struct InitArgs {
    /// The repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) workspace: PathBuf,
    /// The scope that Git keeps [default: .harness in the workspace]
    #[arg(long, value_name = "DIR")]
    pub(crate) project_dir: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8765")]
    pub(crate) listen: String,
    #[command(flatten)]
    pub(crate) host: HostArgs,
}

#[derive(Args)]
pub(crate) struct RunArgs {
    /// What to say; piped input is added to it
    pub(crate) prompt: Option<String>,
    /// Continue this session, or start one with this id
    #[arg(long, value_name = "ID", value_parser = id)]
    pub(crate) session: Option<String>,
    /// Send this image or PDF with the first message; it can be repeated
    #[arg(long, value_name = "FILE")]
    pub(crate) attach: Vec<PathBuf>,
    /// Continue the last conversation in this workspace
    #[arg(long, short, conflicts_with = "session")]
    pub(crate) r#continue: bool,
    /// Print each message's result as one line of JSON instead of streaming it
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) host: HostArgs,
}

#[derive(Args)]
pub(crate) struct ClientArgs {
    /// The host's origin
    #[arg(long, global = true, default_value = "http://127.0.0.1:8765")]
    pub(crate) url: String,
    /// The host's state folder, where its token is found if HARNESS_TOKEN is not set
    #[arg(long, global = true, value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct InvokeArgs {
    /// What to say; piped input is added to it. Leave it out to --wait for an earlier --id
    #[arg(required_unless_present_all = ["id", "wait"])]
    pub(crate) prompt: Option<String>,
    /// Continue this session, or start one with this id
    #[arg(long, value_name = "ID", value_parser = id)]
    pub(crate) session: Option<String>,
    /// Send this image or PDF with the message; it can be repeated
    #[arg(long, value_name = "FILE", requires = "prompt")]
    pub(crate) attach: Vec<PathBuf>,
    /// The invocation's id; repeating the command with it never runs the turn twice
    #[arg(long, value_parser = id)]
    pub(crate) id: Option<String>,
    /// Wait through approvals and questions, for the job's last answer
    #[arg(long)]
    pub(crate) wait: bool,
    /// Join the session's running turn before its next step
    #[arg(long, requires_all = ["session", "prompt"])]
    pub(crate) steer: bool,
    /// Offer the model only these tools, or with '' none
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', requires = "prompt")]
    pub(crate) tools: Option<Vec<String>>,
    #[command(flatten)]
    pub(crate) client: ClientArgs,
}

#[derive(Args)]
pub(crate) struct CancelArgs {
    /// The invocation's id
    #[arg(value_parser = id)]
    pub(crate) id: String,
    #[command(flatten)]
    pub(crate) client: ClientArgs,
}

#[derive(Args)]
pub(crate) struct SessionsArgs {
    #[command(subcommand)]
    pub(crate) action: SessionsAction,
    /// Act on the sessions of this actor of your tenant; needs the role admin
    #[arg(long, global = true, value_name = "ID")]
    pub(crate) actor: Option<String>,
    #[command(flatten)]
    pub(crate) client: ClientArgs,
}

#[derive(Subcommand)]
pub(crate) enum SessionsAction {
    /// List sessions, newest first
    List,
    /// Print a session's transcript
    Show {
        #[arg(value_parser = id)]
        id: String,
        /// Print only this many turns, from the end
        #[arg(long, value_name = "TURNS", value_parser = clap::value_parser!(u16).range(1..=1000))]
        last: Option<u16>,
    },
    /// Copy a session of your own, and print the copy's id
    Fork {
        #[arg(value_parser = id)]
        id: String,
        /// Copy up to the end of this turn [default: the last that has ended]
        #[arg(long, value_name = "TURN_ID")]
        turn: Option<String>,
    },
    /// Print a session's raw log as JSON Lines; needs the role admin
    Export {
        #[arg(value_parser = id)]
        id: String,
    },
    /// Delete a session and all that it holds
    Delete {
        #[arg(value_parser = id)]
        id: String,
    },
}

#[derive(Args)]
pub(crate) struct ApprovalsArgs {
    #[command(subcommand)]
    pub(crate) action: ApprovalsAction,
    #[command(flatten)]
    pub(crate) client: ClientArgs,
}

#[derive(Subcommand)]
pub(crate) enum ApprovalsAction {
    /// List those that you asked for or may decide, newest first
    List {
        /// Only those in this state
        #[arg(long, default_value = "pending", value_parser = STATUSES)]
        status: String,
    },
    /// Print one, with its whole input
    Show {
        #[arg(value_parser = id)]
        id: String,
    },
    /// Let the call run, and print its outcome
    Approve {
        #[command(flatten)]
        which: DecisionArgs,
        /// Run it with this input instead, if its type allows edits
        #[arg(long, value_name = "JSON", value_parser = json)]
        input: Option<Value>,
    },
    /// Refuse the call
    Reject(DecisionArgs),
}

#[derive(Args)]
pub(crate) struct PluginArgs {
    #[command(subcommand)]
    pub(crate) action: PluginAction,
    #[command(flatten)]
    pub(crate) client: ClientArgs,
}

#[derive(Subcommand)]
pub(crate) enum PluginAction {
    /// List the installed plugins
    List,
    /// Print one, with its permissions and its diagnostic
    Show(PluginId),
    /// Install or update from a package; or install a folder in a catalog of the host's, disabled
    Install(InstallArgs),
    /// Run it, or try again if it has failed
    Enable(PluginId),
    /// Stop it
    Disable(PluginId),
    /// Read its folder again, and replace what runs with no gap
    Update(PluginId),
    /// Return to its previous revision
    Rollback(PluginId),
    /// Stop and forget it; its folder and its storage stay
    Uninstall(PluginId),
    /// Write a working plugin with a test; needs no host
    New(NewArgs),
    /// Load a plugin, and list its tools and permissions; needs no host
    Check {
        #[command(flatten)]
        trial: TrialArgs,
        /// The folder in which it may be granted files
        #[arg(long, value_name = "DIR")]
        workspace: Option<PathBuf>,
    },
    /// Run a plugin's *.test.mjs files, and report what it leaks; needs no host
    Test(TrialArgs),
    /// Write a private key to sign packages with, and print its public key; needs no host
    Keygen {
        /// A file that does not exist
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Write a plugin as one signed file; needs no host
    Pack(PackArgs),
}

#[derive(Args)]
pub(crate) struct InstallArgs {
    /// A package's file or URL, or a folder
    pub(crate) source: PathBuf,
    /// Give the package all that it asks for; without this, you are shown what that is
    #[arg(long)]
    pub(crate) accept_permissions: bool,
}

#[derive(Args)]
pub(crate) struct PackArgs {
    /// The plugin's folder
    pub(crate) folder: PathBuf,
    /// The private key
    #[arg(long, value_name = "FILE")]
    pub(crate) key: PathBuf,
    /// The package; an earlier one there is replaced
    #[arg(long, value_name = "FILE")]
    pub(crate) out: PathBuf,
}

#[derive(Args)]
pub(crate) struct NewArgs {
    /// Such as com.example.notes
    pub(crate) id: String,
    /// Which halves it has
    #[arg(long, default_value = "backend")]
    pub(crate) form: Form,
    /// A folder that is empty or does not exist
    #[arg(long, value_name = "DIR")]
    pub(crate) out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Form {
    /// A script with tools
    Backend,
    /// A browser half alone
    Client,
    /// A script and a browser half that talk to each other
    FullStack,
}

#[derive(Args)]
pub(crate) struct TrialArgs {
    /// The plugin's folder; its code will be run
    pub(crate) folder: PathBuf,
    /// Another plugin to load first, for its services; may be repeated
    #[arg(long, value_name = "DIR")]
    pub(crate) with: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct PluginId {
    #[arg(value_parser = id)]
    pub(crate) id: String,
}

const STATUSES: [&str; 6] = ["pending", "approved", "rejected", "expired", "consumed", "all"];

#[derive(Args)]
pub(crate) struct DecisionArgs {
    #[arg(value_parser = id)]
    pub(crate) id: String,
    /// Words for the requester and its model
    #[arg(long, value_name = "TEXT")]
    pub(crate) comment: Option<String>,
}

fn json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

/// A URL drops dot segments, tabs and line ends, so such an id would name something else.
fn id(text: &str) -> Result<String, &'static str> {
    if matches!(text, "" | "." | "..") || text.contains(char::is_control) {
        return Err("an id cannot be empty, `.` or `..`, or hold a control character");
    }
    Ok(text.to_owned())
}
