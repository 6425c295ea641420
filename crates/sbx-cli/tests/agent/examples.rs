//! The examples in docs/agents.md run.

use sbx_testkit::{Run, SYSTEM_PATH, has_programs};

use crate::rig::Rig;

fn example(language: &str, program: &str, file: &str, adapt: fn(&str) -> String) {
    if !has_programs(&[program]) {
        return;
    }
    let manual = include_str!("../../../../docs/agents.md");
    let code =
        manual.split(&format!("```{language}\n")).nth(1).and_then(|rest| rest.split("```").next());
    let rig = Rig::new();
    let path = format!("{}:{SYSTEM_PATH}", rig.sbx_path().parent().unwrap().display());
    let printed =
        rig.command(program).arg(rig.file(file, adapt(code.unwrap()))).env("PATH", path).run().ok();
    assert_eq!(printed, "exited 0 hello");
}

#[test]
fn python() {
    example("python", "python3", "example.py", str::to_owned);
}

/// Without its types, which Node before 22 cannot read.
#[test]
fn typescript() {
    example("typescript", "node", "example.mjs", |code| {
        let (imports, rest) = code.split_once("interface ").unwrap();
        let (_, rest) = rest.split_once("\n}\n").unwrap();
        imports.to_owned() + &rest.replace(": string", "").replace(": Result", "")
    });
}

#[test]
fn ruby() {
    example("ruby", "ruby", "example.rb", str::to_owned);
}
