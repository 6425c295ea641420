//! Calls on a layer that holds many changes, at one size and at ten times it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::rig::Target::AtMost;
use super::rig::{Job, Rig, command, job, mebibytes, medians, output, race, row, shell};

const FEW: usize = 100;
const MANY: [(usize, &str); 2] = [(10_000, "10,000"), (100_000, "100,000")];

/// Writes `count` files of 1 KiB, 100 to a folder, below `top`.
fn fill(top: &str, count: usize, letter: char) -> String {
    let write =
        format!("head -c {}K /dev/zero | tr '\\0' {letter} | split -b 1K - $dir/", count.min(100));
    let folders = count.div_ceil(100);
    format!("for dir in $(seq -f {top}/%g {folders}); do mkdir -p $dir; {write}; done")
}

/// A project with `count` changes held: a tenth are rewritten files, and the rest new ones.
fn holding(rig: &Rig, name: &str, count: usize) -> Result<PathBuf> {
    let project = rig.project(&format!("held-{name}"))?;
    shell(&project, &format!("{}; cp -a . ../copy", fill("old", count / 10, 'a')))?;
    output(
        rig.sbx(&project, "run --cow -c")
            .arg(fill("old", count / 10, 'b') + ";" + &fill("new", count / 10 * 9, 'b')),
    )?;
    shell(&project, "sync").map(|_| project)
}

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let none = rig.project("held-none")?;
    for (count, size) in MANY {
        let (few, many) = (holding(rig, &format!("few-{count}"), FEW)?, holding(rig, size, count)?);
        let (held, rounds) = (format!("with {size} files held"), rig.rounds.div_ceil(20).min(24));
        let run = || rig.sbx(&many, "run --cow -- /bin/true");
        let [time] = race(rounds, [run()])?;
        row(&format!("`run --cow` {held}"), None, time / 1000.0, " s", AtMost(0.3));
        row("its memory", None, rig.peak_mebibytes(&run())?, " MiB", AtMost(30.0));
        measure_mcp(rig, [&none, &many], &held, rounds)?;
        let [few, one] = medians(rounds, &mut [apply_next(rig, &few), apply_next(rig, &many)])?[..]
        else {
            unreachable!("there are two jobs")
        };
        row(
            &format!("`apply` of one path {held}"),
            Some(one),
            one / few,
            "x with 100",
            AtMost(3.0),
        );
        measure_whole(rig, &many, &held)?;
        // Some disks take milliseconds to free a block, but do many at once.
        shell(&many, "printf '%s\\0' {.,../copy}/{old,new}/* | xargs -0 -P 32 -n 4 rm -r")?;
    }
    Ok(())
}

fn apply_next<'a>(rig: &'a Rig, project: &'a Path) -> Job<'a> {
    let mut names = ('a'..='z').map(|last| format!("apply new/1/a{last}"));
    Box::new(move || job(rig.sbx(project, &names.next().context("no file is left")?))())
}

/// An apply uses its layer up, so these are timed once.
fn measure_whole(rig: &Rig, project: &Path, held: &str) -> Result<()> {
    let time = |command| -> Result<f64> {
        shell(project, "sync")?;
        let began = Instant::now();
        job(command)().map(|()| began.elapsed().as_secs_f64() * 1000.0)
    };
    let (stat, apply) = (time(rig.sbx(project, "diff --stat"))?, time(rig.sbx(project, "apply"))?);
    // It does the same work: the copy has the project as it was.
    let mut copy = command(project, "cp");
    copy.args(["-a", "old", "new", "../copy"]);
    let copy = time(copy)?;
    for (what, time) in [("diff --stat", stat), ("apply", apply)] {
        row(&format!("`{what}` {held}"), Some(time), time / copy, "x `cp -a`", AtMost(2.0));
    }
    Ok(())
}

fn measure_mcp(rig: &Rig, projects: [&Path; 2], held: &str, rounds: usize) -> Result<()> {
    let [none, many] = projects.map(|project| Server::start(rig.sbx(project, "mcp --cow")));
    let (mut none, mut many) = (none?, many?);
    let mut jobs: [Job; 2] = [Box::new(|| none.run("true")), Box::new(|| many.run("true"))];
    let idle = medians(rig.rounds, &mut jobs)?;
    drop(jobs);
    let what = format!("An MCP call that changes nothing {held}");
    row(&what, Some(idle[1]), idle[1] / idle[0], "x with none", AtMost(1.1));
    let busy = medians(rounds, &mut [Box::new(|| many.run("echo >>README"))])?;
    row("one that changes a file", None, busy[0] / 1000.0, " s", AtMost(0.3));
    row(
        "the server's memory",
        None,
        mebibytes(many.0.id(), "status", "VmHWM")?,
        " MiB",
        AtMost(30.0),
    );
    [none, many].iter_mut().try_for_each(|server| Ok(server.0.wait().map(drop)?))
}

struct Server(Child);

impl Server {
    fn start(mut sbx: Command) -> Result<Self> {
        let mut server = Self(sbx.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let client = r#""clientInfo":{"name":"bench","version":"1"},"capabilities":{}"#;
        server.ask("initialize", &format!(r#""protocolVersion":"2025-06-18",{client}"#))?;
        Ok(server)
    }

    fn run(&mut self, script: &str) -> Result<()> {
        let call = format!(r#""name":"run_command","arguments":{{"command":"{script}"}}"#);
        let answer = self.ask("tools/call", &call)?;
        ensure!(answer.contains(r#""isError":false"#), "the server said {answer}");
        Ok(())
    }

    fn ask(&mut self, method: &str, params: &str) -> Result<String> {
        let (input, output) =
            self.0.stdin.as_mut().zip(self.0.stdout.as_mut()).context("both are piped")?;
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{{params}}}}}"#);
        input.write_all((request + "\n").as_bytes())?;
        Ok(BufReader::new(output).lines().next().context("the server has ended")??)
    }
}
