//! `--ask`, with tmux as the user's terminal, and changing the hosts of a running instance.

use sbx_testkit::Ran;

use crate::world::{ALL, World, each};

const PINS: &str = "export SBX_ADD_HOST=one.test:127.0.0.1,two.test:127.0.0.1,three.test:127.0.0.1";

/// `open` starts a command in the terminal, `see` waits for a text on its screen, and `answer`
/// waits for the question about a host and types a line.
const TERMINAL: &str = r#"
tmux() { command tmux -S "$TMPDIR/tmux$$" -f /dev/null "$@"; }
trap 'tmux kill-server' EXIT
open() { export -f run; printf '%s\necho "ended with $?"; read' "$1" > "$TMPDIR/open.sh"; tmux new -d -x 80 -y 20 bash "$TMPDIR/open.sh"; }
screen() { tmux capture-pane -p; }
await() { until eval "$1"; do [ $SECONDS -lt 60 ] || { echo "never: $1"; screen; exit 1; }; sleep 0.02; done; }
see() { text=$1; await 'screen | grep -qF -- "$text"'; }
answer() { see "    $1"; see 'press Enter'; tmux send "$2" Enter; }
"#;

fn at_terminal(world: &World<'_>, inside: &str, script: &str) -> Ran {
    world.scene.file("home/project/inside.sh", inside);
    world.script(&format!("{PINS}; rm -f go drawn; {TERMINAL} {script}"))
}

#[test]
fn an_answer_holds_for_the_run_or_for_the_project() {
    let inside = "for host in one.test:8080 two.test three.test one.test:8080 three.test; do
        for again in 1 2; do (curl -fs http://$host/hello || echo no) & done; wait; done | xargs";
    each(ALL, &["tmux"], |world| {
        let script = "open 'echo before; run --ask bash inside.sh'
            answer one.test:8080 o; answer two.test always; answer three.test n
            see ended; screen | grep .; $BIN allow --list; $BIN allow --revoke";
        let expected = "before\nhello hello hello hello no no hello hello no no\nended with 0\nproject  allow_host  two.test";
        assert_eq!(at_terminal(world, inside, script).ok(), expected);
    });
}

#[test]
fn the_command_can_neither_draw_over_the_question_nor_answer_it_nor_read_the_answer() {
    // It hides text, leaves a sequence open, has the terminal send replies, and writes through a pipe.
    let inside = r#"stty -echo; printf '\e[8m\e(0\e[5;6r\e[6n\e[c\e]0;open' >&2
        curl -fs http://one.test/hello > got &
        until [ -e go ]; do sleep 0.01; done
        printf '\e[2J\e[6nFAKE\na\n' | tee /dev/tty; curl -s http://10.0.0.1/ &
        python3 -c 'import fcntl, termios; [fcntl.ioctl(0, termios.TIOCSTI, key) for key in (b"a", b"\n")]' 2> /dev/null &
        touch drawn; wait; head -n 1 > typed"#;
    each(&["native", "landlock"], &["tmux"], |world| {
        let script = "open 'run --ask bash inside.sh | cat'
            see 'press Enter'; touch go; await '[ -e drawn ]'
            tmux send Escape '[' I x BSpace n; see 'Enter: n'; screen | grep -c -e FAKE -e denied || true
            tmux send Enter; await '! screen | grep -q press.Enter'
            tmux send later Enter; await '[ -s typed ]'; cat got; grep -o '[a-z]*$' typed";
        let shown = at_terminal(world, inside, script).ok();
        assert!(
            shown.starts_with("0\n") && shown.ends_with("later") && !shown.contains("hello"),
            "{shown}"
        );
    });
}

#[test]
fn a_full_screen_program_is_whole_again_afterwards() {
    let program = r#"
import curses, subprocess
def main(window):
    window.addstr(0, 0, "top of the screen")
    window.addstr(15, 30, "further down")
    while (key := window.getch()) != ord("q"):
        if key == ord("f"):
            subprocess.Popen("curl -fs http://one.test/hello > got", shell=True)
curses.wrapper(main)
"#;
    each(&["native"], &["tmux"], |world| {
        world.scene.file("home/project/full.py", program);
        let script = "open 'echo before; run --ask python3 full.py'; see further; before=$(screen)
            tmux send f; answer one.test o; see further; see top; [ \"$(screen)\" = \"$before\" ]
            await '[ -s got ]'; tmux send q; see 'ended with 0'; see before";
        at_terminal(world, "", script).ok();
    });
}

#[test]
fn a_question_outlasts_a_stop_and_ends_with_its_command_or_with_ctrl_c() {
    each(&["native"], &["tmux"], |world| {
        let inside = "curl -s http://one.test/hello & until [ -e go ]; do sleep 0.01; done; kill -STOP $$; wait";
        let script = "open 'set -m; $BIN run --ask bash inside.sh; echo Stopped; read; fg'; see 'press Enter'; touch go; see Stopped
            tmux send Enter; answer one.test o; see hello";
        at_terminal(world, inside, script).ok();

        let inside = "curl -s http://one.test/ & until [ -e go ]; do sleep 0.01; done; echo last words; exit 3";
        let script = "open 'run --ask bash inside.sh'; see 'press Enter'; touch go; see 'ended with 3'; see 'last words'";
        at_terminal(world, inside, script).ok();

        let inside = "curl -fs http://one.test/hello || curl -fs http://two.test/hello";
        let script = "open 'run --ask bash inside.sh'; see 'press Enter'; tmux send C-c; see ended; see two.test:80";
        at_terminal(world, inside, script).ok();
    });
}

#[test]
fn with_no_terminal_it_is_denied() {
    each(ALL, &[], |world| {
        let ran =
            world.script(&format!("{PINS}; echo a | run --ask curl -fs http://one.test/hello"));
        ran.fails().says("--allow-host one.test");
    });
}

#[test]
fn a_host_is_added_to_a_running_instance_and_withdrawn_with_its_connections() {
    let holder = r#"
import http.client, os, urllib.parse
proxy = urllib.parse.urlsplit(os.environ.get("HTTP_PROXY", "//one.test:7000"))
server = http.client.HTTPConnection(proxy.hostname, proxy.port)
if proxy.password:
    login = __import__("base64").b64encode(f"sbx:{proxy.password}".encode()).decode()
    server.set_tunnel("one.test", 7000, {"Proxy-Authorization": "Basic " + login})
server.connect()
open("connected", "w")
try:
    server.sock.recv(1)
except ConnectionResetError:
    pass
"#;
    each(ALL, &[], |world| {
        world.scene.file("home/project/hold.py", holder);
        let script = format!(
            r#"{PINS}; rm -f connected; $BIN start box --engine {} --ask; trap '$BIN stop box' EXIT
            fetch() {{ $BIN exec box curl -fs http://one.test/hello || echo no; }}
            fetch; $BIN allow --instance box --allow-host one.test,one.test:7000; fetch
            $BIN exec box --timeout 60s python3 hold.py & until [ -e connected ]; do sleep 0.01; done
            $BIN allow --instance box --revoke --allow-host one.test:7000; wait $!; fetch
            $BIN allow --instance box --revoke; fetch; $BIN allow --list"#,
            world.engine
        );
        let row = "instance  allow_host  one.test";
        assert_eq!(
            world.script(&script).ok(),
            format!("no\n{row}\n{row}:7000\nhello\n{row}\nhello\nno")
        );
    });
}

#[test]
fn a_change_that_would_not_hold_is_refused() {
    each(&["native"], &[], |world| {
        for (start, change, cause) in [
            ("", "--allow-host one.test", "start it with --ask"),
            ("--allow-host 127.0.0.1:80", "--revoke --allow-host 127.0.0.1:80", "only names"),
            ("--allow-host '*.test'", "--revoke --allow-host one.test", "has no rule one.test"),
            ("--ask", "--read /", "only --allow-host"),
        ] {
            let script = format!(
                "$BIN start box {start}; trap '$BIN stop box' EXIT; $BIN allow --instance box {change}"
            );
            world.script(&script).refuses(&[cause]);
        }
    });
}
