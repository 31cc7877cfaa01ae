//! The options of every command that runs a job, and how they add to a policy file.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rung_api::{
    ApprovalMode, ByteSize, PackageAccess, PolicyPatch, Result, TierChoice, TierName,
    parse_duration,
};
use rung_scheduler::{Audit, JobSettings, PolicyFile, Rule, SecretGrant};
use serde::de::DeserializeOwned;

use crate::args::Installs;
use crate::config::CliConfig;
use crate::output::OutputOptions;

#[derive(Args)]
pub struct Options {
    /// Read these same options from a TOML file; those given here add to its lists and replace the rest
    #[arg(long = "policy", value_name = "FILE")]
    policy_file: Option<PathBuf>,
    /// Where to run; a named tier never climbs [default: auto]
    #[arg(long, value_parser = tier(&["auto", "wasm", "vm", "gvisor", "process"]))]
    tier: Option<std::option::Option<TierName>>,
    /// What auto climbs to; the others are fast without KVM, and isolate less [default: vm]
    #[arg(long, value_parser = tier(&["vm", "gvisor", "process"]))]
    native: Option<std::option::Option<TierName>>,
    /// Fail rather than emulate the VM where there is no KVM
    #[arg(long)]
    require_kvm: bool,
    /// Print the result as one line of JSON, or one for each cell
    #[arg(long)]
    json: bool,
    /// Say on stderr where the job ran, why, and for how long
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    installs: Installs,
    #[command(flatten)]
    packages: Packages,
    #[command(flatten)]
    review: Review,
}

/// What the policy file and the options ask for together.
pub struct Resolved {
    /// The job's settings, still without its grants, requirements files and template.
    pub settings: JobSettings,
    pub files: Files,
    pub requirements: Vec<PathBuf>,
    pub template: Option<String>,
    pub output: OutputOptions,
    pub json: bool,
    pub verbose: bool,
    /// Whether a limit on output was asked for. The default limit is only for results.
    pub has_max_output: bool,
    /// Whether anything that a session keeps was set, if only to its default.
    pub is_explicit: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Grants")]
pub struct Files {
    /// Put a copy of a file in the working directory, /workspace
    #[arg(long = "file", value_name = "PATH")]
    pub copies: Vec<PathBuf>,
    /// Show a folder as the working directory; the folder itself never changes
    #[arg(long, value_name = "PATH")]
    pub dir: Option<PathBuf>,
    /// Show a folder at a path of its own; with rw, the job's changes reach it when the job ends
    #[arg(long = "mount", value_name = "HOST:GUEST[:ro|rw]")]
    pub mounts: Vec<OsString>,
    /// Hide more of those folders than their .env files, keys and credentials
    #[arg(long, value_name = "PATTERN")]
    pub hide: Vec<String>,
    /// Show files that would be hidden
    #[arg(long, value_name = "PATTERN")]
    pub show: Vec<String>,
    /// Save what the job created or changed in its working directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Set an environment variable
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
struct Network {
    /// Let the job reach a host: example.com, '*.example.com:8443' or 'GET example.com/docs/*'
    #[arg(long, value_name = "HOST[:PORT]", value_parser = checked::<Rule>)]
    allow_net: Vec<String>,
    /// Send one of your environment variables to HOST, in place of the placeholder that the job sees
    #[arg(long, value_name = "NAME@HOST", value_parser = checked::<SecretGrant>)]
    secret: Vec<String>,
    /// Requests and tunnels, refused ones too [default: 10000]
    #[arg(long, value_name = "N")]
    max_requests: Option<u64>,
    /// Bytes sent and received [default: 1G]
    #[arg(long, value_name = "SIZE")]
    max_traffic: Option<ByteSize>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Wall time for the job's own code [default: 30s; 300s in an emulated VM]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Processor time for all its processes [default: the timeout, for each of --cpus]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    cpu_time: Option<Duration>,
    /// The job's own memory [default: 512M]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// What the job may write to files [default: 1G]
    #[arg(long, value_name = "SIZE")]
    disk: Option<ByteSize>,
    /// The files, folders and links that it may make [default: 100000]
    #[arg(long, value_name = "N")]
    inodes: Option<u64>,
    /// Cut stdout, and stderr, to their head and tail [default: no limit; 16M in a JSON result]
    #[arg(long, value_name = "SIZE")]
    max_output: Option<ByteSize>,
    /// Processes and threads [default: 256]
    #[arg(long, value_name = "N")]
    pids: Option<u32>,
    /// Open files in each process [default: 4096]
    #[arg(long, value_name = "N")]
    open_files: Option<u32>,
    /// The VM's processors [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<u8>,
    /// How long a session lasts [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    lifetime: Option<Duration>,
    /// How long a session waits for its next cell [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Packages")]
struct Packages {
    /// Ask the index again, though the packages are cached
    #[arg(long)]
    refresh: bool,
    /// What the job may install: anything, well-known packages and its project's, only what is declared here, or nothing [default: auto, which is known where host files are granted, else allow]
    #[arg(long, value_parser = word::<PackageAccess>(&["auto", "allow", "known", "declared", "deny"]))]
    packages: Option<PackageAccess>,
    /// Serve only such packages, dependencies included: numpy, 'types-*' or npm:lodash
    #[arg(long, value_name = "PATTERN")]
    allow_package: Vec<String>,
    /// Never serve such packages
    #[arg(long, value_name = "PATTERN")]
    deny_package: Vec<String>,
    /// Leave out releases that are younger than this, or have no date
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_release_age: Option<Duration>,
    /// Start from a template that `rung template build` made
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Approval and review")]
struct Review {
    /// Who grants a new host, an install or a write to a mount: nobody, you, or the ceiling [default: strict]
    #[arg(long, value_name = "MODE", value_parser = word::<ApprovalMode>(&["strict", "ask", "auto"]))]
    approve: Option<ApprovalMode>,
    /// A host that approval may grant
    #[arg(long, value_name = "HOST[:PORT]", value_parser = checked::<Rule>)]
    ceiling_net: Vec<String>,
    /// Packages that approval may grant
    #[arg(long, value_name = "PATTERN")]
    ceiling_package: Vec<String>,
    /// Show the job's file changes on stderr, or save them as a patch
    #[arg(long, value_name = "FILE", require_equals = true)]
    diff: Option<Option<PathBuf>>,
    /// Write nothing to rw mounts
    #[arg(long)]
    dry_run: bool,
    /// Let the job's changes to git's hooks and settings reach rw mounts and --out
    #[arg(long)]
    allow_git_settings: bool,
    /// Append a line of JSON about what the job did [default: RUNG_AUDIT]
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
}

impl Options {
    /// Reads the policy file, and adds these options to it.
    pub fn resolve(mut self, config: &CliConfig) -> Result<Resolved> {
        let file = self.policy_file.as_deref().map(PolicyFile::read).transpose()?;
        let file = file.unwrap_or_default();
        let patch = file.patch.followed_by(self.patch());
        let is_explicit = self.is_explicit();

        let files = &mut self.files;
        files.copies.splice(..0, file.files);
        files.mounts.splice(..0, file.mounts.into_iter().map(Into::into));
        files.hide.splice(..0, file.hide);
        files.show.splice(..0, file.show);
        files.dir = files.dir.take().or(file.dir);

        let audit_log = self.review.audit.or(file.audit).or_else(|| config.audit_log.clone());
        let mut settings = JobSettings::default();
        settings.apply(&patch)?;
        settings.audit = audit_log.as_deref().map(Audit::open).transpose()?;
        settings.secrets = config.secrets.clone();
        settings.packages.refresh = self.packages.refresh;
        settings.wants_value = self.json;
        settings.wants_outputs = self.json;

        let protected = audit_log.iter().chain(&self.policy_file).flat_map(std::fs::canonicalize);
        let output = OutputOptions {
            out: self.files.out.take().or(file.out),
            diff: self.review.diff,
            dry_run: self.review.dry_run,
            allow_git_settings: self.review.allow_git_settings,
            protected: protected.collect(),
        };
        Ok(Resolved {
            settings,
            files: self.files,
            requirements: self.installs.requirements,
            template: patch.template,
            output,
            json: self.json,
            verbose: self.verbose,
            has_max_output: patch.max_output.is_some(),
            is_explicit,
        })
    }

    fn is_explicit(&self) -> bool {
        let Self { limits, network, .. } = self;
        [limits.memory, limits.disk, network.max_traffic].iter().any(Option::is_some)
            || limits.pids.or(limits.open_files).or(limits.cpus.map(Into::into)).is_some()
            || limits.inodes.or(network.max_requests).is_some()
            || self.policy_file.is_some()
            || self.packages.packages.is_some()
            || self.review.approve.is_some()
    }

    /// Returns the changes that these options make to a policy.
    fn patch(&self) -> PolicyPatch {
        let Self { limits, network, installs, packages, review, .. } = self;
        PolicyPatch {
            tier: self.tier.map(|tier| tier.map_or(TierChoice::Auto, TierChoice::Pinned)),
            native: self.native.flatten(),
            require_kvm: self.require_kvm.then_some(true),
            env: self.files.env.iter().cloned().collect(),
            timeout: limits.timeout,
            cpu_time: limits.cpu_time,
            memory: limits.memory,
            disk: limits.disk,
            inodes: limits.inodes,
            max_output: limits.max_output,
            pids: limits.pids,
            open_files: limits.open_files,
            cpus: limits.cpus,
            lifetime: limits.lifetime,
            idle_timeout: limits.idle_timeout,
            allow_net: Some(network.allow_net.clone()),
            secret_grants: network.secret.clone(),
            secrets: Vec::new(),
            max_requests: network.max_requests,
            max_traffic: network.max_traffic,
            pip: installs.pip.clone(),
            npm: installs.npm.clone(),
            apt: installs.apt.clone(),
            template: packages.template.clone(),
            packages: packages.packages,
            allow_package: packages.allow_package.clone(),
            deny_package: packages.deny_package.clone(),
            min_release_age: packages.min_release_age,
            approve: review.approve,
            ceiling_net: review.ceiling_net.clone(),
            ceiling_package: review.ceiling_package.clone(),
        }
    }
}

/// Returns a parser of one of `names`. A name that is no tier's, such as `auto`, is `None`.
pub fn tier(names: &'static [&'static str]) -> impl TypedValueParser<Value = Option<TierName>> {
    PossibleValuesParser::new(names).map(|name| name.parse().ok())
}

/// Keeps `text` if it is a valid `T`, so that a mistake is reported with its option.
fn checked<T: FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.into())
}

fn word<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
