//! The README's first examples, run as they are written. That for Python is in the package's suite.

use sbx_testkit::examples;

use crate::origin::{each, installed};

fn example(index: usize) -> String {
    let script = &examples(include_str!("../../../../README.md"), "sh")[index];
    format!("sbx() {{ timeout 100 \"$BIN\" \"$@\"; }}\n{script}")
}

#[test]
fn a_command() {
    const PACKAGE: &str = r#"{"name": "app", "scripts": {
        "postinstall": "cat ~/.ssh/id_dummy > stolen || echo kept > result", "test": "cat result"}}"#;
    each(&["native"], &["npm"], |world| {
        world.scene.file("home/.ssh/id_dummy", "dummy");
        world.scene.file("home/project/package.json", PACKAGE);
        assert!(world.script(&example(0)).ok().ends_with("\nkept"));
    });
}

#[test]
fn a_coding_agent() {
    each(&["native"], &[], |world| {
        let Some(agents) = installed("SBX_TEST_AGENTS") else { return };
        world.scene.file("home/project/probe.sh", "echo fixed > result");
        let (programs, key) = (agents.join("node_modules/.bin"), "sk-ant-api03-dummy0123456789");
        let user = format!("export PATH=$PATH:{} ANTHROPIC_API_KEY={key}", programs.display());
        let printed = world.script(&format!("{user}\n{}", example(1))).ok();
        assert!(printed.contains("\n+fixed"), "{printed}");
        assert_eq!(world.scene.read("home/project/result"), "fixed\n");
    });
}
