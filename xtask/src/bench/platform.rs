//! Importing a Debian image and forking a workspace on it, beside Docker.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;

use super::rig::Target::{self, AtLeast, AtMost};
use super::rig::{Job, Rig, baseline, job, mebibytes, medians, output, own_processes, row, shell};

/// 1 GB in 10,000 files, below the current directory.
const FILL: &str =
    "for n in $(seq 100); do mkdir $n; head -c 10000000 /dev/urandom | split -b 100000 - $n/; done";
const CROWD: u32 = 200;

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let (Ok(host), Ok(root)) =
        (std::env::var("DOCKER_HOST"), std::env::var("SBX_TEST_DEBIAN_ROOT"))
    else {
        println!("| Imports and forks | | not measured: there is no daemon or Debian root | |");
        return Ok(());
    };
    let project = rig.project("platform")?;
    let docker = |script: &str| shell(&project, &format!("export DOCKER_HOST={host}; {script}"));
    docker(&format!(
        "tar -C {root} -c . | docker import - debian; docker save debian >../debian.tar"
    ))?;
    measure_import(rig, &project, &docker)?;
    measure_forks(rig, &project, &docker)?;
    measure_crowd(rig, &project)
}

type Docker<'a> = &'a dyn Fn(&str) -> Result<String>;

fn measure_import(rig: &Rig, project: &Path, docker: Docker<'_>) -> Result<()> {
    let time = |work: &dyn Fn() -> Result<String>| {
        shell(project, "sync")?;
        let began = Instant::now();
        work().map(|_| began.elapsed().as_secs_f64() * 1000.0)
    };
    let import = || output(&mut rig.sbx(project, "image build debian --from ../debian.tar"));
    import()?;
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..rig.rounds.div_ceil(40) {
        docker("docker rmi debian")?;
        output(&mut rig.sbx(project, "image rm debian"))?;
        times[0].push(time(&|| docker("docker load -i ../debian.tar"))?);
        times[1].push(time(&import)?);
    }
    let [load, own] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    row("Importing Debian", Some(own), own / load, "x `docker load`", AtMost(1.0));
    Ok(())
}

fn measure_forks(rig: &Rig, project: &Path, docker: Docker<'_>) -> Result<()> {
    let sbx = |args: &str, script: &str| {
        output(rig.sbx(project, args).args((!script.is_empty()).then_some(script)))
    };
    for (name, script) in [
        ("small", "touch /opt/x"),
        ("large", &*format!("cd /opt; {FILL}")),
        ("files", FILL),
        ("deep", ":"),
    ] {
        sbx(&format!("workspace create {name} --image debian"), "")?;
        sbx(&format!("run -w {name} -c"), script)?;
    }
    for n in 0..500 {
        sbx("run -w deep -c", &format!("touch /opt/{n}"))?;
        sbx(&format!("workspace snapshot deep s{n}"), "")?;
    }
    docker("docker run --network none --name parent debian touch /opt/x; sync")?;

    let count = Cell::new(0);
    let fork = |parent: &'static str| -> Job<'_> {
        let count = &count;
        Box::new(move || {
            let name = format!("fork{}", count.replace(count.get() + 1));
            job(rig.sbx(project, &format!("workspace fork {parent} {name}")))()?;
            job(rig.sbx(project, &format!("run -w {name} -- /bin/true")))()
        })
    };
    let jobs = &mut [job(baseline(project)), fork("small"), fork("large"), fork("deep")];
    let [base, small, large, deep] = medians(rig.rounds.div_ceil(2), jobs)?[..] else {
        unreachable!("four jobs")
    };
    row("A fork and its first command", Some(small), small / base, "x baseline", AtMost(2.0));
    row("with 1 GB installed in the root", Some(large), large / base, "x baseline", AtMost(2.0));
    row("after 500 snapshots", Some(deep), deep / base, "x baseline", Target::None);

    let commit =
        || docker("docker run --rm --network none $(docker commit parent) /bin/true").map(drop);
    let [committed] = medians(rig.rounds.div_ceil(40), &mut [Box::new(commit)])?[..] else {
        unreachable!("one job")
    };
    let unit = "x faster than `docker commit` and `docker run`";
    row("The same fork", Some(small), committed / small, unit, AtLeast(20.0));

    let files = "~/.local/share/sbx/workspaces/files/files";
    let copy = || {
        shell(project, &format!("cp -a {files} ../copy{}", count.replace(count.get() + 1)))
            .map(drop)
    };
    let [copied, forked] = medians(3, &mut [Box::new(copy), fork("files")])?[..] else {
        unreachable!("two jobs")
    };
    row(
        "with 1 GB in 10,000 files of its own",
        Some(forked),
        forked / copied,
        "x `cp -a`",
        Target::None,
    );
    shell(project, "rm -rf ../copy*").map(drop)
}

fn measure_crowd(rig: &Rig, project: &Path) -> Result<()> {
    let each = |line: &str| {
        (0..CROWD)
            .try_for_each(|n| job(rig.sbx(project, &line.replace('#', &format!("crowd{n}"))))())
    };
    each("workspace fork large #")?;
    each("start # -w # --idle-timeout 5m")?;
    each("exec # touch /etc/own")?;
    let sizes = own_processes()?.into_iter().map(|pid| mebibytes(pid, "status", "RssAnon"));
    let memory = sizes.sum::<Result<f64>>();
    each("stop #")?;
    let script = "unshare -Ur du -ckl ~/.local/share/sbx/workspaces/crowd* | tail -1 | cut -f1";
    let kibibytes: f64 = shell(project, script)?.trim().parse()?;
    let forks = f64::from(CROWD);
    row(
        "Each of 200 forks that are up at once",
        None,
        memory? / forks,
        " MiB private",
        AtMost(3.0),
    );
    row("its size on disk", None, kibibytes / 1024.0 / forks, " MiB", AtMost(1.0));
    Ok(())
}
