use sbx_config::Action;

use crate::{EVERY_KEY, Scratch};

#[test]
fn steps_follow_their_needs_and_then_the_files_order() {
    let text = "[step.z]\nrun='z'\nneeds=['b']\n[step.y]\nrun='y'\n\
                [step.b]\nrun='b'\ndepends_on='a'\n[step.a]\nrun='a'";
    let config = Scratch::new().load("a.toml", text).unwrap();
    let order =
        |names| config.steps(names).unwrap().iter().map(|step| step.name()).collect::<String>();
    assert_eq!([order(&[]), order(&["z"]), order(&["b", "y", "b"])], ["yabz", "abz", "yab"]);
    assert!(config.steps(&["zz"]).unwrap_err().to_string().contains("did you mean \"z\""));
}

#[test]
fn a_step_adds_to_its_sandbox() {
    let scratch = Scratch::new();
    let config = scratch.load("a.toml", EVERY_KEY).unwrap();
    let [lint, bundle] = config.steps(&[]).unwrap()[..] else { panic!("two steps") };
    assert_eq!(lint.action(), &Action::Run("eslint src/".into()));
    assert_eq!(bundle.needs().collect::<Vec<_>>(), ["lint"]);
    assert_eq!(config.select_step(lint, Some("mac")).unwrap().name(), Some("mac"));

    let lint = config.select_step(lint, None).unwrap();
    assert_eq!(lint.name(), Some("dev"));
    assert!(lint.preview().unwrap().is_read_only());
    assert_eq!(
        ["env.CI", "env.FORCE_COLOR"].map(|key| scratch.values(&lint, key)),
        [["true"], ["1"]]
    );
    let bundle = config.select_step(bundle, Some("mac")).unwrap();
    assert_eq!(
        (bundle.name(), bundle.preview().unwrap().image()),
        (Some("build"), Some("node:20-alpine"))
    );
    assert_eq!(scratch.values(&bundle, "timeout"), ["30s"]);
}

#[test]
fn a_written_ci_wins_over_the_default() {
    let scratch = Scratch::new();
    let config = scratch.load("a.toml", "env.CI = false\nstep.a.run = 'a'").unwrap();
    let selection = config.select_step(config.steps(&[]).unwrap()[0], None).unwrap();
    assert_eq!(scratch.values(&selection, "env.CI"), ["false"]);
}

#[test]
fn cycles_and_unknown_needs_are_named() {
    let scratch = Scratch::new();
    let refusal = |needs: &[(&str, &str)]| {
        let steps =
            needs.iter().map(|(step, need)| format!("step.{step}={{run='x',needs='{need}'}}\n"));
        scratch.refusal("a.toml", steps.collect::<String>())
    };
    assert!(refusal(&[("a", "b"), ("b", "c"), ("c", "b")]).contains("other: b -> c -> b;"));
    assert!(refusal(&[("a", "a")]).contains("other: a -> a;"));
    assert!(refusal(&[("lint", "lnit")]).contains(":1: unknown step \"lnit\""));
}
