//! The user's settings and installed tools work inside, and their credentials stay outside.

use sbx_testkit::{Background, Run, Who, has_programs, wait_until};

use crate::case::Need::{Distinct, HostTools, Kept};
use crate::case::{Case, conform};

const COMMIT: &str = "git commit -q --allow-empty -m x";

fn with_tools(programs: &[&str], test: impl Fn(&Case)) {
    if has_programs(programs) {
        conform(&[Kept("file_read"), HostTools, Distinct], |case| {
            case.init_git();
            test(case);
        });
    }
}

#[test]
fn git_keeps_aliases_filters_and_hooks_and_loses_credentials() {
    with_tools(&["git"], |case| {
        case.script("home/tools/rot", "#!/bin/sh\ntr a-z n-za-m");
        case.script("home/tools/hook", "#!/bin/sh\ntouch hooked");
        case.host(
            "mkdir ~/hooks; ln -s ../tools/hook ~/hooks/pre-commit; set_() { git config --global \"$@\"; }
            set_ core.hooksPath '~/hooks'; set_ alias.last 'show -s --format=%s'
            set_ filter.rot.clean '~/tools/rot'; set_ filter.locked.clean 'cat --password dummy'
            set_ github.token dummy; set_ url.https://me:dummy@a.test/.insteadOf https://a.test/
            set_ http.extraHeader 'X: dummy'; set_ credential.helper '!echo password=dummy'
            printf '*.dat filter=rot\n*.key filter=locked\n' > .gitattributes; echo plain > a.dat",
        )
        .ok();
        let script =
            format!("git add -A && {COMMIT} && ls hooked && git last && git show HEAD:a.dat");
        assert_eq!(case.run(&[], &script).ok(), "hooked\nx\ncynva");
        case.run(&[], "echo plain > a.key; git add a.key").fails();
        assert!(!case.run(&[], "git config --list").ok().contains("dummy"));
    });
}

#[test]
fn a_conditional_identity_follows_what_the_command_does() {
    with_tools(&["git"], |case| {
        case.host(
            "for name in remote branch; do printf \"[user]\nemail = $name\n\" > ~/$name; done
            git config --global 'includeIf.hasconfig:remote.*.url:https://a.test/**.path' remote
            git config --global 'includeIf.gitdir:~/project/sub/.path' remote
            git config --global includeIf.onbranch:fix/**.path '~/branch'",
        )
        .ok();
        let script =
            "git config user.email; git remote add o https://a.test/r; git config user.email
            git switch -qc fix/a; git config user.email; git init -q sub; git -C sub config user.email";
        assert_eq!(case.run(&[], script).ok(), "test@example.com\nremote\nbranch\nremote");
    });
}

#[test]
fn a_commit_is_signed_through_the_agent_or_sbx_says_that_it_is_not() {
    with_tools(&["git", "ssh-agent", "ssh-keygen"], |case| {
        // OpenSSH refuses a user without an account, which only the engines with mounts make up.
        if !case.has_mounts() && case.who == Who::User {
            return;
        }
        let socket = case.path("home/agent");
        let _agent = Background::start(case.command("ssh-agent").arg("-Da").arg(&socket));
        wait_until("the agent listens", || socket.exists());
        case.host(
            "mkdir ~/.ssh; unshare -r ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id; SSH_AUTH_SOCK=~/agent ssh-add ~/.ssh/id
            echo a.test > ~/.ssh/known_hosts; printf 'Host a\nIdentityFile x\nPort 2\n' > ~/.ssh/config
            git config --global gpg.format ssh; git config --global commit.gpgsign true
            git config --global user.signingkey '~/.ssh/id'",
        )
        .ok();
        case.set_env("SSH_AUTH_SOCK", &socket);
        let script = format!("{COMMIT}; git cat-file commit HEAD | grep -c ^gpgsig; cat ~/.ssh/*");
        let signed = case.run(&["--ssh-agent"], &script);
        assert!(!signed.stderr.contains("signed"), "{signed:#?}");
        assert_eq!(signed.ok(), "1\nHost a\nPort 2\na.test");
        assert_eq!(case.run(&[], &script).says("not signed; add --ssh-agent").stdout, "0\n");
        sbx_testkit::wait_for_clock_tick();
        sbx_testkit::wait_for_clock_tick();
        assert!(!case.run(&[], "git switch -qc other").stderr.contains("signed"));
    });
}

#[test]
fn package_clients_keep_their_mirrors_however_the_file_was_saved() {
    with_tools(&["git", "npm", "pip3"], |case| {
        let npmrc =
            "\u{feff}registry=https://a.test/\r\n//a.test/:_authToken=dummy\r\nignore-scripts=true";
        case.file(
            "home/.npmrc",
            npmrc.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        );
        case.file("outside/pip/pip.conf", "[global]\nindex-url = https://me:dummy@b.test/\n");
        case.set_env("XDG_CONFIG_HOME", case.path("outside"));
        case.set_env("GOPROXY", "https://me:dummy@c.test");
        let script = "npm config get registry ignore-scripts; pip3 config get global.index-url; echo $GOPROXY
            grep -rs dummy ~/.npmrc ~/.config; env | grep dummy; echo 'npm error code E401' >&2; false";
        let ran = case
            .run(&["--allow-host", "a.test"], script)
            .says("credentials in")
            .says("--read")
            .says("-e GOPROXY");
        assert_eq!(
            ran.stdout,
            "registry=https://a.test/\nignore-scripts=true\nhttps://b.test/\nhttps://c.test\n"
        );
        case.file("home/.m2/settings.xml", "<settings>");
        assert!(
            case.host("$SBX_TEST_BIN explain")
                .ok()
                .contains("settings.xml, which cannot be parsed")
        );
    });
}

#[test]
fn a_companys_certificates_and_proxy_come_along_without_keys_or_logins() {
    with_tools(&["git"], |case| {
        case.set_env("NODE_EXTRA_CA_CERTS", case.file("home/ca/corp.pem", "corp\n"));
        case.set_env("SSL_CERT_FILE", case.file("home/ca/both.pem", "-----BEGIN PRIVATE KEY-----"));
        case.set_env("https_proxy", "http://me:dummy@a.test:3128");
        let script = "cat $NODE_EXTRA_CA_CERTS $SSL_CERT_FILE; echo $https_proxy";
        assert_eq!(case.run(&[], script).ok(), "corp");
        assert_eq!(case.run(&["--net", "host"], script).ok(), "corp\nhttp://a.test:3128");
        let passed = case.run(&["--net", "host", "--pass-env", "*_proxy"], "echo $https_proxy");
        assert!(passed.ok().contains("dummy"));
    });
}

#[test]
fn an_installed_program_finds_its_data_and_the_users_own_stays_outside() {
    with_tools(&["git"], |case| {
        let show = "#!/bin/sh\ncd $(dirname $(readlink -f $0))/..; cat share/tool/data etc/tool 2>/dev/null";
        for (prefix, marker) in [
            ("env", "conda-meta/x"),
            (".local", "lib/x"),
            (".local/opt/app", "libexec/x"),
            ("work", "x"),
        ] {
            let name = prefix.rsplit(['/', '.']).next().unwrap();
            case.script(format!("home/{prefix}/bin/{name}-tool"), show);
            for file in ["share/tool/data", "etc/tool", marker] {
                case.file(format!("home/{prefix}/{file}"), format!("{name} "));
            }
        }
        case.host("ln -s ../opt/app/bin/app-tool ~/.local/bin; echo 22 > ~/.nvmrc").ok();
        ["env", ".local", "work"]
            .iter()
            .for_each(|it| case.prepend_path(&case.path(format!("home/{it}/bin"))));
        let script = "for name in env local app work; do $name-tool; done; cat ../.nvmrc";
        assert_eq!(case.run(&[], script).ok(), "env env app app 22");
    });
}

#[test]
fn the_processors_are_the_same_inside() {
    with_tools(&["git", "lscpu"], |case| {
        let script = "lscpu -p=CPU,CORE,NODE; cat /sys/devices/system/cpu/online";
        assert_eq!(case.run(&[], script).ok(), case.command("sh").args(["-c", script]).run().ok());
        case.run(&[], "ls /sys/class/net/").fails();
    });
}

#[test]
fn settings_that_a_command_can_write_get_it_no_other_file() {
    with_tools(&["git"], |case| {
        let diary = case.file("home/diary", "dummy").display().to_string();
        case.host("touch npmrc ignore; ln -s project/npmrc ~/.npmrc; git config --global core.excludesFile $PWD/ignore").ok();
        for plant in [
            format!("echo cafile={diary} > npmrc"),
            format!("ln -sf {diary} npmrc; ln -sf {diary} ignore"),
        ] {
            case.run(&[], &plant).ok();
            let seen = case.run(&[], &format!("cat {diary} ~/.npmrc ~/.config/git/ignore")).stdout;
            assert!(!seen.contains("dummy"), "{plant}");
        }
    });
}
