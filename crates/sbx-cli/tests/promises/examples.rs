//! The examples of the released manual run as they were written.

use sbx_testkit::has_programs;

use crate::release::{Release, project, with};

#[test]
fn the_recipes_for_other_languages() {
    let Some(release) = Release::get().filter(|_| has_programs(&["python3", "node", "ruby"]))
    else {
        return;
    };
    let scene = project();
    let recipe = |language| release.examples("agents.md", language).remove(0);
    // Node before 22 cannot read types.
    let typescript = recipe("typescript");
    let (imports, rest) = typescript.split_once("interface ").unwrap();
    let code = rest.split_once("\n}\n").unwrap().1.replace(": string", "").replace(": Result", "");
    scene.file("home/recipe.mjs", imports.to_owned() + &code);
    scene.file("home/recipe.py", recipe("python"));
    scene.file("home/recipe.rb", recipe("ruby"));
    let script = "python3 ~/recipe.py; node ~/recipe.mjs; ruby ~/recipe.rb";
    assert_eq!(with(&scene, scene.sbx_path(), script).ok(), ["exited 0 hello"; 3].join("\n\n"));
}

#[test]
fn the_configuration_files() {
    let Some(release) = Release::get() else { return };
    for page in ["configuration.md", "docker.md"] {
        let scene = project();
        scene.file("home/project/sbx.toml", &release.examples(page, "toml")[0]);
        with(&scene, scene.sbx_path(), "sbx trust; sbx explain").ok();
    }
}

#[test]
fn the_sessions_that_need_no_network() {
    let Some(release) = Release::get().filter(|_| has_programs(&["python3", "curl"])) else {
        return;
    };
    let scene = project();
    scene.script("home/project/deploy", "#!/bin/sh\necho $API_TOKEN");
    let instance = release.examples("agents.md", "sh").remove(0);
    let toolkit = release.examples("toolkit.md", "sh").concat();
    let script = format!("{instance}\nsbx workspace create agent\n{toolkit}");
    let printed = with(&scene, scene.sbx_path(), &format!("exec <<<dummy-value\n{script}")).ok();
    for expected in ["Directory listing", "dummy-value", r#""value":21"#] {
        assert!(printed.contains(expected), "no {expected} in {printed}");
    }
}

#[test]
fn the_session_with_a_visor_file() {
    let Some(release) = Release::get() else { return };
    let scene = project();
    let file = "sandbox: dev\nsandboxes: {dev: {engine: bubblewrap}}\nsteps: {one: {type: command, exec: echo stepped}}";
    scene.file("home/project/.visor.yaml", file);
    let session = release.examples("visor.md", "sh").remove(0).replace("npm test", "echo ran");
    let printed = with(&scene, scene.sbx_path(), &session).ok();
    assert!(printed.contains("stepped\nran\n"), "{printed}");
}
