//! Turning a failed step into an error with a cause and a remedy.

use std::ffi::OsString;
use std::path::Path;

use nix::errno::Errno;
use sbx_argv::quote;
use sbx_detect::Bwrap;
use sbx_launch::unix::{Failure, Step};
use sbx_policy::{Engine, Error, ErrorKind, Plan};

use crate::diagnosis::{self, BwrapError, Cause, Fault, Retry, Symptom};
use crate::host::Caller;
use crate::selection::StartError;

fn errno(failure: &Failure) -> Option<Errno> {
    failure.errno.map(Errno::from_raw)
}

fn is_exhaustion(failure: &Failure) -> bool {
    use Errno::{EAGAIN, EDQUOT, EMFILE, ENFILE, ENOMEM};
    matches!(errno(failure), Some(EMFILE | ENFILE | ENOMEM | EAGAIN | EDQUOT))
}

/// What bubblewrap said, if it was bubblewrap that failed.
pub(super) fn of_bwrap(failure: &Failure, plan: &Plan) -> Option<BwrapError> {
    (failure.step == Step::Bwrap).then(|| BwrapError::parse(&failure.cause, plan))
}

/// Why another attempt may work.
pub(super) fn retry(failure: &Failure, bwrap: Option<&BwrapError>) -> Option<Retry> {
    match failure.step {
        Step::Overlay | Step::Layer => Some(Retry::OverlayRefused),
        Step::PlaceGuard | Step::Claim => Some(Retry::PathRaced),
        _ => bwrap?.retry,
    }
}

/// The error for a sandbox that did not come up. Only a host that lacks the feature gives
/// [`ErrorKind::EngineUnavailable`], which lets the next engine be tried.
pub(super) fn of_setup(failure: &Failure, bwrap: Option<&BwrapError>, caller: &Caller) -> Error {
    diagnose(failure, bwrap, caller).map_or_else(|| undiagnosed(failure), |(_, error)| error)
}

/// As [`of_setup`], for an init that was never made. bubblewrap begins with the same call, but may
/// well get past a later one that fails here.
pub(super) fn of_clone(failure: &Failure, caller: &Caller) -> StartError {
    let Some((cause, error)) = diagnose(failure, None, caller) else {
        return undiagnosed(failure).into();
    };
    // AppArmor may exempt bubblewrap, and a setuid one needs no user namespace.
    let is_general = failure.step == Step::Namespaces
        && matches!(
            cause,
            Cause::NamespaceDisabled(_) | Cause::UnprivilegedUsernsDisabled | Cause::Seccomp
        )
        && !caller.env.programs("bwrap").any(|path| Bwrap::is_setuid(&path));
    StartError { error, shared_by: is_general.then_some(Engine::Bwrap) }
}

/// What this host lacks, if the step is one that depends on that.
fn diagnose(
    failure: &Failure,
    bwrap: Option<&BwrapError>,
    caller: &Caller,
) -> Option<(Cause, Error)> {
    let symptom = match failure.step {
        _ if is_exhaustion(failure) => return None,
        Step::Namespaces | Step::IdMaps | Step::Proc | Step::Root | Step::Loopback => {
            Symptom::Step(failure.step, errno(failure).unwrap_or(Errno::UnknownErrno))
        }
        _ => Symptom::Bwrap(bwrap.filter(|error| error.fault != Fault::UserPath)?),
    };
    let sbx = std::env::current_exe().unwrap_or_default();
    Some(diagnosis::diagnose(Path::new("/"), &caller.env, symptom, &sbx))
}

fn undiagnosed(failure: &Failure) -> Error {
    let (kind, hint) = match failure.step {
        _ if is_exhaustion(failure) => {
            (ErrorKind::Setup, "raise this host's limits on open files, processes or memory")
        }
        Step::Seccomp | Step::Landlock => {
            (ErrorKind::EngineUnavailable, "use a kernel that has it, or another engine")
        }
        Step::LandlockRule => (ErrorKind::Setup, "leave that path out, or use another engine"),
        Step::Layer => (
            ErrorKind::Unenforceable,
            "overlays need Linux 5.11, no mount beneath the folder, and sbx's state on a local disk (SBX_HOME moves it)",
        ),
        Step::Users => (
            ErrorKind::Setup,
            "let other runs in the workspace end, and check /etc/subuid and /etc/subgid",
        ),
        Step::Helper => (
            ErrorKind::Setup,
            "call sbx_exec::init() first thing in main, or name an sbx of the same version as the helper",
        ),
        Step::Mount | Step::PlaceGuard | Step::Overlay | Step::Bwrap => (
            ErrorKind::Setup,
            "check that the path exists and that you may enter every folder above it",
        ),
        _ => (ErrorKind::Setup, "try again; `sbx doctor` checks this host"),
    };
    Error::new(kind, failure.to_string(), hint)
}

/// As [`of_command`], with advice for a program that is missing.
pub(super) fn of_start(failure: &Failure, programs: &[OsString], has_image: bool) -> Error {
    match (failure.step, errno(failure)) {
        (Step::Interpreter, _) => {
            let hint = match has_image {
                true => "install the program on its #! line, or its loader, in the image",
                false => {
                    "grant the folder of the program on its #! line, or of its loader, with --read"
                }
            };
            Error::new(ErrorKind::NotFound, failure.to_string(), hint)
        }
        (Step::Exec, Some(Errno::ENOENT | Errno::ENOTDIR)) => not_found(programs, has_image),
        _ => of_command(failure),
    }
}

/// The error for a command that did not start, or whose supervision broke.
pub(super) fn of_command(failure: &Failure) -> Error {
    let error = |kind, hint: &str| Error::new(kind, failure.to_string(), hint);
    match (failure.step, errno(failure)) {
        (Step::Exec, Some(Errno::E2BIG)) => {
            error(ErrorKind::Invalid, "put the data or script in a file")
        }
        (Step::Exec, _) => error(
            ErrorKind::NotExecutable,
            "check that it is a program with execute permission, in a granted folder",
        ),
        (Step::StartDir, _) => error(
            ErrorKind::Setup,
            "start in a folder that exists inside, and that the command may enter",
        ),
        (Step::Users, _) => error(
            ErrorKind::Unenforceable,
            "start it on an image, with --map-users and the native engine",
        ),
        (Step::Helper, _) => error(ErrorKind::Setup, "use the same version of sbx throughout"),
        (Step::Guards, _) => error(
            ErrorKind::Setup,
            "the run was ended so that the path stays guarded; run it again",
        ),
        _ => {
            error(ErrorKind::Setup, "check this host's limits on open files, processes and memory")
        }
    }
}

fn not_found(programs: &[OsString], has_image: bool) -> Error {
    let name = programs.last().cloned().unwrap_or_default();
    let on_host = match name.to_str() {
        Some(name) if !name.contains('/') => sbx_detect::Environment::current().find_program(name),
        _ => Some(name.clone().into()),
    };
    let real = on_host.and_then(|path| path.canonicalize().ok());
    let hint = match real.as_deref().and_then(Path::parent) {
        Some(_) if has_image => {
            "the host has it, but the image does not; install it there".to_owned()
        }
        Some(dir) => format!(
            "the host has it in a folder that is not shared; grant that with --read {}",
            quote(dir)
        ),
        None if name.as_encoded_bytes().contains(&b' ') => {
            "to run a shell command line, use -c".to_owned()
        }
        None => "check the spelling and PATH".to_owned(),
    };
    Error::new(ErrorKind::NotFound, format!("{name:?} was not found in the sandbox"), hint)
}
