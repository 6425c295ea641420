//! Going through the host's own proxy.

use crate::world::{ALL, each};

const PROXIES: &str = "export {HTTPS_PROXY,http_proxy}=http://me:dummypw@127.0.0.1:3128";

/// The address is in the test's own namespace, where nothing has it.
const FAR: &str = "--allow-host web.test --add-host web.test:192.0.2.1";

#[test]
fn allowed_hosts_go_through_it_and_its_password_stays_outside() {
    each(ALL, &[], |world| {
        world.scene.file("outside/proxy.log", "");
        let inside = "curl -fsS http://web.test/hello --cacert ca.pem https://web.test/hello
            curl -fs https://other.test || echo denied
            env; cat /proc/[0-9]*/environ 2>/dev/null; true";
        let ran = world.script(&format!("{PROXIES}; run {FAR} -c '{inside}'")).exits(0);
        assert!(ran.stdout.starts_with("hello\nhello\ndenied\n"), "{ran:#?}");
        assert!(!(ran.stdout + &ran.stderr).contains("dummypw"));
        let log = world.scene.read("outside/proxy.log");
        assert!(log.contains("CONNECT ") && !log.contains("other.test"), "{log}");
    });
}

#[test]
fn no_proxy_and_a_wrong_password_are_heeded() {
    each(ALL, &[], |world| {
        let fetch = format!("run {FAR} curl -fs --cacert ca.pem https://web.test/hello");
        world.scene.file("outside/proxy.log", "");
        world.script(&format!("{PROXIES} NO_PROXY=.test; {fetch}")).fails();
        assert_eq!(world.scene.read("outside/proxy.log"), "");

        let wrong = format!("export HTTPS_PROXY=http://me:wrongpw@127.0.0.1:3128; {fetch}");
        assert!(!world.script(&wrong).fails().says("407").stderr.contains("wrongpw"));
    });
}
