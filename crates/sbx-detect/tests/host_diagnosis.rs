//! Each failure on each fixture host gets its cause and its remedy.

use std::path::Path;

use sbx_detect::host::Step::{CreateNamespaces, Loopback, Mount, MountProc, WriteIdMaps};
use sbx_detect::host::{self, Cause, Diagnosis, Failure, Namespace, Step};

const EPERM: i32 = 1;
const ENOENT: i32 = 2;
const EACCES: i32 = 13;
const EINVAL: i32 = 22;
const ENOSPC: i32 = 28;
const ENOSYS: i32 = 38;
const UBUNTU: &str = "ubuntu-24.04";

fn diagnose_binary(name: &str, failure: Failure<'_>, sbx: &str) -> Diagnosis {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/hosts").join(name);
    let env = (name == "podman").then_some(("container", "podman")).into_iter().collect();
    let diagnosis = host::diagnose(&root, &env, failure, Path::new(sbx));
    assert!(!diagnosis.to_string().contains(char::is_control), "{diagnosis}");
    diagnosis
}

fn failed(name: &str, step: Step, errno: i32) -> Diagnosis {
    diagnose_binary(name, Failure::Step { step, errno }, "/usr/local/bin/sbx")
}

fn bwrap(name: &str, stderr: &str) -> Diagnosis {
    diagnose_binary(name, Failure::Bwrap(stderr), "/usr/local/bin/sbx")
}

#[test]
fn a_failed_step_gets_its_cause_and_remedy() {
    let no_net = Cause::NamespaceDisabled(Namespace::Net);
    for (name, step, errno, cause, remedy) in [
        (UBUNTU, WriteIdMaps, EACCES, Cause::AppArmorUserns, "profile for sbx"),
        (UBUNTU, Loopback, EPERM, Cause::AppArmorUserns, "sbx doctor"),
        (UBUNTU, MountProc, EPERM, Cause::AppArmorUserns, "profile for sbx"),
        (UBUNTU, CreateNamespaces, ENOSPC, Cause::NamespacesExhausted, "--allow-nested"),
        (UBUNTU, Mount, ENOSYS, Cause::OldKernel, "--engine bwrap"),
        (UBUNTU, Mount, ENOENT, Cause::Unknown, "another engine"),
        ("docker", CreateNamespaces, EPERM, Cause::Seccomp, "seccomp=unconfined"),
        ("docker", Mount, EACCES, Cause::AppArmorProfile, "apparmor=unconfined"),
        ("docker", MountProc, EPERM, Cause::MaskedProc, "systempaths=unconfined"),
        ("podman", MountProc, EPERM, Cause::MaskedProc, "unmask=ALL"),
        ("kubernetes", CreateNamespaces, EPERM, Cause::Seccomp, "seccompProfile"),
        ("kubernetes", MountProc, EPERM, Cause::MaskedProc, "procMount"),
        ("wsl1", CreateNamespaces, EINVAL, Cause::Wsl1, "--set-version"),
        ("wsl2", CreateNamespaces, EINVAL, Cause::Unknown, "another engine"),
        ("hardened", CreateNamespaces, EPERM, Cause::UnprivilegedUsernsDisabled, "userns_clone=1"),
        ("hardened", CreateNamespaces, ENOSPC, no_net, "user.max_net_namespaces="),
        ("no-userns", CreateNamespaces, EINVAL, Cause::MissingNamespace(Namespace::User), "kernel"),
    ] {
        let diagnosis = failed(name, step, errno);
        assert_eq!(diagnosis.cause(), cause, "{name} {step:?} {errno}");
        assert!(diagnosis.hint().contains(remedy), "{diagnosis}");
    }
}

#[test]
fn bubblewraps_words_get_their_cause() {
    for (name, words, cause) in [
        (UBUNTU, "setting up uid map: Permission denied", Cause::AppArmorUserns),
        (UBUNTU, "loopback: Failed RTM_NEWADDR: Operation not permitted", Cause::AppArmorUserns),
        (UBUNTU, "Can't find source path /mount: Permission denied", Cause::Unknown),
        (UBUNTU, "execvp mount: Permission denied", Cause::Unknown),
        ("docker", "No permissions to create new namespace, likely because", Cause::Seccomp),
        ("docker", "Creating new namespace failed: Operation not permitted", Cause::Seccomp),
        ("docker", "Failed to make / slave: Permission denied", Cause::AppArmorProfile),
        ("docker", "Can't mount proc on /newroot/proc: Operation not permitted", Cause::MaskedProc),
        (
            UBUNTU,
            "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)",
            Cause::NamespacesExhausted,
        ),
    ] {
        assert_eq!(bwrap(name, &format!("noise\nbwrap: {words}\r\n\n")).cause(), cause, "{words}");
    }
    assert_eq!(bwrap(UBUNTU, "bwrap: odd\x1b\n").message(), "bwrap failed: odd ");
    assert_eq!(bwrap(UBUNTU, "").message(), "bwrap failed: it gave no reason");
}

#[test]
fn apparmors_remedy_is_a_whole_profile_for_the_program_that_failed() {
    let own = failed(UBUNTU, WriteIdMaps, EACCES);
    assert!(own.details().contains("sbx \"/usr/local/bin/sbx\" flags=(unconfined) {\n  userns,"));
    assert!(own.details().contains("\nEOF\nsudo apparmor_parser -r /etc/apparmor.d/sbx\n"));
    let packaged = bwrap(UBUNTU, "bwrap: setting up uid map: Permission denied");
    assert!(packaged.details().contains("extra-profiles/bwrap-userns-restrict"));
}

#[test]
fn an_odd_path_cannot_widen_the_profile() {
    let failure = Failure::Step { step: WriteIdMaps, errno: EACCES };
    let diagnosis = diagnose_binary(UBUNTU, failure, "/my bin/*\"\nEOF\n");
    assert!(diagnosis.details().contains(r#"sbx "/my bin/\052\042\012EOF\012" flags"#));
}

#[test]
fn the_long_form_names_a_containers_next_obstacles() {
    let diagnosis = failed("docker", CreateNamespaces, EPERM);
    for option in ["seccomp=", "apparmor=", "systempaths=", "--engine landlock"] {
        assert_eq!(diagnosis.details().matches(option).count(), 1, "{option}");
    }
}
