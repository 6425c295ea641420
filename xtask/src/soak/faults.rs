//! Rounds of held changes and kept caches, each with a fault, checked against the same edits made
//! directly.

use anyhow::{Result, ensure};
use sbx_testkit::{Run, Scene};

const SCRIPT: &str = r#"
sbx=$0 rounds=$1 RANDOM=$2
export SBX_HOME=~/state
mkdir -p ~/direct ~/.npm

# More files than the baseline keeps unsorted, and every kind of change to earlier ones.
choose_edits() {
    dir=d$((RANDOM % 3))
    script="mkdir -p $dir; cd $dir;
        seq $((RANDOM % 700)) | xargs -r touch; rm -f $((RANDOM % 10))*; echo $round >>$((RANDOM % 10));
        mv $((RANDOM % 10)) m$round 2>/dev/null; sed -i s/^/x/ m$round 2>/dev/null; cd ..;
        rm -rf d$((RANDOM % 9)); echo $round >round"
}

killed() {
    $sbx "$@" & sleep 0.$(printf %03d $((RANDOM % 150))); kill -KILL $!; wait $!
} 2>/dev/null

for round in $(seq $rounds); do
    for run in 1 2; do
        choose_edits
        (cd ~/direct; bash -c "$script")
        $sbx run --cow -c "echo $round >~/.npm/held; $script" || echo "round $round: the run failed"
    done
    force=
    case $((round % 5)) in
    0) killed apply ;;
    1) killed apply d$((RANDOM % 3)); killed run --cow -- true ;;
    2) truncate -s $((RANDOM % 16)) $SBX_HOME/changes/*/baseline.*; force=--force ;;
    3) $sbx start orphan --cow; rm -r $SBX_HOME/run ;;
    4) $sbx start asleep --cow; kill -STOP $($sbx ps --json | grep -o '"pid":[0-9]*' | cut -d: -f2); $sbx stop asleep ;;
    esac
    flock -w 60 $SBX_HOME/changes/*/run.lock true || echo "round $round: a run is still live"
    $sbx apply $force || echo "round $round: the apply failed"
    diff -r -x .git . ~/direct || echo "round $round: the project differs"
    [ "$($sbx run -c 'cat ~/.npm/held')" = $round ] || echo "round $round: the cache was not kept"
done
"#;

pub(super) fn check(scene: &Scene, rounds: usize, seed: u64) -> Result<()> {
    let mut bash = scene.command("bash");
    let ran = bash
        .args(["-c", SCRIPT])
        .arg(scene.sbx_path())
        .args([rounds.to_string(), seed.to_string()])
        .run();
    ensure!(ran.code == 0 && ran.stdout.is_empty(), "{}{}", ran.stdout, ran.stderr);
    println!("{rounds} rounds of held changes came through kills, cut records and lost instances");
    Ok(())
}
