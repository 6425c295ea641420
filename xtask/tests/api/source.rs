//! A crate's items on every platform, each with the module that holds it.

use std::collections::BTreeMap;
use std::path::Path;

use syn::{Attribute, Ident, Item, UseTree, Visibility};

use crate::text::text;

pub(crate) struct Source {
    pub(crate) items: Vec<Placed>,
}

pub(crate) struct Placed {
    pub(crate) module: Vec<String>,
    /// The `cfg` attributes of the modules around it.
    pub(crate) conditions: Vec<Attribute>,
    pub(crate) item: Item,
}

impl Source {
    /// The crate whose `lib.rs` is in `dir`.
    pub(crate) fn read(dir: &Path) -> Self {
        Self::parse(&std::fs::read_to_string(dir.join("lib.rs")).unwrap(), dir)
    }

    pub(crate) fn parse(lib: &str, dir: &Path) -> Self {
        let (file, mut source) = (syn::parse_file(lib).unwrap(), Self { items: Vec::new() });
        source.add(file.items, dir, &[], &conditions(&file.attrs));
        source
    }

    fn add(&mut self, items: Vec<Item>, dir: &Path, module: &[String], outer: &[Attribute]) {
        for item in items {
            if let Item::Mod(inner) = &item {
                if inner.attrs.iter().map(text).any(|it| is_for_tests(&it)) {
                    continue;
                }
                let name = inner.ident.to_string();
                let dir = dir.join(&name);
                let items = inner.content.clone().map(|(_, items)| items).unwrap_or_else(|| {
                    let code = std::fs::read_to_string(dir.with_extension("rs"))
                        .or_else(|_| std::fs::read_to_string(dir.join("mod.rs")));
                    syn::parse_file(&code.unwrap()).unwrap().items
                });
                let outer = [outer, &conditions(&inner.attrs)].concat();
                self.add(items, &dir, &[module, &[name]].concat(), &outer);
            }
            self.items.push(Placed { module: module.into(), conditions: outer.into(), item });
        }
    }

    pub(crate) fn within(&self, module: &[String]) -> impl Iterator<Item = &Placed> {
        self.items.iter().filter(move |placed| placed.module == module)
    }

    /// The path behind each name that `module` imports.
    pub(crate) fn imports(&self, module: &[String]) -> BTreeMap<String, Vec<String>> {
        let each = self.within(module).flat_map(|placed| match &placed.item {
            Item::Use(item) => flatten(&item.tree, &[]),
            _ => Vec::new(),
        });
        each.collect()
    }

    /// What `path` names when it is written in `module`; `None` for an item of another crate.
    pub(crate) fn resolve(&self, module: &[String], path: &[String]) -> Option<&Placed> {
        let (first, rest) = path.split_first()?;
        match first.as_str() {
            "crate" => return self.resolve(&[], rest),
            "self" => return self.resolve(module, rest),
            "super" => return self.resolve(module.split_last()?.1, rest),
            _ => {}
        }
        // A module may share its name with a function that it holds.
        let own = self.items.iter().find(|placed| {
            placed.module == module
                && placed.name().is_some_and(|name| name == first)
                && (rest.is_empty() || matches!(placed.item, Item::Mod(_)))
        });
        let imported = self
            .imports(module)
            .remove(first)
            .filter(|import| import[0] != *first || rest.is_empty() && import.len() > 1);
        match (own, imported) {
            (Some(_), _) if !rest.is_empty() => self.resolve(&[module, &path[..1]].concat(), rest),
            (_, Some(import)) => self.resolve(module, &[&import, rest].concat()),
            (own, None) => own,
        }
    }

    /// The public types that promise nothing.
    pub(crate) fn hidden_types(&self) -> impl Iterator<Item = String> {
        let types = self.items.iter().filter_map(|placed| match &placed.item {
            Item::Struct(item) => Some((&item.ident, &item.attrs)),
            Item::Enum(item) => Some((&item.ident, &item.attrs)),
            _ => None,
        });
        types.filter(|(_, attributes)| is_hidden(attributes)).map(|(name, _)| name.to_string())
    }

    pub(crate) fn hides_items(&self) -> bool {
        self.items.iter().any(|placed| text(&placed.item).contains(HIDDEN))
    }
}

impl Placed {
    fn name(&self) -> Option<&Ident> {
        self.header().and_then(|(name, ..)| name)
    }

    /// Its name, visibility and attributes, if it is of a kind that can be public.
    pub(crate) fn header(&self) -> Option<(Option<&Ident>, &Visibility, &[Attribute])> {
        Some(match &self.item {
            Item::Const(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Enum(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Fn(item) => (Some(&item.sig.ident), &item.vis, &item.attrs),
            Item::Mod(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Static(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Struct(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Trait(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Type(item) => (Some(&item.ident), &item.vis, &item.attrs),
            Item::Use(item) => (None, &item.vis, &item.attrs),
            Item::Macro(item) => {
                let body = text(item);
                let exports = body.contains("macro_export") || body.contains("pub ");
                assert!(!exports, "what a macro makes public cannot be pinned: {body}");
                return None;
            }
            _ => return None,
        })
    }
}

/// Each name that `tree` brings in, and its path.
pub(crate) fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Vec<String>)> {
    let with = |name: &Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(it) if it.ident == "self" => {
            vec![(prefix[prefix.len() - 1].clone(), prefix.into())]
        }
        UseTree::Name(it) => vec![(it.ident.to_string(), with(&it.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), with(&it.ident))],
        UseTree::Glob(_) => vec![("*".into(), prefix.into())],
        UseTree::Group(group) => group.items.iter().flat_map(|it| flatten(it, prefix)).collect(),
    }
}

const HIDDEN: &str = "#[doc(hidden)]";

pub(crate) fn is_hidden(attributes: &[Attribute]) -> bool {
    attributes.iter().map(text).any(|it| it == HIDDEN || is_for_tests(&it))
}

fn is_for_tests(attribute: &str) -> bool {
    ["#[cfg(test)]", "#[cfg(fuzzing)]"].contains(&attribute)
}

fn conditions(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("cfg")).cloned().collect()
}
