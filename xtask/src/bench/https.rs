//! Decrypted requests, from curl to an nginx of the benchmark's own on loopback.

use std::fs::{self, File};
use std::process::Command;

use anyhow::Result;
use sbx_testkit::find_program;

use super::rig::Target::{AtLeast, AtMost, None as NoTarget};
use super::rig::{Rig, baseline, command, race, row};

const REQUESTS: usize = 2000;

pub(super) fn measure(rig: &Rig) -> Result<()> {
    if find_program("nginx").is_none() {
        println!("| Decrypted requests | | nginx is not installed | |");
        return Ok(());
    }
    let project = rig.project("https")?;
    let home = project.with_file_name("");
    File::create(home.join("large"))?.set_len(1 << 30)?;
    fs::write(home.join("small"), "{}")?;
    fs::write(home.join("secret"), "sk-dummy0123456789abcdef0123456789")?;
    let (_server, port) = crate::nginx::serve(&home, "")?;
    let withheld = format!(
        "run --secret KEY=file:../secret --secret-host KEY=server.test:{port} --add-host server.test:127.0.0.1"
    );
    let [base, plain, decrypting, mixed] = race(
        rig.rounds,
        [
            baseline(&project),
            rig.sbx(&project, "run /bin/true"),
            rig.sbx(&project, &format!("{withheld} /bin/true")),
            rig.sbx(&project, &format!("{withheld} --allow-host other.test /bin/true")),
        ],
    )?;
    row(
        "A start with `--secret-host`",
        Some(decrypting),
        (decrypting - plain) / base,
        "x baseline added",
        AtMost(0.25),
    );
    row(
        "with another host, which needs your certificates",
        Some(mixed),
        (mixed - plain) / base,
        "x baseline added",
        AtMost(0.25),
    );

    let trusted = project.with_file_name("server.pem");
    for (version, flag) in [("HTTP/1.1", "--http1.1"), ("HTTP/2", "--http2")] {
        let script = |path: &str| {
            format!(
                "exec curl -fsS {flag} -H \"Authorization: $KEY\" $TO 'https://server.test:{port}/{path}'"
            )
        };
        let both = |path: &str| -> [Command; 2] {
            let (mut direct, mut through) = (command(&project, "sh"), rig.sbx(&project, &withheld));
            direct.env("TO", format!("--resolve server.test:{port}:127.0.0.1"));
            for command in [&mut direct, &mut through] {
                command.env("SSL_CERT_FILE", &trusted).args(["-c", &script(path)]);
            }
            [direct, through]
        };
        let [direct_one, through_one] = race(rig.rounds.div_ceil(10), both("small"))?;
        let [direct, through] =
            race(rig.rounds.div_ceil(20), both(&format!("small?[0-{REQUESTS}]")))?;
        let added = ((through - through_one) - (direct - direct_one)) / REQUESTS as f64;
        row(
            &format!("A decrypted request on an open connection, {version}"),
            None,
            added,
            " ms added",
            AtMost(0.3),
        );
        row(
            "the first on a connection, with the start",
            Some(through_one),
            through_one - direct_one,
            " ms added",
            NoTarget,
        );

        let [direct, through] = race(rig.rounds.div_ceil(40), both("large"))?;
        row(
            &format!("1 GiB decrypted, {version}"),
            Some(through),
            direct / through,
            "x direct throughput",
            AtLeast(0.5),
        );
        let [_, through] = both("large");
        row("its memory", None, rig.peak_mebibytes(&through)?, " MiB resident", AtMost(30.0));
    }
    Ok(())
}
