//! `python3 -m venv` on Debian without python3-venv.

use std::path::Path;

use sbx_testkit::{Scene, Who, skip};

use crate::hosts::{host, plain, restricted};

const NO_ENSUREPIP: &str = "for folder in /usr/lib/python3.*/ensurepip /usr/share/python-wheels; do
    test ! -d $folder || mount -t tmpfs none $folder; done";

fn debian() -> Option<Scene> {
    if !Path::new("/usr/lib/python3/dist-packages/pip").exists() {
        skip("Debian's python3-pip");
        return None;
    }
    host(Who::User)
}

#[test]
fn a_venv_gets_a_pip_that_also_works_on_the_host() {
    let Some(scene) = debian() else { return };
    let bare = restricted(&scene, NO_ENSUREPIP, "python3 -m venv bare").fails();
    assert!(bare.stdout.contains("ensurepip is not"), "{bare:#?}");

    // With ~/.local/bin on PATH, the user's own packages are shared read-only.
    let site = plain(&scene, "python3 -m site --user-site").stdout;
    scene.file(format!("{}/mine.py", site.trim()), "");
    scene.dir("home/.local/bin");
    let listing = || plain(&scene, "find ~/.local/{lib,bin}").ok();
    let before = listing();
    for engine in ["native", "bwrap", "landlock"] {
        let script = format!(
            "PATH=$PATH:~/.local/bin $BIN run --engine {engine} -c 'python3 -m venv {engine}'
            {engine}/bin/pip --version"
        );
        let version = restricted(&scene, NO_ENSUREPIP, &script).ok();
        assert!(version.contains(&format!("project/{engine}/lib/")), "{version}");
    }
    assert_eq!(listing(), before);
    let script = "native/bin/pip3 uninstall -qy pip; find native -name 'pip*'";
    assert_eq!(plain(&scene, script).ok(), "");
}

#[test]
fn the_module_can_be_imported_and_the_users_path_stays_first() {
    let Some(scene) = debian() else { return };
    let script = r#"$BIN run -e PYTHONPATH=src -e PIP_TARGET=elsewhere -c '
        python3 -c "import venv; venv.create(\"made\", with_pip=True)" && echo $PYTHONPATH'
        test -x made/bin/pip -a ! -e elsewhere"#;
    assert!(restricted(&scene, NO_ENSUREPIP, script).ok().starts_with("src:/"));
}

#[test]
fn a_complete_python_is_left_alone() {
    let Some(scene) = debian() else { return };
    if plain(&scene, "python3 -m ensurepip --version").code != 0 {
        return skip("python3-venv");
    }
    assert_eq!(plain(&scene, "$BIN run -c 'echo $PYTHONPATH; test ! -e ~/.sbx'").ok(), "");
}
