//! What everyday tools need, and the landlock engine has to provide without namespaces.

use std::path::Path;

use sbx_testkit::{Run, Who, has_programs, skip};

use crate::abi::{LANDLOCK, NEWEST, on_abis, python};
use crate::case::AWAIT_GO;
use crate::case::Need::Distinct;

#[test]
fn the_commands_own_terminals_open_and_the_hosts_do_not() {
    const PROGRAM: &str = r#"
import fcntl, termios
master, terminal = os.openpty()
by_name = os.open(os.ttyname(terminal), os.O_RDWR | os.O_NOCTTY)
for end in [terminal, by_name]: os.write(end, b"x"); print(os.read(master, 1))
for flags in [os.O_RDWR | os.O_NOCTTY, os.O_RDWR, 3]:
    print(attempt(lambda: fcntl.ioctl(os.open(os.environ["OTHER"], flags), termios.TIOCGWINSZ, bytes(8))) != "ok")"#;
    on_abis(LANDLOCK, &[], &[1, 4, NEWEST], |case, _| {
        let other = nix::pty::openpty(None, None).unwrap();
        let name = nix::unistd::ttyname(&other.slave).unwrap();
        case.own(&name);
        let variable = format!("OTHER={}", name.display());
        let answers = python(case, &["-e", &variable], PROGRAM).ok();
        assert_eq!(answers, "b'x'\nb'x'\nTrue\nTrue\nTrue");
        let on_host = case.host(&format!("{variable} python3 inside.py")).ok();
        assert!(on_host.ends_with("False\nFalse\nFalse"), "{on_host}");
    });
}

#[test]
fn tmux_runs_a_session() {
    const SCRIPT: &str = "tmux new-session -d 'tty > seen; tmux wait-for -S done; cat'
        tmux wait-for done; tmux kill-server; cat seen";
    if has_programs(&["tmux"]) {
        on_abis(LANDLOCK, &[], &[1, NEWEST], |case, _| {
            let flags = ["--timeout", "1m", "-e", "SHELL=/bin/sh"];
            assert!(case.run(&flags, SCRIPT).ok().starts_with("/dev/pts/"));
        });
    }
}

#[test]
fn java_has_temporary_files_a_loopback_and_interfaces() {
    const PROGRAM: &str = r#"import java.net.*;
class T { public static void main(String[] arguments) throws Exception {
    java.io.File.createTempFile("abc", null);
    ServerSocket server = new ServerSocket(0);
    new Socket("localhost", server.getLocalPort());
    System.out.println(server.accept().isConnected() + " " + NetworkInterface.getByName("lo").isUp());
} }"#;
    if has_programs(&["java", "javac"]) {
        on_abis(LANDLOCK, &[Distinct], &[2], |case, _| {
            case.file("home/project/T.java", PROGRAM);
            case.set_env("TMPDIR", case.dir("with space"));
            assert_eq!(case.run(&[], "java -XX:TieredStopAtLevel=1 T.java").ok(), "true true");
        });
    }
}

#[test]
fn postgresql_makes_a_database_and_answers() {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let mut folders = versions.map(|version| version.path().join("bin"));
    let Some(programs) = folders.find(|folder| folder.join("initdb").exists()) else {
        return skip("PostgreSQL's server");
    };
    on_abis(LANDLOCK, &[Distinct], &[2], |case, _| {
        // It refuses to run as root, and needs the user to have a name.
        let has_account = case.command("id").arg("-un").run().code == 0;
        if case.who == Who::Root {
            return;
        }
        let wrapper = Path::new("/usr/lib")
            .join(format!("{}-linux-gnu/libnss_wrapper.so", std::env::consts::ARCH));
        let named = match (has_account, wrapper.exists()) {
            (true, _) => String::new(),
            (false, false) => return skip("an account, or libnss-wrapper"),
            (false, true) => format!(
                "echo me:x:$(id -u):$(id -g)::/:/bin/sh > passwd; : > group
                export LD_PRELOAD={} NSS_WRAPPER_PASSWD=$PWD/passwd NSS_WRAPPER_GROUP=$PWD/group",
                wrapper.display()
            ),
        };
        let script = format!(
            r#"set -e; {named}
            PATH={}:$PATH; initdb -N -A trust -D db >&2
            pg_ctl -D db -w -l log -o "-c listen_addresses= -k $TMPDIR" start >&2
            psql -h "$TMPDIR" -d postgres -Atqc 'create table t (); drop table t; select 6 * 7'"#,
            programs.display()
        );
        assert_eq!(case.run(&[], &script).ok(), "42");
    });
}

#[test]
fn only_the_commands_own_shared_memory_is_reached_and_it_goes_with_the_run() {
    const PROGRAM: &str = r#"
libc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_long
CREATE, STAT, REMOVE = 0o1600, 2, 0
def usable(id): return libc.shmat(id, None, 0) != -1, libc.shmctl(id, STAT, bytes(256)) == 0
if len(sys.argv) == 1:
    key = os.getpid() << 8; other = libc.shmget(key, 9, CREATE | 0o2000)
    try:
        inside = subprocess.check_output([*os.environ["WORDS"].split("\n"), "python3", "inside.py", str(key), str(other)], text=True)
        print(inside.split("\n")[0], usable(other), usable(int(inside.split("\n")[1])))
    finally:
        libc.shmctl(other, REMOVE, None)
else:
    key, other = map(int, sys.argv[1:]); own = libc.shmget(key + 1, 9, CREATE)
    print(usable(own), libc.shmget(key + 1, 9, CREATE) == own, usable(other), libc.shmget(key, 9, CREATE), libc.shmctl(other, REMOVE, None))
    print(own)"#;
    on_abis(LANDLOCK, &[Distinct], &[NEWEST], |case, _| {
        case.file("home/project/inside.py", [include_str!("attempt.py"), PROGRAM].concat());
        let script = r#"WORDS=$(printf '%s\n' "${words[@]}") python3 inside.py"#;
        let expected = "(True, True) True (False, False) -1 -1 (True, True) (False, False)";
        assert_eq!(case.host_shell(&[], script).run().ok(), expected);
    });
}

#[test]
fn nesting_is_refused_and_never_suggested() {
    on_abis(LANDLOCK, &[Distinct], &[NEWEST], |case, _| {
        case.run(&["--allow-nested"], "true").refuses(&["landlock", "--allow-nested"]);
        let denials = case.result(&[], "unshare -U true")["denials"].to_string();
        assert!(denials.contains("user namespaces") && !denials.contains("--allow"), "{denials}");
    });
}

#[test]
fn the_private_folders_keep_their_paths_unless_those_are_taken() {
    const SHOW: &str =
        r#"test ! -e "$TMPDIR/mine" && touch "$TMPDIR/mine" && echo "$HOME $TMPDIR""#;
    on_abis(LANDLOCK, &[Distinct], &[NEWEST], |case, _| {
        let paths = || case.run(&[], SHOW).ok();
        let usual = paths();
        assert_eq!(paths(), usual);
        case.dir("home/other");
        assert_ne!(case.run_in("home/other", &[], SHOW).ok(), usual);

        let script = format!(r#"{SHOW}; touch started; {AWAIT_GO}; rm "$TMPDIR/mine""#);
        let first = case.start(case.line(&[]), &script);
        assert_ne!(paths(), usual);
        case.file("home/project/go", "");
        assert_eq!(first.finish().ok(), usual);

        // As a run leaves it whose init was killed.
        let top = Path::new(usual.split(' ').next().unwrap()).parent().unwrap();
        let leave = format!("mkdir -p {0}/tmp; touch {0}/tmp/mine", top.display());
        case.host(&format!("{leave}; chmod a-w {}/tmp", top.display())).ok();
        assert_eq!(paths(), usual);

        std::os::unix::fs::symlink(case.path("outside"), top).unwrap();
        assert_ne!(paths(), usual);
        assert!(case.path("outside/abi.c").exists());
        std::fs::remove_file(top).unwrap();
        if Who::all().len() > 1 {
            case.host(&format!("{leave}; chmod -R a+rwx {}", top.display())).ok();
            std::os::unix::fs::chown(top, Some(1), None).unwrap();
            assert_ne!(paths(), usual);
            std::fs::remove_file(top.join("tmp/mine")).unwrap();
            std::fs::remove_dir_all(top).unwrap();
        }

        // Runs that start together race for the name.
        let together = format!("for _ in {{1..6}}; do sandbox -c '{SHOW}' & done; wait");
        assert_eq!(case.host_shell(&[], &together).run().ok().lines().count(), 6);
        assert_eq!(case.host("ls -A $TMPDIR").ok(), "");
    });
}

#[test]
fn a_file_that_cannot_be_made_is_told_with_its_remedy() {
    on_abis(LANDLOCK, &[Distinct], &[NEWEST], |case, _| {
        let script = format!("touch /tmp/{} ../../outside/new", sbx_testkit::marker());
        let denials = case.result(&[], &script)["denials"].take();
        assert_eq!(denials[0]["hint"], "use $TMPDIR, or add --write /tmp");
        assert_eq!(denials[1]["hint"], format!("--write {}", case.text("outside")));
    });
}
