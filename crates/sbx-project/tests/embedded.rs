//! A program other than `sbx` gets a project's configuration, held changes, secrets, workspaces
//! and instances.

fn main() {
    sbx_exec::init();
    #[cfg(target_os = "linux")]
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;

    use sbx_config::{Setting, Variable};
    use sbx_project::instances::Entry;
    use sbx_project::{Context, Observer, Options, Project, Purpose, workspaces};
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
            let context = Context::current(Log).unwrap();
            use_the_project(context.clone());
            return use_an_instance_of_a_workspace(context);
        }
        for &who in Who::all() {
            let scene = Scene::new(std::env::current_exe().unwrap(), who);
            scene.file("home/project/sbx.toml", "cow = true\nenv.GREETING = 'hello'");
            scene.file("home/.config/sbx/config.toml", "secret.TOKEN = 'store:token'");
            assert_eq!(scene.sbx(&[IN_SCENE]).run().ok(), "");
            assert_eq!(scene.read("home/project/made"), "hello dummy-secret\n");
        }
    }

    fn use_the_project(context: Context) {
        context.secrets().set("token", b"dummy-secret").unwrap();
        let project = Project::open(context, &Options::default()).unwrap();
        let prepared = project.prepare(Purpose::Run).unwrap();
        let outcome = prepared.sandbox().script("echo $GREETING $TOKEN > made").output();
        assert!(prepared.finish(outcome).unwrap().success());

        assert!(!Path::new("made").exists());
        let applied = project.held_changes().unwrap().apply(sbx_changes::Apply::all()).unwrap();
        assert_eq!(applied.landed.len(), 1);
    }

    fn use_an_instance_of_a_workspace(context: Context) {
        let stored = [Setting::Env(Variable::set("PLACE", "web"))];
        workspaces::create(&context, "web", None, &stored).unwrap();
        let options = Options { workspace: Some("web".into()), ..Options::default() };
        let entry = || Entry::new(&context, "box".parse().unwrap());
        let (ready, is_ready) = std::sync::mpsc::channel();
        let (served, caller) = (entry(), context.clone());
        let server = std::thread::spawn(move || {
            served.serve(caller, &options, None, || {
                ready.send(()).unwrap();
                Ok(())
            })
        });
        is_ready.recv().unwrap();
        let outcome = entry().connect().unwrap().script("echo $PLACE $TOKEN > made").output();
        assert!(outcome.unwrap().success());
        entry().stop().unwrap();
        server.join().unwrap().unwrap();
        let made = context.workspaces().get("web").unwrap().files().join("made");
        assert_eq!(std::fs::read_to_string(made).unwrap(), "web dummy-secret\n");
    }
}
