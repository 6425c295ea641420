//! Each failure on each fixture host gets its cause and its remedy.

use std::path::Path;

use nix::errno::Errno::{self, EACCES, EINVAL, ENOENT, ENOSPC, ENOSYS, EPERM};
use sbx_detect::host::Namespace;
use sbx_launch::unix::Step::{self, IdMaps, Loopback, Namespaces, Proc, Root};
use sbx_policy::{Engine, Entry, Error, Features, Host, MemoryFs, Policy, User};

use super::{BwrapError, Cause, Fault, Retry, Symptom};

const UBUNTU: &str = "ubuntu-24.04";

fn diagnose(name: &str, symptom: Symptom<'_>, sbx: &str) -> (Cause, Error) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/hosts").join(name);
    let env = (name == "podman").then_some(("container", "podman")).into_iter().collect();
    let (cause, error) = super::diagnose(&root, &env, symptom, Path::new(sbx));
    assert!(![error.message(), error.hint()].concat().contains(char::is_control), "{error}");
    (cause, error)
}

fn failed(name: &str, step: Step, errno: Errno) -> (Cause, Error) {
    diagnose(name, Symptom::Step(step, errno), "/usr/local/bin/sbx")
}

/// Reads `stderr` against a plan with a hidden file, and with a cache if `has_cache`.
fn parse(stderr: &str, has_cache: bool) -> BwrapError {
    let folders = ["/usr", "/srv/cache", "/srv/overlay"];
    let fs = folders.iter().fold(MemoryFs::default(), |fs, dir| fs.with(dir, Entry::Dir));
    let fs = fs.with("/srv/overlay/.env", Entry::File);
    let host = Host::new(&fs, User::new(1000, 1000, "dev", "/home/dev"), "/srv/overlay");
    let policy = Policy::builder("/srv/overlay").hide(".env");
    let policy = if has_cache { policy.cache("/srv/cache") } else { policy }.build().unwrap();
    BwrapError::parse(stderr, &policy.plan(&host, Engine::Bwrap, &Features::default()).unwrap())
}

fn bwrap(name: &str, stderr: &str) -> (Cause, Error) {
    diagnose(name, Symptom::Bwrap(&parse(stderr, false)), "/usr/local/bin/sbx")
}

fn details((_, error): (Cause, Error)) -> String {
    error.details().unwrap().to_owned()
}

#[test]
fn bubblewraps_words_say_whether_to_retry_and_what_is_to_blame() {
    let overlay = "bwrap: Can't make overlay mount on /newroot/srv/cache: Invalid argument";
    assert_eq!(parse(overlay, true).retry, Some(Retry::OverlayRefused));
    let raced = Some(Retry::PathRaced);
    for (words, retry, fault) in [
        ("Can't create file at /srv/overlay/.env: No such file", raced, Fault::UserPath),
        ("Race condition binding dirfd", raced, Fault::Unknown),
        (
            "Can't bind mount /proc/self/fd/7 on /usr: Permission denied",
            raced,
            Fault::Host(Root, EACCES),
        ),
        ("Can't bind mount /srv/overlay: Permission denied", None, Fault::UserPath),
        ("No permissions to create new namespace", None, Fault::Host(Namespaces, EPERM)),
    ] {
        let error = parse(&format!("bwrap: {words}\n"), false);
        assert_eq!((error.retry, error.fault), (retry, fault), "{words}");
    }
}

#[test]
fn a_failed_step_gets_its_cause_and_remedy() {
    let no_net = Cause::NamespaceDisabled(Namespace::Net);
    for (name, step, errno, cause, remedy) in [
        (UBUNTU, IdMaps, EACCES, Cause::AppArmorUserns, "profile for sbx"),
        (UBUNTU, Loopback, EPERM, Cause::AppArmorUserns, "sbx doctor"),
        (UBUNTU, Proc, EPERM, Cause::AppArmorUserns, "profile for sbx"),
        (UBUNTU, Namespaces, ENOSPC, Cause::NamespacesExhausted, "--allow-nested"),
        (UBUNTU, Root, ENOSYS, Cause::OldKernel, "--engine bwrap"),
        (UBUNTU, Root, ENOENT, Cause::Unknown, "another engine"),
        ("docker", Namespaces, EPERM, Cause::Seccomp, "seccomp=unconfined"),
        ("docker", Root, EACCES, Cause::AppArmorProfile, "apparmor=unconfined"),
        ("docker", Proc, EPERM, Cause::MaskedProc, "systempaths=unconfined"),
        ("podman", Proc, EPERM, Cause::MaskedProc, "unmask=ALL"),
        ("kubernetes", Namespaces, EPERM, Cause::Seccomp, "seccompProfile"),
        ("kubernetes", Proc, EPERM, Cause::MaskedProc, "procMount"),
        ("wsl1", Namespaces, EINVAL, Cause::Wsl1, "--set-version"),
        ("wsl2", Namespaces, EINVAL, Cause::Unknown, "another engine"),
        ("hardened", Namespaces, EPERM, Cause::UnprivilegedUsernsDisabled, "userns_clone=1"),
        ("hardened", Namespaces, ENOSPC, no_net, "user.max_net_namespaces="),
        ("no-userns", Namespaces, EINVAL, Cause::MissingNamespace(Namespace::User), "kernel"),
    ] {
        let (found, error) = failed(name, step, errno);
        assert_eq!(found, cause, "{name} {step:?} {errno}");
        assert!(error.hint().contains(remedy), "{error}");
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
        assert_eq!(bwrap(name, &format!("noise\nbwrap: {words}\r\n\n")).0, cause, "{words}");
    }
    assert_eq!(bwrap(UBUNTU, "bwrap: odd\x1b\n").1.message(), "bwrap failed: odd ");
    assert_eq!(bwrap(UBUNTU, "").1.message(), "bwrap failed: it gave no reason");
}

#[test]
fn apparmors_remedy_is_a_whole_profile_for_the_program_that_failed() {
    let own = details(failed(UBUNTU, IdMaps, EACCES));
    assert!(own.contains("sbx \"/usr/local/bin/sbx\" flags=(unconfined) {\n  userns,"));
    assert!(own.contains("\nEOF\nsudo apparmor_parser -r /etc/apparmor.d/sbx\n"));
    let packaged = details(bwrap(UBUNTU, "bwrap: setting up uid map: Permission denied"));
    assert!(packaged.contains("extra-profiles/bwrap-userns-restrict"));
    assert!(packaged.contains("--cow and workspaces on an image still fail"));
    assert!(own.contains("inherit the profile"));
}

#[test]
#[cfg(unix)]
fn the_packages_profile_is_not_overwritten_by_a_remedy() {
    let root = tempfile::tempdir().unwrap();
    let ubuntu = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/hosts").join(UBUNTU);
    std::os::unix::fs::symlink(ubuntu.join("proc"), root.path().join("proc")).unwrap();
    std::fs::create_dir_all(root.path().join(super::remedy::PACKAGED_PROFILE)).unwrap();
    for (sbx, remedy) in [("/usr/bin/sbx", "dpkg-reconfigure"), ("/opt/sbx", "before it in PATH")] {
        let said =
            details(diagnose(root.path().to_str().unwrap(), Symptom::Step(IdMaps, EACCES), sbx));
        assert!(said.contains(remedy) && !said.contains("sudo tee"), "{said}");
    }
}

#[test]
fn an_odd_path_cannot_widen_the_profile() {
    let remedy = details(diagnose(UBUNTU, Symptom::Step(IdMaps, EACCES), "/my bin/*\"\nEOF\n"));
    assert!(remedy.contains(r#"sbx "/my bin/\052\042\012EOF\012" flags"#));
}

#[test]
fn the_long_form_names_a_containers_next_obstacles() {
    let remedy = details(failed("docker", Namespaces, EPERM));
    for option in ["seccomp=", "apparmor=", "systempaths=", "--engine landlock"] {
        assert_eq!(remedy.matches(option).count(), 1, "{option}");
    }
}
