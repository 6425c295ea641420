//! Interactive use, on a real pseudo-terminal under a shell with job control.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use sbx_testkit::{Background, has_programs, wait_until};

use crate::case::Need::{Distinct, HostTools, Kept, Mounts, OneShot};
use crate::case::{Case, conform};

struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
    _shell: Background,
}

impl Terminal {
    /// An interactive bash on the host, in which `sandbox` runs sbx.
    fn open(case: &Case) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        let mut shell = case.host_shell(&[], "export -f sandbox; declare -p words > ~/rc; exec setsid -c bash --rcfile ~/rc --noediting -i");
        case.own(&nix::unistd::ttyname(&pty.slave).unwrap());
        shell
            .stdin(pty.slave.try_clone().unwrap())
            .stdout(pty.slave.try_clone().unwrap())
            .stderr(pty.slave);
        let (keyboard, screen) = (File::from(pty.master), Arc::new(Mutex::new(String::new())));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut buffer) {
                *shown.lock().unwrap() += &String::from_utf8_lossy(&buffer[..read]);
            }
        });
        Self { keyboard, screen, _shell: shell.spawn().unwrap().into() }
    }

    /// Types `keys`, and waits for `text` to appear after what was last waited for.
    #[track_caller]
    fn enter(&mut self, keys: &str, text: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        wait_until(&format!("{text:?} follows {keys:?}"), || {
            let mut screen = self.screen.lock().unwrap();
            screen.find(text).map(|at| drop(screen.drain(..at + text.len()))).is_some()
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        println!("the screen ends with {:?}", self.screen.lock().map(|screen| screen.clone()));
    }
}

#[test]
fn a_shell_has_its_own_terminal_with_job_control() {
    conform(&[HostTools], |case| {
        let mut terminal = Terminal::open(case);
        terminal.enter("stty rows 31 cols 97; export OUTER=$(stat -Lc %d.%i /dev/stdin) SETTINGS=$(stty -g); echo $((1))ready\n", "1ready");
        terminal.enter(
            "sandbox -- env OUTER=$OUTER PS1='$((1))in>' bash --norc --noediting; echo status=$?\n",
            "1in>",
        );
        terminal
            .enter("[ $(stat -Lc %d.%i /dev/stdin) != $OUTER ] && stty size > /dev/tty\n", "31 97");
        terminal.enter("sh -c 'echo $((1))on; exec sleep 100'\n", "1on");
        terminal.enter("\x1a", "Stopped");
        terminal.enter("kill -9 %1; sh -c 'echo $((2))on; exec sleep 100'\n", "2on");
        terminal.enter("\x03", "1in>");
        terminal.enter("echo last=$?\n", "last=130");
        terminal.enter("stty -echo intr undef; exit 3\n", "status=3");
        terminal.enter("[ $SETTINGS = $(stty -g) ] && echo $((1))restored\n", "1restored");
    });
}

#[test]
fn a_resize_and_ctrl_z_reach_through_sbx() {
    conform(&[HostTools], |case| {
        let mut terminal = Terminal::open(case);
        let resize = "(until [ -e started ]; do sleep 0.02; done; stty -F /dev/tty cols 111) &";
        // No `sleep`: a SIGINT just as bash begins to wait for a child can hang it for good.
        let command = "trap \"stty size\" WINCH; trap \"echo $((1))again\" CONT; trap exit INT; touch started; while :; do :; done";
        terminal.enter(
            &format!("trap '' TTOU; {resize} trap - TTOU; \"${{words[@]}}\" -c '{command}'\n"),
            "0 111",
        );
        terminal.enter("\x1a", "Stopped");
        terminal.enter("fg\n", "1again");
        terminal.enter("\x03", "\n");
        wait_until("the shell is back", || {
            terminal.keyboard.write_all(b"touch back\n").unwrap();
            case.project().join("back").exists()
        });
    });
}

#[test]
fn a_pipeline_shares_the_terminal_and_a_prompt_still_works() {
    conform(&[HostTools], |case| {
        let mut terminal = Terminal::open(case);
        terminal.enter("sandbox -c 'echo $((1))ask >&2; read line; read -sp $((2))ask key; echo got $line $key' | tr a-z A-Z\n", "1ask");
        terminal.enter("plain\n", "2ask");
        terminal.enter("hidden\r", "GOT PLAIN HIDDEN");
    });
}

#[test]
fn nothing_can_be_typed_into_the_users_terminal() {
    if !has_programs(&["python3"]) {
        return;
    }
    conform(&[HostTools], |case| {
        case.file("home/project/type.py", "import fcntl, termios\nfor key in b'touch typed\\n': fcntl.ioctl(0, termios.TIOCSTI, bytes([key]))\n");
        let mut terminal = Terminal::open(case);
        terminal.enter("sandbox -- python3 type.py; echo $((1))over\n", "1over");
        terminal.enter("echo $((2))over\n", "2over");
        assert!(!case.project().join("typed").exists());
        // Recent kernels keep this from ordinary users altogether.
        if case.who == sbx_testkit::Who::Root {
            terminal.enter("python3 type.py; echo $((3))over\n", "3over");
            wait_until("the control has typed", || case.project().join("typed").exists());
        }
    });
}

#[test]
fn sbx_shell_starts_the_users_shell() {
    conform(&[HostTools, OneShot], |case| {
        let mut terminal = Terminal::open(case);
        terminal.enter("SHELL=/bin/sh \"${words[0]}\" shell -e 'PS1=$((1))in>' \"${words[@]:2}\"; echo status=$?\n", "1in>");
        terminal.enter("echo $0 $SBX; exit 4\n", "/bin/sh 1");
        terminal.enter("", "status=4");
    });
}

#[test]
fn a_held_change_is_offered_at_once() {
    crate::git::holding(&[HostTools], |case| {
        let mut terminal = Terminal::open(case);
        for (text, answer, status) in [("one", "n\n", "1over"), ("two", "y\n", "0over")] {
            let line = format!("sandbox -c 'echo {text} > .envrc'; test -e .envrc; echo $?over\n");
            terminal.enter(&line, &format!("+{text}"));
            terminal.enter("", "apply this now?");
            terminal.enter(answer, status);
        }
    });
}

#[test]
fn sbx_shell_shows_where_it_is_and_remembers() {
    conform(&[Kept("file_read"), HostTools, OneShot, Distinct], |case| {
        let mut terminal = Terminal::open(case);
        let shell =
            "EDITOR=ed SHELL=/bin/bash \"${words[0]}\" shell \"${words[@]:2}\"; echo status=$?\n";
        terminal.enter(shell, "[sbx] ");
        terminal.enter("", "project");
        terminal.enter("echo $((1))$EDITOR; exit 4\n", "1ed");
        terminal.enter("", "status=4");
        terminal.enter(shell, "[sbx] ");
        terminal.enter("history\n", "exit 4");
    });
}

#[test]
fn a_person_hears_of_held_changes_and_of_a_server_out_of_reach_and_picks_grants() {
    if !has_programs(&["python3"]) {
        return;
    }
    conform(&[Mounts, OneShot, Distinct], |case| {
        let mut terminal = Terminal::open(case);
        terminal.enter("sandbox --cow touch new\n", "`sbx diff`");
        terminal.enter("sandbox python3 -m http.server 8123; echo $((1))over\n", "add -p 8123");
        terminal.enter("\x03", "\n");
        case.host("touch ~/{a,b}").ok();
        wait_until("the shell is back", || {
            terminal.keyboard.write_all(b"touch back\n").unwrap();
            case.project().join("back").exists()
        });
        terminal.enter("sandbox cat ~/a ~/b; \"${words[0]}\" allow\n", "home/a. Allow it?");
        terminal.enter("n\n", "home/b. Allow it?");
        terminal.enter("y\n", "granted --read");
        case.run(&[], "cat ~/b && ! cat ~/a").ok();
    });
}
