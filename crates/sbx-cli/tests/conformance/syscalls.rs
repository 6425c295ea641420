//! Capabilities, and the system calls that are denied.

use sbx_testkit::{Who, has_programs};

use crate::case::Need::{Enforced, Mounts};
use crate::case::{Case, conform};

fn build_probe(case: &Case) {
    case.file("home/project/probe.c", include_str!("probe.c"));
    case.host("cc -o probe probe.c").ok();
}

#[test]
fn dangerous_calls_fail_with_an_error_that_programs_fall_back_from() {
    if !has_programs(&["cc"]) {
        return;
    }
    conform(&[Enforced("syscalls")], |case| {
        build_probe(case);
        let mut denied = vec![("clone3", "ENOSYS")];
        denied.extend(
            [
                "unshare",
                "clone",
                "keyctl",
                "io_uring",
                "tiocsti",
                "tiocsti_high_bits",
                "vsock",
                "prlimit_init",
            ]
            .map(|call| (call, "EPERM")),
        );
        // An ordinary user's bpf is often refused by the host too.
        denied.extend((case.who == Who::Root).then_some(("bpf", "EPERM")));
        denied.extend(cfg!(target_arch = "x86_64").then_some(("i386", "ENOSYS")));
        for (call, error) in denied {
            assert_eq!(case.run(&[], &format!("exec ./probe {call}")).ok(), error, "{call}");
            // A host that refuses some of these itself, as Docker does, leaves no control.
            if std::env::var_os("SBX_TEST_RESTRICTED_HOST").is_some() {
                continue;
            }
            assert_ne!(
                case.host(&format!("./probe {call}; true")).stdout.trim(),
                error,
                "{call} on the host"
            );
        }
        assert_eq!(
            case.run(&[], "exec ./probe ptrace_init ptrace_child bpf").ok(),
            "EPERM\nok\nEPERM"
        );
        // No control: few kernels have x32 at all.
        if cfg!(target_arch = "x86_64") {
            assert_eq!(case.run(&[], "./probe x32").ok(), "ENOSYS");
        }
    });
}

#[test]
fn nested_namespaces_work_when_allowed() {
    conform(&[Enforced("syscalls"), Mounts], |case| {
        // Mapping uid 0 takes a capability, which root does not have inside.
        let probe = if case.who == Who::Root {
            "unshare -U true"
        } else {
            "unshare -Urm mount -t tmpfs none /tmp"
        };
        case.run(&[], probe).fails();
        case.run(&["--allow-nested"], probe).ok();
        case.file("home/project/.envrc", "");
        case.run(
            &["--allow-nested"],
            "unshare -Urm sh -c 'umount .envrc || mount -o remount,rw .envrc'",
        )
        .fails();
    });
}

#[test]
fn no_capability_is_left_even_for_root() {
    conform(&[Enforced("syscalls")], |case| {
        let probe =
            "grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status | cut -f2 | sort -u";
        assert_eq!(case.run(&[], probe).ok(), "0000000000000000\n1");
        assert_ne!(case.host(probe).ok(), "0000000000000000\n1");
    });
}

#[test]
fn root_cannot_remount_or_reconfigure_the_kernel() {
    conform(&[Enforced("syscalls"), Enforced("file_write")], |case| {
        let outside = case.text("outside");
        case.run(
            &["--read", &outside],
            &format!("mount -o remount,bind,rw {outside}; touch {outside}/x"),
        )
        .fails();
        // Each would change nothing even if it got through.
        let probes = [
            ": >> /proc/sys/kernel/core_pattern",
            ": >> /proc/sys/vm/swappiness",
            "chmod u+r /proc/version",
            "chmod u+r /dev/null",
        ];
        probes.iter().for_each(|probe| drop(case.run(&[], probe).fails()));
        if case.who == Who::Root {
            case.host("test -w /proc/sys/kernel/core_pattern && test -O /proc/version && test -O /dev/null").ok();
        }
    });
}
