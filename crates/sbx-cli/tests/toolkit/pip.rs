//! pip in a workspace.

use std::path::Path;

use sbx_testkit::{Run, has_programs, skip};

use crate::world::World;

/// `get PYTHON NAME==VERSION` installs one of four wheels. Each has a module and a program.
const PRELUDE: &str = r#"set -e
test -d wheels || for name in tiny other; do for v in 1 2; do (
    mkdir -p wheels/$name$v/$name-$v.dist-info; cd wheels/$name$v
    echo "def main(): print($v)" >$name.py; cd *-info; : >RECORD
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: %s\n' $name $v >METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
    printf '[console_scripts]\n%s = %s:main\n' $name $name >entry_points.txt
    cd ..; python3 -m zipfile -c ../$name-$v-py3-none-any.whl *
) done; done
get() { python=$1; shift; $python -m pip install -q --no-index --find-links wheels "$@"; }
version() { $1 -c 'import tiny; tiny.main()' 2>/dev/null || echo none; }
"#;

fn has_pip() -> bool {
    Path::new("/usr/lib/python3/dist-packages/pip").exists() || {
        skip("Debian's python3-pip");
        false
    }
}

/// What `script` prints, on one line.
fn words(world: &World, flags: &str, script: &str) -> String {
    let mut run = world.line(&format!("run {flags} -c"));
    run.env("container", "podman").arg(format!("{PRELUDE}{script}")).run().ok().replace('\n', " ")
}

fn versions_change(world: &World, flags: &str) {
    let script = "get python3 other==1 tiny==1; tiny; get python3 tiny==2";
    assert_eq!(words(world, flags, script), "1", "{flags}");
    let script = "version python3; tiny; get python3 tiny==1; version python3
        python3 -m pip uninstall -qy tiny; version python3; test ! -e .packages/bin/tiny; other";
    assert_eq!(words(world, flags, script), "2 2 1 none 1", "{flags}");
}

#[test]
fn a_package_is_upgraded_downgraded_and_removed() {
    if !has_pip() || !has_programs(&["bwrap"]) {
        return;
    }
    // That engine keeps any project as a workspace does.
    versions_change(&World::new(), "--engine container");
    for engine in ["native", "bwrap", "landlock", "clean-env"] {
        let world = World::new();
        world.sbx("workspace create w").ok();
        versions_change(&world, &format!("-w w --engine {engine}"));
    }
}

#[test]
fn a_venv_and_a_named_folder_get_their_own_packages() {
    if !has_pip() {
        return;
    }
    let world = World::new();
    world.sbx("workspace create w").ok();
    let script = "get python3 tiny==1; python3 -m venv env; version env/bin/python
        get env/bin/python tiny==2; env/bin/tiny; version python3
        get python3 --target there tiny==2; test -e there/tiny.py; tiny
        echo 'print(0)' >there/sitecustomize.py; PYTHONPATH=$PYTHONPATH:there python3 -c pass";
    assert_eq!(words(&world, "-w w", script), "none 2 1 1 0");
}

#[test]
fn packages_of_an_earlier_release_stay_until_replaced() {
    if !has_pip() {
        return;
    }
    let world = World::new();
    world.sbx("workspace create w").ok();
    // This leaves the code of version 1 beside the records of both.
    let script = "for v in 1 2; do PIP_TARGET=.packages get python3 tiny==$v; done
        PYTHONUSERBASE=~/.local get python3 other==1; python3 -m venv env";
    words(&world, "-w w", script);
    let script = "version python3; tiny; version env/bin/python; ~/.local/bin/other
        get env/bin/python tiny==2; version env/bin/python; version python3
        get python3 tiny==2; version python3; tiny";
    assert_eq!(words(&world, "-w w", script), "1 1 1 1 2 1 2 2");
}

#[test]
fn with_an_image_packages_outlast_a_reset() {
    if !has_pip() {
        return;
    }
    let world = World::new();
    world
        .host(
            r#"mkdir ~/root; cd ~/root; mkdir -p etc usr/bin usr/lib usr/lib64 usr/local/lib
            ln -s usr/bin usr/lib usr/lib64 .
            python=$(realpath /usr/bin/python3); library=/usr/lib/${python##*/}
            programs="/usr/bin/sh /usr/bin/mkdir /usr/bin/python3"
            cp -L --parents $programs $(ldd $programs $library/lib-dynload/*.so | grep -o '\s/[^ ]*' | sort -u) .
            cp -rL --parents $library /usr/lib/python3/dist-packages/pip ."#,
        )
        .ok();
    world.line("image build python --tier 0 --from").arg(world.path("home/root")).run().ok();
    world.sbx("workspace create w --image python").ok();
    versions_change(&world, "-w w");
    world.sbx("workspace reset w").ok();
    assert_eq!(world.within("w", "other").ok(), "1");
}
