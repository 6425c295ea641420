//! A program other than `sbx` gets a project's configuration, held changes and secrets.

fn main() {
    sbx_exec::init();
    #[cfg(target_os = "linux")]
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;

    use sbx_project::{Context, Observer, Options, Project, Purpose};
    use sbx_testkit::{Run, Scene, Who};

    const IN_SCENE: &str = "--in-scene";

    struct Log;

    impl Observer for Log {
        fn notice(&self, text: &str) {
            eprintln!("{text}");
        }
    }

    /// Runs a copy of this program in a scratch home.
    pub(super) fn main() {
        if std::env::args().any(|arg| arg == IN_SCENE) {
            return use_the_project();
        }
        for &who in Who::all() {
            let scene = Scene::new(std::env::current_exe().unwrap(), who);
            scene.file("home/project/sbx.toml", "cow = true\nenv.GREETING = 'hello'");
            scene.file("home/.config/sbx/config.toml", "secret.TOKEN = 'store:token'");
            assert_eq!(scene.sbx(&[IN_SCENE]).run().ok(), "");
            assert_eq!(scene.read("home/project/made"), "hello dummy-secret\n");
        }
    }

    fn use_the_project() {
        let context = Context::current(Log).unwrap();
        context.secrets().set("token", b"dummy-secret").unwrap();
        let project = Project::open(context, &Options::default()).unwrap();
        let prepared = project.prepare(Purpose::Run).unwrap();
        let outcome = prepared.sandbox().script("echo $GREETING $TOKEN > made").output();
        assert!(prepared.finish(outcome).unwrap().success());

        assert!(!Path::new("made").exists());
        let applied = project.held_changes().unwrap().apply(&sbx_changes::Apply::all()).unwrap();
        assert_eq!(applied.landed.len(), 1);
    }
}
