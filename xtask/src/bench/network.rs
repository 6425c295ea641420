//! Traffic through an allow-list, to a server of the benchmark's own on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::rig::Target::{AtLeast, AtMost};
use super::rig::{Rig, command, mebibytes, race, row};

const BULK_CHUNKS: usize = 4096;
const CHUNK: usize = 256 << 10;
const CONNECTIONS: [(usize, &str); 2] = [(410, "410"), (4096, "4,096")];

/// A client's first byte asks for one of these.
const BULK: u8 = b'b';
const HOLD: u8 = b'h';

fn allow_many_files() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, most, most)?)
}

fn serve(listener: &TcpListener) -> Result<()> {
    let (chunk, mut held) = (vec![0; CHUNK], Vec::new());
    loop {
        let (mut client, _) = listener.accept()?;
        let mut wish = [0];
        client.read_exact(&mut wish)?;
        if wish == [BULK] {
            (0..BULK_CHUNKS).try_for_each(|_| client.write_all(&chunk))?;
        } else {
            client.write_all(&wish)?;
            held.push(client);
        }
    }
}

pub(super) fn be_client() -> Result<()> {
    allow_many_files()?;
    let (address, wish) = (std::env::var("ADDRESS")?, std::env::var("WISH")?.parse::<u8>()?);
    let connect = || {
        TcpStream::connect(&address)
            .and_then(|mut server| server.write_all(&[wish]).map(|()| server))
    };
    if wish == BULK {
        let (mut server, mut chunk) = (connect()?, vec![0; CHUNK]);
        return Ok((0..BULK_CHUNKS).try_for_each(|_| server.read_exact(&mut chunk))?);
    }
    let open = (0..std::env::var("COUNT")?.parse()?)
        .map(|_| connect().and_then(|mut server| server.read_exact(&mut [0]).map(|()| server)));
    let _open = open.collect::<Result<Vec<_>, _>>()?;
    println!();
    Ok(std::io::stdin().read_to_end(&mut Vec::new()).map(drop)?)
}

pub(super) fn measure(rig: &Rig) -> Result<()> {
    allow_many_files()?;
    let project = rig.project("plain")?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || serve(&listener));

    let xtask = rig.path("bin/xtask");
    let client = |mut command: Command, host: &str, wish: u8| {
        command
            .args(["bench", "client", "--rig", "/"])
            .env("ADDRESS", format!("{host}:{port}"))
            .env("WISH", wish.to_string());
        command
    };
    let filtered = |wish| {
        let mut sbx = rig.sbx(&project, &format!("run -e ADDRESS -e WISH -e COUNT --allow-host server.test:{port} --add-host server.test:127.0.0.1 --read"));
        sbx.arg(&xtask).arg("--").arg(&xtask);
        client(sbx, "server.test", wish)
    };
    let [direct, through] = race(
        rig.rounds.div_ceil(40),
        [client(command(&project, &xtask), "127.0.0.1", BULK), filtered(BULK)],
    )?;
    row(
        "1 GiB through an allow-list",
        Some(through),
        direct / through,
        "x direct throughput",
        AtLeast(0.6),
    );

    for (count, words) in CONNECTIONS {
        let mut holder = filtered(HOLD);
        holder.env("COUNT", count.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = holder.spawn()?;
        holder.stdout.as_mut().context("it is piped")?.read_exact(&mut [0])?;
        let peak = mebibytes(holder.id(), "status", "VmHWM")?;
        row(&format!("{words} connections through it"), None, peak, " MiB resident", AtMost(30.0));
        holder.wait()?;
    }
    Ok(())
}
