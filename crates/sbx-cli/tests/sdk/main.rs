//! `sbx serve` and its clients. Each test packs a client, installs it as an ordinary user would,
//! and runs a suite from beside its source.
#![cfg(all(target_os = "linux", feature = "mcp"))]

mod rig;

use rig::Rig;
use sbx_testkit::{Docker, Run, skip};

#[test]
fn the_wheel_is_all_the_set_up_on_the_oldest_python() {
    let Some(rig) = Rig::new() else { return };
    rig.sh("$SDK/oldest/bin/python -m venv --system-site-packages --without-pip venv
            (cd source/python; $FRAMEWORKS -m hatchling build -t wheel)
            $SDK/oldest/bin/uv pip install --no-index --python venv source/python/dist/*linux*.whl
            venv/bin/sbx run -C home/project true")
        .run()
        .ok();
    let suites = "test_commands.py test_files.py test_lifetime.py test_protocol.py test_state.py";
    rig.pytest("unset SBX_BINARY; $SCENE/venv/bin/python", suites);
}

#[test]
fn a_container_has_the_same_commands_and_files() {
    let (Some(rig), Some(docker)) = (Rig::with_python(), Docker::get()) else { return };
    let python = format!("DOCKER_HOST={} IMAGE={} $FRAMEWORKS", docker.host(), Docker::IMAGE);
    rig.pytest(&python, "test_files.py");
}

#[test]
fn deepagents_passes_its_suite() {
    let Some(rig) = Rig::with_python() else { return };
    // The suite needs a `python` inside.
    let activated = ". $SDK/frameworks/bin/activate; python";
    assert_eq!(rig.pytest(activated, "test_deepagents.py -k Suite"), 2 * 86);
    rig.pytest("$FRAMEWORKS", "test_deepagents.py -k 'not Suite'");
    let newest = "PYTHONPATH=$PYTHONPATH:$SDK/newest-deepagents $FRAMEWORKS";
    rig.pytest(newest, "test_deepagents.py -k 'not Suite'");
}

#[test]
fn inspect_passes_its_checks_and_an_eval_on_an_image() {
    let Some(rig) = Rig::with_python() else { return };
    let Ok(root) = std::env::var("SBX_TEST_DEBIAN_ROOT") else {
        return skip("SBX_TEST_DEBIAN_ROOT");
    };
    let python = format!("DEBIAN_ROOT={root} $FRAMEWORKS");
    assert_eq!(rig.pytest(&python, "test_inspect.py"), 50 + 1);
}

#[test]
fn with_one_user_inspect_passes_all_but_the_three_checks_that_need_two() {
    let Some(rig) = Rig::with_python() else { return };
    assert_eq!(rig.pytest("$FRAMEWORKS", "test_inspect.py -k 'not _as_user and not eval'"), 47);
}

#[test]
fn the_openai_agents_sdk_runs_its_tools() {
    Rig::with_python().inspect(|rig| _ = rig.pytest("$FRAMEWORKS", "test_openai_agents.py"));
}

#[test]
fn ray_spreads_sandboxes_over_nodes_and_survives_a_lost_one() {
    Rig::with_python().inspect(|rig| _ = rig.pytest("$FRAMEWORKS", "test_ray.py"));
}

#[test]
fn the_npm_package_is_all_the_set_up() {
    let Some(rig) = Rig::new() else { return };
    let script = r#"
        cd source/typescript; ln -s $SDK/node_modules .; PATH=$SDK/node_modules/.bin:$PATH
        tsc; install -D $SBX_BINARY bin/linux-$(node -p process.arch)/sbx; unset SBX_BINARY
        mkdir $SCENE/app; cp test/*.ts $SCENE/app; cd $SCENE/app; echo '{"type": "module"}' >package.json
        npm install --offline --no-audit --install-links ../source/typescript
        sed -n '/^```typescript/,/^```$/{/^```/!p}' ../source/docs/sdk.md >manual.ts
        tsc --strict --skipLibCheck --module nodenext --target es2022 --typeRoots $SDK/node_modules/@types --types node *.ts
        node_modules/.bin/sbx run true
        node manual.js | grep -x '0 a'
        node --test *.test.js"#;
    let said = rig.sh(script).run().ok();
    assert!(said.contains("# fail 0") && !said.contains("# pass 0"), "{said}");
}
