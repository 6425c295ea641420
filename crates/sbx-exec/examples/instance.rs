//! Keeps one sandbox up, and compares the cost of a command in it with that of a bare one.
//!
//! ```sh
//! cargo run --release -p sbx-exec --example instance -- 1000
//! ```

#[cfg(unix)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::time::Instant;

    use sbx_exec::{Policy, Sandbox};

    sbx_exec::init();
    let rounds: usize = std::env::args().nth(1).map_or(Ok(100), |text| text.parse())?;
    let instance = Sandbox::new(Policy::builder(".").build()?)?.start()?;

    let (mut bare, mut inside) = (Vec::new(), Vec::new());
    for _ in 0..=rounds {
        let began = Instant::now();
        assert!(std::process::Command::new("/bin/true").output()?.status.success());
        bare.push(began.elapsed());
        let began = Instant::now();
        assert!(instance.command("/bin/true").output()?.success());
        inside.push(began.elapsed());
    }
    for (mut times, place) in [(bare, "on the host"), (inside, "in the instance")] {
        times.sort();
        println!("{:.3} ms {place}", times[rounds / 2].as_secs_f64() * 1000.0);
    }
    Ok(instance.stop()?)
}

#[cfg(not(unix))]
fn main() {
    eprintln!("instances need Linux or macOS");
}
