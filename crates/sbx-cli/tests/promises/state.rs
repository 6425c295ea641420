//! What the released program has stored opens whole.

use crate::release::{Release, project, with};

/// The released program runs `before`, and this one `after`, which must print `expected`.
#[track_caller]
fn upgrade(before: &str, after: &str, expected: &str) {
    let Some(release) = Release::get() else { return };
    let scene = project();
    with(&scene, &release.program(), before).ok();
    let ran = with(&scene, scene.sbx_path(), after);
    assert_eq!(ran.clone().ok(), expected, "{ran:#?}");
}

#[test]
fn settings_trust_and_secrets() {
    let before = r#"
        sbx config set env.FROM_USER yes; echo dummy-value | sbx secret set api
        echo 'secret = { TOKEN = "store:api" }' >sbx.toml; sbx trust"#;
    let after = "sbx run -c 'echo $FROM_USER $TOKEN'; echo '#' >>sbx.toml; sbx run true || echo $?";
    upgrade(before, after, "yes dummy-value\n125");
}

const WORKSPACES: &str = "
    sbx image build small --tier 0 --from ~/root
    sbx workspace create layered --image small -e STORED=policy
    sbx run -w layered -- sh -c 'echo root >/etc/new; rm /etc/gone; echo file >own; echo tmp >/tmp/own'
    mkdir ~/mine; sbx workspace create plain --path ~/mine; sbx run -w plain -c 'echo mine >own'";

#[test]
fn images_and_workspaces() {
    let after = "
        sbx run --image small -- cat /etc/gone
        sbx run -w layered -- sh -c 'cat /etc/kept /etc/new own /tmp/own; echo $STORED; [ ! -e /etc/gone ]'
        sbx run -w plain -- cat own";
    upgrade(WORKSPACES, after, "old\nold\nroot\nfile\ntmp\npolicy\nmine");
}

#[test]
fn a_workspace_can_be_forked_and_outlives_its_image() {
    let after = "
        sbx workspace snapshot layered first; sbx workspace fork layered@first copy
        sbx workspace rm --yes layered; sbx image rm small
        sbx run -w copy -- sh -c 'cat /etc/kept /etc/new own; [ ! -e /etc/gone ]'";
    upgrade(WORKSPACES, after, "old\nroot\nfile");
}

const HELD: &str = "
    mkdir folder; echo old | tee folder/inner gone mode; git add -A; git commit -qm more
    sbx run --cow -c 'echo changed >README; echo new >added; rm -r gone folder; mkdir folder
                      echo new >folder/other; chmod +x mode; ln -s added link'";

#[test]
fn held_changes() {
    let after = "sbx run --cow -c 'cat added; echo later >second'; sbx apply; git status --short";
    let status = " M README\n D folder/inner\n D gone\n M mode\n?? added\n?? folder/other\n?? link\n?? second";
    upgrade(HELD, after, &format!("new\n{status}"));
}

#[test]
fn the_record_that_tells_a_conflict() {
    let after =
        "echo mine >README; sbx apply || echo $?; sbx apply --exclude README; cat README added";
    upgrade(HELD, after, "125\nmine\nnew");
}

#[test]
fn a_report_of_capabilities() {
    let after = "sbx capabilities --read-only 2>&1 | grep -o 'changed since the last probe'";
    upgrade("sbx capabilities", after, "changed since the last probe");
}

#[test]
fn an_instance_that_is_still_up() {
    let before = "
        sbx start dev --idle-timeout 2m; sbx exec dev -c 'echo kept >/tmp/file'
        sbx exec --detach dev -c 'echo logged'
        timeout 60 sh -c 'until sbx logs dev 1 | grep -q .; do :; done'";
    let after =
        "sbx exec dev -- cat /tmp/file; sbx logs dev 1; sbx stop dev; sbx exec dev true || echo $?";
    upgrade(before, after, "kept\nlogged\n125");
}
