//! The address rule, as a pure function. Nothing here connects.

use std::net::SocketAddr;

use rung_egress::{Rule, may_reach};

fn reaches(rules: &[&str], address: &str) -> bool {
    let rules: Vec<Rule> = rules.iter().map(|rule| rule.parse().unwrap()).collect();
    may_reach(&rules, SocketAddr::new(address.parse().unwrap(), 443))
}

#[test]
fn a_name_cannot_lead_to_an_address_that_is_not_public() {
    let refused = "0.0.0.0 0.1.2.3 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1
        127.255.0.1 169.254.0.1 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1
        192.88.99.1 192.168.1.1 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1
        239.255.255.255 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1
        ::ffff:10.0.0.1 ::ffff:0:a00:1 64:ff9b::7f00:1 64:ff9b::a9fe:1 64:ff9b:1::b00:1 100::1
        2001::1 2001:1ff::1 2001:db8::1 2002:7f00:1:: 2002:c0a8:101::1 3fff::1 5f00::1 fc00::1
        fdff::1 fe80::1 fec0::1 ff02::1";
    for address in refused.split_whitespace() {
        assert!(!reaches(&["example.com", "*.example.com"], address), "{address}");
    }
}

#[test]
fn the_addresses_beside_the_refused_blocks_are_public() {
    let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
        128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255
        192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::b00:1
        2002:b00:1:: 2001:200::1 2a00::1";
    for address in public.split_whitespace() {
        assert!(reaches(&[], address), "{address}");
    }
}

#[test]
fn only_a_grant_of_the_address_and_port_themselves_waives_the_rule() {
    for (rule, address, expected) in [
        ("10.0.0.5", "10.0.0.5", true),
        ("10.0.0.5:443", "::ffff:10.0.0.5", true),
        ("10.0.0.5", "10.0.0.6", false),
        ("10.0.0.5:80", "10.0.0.5", false),
        ("10.0.0.5", "64:ff9b::a00:5", false),
        ("GET 10.0.0.5", "10.0.0.5", false),
        ("[fd00::5]", "fd00::5", true),
        ("localhost", "127.0.0.2", true),
        ("localhost", "::1", true),
        ("localhost", "0.0.0.0", false),
        ("localhost", "10.0.0.5", false),
        ("*.localhost", "127.0.0.1", false),
        ("127.0.0.1", "::1", false),
    ] {
        assert_eq!(reaches(&[rule], address), expected, "{rule} for {address}");
    }
}
