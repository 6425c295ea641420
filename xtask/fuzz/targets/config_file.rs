//! A project's `sbx.toml` or Visor file.
#![no_main]

use sbx_config::{PROJECT_FILE, Sources};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let project = tempfile::tempdir().unwrap();
    let [found, named] = [PROJECT_FILE, "either-format"].map(|name| project.path().join(name));
    std::fs::write(&found, bytes).unwrap();
    std::fs::hard_link(&found, &named).unwrap();
    let sources = || Sources::new(project.path()).home("/home/ada");
    for config in [sources().project_file(), sources().config_file(&named)].map(Sources::load) {
        let Ok(config) = config else { continue };
        let _ = config.steps(&[]);
        for name in config.sandboxes().into_iter().map(Some).chain([None]) {
            let Ok(selection) = config.select(name) else { continue };
            selection.show();
            let _ = selection.preview();
        }
    }
});
