//! The guest's two clocks, the time-stamp counter and kvmclock, which go on from where they were
//! saved.
//!
//! Linux checks one against the other, so they are read back to back, and set back to back.

use std::time::{Duration, Instant};

use kvm_bindings::kvm_clock_data;
use kvm_ioctls::VmFd;

use super::msrs::{self, Msr};
use super::record;
use crate::Result;
use crate::error::Call;
use crate::vcpu::Vcpu;

const TSC: u32 = 0x10;
/// How far two calibrations of one CPU may differ. Within it, the counter needs no scaling.
const TOLERANCE_PPM: u64 = 250;
/// The largest gap between the two clocks that is accepted. At a few times this, Linux stops using
/// the counter.
const MAX_SKEW: Duration = Duration::from_micros(100);
const MAX_TRIES: usize = 16;

record! {
    pub struct Clock {
        pub tsc_khz: u32,
        /// The counter's value. All vCPUs share it, which keeps them in step.
        pub tsc: u64,
        pub nanoseconds: u64,
    }
}

impl Clock {
    pub fn save(vm: &VmFd, vcpus: &[Vcpu]) -> Result<Self> {
        retry_if_preempted(|| {
            let mut tsc_khz = 0;
            let mut tsc = 0;
            for vcpu in vcpus {
                tsc_khz = vcpu.fd().get_tsc_khz().call("KVM_GET_TSC_KHZ")?;
                tsc = msrs::read(vcpu.fd(), [TSC])?.iter().fold(tsc, |tsc, msr| tsc.max(msr.value));
            }
            Ok(Self { tsc_khz, tsc, nanoseconds: vm.get_clock().call("KVM_GET_CLOCK")?.clock })
        })
    }

    /// Restores both clocks. This comes before the vCPUs' own state, in which a timer's deadline is
    /// a value of the counter.
    pub fn restore(&self, vm: &VmFd, vcpus: &[Vcpu]) -> Result<()> {
        for vcpu in vcpus {
            if !same_rate(self.tsc_khz, vcpu.fd().get_tsc_khz().call("KVM_GET_TSC_KHZ")?) {
                vcpu.fd().set_tsc_khz(self.tsc_khz).call("KVM_SET_TSC_KHZ")?;
            }
        }
        let Some((first, others)) = vcpus.split_first() else { return Ok(()) };
        let tsc = |value| Msr { index: TSC, value };
        // With no flags, KVM does not add the real time that has passed.
        let clock = kvm_clock_data { clock: self.nanoseconds, ..Default::default() };
        retry_if_preempted(|| {
            // KVM takes a value within a second of the last as a wish to be in step, and keeps the
            // last. That suits the other vCPUs. Before Linux 6.7 it would also turn a young guest's
            // counter back to zero, so a distant value goes first.
            msrs::write(first.fd(), &[tsc(self.tsc ^ 1 << 40), tsc(self.tsc)])?;
            vm.set_clock(&clock).call("KVM_SET_CLOCK")
        })?;
        others.iter().try_for_each(|vcpu| msrs::write(vcpu.fd(), &[tsc(self.tsc)]))
    }
}

/// Runs `calls`, and again if the host may have run something else between them.
fn retry_if_preempted<T>(mut calls: impl FnMut() -> Result<T>) -> Result<T> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        let result = calls()?;
        times.push(start.elapsed());
        if is_settled(&times) {
            return Ok(result);
        }
    }
}

/// Whether the last try was quick, or else took as long as these calls take on a slow host.
fn is_settled(times: &[Duration]) -> bool {
    let Some((&last, earlier)) = times.split_last() else { return false };
    let is_usual = earlier.iter().min().is_some_and(|best| best.abs_diff(last) <= MAX_SKEW);
    last <= MAX_SKEW || is_usual || times.len() >= MAX_TRIES
}

fn same_rate(saved_khz: u32, host_khz: u32) -> bool {
    u64::from(saved_khz.abs_diff(host_khz)) * 1_000_000 <= u64::from(saved_khz) * TOLERANCE_PPM
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_are_taken_again_after_a_gap() {
        let cases: [(&[u64], bool); 6] = [
            (&[40], true),
            (&[6500], false),
            (&[6500, 40], true),
            (&[400, 6500], false),
            (&[6500, 400], false),
            (&[400, 6500, 450], true),
        ];
        for (micros, settled) in cases {
            let times: Vec<_> = micros.iter().copied().map(Duration::from_micros).collect();
            assert_eq!(is_settled(&times), settled, "{micros:?}");
        }
    }

    #[test]
    fn only_a_rate_beyond_calibration_error_is_scaled() {
        for (saved, host, same) in [
            (2_000_000, 2_000_500, true),
            (2_000_000, 1_999_500, true),
            (2_000_000, 2_000_501, false),
            (u32::MAX, 0, false),
        ] {
            assert_eq!(same_rate(saved, host), same, "{saved} {host}");
        }
    }
}
