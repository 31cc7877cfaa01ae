//! The fixtures are made up: servers with two threads a core, seen from the CPU with APIC id 0x2b,
//! with every feature bit set so that each one cleared shows.

use super::*;

type Row = (u32, u32, [u32; 4]);

const ALL: u32 = u32::MAX;

const INTEL: &[Row] = &[
    (0, 0, [0x1f, 0x756e_6547, 0x6c65_746e, 0x4965_6e69]),
    (1, 0, [0x806f8, 0x2b80_0800, 0x7eff_ffff, ALL]),
    (4, 0, [0xfc00_4121, 0x02c0_003f, 0x3f, 0]),
    (4, 1, [0xfc00_4143, 0x03c0_003f, 0x7ff, 0]),
    (4, 2, [0xfc1f_c163, 0x0380_003f, 0x1_bfff, 4]),
    (4, 3, [0, 0, 0, 0]),
    (7, 0, [1, ALL, ALL, ALL]),
    (7, 1, [ALL, 0, 0, ALL]),
    (0xa, 0, [0x0830_0805, 0, 0xf, 0x8604]),
    (0xb, 0, [1, 2, 0x100, 0x2b]),
    (0xb, 1, [7, 112, 0x201, 0x2b]),
    (0xd, 0, [0x6_02e7, 0x2b00, 0x2b00, 0]),
    (0xd, 2, [0x100, 0x240, 0, 0]),
    (0xd, 18, [0x2000, 0xb00, 6, 0]),
    (0x1d, 1, [0x0400_2000, 0x8_0040, 0x10, 0]),
    (0x1f, 0, [0, 0, 0, 0x2b]),
    (0x4000_0001, 0, [0x0100_7efb, 0, 0, 0]),
    (0x8000_0001, 0, [0, 0, 0x121, 0x2c10_0800]),
    (0x8000_0008, 0, [0x3934, 0x200, 0, 0]),
];

const AMD: &[Row] = &[
    (0, 0, [0x10, 0x6874_7541, 0x444d_4163, 0x6974_6e65]),
    (1, 0, [0xa0_0f11, 0x2b80_0800, 0x7eff_ffff, ALL]),
    (7, 0, [0, ALL, ALL, ALL]),
    (0xb, 0, [0, 0, 0, 0x2b]),
    (0x8000_0001, 0, [0xa0_0f11, 0, !(1 << 22), ALL]),
    (0x8000_0008, 0, [0x3030, 0x200, 0x707f, 0]),
    (0x8000_000a, 0, [1, 8, 0, 0x1001_94bb]),
    (0x8000_001d, 0, [0x4121, 0x01c0_003f, 0x3f, 0]),
    (0x8000_001d, 1, [0x3_c163, 0x03c0_003f, 0x7fff, 1]),
    (0x8000_001e, 0, [0x2b, 0x115, 0x301, 0]),
    (0x8000_0022, 0, [1, 6, 0, 0]),
];

fn shaped(fixture: &[Row], id: u8, count: u8) -> Vec<Row> {
    let leaf = |&(function, index, [eax, ebx, ecx, edx]): &Row| Leaf {
        function,
        index,
        eax,
        ebx,
        ecx,
        edx,
        ..Leaf::default()
    };
    let leaves = shape(&fixture.iter().map(leaf).collect::<Vec<_>>(), id, count);
    leaves.iter().map(|l| (l.function, l.index, [l.eax, l.ebx, l.ecx, l.edx])).collect()
}

fn registers(rows: &[Row], function: u32, index: u32) -> [u32; 4] {
    rows.iter().find(|row| (row.0, row.1) == (function, index)).unwrap().2
}

#[test]
fn an_intel_host_gives_the_third_of_three_cores() {
    let expected = [
        INTEL[0],
        (1, 0, [0x806f8, 0x0204_0800, 0xffff_7fdb, 0xffdf_ffff]),
        (4, 0, [0x0c00_0121, 0x02c0_003f, 0x3f, 0]),
        (4, 1, [0x0c00_0143, 0x03c0_003f, 0x7ff, 0]),
        (4, 2, [0x0c00_c163, 0x0380_003f, 0x1_bfff, 4]),
        (4, 3, [0, 0, 0, 0]),
        (7, 0, [1, ALL, 0xffff_ff5f, 0xfca7_ffff]),
        (7, 1, [0xffdd_ffff, 0, 0, 0xffff_feff]),
        (0xa, 0, [0, 0, 0, 0]),
        (0xb, 0, [0, 1, 0x100, 2]),
        (0xb, 1, [2, 3, 0x201, 2]),
        (0xb, 2, [0, 0, 2, 2]),
        (0xd, 0, [0x2e7, 0x2b00, 0x2b00, 0]),
        (0xd, 2, [0x100, 0x240, 0, 0]),
        (0xd, 18, [0, 0, 0, 0]),
        (0x1d, 1, [0, 0, 0, 0]),
        (0x1f, 0, [0, 1, 0x100, 2]),
        (0x1f, 1, [2, 3, 0x201, 2]),
        (0x1f, 2, [0, 0, 2, 2]),
        INTEL[16],
        INTEL[17],
        INTEL[18],
    ];
    assert_eq!(shaped(INTEL, 2, 3), expected);
}

#[test]
fn an_amd_host_gives_the_third_of_three_cores() {
    let expected = [
        AMD[0],
        (1, 0, [0xa0_0f11, 0x0204_0800, 0xffff_7fdb, 0xffdf_ffff]),
        (7, 0, [0, ALL, 0xffff_ff5f, 0xdca7_ffff]),
        (0xb, 0, [0, 1, 0x100, 2]),
        (0xb, 1, [2, 3, 0x201, 2]),
        (0xb, 2, [0, 0, 2, 2]),
        (0x8000_0001, 0, [0xa0_0f11, 0, 0xee7f_fffb, ALL]),
        (0x8000_0008, 0, [0x3030, 0x200, 0x2002, 0]),
        (0x8000_000a, 0, [0, 0, 0, 0]),
        (0x8000_001d, 0, [0x121, 0x01c0_003f, 0x3f, 0]),
        (0x8000_001d, 1, [0x8163, 0x03c0_003f, 0x7fff, 1]),
        (0x8000_001e, 0, [2, 2, 0, 0]),
        (0x8000_0022, 0, [0, 0, 0, 0]),
    ];
    assert_eq!(shaped(AMD, 2, 3), expected);
}

#[test]
fn every_leaf_agrees_on_a_cpus_id_and_package() {
    for fixture in [INTEL, AMD] {
        for count in 1..=crate::MAX_VCPUS {
            let rows = shaped(fixture, count - 1, count);
            let [_, ebx, _, edx] = registers(&rows, 1, 0);
            let [bits, cpus, _, id] = registers(&rows, 0xb, 1);
            assert_eq!((ebx >> 24, cpus), (id, count.into()));
            assert_eq!((id >> bits, ebx >> 16 & 0xff), (0, 1 << bits));
            assert_eq!(edx & MULTI_CORE != 0, count > 1);
        }
    }
}

#[test]
fn amds_topology_leaves_are_promised_only_when_kvm_has_them() {
    let old: Vec<_> = AMD.iter().copied().filter(|row| row.0 < AMD_CACHES).collect();
    assert_eq!(registers(&shaped(&old, 0, 2), EXTENDED_FEATURES, 0)[2] & TOPOLOGY_EXTENSIONS, 0);
}
