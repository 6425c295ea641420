//! The two engines that carry out the mount plan give the same file system.

use std::cell::RefCell;

use sbx_testkit::{Run, Who, has_programs};

use crate::case::Need::{Distinct, Mounts};
use crate::case::conform;

/// Every name with its type, link target and whether it can be read and written.
const LISTING: &str = r#"find / \( -path /usr -o -path /opt -o -path /nix -o -path /proc \) -prune -print -o -printf '%p %y %l ' \
    \( -readable -printf r -o -true \) \( -writable -printf w -o -true \) -printf '\n' 2>/dev/null | grep -v -e '^/dev/std' -e '^/dev/pts ' | sort; cat /etc/passwd /etc/hosts; hostname"#;

#[test]
fn native_and_bwrap_give_the_same_view() {
    if !has_programs(&["bwrap"]) {
        return;
    }
    let views = RefCell::new(Vec::new());
    conform(&[Mounts, Distinct], |case| {
        for name in [
            "project/.git/config",
            "project/.git/hooks/a",
            "project/.env",
            "project/keys/a",
            "project/keys/open/b",
            ".npm/entry",
            ".cargo/bin/x",
            ".gitconfig",
        ] {
            case.file(format!("home/{name}"), "[user]\nname = x\n");
        }
        case.file("outside/data", "");
        let bind = format!("{}:/mnt/data", case.text("outside"));
        let flags = [
            "--hide",
            ".env",
            "--hide",
            "keys",
            "--read",
            "keys/open",
            "--bind",
            &bind,
            "--protect",
            ".git/config",
            "--tmp-size",
            "1m",
        ];
        let view = case
            .line(&flags)
            .args(["-c", LISTING])
            .run()
            .stdout
            .replace(case.text("").trim_end_matches('/'), "SCENE");
        assert!(
            view.contains("SCENE/home/project/keys d  \n")
                && view.contains("/mnt/data/data f  r\n"),
            "{view}"
        );

        let mut views = views.borrow_mut();
        let lines: std::collections::BTreeSet<String> = view.lines().map(Into::into).collect();
        if let Some((_, other)) = views.iter().find(|(who, _)| *who == case.who) {
            assert_eq!(lines.symmetric_difference(other).collect::<Vec<_>>(), [""; 0]);
        }
        views.push((case.who, lines));
    });
    assert_eq!(views.borrow().iter().filter(|(who, _)| *who == Who::User).count(), 2);
}
