//! The CPU that a guest sees: what KVM supports, less what a sandbox has no use for, as one package
//! of single-threaded cores.

mod features;

use std::arch::x86_64::__cpuid;

use kvm_bindings::{
    KVM_CPUID_FLAG_SIGNIFCANT_INDEX, KVM_MAX_CPUID_ENTRIES, kvm_cpuid_entry2 as Leaf,
};
use kvm_ioctls::Kvm;

use crate::Result;
use crate::error::Call;
pub use features::{Features, host_key};

const VENDOR: u32 = 0;
const FEATURES: u32 = 1;
const INTEL_CACHES: u32 = 4;
const MORE_FEATURES: u32 = 7;
const INTEL_PMU: u32 = 0xa;
const TOPOLOGY: u32 = 0xb;
const XSAVE: u32 = 0xd;
const AMX_TILES: u32 = 0x1d;
const AMX_MULTIPLIER: u32 = 0x1e;
const TOPOLOGY_V2: u32 = 0x1f;
const EXTENDED_FEATURES: u32 = 0x8000_0001;
const L1_SIZES: u32 = 0x8000_0005;
const L2_L3_SIZES: u32 = 0x8000_0006;
const AMD_SIZES: u32 = 0x8000_0008;
const AMD_SVM: u32 = 0x8000_000a;
const AMD_CACHES: u32 = 0x8000_001d;
const AMD_TOPOLOGY: u32 = 0x8000_001e;
const AMD_PMU: u32 = 0x8000_0022;

// FEATURES: ecx, then edx.
const VMX: u32 = 1 << 5;
const DEBUG_STORE_64: u32 = 1 << 2;
const PERF_CAPABILITIES: u32 = 1 << 15;
const TSC_DEADLINE: u32 = 1 << 24;
const HYPERVISOR: u32 = 1 << 31;
const DEBUG_STORE: u32 = 1 << 21;
const MULTI_CORE: u32 = 1 << 28;
// MORE_FEATURES: subleaf 0's ecx and edx, then subleaf 1's eax and edx.
const WAITPKG: u32 = 1 << 5;
const SHADOW_STACK: u32 = 1 << 7;
const BRANCH_TRACKING: u32 = 1 << 20;
const AMX: u32 = 1 << 22 | 1 << 24 | 1 << 25;
const ARCH_LBR: u32 = 1 << 19;
const ARCH_CAPABILITIES: u32 = 1 << 29;
const FRED: u32 = 1 << 17;
const AMX_FP16: u32 = 1 << 21;
const AMX_COMPLEX: u32 = 1 << 8;
// XSAVE: subleaf 0's eax. Subleaves 17 and 18 describe these two.
const AMX_STATE: u32 = 1 << 17 | 1 << 18;
// XSAVE: subleaf 1's ecx.
const CET_STATE: u32 = 1 << 11 | 1 << 12;
// EXTENDED_FEATURES: ecx.
const SVM: u32 = 1 << 2;
const TOPOLOGY_EXTENSIONS: u32 = 1 << 22;
const AMD_COUNTERS: u32 = 1 << 23 | 1 << 24 | 1 << 28;

/// Returns the leaves that KVM can offer on this host.
pub fn supported(kvm: &Kvm) -> Result<Vec<Leaf>> {
    let leaves = kvm.get_supported_cpuid(KVM_MAX_CPUID_ENTRIES).call("KVM_GET_SUPPORTED_CPUID")?;
    let mut leaves = leaves.as_slice().to_vec();
    // Older kernels leave these leaves empty, and C libraries tune their copying by them.
    for leaf in leaves.iter_mut().filter(|leaf| matches!(leaf.function, L1_SIZES | L2_L3_SIZES)) {
        let host = __cpuid(leaf.function);
        leaf.eax = host.eax;
        leaf.ebx = host.ebx;
        leaf.ecx = host.ecx;
        leaf.edx = host.edx;
    }
    Ok(leaves)
}

/// Returns the leaves for vCPU `id` of `count`. KVM's own leaves hold the ids of whichever host CPU
/// answered.
pub fn shape(supported: &[Leaf], id: u8, count: u8) -> Vec<Leaf> {
    let find = |function| supported.iter().find(|leaf| leaf.function == function);
    let vendor = find(VENDOR).map(|leaf| leaf.ebx.to_le_bytes());
    let cpu = Cpu {
        id: id.into(),
        count: count.into(),
        amd: matches!(vendor.as_ref(), Some(b"Auth" | b"Hygo")),
        amd_topology: find(AMD_CACHES).is_some_and(|leaf| is_cache(leaf.eax))
            && find(AMD_TOPOLOGY).is_some(),
    };
    let mut leaves = Vec::new();
    for leaf in supported {
        match (leaf.function, leaf.index) {
            (TOPOLOGY | TOPOLOGY_V2, 0) => leaves.extend(cpu.topology(leaf.function)),
            (TOPOLOGY | TOPOLOGY_V2, _) => {}
            _ => leaves.push(cpu.shape(*leaf)),
        }
    }
    leaves
}

struct Cpu {
    id: u32,
    count: u32,
    amd: bool,
    /// Whether KVM offers the two leaves that [`TOPOLOGY_EXTENSIONS`] promises.
    amd_topology: bool,
}

impl Cpu {
    /// Returns how many APIC ids the package spans.
    fn span(&self) -> u32 {
        self.count.next_power_of_two()
    }

    fn shape(&self, mut leaf: Leaf) -> Leaf {
        let Leaf { function, index, eax, ebx, ecx, edx, .. } = &mut leaf;
        match (*function, *index) {
            (FEATURES, _) => {
                // The low half: no brand index, and a CLFLUSH line of 8 words.
                *ebx = self.id << 24 | self.span() << 16 | 8 << 8;
                *ecx &= !(VMX | DEBUG_STORE_64 | PERF_CAPABILITIES);
                *ecx |= TSC_DEADLINE | HYPERVISOR;
                *edx &= !DEBUG_STORE;
                set(edx, MULTI_CORE, self.count > 1);
            }
            (INTEL_CACHES, _) if is_cache(*eax) => {
                *eax = (self.span() - 1) << 26 | share_cache(*eax, self.span());
            }
            (AMD_CACHES, _) if is_cache(*eax) => *eax = share_cache(*eax, self.count),
            (MORE_FEATURES, 0) => {
                // TPAUSE and UMWAIT would let a guest idle the host's core.
                *ecx &= !WAITPKG;
                *edx &= !(AMX | ARCH_LBR);
                // These two and FRED have registers that a snapshot does not hold.
                *ecx &= !SHADOW_STACK;
                *edx &= !BRANCH_TRACKING;
                if self.amd {
                    // KVM claims this Intel register on AMD too.
                    *edx &= !ARCH_CAPABILITIES;
                }
            }
            (MORE_FEATURES, 1) => {
                *eax &= !(AMX_FP16 | FRED);
                *edx &= !AMX_COMPLEX;
            }
            (XSAVE, 0) => *eax &= !AMX_STATE,
            (XSAVE, 1) => *ecx &= !CET_STATE,
            (XSAVE, 17 | 18) | (INTEL_PMU | AMX_TILES | AMX_MULTIPLIER | AMD_SVM | AMD_PMU, _) => {
                *eax = 0;
                *ebx = 0;
                *ecx = 0;
                *edx = 0;
            }
            (EXTENDED_FEATURES, _) => {
                *ecx &= !(SVM | AMD_COUNTERS);
                set(ecx, TOPOLOGY_EXTENSIONS, self.amd && self.amd_topology);
            }
            (AMD_SIZES, _) if self.amd => *ecx = self.span().ilog2() << 12 | (self.count - 1),
            (AMD_TOPOLOGY, _) => {
                *eax = self.id;
                *ebx = self.id;
                *ecx = 0;
                *edx = 0;
            }
            _ => {}
        }
        leaf
    }

    /// Returns a topology leaf's three levels: threads, cores, and the empty level that ends the
    /// list.
    fn topology(&self, function: u32) -> [Leaf; 3] {
        let level = |index, kind: u32, id_bits, cpus| Leaf {
            function,
            index,
            flags: KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
            eax: id_bits,
            ebx: cpus,
            ecx: kind << 8 | index,
            edx: self.id,
            ..Leaf::default()
        };
        [level(0, 1, 0, 1), level(1, 2, self.span().ilog2(), self.count), level(2, 0, 0, 0)]
    }
}

fn set(register: &mut u32, bit: u32, on: bool) {
    *register = if on { *register | bit } else { *register & !bit };
}

fn is_cache(eax: u32) -> bool {
    eax & 0x1f != 0
}

/// Returns a cache's description, with levels 1 and 2 private to a core and the rest shared by
/// `cpus`.
fn share_cache(eax: u32, cpus: u32) -> u32 {
    let level = eax >> 5 & 7;
    let others = if level > 2 { cpus - 1 } else { 0 };
    others << 14 | eax & 0x3fff
}

#[cfg(test)]
mod tests;
