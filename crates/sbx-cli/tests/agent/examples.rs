//! The examples in docs/agents.md run.

use sbx_testkit::{Run, has_programs};

use crate::rig::Rig;

fn example(language: &str, program: &str, file: &str) {
    if !has_programs(&[program]) {
        return;
    }
    let manual = include_str!("../../../../docs/agents.md");
    let code =
        manual.split(&format!("```{language}\n")).nth(1).and_then(|rest| rest.split("```").next());
    let rig = Rig::new();
    let path =
        format!("{}:/usr/local/bin:/usr/bin:/bin", rig.sbx_path().parent().unwrap().display());
    let printed =
        rig.command(program).arg(rig.file(file, code.unwrap())).env("PATH", path).run().ok();
    assert_eq!(printed, "exited 0 hello");
}

#[test]
fn python() {
    example("python", "python3", "example.py");
}

/// It leaves its types to inference, so that Node runs it as it is.
#[test]
fn typescript() {
    example("typescript", "node", "example.mjs");
}

#[test]
fn ruby() {
    example("ruby", "ruby", "example.rb");
}
