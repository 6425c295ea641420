//! Control groups of the test's own, in which sbx starts.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use sbx_testkit::{Scene, Who, has_programs, scene, skip_privileged, wait_until};

pub(crate) const ENGINES: [&str; 3] = ["native", "bwrap", "landlock"];

/// A group in each version 1 hierarchy. They are removed on drop.
pub(crate) struct Subtree {
    pub(crate) scene: Scene,
    groups: Vec<PathBuf>,
}

impl Subtree {
    /// One that belongs to `who`.
    pub(crate) fn handed_to(who: Who) -> Option<Self> {
        let subtree = Self::kept_from(who)?;
        for group in &subtree.groups {
            [group.clone(), group.join("tasks")].iter().for_each(|path| subtree.scene.own(path));
        }
        Some(subtree)
    }

    /// One that `who` can enter, but in which only root can make groups.
    fn kept_from(who: Who) -> Option<Self> {
        let mut subtree = Self { scene: scene!(who), groups: Vec::new() };
        let name = subtree.scene.home().parent()?.file_name()?.to_owned();
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap();
        for controller in ["memory", "pids", "cpu", "cpuacct"] {
            let own = membership.lines().find_map(|line| {
                let (names, own) = line.split_once(':')?.1.split_once(':')?;
                let is_it = names.split(',').any(|name| name == controller);
                is_it.then(|| PathBuf::from(format!("/sys/fs/cgroup/{names}{own}")).join(&name))
            });
            match own {
                Some(group) if subtree.groups.contains(&group) => {}
                Some(group) if fs::create_dir(&group).is_ok() => {
                    subtree.scene.own(&group.join("cgroup.procs"));
                    subtree.groups.push(group);
                }
                _ => {
                    skip_privileged("root and cgroup v1");
                    return None;
                }
            }
        }
        Some(subtree)
    }

    /// `sbx run` inside these groups.
    pub(crate) fn run(&self, engine: &str, args: &[&str]) -> Command {
        let enter: String =
            self.groups.iter().map(|group| format!("echo $$ > {group:?}/cgroup.procs; ")).collect();
        let mut command = self.scene.command("sh");
        command.args(["-ec", &format!("{enter} exec \"$@\""), "sh"]).arg(self.scene.sbx_path());
        command.args(["run", "--timeout", "60s", "--engine", engine]).args(args);
        command
    }

    /// The groups that sbx has made.
    pub(crate) fn children(&self) -> Vec<PathBuf> {
        let entries = self.groups.iter().flat_map(|group| fs::read_dir(group).unwrap().flatten());
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }
}

impl Drop for Subtree {
    fn drop(&mut self) {
        for group in self.children().iter().chain(&self.groups) {
            // Init may still be tearing its namespaces down.
            if !std::thread::panicking() {
                wait_until("the group is removed", || fs::remove_dir(group).is_ok());
            }
            let _ = fs::remove_dir(group);
        }
    }
}

/// Runs `case` on each engine as root and as a user with a subtree, none of which may leave a group.
pub(crate) fn with_cgroups(programs: &[&str], case: impl Fn(&Subtree, &str)) {
    if !has_programs(&[&["bwrap", "python3"], programs].concat()) {
        return;
    }
    for subtree in Who::all().iter().filter_map(|&who| Subtree::handed_to(who)) {
        for engine in ENGINES {
            println!("{engine} as {:?}", subtree.scene.who);
            case(&subtree, engine);
            assert_eq!(subtree.children(), [] as [PathBuf; 0]);
        }
    }
}

/// Runs `case` on each engine as a user who can make no group.
pub(crate) fn without_cgroups(programs: &[&str], case: impl Fn(&Subtree, &str)) {
    if has_programs(&[&["bwrap", "python3"], programs].concat())
        && let Some(subtree) = Subtree::kept_from(Who::User)
    {
        ENGINES.into_iter().for_each(|engine| case(&subtree, engine));
    }
}
