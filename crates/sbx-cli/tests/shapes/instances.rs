//! What is printed about an instance.

use sbx_testkit::wait_until;

use crate::shape::Shape;
use crate::world::World;

/// Stops the instance, even if the test fails.
struct Started<'a>(&'a World);

impl Drop for Started<'_> {
    fn drop(&mut self) {
        let _ = self.0.line("stop box").output();
    }
}

#[test]
fn exec_ps_and_logs() {
    let Some(world) = World::with_namespaces() else { return };
    Shape::new().pin("start", &[world.json("start box --json")]);
    let _started = Started(&world);
    Shape::new().pin("result-exited", &[world.json_of("exec --json box", "echo hello")]);

    let detached =
        [": > .envrc", "exec sleep 600"].map(|it| world.json_of("exec --json --detach box", it));
    Shape::new().pin("exec-detach", &detached);
    wait_until("the first has ended", || {
        world.json("logs box --json")["detached"][0]["exit_code"] == 0
    });
    Shape::new().pin("ps", &[world.json("ps --json")]);
    Shape::new().pin("logs", &[world.json("logs box --json")]);
    Shape::new().pin("cp", &[world.json("cp box:.envrc copy --json")]);
    Shape::new().pin("kill", &[world.json("kill box 2 --json")]);
    Shape::new().pin("stop", &[world.json("stop box --json")]);
}

#[test]
fn apply() {
    let Some(world) = World::with_namespaces() else { return };
    world.json_of("run --json --cow", ": >new; : >.envrc");
    Shape::new().pin("apply", &[world.json("apply --skip-guarded --json")]);
}
