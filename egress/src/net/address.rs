//! The addresses to which a name may lead.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::rule::Rule;
use super::target::{Host, Target};

/// The IPv4 blocks that are not the public internet, each with the length of its prefix.
const SPECIAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),       // this network
    ([10, 0, 0, 0], 8),      // private
    ([100, 64, 0, 0], 10),   // carrier-grade NAT
    ([127, 0, 0, 0], 8),     // loopback
    ([169, 254, 0, 0], 16),  // link-local
    ([172, 16, 0, 0], 12),   // private
    ([192, 0, 0, 0], 24),    // protocol assignments
    ([192, 0, 2, 0], 24),    // documentation
    ([192, 88, 99, 0], 24),  // 6to4 relays
    ([192, 168, 0, 0], 16),  // private
    ([198, 18, 0, 0], 15),   // benchmarks
    ([198, 51, 100, 0], 24), // documentation
    ([203, 0, 113, 0], 24),  // documentation
    ([224, 0, 0, 0], 4),     // multicast
    ([240, 0, 0, 0], 4),     // reserved, and broadcast
];

/// The address rule: whether a granted name may lead to `address`. It may if the address is public,
/// or if a rule without methods or a path grants that address and port itself.
pub fn may_reach(rules: &[Rule], address: SocketAddr) -> bool {
    let port = address.port();
    let address = address.ip().to_canonical();
    let target = Target { host: Host::Address(address), port };
    let is_public = match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    };
    is_public || rules.iter().any(|rule| rule.names(&target) && !rule.needs_authority())
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let shared_bits = |block| (address.to_bits() ^ u32::from_be_bytes(block)).leading_zeros();
    SPECIAL_V4.into_iter().all(|(block, prefix)| shared_bits(block) < prefix)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from_bits((u32::from(high) << 16) | u32::from(low)))
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}
