//! The options of every command that runs a job, and how they add to a policy file.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rung_scheduler::{
    Audit, ByteSize, Mode, PackageAccess, Policy, PolicyFile, Result, Rule, SecretGrant, TierName,
    parse_duration,
};
use serde::de::DeserializeOwned;

use crate::args::Installs;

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
    pub json: bool,
    /// Say on stderr where the job ran, why, and for how long
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    pub installs: Installs,
    #[command(flatten)]
    pub packages: Packages,
    #[command(flatten)]
    pub review: Review,
    /// What the file and the options come to, once they are [settled](Self::settle).
    #[arg(skip)]
    pub settled: Settled,
}

#[derive(Default)]
pub struct Settled {
    pub policy: Policy,
    pub tier: Option<TierName>,
    pub native: Option<TierName>,
    pub audit: Option<Audit>,
    /// The policy file and the audit log, which the job must not replace.
    pub spared: Vec<PathBuf>,
    /// Whether a limit on output was asked for. The default one is only for results.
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
    pub out: Option<PathBuf>,
    /// Set a variable
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
struct Network {
    /// Let the job reach a host: example.com, '*.example.com:8443' or 'GET example.com/docs/*'
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<Rule>,
    /// Send one of your variables to HOST, in place of the placeholder that the job sees
    #[arg(long, value_name = "NAME@HOST")]
    secret: Vec<SecretGrant>,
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
pub struct Packages {
    /// Ask the index again, though the packages are cached
    #[arg(long)]
    pub refresh: bool,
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
    pub template: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Approval and review")]
pub struct Review {
    /// Who grants a new host, an install or a write to a mount: nobody, you, or the ceiling [default: strict]
    #[arg(long, value_name = "MODE", value_parser = word::<Mode>(&["strict", "ask", "auto"]))]
    approve: Option<Mode>,
    /// A host that approval may grant
    #[arg(long, value_name = "HOST[:PORT]")]
    ceiling_net: Vec<Rule>,
    /// Packages that approval may grant
    #[arg(long, value_name = "PATTERN")]
    ceiling_package: Vec<String>,
    /// Show the job's file changes on stderr, or save them as a patch
    #[arg(long, value_name = "FILE", require_equals = true)]
    pub diff: Option<Option<PathBuf>>,
    /// Write nothing to rw mounts
    #[arg(long)]
    pub dry_run: bool,
    /// Let the job's changes to git's hooks and settings reach rw mounts and --out
    #[arg(long)]
    pub allow_git_settings: bool,
    /// Append a line of JSON about what the job did [default: RUNG_AUDIT]
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
}

impl Options {
    /// Reads the policy file, and makes these options the whole of what was asked for.
    pub fn settle(mut self) -> Result<Self> {
        let file = self.policy_file.as_deref().map(PolicyFile::read).transpose()?;
        let PolicyFile {
            mut policy,
            packages,
            files,
            mounts,
            hide,
            show,
            tier,
            native,
            template,
            dir,
            out,
            audit,
            has_max_output,
            ..
        } = file.unwrap_or_default();
        let (own, installs) = (&mut self.files, &mut self.installs);
        own.copies.splice(..0, files);
        own.mounts.splice(..0, mounts.into_iter().map(Into::into));
        own.hide.splice(..0, hide);
        own.show.splice(..0, show);
        installs.pip.splice(..0, packages.pip);
        installs.npm.splice(..0, packages.npm);
        installs.apt.splice(..0, packages.apt);
        (own.dir, own.out) = (own.dir.take().or(dir), own.out.take().or(out));
        self.packages.template = self.packages.template.take().or(template);
        let from_env = std::env::var_os("RUNG_AUDIT").filter(|it| !it.is_empty()).map(Into::into);
        let log = self.review.audit.take().or(audit).or(from_env);
        let audit = log.as_deref().map(Audit::open).transpose()?;
        let spared = log.iter().chain(&self.policy_file).flat_map(std::fs::canonicalize).collect();
        self.change(&mut policy);
        self.settled = Settled {
            policy,
            tier: self.tier.unwrap_or(tier),
            native: self.native.unwrap_or(native),
            audit,
            spared,
            has_max_output: has_max_output || self.limits.max_output.is_some(),
            is_explicit: self.is_explicit(),
        };
        Ok(self)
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

    fn change(&mut self, policy: &mut Policy) {
        fn set<T>(setting: &mut T, option: Option<T>) {
            option.into_iter().for_each(|value| *setting = value);
        }
        let Self { limits, network, packages, review, .. } = self;
        policy.require_kvm |= self.require_kvm;
        policy.env.extend(self.files.env.drain(..));
        set(&mut policy.timeout, limits.timeout.map(Some));
        set(&mut policy.cpu_time, limits.cpu_time.map(Some));
        set(&mut policy.memory, limits.memory);
        set(&mut policy.disk, limits.disk);
        set(&mut policy.inodes, limits.inodes);
        set(&mut policy.max_output, limits.max_output);
        set(&mut policy.pids, limits.pids);
        set(&mut policy.open_files, limits.open_files);
        set(&mut policy.cpus, limits.cpus);
        set(&mut policy.lifetime, limits.lifetime);
        set(&mut policy.idle_timeout, limits.idle_timeout);
        policy.network.allow.append(&mut network.allow_net);
        policy.network.secrets.append(&mut network.secret);
        set(&mut policy.network.max_requests, network.max_requests);
        set(&mut policy.network.max_traffic, network.max_traffic);
        set(&mut policy.packages, packages.packages);
        policy.package_rules.allow.append(&mut packages.allow_package);
        policy.package_rules.deny.append(&mut packages.deny_package);
        set(&mut policy.package_rules.min_age, packages.min_release_age.map(Some));
        set(&mut policy.approval.mode, review.approve);
        policy.approval.ceiling_net.append(&mut review.ceiling_net);
        policy.approval.ceiling_packages.append(&mut review.ceiling_package);
    }
}

/// One of `names`. That which is no tier's, such as `auto`, is `None`.
pub fn tier(names: &'static [&'static str]) -> impl TypedValueParser<Value = Option<TierName>> {
    PossibleValuesParser::new(names).map(|name| serde_json::from_value(name.into()).ok())
}

fn word<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

fn variable(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
