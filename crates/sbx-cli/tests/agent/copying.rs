//! `sbx cp`, and `sbx exec --cwd`.

use crate::rig::{NAME, Rig, everywhere};

const TREE: &str = "cd ~/../outside; mkdir -p d/sub d/sealed; echo a >'d/-a b'; head -c 300000 /dev/urandom >d/sub/large
                    ln -s /etc/passwd d/link; echo x >d/sealed/x; chmod 750 d/sub/large; chmod 555 d/sealed";

#[test]
fn a_tree_goes_in_and_comes_out_by_dockers_rules() {
    everywhere(|rig| {
        rig.host(TREE).ok();
        rig.start(&[]);
        let cp = |from: &str, to: &str| {
            rig.call(&[
                "cp",
                &from.replace('~', "../../outside"),
                &to.replace('~', "../../outside"),
            ])
        };
        for (from, to) in [
            ("~/d", "box:/tmp"),
            ("~/d", "box:/tmp/-named"),
            ("~/d/sub/.", "box:/tmp"),
            ("~/d/-a b", "box:/tmp/file"),
        ] {
            cp(from, to).ok();
        }
        assert_eq!(
            rig.call(&["exec", "--cwd", "/tmp", NAME, "-c", "LC_ALL=C ls"]).ok(),
            "-named\nd\nfile\nlarge"
        );
        for (from, to) in
            [("box:/tmp/-named", "~/out"), ("box:/tmp/d/.", "~/out"), ("box:/tmp/file", "~")]
        {
            rig.host("chmod -R u+w ~/../outside/out/sealed || :").ok();
            cp(from, to).ok();
        }
        assert_eq!(rig.exec("stat -c %a /tmp/d/sealed").ok(), "555");
        rig.host("cd ~/../outside; diff -r --no-dereference d out; test -x out/sub/large; cmp file d/-a*").ok();
        assert_eq!(rig.host("ls -A ~/../outside").ok(), "d\nfile\nout");

        cp("~/missing", "box:/tmp").refuses(&["missing"]);
        cp("box:/tmp/missing", "~").refuses(&["missing"]);
        cp("~/file", "box:/tmp/missing/").refuses(&["not a folder"]);
        cp("~/file", "box:/usr").refuses(&["Read-only"]);
        cp("box:/tmp/d", "~/file").refuses(&["file"]);
        cp("~/file", "~/other").refuses(&["INSTANCE:PATH"]);
        cp("~/file", "other:/tmp").refuses(&["no instance"]);
        rig.call(&["exec", "--cwd", "missing", NAME, "true"])
            .refuses(&["missing", "exists inside"]);
    });
}

#[test]
fn a_copy_out_writes_only_what_was_asked_for() {
    let rig = Rig::new();
    let (victim, tools) = (rig.file("outside/victim/file", "safe"), rig.dir("home/project/tools"));
    rig.file("home/project/.env", "dummy");
    rig.start(&["--hide", ".env", "-e", &format!("PATH={}:/usr/bin:/bin", tools.display())]);
    rig.call(&["cp", "box:.env", "../../outside"]).refuses(&[".env"]);
    rig.exec(&format!("mkdir /tmp/d; ln -s {} /tmp/d/x", victim.parent().unwrap().display())).ok();
    rig.call(&["cp", "box:/tmp/d", "../../outside"]).ok();
    rig.exec("cd /tmp; rm d/x; mkdir d/x victim; echo owned | tee d/x/file victim/file").ok();
    rig.call(&["cp", "box:/tmp/d", "../../outside"]).refuses(&["\"x\""]);
    rig.script("home/project/tools/tar", "#!/bin/sh\nexec /bin/tar -c ./d/x/file victim");
    rig.dir("outside/into");
    rig.call(&["cp", "box:/tmp/d", "../../outside/into"]).ok();
    assert_eq!(rig.host("cd ~/../outside; cat victim/file; ls -A into").ok(), "safed");
}

#[test]
fn an_instance_cannot_redirect_a_copy_through_the_project() {
    let rig = Rig::new();
    let (victim, tools) = (rig.file("outside/victim/key", "dummy"), rig.dir("home/project/tools"));
    let victim = victim.parent().unwrap().display();
    rig.host(&format!("ln -s {victim} planted; mkdir -p data/sub; echo own >data/sub/key; for n in $(seq 20); do head -c 100000 /dev/zero >data/sub/$n; done")).ok();
    rig.start(&["-e", &format!("PATH={}:/usr/bin:/bin", tools.display())]);
    rig.exec("echo owned >/tmp/key; truncate -s 2M /tmp/large").ok();
    for (from, to) in [
        ("box:/tmp/key", "planted"),
        ("box:/tmp/key", "../project/planted/key"),
        ("planted/key", "box:/tmp"),
    ] {
        rig.call(&["cp", from, to]).refuses(&["\"planted\" is a link"]);
    }
    rig.call(&["cp", "--max-size", "1m", "box:/tmp/large", "."]).refuses(&["--max-size"]);

    // It swaps the folder once the copy is under way.
    let swap = format!(
        "cd {}; [ -e data/old ] || {{ mv data/sub data/old; ln -s {victim} data/sub; }}",
        rig.project().display()
    );
    rig.script(
        "home/project/tools/tar",
        &format!("#!/bin/sh\n(head -c 4096; ({swap}); cat) | /bin/tar \"$@\""),
    );
    rig.call(&["cp", "data", "box:/tmp"]).ok();
    assert_eq!(rig.exec("cat /tmp/data/sub/key").ok(), "own");
    assert_eq!(rig.read("outside/victim/key"), "dummy");
}
