use std::io::{Read, Write};
use std::iter;

use super::super::driver::Driver;
use super::*;
use crate::Stop;

const CONTROL_IN: u32 = 2;
const CONTROL_OUT: u32 = 3;
const PORT_IN: u32 = 4;
const PORT_OUT: u32 = 5;

fn console() -> (UnixStream, Driver) {
    let (host, device) = UnixStream::pair().unwrap();
    host.set_nonblocking(true).unwrap();
    (host, Driver::new(Console::new(device)))
}

fn tell(driver: &mut Driver, port: u32, event: u16, value: u16) {
    driver.request(
        CONTROL_OUT,
        &[&port.to_le_bytes(), &event.to_le_bytes(), &value.to_le_bytes()],
        &[],
    );
}

fn pattern(bytes: usize) -> Vec<u8> {
    (0..251).cycle().take(bytes).collect()
}

#[test]
fn the_guest_learns_of_one_named_and_connected_port() {
    let (_host, mut driver) = console();
    assert_eq!(driver.get(0x104), 2);
    // An answer waits for room, and is not repeated.
    for _ in 0..3 {
        tell(&mut driver, u32::MAX, DEVICE_READY, 1);
    }
    assert_eq!(driver.request(CONTROL_IN, &[], &[64]), b"\x01\0\0\0\x01\0\x01\0");
    for _ in 0..4 {
        driver.offer(CONTROL_IN, &[], &[64]);
    }
    tell(&mut driver, 0, PORT_READY, 1);
    assert_eq!(driver.take(CONTROL_IN), None);
    tell(&mut driver, PORT, PORT_READY, 1);
    let answers: Vec<_> = iter::from_fn(|| driver.take(CONTROL_IN)).collect();
    assert_eq!(answers, [&b"\x01\0\0\0\x07\0\x01\0rung"[..], b"\x01\0\0\0\x06\0\x01\0"]);
}

#[test]
fn the_hosts_bytes_wait_while_the_port_is_closed() {
    let (mut host, mut driver) = console();
    for word in [b"early", b"later"] {
        host.write_all(word).unwrap();
        driver.offer(PORT_IN, &[], &[64]);
        tell(&mut driver, 0, PORT_OPEN, 1);
        assert_eq!(driver.take(PORT_IN), None);
        tell(&mut driver, PORT, PORT_OPEN, 1);
        assert_eq!(driver.take(PORT_IN).unwrap(), word);
        tell(&mut driver, PORT, PORT_OPEN, 0);
    }
}

#[test]
fn a_guest_that_does_not_read_stalls_the_host_and_loses_nothing() {
    let (mut host, mut driver) = console();
    tell(&mut driver, PORT, PORT_OPEN, 1);
    let data = pattern(8 << 20);
    let accepted = host.write(&data).unwrap();
    driver.serve();
    assert_eq!(host.write(&data[accepted..]).unwrap_err().kind(), ErrorKind::WouldBlock);

    let mut received = Vec::new();
    while received.len() < accepted {
        received.extend(driver.request(PORT_IN, &[], &[1000, 3096]));
    }
    assert!(received == data[..accepted]);
}

#[test]
fn a_host_that_does_not_read_stalls_the_guest_and_loses_nothing() {
    let (mut host, mut driver) = console();
    let data = pattern(3 << 20);
    driver.offer(PORT_OUT, &[&data[..70_001], &data[70_001..2 << 20]], &[]);
    driver.offer(PORT_OUT, &[&data[2 << 20..]], &[]);
    driver.serve();
    assert_eq!(driver.take(PORT_OUT), None);

    let mut received = Vec::new();
    while driver.transport.has_backlog() {
        assert_eq!(driver.serve(), None);
        assert_eq!(host.read_to_end(&mut received).unwrap_err().kind(), ErrorKind::WouldBlock);
    }
    assert!(received == data);
    assert_eq!(iter::from_fn(|| driver.take(PORT_OUT)).count(), 2);
}

#[test]
fn a_stalled_device_does_not_ask_for_another_turn() {
    let (_host, mut driver) = console();
    tell(&mut driver, PORT, PORT_OPEN, 1);
    driver.offer(PORT_OUT, &[&vec![0; 8 << 20]], &[]);
    driver.offer(PORT_IN, &[], &[8 << 20]);
    driver.rang();
    assert_eq!((driver.serve(), driver.rang()), (None, false));
}

#[test]
fn a_closed_channel_stops_the_machine_in_either_direction() {
    for (queue, data, room) in [(PORT_OUT, &[&b"x"[..]][..], &[][..]), (PORT_IN, &[], &[64])] {
        let (host, mut driver) = console();
        tell(&mut driver, PORT, PORT_OPEN, 1);
        drop(host);
        driver.offer(queue, data, room);
        assert_eq!(driver.serve(), Some(Stop::ChannelClosed));
    }
}
