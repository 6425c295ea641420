//! The files of a crate import each other without a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// The names in a path. The crate's root is the empty one.
type Names = Vec<String>;

/// One file, without its inline modules, which hold tests and stand-ins.
#[derive(Default)]
struct File {
    /// Each path as it is written.
    paths: Vec<Names>,
    /// What each `use` binds.
    bindings: BTreeMap<String, Names>,
}

impl File {
    fn import(&mut self, mut path: Names, tree: &UseTree) {
        let (name, binding) = match tree {
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree));
            }
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree);
            }
            UseTree::Glob(_) => return self.paths.push(path),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        path.push(name.to_string());
        self.bindings.insert(binding.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for File {
    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.import(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|name| name.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<Names, File>);

impl Crate {
    fn read(&mut self, dir: &Path, module: &[String]) {
        for path in dir.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let mut own = module.to_vec();
            own.extend(Some(stem).filter(|stem| !["lib", "main", "mod"].contains(&stem.as_str())));
            if path.is_dir() {
                self.read(&path, &own);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let syntax = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
                self.0.entry(own).or_default().visit_file(&syntax);
            }
        }
    }

    /// The file that defines what `path` means in `module`, past any re-export.
    fn definer(&self, module: &[String], path: &[String]) -> Names {
        let Some((first, rest)) = path.split_first() else { return module.to_vec() };
        let child = [module, std::slice::from_ref(first)].concat();
        let bound = self.0.get(module).and_then(|file| file.bindings.get(first));
        match (first.as_str(), bound) {
            ("crate", _) => self.definer(&[], rest),
            ("super", _) => self.definer(&module[..module.len() - 1], rest),
            ("self", _) => self.definer(module, rest),
            _ if self.0.contains_key(&child) => self.definer(&child, rest),
            (_, Some(target)) if target[0] != *first => {
                self.definer(module, &[target, rest].concat())
            }
            _ => module.to_vec(),
        }
    }

    /// The files that `module` uses. It is a part of its parents, so they do not count.
    fn imports(&self, module: &Names) -> BTreeSet<Names> {
        let used = self.0[module].paths.iter().map(|path| self.definer(module, path));
        used.filter(|used| !module.starts_with(used)).collect()
    }

    /// The shortest circle through `start`.
    fn circle(&self, start: &Names) -> Option<String> {
        let (mut routes, mut seen) = (vec![vec![start.clone()]], BTreeSet::new());
        while !routes.is_empty() {
            let route = routes.remove(0);
            for next in self.imports(route.last()?) {
                if next == *start {
                    let names: Vec<_> = route.iter().map(|module| module.join("::")).collect();
                    return Some(names.join(" -> "));
                } else if seen.insert(next.clone()) {
                    routes.push([route.clone(), vec![next]].concat());
                }
            }
        }
        None
    }
}

#[test]
fn no_crate_has_an_import_circle() {
    let mut circles = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").read_dir().unwrap() {
        let (entry, mut files) = (entry.unwrap(), Crate::default());
        files.read(&entry.path().join("src"), &[]);
        let found = files.0.keys().filter_map(|module| files.circle(module));
        circles.extend(found.map(|circle| format!("{:?}: {circle}", entry.file_name())));
    }
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_through_a_re_export() {
    let scratch = tempfile::tempdir().unwrap();
    let sources =
        [("lib", "pub use a::A;"), ("a", "struct A(super::b::B);"), ("b", "use crate::A;")];
    for (name, text) in sources {
        std::fs::write(scratch.path().join(name).with_extension("rs"), text).unwrap();
    }
    let mut files = Crate::default();
    files.read(scratch.path(), &[]);
    assert_eq!(files.circle(&vec!["a".into()]).unwrap(), "a -> b");
}
