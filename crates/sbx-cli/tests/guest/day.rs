//! Everyday work, with no flags.

use crate::{engines, landlock_abi, own_scene, run};

const SERVE_AND_REACH: &str = "import socket
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname()).send(b'served')
print(server.accept()[0].recv(6).decode())";

#[test]
#[ignore = "needs a guest"]
fn a_project_is_built_tested_and_committed() {
    for engine in engines() {
        let scene = own_scene();
        scene.init_git();
        scene.file("home/project/a.c", r#"int puts(const char *); int main() { puts("built"); }"#);
        scene.file("home/project/test.py", SERVE_AND_REACH);
        let script = "cc a.c && ./a.out && python3 test.py && git add -A && git commit -qm work";
        assert_eq!(run(&scene, &engine, &["-c", script]).ok(), "built\nserved", "{engine}");
        assert_eq!(scene.host("git log -1 --format=%s").ok(), "work");
    }
}

#[test]
#[ignore = "needs a guest"]
fn git_moves_a_file_to_another_folder_unless_landlock_alone_cannot() {
    for engine in engines() {
        let scene = own_scene();
        scene.init_git();
        let ran = run(&scene, &engine, &["-c", "mkdir docs && git mv README docs"]);
        if engine == "landlock" && landlock_abi() == 1 {
            ran.fails().says("cross-device").says("sbx: ");
        } else {
            ran.exits(0);
            assert_eq!(scene.read("home/project/docs/README"), "hello\n");
        }
    }
}
