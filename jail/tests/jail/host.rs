//! Imitates hosts that lack a layer, with a seccomp filter under the jail's own.

use std::process::{Command, Stdio};

use rung_jail::LayerKind::{self, Landlock, Namespaces, Seccomp};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Host {
    Real,
    /// No namespaces can be created, as in a container, which may refuse `close_range` too.
    NoNamespaces,
    /// A user namespace can be created, but gives no capabilities.
    PowerlessUserNamespace,
    /// Namespaces fail at the very last step, with the new root already mounted.
    NoChroot,
    NoLandlock,
    NoSeccomp,
    OnlyNamespaces,
    OnlyLandlock,
    OnlySeccomp,
}

impl Host {
    pub const ALL: [Self; 9] = [
        Self::Real,
        Self::NoNamespaces,
        Self::PowerlessUserNamespace,
        Self::NoChroot,
        Self::NoLandlock,
        Self::NoSeccomp,
        Self::OnlyNamespaces,
        Self::OnlyLandlock,
        Self::OnlySeccomp,
    ];

    fn removed(self) -> &'static [LayerKind] {
        match self {
            Self::Real => &[],
            Self::NoNamespaces | Self::PowerlessUserNamespace | Self::NoChroot => &[Namespaces],
            Self::NoLandlock => &[Landlock],
            Self::NoSeccomp => &[Seccomp],
            Self::OnlyNamespaces => &[Landlock, Seccomp],
            Self::OnlyLandlock => &[Namespaces, Seccomp],
            Self::OnlySeccomp => &[Namespaces, Landlock],
        }
    }

    /// Returns what the jail should report, given what the real host lacks as well.
    pub fn missing(self) -> Vec<LayerKind> {
        let lacks = |kind: &LayerKind| self.removed().contains(kind) || !real_host_has(*kind);
        LayerKind::ALL.into_iter().filter(lacks).collect()
    }

    pub fn can_confine_qemu(self) -> bool {
        matches!(self.missing()[..], [] | [Namespaces] | [Landlock])
    }

    pub fn imitate(self) {
        for kind in self.removed() {
            match (kind, self) {
                (Namespaces, Self::PowerlessUserNamespace) => {
                    let length = SeccompCmpArgLen::Dword;
                    let other = SeccompCmpOp::Ne;
                    let user = libc::CLONE_NEWUSER.cast_unsigned().into();
                    let condition = SeccompCondition::new(0, length, other, user).unwrap();
                    let rule = SeccompRule::new(vec![condition]).unwrap();
                    refuse(libc::SYS_unshare, vec![rule], libc::EPERM);
                }
                (Namespaces, Self::NoChroot) => refuse(libc::SYS_chroot, vec![], libc::EPERM),
                (Namespaces, _) => {
                    refuse(libc::SYS_unshare, vec![], libc::EPERM);
                    refuse(libc::SYS_close_range, vec![], libc::EPERM);
                }
                (Landlock, _) => refuse(libc::SYS_landlock_create_ruleset, vec![], libc::ENOSYS),
                (Seccomp, _) => refuse(libc::SYS_seccomp, vec![], libc::EINVAL),
                (LayerKind::Cgroups, _) => panic!("no imitated host lacks {kind:?}"),
            }
        }
    }
}

/// Whether the real host has a layer. The jail's code is not asked, so that a layer which it
/// wrongly skips fails the tests.
fn real_host_has(kind: LayerKind) -> bool {
    match kind {
        Namespaces => {
            let mut unshare = Command::new("unshare");
            unshare.args(["-Urmniu", "true"]).stderr(Stdio::null()).status().unwrap().success()
        }
        // SAFETY: with these arguments the call only returns Landlock's version.
        Landlock => unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) > 0 },
        Seccomp => true,
        LayerKind::Cgroups => rung_jail::Cgroup::check(&rung_jail::CgroupRoot::from_env()).is_ok(),
    }
}

fn refuse(call: i64, rules: Vec<SeccompRule>, errno: i32) {
    let refusal = SeccompAction::Errno(errno.cast_unsigned());
    let filter = SeccompFilter::new(
        [(call, rules)].into(),
        SeccompAction::Allow,
        refusal,
        TargetArch::x86_64,
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}
