//! Gaps that the conformance suite cannot show.
#![cfg(unix)]

use sbx_policy::egress::Egress;
use sbx_policy::{Engine, Entry, Features, Guarantee, Host, MemoryFs, Plan, Policy, Rating, User};

fn plan(engine: Engine) -> Plan {
    let fs = MemoryFs::default().with("/srv/app", Entry::Dir);
    let host = Host::new(&fs, User::new(1000, 1000, "dev", "/home/dev"), "/srv/app");
    let policy = Policy::builder("/srv/app").engine(engine);
    let policy = if engine.capabilities().oci { policy.image("alpine") } else { policy };
    policy.build().unwrap().plan(&host, engine, &Features::default()).unwrap()
}

#[test]
fn a_command_is_ended_less_surely_in_a_container_that_stays_up() {
    let says_so = |engine, has_timeout, in_instance| {
        let rated = plan(engine).command_enforcement(has_timeout, in_instance);
        let says_so = |rating: &Rating| rating.gap().is_some_and(|gap| gap.contains("instance"));
        [Guarantee::Cleanup, Guarantee::Timeout].map(|it| rated.get(it).map(says_so))
    };
    assert_eq!(says_so(Engine::Docker, true, true), [Some(true); 2]);
    assert_eq!(says_so(Engine::Podman, false, true), [Some(true), None]);
    assert_eq!(says_so(Engine::Docker, true, false), [Some(false); 2]);
    assert_eq!(says_so(Engine::Native, true, true), [Some(false); 2]);
}

#[test]
fn only_where_setsid_escapes_is_that_mentioned() {
    for (engine, escapes) in [(Engine::CleanEnv, false), (Engine::Seatbelt, true)] {
        let rated = plan(engine).command_enforcement(true, false);
        for guarantee in [Guarantee::Cleanup, Guarantee::Timeout] {
            let gap = rated.get(guarantee).and_then(Rating::gap).unwrap();
            assert_eq!(gap.contains("setsid"), escapes);
        }
    }
}

#[test]
fn on_seatbelt_asking_about_hosts_opens_as_much_as_allowing_one() {
    let fs = MemoryFs::default().with("/srv/app", Entry::Dir);
    let host = Host::new(&fs, User::new(1000, 1000, "dev", "/home/dev"), "/srv/app");
    let rated = |change: fn(&mut Egress)| {
        let mut egress = Egress::default();
        change(&mut egress);
        let policy = Policy::builder("/srv/app").egress(egress).build().unwrap();
        let plan = policy.plan(&host, Engine::Seatbelt, &Features::default()).unwrap();
        plan.enforcement().get(Guarantee::HostSockets).unwrap().level()
    };
    let asking = rated(|egress| _ = egress.ask(true));
    assert_eq!(asking, rated(|egress| _ = egress.allow_host("a.test".parse().unwrap())));
    assert_ne!(asking, rated(|_| {}));
}
