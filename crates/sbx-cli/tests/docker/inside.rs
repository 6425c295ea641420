//! sbx itself in a stock Docker container, where namespaces are not to be had.

use sbx_testkit::{Docker, Run, Who, has_programs};

#[test]
fn auto_falls_to_landlock_and_still_confines_a_build() {
    let dock = dock!(Who::User);
    if !has_programs(&["cc"]) {
        return;
    }
    dock.file("home/project/a.c", "int puts(const char *); int main(void) { puts(\"built\"); }");
    dock.file("outside/secret", "dummy");
    let (scene, user) = (dock.text(""), dock.host("echo $(id -u):$(id -g)").ok());
    let mut run = dock.docker.client(&["run", "--rm", "--network", "none", "--user", &user]);
    let system = ["/usr", "/lib", "/lib64", "/etc/alternatives"];
    for folder in system.into_iter().filter(|folder| std::path::Path::new(folder).exists()) {
        run.arg(format!("--volume={folder}:{folder}:ro"));
    }
    run.arg(format!("--volume={scene}:{scene}"))
        .arg(format!("--volume={}:/sbx:ro", dock.sbx_path().display()));
    run.args(["--tmpfs=/tmp", "--env", &format!("HOME={}", dock.text("home"))]);
    run.args(["--workdir", &dock.text("home/project"), Docker::IMAGE, "sh", "-c"]);
    let secret = "cat ../../outside/secret";
    let ran = run.arg(format!("{secret}; /sbx run -c 'cc a.c && ./a.out && {secret}'")).run();
    assert_eq!(ran.stdout, "dummybuilt\n", "{ran:#?}");
    assert_eq!(ran.stderr.matches("sbx: using").count(), 1, "{ran:#?}");
    ran.fails().says("sbx: using the landlock engine").says("Permission denied");
}
