//! What a container can see and change.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;

use sbx_testkit::{Run, Who};

#[test]
fn the_default_container_is_the_users_and_has_no_privileges() {
    for &who in Who::all() {
        let dock = dock!(who);
        dock.init_git();
        dock.file("home/.config/git/ignore", "*.log\n");
        dock.file("home/secret", "dummy");
        dock.dir("home/project/sub");
        let script = "set -e; pwd; touch made; [ $(id -u) = 0 ] || [ $(whoami) = $USER ]
             touch ~/new ~/.config/new /tmp/new; test ! -e ~/secret
            grep -q 'Test User' ~/.gitconfig; grep -E 'CapBnd|NoNewPrivs' /proc/self/status
            echo [alias]a=b >> ../.git/config; touch ../.git/hooks/new
            mv ../.git ../old && exit 1; touch ../.git/new";
        let said =
            dock.boxed(&["-c", script]).current_dir(dock.path("home/project/sub")).run().ok();
        assert_eq!(said, "/workspace/sub\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1", "{who:?}");
        let owner =
            |name| dock.path(name).metadata().map(|found| (found.uid(), found.gid())).unwrap();
        assert_eq!(owner("home/project/sub/made"), owner("home"));
        assert_eq!(dock.host("git status --porcelain -uall").ok(), "?? sub/made");
        dock.host("test ! -e .git/hooks/new; ! git config alias.a").ok();
        assert!(!dock.path("home/new").exists() && !dock.has_leftovers());
    }
}

#[test]
fn grants_and_restrictions_hold() {
    for &who in Who::all() {
        let dock = dock!(who);
        for name in
            ["project/.env", "project/keys/a", "project/keys/open", "project/kept", "data/in/a"]
        {
            dock.file(format!("home/{name}"), name);
        }
        let odd = dock.dir("outside/a, \"b\"");
        let (bind, data) = (format!("{}:/out:rw", odd.display()), dock.text("home/data/in"));
        let flags =
            ["--hide", ".env", "--hide", "keys", "--read", "keys/open", "--protect", "kept"];
        let script =
            "for act in 'cat .env' 'chmod 644 .env' 'ls keys' 'cat keys/a' 'rm kept' 'touch kept' \
            \"touch $HOME/data/in/a\"; do $act && echo \"could $act\"; done
            cat keys/open ~/data/in/a; touch /out/new ~/data/beside";
        let ran = dock.sh(&[&flags[..], &["--bind", &bind, "--read", &data]].concat(), script);
        assert_eq!(ran.ok(), "project/keys/opendata/in/a", "{who:?}");
        assert!(odd.join("new").exists() && !dock.has_leftovers());
    }
}

#[test]
fn a_read_only_project_cannot_be_written() {
    dock!(Who::User).sh(&["--read-only"], "touch new").fails().says("Read-only");
}

#[test]
fn the_hosts_network_is_reached_only_when_asked_for() {
    let dock = dock!(Who::User);
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let knock = format!("nc 127.0.0.1 {} -e true", server.local_addr().unwrap().port());
    dock.sh(&[], &knock).fails();
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    dock.sh(&["--net", "host"], &knock).ok();
    server.accept().unwrap();
}
