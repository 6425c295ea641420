//! The real apk, with signed packages on the loopback mirror.

use std::fs;
use std::process::Command;

use sbx_testkit::Run;

use crate::alpine;
use crate::world::World;

const REPOSITORY: &str = r#"mkdir -p ../../outside/packages; cd ../../outside/packages
python3 -c "$0"
mkdir -p ../root/etc/apk/keys ../root/lib/apk/db; cp test.rsa.pub ../root/etc/apk/keys; cd ../root
touch etc/apk/world lib/apk/db/installed; uname -m >etc/apk/arch
printf 'root:x:0:\nshadow:x:42:\n' >etc/group"#;

/// Each package needs one with a file of another group's and one with a file capability, and its
/// script changes an owner.
#[test]
#[ignore = "needs SBX_TEST_APK: the paths of static apk programs, which Debian does not package"]
fn it_installs_signed_packages_in_a_build_and_in_a_workspace() {
    let programs = std::env::var_os("SBX_TEST_APK").expect("SBX_TEST_APK is set");
    for apk in std::env::split_paths(&programs) {
        for world in World::all() {
            println!("{apk:?}");
            let mut make = world.command("sh");
            make.args(["-ec", REPOSITORY, include_str!("apk_repository.py")]).run().ok();
            Command::new("cp").arg(&apk).arg(world.path("outside/apk")).run().ok();
            assert!(alpine::publish_root(&world));
            let serve = |file: &str, name: &str| {
                let bytes = fs::read(world.path("outside/packages").join(file)).unwrap();
                for part in ["main", "community"] {
                    let path = format!("v3.24/{part}/{}/{name}", std::env::consts::ARCH);
                    world.mirror.put(&path, bytes.clone());
                }
            };
            for file in fs::read_dir(world.path("outside/packages")).unwrap() {
                let name = file.unwrap().file_name().into_string().unwrap();
                serve(&name, &name);
            }

            let build = "image build --alpine-version 3.24 --tier 0 --package build";
            world.sbx(build).ok();
            world.sbx("workspace create w --image alpine --net host").ok();
            world.within("w", "apk add --no-cache workspace").ok();
            for name in ["build", "workspace"] {
                let script = format!("test -e /etc/{name} && owned-{name} && capable-{name}");
                let expected = format!("owned-{name} ran\ncapable-{name} ran");
                assert_eq!(world.within("w", &script).ok(), expected);
            }
            world.sbx("run --image alpine workspace").exits(127);

            serve("forged.tar.gz", "APKINDEX.tar.gz");
            world.sbx(build).refuses(&["signature"]);
        }
    }
}
