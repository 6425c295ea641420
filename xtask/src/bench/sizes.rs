//! Large output and long configurations, at one size and at ten times it.

use anyhow::Result;

use super::rig::Target::AtMost;
use super::rig::{Rig, race, row};

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let project = rig.project("sizes")?;
    let idle = rig.peak_mebibytes(&rig.sbx(&project, "run --json -- /bin/true"))?;
    for size in [10, 100] {
        let mut sbx = rig.sbx(&project, &format!("run --json --max-output {size}m -c"));
        let added = rig.peak_mebibytes(sbx.arg(format!("yes 'a line' | head -c {size}M")))? - idle;
        let what = format!("Memory that {size} MiB of output add to `--json`");
        row(&what, None, added / f64::from(size), "x the output", AtMost(2.5));
    }
    for verb in ["run", "explain"] {
        let with_keys = |count: usize| -> Result<_> {
            let file = project.with_file_name(format!("{count}.toml"));
            let keys: String = (0..count).map(|number| format!("K{number} = 'v'\n")).collect();
            std::fs::write(&file, format!("[env]\n{keys}"))?;
            let mut sbx = rig.sbx(&project, &format!("{verb} --config"));
            sbx.arg(file).args((verb == "run").then_some("/bin/true"));
            Ok(sbx)
        };
        let [few, many] = race(rig.rounds.div_ceil(40), [with_keys(5000)?, with_keys(50_000)?])?;
        let what = format!("`sbx {verb}` with 50,000 `env` keys");
        row(&what, Some(many), many / few, "x with 5,000", AtMost(12.0));
    }
    Ok(())
}
