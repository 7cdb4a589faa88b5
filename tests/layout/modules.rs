//! Reads a crate's source into its modules: what each defines, imports and mentions.

use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};
use syn::{Attribute, ImplItem, Item, ItemMod, UseTree, Visibility};

/// The segments of a path, such as `crate::task::Kind`.
pub type Segments = Vec<String>;
/// Each module, by its path below the crate's root.
pub type Modules = BTreeMap<Segments, Module>;

#[derive(Default)]
pub struct Module {
    /// Below `src`, with `/` between its parts.
    pub file: String,
    pub items: BTreeSet<String>,
    /// Each name that a `use` brings in, with the path that it stands for.
    pub imports: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// The paths in its code and in its private `use`s.
    pub mentions: BTreeSet<Segments>,
}

/// Follows the `mod` declarations from `root`, which is a file below `src`.
pub fn load(src: &Path, root: &str) -> Modules {
    let mut modules = Modules::new();
    let dir = Path::new(root).parent().unwrap();
    Loader { src, modules: &mut modules, path: Vec::new(), dir: dir.into() }.load_file(root.as_ref());
    modules
}

struct Loader<'a> {
    src: &'a Path,
    modules: &'a mut Modules,
    path: Segments,
    /// Where the files of its submodules are.
    dir: PathBuf,
}

impl Loader<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.entry(self.path.clone()).or_default()
    }

    fn load_file(&mut self, file: &Path) {
        let text = std::fs::read_to_string(self.src.join(file)).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        self.load_items(file.to_str().unwrap().replace('\\', "/"), &syntax.items);
    }

    fn load_items(&mut self, file: String, items: &[Item]) {
        self.module().file = file;
        for item in items.iter().filter(|item| !is_for_tests(attributes(item))) {
            self.module().items.extend(defined_name(item));
            self.visit_item(item);
        }
    }

    fn load_submodule(&mut self, declaration: &ItemMod) {
        let name = declaration.ident.to_string();
        let file = self.module().file.clone();
        let dir = self.dir.join(&name);
        let path = [self.path.clone(), vec![name]].concat();
        let mut child = Loader { src: self.src, modules: self.modules, path, dir: dir.clone() };
        match &declaration.content {
            Some((_, items)) => child.load_items(file, items),
            None if self.src.join(&dir).join("mod.rs").exists() => child.load_file(&dir.join("mod.rs")),
            None => child.load_file(&dir.with_extension("rs")),
        }
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_private: bool) {
        let (last, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_private));
            }
            UseTree::Glob(_) => return self.module().globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
        }
        if is_private {
            self.module().mentions.insert(path.clone());
        }
        let name = alias.or(path.last().cloned()).unwrap();
        self.module().imports.push((name, path));
    }

    /// A macro's tokens need not be Rust, so any names that `::` joins are taken for a path.
    fn add_paths_in(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => punctuation.push(mark.as_char()),
                TokenTree::Ident(name) => {
                    if punctuation != "::" {
                        path.clear();
                    }
                    let is_field_or_method = punctuation == ".";
                    if !is_field_or_method {
                        path.push(name.to_string());
                        self.module().mentions.insert(path.clone());
                    }
                    punctuation.clear();
                }
                TokenTree::Group(group) => self.add_paths_in(group.stream()),
                TokenTree::Literal(_) => {}
            }
        }
    }
}

impl Visit<'_> for Loader<'_> {
    fn visit_item(&mut self, item: &Item) {
        match item {
            _ if is_for_tests(attributes(item)) => {}
            Item::Mod(declaration) => self.load_submodule(declaration),
            Item::Use(import) => self.add_use(Vec::new(), &import.tree, matches!(import.vis, Visibility::Inherited)),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        match item {
            ImplItem::Fn(method) if is_for_tests(&method.attrs) => {}
            _ => visit::visit_impl_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.module().mentions.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_paths_in(call.tokens.clone());
    }
}

/// Whether they include `#[cfg(test)]` or `#[cfg(all(test, …))]`.
fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let mut conditions =
        lists.filter(|list| list.path.is_ident("cfg")).map(|list| list.tokens.to_string().replace(' ', ""));
    conditions.any(|condition| condition == "test" || condition.starts_with("all(test,"))
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}
