//! Bringing up the container of one sandbox.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Stdio};

use sbx_argv::{Arg, oci};
use sbx_policy::{ContainerSource, Error, Plan};

use super::client::{Client, complaint};
use super::files::{FILES, RunDir, STATE, Script};
use super::volumes::Volumes;
use super::{compose, image, submounts};
use crate::os_error;

pub(super) const START_HINT: &str = "check the image's name, that it has /bin/sh, and that the engine can see the project and TMPDIR";

/// The id of the command that `run` starts. The scripts name it too.
pub(super) const FIRST: &str = "run";

/// What a sandbox's container is made from.
pub(super) struct Recipe {
    pub(super) client: Client,
    pub(super) plan: Plan,
    pub(super) name: String,
    pub(super) dir: RunDir,
    pub(super) volumes: Option<Volumes>,
}

pub(super) enum Container {
    /// It starts with its only command: `run` takes these options, of which the last is the image.
    Pending(Vec<OsString>),
    /// It is up, and commands come through `exec`.
    Up { id: String, user: String, _holder: Option<Holder> },
}

/// The client of a container that waits on its standard input, and so ends with this process
/// whenever that dies.
pub(super) struct Holder(Child);

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Recipe {
    pub(super) fn compose(&self) -> Option<(&Path, &str)> {
        match self.plan.policy().container_source() {
            Some(ContainerSource::Compose { file, service, .. }) => Some((file, service)),
            _ => None,
        }
    }

    pub(super) fn bring_up(&self, is_instance: bool) -> Result<Container, Error> {
        let Self { client, plan, name, dir, .. } = self;
        let options = options(dir, self.volumes.as_ref(), client.reach()?);
        let (uid, gid) = oci::ids(plan, &options);
        let user = format!("{uid}:{gid}");
        if let Some((file, service)) = self.compose() {
            let id = compose::up(client, name, dir, &plan.project().join(file), service)?;
            compose::note_container(dir, &id, &user)?;
            return Ok(Container::Up { id, user, _holder: None });
        }

        let text = |arg: &Arg| if let Arg::Text(text) = arg { Some(text.clone()) } else { None };
        let mut args: Vec<_> = oci::render(plan, &options)?.args().filter_map(text).collect();
        args.extend(own_options(name, dir, uid)?.into_iter().flatten().map(OsString::from));
        for (source, guest) in submounts::beneath_read_only(plan) {
            args.extend(["--mount".into(), oci::bind(&source, &guest, false)?.into()]);
        }
        dir.make_stand_ins(plan)
            .map_err(|cause| os_error("make stand-ins for hidden paths", cause))?;
        if uid != 0 {
            self.write_accounts(uid, gid)?;
        }
        let image = image::obtain(client, plan, dir)?;
        if let Some(volumes) = &self.volumes {
            volumes.provide(client, &user, &[oci::user_namespace(plan, &options), &image])?;
        }
        args.push(image.into());
        if !is_instance {
            return Ok(Container::Pending(args));
        }
        Ok(Container::Up { id: name.clone(), user, _holder: Some(self.hold(&args)?) })
    }

    /// The image does not know the caller, and many programs insist on a name.
    fn write_accounts(&self, uid: u32, gid: u32) -> Result<(), Error> {
        let user = self.plan.user();
        let name = user.name.replace([':', '\n'], "_");
        let home = user.home.to_string_lossy().replace([':', '\n'], "_");
        let passwd = format!("root:x:0:0::/root:/bin/sh\n{name}:x:{uid}:{gid}::{home}:/bin/sh\n");
        self.dir.write("passwd", passwd)?;
        self.dir.write("group", format!("root:x:0:\n{name}:x:{gid}:\n")).map(drop)
    }

    /// Writes the container's first command, and tells the clean-up that a container may follow.
    pub(super) fn launch(&self, script: &Script) -> Result<File, Error> {
        self.dir.write("launched", "")?;
        self.dir.write_command(FIRST, &script.0)
    }

    fn hold(&self, args: &[OsString]) -> Result<Holder, Error> {
        self.launch(Script::default().furnish(&self.plan).code("echo\nread -r _\n"))?;
        let failed = |cause| os_error("start the container", cause);
        // A file, because nobody would empty a pipe.
        let log = self.dir.0.join("log");
        let mut run = self.client.command(&["run", "--interactive"]);
        run.args(args).args([&format!("{FILES}/start"), FIRST]).current_dir(&self.dir.0);
        run.stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log).map_err(failed)?);
        let mut holder = Holder(run.spawn().map_err(failed)?);
        if holder.0.stdout.as_mut().is_some_and(|ready| ready.read_exact(&mut [0]).is_ok()) {
            return Ok(holder);
        }
        let said = complaint(&std::fs::read(log).unwrap_or_default()).unwrap_or_default();
        Err(self.client.failure("start the container", &said, START_HINT))
    }
}

pub(super) fn options(dir: &RunDir, volumes: Option<&Volumes>, rootless: bool) -> oci::Options {
    let mut options = oci::Options::default();
    options.rootless = rootless;
    options.stand_ins = dir.0.join("hidden");
    let all = volumes.iter().flat_map(|volumes| &volumes.all);
    options.volumes = all.map(|volume| (volume.name.clone(), volume.guest.clone())).collect();
    options
}

/// What sbx adds to the plan's options, to start and find the container.
pub(super) fn own_options(name: &str, dir: &RunDir, uid: u32) -> Result<Vec<[String; 2]>, Error> {
    let mut binds = vec![("files", FILES, false), ("state", STATE, true)];
    if uid != 0 {
        binds.extend([("passwd", "/etc/passwd", false), ("group", "/etc/group", false)]);
    }
    let mut options = Vec::new();
    for (source, guest, writable) in binds {
        options.push(("--mount", oci::bind(&dir.0.join(source), Path::new(guest), writable)?));
    }
    options.extend([
        ("--name", name.into()),
        ("--cidfile", dir.0.join("id").to_string_lossy().into_owned()),
        // The container's init then signals the command's whole group, as sbx's own does.
        ("--env", "TINI_KILL_PROCESS_GROUP=1".into()),
        ("--entrypoint", "/bin/sh".into()),
    ]);
    Ok(options.into_iter().map(|(flag, value)| [flag.into(), value]).collect())
}
