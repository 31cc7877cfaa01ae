//! What one key's jobs get, and the most that they may ask for.

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use rung_scheduler::{
    Audit, ByteSize, Data, Error, Job, Mode, PackageAccess, Policy, PolicyFile, Question, Rule,
    Script, SecretGrant, Template, Work,
};
use serde::{Deserialize, Serialize};

use crate::buffers::Buffers;
use crate::{Access, Approve, Fault, Secret, Settings, TierChoice};

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Who is calling, and what they may have.
pub struct Key {
    /// What its sessions are kept under. It outlasts a rotation, and no later key has it.
    pub id: String,
    /// How much it may have at once.
    pub quotas: Quotas,
    base: Job,
    template: Option<String>,
    ceiling: Policy,
    /// Whether it may ask for any host, as the operator can.
    is_trusted: bool,
    pub(crate) buffers: Buffers,
}

/// How much one key may have at once. Keys store it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quotas {
    /// Jobs, and sessions that are at work. More wait in the queue.
    pub running: usize,
    /// Live sessions.
    pub sessions: usize,
    /// Paused sessions.
    pub paused: usize,
    /// What its jobs and sessions may take of the server's memory.
    pub memory: Option<ByteSize>,
}

impl Default for Quotas {
    fn default() -> Self {
        Self { running: 256, sessions: 4096, paused: 1024, memory: None }
    }
}

/// The ceiling on each limit that a key's policy does not name.
fn usual_ceiling() -> Policy {
    let mut policy = Policy::default();
    (policy.timeout, policy.lifetime, policy.idle_timeout) = (Some(HOUR), 7 * 24 * HOUR, 24 * HOUR);
    (policy.memory, policy.disk) = (ByteSize::mib(4 << 10), ByteSize::mib(8 << 10));
    (policy.max_output, policy.pids, policy.cpus) = (ByteSize::mib(64), 1024, 4);
    policy
}

impl Key {
    /// One whose jobs start as `base`, and may ask for no other hosts and no longer a timeout.
    pub fn new(id: &str, mut base: Job) -> Self {
        let mut ceiling = usual_ceiling();
        let own = &base.policy;
        ceiling.timeout = own.timeout.or(ceiling.timeout);
        (ceiling.memory, ceiling.disk) =
            (own.memory.max(ceiling.memory), own.disk.max(ceiling.disk));
        (ceiling.pids, ceiling.cpus) = (own.pids.max(ceiling.pids), own.cpus.max(ceiling.cpus));
        ceiling.max_output = own.max_output.max(ceiling.max_output);
        ceiling.lifetime = own.lifetime.max(ceiling.lifetime);
        ceiling.idle_timeout = own.idle_timeout.max(ceiling.idle_timeout);
        (base.tenant, base.wants_value, base.wants_outputs) = (id.into(), true, true);
        let (quotas, buffers) = Default::default();
        Self { id: id.into(), quotas, base, template: None, ceiling, is_trusted: false, buffers }
    }

    /// The same, with no ceiling but rung's own.
    #[must_use]
    pub fn trusted(mut self) -> Self {
        let (most, month) = (&mut self.ceiling, Policy::MAX_TIME);
        (most.timeout, most.lifetime, most.idle_timeout) = (Some(month), month, month);
        (most.memory, most.disk, most.max_output) = [ByteSize(u64::MAX); 3].into();
        (most.pids, most.cpus, self.is_trusted) = (u32::MAX, u8::MAX, true);
        self
    }

    /// One with the policy file that has this `text`, in `folder`. A limit that it names is both
    /// the default and the ceiling. Its secrets come from this process's variables.
    pub fn from_policy(id: &str, text: &str, folder: &Path) -> Result<Self, Error> {
        let file = PolicyFile::parse(text, folder)?;
        if !file.files.is_empty() || !file.mounts.is_empty() || file.dir.or(file.out).is_some() {
            return Err(Error::denied("a key's policy cannot have file, dir, mount or out")
                .hint("a caller uploads its own files"));
        }
        let mut job = Job::new(Work::Python(Script::inline("")));
        for grant in &file.policy.network.secrets {
            if let Some(value) = std::env::var_os(grant.name()) {
                job.secrets.insert(grant.name(), value.into_encoded_bytes());
            }
        }
        let log = std::env::var_os("RUNG_AUDIT").filter(|it| !it.is_empty()).map(Into::into);
        job.audit = file.audit.or(log).as_deref().map(Audit::open).transpose()?;
        (job.policy, job.packages, job.tier) = (file.policy, file.packages, file.tier);
        job.native = file.native.unwrap_or(job.native);
        let ceiling = PolicyFile::parse_over(usual_ceiling(), text, folder)?.policy;
        Ok(Self { ceiling, template: file.template, ..Self::new(id, job) })
    }

    /// The most that it may ask for each limit.
    pub fn ceiling(&self) -> &Policy {
        &self.ceiling
    }

    /// A Python job with no source, as `settings` ask.
    pub(crate) fn job(&self, data: &Data, settings: Settings) -> Result<Job, Fault> {
        settings.check_size()?;
        let (mut job, template) = (self.base.clone(), self.template(&settings).cloned());
        let tier = settings.tier.map_or(job.tier, |choice| match choice {
            TierChoice::Auto => job.tier,
            TierChoice::Wasm => Some(rung_scheduler::TierName::Wasm),
            TierChoice::Vm => job.tier.filter(|it| it.as_str() != "wasm").or(Some(job.native)),
        });
        if let Some(own) = job.tier.filter(|own| Some(*own) != tier) {
            return Err(Fault::forbidden(format!(
                "the key may use only the {} tier",
                own.as_str()
            )));
        }
        job.tier = tier;
        set_limits(&mut job.policy, &settings);
        set_network(&mut job.policy, &settings)?;
        self.add_secrets(&mut job, &settings.secrets)?;
        job.policy.env.extend(settings.env);
        job.packages.pip.extend(settings.pip);
        job.packages.npm.extend(settings.npm);
        job.packages.apt.extend(settings.apt);
        job.check()?;
        self.check(&job.policy)?;
        job.template = template.map(|name| Template::open(data, &name)).transpose()?;
        Ok(job)
    }

    pub(crate) fn template<'a>(&'a self, settings: &'a Settings) -> Option<&'a String> {
        settings.template.as_ref().or(self.template.as_ref())
    }

    /// Whether a job with these settings has any host, or could be granted one.
    pub(crate) fn reaches_out(&self, settings: &Settings) -> bool {
        let mut policy = self.base.policy.clone();
        set_network(&mut policy, settings).is_ok()
            && !(policy.network.allow.is_empty()
                && policy.network.secrets.is_empty()
                && settings.secrets.is_empty()
                && policy.approval.mode == Mode::Strict)
    }

    /// Gives `job` each secret's value, and its grant if it lacks that.
    pub(crate) fn add_secrets(&self, job: &mut Job, secrets: &[Secret]) -> Result<(), Fault> {
        for Secret { name, host, value } in secrets {
            if self.has_secret(name) {
                return Err(taken(name));
            }
            let grant: SecretGrant = parsed("secrets", &format!("{name}@{host}"))?;
            if !job.policy.network.secrets.contains(&grant) {
                job.policy.network.secrets.push(grant);
            }
            job.secrets.insert(name, value.as_str());
        }
        Ok(())
    }

    pub(crate) fn has_secret(&self, name: &str) -> bool {
        self.base.policy.network.secrets.iter().any(|grant| grant.name() == name)
    }

    /// Refuses a policy that is above the ceiling.
    pub(crate) fn check(&self, policy: &Policy) -> Result<(), Fault> {
        let (most, base) = (&self.ceiling, &self.base.policy);
        self.check_timeout(policy.timeout)?;
        at_most(
            "cpu_time",
            policy.cpu_time.unwrap_or(Duration::MAX),
            base.cpu_time.unwrap_or(Duration::MAX),
        )?;
        at_most("lifetime", policy.lifetime, most.lifetime)?;
        at_most("idle_timeout", policy.idle_timeout, most.idle_timeout)?;
        at_most("memory", Shown(policy.memory), Shown(most.memory))?;
        at_most("disk", Shown(policy.disk), Shown(most.disk))?;
        at_most("max_output", Shown(policy.max_output), Shown(most.max_output))?;
        at_most("pids", policy.pids, most.pids)?;
        at_most("cpus", policy.cpus, most.cpus)?;
        let rank = |access: PackageAccess| match access.resolve(self.base.grants.has_host_files()) {
            PackageAccess::Deny => 0,
            PackageAccess::Declared => 1,
            PackageAccess::Known => 2,
            PackageAccess::Allow | PackageAccess::Auto => 3,
        };
        if rank(policy.packages) > rank(base.packages) {
            return Err(Fault::forbidden("the key may not install so freely"));
        }
        let new_secrets =
            policy.network.secrets.iter().filter(|it| !base.network.secrets.contains(it));
        // The operator's value would go to the caller's host.
        if let Some(grant) = new_secrets.clone().find(|it| self.has_secret(it.name())) {
            return Err(taken(grant.name()));
        }
        let mut rules =
            policy.network.allow.iter().cloned().chain(new_secrets.map(SecretGrant::rule));
        match rules.find(|rule| !self.may_reach(rule)) {
            Some(rule) => Err(Fault::forbidden(format!("the key may not reach {rule}"))
                .hint("the operator can add it to allow-net or ceiling-net in the key's policy")),
            None => Ok(()),
        }
    }

    pub(crate) fn check_timeout(&self, timeout: Option<Duration>) -> Result<(), Fault> {
        let most = self.ceiling.timeout.unwrap_or(Duration::MAX);
        at_most("timeout", timeout.unwrap_or_default(), most)
    }

    fn may_reach(&self, rule: &Rule) -> bool {
        let Policy { network, approval, .. } = &self.base.policy;
        self.is_trusted
            || network.allow.iter().chain(&approval.ceiling_net).any(|it| it.covers(rule))
    }

    /// Whether a question may be put to its caller, who could otherwise grant itself anything.
    pub(crate) fn may_be_asked(&self, question: &Question) -> bool {
        let policy = &self.base.policy;
        match question {
            _ if policy.approval.mode == Mode::Ask => true,
            Question::Connect(rule) => self.may_reach(rule),
            Question::Install(..) => {
                policy.packages.resolve(self.base.grants.has_host_files()) == PackageAccess::Allow
                    || (policy.approval.mode == Mode::Auto
                        && !policy.approval.ceiling_packages.is_empty())
            }
            _ => false,
        }
    }

    /// What a resumed session starts from.
    pub(crate) fn base(&self) -> Job {
        self.base.clone()
    }
}

fn taken(name: &str) -> Fault {
    Fault::forbidden(format!("the secret {name} is the operator's")).hint("use another name")
}

fn set_limits(policy: &mut Policy, asked: &Settings) {
    policy.timeout = asked.timeout.map(|it| it.0).or(policy.timeout);
    policy.cpu_time = asked.cpu_time.map(|it| it.0).or(policy.cpu_time);
    policy.lifetime = asked.lifetime.map_or(policy.lifetime, |it| it.0);
    policy.idle_timeout = asked.idle_timeout.map_or(policy.idle_timeout, |it| it.0);
    policy.memory = asked.memory.map_or(policy.memory, |it| it.0);
    policy.disk = asked.disk.map_or(policy.disk, |it| it.0);
    policy.max_output = asked.max_output.map_or(policy.max_output, |it| it.0);
    (policy.pids, policy.cpus) =
        (asked.pids.unwrap_or(policy.pids), asked.cpus.unwrap_or(policy.cpus));
    policy.packages = asked.packages.map_or(policy.packages, |access| match access {
        Access::Allow => PackageAccess::Allow,
        Access::Declared => PackageAccess::Declared,
        Access::Deny => PackageAccess::Deny,
    });
}

fn set_network(policy: &mut Policy, asked: &Settings) -> Result<(), Fault> {
    let Policy { network, approval, .. } = policy;
    approval.mode = asked.approve.map_or(approval.mode, |approve| match approve {
        Approve::Strict => Mode::Strict,
        Approve::Ask => Mode::Ask,
    });
    if let Some(rules) = &asked.allow_net {
        network.allow =
            rules.iter().map(|rule| parsed("allow_net", rule)).collect::<Result<_, _>>()?;
        // Neither may open what the caller has closed.
        network.secrets.retain(|grant| network.allow.iter().any(|it| it.covers(&grant.rule())));
        approval.ceiling_net.retain(|_| approval.mode != Mode::Auto);
    }
    Ok(())
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(
    field: &str,
    text: &str,
) -> Result<T, Fault> {
    text.parse().map_err(|why| Fault::invalid(format!("{field}: {why}")))
}

#[derive(PartialEq, PartialOrd)]
struct Shown(ByteSize);

impl Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.0)
    }
}

fn at_most<T: PartialOrd + Debug>(name: &str, value: T, most: T) -> Result<(), Fault> {
    match value > most {
        true => Err(Fault::forbidden(format!(
            "{name} of {value:?} is over the key's ceiling of {most:?}"
        ))),
        false => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: &str = r#"
        memory = "256M"
        packages = "declared"
        tier = "wasm"
        allow-net = "GET a.example/docs/*"
        ceiling-net = "*.b.example"
        secret = "TOKEN@c.example"
    "#;

    fn job(key: &Key, settings: &str) -> Result<Job, Fault> {
        key.job(&Data::at("/nowhere").unwrap(), serde_json::from_str(settings).unwrap())
    }

    #[test]
    fn nothing_above_the_ceiling_is_granted() {
        let key = Key::from_policy("k", POLICY, Path::new("")).unwrap();
        for (settings, status) in [
            (r#"{"memory": "256M", "timeout": 3600, "packages": "deny", "tier": "auto"}"#, 200),
            (r#"{"allow_net": ["GET a.example/docs/x", "x.b.example"]}"#, 200),
            (r#"{"secrets": [{"name": "A", "host": "x.b.example", "value": "v"}]}"#, 200),
            (r#"{"memory": "257M"}"#, 403),
            (r#"{"timeout": "61m"}"#, 403),
            (r#"{"packages": "allow"}"#, 403),
            (r#"{"tier": "vm"}"#, 403),
            (r#"{"allow_net": ["a.example"]}"#, 403),
            (r#"{"allow_net": ["c.example"]}"#, 403),
            (r#"{"secrets": [{"name": "A", "host": "d.example", "value": "v"}]}"#, 403),
            (r#"{"secrets": [{"name": "TOKEN", "host": "x.b.example", "value": "v"}]}"#, 403),
            (r#"{"secrets": [{"name": "TOKEN", "host": "c.example", "value": "v"}]}"#, 403),
            (&serde_json::json!({"pip": vec!["a"; 257]}).to_string(), 413),
            (r#"{"allow_net": ["not a host"]}"#, 400),
            (r#"{"memory": 1}"#, 400),
            (r#"{"template": "absent"}"#, 400),
        ] {
            let seen = job(&key, settings).map_or_else(|fault| fault.status.as_u16(), |_| 200);
            assert_eq!(seen, status, "{settings}");
        }
        let closed = job(&key, r#"{"allow_net": []}"#).unwrap().policy.network;
        assert!(closed.allow.is_empty() && closed.secrets.is_empty());
    }

    #[test]
    fn a_caller_cannot_lift_the_limit_on_packages() {
        for (policy, status) in [("", 200), ("packages = 'known'", 403)] {
            let key = Key::from_policy("k", policy, Path::new("")).unwrap();
            let asked = job(&key, r#"{"packages": "allow"}"#);
            assert_eq!(asked.map_or_else(|fault| fault.status.as_u16(), |_| 200), status);
        }
    }

    #[test]
    fn a_caller_is_asked_only_what_its_key_could_have() {
        let key = Key::from_policy("k", POLICY, Path::new("")).unwrap();
        let connect = |host: &str| key.may_be_asked(&Question::Connect(host.parse().unwrap()));
        assert_eq!(
            ["x.b.example:443", "a.example:443", "localhost:80"].map(connect),
            [true, false, false]
        );
        assert!(
            !key.may_be_asked(&Question::Install(rung_scheduler::Ecosystem::Pip, "six".into()))
        );
    }
}
