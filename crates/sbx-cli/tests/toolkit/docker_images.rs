//! An image that Docker has built, beside Docker's own tree of it.

use sbx_testkit::{Docker, Run};

use crate::registry::{Registry, has_saved_image};
use crate::users::Ids;
use crate::world::World;

const LAYERS: [&str; 3] = [
    "mkdir -p /t/gone/sub /t/opaque /t/to-file /t/sealed; cd /t; touch gone/sub/a opaque/old to-file/a to-dir kept
     echo one >linked; ln linked twin; ln -s /nowhere dangling; echo long >$(printf %0200d 0); echo é >'sp ace é'
     echo x >sealed/a; chmod 555 sealed; cp /bin/busybox setuid; chown 7:8 setuid kept; chmod 4750 setuid",
    "cd /t; rm -r gone opaque to-file to-dir; mkdir opaque to-dir; touch opaque/new to-file to-dir/a; echo more >>kept",
    "cd /t; mv sealed moved; chown -h 9:10 opaque dangling; chmod 2775 opaque; rm /bin/vi",
];
const TREE: &str = "find /t /bin | sort | while read -r path; do
    stat -c '%N %F %a %u:%g' \"$path\"; [ -L \"$path\" -o -d \"$path\" ] || { stat -c %Y \"$path\"; md5sum <\"$path\"; }
done; [ /t/linked -ef /t/twin ]";

#[test]
fn a_saved_pulled_or_laid_out_image_is_dockers_tree() {
    let world = World::new();
    let Some((docker, ids)) =
        Docker::get().zip(Ids::of(&world)).filter(|_| has_saved_image(&world))
    else {
        return;
    };
    let mut image = Docker::IMAGE.to_owned();
    for script in LAYERS {
        let container =
            docker.client(&["create", "--network=none", &image, "sh", "-ec", script]).run().ok();
        docker.client(&["start", "--attach", &container]).run().ok();
        image = docker.client(&["commit", &container]).run().ok();
        docker.client(&["rm", &container]).run().ok();
    }
    let expected =
        docker.client(&["run", "--rm", "--network=none", &image, "sh", "-ec", TREE]).run().ok();
    assert!(expected.contains("/t/setuid regular file 4750 7:8"), "{expected}");
    let saved = world.path("outside/image.tar");
    docker.client(&["save", &image]).stdout(std::fs::File::create(&saved).unwrap()).run().ok();
    docker.client(&["rmi", &image]).run().ok();

    let registry = Registry::start(&world, "");
    let reference = registry.push(&world, "1", "");
    world.host(&format!("skopeo --insecure-policy copy --src-tls-verify=false docker://{reference} oci-archive:../../outside/oci.tar")).ok();
    for get in [
        "build it --from ../../outside/image.tar",
        "build it --from ../../outside/oci.tar",
        &format!("pull {reference} it"),
    ] {
        world.sbx(&format!("image {get}")).ok();
        assert_eq!(
            ids.sbx("run --image it --map-users sh -ec").arg(TREE).run().ok(),
            expected,
            "{get}"
        );
        world.sbx("image rm it").ok();
    }
}
