//! Each policy in `fixtures/policies`, planned for a made-up host so that it is the same everywhere.

use std::path::{Path, PathBuf};

use sbx_argv::bwrap;
use sbx_config::Sources;
use sbx_exec::{Caller, Sandbox};
use sbx_policy::{
    CacheUse, Engine, Entry, Features, Guarantee, Holding, Host, MemoryFs, Plan, Policy, Rating,
    User,
};
use sbx_seatbelt_profile::{Profile, Runtime};

const PROJECT: &str = "/home/dev/app";

fn made_up_fs() -> MemoryFs {
    let dirs = "/usr/bin /usr/lib /opt /etc/ssl/certs /etc/ssl/private /etc/alternatives /srv/data /srv/out /srv/cache \
        /home/dev/.ssh /home/dev/.config/sbx /home/dev/.rustup /home/dev/.cargo/bin /home/dev/.cargo/registry /home/dev/.npm \
        /home/dev/app/.git/hooks /home/dev/app/build /home/dev/app/keys/public /home/dev/app/src/generated";
    let files = "/etc/shadow /etc/ld.so.cache /usr/share/zoneinfo/UTC /home/dev/.cargo/credentials.toml /home/dev/app/.git/config \
        /home/dev/app/.env /home/dev/app/.envrc /home/dev/app/src/tls.pem";
    let links =
        [("/bin", "usr/bin"), ("/lib", "usr/lib"), ("/etc/localtime", "/usr/share/zoneinfo/UTC")];
    let entries = (dirs.split_whitespace().map(|path| (path, Entry::Dir)))
        .chain(files.split_whitespace().map(|path| (path, Entry::File)))
        .chain(links.map(|(path, target)| (path, Entry::Symlink(target.into()))))
        .chain([("/dev/kvm", Entry::Device), ("/run/user/1000/agent", Entry::Socket)]);
    entries.fold(MemoryFs::default(), |fs, (path, entry)| fs.with(path, entry))
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

fn plan_policy(policy: &Policy, engine: Engine, features: &Features) -> Plan {
    let fs = made_up_fs();
    let host = Host::new(&fs, User::new(1000, 1000, "dev", "/home/dev"), PROJECT)
        .state_dir("/home/dev/.config/sbx")
        .ssh_agent("/run/user/1000/agent")
        .toolchain("/home/dev/.rustup")
        .toolchain("/home/dev/.cargo/bin")
        .cache("/home/dev/.cargo/registry", CacheUse::ReadsOffline)
        .cache("/home/dev/.npm", CacheUse::AlwaysWrites)
        .file("/home/dev/.gitconfig", "[user]\nname = Test User\n")
        .git_held("/home/dev/app/.git/hooks", Holding::Copy)
        .git_held("/home/dev/app/.git/config", Holding::Copy);
    policy.plan(&host, engine, features).unwrap()
}

fn plan(file: &Path, engine: Engine, features: &Features) -> Plan {
    let config = Sources::new(PROJECT)
        .stored("policy", std::fs::read_to_string(file).unwrap())
        .load()
        .unwrap();
    let mut policy = config.select(None).unwrap().preview().unwrap().to_builder();
    if engine.capabilities().oci {
        policy = policy.engine(engine).image("alpine");
    }
    plan_policy(&policy.build().unwrap(), engine, features)
}

fn assert_snapshot(name: &str, plan: &Plan, rendered: &dyn std::fmt::Display) {
    let notices: String = plan
        .accept()
        .unwrap_or_else(|error| vec![format!("refused: {error}")])
        .iter()
        .map(|notice| format!("notice: {notice}\n"))
        .collect();
    let text = format!("{rendered}\n{}{notices}", plan.enforcement());
    assert!(!text.contains("dummy-secret"), "{text}");
    insta::with_settings!({ snapshot_path => fixtures().join("snapshots"), prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}

fn for_each_policy(check: impl Fn(&str, &Path)) {
    let files: Vec<_> = std::fs::read_dir(fixtures().join("policies"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    files.iter().for_each(|file| check(file.file_stem().unwrap().to_str().unwrap(), file));
}

fn bwrap_argv(plan: &Plan, bind_fd: bool) -> sbx_argv::Argv {
    let mut options = bwrap::Options::default();
    (options.for_init, options.bind_fd) = (true, bind_fd);
    bwrap::render(plan, &options).unwrap()
}

#[test]
fn setups_of_the_engines_that_ask_the_kernel_themselves() {
    let abis = [("1", 1), ("4", 4), ("newest", Features::default().landlock_abi)];
    for_each_policy(|name, file| {
        // The landlock engine refuses to nest.
        for &engine in &[Engine::Native, Engine::Landlock][..if name == "nested" { 1 } else { 2 }] {
            for (label, abi) in abis {
                let mut features = Features::default();
                features.landlock_abi = abi;
                assert_setup(
                    &format!("{name}.{engine}-abi-{label}"),
                    &plan(file, engine, &features),
                );
            }
        }
    });
}

fn assert_setup(name: &str, plan: &Plan) {
    let sandbox = Sandbox::unchecked(plan.policy().clone(), Caller::current().unwrap());
    assert_snapshot(name, plan, &sandbox.render(plan).unwrap().unwrap());
}

#[test]
fn what_stands_in_for_landlock_on_an_older_kernel() {
    let mut features = Features::default();
    features.landlock_abi = 2;
    let policy = Policy::builder(PROJECT).toolchains(false);
    let strict = policy.clone().strict(true).build().unwrap();
    assert_setup("strict.native-abi-2", &plan_policy(&strict, Engine::Native, &features));
    features.broker = false;
    let plan = plan_policy(&policy.build().unwrap(), Engine::Landlock, &features);
    assert_setup("no-broker.landlock-abi-2", &plan);
}

#[test]
fn an_image_and_held_changes_on_a_host_without_cgroups() {
    let mut features = Features::default();
    features.cgroup_limits.clear();
    let limits = [Guarantee::Memory, Guarantee::Cpus, Guarantee::Pids];
    features.gaps.extend(limits.map(|limit| (limit, Rating::partial("each process has its own"))));
    let policy = Policy::builder(PROJECT).root("/srv/data").cow("/home/dev/.config/sbx/layer");
    let policy = policy.memory(1 << 30).cpus(1.5).pids(64).max_file_size(1 << 20).build().unwrap();
    assert_setup("layers-and-limits.native", &plan_policy(&policy, Engine::Native, &features));
}

/// The default policy as the `sbx` program makes it.
fn holding(engine: Engine) -> Plan {
    holding_with(engine, &Features::default())
}

fn holding_with(engine: Engine, features: &Features) -> Plan {
    let plan = plan(&fixtures().join("policies/default.toml"), engine, &Features::default());
    // The made-up project has an `.envrc`, which could only be checked.
    let policy = plan.policy().to_builder().write(".envrc");
    let policy = policy
        .hold_protected("/home/dev/.config/sbx/protected")
        .keep_caches(["/home/dev/.config/sbx/caches"]);
    plan_policy(&policy.build().unwrap(), engine, features)
}

#[test]
fn holding_changes_to_protected_paths() {
    assert_setup("holding.native", &holding(Engine::Native));
    let plan = holding(Engine::Bwrap);
    assert_snapshot("holding.bwrap", &plan, &bwrap_argv(&plan, true));
    let plan = holding(Engine::Docker);
    let argv = sbx_docker::RunOptions::new(&plan, &sbx_docker::Options::default());
    assert_snapshot("holding.docker", &plan, &argv.unwrap());
}

#[test]
fn bwrap_command_lines() {
    for_each_policy(|name, file| {
        let plan = plan(file, Engine::Bwrap, &Features::default());
        assert_snapshot(&format!("{name}.bwrap"), &plan, &bwrap_argv(&plan, true));
    });
}

#[test]
fn an_old_bwrap_on_an_old_kernel() {
    let mut features = Features::default();
    (features.overlays, features.sized_tmpfs, features.landlock_abi) = (false, false, 1);
    let plan = plan(&fixtures().join("policies/default.toml"), Engine::Bwrap, &features);
    assert_snapshot("default.old-bwrap", &plan, &bwrap_argv(&plan, false));
}

#[test]
fn seatbelt_profiles() {
    for_each_policy(|name, file| {
        let plan = plan(file, Engine::Seatbelt, &Features::default());
        let mut runtime = Runtime::new("/private/tmp/run/home", "/private/tmp/run/tmp");
        if !plan.policy().egress().is_empty() {
            runtime = runtime.proxy_port("49152".parse().unwrap());
        }
        assert_snapshot(&format!("{name}.sbpl"), &plan, &Profile::new(&plan, &runtime).unwrap());
    });
}

#[test]
fn docker_command_lines() {
    for_each_policy(|name, file| {
        // The engine refuses to filter the network.
        if name != "allow-list" {
            let plan = plan(file, Engine::Docker, &Features::default());
            let argv = sbx_docker::RunOptions::new(&plan, &sbx_docker::Options::default());
            assert_snapshot(
                &format!("{name}.docker"),
                &plan,
                &argv.map_or_else(|error| format!("refused: {error}\n"), |argv| argv.to_string()),
            );
        }
    });
}

#[test]
fn the_table_of_engines_is_up_to_date() {
    let plans: Vec<_> = Engine::ALL.iter().copied().map(holding).collect();
    let names: Vec<_> =
        plans[0].enforcement().iter().map(|(name, _)| format!("`{name}`")).collect();
    let mut table =
        format!("| Engine | {} |\n|---|{}\n", names.join(" | "), "---|".repeat(names.len()));
    for plan in &plans {
        let levels: Vec<_> =
            plan.enforcement().iter().map(|(_, rating)| rating.level().as_str()).collect();
        table += &format!("| `{}` | {} |\n", plan.engine(), levels.join(" | "));
    }
    sbx_testkit::assert_generated(
        "docs/reference/engines.md",
        &format!("{table}\n{}", ratings_by_kernel()),
    );
}

/// What is rated lower than on a current kernel.
fn ratings_by_kernel() -> String {
    let kernels = [
        ("5.10 (Debian 11)", 0),
        ("5.15 (Ubuntu 22.04)", 1),
        ("6.1 (Debian 12)", 2),
        ("6.8 (Ubuntu 24.04)", 4),
        ("6.12 (Debian 13)", 6),
    ];
    let lower = |engine, abi| {
        let mut features = Features::default();
        features.landlock_abi = abi;
        let (old, new) = (holding_with(engine, &features), holding(engine));
        let ratings = old.enforcement().iter().zip(new.enforcement().iter());
        let lower = ratings.filter(|((_, old), (_, new))| old.level() != new.level());
        let is_by_service = |old: &Rating| old.gap().is_some_and(|it| it.starts_with("a service"));
        let (following, own): (Vec<_>, Vec<_>) =
            lower.map(|(old, _)| old).partition(|(_, old)| is_by_service(old));
        let own = own.iter().map(|(name, old)| format!("`{name}` {}", old.level().as_str()));
        let following = (!following.is_empty()).then(|| "and so what a service defeats".into());
        Some(own.chain(following).collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty())
    };
    let rows = kernels.map(|(kernel, abi)| {
        let cell = |engine| lower(engine, abi).unwrap_or("No lower".into());
        let [native, landlock] = [Engine::Native, Engine::Landlock]
            .map(|engine| if abi == 0 { "Cannot run".into() } else { cell(engine) });
        format!("| {kernel} | {abi} | {native} | {} | {landlock} |\n", cell(Engine::Bwrap))
    });
    let head = "On older kernels these ratings are lower:\n\n\
        | Linux | Landlock ABI | `native` | `bwrap` | `landlock` |\n|---|---|---|---|---|\n";
    [head.into(), rows.concat()].concat()
}
