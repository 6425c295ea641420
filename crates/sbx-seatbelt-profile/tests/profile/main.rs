//! Profiles for a made-up Mac, judged by a model of Seatbelt.
#![cfg(unix)]

mod behaviour;
mod equivalence;
mod seatbelt;

use sbx_policy::{Engine, Entry, Error, Features, Host, MemoryFs, Plan, PolicyBuilder, User};
use sbx_seatbelt_profile::{Profile, Runtime};
use seatbelt::Seatbelt;

const PROJECT: &str = "/Users/ada/app";

fn mac() -> MemoryFs {
    let links = [("/etc", "private/etc"), ("/tmp", "private/tmp"), ("/var", "private/var")];
    let fs = links.into_iter().fold(MemoryFs::default(), |fs, (link, target)| {
        fs.with(link, Entry::Symlink(target.into()))
    });
    fs.with("/usr/bin/git", Entry::File)
        .with("/opt/cargo/bin/cargo", Entry::File)
        .with("/opt/cargo/credentials.toml", Entry::File)
        .with("/private/etc/ssl/cert.pem", Entry::File)
        .with("/private/tmp/agent.sock", Entry::Socket)
        .with("/private/var/data", Entry::Dir)
        .with("/dev/cu.usb", Entry::Device)
        .with("/Users/ada/.ssh/id", Entry::File)
        .with("/Users/ada/main/.git/hooks", Entry::Dir)
        .with("/Users/ada/app/config/.env", Entry::File)
}

fn host(fs: &MemoryFs) -> Host<'_> {
    Host::new(fs, User::new(501, 20, "ada", "/Users/ada"), PROJECT)
        .private_dir("/opt/cargo")
        .toolchain("/opt/cargo/bin")
        .git_dir("/Users/ada/main/.git")
        .git_guarded("/Users/ada/main/.git/hooks")
}

fn plan(fs: &MemoryFs, policy: PolicyBuilder) -> Result<Plan, Error> {
    policy.engine(Engine::Seatbelt).build()?.plan(&host(fs), Engine::Seatbelt, &Features::default())
}

fn runtime() -> Runtime {
    Runtime::new("/var/folders/T/run/home", "/var/folders/T/run/tmp/")
}

fn apply(plan: &Plan, runtime: &Runtime) -> Seatbelt {
    Seatbelt::new(&Profile::new(plan, runtime).unwrap().args(["true"]))
}
