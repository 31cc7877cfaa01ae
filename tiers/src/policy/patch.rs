//! Applying a patch from the command's options, a policy file or a request.

use std::fmt::Display;
use std::str::FromStr;

use super::Policy;
use crate::{Error, PolicyPatch, Result};

impl Policy {
    /// Sets the limits that `patch` has, and adds its variables and rules to these. A request's
    /// `secrets` are left to the caller. The result is not [checked](Self::check).
    pub fn apply(&mut self, patch: &PolicyPatch) -> Result<()> {
        self.timeout = patch.timeout.or(self.timeout);
        self.cpu_time = patch.cpu_time.or(self.cpu_time);
        set(&mut self.memory, patch.memory);
        set(&mut self.disk, patch.disk);
        set(&mut self.inodes, patch.inodes);
        set(&mut self.max_output, patch.max_output);
        set(&mut self.pids, patch.pids);
        set(&mut self.open_files, patch.open_files);
        set(&mut self.cpus, patch.cpus);
        set(&mut self.lifetime, patch.lifetime);
        set(&mut self.idle_timeout, patch.idle_timeout);
        set(&mut self.require_kvm, patch.require_kvm);
        self.env.extend(patch.env.clone());

        set(&mut self.packages, patch.packages);
        self.package_rules.allow.extend_from_slice(&patch.allow_package);
        self.package_rules.deny.extend_from_slice(&patch.deny_package);
        self.package_rules.min_age = patch.min_release_age.or(self.package_rules.min_age);

        add_parsed(&mut self.network.allow, patch.allow_net.as_deref().unwrap_or_default())?;
        add_parsed(&mut self.network.secrets, &patch.secret_grants)?;
        set(&mut self.network.max_requests, patch.max_requests);
        set(&mut self.network.max_traffic, patch.max_traffic);

        set(&mut self.approval.mode, patch.approve);
        add_parsed(&mut self.approval.ceiling_net, &patch.ceiling_net)?;
        self.approval.ceiling_packages.extend_from_slice(&patch.ceiling_package);
        Ok(())
    }
}

fn set<T>(setting: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *setting = value;
    }
}

fn add_parsed<T: FromStr<Err: Display>>(list: &mut Vec<T>, texts: &[String]) -> Result<()> {
    for text in texts {
        list.push(
            text.parse().map_err(|why| Error::denied(format!("{text:?} will not do: {why}")))?,
        );
    }
    Ok(())
}
