//! The manual: its examples, and the files and tables that are generated from the code.

use std::path::Path;

const START: &str = "<!-- generated -->\n";
const END: &str = "<!-- end of generated -->\n";

/// Asserts that the repository's page `name` holds `text` between its markers. With `INSTA_UPDATE=always`,
/// which also updates the snapshots, it writes it there.
#[track_caller]
pub fn assert_generated(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name);
    let page = std::fs::read_to_string(&path).expect("the page exists");
    let (before, after) = page
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .expect("the page has markers");
    assert_file(name, &format!("{before}{START}{text}{END}{after}"));
}

/// The same for a whole file of the repository.
#[track_caller]
pub fn assert_file(name: &str, text: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(name);
    if std::env::var_os("INSTA_UPDATE").is_some_and(|value| value == "always") {
        return std::fs::write(path, text).expect("the file can be written");
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|stored| stored == text),
        "{name} is out of date; run this test with INSTA_UPDATE=always and review the diff"
    );
}

/// The blocks of code in `language` on a page.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let start = format!("```{language}\n");
    page.split(&start).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.into())).collect()
}
