use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn egress(flags: &str) -> Egress {
    let mut egress = Egress::default();
    for pair in flags.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair[0] {
            "--allow-host" => egress.allow_host(pair[1].parse().unwrap()),
            "--deny-host" => egress.deny_host(pair[1].parse().unwrap()),
            "--add-host" => egress.add_host(pair[1].parse().unwrap()),
            "--host-port" => egress.host_port(pair[1].parse().unwrap()),
            other => panic!("unknown flag {other}"),
        };
    }
    egress
}

fn hint(flags: &str, target: &str) -> Option<String> {
    let decision = egress(flags).decide(&target.parse().unwrap());
    assert_eq!(decision.is_allowed(), decision.hint().is_none());
    decision.hint().map(str::to_owned)
}

fn decide_at(flags: &str, address: &str) -> Decision {
    let egress = egress(&format!("--allow-host a.test {flags}"));
    egress.decide_address(&"a.test".parse().unwrap(), address.parse().unwrap())
}

#[test]
fn a_star_and_a_question_cover_only_public_hosts() {
    let mut asking = egress("--deny-host no.test");
    asking.ask(true);
    for (target, is_public) in [
        ("a.test", true),
        ("203.0.113.9:80", true),
        ("no.test", false),
        ("localhost", false),
        ("a.localhost", false),
        ("169.254.169.254:80", false),
        ("[::ffff:10.0.0.1]", false),
    ] {
        assert_eq!(hint("--allow-host * --deny-host no.test", target).is_none(), is_public);
        assert_eq!(asking.rule_to_ask_for(&target.parse().unwrap()).is_some(), is_public);
    }
    assert!("*".parse::<DenyRule>().is_err() && "KEY=*".parse::<SecretHost>().is_err());
}

#[test]
fn a_host_has_one_spelling() {
    for (text, shown) in [
        ("API.Example.COM.", "api.example.com"),
        ("xn--Bcher-kva.example:8443", "xn--bcher-kva.example:8443"),
        ("*.Example.com:22", "*.example.com:22"),
        ("2001:DB8:0::1", "[2001:db8::1]"),
        ("[::ffff:10.0.0.1]:5432", "10.0.0.1:5432"),
    ] {
        assert_eq!(text.parse::<AllowRule>().unwrap().to_string(), shown);
    }
}

#[test]
fn an_international_name_becomes_what_clients_send() {
    for (text, shown) in [
        ("bücher.example", "xn--bcher-kva.example"),
        ("пример.рф", "xn--e1afmkfd.xn--p1ai"),
        ("例え.テスト", "xn--r8jz45g.xn--zckzah"),
        ("παράδειγμα.δοκιμή", "xn--hxajbheg2az3al.xn--jxalpdlp"),
        ("한국어.test", "xn--3e0bk47br7k.test"),
        ("مثال.إختبار", "xn--mgbh0fb.xn--kgbechtv"),
        ("בדיקה.test", "xn--5dbedt4e.test"),
        ("उदाहरण.परीक्षा", "xn--p1b6ci4b4b3a.xn--11b5bs3a9aj6g"),
        ("ทดสอบ.test", "xn--l3cfk7dp.test"),
        ("việt.test", "xn--vit-5kz.test"),
        ("abc中文.test", "xn--abc-x68do18h.test"),
        ("straße.example", "xn--strae-oqa.example"),
        ("BU\u{308}CHER。example.", "xn--bcher-kva.example"),
        ("*._a.Bücher.example:22", "*._a.xn--bcher-kva.example:22"),
    ] {
        assert_eq!(text.parse::<AllowRule>().unwrap().to_string(), shown);
    }
    assert_eq!("Ü.test=::1".parse::<Pin>().unwrap().name().as_str(), "xn--tda.test");
    assert!(hint("--allow-host *.ü.test --deny-host A.Ü.test", "a.xn--tda.test").is_some());
    assert!(hint("--allow-host *.xn--tda.test", "a.ü.test").is_none());
}

#[test]
fn a_look_alike_is_another_host_and_is_shown_as_one() {
    let rule: AllowRule = "\u{430}pple.test".parse().unwrap();
    assert_eq!(rule.to_string(), "xn--pple-43d.test");
    assert!(!rule.matches(&"apple.test".parse().unwrap()));
}

#[test]
fn an_invalid_international_name_is_refused() {
    let (long, huge) = ("ü".repeat(60), "힣".repeat(100_000));
    let names = ["ü\u{200d}.test", "-ü.test", "ü\0.test", "aב.test", "\u{202e}a.test", "\u{ad}"];
    let other_things = ["１０.０.０.１", "：：１", "＊.a.test", "a.test：22", "ｌocalhost"];
    for text in names.into_iter().chain(other_things).chain([&*long, &huge]) {
        assert!(text.parse::<AllowRule>().is_err(), "{text:?}");
    }
}

#[test]
fn malformed_rules_are_refused() {
    let long = format!("{}.test", "a".repeat(64));
    let names = ["", ".", "a..b", "a.test..", "a\0.test", "a b", "-a.test", "u@a.test", &long];
    let numbers = ["2130706433", "0x7f.1", "0177.0.0.1", "127.1", "1.2.3.4.", "0X7F", "fe80::1%lo"];
    let others = ["**", "a*.test", "*.*.test", "a:0", "a:65536", "a:", "a:+1", "0.0.0.0", "[a]"];
    for text in names.iter().chain(&numbers).chain(&others) {
        assert!(text.parse::<AllowRule>().is_err(), "{text:?}");
    }
    assert!("a.test:80".parse::<DenyRule>().is_err());
    assert!("a.test:b.test".parse::<Pin>().is_err());
    assert!("0.0.0.0:80:80".parse::<Publish>().is_err());
}

#[test]
fn common_mistakes_name_their_remedy() {
    let error = |text: &str| text.parse::<AllowRule>().unwrap_err().to_string();
    assert!(error("localhost:3000").contains("--host-port 3000"));
    assert!(error("-ü.example").contains("xn--"));
    let url = error("https://user:hunter2@a.test/x");
    assert!(url.contains("no scheme") && !url.contains("hunter2"));
}

#[test]
fn a_wildcard_covers_subdomains_only() {
    let allowed = |target| hint("--allow-host *.a.test", target).is_none();
    assert!(allowed("x.a.test") && allowed("x.y.a.test:80"));
    assert!(!allowed("a.test") && !allowed("xa.test") && !allowed("x.a.test.b.test"));
    assert!(!allowed("x.a.test:22"));
}

#[test]
fn a_denial_names_the_flag() {
    assert_eq!(hint("", "a.test:80").unwrap(), "--allow-host a.test");
    assert_eq!(hint("--allow-host a.test:22", "a.test").unwrap(), "--allow-host a.test");
    assert_eq!(hint("--add-host a.test:10.0.0.1", "a.test:22").unwrap(), "--allow-host a.test:22");
    assert_eq!(hint("--host-port 1", "localhost:2").unwrap(), "--host-port 2");
    assert_eq!(hint("--host-port 1", "[::1]:1"), None);
}

#[test]
fn deny_wins() {
    let flags = "--allow-host x.a.test --deny-host *.a.test";
    assert_eq!(hint(flags, "x.a.test").unwrap(), "remove --deny-host *.a.test");
    let both = "remove --deny-host *.a.test and add --allow-host y.a.test";
    assert_eq!(hint(flags, "y.a.test").unwrap(), both);
    assert_eq!(egress(flags).allowed_ports(&"x.a.test".parse().unwrap()), []);
    assert!(!decide_at("--deny-host 203.0.113.9", "::ffff:203.0.113.9").is_allowed());
}

#[test]
fn a_private_address_must_be_given() {
    let v4 = "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1";
    let v6 = ":: ::1 fe80::1 fd00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::10.0.0.1";
    for address in v4.split(' ').chain(v6.split(' ')) {
        let denied = decide_at("", address);
        assert!(matches!(denied.reason(), Reason::PrivateAddress(_)), "{address}");
        assert!(decide_at(denied.hint().unwrap(), address).is_allowed(), "{address}");
    }
    for address in ["203.0.113.9", "2001:db8::1", "64:ff9b::cb00:7109"] {
        assert!(decide_at("", address).is_allowed(), "{address}");
    }
    assert!(decide_at("--allow-host 10.0.0.1", "10.0.0.1").is_allowed());
    assert!(!decide_at("--add-host b.test:10.0.0.1", "10.0.0.1").is_allowed());
}

#[test]
fn lists_hold_each_value_once() {
    assert!(Egress::default().is_empty());
    assert!(!egress("--deny-host a.test").is_empty());
    assert_eq!(egress("--allow-host a.test --allow-host A.test."), egress("--allow-host a.test"));
}

fn round_trips<T: std::str::FromStr + ToString + PartialEq>(text: &str) -> bool {
    text.parse::<T>().ok().is_none_or(|value| value.to_string().parse().ok() == Some(value))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn what_parses_round_trips(
        text in r"(\*\.)?[a-cX0-2.]{0,6}(:[0-9]{1,3}|:::1|=10\.0\.0\.1)?|[\[\]:f1]{0,8}|\PC{0,9}"
    ) {
        prop_assert!(round_trips::<AllowRule>(&text) && round_trips::<DenyRule>(&text));
        prop_assert!(round_trips::<Pin>(&text) && round_trips::<Publish>(&text));
        prop_assert!(round_trips::<Target>(&text));
    }

    #[test]
    fn the_hinted_flag_allows_the_target(
        host in r"[a-z]{1,5}\.test|localhost|10\.0\.0\.[0-9]|\[fd00::[1-9]\]",
        port in prop_oneof![Just(80u16), Just(443), 1u16..],
    ) {
        let target = format!("{host}:{port}");
        prop_assert_eq!(hint(&hint("", &target).unwrap(), &target), None);
    }
}
