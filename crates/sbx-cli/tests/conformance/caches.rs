//! What a run adds to a package cache is there for the project's next run, and nowhere else.

use sbx_testkit::has_programs;

use crate::case::Need::{Distinct, HostTools, Kept, Mounts, OneShot};
use crate::case::{AWAIT_GO, Case, Need, conform};

/// A cache of each tool, below the home directory.
const CACHES: &str = ".cargo/{registry,git} .npm .local/share/pnpm/store .cache/yarn \
    .yarn/berry/cache .bun/install/cache .cache/{pip,uv,pypoetry,go-build} go/pkg/mod \
    .m2/repository .gradle/caches .cache/{ccache,sccache,pre-commit,ms-playwright}";
/// Where an engine has no overlays, a cache that is only read offline needs the network to be written.
const ONLINE: &[&str] = &["--allow-host", "a.test"];

fn keeping(needs: &[Need], test: impl Fn(&Case)) {
    conform(&[&[Kept("file_write"), HostTools, OneShot], needs].concat(), test);
}

/// On the engines that put a layer over the host's cache.
fn layered(test: impl Fn(&Case)) {
    keeping(&[Mounts, Distinct], test);
}

fn in_each(script: &str) -> String {
    format!("set -e; cd; for cache in {CACHES}; do {script}; done")
}

#[test]
fn every_tools_cache_lasts_whether_or_not_the_host_has_one() {
    for host_has_them in [false, true] {
        keeping(&[], |case| {
            if host_has_them {
                case.host(&in_each("mkdir -p $cache; echo host > $cache/old")).ok();
            }
            for name in ["first", "second"] {
                case.run(
                    ONLINE,
                    &in_each(&format!("mkdir -p $cache/d; echo {name} > $cache/d/{name}")),
                )
                .ok();
            }
            let old = if host_has_them { "$cache/old" } else { "" };
            case.run(&[], &in_each(&format!("cat $cache/d/{{first,second}} {old}"))).ok();

            let absent = in_each("test ! -e $cache/d");
            case.host(&absent).ok();
            case.run(&["--fresh-caches"], &absent).ok();
            case.dir("home/other");
            case.run_in("home/other", &[], &absent).ok();
            let listed = case.host("$SBX_TEST_BIN cache list --json").json();
            assert!(listed["caches"].to_string().contains("/.npm\""), "{listed}");
            case.host("$SBX_TEST_BIN cache clear").ok();
            case.run(&[], &absent).ok();
        });
    }
}

#[test]
fn a_cache_that_a_variable_moves_lasts_too() {
    keeping(&[], |case| {
        case.set_env("XDG_CACHE_HOME", case.dir("outside/cache"));
        case.set_env("NPM_CONFIG_CACHE", case.path("outside/npm"));
        let places = "$XDG_CACHE_HOME/pip $NPM_CONFIG_CACHE";
        case.run(
            &[],
            &format!("set -e; for dir in {places}; do mkdir -p $dir; touch $dir/x; done"),
        )
        .ok();
        case.run(&[], &format!("set -e; for dir in {places}; do test -e $dir/x; done")).ok();
        assert_eq!(case.host("cd ../../outside; ls . cache").ok(), ".:\ncache\n\ncache:\nsbx");
    });
}

#[test]
fn a_read_only_run_keeps_nothing_and_a_cow_runs_follow_its_changes() {
    layered(|case| {
        let (add, list) =
            (|name| format!("mkdir -p ~/.npm; touch ~/.npm/{name} made; ls ~/.npm"), "ls ~/.npm");
        case.run(&[], &add("plain")).ok();
        assert_eq!(case.run(&["--read-only"], &add("lost")).ok(), "lost\nplain");
        for (verb, kept) in [("discard", "plain"), ("apply", "held\nplain")] {
            case.run(&["--cow"], &add("held")).ok();
            assert_eq!(case.run(&["--cow"], list).ok(), "held\nplain");
            assert_eq!(case.run(&[], list).ok(), "plain");
            case.host(&format!("$SBX_TEST_BIN {verb}")).ok();
            assert_eq!([case.run(&[], list).ok(), case.run(&["--cow"], list).ok()], [kept; 2]);
        }
    });
}

#[test]
fn what_a_run_deletes_or_replaces_stays_so() {
    layered(|case| {
        case.host("mkdir -p ~/.npm/{gone,anew,locked}; cd ~/.npm; touch file {gone,anew}/host")
            .ok();
        let steps = [
            "touch own anew/own; mkdir dir; touch dir/x locked/x; chmod -R a-w locked; ln -s own link",
            "rm -r own file gone anew dir; mkdir anew; touch anew/new dir",
            "mkdir gone; touch gone/new; rm link",
        ];
        let list = "cd ~/.npm; find . -printf '%p %y\n' | sort";
        for step in steps {
            let ran = case.run(&[], &format!("set -e; cd ~/.npm; {step}; {list}"));
            // Before Linux 6.6, tmpfs cannot store the attribute that marks a replaced folder.
            if case.subject.engine == "native"
                && case.host("uname -r").ok().starts_with("6.1.")
                && step.contains("rm -r")
            {
                return drop(ran.fails().says("--engine bwrap"));
            }
            let before = ran.ok();
            assert_eq!(case.run(&[], list).ok(), before, "{step}");
        }
        case.host("cd ~/.npm; ls file gone/host anew/host; $SBX_TEST_BIN cache clear --all").ok();
    });
}

#[test]
fn what_the_host_fetches_later_is_not_hidden_by_an_older_copy() {
    layered(|case| {
        case.host("mkdir -p ~/.cargo/registry/{index/a,cache/a}").ok();
        let index = "~/.cargo/registry/index/a/serde";
        case.run(&[], &format!("echo inside | tee {index} {index}_json")).ok();
        sbx_testkit::wait_for_clock_tick();
        case.host(&format!("echo host > {index}; touch ~/.cargo/registry/cache/a/new")).ok();
        assert_eq!(case.run(&[], &format!("cat {index} {index}_json")).ok(), "host\ninside");
    });
}

#[test]
fn runs_at_the_same_time_all_add_theirs_and_a_killed_one_harms_nothing() {
    keeping(&[Distinct], |case| {
        let add = |name| format!("mkdir -p ~/.npm/d; touch ~/.npm/d/{name} started; {AWAIT_GO}");
        let mut running: Vec<_> =
            ["a", "b", "c"].map(|it| case.start(case.line(&[]), &add(it))).into();
        running[2].signal("SIGKILL");
        case.host("touch go").ok();
        running.into_iter().for_each(|run| drop(run.finish()));
        assert!(case.run(&[], "ls ~/.npm/d").ok().starts_with("a\nb"));
        assert_eq!(case.host("find ~/.cache/sbx -name 'run-*'").ok(), "");
    });
}

#[test]
fn an_instance_adds_its_own_when_it_stops_and_keeps_them_from_being_cleared() {
    conform(&[Mounts], |case| {
        if case.subject.is_instance {
            case.host("mkdir ~/.npm; $SBX_TEST_BIN run touch ~/.npm/a").ok();
            case.run(&[], "touch ~/.npm/b").ok();
            case.host("$SBX_TEST_BIN cache clear").exits(125).says("is using");
            assert_eq!(
                case.host("$SBX_TEST_BIN stop i0; $SBX_TEST_BIN run ls ~/.npm").ok(),
                "a\nb"
            );
        }
    });
}

#[test]
fn a_link_in_a_caches_place_leads_sbx_nowhere() {
    keeping(&[], |case| {
        let secret = case.file("outside/private/secret", "dummy-secret");
        let private = secret.parent().unwrap().display();
        case.file("home/.cargo/config.toml", "[alias]\nb = 'build' # comment\n");
        let plant = format!(
            "cd; rm -rf .cargo/config.toml .npm .cache; ln -s {private} .npm; ln -s {private} .cache; ln -s {private}/secret .cargo/config.toml"
        );
        case.run(&[], &plant);
        let seen = case.run(&[], "cat ~/.npm/secret ~/.cache/*/secret ~/.cargo/config.toml").stdout;
        assert!(seen.contains("build") && !seen.contains("dummy"), "{seen}");
        assert_eq!(
            case.host(&format!("cat {private}/*; grep -rl dummy ~ || true")).ok(),
            "dummy-secret"
        );
    });
}

#[test]
fn caches_that_are_long_unused_expire() {
    keeping(&[Distinct], |case| {
        case.dir("home/other");
        case.run(&[], "mkdir -p ~/.npm; touch ~/.npm/x").ok();
        for (age, status) in [(20, 0), (20, 0), (40, 1)] {
            case.host(&format!("find ~/.cache/sbx -type f -exec touch -d '{age} days ago' {{}} +"))
                .ok();
            case.run_in("home/other", &[], "true").ok();
            case.run(&[], "test -e ~/.npm/x").exits(status);
        }
    });
}

#[test]
fn npm_finds_what_it_has_cached() {
    if has_programs(&["npm"]) {
        keeping(&[Distinct], |case| {
            case.file("home/project/package/package.json", r#"{"name":"thing","version":"1.0.0"}"#);
            case.run(&[], "tar -czf thing.tgz package && npm cache add --offline ./thing.tgz").ok();
            assert!(case.run(&[], "npm cache ls").ok().contains("thing"));
        });
    }
}

#[test]
fn a_named_home_is_kept_and_still_gets_the_users_tools() {
    keeping(&[], |case| {
        case.file("home/.npmrc", "registry=https://a.test/\n");
        case.script("home/.local/bin/tool", "#!/bin/sh\necho ran");
        case.prepend_path(&case.path("home/.local/bin"));
        let ran = case.run(&["--home", "a"], "echo kept > ~/notes; ln -s / ~/.sbx");
        assert!(!ran.exits(0).stderr.contains("notes"));
        let shown = case.run(&["--home", "a"], "cat ~/notes ~/.npmrc; tool").ok();
        assert_eq!(shown, "kept\nregistry=https://a.test/\nran");
        for flags in [&["--home", "b"][..], &[]] {
            case.run(flags, "test ! -e ~/notes").ok();
        }
        case.run(&["--home", "../a"], "true").refuses(&["not a name"]);
    });
}
