//! Making commands, timing them against each other, and printing rows.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};

pub(super) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) struct Rig {
    dir: PathBuf,
    pub(super) rounds: usize,
}

/// What a ratio has to be.
#[derive(Clone, Copy)]
pub(super) enum Target {
    None,
    AtMost(f64),
    AtLeast(f64),
    /// At most this ratio to the time outside, or at most this many milliseconds more.
    NearOutside(f64, f64),
}

/// Something to time. It fails if the work does.
pub(super) type Job<'a> = Box<dyn FnMut() -> Result<()> + 'a>;

pub(super) fn job<'a>(mut command: Command) -> Job<'a> {
    command.stdout(Stdio::null());
    Box::new(move || crate::workspace::run(&mut command))
}

/// Runs the jobs in turn, in a changing order, and gives each one's median in milliseconds.
pub(super) fn medians(rounds: usize, jobs: &mut [Job<'_>]) -> Result<Vec<f64>> {
    let mut times = vec![Vec::new(); jobs.len()];
    let mut order: Vec<_> = (0..jobs.len()).collect();
    let mut random = 1u64;
    // The first round warms the caches.
    for round in 0..=rounds {
        // A job pays for some of the clean-up of the one before, so none may always follow another.
        for index in 1..order.len() {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            order.swap(index, (random >> 33) as usize % (index + 1));
        }
        for &index in &order {
            let began = Instant::now();
            jobs[index]()?;
            times[index].extend((round > 0).then(|| began.elapsed().as_secs_f64() * 1000.0));
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    Ok(times.iter().map(|times| times[times.len() / 2]).collect())
}

/// [`medians`] for a fixed set of commands.
pub(super) fn race<const N: usize>(rounds: usize, commands: [Command; N]) -> Result<[f64; N]> {
    let medians = medians(rounds, &mut commands.map(job))?;
    Ok(std::array::from_fn(|index| medians[index]))
}

/// Prints a row whose result is `value`, followed by `unit`.
pub(super) fn row(what: &str, millis: Option<f64>, value: f64, unit: &str, target: Target) {
    let target = match target {
        Target::None => String::new(),
        Target::AtMost(limit) => {
            format!("at most {limit}{}", if value <= limit { "" } else { ": **missed**" })
        }
        Target::AtLeast(limit) => {
            format!("at least {limit}{}", if value >= limit { "" } else { ": **missed**" })
        }
        Target::NearOutside(limit, slack) => {
            let is_met = value <= limit || millis.is_some_and(|own| own - own / value <= slack);
            let verdict = if is_met { "" } else { ": **missed**" };
            format!("within {limit}x, or {slack} ms, of outside{verdict}")
        }
    };
    let millis = millis.map(|millis| format!("{millis:.2} ms")).unwrap_or_default();
    println!("| {what} | {millis} | {value:.2}{unit} | {target} |");
}

impl Rig {
    pub(super) fn new(dir: PathBuf, rounds: usize) -> Self {
        Self { dir, rounds }
    }

    pub(super) fn path(&self, relative: &str) -> PathBuf {
        self.dir.join(relative)
    }

    /// A small git repository in an otherwise empty home of its own.
    pub(super) fn project(&self, name: &str) -> Result<PathBuf> {
        let project = self.path(name).join("project");
        if !project.exists() {
            fs::create_dir_all(&project)?;
            shell(
                &project,
                "git init -q -b main; echo hello > README; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm first",
            )?;
        }
        Ok(project)
    }

    /// `sbx` with the words of `args`, in `project`.
    pub(super) fn sbx(&self, project: &Path, args: &str) -> Command {
        let mut sbx = command(project, self.path("bin/sbx"));
        sbx.args(args.split_whitespace());
        sbx
    }

    /// The peak memory of the largest process of `measured`, which [`sbx`](Self::sbx) has made.
    pub(super) fn peak_mebibytes(&self, measured: &Command) -> Result<f64> {
        let project = measured.get_current_dir().context("it has a project")?;
        // The kernel keeps one peak for all children, so the command needs a parent of its own.
        let mut parent = command(project, self.path("bin/xtask"));
        parent.args(["bench", "peak", "--rig", "/", "--"]).arg(measured.get_program());
        parent.envs(measured.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Ok(output(parent.args(measured.get_args()))?.trim().parse::<f64>()? / 1024.0)
    }
}

pub(super) fn print_peak(words: &[OsString]) -> Result<()> {
    let (program, args) = words.split_first().context("no command is given")?;
    crate::workspace::run(Command::new(program).args(args).stdout(Stdio::null()))?;
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN)?.max_rss());
    Ok(())
}

/// `program` in `project`, whose parent is the home.
pub(super) fn command(project: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).env("HOME", project.parent().unwrap_or(project));
    command.current_dir(project).stdin(Stdio::null());
    command
}

pub(super) fn shell(project: &Path, script: &str) -> Result<String> {
    output(command(project, "bash").args(["-ec", script]))
}

pub(super) fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The line that a user would write by hand, running `/bin/true`.
pub(super) fn baseline(project: &Path) -> Command {
    let mut bwrap = command(project, "/usr/bin/bwrap");
    bwrap.args(
        "--unshare-all --die-with-parent --new-session --clearenv --ro-bind /usr /usr".split(' '),
    );
    for name in ["bin", "sbin", "lib", "lib64"] {
        bwrap.args(["--symlink", &format!("usr/{name}"), &format!("/{name}")]);
    }
    for name in
        ["ssl", "alternatives", "hosts", "resolv.conf", "nsswitch.conf", "localtime", "ld.so.cache"]
    {
        bwrap.arg("--ro-bind").args([format!("/etc/{name}"), format!("/etc/{name}")]);
    }
    bwrap.arg("--bind").arg(project).args(
        "/workspace --tmpfs /tmp --proc /proc --dev /dev --chdir /workspace /bin/true".split(' '),
    );
    bwrap
}

/// A field of `/proc/PID/FILE` that is given in KiB, in MiB.
pub(super) fn mebibytes(pid: u32, file: &str, field: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let kibibytes = text
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse::<f64>().ok());
    Ok(kibibytes.with_context(|| format!("no {field} in {file}"))? / 1024.0)
}

/// This user's processes that are named like sbx's own.
pub(super) fn own_processes() -> Result<Vec<u32>> {
    let uid = format!("Uid:\t{}\t", nix::unistd::geteuid());
    let pids = fs::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_own = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        status.starts_with("Name:\tsbx") && status.contains(&uid) && status.contains("VmRSS")
    };
    Ok(pids.filter(is_own).collect())
}
