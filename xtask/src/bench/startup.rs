//! The time to run `/bin/true`.

use std::fs::{self, File};
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::{F_SETFD, FdFlag, fcntl};

use super::rig::Target::{self, AtMost};
use super::rig::{Job, Rig, baseline, command, job, medians, output, race, row, shell};

/// Other sandboxes, each with the words that come before the command.
const RIVALS: [(&str, &str); 3] = [
    ("sandlock", "run -r /usr -r /lib -r /lib64 -r /bin -r /etc -w . --"),
    ("codex", "sandbox --"),
    ("srt", ""),
];

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let plain = rig.project("plain")?;
    let tooled = rig.project("tooled")?;
    shell(
        &tooled,
        "cd ~; for dir in .rustup .nvm .pyenv .cargo/registry .npm .cache/pip; do mkdir -p $dir; touch $dir/file; done",
    )?;
    let cached = rig.project("cached")?;
    let caches = "~/.cargo/registry ~/.npm ~/.cache/pip";
    shell(&cached, &format!("for dir in {caches}; do mkdir -p $dir/a; touch $dir/a/file; done"))?;
    output(
        rig.sbx(&cached, "run -c").arg(format!("for dir in {caches}; do touch $dir/a/new; done")),
    )?;
    let configured = rig.project("configured")?;
    let sandboxes: String = (0..20)
        .map(|n| {
            format!(
                "[sandbox.s{n}]\nread_only = true\ntimeout = \"{}s\"\nhide = [\"secret{n}\"]\n\n",
                n + 1
            )
        })
        .collect();
    fs::write(configured.join("sbx.toml"), sandboxes)?;

    let guarded = rig.project("guarded")?;
    shell(
        &guarded,
        "mkdir -p .vscode; echo {} | tee .vscode/{settings,extensions}.json .pre-commit-config.yaml
        git add -A",
    )?;

    let run = |project, flags| job(rig.sbx(project, &format!("run {flags} -- /bin/true")));
    let mut jobs = [
        job(baseline(&plain)),
        job(command(&plain, "/bin/true")),
        run(&plain, ""),
        run(&tooled, ""),
        run(&plain, "--engine landlock"),
        run(&plain, "--engine bwrap"),
        same_arguments(rig, &plain)?,
        run(&configured, ""),
        run(&plain, "--allow-host example.com"),
        run(&plain, "--cow"),
        run(&guarded, ""),
        run(&cached, ""),
    ];
    let times = medians(rig.rounds, &mut jobs)?;
    let [base, bare, native, tools, landlock, bwrap, direct, file, filtered, cow, held, kept] =
        times[..]
    else {
        unreachable!("twelve jobs")
    };
    let ratio =
        |what, millis: f64, target| row(what, Some(millis), millis / base, "x baseline", target);
    let added = |what, millis: f64, limit| {
        row(what, Some(millis), (millis - native) / base, "x baseline added", AtMost(limit))
    };
    ratio("bubblewrap by hand (the baseline)", base, Target::None);
    ratio("No sandbox", bare, Target::None);
    ratio("`sbx run`", native, AtMost(0.55));
    ratio("with three toolchains and three caches", tools, AtMost(0.8));
    added("with a 100-line `sbx.toml`", file, 0.05);
    added("with `.vscode` and a tracked hook file", held, 0.10);
    added("with three kept caches", kept, 0.15);
    added("with `--allow-host`", filtered, 0.15);
    added("with `--cow`", cow, 0.15);
    ratio("`--engine landlock`", landlock, AtMost(0.35));
    row(
        "`--engine bwrap`",
        Some(bwrap),
        bwrap / direct,
        "x bubblewrap with the same arguments",
        AtMost(1.25),
    );

    let forbid = "echo 0 > /proc/sys/user/max_user_namespaces; exec \"$0\" bench fallback --rig \"$1\" --rounds $2";
    let mut nested = command(&plain, "unshare");
    nested
        .args(["-Ur", "sh", "-ec", forbid])
        .args([rig.path("bin/xtask"), rig.path("")])
        .arg(rig.rounds.to_string());
    let fallback: f64 = output(&mut nested)?.trim().parse()?;
    row("`auto` falling back to landlock", None, fallback / base, "x baseline added", AtMost(0.15));
    measure_rivals(rig, &plain)
}

/// Prints how many milliseconds it takes to find that no namespace can be made.
pub(super) fn measure_fallback(rig: &Rig) -> Result<()> {
    let plain = rig.project("plain")?;
    let mut auto = rig.sbx(&plain, "run -- /bin/true");
    auto.stderr(std::process::Stdio::null());
    let [auto, named] =
        race(rig.rounds, [auto, rig.sbx(&plain, "run --engine landlock -- /bin/true")])?;
    println!("{}", auto - named);
    Ok(())
}

/// bubblewrap alone, with the arguments that sbx gives it.
fn same_arguments<'a>(rig: &Rig, project: &Path) -> Result<Job<'a>> {
    let explained = output(&mut rig.sbx(project, "explain --format bwrap"))?;
    let (mut bwrap, mut files) = (command(project, "/usr/bin/bwrap"), Vec::new());
    for word in
        explained.lines().filter(|line| line.starts_with("--")).flat_map(str::split_whitespace)
    {
        let file =
            match word.strip_prefix('<').and_then(|word| word.strip_suffix('>')?.split_once(':')) {
                Some(("fd", path)) => File::open(path)?,
                Some((_, size)) => {
                    let file = tempfile::tempfile_in("/dev/shm")?;
                    file.set_len(size.strip_suffix('B').context("a size in bytes")?.parse()?)?;
                    file
                }
                None => {
                    bwrap.arg(word);
                    continue;
                }
            };
        bwrap.arg(file.as_raw_fd().to_string());
        files.push(file);
    }
    bwrap.arg("/bin/true");
    let mut run = job(bwrap);
    Ok(Box::new(move || {
        let inherit = |files: &[File], flag| {
            files.iter().try_for_each(|file| fcntl(file, F_SETFD(flag)).map(drop))
        };
        files.iter_mut().try_for_each(Seek::rewind)?;
        inherit(&files, FdFlag::empty())?;
        run()?;
        Ok(inherit(&files, FdFlag::FD_CLOEXEC)?)
    }))
}

fn measure_rivals(rig: &Rig, project: &Path) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for (name, words) in RIVALS {
        let Some(program) = std::env::split_paths(&path)
            .map(|dir| dir.join(name))
            .find(|program| program.is_file())
        else {
            continue;
        };
        let mut rival = command(project, program);
        rival.env("PATH", &path).args(words.split_whitespace()).arg("/bin/true");
        match race(rig.rounds.div_ceil(10), [baseline(project), rival]) {
            Ok([base, millis]) => {
                row(name, Some(millis), millis / base, "x baseline", Target::None)
            }
            Err(error) => println!("| {name} | | failed: {error} | |"),
        }
    }
    Ok(())
}
