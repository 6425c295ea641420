//! Any of sbx's records may be empty or cut after a power failure.

use sbx_testkit::Run;

use crate::rig::Rig;

const MAKE: &str = r#"
    mkdir -p ~/.npm ~/other; echo x >~/other/f
    $SBX run --cow -c 'mkdir many; cd many; seq 600 | xargs touch; echo held >../README'
    $SBX run -c 'echo held >.git/hooks/pre-commit; echo kept >~/.npm/f; cat ~/other/f' || true
    $SBX capabilities >/dev/null
    mkdir -p $SBX_HOME/run/instances/.warnings
    echo '{"version":1,"warnings":["left"]}' >$SBX_HOME/run/instances/.warnings/dev.json
    find $SBX_HOME -regex '.*/\(layer\|copies\|blobs\|f\)' -prune -o -type f -size +0 -print
"#;

const USE: &str = r#"
    $SBX run -- true; $SBX run --cow -- true; $SBX start dev; $SBX ps; $SBX stop dev
    $SBX capabilities; $SBX cache list; $SBX diff --projects
    $SBX diff | grep -x +held
    $SBX apply --force --allow-protected; grep -x held README
    grep -rx held $SBX_HOME/protected/*/damaged-1/copies
"#;

#[test]
fn work_goes_on_and_what_was_held_can_be_reached() {
    for size in ["0", "/2"] {
        let rig = Rig::new();
        rig.init_git();
        let script = |text: &str| {
            let mut bash = rig.command("bash");
            bash.args(["-ec", text])
                .env("SBX", rig.sbx_path())
                .env("SBX_HOME", rig.path("home/state"));
            bash.run()
        };
        let records = script(MAKE).ok();
        for name in ["baseline.sorted", "project.json", "state.json", "dev.json"] {
            assert!(records.contains(name), "{records}");
        }
        for record in records.lines() {
            let length = std::fs::metadata(record).unwrap().len();
            let file = std::fs::File::options().write(true).open(record).unwrap();
            file.set_len(if size == "0" { 0 } else { length / 2 }).unwrap();
        }
        script(USE).says("was damaged").says("its warnings are lost").ok();
    }
}
