//! Deciding what becomes of a change to a protected file.

use std::io;
use std::path::Path;

use sbx_git::harmless;
use sbx_protected::Rule;

use super::blobs::Blobs;
use super::item::Item;
use super::record::{Hold, Record, Version};
use crate::stored::Escaped;

pub(super) struct Judge<'a> {
    pub(super) file: &'a Path,
    pub(super) items: &'a [Item],
    pub(super) project: &'a Escaped,
    pub(super) blobs: &'a Blobs,
}

impl Judge<'_> {
    /// Takes in that the user has made the host's file `new`.
    pub(super) fn by_user(&self, record: &mut Record, new: Option<Version>) -> io::Result<()> {
        match record.origin.rule {
            Rule::GitConfig if new.is_some() && !record.conflicts() && record.hold.is_some() => {
                let version = self.replay(&record.trusted, record.inside(), &new)?;
                record.hold = Some(Hold::new(version, new.clone(), self.project));
            }
            // The user has gone on with that operation, or given it up.
            Rule::RebaseTodo | Rule::Strategy | Rule::SequencerOptions => record.hold = None,
            _ => {}
        }
        record.hold.take_if(|hold| is_like(&hold.version, &new));
        record.trust(new);
        Ok(())
    }

    /// Takes in that a command has made the file `new` out of `from`: what is harmless becomes
    /// trusted, and the rest is held. Gives a notice for each remote that lands.
    pub(super) fn by_command(
        &self,
        record: &mut Record,
        from: &Option<Version>,
        new: Option<Version>,
    ) -> io::Result<Vec<String>> {
        let (mut notices, old) = (Vec::new(), record.trusted.clone());
        // The command did not see that one, and so has not undone it.
        let unseen = record.hold.clone().filter(|hold| record.conflicts() && hold.version != *from);
        let unseen = unseen.map(Hold::overridden);
        let (inside, base) = if record.origin.rule == Rule::GitConfig && is_file(&new) {
            let inside = self.replay(from, &new, record.inside())?;
            record.trusted = self.harmless_config(&old, from, &new, &mut notices)?;
            // Written anew on the host's text, so that a diff shows nothing but what is held.
            (self.replay(&record.trusted, &inside, &record.trusted)?, record.trusted.clone())
        } else if from != record.inside() && *from != old {
            // The user has changed it at the same time.
            (new, from.clone())
        } else {
            record.trusted = self.harmless(record, &new)?;
            (new, record.trusted.clone())
        };
        let hold = Hold::new(inside, base, self.project);
        record.hold =
            [hold].into_iter().chain(unseen).find(|it| !is_like(&it.version, &record.trusted));
        Ok(notices)
    }

    /// What the host may have of `new`.
    fn harmless(&self, record: &Record, new: &Option<Version>) -> io::Result<Option<Version>> {
        let (rule, folder) = (record.origin.rule, self.file.parent().unwrap_or(self.file));
        let Some(version) = new.as_ref().filter(|_| rule != Rule::Unprotected) else {
            let stays = [Rule::Hooks, Rule::GitConfig, Rule::Program, Rule::Permissions];
            return Ok(if stays.contains(&rule) { &record.trusted } else { new }.clone());
        };
        let bytes = self.blobs.get(Some(version))?;
        let is_harmless = match rule {
            _ if version.is_link() => false,
            Rule::Hooks | Rule::Program => {
                let known = record.known.iter().find(|known| known.is_like(version));
                return Ok(known.or(record.trusted.as_ref()).cloned());
            }
            Rule::RebaseTodo => {
                let steps =
                    harmless::rebase_todo(&self.blobs.get(record.trusted.as_ref())?, &bytes);
                return self.blobs.put(&steps, version.mode).map(Some);
            }
            Rule::Strategy => harmless::is_strategy(&bytes),
            Rule::SequencerOptions => harmless::are_sequencer_options(&bytes),
            Rule::Pointer => harmless::pointer_target(self.file, &bytes).is_some_and(|git_dir| {
                let is_hooks = |item: &Item| *item.path == git_dir.join("hooks");
                self.items.iter().any(|item| item.origin.git_dir.is_some() && is_hooks(item))
            }),
            Rule::BackPointer => harmless::is_back_pointer(folder, &bytes),
            Rule::Unprotected | Rule::GitConfig | Rule::Permissions => false,
        };
        Ok(if is_harmless { new } else { &record.trusted }.clone())
    }

    fn harmless_config(
        &self,
        host: &Option<Version>,
        from: &Option<Version>,
        to: &Option<Version>,
        notices: &mut Vec<String>,
    ) -> io::Result<Option<Version>> {
        let [on_host, before, after] = [host, from, to].map(|it| self.blobs.get(it.as_ref()));
        let git_dir = self.file.parent().unwrap_or(self.file);
        let merged = harmless::config(git_dir, &on_host?, &before?, &after?);
        let (Some(merged), Some(like)) = (merged, host.as_ref().or(to.as_ref())) else {
            return Ok(host.clone());
        };
        if like.is_link() {
            return Ok(host.clone());
        }
        // What a new repository was cloned from is no news.
        let new_urls = merged.new_urls.iter().filter(|_| host.is_some());
        notices.extend(new_urls.map(|(name, url)| format!("git has a new {name}, at {url}")));
        self.blobs.put(&merged.text, like.mode).map(Some)
    }

    /// The configuration `onto`, with the edits between `from` and `to`.
    fn replay(
        &self,
        from: &Option<Version>,
        to: &Option<Version>,
        onto: &Option<Version>,
    ) -> io::Result<Option<Version>> {
        let Some(like) = onto.as_ref().filter(|_| is_file(to) && is_file(onto)) else {
            return Ok(to.clone());
        };
        let [from, to, onto] = [from, to, onto].map(|it| self.blobs.get(it.as_ref()));
        self.blobs.put(&sbx_git::replay(&from?, &to?, &onto?), like.mode).map(Some)
    }
}

fn is_file(version: &Option<Version>) -> bool {
    version.as_ref().is_some_and(|version| !version.is_link())
}

fn is_like(a: &Option<Version>, b: &Option<Version>) -> bool {
    a.as_ref().zip(b.as_ref()).map_or(a == b, |(a, b)| a.is_like(b))
}
