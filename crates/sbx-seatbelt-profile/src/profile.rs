//! The whole profile, and the command line that applies it.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use sbx_policy::{Engine, Error, ErrorKind, Plan};

use crate::writer::Writer;
use crate::{Runtime, files, network};

const STRICT: &[&str] = &[
    include_str!("sbpl/base.sbpl"),
    include_str!("sbpl/services.sbpl"),
    include_str!("sbpl/system.sbpl"),
    include_str!("sbpl/devices.sbpl"),
];
const LENIENT: &[&str] = &[include_str!("sbpl/lenient.sbpl")];

/// A Seatbelt profile and its parameters. `Display` shows both, the parameters as comments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Profile {
    text: String,
    parameters: Vec<(String, PathBuf)>,
}

impl Profile {
    /// The program that applies a profile. It is never looked up on `PATH`.
    pub const PROGRAM: &'static str = "/usr/bin/sandbox-exec";

    /// The profile for one run of `plan`, which must be made for [`Engine::Seatbelt`].
    pub fn new(plan: &Plan, runtime: &Runtime) -> Result<Self, Error> {
        if plan.engine() != Engine::Seatbelt {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("a plan for the {} engine has no Seatbelt profile", plan.engine()),
                "make the plan for the seatbelt engine",
            ));
        }
        let private_dirs = runtime.real_private_dirs()?;
        let mut out = Writer::default();
        for fragment in if plan.policy().is_lenient() { LENIENT } else { STRICT } {
            out.fragment(fragment);
        }
        out.fragment(include_str!("sbpl/always.sbpl"));
        // Before the files, so that the plan has the last word on the paths that these two open.
        if let Some(tools) = runtime.real_developer_dir()? {
            files::write_developer_dir(&mut out, &tools);
        }
        network::write(&mut out, plan, runtime.proxy_port, &private_dirs)?;
        files::write(&mut out, plan, &private_dirs, runtime.real_terminal()?)?;
        let (text, parameters) = out.finish();
        Ok(Self { text, parameters })
    }

    /// The SBPL text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The name and value of each parameter that the text uses.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.parameters.iter().map(|(name, path)| (name.as_str(), path.as_path()))
    }

    /// The arguments with which [`PROGRAM`](Self::PROGRAM) runs `command` under this profile.
    pub fn args(&self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Vec<OsString> {
        let mut args = vec!["-p".into(), self.text.as_str().into()];
        for (name, path) in self.parameters() {
            let mut definition = OsString::from(format!("-D{name}="));
            definition.push(path);
            args.push(definition);
        }
        args.push("--".into());
        args.extend(command.into_iter().map(Into::into));
        args
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, path) in self.parameters() {
            writeln!(f, "; {name} = {path:?}")?;
        }
        write!(f, "\n{}", self.text)
    }
}
