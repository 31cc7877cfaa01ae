//! The command line.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use rung_api::{ByteSize, CommandHint, Error, Language, Result, TierName};
use rung_scheduler::Policy;

use crate::logging::{LogFormat, LogProfile};
use crate::options::{Options, tier};

/// Runs code that nobody has read: in WebAssembly first, and in a microVM when it needs more.
#[derive(Parser)]
#[command(name = "rung", version, max_term_width = 100)]
#[command(after_help = "Examples:
  rung run -c 'print(1 + 1)'
  rung run --file sales.csv --out results report.py
  rung run --pip duckdb --out results analysis.ipynb
  rung exec -- git --version")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a notebook, or a script in Python, JavaScript, TypeScript or bash
    #[command(override_usage = "rung run [OPTIONS] (FILE | -c CODE | -) [-- ARGS...]")]
    Run(Run),
    /// Run a command: in wasm if its programs are there, else in the VM
    Exec(Exec),
    /// Run Python a cell at a time, from a prompt
    Repl(Repl),
    /// Serve the HTTP API, E2B's API and MCP
    Serve(crate::serve::Serve),
    /// Run the jobs of a cluster, whose gateways are `rung serve --cluster`
    #[cfg(feature = "cluster")]
    Worker(crate::cluster::Work),
    /// Serve MCP on stdin and stdout
    Mcp(Box<crate::serve::Mcp>),
    /// Make, rotate, update, list and remove the keys of `rung serve`
    Key(crate::keys::Options),
    /// Show the tier that a script would start in, and why
    #[command(override_usage = "rung explain [OPTIONS] (FILE | -c CODE | -)")]
    Explain(Run),
    /// List, fork and remove paused sessions; `run --session` makes and resumes them
    #[command(subcommand)]
    Session(Session),
    /// Build, list and remove templates: VMs with packages and set-up in place
    #[command(subcommand)]
    Template(Template),
    /// Take back what a job wrote to its rw mounts or to --out
    Undo(Undo),
    /// Show what the cache holds, prune it, or move it to another host
    Cache(Cache),
    /// Build the runtimes now, rather than on first use
    Setup(Setup),
    /// Check what this host can do
    Doctor(Doctor),
    /// Time a small job in each tier, and against python3
    #[cfg(feature = "bench")]
    Bench(crate::bench::Bench),
    /// Print the script that completes rung's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Command {
    /// Returns what the subcommand logs by default, and the format that its options ask for.
    pub fn log_settings(&self) -> (LogProfile, Option<LogFormat>) {
        match self {
            Self::Serve(serve) if serve.private => {
                (LogProfile::EmbeddedServer, serve.log.log_format)
            }
            Self::Serve(serve) => (LogProfile::Server, serve.log.log_format),
            #[cfg(feature = "cluster")]
            Self::Worker(worker) => (LogProfile::Server, worker.log.log_format),
            Self::Mcp(mcp) => (LogProfile::EmbeddedServer, mcp.log.log_format),
            _ => (LogProfile::Command, None),
        }
    }
}

#[derive(Args)]
pub struct Run {
    /// The script, or - to read it from stdin
    #[arg(value_name = "FILE", required_unless_present = "code", conflicts_with = "code")]
    pub script: Option<PathBuf>,
    /// The script itself
    #[arg(short, value_name = "CODE", allow_hyphen_values = true)]
    pub code: Option<OsString>,
    /// The script's language [default: by extension, else python]
    #[arg(long, value_parser = language())]
    pub lang: Option<Language>,
    /// Run the parts between `# %%` or `// %%` lines as the cells of one session
    #[arg(long)]
    pub cells: bool,
    /// The script's arguments
    #[arg(last = true)]
    pub args: Vec<OsString>,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Exec {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Run it on a terminal
    #[arg(short, long)]
    pub tty: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct Repl {
    /// The language
    #[arg(long, default_value = "python", value_parser = language())]
    pub lang: Language,
    #[command(flatten)]
    pub session: SessionOptions,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
pub struct SessionOptions {
    /// Resume the paused session of this name, or start it, and pause it afterwards
    #[arg(id = "session", long = "session", value_name = "NAME")]
    pub name: Option<String>,
    /// Resume it with its files alone, and a new interpreter
    #[arg(long, requires = "session")]
    pub restart: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Packages")]
pub struct Installs {
    /// Install a Python package first
    #[arg(long, value_name = "SPEC")]
    pub pip: Vec<String>,
    /// Install the Python packages that a requirements file lists
    #[arg(short, long = "requirement", value_name = "FILE")]
    pub requirements: Vec<PathBuf>,
    /// Install an npm package first
    #[arg(long, value_name = "SPEC")]
    pub npm: Vec<String>,
    /// Install a Debian package first
    #[arg(long, value_name = "NAME")]
    pub apt: Vec<String>,
}

#[derive(Subcommand)]
pub enum Session {
    /// Show the paused sessions
    List(List),
    /// Make independent copies of one
    Fork {
        name: String,
        #[arg(value_name = "COPY", required = true)]
        copies: Vec<String>,
    },
    /// Delete sessions
    #[command(alias = "rm")]
    Remove(Names),
}

#[derive(Subcommand)]
pub enum Template {
    /// Build a template, in place of any of that name
    Build(Box<Build>),
    /// Show the templates
    List(List),
    /// Delete templates
    #[command(alias = "rm")]
    Remove(Names),
}

#[derive(Args)]
pub struct Build {
    pub name: String,
    /// Start from an OCI image layout or a `docker save` archive
    #[arg(long, value_name = "PATH")]
    pub base: Option<PathBuf>,
    /// Run a shell command, as root, after the installs
    #[arg(long = "run", value_name = "COMMAND")]
    pub setup: Vec<String>,
    /// Have a Python module imported before each job arrives
    #[arg(long, value_name = "MODULE")]
    pub preload: Vec<String>,
    /// The memory that it is tried out with
    #[arg(long, value_name = "SIZE", default_value_t = Policy::default().memory)]
    pub memory: ByteSize,
    #[command(flatten)]
    pub installs: Installs,
}

#[derive(Args)]
pub struct List {
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Names {
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<String>,
}

#[derive(Args)]
pub struct Undo {
    /// Which changes, as --list names them [default: the latest]
    pub id: Option<String>,
    /// Go ahead though the files have been edited since; those edits are kept aside
    #[arg(long)]
    pub force: bool,
    /// Show what can be undone
    #[arg(long, conflicts_with_all = ["id", "force"])]
    pub list: bool,
    /// Print one line of JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Cache {
    #[command(subcommand)]
    pub command: Option<CacheCommand>,
    /// Print one line of JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum CacheCommand {
    /// Show each entry, the longest unused first
    List,
    /// Remove what this rung does not use, then layers and snapshots down to the cap
    Prune {
        /// The size to get under [default: RUNG_CACHE_MAX, else 16G]
        #[arg(long, value_name = "SIZE")]
        max: Option<ByteSize>,
        /// Remove every layer and snapshot
        #[arg(long, conflicts_with = "max")]
        all: bool,
    },
    /// Write the tiers and the installed packages to a file, for a host with no network
    Export {
        /// A new file, or - for stdout
        file: PathBuf,
        /// Just these entries
        #[arg(value_name = "ENTRY")]
        entries: Vec<String>,
    },
    /// Add what `export` wrote. It holds native code, so take only a file that you trust
    Import {
        /// The file, or - for stdin
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct Setup {
    /// The tier to build; all is wasm and vm
    #[arg(long, default_value = "all", value_parser = tier(&["all", "wasm", "vm", "gvisor", "process"]))]
    pub tier: std::option::Option<TierName>,
    /// Leave out the data pack, with which numpy, pandas and matplotlib run in wasm; this is remembered
    #[arg(long, alias = "no-numpy")]
    pub no_data_pack: bool,
    /// Build the data pack, though it was left out or --tier names another tier
    #[arg(long, alias = "numpy", conflicts_with = "no_data_pack")]
    pub data_pack: bool,
}

#[derive(Args)]
pub struct Doctor {
    /// Print the findings as one line of JSON
    #[arg(long)]
    pub json: bool,
}

fn language() -> impl TypedValueParser<Value = Language> {
    let names = [
        PossibleValue::new("python").alias("py"),
        PossibleValue::new("bash").alias("sh"),
        PossibleValue::new("js").alias("javascript"),
        PossibleValue::new("ts").alias("typescript"),
        PossibleValue::new("wasi").alias("wasm"),
    ];
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Language>())
}

/// Returns whether a job's result is wanted as JSON, for when the command line is refused.
pub fn asks_for_json() -> bool {
    let mut words = env::args_os().skip(1).take_while(|word| word != "--");
    words.next().is_some_and(|command| ["run", "exec", "repl"].iter().any(|name| command == *name))
        && words.any(|word| word == "--json")
}

/// Returns whether a job is likely to start in wasm, by a test that is quicker than parsing.
pub fn suggest_wasm() -> bool {
    let mut words = env::args_os().skip(1).take_while(|word| word != "--");
    words.next().is_some_and(|command| command == "run")
        && !words.any(|word| ["--tier", "--help", "-h"].iter().any(|option| word == *option))
}

/// Returns the subcommand. Help and the version are printed here, and end the process.
pub fn parse() -> Result<Command> {
    match Cli::try_parse() {
        Ok(cli) => Ok(cli.command),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) if asks_for_json() => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Err(Error::denied(cause).hint(CommandHint::ListOptions))
        }
        Err(error) => {
            let _ = error.print();
            // Not clap's 2, which a job could exit with too.
            std::process::exit(125)
        }
    }
}
