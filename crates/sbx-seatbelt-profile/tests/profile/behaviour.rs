//! What a command can and cannot do under each kind of policy.

use sbx_policy::egress::Egress;
use sbx_policy::{Engine, Entry, Features, Network, Policy, PolicyBuilder};
use sbx_seatbelt_profile::{Profile, Runtime};

use crate::{PROJECT, Seatbelt, apply, host, mac, plan, runtime};

fn policy() -> PolicyBuilder {
    Policy::builder(PROJECT)
}

fn under(policy: PolicyBuilder) -> Seatbelt {
    apply(&plan(&mac(), policy).unwrap(), &runtime())
}

fn allow_list() -> PolicyBuilder {
    let mut egress = Egress::default();
    egress.allow_host("example.com".parse().unwrap()).host_port("5432".parse().unwrap());
    egress.publish("8080:3000".parse().unwrap());
    policy().egress(egress)
}

#[test]
fn the_default_shows_the_project_the_system_and_the_private_folders() {
    let seatbelt = under(policy());
    for path in ["/Users/ada/main/.git/index", "/private/var/folders/T/run/tmp/x", "/dev/null"] {
        assert!(seatbelt.reads(path) && seatbelt.writes(path), "{path}");
    }
    for path in [
        "/System/Library/x",
        "/private/etc/ssl/cert.pem",
        "/opt/cargo/bin/cargo",
        "/Users/ada/main/.git/hooks/pre-commit",
    ] {
        assert!(seatbelt.reads(path) && !seatbelt.writes(path), "{path}");
    }
    for path in [
        "/Users/ada",
        "/Users/ada/.ssh/id",
        "/System/Volumes/Data/Users/ada/.ssh/id",
        "/opt/cargo/credentials.toml",
        "/private/tmp/x",
        "/dev/ttys001",
    ] {
        assert!(!seatbelt.reads(path) && !seatbelt.writes(path), "{path}");
    }
    assert!(!seatbelt.allows("file-read-metadata", "/Users/ada/.ssh"));
}

#[test]
fn host_processes_and_services_are_out_of_reach() {
    let seatbelt = under(policy());
    for operation in ["signal", "process-info-pidinfo"] {
        assert!(
            seatbelt.allows(operation, "same-sandbox") && !seatbelt.allows(operation, "others")
        );
    }
    assert!(!seatbelt.allows("sysctl-read", "kern.procargs2"));
    assert!(seatbelt.allows("mach-lookup", "com.apple.bsd.dirhelper"));
    for service in ["SecurityServer", "trustd.agent", "coreservices.launchservicesd"] {
        assert!(!seatbelt.allows("mach-lookup", format!("com.apple.{service}")));
    }
}

#[test]
fn everyday_tools_get_what_they_ask_of_macos_with_the_network_off() {
    let seatbelt = under(policy());
    for (operation, subject) in [
        ("sysctl-read", "kern.sysv.semmns"),
        ("sysctl-read", "kern.ngroups"),
        ("mach-lookup", "com.apple.FSEvents"),
        ("mach-lookup", "com.apple.SystemConfiguration.configd"),
        ("file-read-data", "/dev"),
    ] {
        assert!(seatbelt.allows(operation, subject), "{subject}");
    }
    assert!(!seatbelt.reads("/dev/disk0"));
}

#[test]
fn the_chosen_developer_tools_can_be_run_but_not_changed() {
    let (app, cc) = ("/Volumes/x/Xcode 26.app", "/Volumes/x/Xcode 26.app/Contents/Developer/cc");
    let seatbelt = apply(&plan(&mac(), policy()).unwrap(), &runtime().developer_dir(app));
    assert!(seatbelt.reads(cc) && seatbelt.allows("file-map-executable", cc));
    assert!(!seatbelt.writes(cc) && !under(policy()).reads(cc));
    assert!(seatbelt.allows("file-read-metadata", "/Volumes/x") && !seatbelt.reads("/Volumes/x"));
}

#[test]
fn a_missing_protected_file_cannot_be_made_or_moved_in() {
    let seatbelt = under(policy());
    let creates = |name| seatbelt.allows("file-write-create", format!("{PROJECT}/{name}"));
    assert!(!creates(".envrc") && !creates(".vscode/tasks.json") && !creates(".vscode"));
    assert!(creates(".envrc.example") && creates(".vscode/extensions.json"));
}

#[test]
fn links_can_be_followed_and_one_to_a_protected_file_stays() {
    let fs = mac()
        .with("/Users/ada/app/sub/link", Entry::Symlink("../config/.env".into()))
        .with("/Volumes/disk/data", Entry::Symlink("/private/var/data".into()));
    let plan = plan(&fs, policy().protect("sub/link").read("/Volumes/disk/data")).unwrap();
    let seatbelt = apply(&plan, &runtime());
    for name in ["sub/link", "sub", "config", "config/.env", ""] {
        let path = format!("{PROJECT}/{name}");
        assert!(!seatbelt.allows("file-write-unlink", path.trim_end_matches('/')), "{name}");
    }
    for path in ["/Volumes/disk", "/Volumes/disk/data", "/var"] {
        assert!(seatbelt.allows("file-read-metadata", path) && !seatbelt.reads(path), "{path}");
    }
}

#[test]
fn sockets_devices_and_the_terminal_need_a_grant() {
    let plan = plan(&mac(), policy().socket("/tmp/agent.sock").device("/dev/cu.usb")).unwrap();
    let granted = apply(&plan, &runtime().terminal("/dev/ttys004").private_dir("/var/C/run"));
    let plain = under(policy().network(Network::Host));
    for (operation, path) in [
        ("network-outbound", "/private/tmp/agent.sock"),
        ("file-ioctl", "/dev/cu.usb"),
        ("file-write-data", "/dev/ttys004"),
        ("network-bind", "/private/var/C/run/own.sock"),
    ] {
        assert!(granted.allows(operation, path) && !plain.allows(operation, path), "{path}");
    }
    assert!(!granted.allows("network-outbound", "/Users/ada/app/daemon.sock"));
}

#[test]
fn each_network_mode_opens_only_its_ports() {
    let addresses =
        ["localhost:22", "localhost:3000", "localhost:3128", "localhost:5432", "192.0.2.1:3128"];
    let open = |policy, operation| {
        let runtime = runtime().proxy_port("3128".parse().unwrap());
        let seatbelt = apply(&plan(&mac(), policy).unwrap(), &runtime);
        addresses.into_iter().filter(|at| seatbelt.allows(operation, at)).collect::<Vec<_>>()
    };
    for lenient in [false, true] {
        for operation in ["network-outbound", "network-bind", "network-inbound"] {
            assert_eq!(open(policy().lenient(lenient), operation), [""; 0]);
            assert_eq!(
                open(policy().lenient(lenient).network(Network::Host), operation),
                addresses
            );
        }
    }
    assert_eq!(open(allow_list(), "network-outbound"), addresses[1..4]);
    assert_eq!(open(allow_list(), "network-bind"), ["localhost:3000"]);
    let resolver = "/private/var/run/mDNSResponder";
    assert!(under(policy().network(Network::Host)).allows("network-outbound", resolver));
    assert!(!under(policy()).allows("network-outbound", resolver));
}

#[test]
fn the_lenient_profile_keeps_system_folders_and_guards() {
    let seatbelt = under(policy().lenient(true).hide("config/.env"));
    assert!(seatbelt.reads("/Users/ada/.ssh/id") && seatbelt.writes("/private/tmp/x"));
    for path in ["/private/etc/hosts", "/usr/bin/git", "/System/x", "/Applications/x"] {
        assert!(seatbelt.reads(path) && !seatbelt.writes(path), "{path}");
    }
    assert!(!seatbelt.reads("/Users/ada/app/config/.env"));
    assert!(!seatbelt.allows("file-write-unlink", "/Users/ada/main"));
    assert!(!seatbelt.allows("signal", "others"));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let fs = mac();
    let refusal = |plan, runtime| Profile::new(&plan, &runtime).unwrap_err().to_string();
    let other = policy().build().unwrap().plan(&host(&fs), Engine::Landlock, &Features::default());
    assert!(refusal(other.unwrap(), runtime()).contains("the landlock engine"));
    assert!(refusal(plan(&fs, allow_list()).unwrap(), runtime()).contains("no proxy port"));
    for (home, cause) in
        [("", "absolute"), ("home", "absolute"), ("/a/../b", "absolute"), ("/Users/ada", "holds")]
    {
        let refusal = refusal(plan(&fs, policy()).unwrap(), Runtime::new(home, "/tmp/run"));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn the_command_follows_the_options_unchanged() {
    let profile = Profile::new(&plan(&mac(), policy()).unwrap(), &runtime()).unwrap();
    let args = profile.args(["-p", "a b", ""]);
    assert_eq!(args[args.len() - 4..], ["--", "-p", "a b", ""]);
    assert!(!profile.text().contains("/Users/ada"));
}

#[test]
fn snapshot() {
    let plan = plan(&mac(), allow_list().hide("config/.env").socket("/tmp/agent.sock")).unwrap();
    let runtime = runtime().proxy_port("3128".parse().unwrap());
    insta::assert_snapshot!("allow_list", Profile::new(&plan, &runtime).unwrap());
}
