//! What this program does when it is started under the name `actor`, `bash` or `wsl`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use sbx_exec::{Policy, Sandbox};
use serde_json::json;

use crate::scene::wait_until;

/// Long enough to outlast any test, and short enough that a failed one leaves nothing for good.
const LINGER: Duration = Duration::from_secs(120);

pub(crate) fn act_if_asked() {
    let me = std::env::current_exe().unwrap();
    let args: Vec<String> = std::env::args().skip(1).collect();
    match me.file_stem().and_then(|name| name.to_str()) {
        Some("actor") => exit(act(&args.iter().map(String::as_str).collect::<Vec<_>>())),
        Some("bash") => exit(act(&["describe"])),
        Some("wsl") => exit(crate::wsl::stand_in(me.parent().unwrap(), &args)),
        _ => {}
    }
}

/// The arguments, variables and folder of this process.
pub(crate) fn description() -> String {
    let env: BTreeMap<_, _> = std::env::vars().collect();
    let args: Vec<_> = std::env::args().skip(1).collect();
    json!({"args": args, "env": env, "dir": std::env::current_dir().unwrap()}).to_string()
}

fn again(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(role);
    command
}

fn act(args: &[&str]) -> i32 {
    match args {
        ["describe", ..] => println!("{}", description()),
        ["exit", code] => return code.parse().unwrap(),
        ["cat"] => drop(io::copy(&mut io::stdin(), &mut io::stdout()).unwrap()),
        ["flood"] => {
            io::stdout().write_all(format!("head{}tail", "x".repeat(1 << 20)).as_bytes()).unwrap();
            io::stderr().write_all(b"\xff\xfe").unwrap();
        }
        // Leaves a grandchild whose parent has gone.
        ["orphan", then] => {
            again("parent").status().unwrap();
            wait_until("the grandchild runs", || fs::exists("held").unwrap());
            println!("started");
            if *then == "stay" {
                std::thread::sleep(LINGER);
            }
        }
        ["start-and-kill"] => {
            let sandbox = Sandbox::new(Policy::builder(".").build().unwrap()).unwrap();
            let mut child = sandbox.command("linger").spawn().unwrap();
            child.kill();
            return child.wait().unwrap().exit_code();
        }
        ["parent"] => drop(again("hold").spawn().unwrap()),
        ["hold"] => {
            let lock = File::create("lock").unwrap();
            lock.lock().unwrap();
            fs::write("held", "").unwrap();
            std::thread::sleep(LINGER);
        }
        ["allocate"] => {
            return Vec::<u8>::new().try_reserve(std::hint::black_box(512 << 20)).map_or(1, |()| 0);
        }
        ["spawn"] => {
            return again("exit")
                .arg("0")
                .status()
                .map_or(1, |status| i32::from(!status.success()));
        }
        ["burn"] => {
            let began = Instant::now();
            while began.elapsed() < Duration::from_secs(3) {}
        }
        _ => panic!("no such role: {args:?}"),
    }
    io::stdout().flush().unwrap();
    0
}
