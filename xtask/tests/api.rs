//! The public items of each library, pinned. The `unreachable_pub` lint makes `pub` mean public.

use std::collections::BTreeSet;
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Fields, ImplItem, Item, Visibility};

/// Internal, a program, and only for tests.
const UNPINNED: &[&str] = &["sbx-launch", "sbx-cli", "sbx-testkit"];

/// Source text without the spaces that tokens are printed with.
fn text(tokens: impl ToTokens) -> String {
    let gaps = [
        (" :: ", "::"),
        (" < ", "<"),
        (" >", ">"),
        ("& ", "&"),
        (" ,", ","),
        (" (", "("),
        (" :", ":"),
        ("# [", "#["),
        (",)", ")"),
        ("mut self", "self"),
    ];
    let printed = tokens.to_token_stream().to_string().replace("& mut self", "&mut_self");
    gaps.iter()
        .fold(printed, |text, (gap, closed)| text.replace(gap, closed))
        .replace("&mut_self", "&mut self")
}

fn has(attributes: &[Attribute], word: &str) -> bool {
    attributes
        .iter()
        .any(|attribute| !attribute.path().is_ident("doc") && text(attribute).contains(word))
}

/// The attributes that callers depend on.
fn promises(attributes: &[Attribute]) -> String {
    let kept = attributes.iter().filter(|attribute| {
        ["derive", "non_exhaustive"].iter().any(|name| attribute.path().is_ident(name))
    });
    kept.map(|attribute| format!(" {}", text(attribute))).collect()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn field_types(fields: &Fields) -> String {
    let each = fields.iter().map(|field| {
        format!(
            " {}{}",
            field.ident.as_ref().map(|name| format!("{name}: ")).unwrap_or_default(),
            text(&field.ty)
        )
    });
    each.collect::<Vec<_>>().join(",")
}

#[derive(Default)]
struct Surface {
    lines: BTreeSet<String>,
    types: BTreeSet<String>,
    /// Trait implementations, which count if their type is public.
    implementations: Vec<(String, String)>,
}

impl Surface {
    fn read(&mut self, path: &Path) {
        if path.is_dir() {
            return std::fs::read_dir(path)
                .unwrap()
                .for_each(|entry| self.read(&entry.unwrap().path()));
        }
        if path.extension().is_some_and(|extension| extension == "rs")
            && !path.ends_with("fuzzing.rs")
        {
            syn::parse_file(&std::fs::read_to_string(path).unwrap())
                .unwrap()
                .items
                .iter()
                .for_each(|item| self.add(item));
        }
    }

    fn add(&mut self, item: &Item) {
        match item {
            Item::Fn(item) if is_public(&item.vis) && !has(&item.attrs, "fuzzing") => {
                self.lines.extend([text(&item.sig)])
            }
            Item::Const(item) if is_public(&item.vis) => {
                self.lines.extend([format!("const {}: {}", item.ident, text(&item.ty))])
            }
            Item::Type(item) if is_public(&item.vis) => {
                self.lines.extend([format!("type {} = {}", item.ident, text(&item.ty))])
            }
            Item::Mod(item) if is_public(&item.vis) && !has(&item.attrs, "fuzzing") => {
                self.lines.extend([format!("mod {}", item.ident)])
            }
            Item::Use(item) if is_public(&item.vis) && text(&item.tree).starts_with("sbx_") => {
                self.lines.extend([format!("use {}", text(&item.tree))])
            }
            Item::Struct(item) if is_public(&item.vis) => {
                self.types.insert(item.ident.to_string());
                self.lines.insert(format!("{}: struct{}", item.ident, promises(&item.attrs)));
                let fields = item.fields.iter().filter(|field| is_public(&field.vis));
                self.lines.extend(fields.map(|field| {
                    format!("{}: field {}: {}", item.ident, text(&field.ident), text(&field.ty))
                }));
            }
            Item::Enum(item) if is_public(&item.vis) => {
                self.types.insert(item.ident.to_string());
                self.lines.insert(format!("{}: enum{}", item.ident, promises(&item.attrs)));
                self.lines.extend(item.variants.iter().map(|variant| {
                    format!(
                        "{}: variant {}{}",
                        item.ident,
                        variant.ident,
                        field_types(&variant.fields)
                    )
                }));
            }
            Item::Trait(item) if is_public(&item.vis) => {
                let methods = item.items.iter().filter_map(|inner| {
                    if let syn::TraitItem::Fn(method) = inner { Some(&method.sig) } else { None }
                });
                self.lines.extend(
                    methods.map(|signature| format!("{}: trait {}", item.ident, text(signature))),
                );
            }
            Item::Impl(item) => self.add_impl(item),
            _ => {}
        }
    }

    fn add_impl(&mut self, item: &syn::ItemImpl) {
        let owner = text(&item.self_ty).split('<').next().unwrap_or_default().to_owned();
        self.implementations
            .extend(item.trait_.as_ref().map(|(_, name, _)| (owner.clone(), text(name))));
        self.lines.extend(item.items.iter().filter_map(|inner| match inner {
            ImplItem::Fn(method) if is_public(&method.vis) => {
                Some(format!("{owner}: {}", text(&method.sig)))
            }
            ImplItem::Const(constant) if is_public(&constant.vis) => {
                Some(format!("{owner}: const {}: {}", constant.ident, text(&constant.ty)))
            }
            _ => None,
        }));
    }
}

#[test]
fn the_public_interface_is_as_pinned() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let names = std::fs::read_dir(root.join("crates"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names.filter(|name| !UNPINNED.contains(&name.as_str())) {
        let mut surface = Surface::default();
        surface.read(&root.join("crates").join(&name).join("src"));
        let implemented =
            surface.implementations.iter().filter(|(owner, _)| surface.types.contains(owner));
        surface.lines.extend(implemented.map(|(owner, name)| format!("{owner}: impl {name}")));
        insta::with_settings!({ snapshot_path => root.join("fixtures/api"), prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, Vec::from_iter(surface.lines).join("\n"));
        });
    }
}
