//! Pages of the manual that are generated from the code.

use std::path::Path;

const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- end of generated -->\n";

/// Asserts that the page `docs/NAME` holds `text` between its markers. With `INSTA_UPDATE=always`,
/// which also updates the snapshots, it writes it there.
#[track_caller]
pub fn assert_generated(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs").join(name);
    let page = std::fs::read_to_string(&path).expect("the page exists");
    let (before, after) = page
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .expect("the page has markers");
    let current = format!("{before}{START}{text}{END}{after}");
    if std::env::var_os("INSTA_UPDATE").is_some_and(|value| value == "always") {
        return std::fs::write(path, current).expect("the page can be written");
    }
    assert!(
        page == current,
        "docs/{name} is out of date; run this test with INSTA_UPDATE=always and review the diff"
    );
}
