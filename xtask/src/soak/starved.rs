//! The commands that write, on a full disk and with few descriptors.

use anyhow::{Result, ensure};
use sbx_testkit::{Run, Scene};

/// `attempt` lets a command succeed or fail with sbx's own message, and `intact` then checks that
/// what was stored before still opens. It all runs in a mount namespace, on a small file system.
const SCRIPT: &str = r#"
sbx="timeout -s KILL 30 $0"
export SBX_HOME=~/state
mkdir $SBX_HOME && mount -t tmpfs -o size=16m,nr_inodes=4000 tmpfs $SBX_HOME || exit
{
    $sbx config set timeout 99s && $sbx trust && echo dummy | $sbx secret set kept &&
    $sbx image build kept --tier 0 --from ~/root && $sbx workspace create kept --image kept &&
    $sbx run --cow -c 'echo held > kept'
} >/dev/null 2>&1 || { echo 'the state could not be made'; exit 1; }

attempt() {
    said=$(ulimit -n $limit; echo dummy | $sbx "$@" 2>&1 >/dev/null)
    case $?:$said in
    *panicked*) echo "$condition: sbx $*: $said" ;;
    0:* | 125:*'sbx: '*) ;;
    137:*) echo "$condition: sbx $* hangs" ;;
    *) echo "$condition: sbx $*: $said" ;;
    esac
}

write_everything() {
    attempt config set timeout 99s
    attempt trust
    attempt secret set other
    attempt image build kept --tier 0 --from ~/root
    attempt workspace create new$limit$1
    attempt workspace set kept --timeout 99s
    attempt run -w kept --report $SBX_HOME/report -- sleep 0
    attempt run --cow -c "echo $condition >> other; true"
    attempt run -c 'echo planted > .envrc'
    case $(cat .envrc 2>&1):$said in
    planted:*' checked'*) ;;
    planted:*) echo "$condition: a protected file was written in silence" ;;
    esac
    rm -f .envrc*
    attempt run --engine bwrap --allow-host example.com -- true
    attempt start starved
    attempt exec starved -- true
    $sbx stop starved >/dev/null 2>&1
}

intact() {
    $sbx config get timeout | grep -q -e 99s -e '1m 39s' && $sbx diff | grep -q '^+held' &&
    $sbx run -w kept --secret S=store:kept -- sh -c '[ $S = dummy ]' && $sbx workspace list >/dev/null &&
    $sbx image list >/dev/null || echo "$condition: the state is damaged"
}

limit=1024
for free in 0 4 16 64; do
    condition="$free KiB free"
    head -c ${free}K /dev/zero > $SBX_HOME/spare; cat /dev/zero > $SBX_HOME/filler 2>/dev/null; rm $SBX_HOME/spare
    write_everything -$free
    rm $SBX_HOME/filler
    intact
done
# Every one, since each fails at another call.
for limit in {5..36}; do
    condition="$limit descriptors"
    write_everything
    intact
done
"#;

pub(super) fn check(scene: &Scene) -> Result<()> {
    scene.file("home/project/sbx.toml", "net = 'off'\n");
    scene.host(&format!("mkdir ~/root; cd ~/root; {}", crate::scratch::COPY_SHELL)).ok();
    let ran =
        scene.command("unshare").args(["-Urm", "bash", "-c", SCRIPT]).arg(scene.sbx_path()).run();
    ensure!(ran.code == 0 && ran.stdout.is_empty(), "{}{}", ran.stdout, ran.stderr);
    println!("a full disk and few descriptors give clear errors, and damage nothing");
    Ok(())
}
