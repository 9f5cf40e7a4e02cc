//! Remembers the collector's addresses, so that a healthy connection does not depend on DNS.
//!
//! ureq asks for them before every request, even one that will reuse a connection.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

use crate::sync::lock;

/// What the transport and its resolver share.
#[derive(Debug, Default)]
pub(super) struct Addresses {
    last: Mutex<Option<ResolvedSocketAddrs>>,
    is_doubted: AtomicBool,
}

impl Addresses {
    /// Has the name looked up again for the next request, since the collector may have moved.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Relaxed);
    }

    /// Whether the name has ever been found.
    pub fn are_known(&self) -> bool {
        lock(&self.last).is_some()
    }
}

#[derive(Debug)]
pub(super) struct Remembering<R> {
    pub dns: R,
    pub addresses: Arc<Addresses>,
}

impl<R: Resolver> Resolver for Remembering<R> {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let is_doubted = self.addresses.is_doubted.swap(false, Relaxed);
        let mut last = lock(&self.addresses.last);
        let addresses = match last.take() {
            None => self.dns.resolve(uri, config, timeout)?,
            Some(known) if is_doubted => {
                // Most of the request's time is kept for trying the old addresses.
                let brief = NextTimeout { after: (*timeout.after / 5).into(), ..timeout };
                self.dns.resolve(uri, config, brief).unwrap_or(known)
            }
            Some(known) => known,
        };
        Ok(last.insert(addresses).clone())
    }
}
