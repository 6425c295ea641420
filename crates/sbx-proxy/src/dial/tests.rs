use std::sync::Mutex;

use super::*;

/// Resolves every name to the same addresses, connects nowhere, and records both.
struct Stub {
    addresses: Vec<IpAddr>,
    calls: Mutex<Vec<String>>,
}

impl Network for Stub {
    fn resolve(&self, name: &HostName) -> io::Result<Vec<IpAddr>> {
        self.calls.lock().unwrap().push(format!("resolve {name}"));
        if self.addresses.is_empty() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(self.addresses.clone())
    }

    fn connect(&self, addresses: &[SocketAddr], _: &Latch) -> io::Result<TcpStream> {
        self.calls.lock().unwrap().push(format!("connect {addresses:?}"));
        Err(io::ErrorKind::ConnectionRefused.into())
    }
}

fn dialer(resolves_to: &[&str]) -> (Dialer, Arc<Stub>) {
    let mut egress = Egress::default();
    egress.allow_host("*.a.test".parse().unwrap()).deny_host("no.a.test".parse().unwrap());
    egress.add_host("db.a.test:10.0.0.5".parse().unwrap());
    let addresses = resolves_to.iter().map(|ip| ip.parse().unwrap()).collect();
    let stub = Arc::new(Stub { addresses, calls: Mutex::default() });
    (Dialer { network: stub.clone(), ..Dialer::new(egress) }, stub)
}

/// The hint if the target was denied, and the calls that were made.
fn dial(target: &str, resolves_to: &[&str]) -> (Option<String>, Vec<String>) {
    let ((dialer, stub), stop) = (dialer(resolves_to), Latch::new().unwrap());
    let target = target.parse().unwrap();
    let outcome =
        dialer.route(&target, false, &stop).and_then(|r| dialer.tunnel(&target, &r, &stop));
    let hint = match outcome.unwrap_err() {
        Refusal::Denied(denial) => Some(denial.hint().to_owned()),
        Refusal::Failed(_) => None,
    };
    (hint, stub.calls.lock().unwrap().clone())
}

#[test]
fn a_denied_name_reaches_no_resolver() {
    for target in ["b.test", "no.a.test", "x.a.test:22", "203.0.113.9"] {
        let (hint, calls) = dial(target, &["203.0.113.9"]);
        assert!(hint.is_some() && calls.is_empty(), "{target}: {calls:?}");
    }
}

#[test]
fn only_checked_addresses_are_dialled_after_one_lookup() {
    let (hint, calls) = dial("x.a.test", &["127.0.0.1", "203.0.113.9", "fe80::1"]);
    assert_eq!(hint, None);
    assert_eq!(calls, ["resolve x.a.test", "connect [203.0.113.9:443]"]);
}

#[test]
fn a_name_that_leads_to_a_private_address_is_denied() {
    let (hint, calls) = dial("x.a.test", &["10.0.0.5"]);
    assert_eq!(hint.unwrap(), "--add-host x.a.test:10.0.0.5");
    assert_eq!(calls, ["resolve x.a.test"]);
}

#[test]
fn a_pinned_name_is_not_looked_up() {
    assert_eq!(dial("db.a.test", &["203.0.113.9"]).1, ["connect [10.0.0.5:443]"]);
}

#[test]
fn an_upstream_proxy_is_asked_only_for_what_passed() {
    let route = |target: &str, resolves_to: &[&str], no_proxy| {
        let (mut dialer, _) = dialer(resolves_to);
        dialer.upstream = Upstream::default().https_proxy("p.test:1").unwrap().no_proxy(no_proxy);
        match dialer.route(&target.parse().unwrap(), false, &Latch::new().unwrap()) {
            Ok(Route::Chained(_, asked)) => asked.to_string(),
            Ok(Route::Direct(_)) => "direct".to_owned(),
            Err(_) => "refused".to_owned(),
        }
    };
    assert_eq!(route("x.a.test", &["203.0.113.9"], ""), "x.a.test:443");
    assert_eq!(route("x.a.test", &[], ""), "x.a.test:443");
    assert_eq!(route("x.a.test", &["10.0.0.1", "203.0.113.9"], ""), "203.0.113.9:443");
    assert_eq!(route("x.a.test", &["10.0.0.1"], ""), "refused");
    assert_eq!(route("b.test", &[], ""), "refused");
    assert_eq!(route("x.a.test", &["203.0.113.9"], "a.test"), "direct");
    assert_eq!(route("db.a.test", &[], ""), "10.0.0.5:443");
    assert_eq!(route("db.a.test", &[], "10.0.0.0/8"), "direct");
}
