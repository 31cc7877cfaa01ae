//! The seccomp layer: compiles an allowlist and loads it.
//!
//! A call that is not listed fails with ENOSYS, the one error after which C libraries fall back
//! from a newer call (`clone3`, `io_uring_setup`) to an older one. x32 calls have numbers of their
//! own and so are never listed. An i386 call kills the process.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use crate::error::{Result, Step};

/// A condition on one argument of a system call. It sees the low 32 bits, as the kernel does for
/// every argument that is tested here but a pointer.
#[derive(Clone)]
pub(crate) struct Condition {
    argument: u8,
    comparison: SeccompCmpOp,
    value: u32,
    width: SeccompCmpArgLen,
}

pub(crate) fn is(argument: u8, value: i32) -> Condition {
    let value = value.cast_unsigned();
    let width = SeccompCmpArgLen::Dword;
    Condition { argument, comparison: SeccompCmpOp::Eq, value, width }
}

pub(crate) fn is_not(argument: u8, value: i32) -> Condition {
    Condition { comparison: SeccompCmpOp::Ne, ..is(argument, value) }
}

pub(crate) fn is_null(argument: u8) -> Condition {
    Condition { width: SeccompCmpArgLen::Qword, ..is(argument, 0) }
}

pub(crate) fn is_not_null(argument: u8) -> Condition {
    Condition { comparison: SeccompCmpOp::Ne, ..is_null(argument) }
}

/// Returns the condition that the argument's bits under `mask` are exactly `value`.
pub(crate) fn masked(argument: u8, mask: i32, value: i32) -> Condition {
    let comparison = SeccompCmpOp::MaskedEq(mask.cast_unsigned().into());
    Condition { comparison, ..is(argument, value) }
}

/// The system calls that a process may make.
#[derive(Default)]
pub(crate) struct Allowlist {
    always: BTreeSet<i64>,
    conditional: Vec<(i64, Vec<Condition>)>,
    faked: Vec<(i64, Vec<Condition>)>,
}

impl Allowlist {
    /// Allows `calls` whatever their arguments.
    pub fn allow(&mut self, calls: &[i64]) {
        self.always.extend(calls);
    }

    /// Allows `call` where all of `conditions` hold. Several such rules for one call are
    /// alternatives.
    pub fn allow_if(&mut self, call: i64, conditions: impl Into<Vec<Condition>>) {
        self.conditional.push((call, conditions.into()));
    }

    /// Makes `call` return 0 without running it, where all of `conditions` hold.
    pub fn fake_success(&mut self, call: i64, conditions: impl Into<Vec<Condition>>) {
        self.faked.push((call, conditions.into()));
    }

    fn compile(self) -> Result<BpfProgram, BackendError> {
        let mut allowed = rules(self.conditional)?;
        allowed.extend(self.always.into_iter().map(|call| (call, Vec::new())));
        let refuse = SeccompAction::Errno(libc::ENOSYS.cast_unsigned());
        let allowlist = program(allowed, SeccompAction::Allow, refuse)?;
        if self.faked.is_empty() {
            return Ok(allowlist);
        }
        let faked = program(rules(self.faked)?, SeccompAction::Errno(0), SeccompAction::Allow)?;
        Ok(chain(faked, allowlist))
    }
}

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

fn rules(calls: Vec<(i64, Vec<Condition>)>) -> Result<Rules, BackendError> {
    let mut rules = Rules::new();
    for (call, conditions) in calls {
        let conditions =
            conditions.into_iter().map(|Condition { argument, comparison, value, width }| {
                SeccompCondition::new(argument, width, comparison, value.into())
            });
        let rule = SeccompRule::new(conditions.collect::<Result<_, _>>()?)?;
        rules.entry(call).or_default().push(rule);
    }
    Ok(rules)
}

fn program(
    rules: Rules,
    on_match: SeccompAction,
    otherwise: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    SeccompFilter::new(rules, otherwise, on_match, TargetArch::x86_64)?.try_into()
}

/// Joins two programs into one, in which `second` decides whatever `first` would allow.
///
/// Of two stacked filters that both return an error number, the later one wins. So a stacked
/// allowlist would have to let a faked call pass, and would be safe only on top of the other
/// filter.
fn chain(mut first: BpfProgram, second: BpfProgram) -> BpfProgram {
    const RETURN: u16 = 0x06;
    const JUMP: u16 = 0x05;
    for (instruction, to_the_end) in first.iter_mut().rev().zip(0..) {
        if (instruction.code, instruction.k) == (RETURN, libc::SECCOMP_RET_ALLOW) {
            instruction.code = JUMP;
            instruction.k = to_the_end;
        }
    }
    first.extend(second);
    first
}

pub(crate) fn apply(allowed: Allowlist) -> Result<()> {
    let program = allowed.compile().map_err(io::Error::other).step("compile the seccomp filter")?;
    seccompiler::apply_filter(&program)
        .map_err(|error| match error {
            seccompiler::Error::Seccomp(cause) => cause,
            other => io::Error::other(other),
        })
        .step("load the seccomp filter")
}
