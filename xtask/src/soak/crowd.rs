//! The runs themselves, and whether each gave a status that it could have.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use sbx_testkit::{Background, Run, Scene};

use super::Soak;
use super::kinds::{KINDS, Origin, SECRET, command};

/// A hundred runs that all change the same hooks take turns, which on two cores can last a minute.
const HUNG: Duration = Duration::from_secs(300);

/// A run that has ended by itself. It has added its number to the journal of its kind.
struct Completed {
    scene: usize,
    kind: usize,
    number: u64,
    took: Duration,
}

/// SplitMix64, which turns a counter into something that looks random.
fn scramble(number: u64) -> u64 {
    let mut mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

pub(super) fn soak(scenes: &[Scene], marker: &str, options: &Soak) -> Result<()> {
    let origin = &Origin::start()?;
    let (next, began) = (AtomicUsize::new(0), Instant::now());
    let attempt = |number| {
        catch_unwind(AssertUnwindSafe(|| run_one(scenes, origin, marker, number)))
            .unwrap_or_else(|_| Err(anyhow!("run {number} could not be started, or has hung")))
    };
    let work = || {
        let numbers = std::iter::from_fn(|| {
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < options.runs)
        });
        numbers.map(|number| attempt((options.seed << 32) + number as u64)).collect::<Vec<_>>()
    };
    let results: Vec<Result<Option<Completed>>> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..options.at_once).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("it catches panics")).collect()
    });
    let wrong: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    wrong.iter().take(20).for_each(|error| eprintln!("{error}"));
    println!(
        "{} runs, {} at a time, in {:.0?}: {} wrong",
        options.runs,
        options.at_once,
        began.elapsed(),
        wrong.len()
    );
    ensure!(wrong.is_empty(), "some runs gave a wrong result");
    let completed: Vec<_> = results.into_iter().flatten().flatten().collect();
    check_journals(scenes, origin, &completed)?;
    let (count, longest) = (completed.len(), completed.iter().map(|run| run.took).max());
    let longest = longest.unwrap_or_default();
    println!("{count} ran to their end, the slowest in {longest:.0?}, and none lost a change");
    Ok(())
}

fn check_journals(scenes: &[Scene], origin: &Origin, completed: &[Completed]) -> Result<()> {
    for (place, scene) in scenes.iter().enumerate() {
        for (kind, words) in KINDS.iter().enumerate() {
            // The image has no cat.
            let script = format!("while read line; do echo $line; done < journal{kind}");
            let journal = command(scene, origin, words, &script).run().stdout;
            let written: HashSet<u64> = journal.lines().flat_map(str::parse).collect();
            let own = completed.iter().filter(|run| (run.scene, run.kind) == (place, kind));
            let lost = own.filter(|run| !written.contains(&run.number)).count();
            ensure!(lost == 0, "`sbx {words}` as {:?} has lost {lost} changes", scene.who);
        }
    }
    Ok(())
}

fn run_one(
    scenes: &[Scene],
    origin: &Origin,
    marker: &str,
    number: u64,
) -> Result<Option<Completed>> {
    let pick = |aspect: u64, count: usize| (scramble(number * 8 + aspect) % count as u64) as usize;
    let (place, kind, code) = (pick(0, scenes.len()), pick(1, KINDS.len()), pick(2, 100) as i32);
    let (scene, words) = (&scenes[place], KINDS[kind]);
    // In an instance, a process in the background is meant to stay.
    let orphan = if words.starts_with("exec") {
        String::new()
    } else {
        format!("sleep 86400 {marker} >/dev/null 2>&1 &")
    };
    // Without mounts a hook is written on the host, and stays there if sbx is killed.
    let name = if words.contains("landlock") { "exposed" } else { "held" };
    // Not every kind of run has a cache or a repository.
    let kept = format!(
        "for at in ~/.npm .git/hooks; do echo {code} > $at/{name}{}; done 2>/dev/null;",
        pick(3, 20)
    );
    let (request, answer) = origin.request(words).unwrap_or_default();
    let script = format!(
        ": {marker}; {kept} {orphan} echo {code} $TOKEN > file{}; echo $TOKEN >&2
         {request}
         echo {number} >> journal{kind}; sleep 0.0{}; echo done; exit {code}",
        pick(3, 20),
        pick(4, 5)
    );
    let began = Instant::now();
    let mut running = Background::start(&mut command(scene, origin, words, &script));

    let signal = [None, None, Some(("SIGTERM", 15)), Some(("SIGKILL", 9))][pick(5, 4)];
    if let Some((name, _)) = signal {
        // From microseconds to a second, since a crowd stretches every stage of a run.
        std::thread::sleep(Duration::from_micros(
            pick(6, 1000) as u64 * [1, 10, 100, 1000][pick(7, 4)],
        ));
        running.signal(name);
    }
    let ran = running.finish_within(HUNG);
    let is_complete = ran.code == code && ran.stdout == "done\n";
    let is_signalled =
        signal.is_some_and(|(_, number)| [-number, 128 + number].contains(&ran.code));
    ensure!(
        is_complete || is_signalled,
        "`sbx {words}` as {:?}, sent {signal:?}, should exit {code}: {ran:?}",
        scene.who
    );
    ensure!(!ran.stderr.contains(" checked"), "protected paths went unchecked: {ran:?}");
    let is_answered = ran.stderr.lines().any(|line| line.starts_with(answer));
    ensure!(is_answered || request.is_empty() || signal.is_some(), "no answer {answer:?}: {ran:?}");
    let has_stand_in = ran.stderr.lines().any(|line| line.len() == SECRET.len());
    ensure!(has_stand_in || !is_complete || !words.contains("--secret"), "no stand-in: {ran:?}");
    ensure!(!ran.stderr.contains(SECRET), "`sbx {words}` has shown the secret");
    Ok(is_complete.then_some(Completed { scene: place, kind, number, took: began.elapsed() }))
}
