//! Runs each argument as a script in its own sandbox, from its own thread.
//!
//! ```sh
//! cargo run -p sbx-exec --example parallel -- 'git status' 'cat ~/.ssh/id_ed25519'
//! ```

use std::time::Duration;

use sbx_exec::{Error, Policy, Sandbox};

fn main() -> Result<(), Error> {
    sbx_exec::init();

    let mut scripts: Vec<String> = std::env::args().skip(1).collect();
    if scripts.is_empty() {
        scripts = vec!["echo hello from $(id -un)".into(), "touch /usr/x".into()];
    }
    let sandbox = Sandbox::new(Policy::builder(".").timeout(Duration::from_secs(30)).build()?)?;

    std::thread::scope(|scope| {
        let runs: Vec<_> = scripts
            .iter()
            .map(|script| scope.spawn(|| sandbox.script(script.as_str()).output()))
            .collect();
        for (script, run) in scripts.iter().zip(runs) {
            let outcome = run.join().expect("a run does not panic")?;
            println!("$ {script}: exit {} on {}", outcome.exit_code(), outcome.engine());
            print!("{}", String::from_utf8_lossy(outcome.stdout()));
            for denial in outcome.denials() {
                println!("{denial}");
            }
        }
        Ok(())
    })
}
