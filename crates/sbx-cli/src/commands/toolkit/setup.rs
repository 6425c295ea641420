//! `sbx setup`.

use std::str::FromStr;

use sbx_config::Setting;
use sbx_exec::{Engine, Error, ErrorKind, Policy, Sandbox};
use sbx_policy::EngineChoice;
use sbx_project::capabilities::Capabilities;
use sbx_project::images::{self, ALPINE};
use sbx_project::{ConfigFiles, Context, workspaces};

use crate::output;
use crate::prompt;

const WORKSPACE: &str = "default";

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// Ask nothing, and answer yes
    #[arg(short, long)]
    yes: bool,
    /// Build no image; the workspace then uses the host's system directories
    #[arg(long)]
    no_image: bool,
    /// The engines to check and to write to the configuration [default: auto]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = EngineChoice::from_str)]
    engine: Vec<EngineChoice>,
}

impl Setup {
    pub(super) fn execute(self, context: &Context) -> Result<(), Error> {
        if !self.yes && !prompt::is_possible() {
            let message = "setup asks questions, and there is no terminal";
            return Err(Error::new(ErrorKind::Invalid, message, "pass --yes"));
        }
        let project = tempfile::tempdir().map_err(|cause| {
            let message = format!("cannot create a temporary folder: {cause}");
            Error::new(ErrorKind::Setup, message, "set TMPDIR to a writable folder")
        })?;
        let (sandbox, engine) = loop {
            match self.try_engines(context, project.path()) {
                Ok(usable) => break usable,
                Err(error) if self.yes => return Err(error),
                Err(error) => output::say(&error.to_string()),
            }
            if !prompt::confirm("check again?", true) {
                let hint = "apply the remedy above and run `sbx setup` again";
                return Err(Error::new(ErrorKind::EngineUnavailable, "nothing was set up", hint));
            }
        };
        output::say(&format!("the {engine} engine works here; a sandbox on this host has:"));
        output::print(
            Capabilities::probe(|it| sandbox.script(it), sandbox.policy(), None)?.host_summary(),
        )?;

        self.write_configuration(context)?;
        context.secrets().ensure_key()?;
        output::say("the key of the secret store is ready");
        let has_image = matches!(engine, Engine::Native | Engine::Bwrap)
            && self.offer_image(context, sandbox.policy().engines())?;
        if context.workspaces().list()?.iter().any(|name| name == WORKSPACE) {
            output::say("the workspace \"default\" exists, and is left as it is");
        } else {
            let flags = Vec::from_iter(has_image.then(|| Setting::Image(ALPINE.into())));
            workspaces::create(context, WORKSPACE, None, &flags)?;
            output::say("created the workspace \"default\"");
        }
        output::say("done; try `sbx shell -w default`");
        Ok(())
    }

    fn try_engines(
        &self,
        context: &Context,
        project: &std::path::Path,
    ) -> Result<(Sandbox, Engine), Error> {
        let flag = (!self.engine.is_empty()).then(|| Setting::Engine(self.engine.clone()));
        let config = context.sources(project, &ConfigFiles::UserAndProject).flags(flag).load()?;
        let configured = config.select(None)?.preview()?;
        let mut builder = Policy::builder(project).engines(configured.engines().iter().copied());
        if let Some(image) = configured.image().filter(|_| configured.names_container()) {
            builder = builder.image(image);
        }
        let sandbox = Sandbox::new(builder.build()?)?;
        let outcome = sandbox.script(":").output()?;
        outcome.warnings().iter().for_each(|warning| output::say(warning));
        Ok((sandbox, outcome.engine()))
    }

    fn write_configuration(&self, context: &Context) -> Result<(), Error> {
        let file = context.user_config();
        if self.engine.is_empty() && file.exists() {
            output::say(&format!("the configuration {file:?} exists, and is left as it is"));
            return Ok(());
        }
        let name = |choice: &EngineChoice| match choice {
            EngineChoice::Named(engine) => engine.as_str(),
            _ => "auto",
        };
        let names: Vec<_> = self.engine.iter().map(name).collect();
        sbx_config::set(&file, "engine", if names.is_empty() { &["auto"] } else { &names })?;
        output::say(&format!("wrote the configuration {file:?}"));
        Ok(())
    }

    /// Whether the workspace is to have the image.
    fn offer_image(&self, context: &Context, engines: &[EngineChoice]) -> Result<bool, Error> {
        let question =
            "download Alpine and build the image, so that workspaces can install packages?";
        if self.no_image
            || !(self.yes
                || context.images().open(ALPINE).is_ok()
                || prompt::confirm(question, true))
        {
            return Ok(false);
        }
        images::open(context, ALPINE, engines).map(|_| true).map_err(|error| {
            let hint = format!("{}, or pass --no-image", error.hint());
            Error::new(error.kind(), error.message(), hint)
        })
    }
}
