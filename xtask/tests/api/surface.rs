//! What a crate promises, one fact a line, so that an addition only adds lines.

use std::collections::BTreeSet;

use syn::{Attribute, Fields, ImplItem, Item, TraitItem, Type, Visibility};

use crate::source::{Placed, Source, flatten, is_hidden};
use crate::text::{paths, qualified, text};

pub(crate) const PRIVATE_FIELDS: &str = "{ .. }";

pub(crate) fn of(source: &Source) -> BTreeSet<String> {
    let mut surface = Surface { source, lines: BTreeSet::new() };
    surface.module(&[], "");
    surface.lines
}

struct Surface<'a> {
    source: &'a Source,
    lines: BTreeSet<String>,
}

fn is_promised(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attributes)
}

/// The attributes that callers depend on.
fn marks(attributes: &[Attribute]) -> String {
    let kept = attributes.iter().filter(|attribute| {
        ["cfg", "default", "non_exhaustive"].iter().any(|name| attribute.path().is_ident(name))
    });
    kept.map(|attribute| format!(" #[{}]", text(&attribute.meta))).collect()
}

fn derived(attributes: &[Attribute]) -> Vec<String> {
    let lists = attributes.iter().filter(|attribute| attribute.path().is_ident("derive"));
    let lists = lists.map(|attribute| text(&attribute.meta.require_list().unwrap().tokens));
    lists.flat_map(|list| list.split(", ").map(str::to_owned).collect::<Vec<_>>()).collect()
}

fn payload(fields: &Fields) -> String {
    let each = fields.iter().map(|field| match &field.ident {
        Some(name) => format!("{name}: {}", text(&field.ty)),
        None => text(&field.ty),
    });
    let list = each.collect::<Vec<_>>().join(", ");
    match fields {
        Fields::Named(_) => format!(" {{ {list} }}"),
        Fields::Unnamed(_) => format!("({list})"),
        Fields::Unit => String::new(),
    }
}

impl Surface<'_> {
    /// Adds what `module` exports, which callers reach as `prefix` and its name.
    fn module(&mut self, module: &[String], prefix: &str) {
        for placed in self.source.within(module) {
            let Some((name, visibility, attributes)) = placed.header() else { continue };
            match (&placed.item, name) {
                _ if !is_promised(visibility, attributes) => {}
                (Item::Use(item), _) => {
                    for (name, path) in flatten(&item.tree, &[]) {
                        assert_ne!(name, "*", "a glob export cannot be pinned");
                        let (name, marks) = (format!("{prefix}{name}"), marks(attributes));
                        match self.source.resolve(module, &path) {
                            Some(target) => self.item(target, &name, &marks),
                            None => {
                                self.lines
                                    .insert(format!("{name}: use {}{marks}", path.join("::")));
                            }
                        }
                    }
                }
                (_, name) => self.item(placed, &format!("{prefix}{}", name.unwrap()), ""),
            }
        }
    }

    fn item(&mut self, placed: &Placed, name: &str, export_marks: &str) {
        let Some((_, _, attributes)) = placed.header().filter(|it| !is_hidden(it.2)) else {
            return;
        };
        let mut members: Vec<_> =
            derived(attributes).iter().map(|it| format!("impl {it}")).collect();
        let head = match &placed.item {
            Item::Fn(item) => text(&item.sig),
            Item::Const(item) => format!("const {}", text(&item.ty)),
            Item::Static(item) => format!("static {}", text(&item.ty)),
            Item::Type(item) => format!("type {} = {}", text(&item.generics), text(&item.ty)),
            Item::Mod(item) => {
                let inner = [&placed.module[..], &[item.ident.to_string()]].concat();
                self.module(&inner, &format!("{name}::"));
                "mod".into()
            }
            Item::Struct(item) => {
                let fields = item.fields.iter().zip(item.fields.members());
                let open = fields.filter(|(field, _)| is_promised(&field.vis, &field.attrs));
                members.extend(open.map(|(field, name)| {
                    format!("field {}: {}{}", text(name), text(&field.ty), marks(&field.attrs))
                }));
                let is_open = item.fields.iter().all(|it| matches!(it.vis, Visibility::Public(_)));
                let rest = if is_open { "" } else { PRIVATE_FIELDS };
                format!("struct {} {rest}", text(&item.generics))
            }
            Item::Enum(item) => {
                let variants = item.variants.iter().filter(|variant| !is_hidden(&variant.attrs));
                members.extend(variants.clone().map(|it| {
                    format!("variant {}{}{}", it.ident, payload(&it.fields), marks(&it.attrs))
                }));
                if members.iter().any(|member| member == "impl PartialOrd") {
                    let names: Vec<_> = variants.map(|it| it.ident.to_string()).collect();
                    members.push(format!("order {}", names.join(" < ")));
                }
                format!("enum {}", text(&item.generics))
            }
            Item::Trait(item) => {
                members.extend(item.items.iter().map(|inner| match inner {
                    TraitItem::Fn(it) if it.default.is_some() => {
                        format!("provided {}", text(&it.sig))
                    }
                    TraitItem::Fn(it) => format!("required {}", text(&it.sig)),
                    other => text(other),
                }));
                format!("trait {} {}", text(&item.generics), text(&item.supertraits))
            }
            _ => unreachable!("an import is resolved before it is described"),
        };
        let mut outer = marks(&placed.conditions);
        if !outer.contains(export_marks) {
            outer += export_marks;
        }
        members.push(format!("{head}{}{outer}", marks(attributes)));
        members.iter().for_each(|member| self.add(placed, name, member));
        self.implementations(placed, name);
    }

    fn implementations(&mut self, owner: &Placed, name: &str) {
        for placed in &self.source.items {
            let Item::Impl(block) = &placed.item else { continue };
            let is_owner = |ty: &Type| {
                let ty = if let Type::Reference(reference) = ty { &reference.elem } else { ty };
                let Type::Path(ty) = ty else { return false };
                let path: Vec<_> = ty.path.segments.iter().map(|it| it.ident.to_string()).collect();
                self.source.resolve(&placed.module, &path).is_some_and(|it| std::ptr::eq(it, owner))
            };
            if is_hidden(&block.attrs) || !is_owner(&block.self_ty) {
                continue;
            }
            let narrower = placed.conditions.get(owner.conditions.len()..).unwrap_or_default();
            let outer = marks(narrower) + &marks(&block.attrs);
            let implemented = block.trait_.as_ref().map(|(_, path, _)| {
                let is_borrowed = matches!(*block.self_ty, Type::Reference(_));
                let (generics, bounds) =
                    (text(&block.generics), text(&block.generics.where_clause));
                let by = if is_borrowed { "for &Self" } else { "" };
                format!("impl{generics} {} {by} {bounds}", text(path))
            });
            let members = block.items.iter().filter_map(|inner| match inner {
                ImplItem::Fn(it) if is_promised(&it.vis, &it.attrs) => {
                    Some(text(&it.sig) + &marks(&it.attrs))
                }
                ImplItem::Const(it) if is_promised(&it.vis, &it.attrs) => {
                    Some(format!("const {}: {}{}", it.ident, text(&it.ty), marks(&it.attrs)))
                }
                ImplItem::Type(it) => {
                    Some(format!("{} type {} = {}", implemented.as_ref()?, it.ident, text(&it.ty)))
                }
                _ => None,
            });
            for member in members.chain(implemented.clone()) {
                self.add(placed, name, &(member + &outer));
            }
        }
    }

    /// Adds `fact` about `name`, saying what the other crates' names and private aliases in it mean.
    fn add(&mut self, placed: &Placed, name: &str, fact: &str) {
        let resolve = |word: &str| self.source.resolve(&placed.module, &[word.to_owned()]);
        for word in paths(fact) {
            if let Some(Placed { item: Item::Type(alias), .. }) = resolve(word) {
                self.lines.insert(format!(
                    "alias {word}{} = {}",
                    text(&alias.generics),
                    text(&alias.ty)
                ));
            }
        }
        let mut foreign = self.source.imports(&placed.module);
        foreign.retain(|word, path| path[0] != "std" && resolve(word).is_none());
        // The name of a variant or a function is its own, whatever is imported under it.
        let own = if fact.starts_with("variant ") || fact.contains("fn ") {
            fact.find(['(', '{'])
        } else {
            Some(0)
        };
        let (head, rest) = fact.split_at(own.unwrap_or(fact.len()));
        let line = format!("{name}: {head}{}", qualified(rest, &foreign));
        self.lines.insert(line.split_whitespace().collect::<Vec<_>>().join(" "));
    }
}
