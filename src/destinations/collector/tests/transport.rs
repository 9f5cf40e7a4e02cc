//! What a reporter makes of DNS, of redirects and of pauses, on real sockets.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use super::super::conversation::Conversation;
use super::super::transport::Transport;
use super::start;
use crate::Collector;

const TAKEN: &str = r#"{"accepted":0,"repeated":0,"refused":0,"resync":false,"heartbeat_ms":9}"#;

/// It gives one address for every name, or is down.
#[derive(Clone, Debug, Default)]
struct Dns(Arc<Mutex<Option<SocketAddr>>>);

impl Dns {
    fn set(&self, address: Option<SocketAddr>) {
        *self.0.lock().unwrap() = address;
    }
}

impl Resolver for Dns {
    fn resolve(
        &self,
        _: &ureq::http::Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push(self.0.lock().unwrap().ok_or(ureq::Error::HostNotFound)?);
        Ok(addresses)
    }
}

/// Answers one request with each of these statuses and headers, and stops.
fn server(heads: &'static [&str]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for (head, socket) in heads.iter().zip(listener.incoming()) {
            let (mut socket, length) = (socket.unwrap(), TAKEN.len());
            BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
            let rest = format!("Connection: close\r\nContent-Length: {length}\r\n\r\n{TAKEN}");
            write!(socket, "HTTP/1.1 {head}\r\n{rest}").unwrap();
        }
    });
    address
}

fn transport(dns: &Dns) -> Transport {
    Transport::new(&Collector::new("http://collector.test"), dns.clone()).unwrap()
}

#[test]
fn a_name_is_looked_up_again_only_after_a_failure_and_outlasts_an_outage_of_dns() {
    let dns = Dns::default();
    let transport = transport(&dns);
    let post = || transport.post(String::new()).map(drop);
    let unknown = post().unwrap_err();
    assert!(unknown.is_suspect && !unknown.lasting && unknown.message.contains("by that name"));

    dns.set(Some(server(&["200 OK", "200 OK", "503 Busy", "200 OK", "503 Gone"])));
    post().unwrap();
    dns.set(None);
    assert_eq!([post(), post(), post()].map(|outcome| outcome.is_ok()), [true, false, true]);
    dns.set(Some(server(&["200 OK"])));
    assert_eq!([post(), post()].map(|outcome| outcome.is_ok()), [false, true], "it has moved");
}

#[test]
fn a_redirect_needs_a_person_and_no_pause_is_none() {
    let dns = Dns::default();
    dns.set(Some(server(&[
        "308 Moved\r\nLocation: https://new.test/",
        "429 Wait\r\nRetry-After: 0",
    ])));
    let transport = transport(&dns);
    let moved = transport.post(String::new()).unwrap_err();
    assert!(moved.lasting && moved.message.contains("redirects to https://new.test/"), "{moved:?}");

    let mut conversation = Conversation::new(1000);
    let request = conversation.request(start());
    let pause = conversation.failed(&request, transport.post(String::new()).unwrap_err());
    assert!(pause >= Duration::from_millis(50), "{pause:?}");
}
