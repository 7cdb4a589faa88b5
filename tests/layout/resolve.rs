//! Follows each path, through re-exports, to the file that defines what it names.

use crate::graph::Graph;
use crate::modules::{Modules, Segments};

/// Which files use items of which others.
pub fn imports_between_files(modules: &Modules) -> Graph {
    let mut graph = Graph::default();
    let mut resolver = Resolver { modules, in_progress: Vec::new() };
    for (path, module) in modules {
        for target in module.mentions.iter().flat_map(|mention| resolver.resolve(path, mention)) {
            if let Target::Item { file, name } = target {
                graph.add(&module.file, &file, &name);
            }
        }
    }
    graph
}

#[derive(Clone)]
enum Target {
    Module(Segments),
    Item { file: String, name: String },
    OtherCrate,
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The names that are being looked up, since imports may lead back to themselves.
    in_progress: Vec<(Segments, String)>,
}

impl Resolver<'_> {
    /// A name can have several meanings, such as a module and a function.
    fn resolve(&mut self, from: &[String], path: &[String]) -> Vec<Target> {
        let Some((name, prefix)) = path.split_last() else { return Vec::new() };
        if prefix.is_empty() {
            return self.look_up(from, name);
        }
        let parents = self.resolve(from, prefix);
        // Past an item, such as an enum or a type, the path stays in that item's file.
        let Some(module) = first_module(&parents) else { return parents };
        let found = self.look_up(&module, name);
        if found.is_empty() {
            // Only a macro can have defined it.
            return vec![self.item(&module, name)];
        }
        found
    }

    fn look_up(&mut self, module: &[String], name: &str) -> Vec<Target> {
        match name {
            "crate" => return vec![Target::Module(Vec::new())],
            "self" => return vec![Target::Module(module.to_vec())],
            "super" => return vec![Target::Module(module[..module.len().saturating_sub(1)].to_vec())],
            _ => {}
        }
        let mut found = self.defined(module, name);
        let key = (module.to_vec(), name.to_owned());
        if self.in_progress.contains(&key) {
            return found;
        }
        self.in_progress.push(key);
        found.extend(self.imported(module, name));
        if found.is_empty() {
            found = self.imported_by_glob(module, name);
        }
        self.in_progress.pop();
        found
    }

    fn defined(&self, module: &[String], name: &str) -> Vec<Target> {
        let mut found = Vec::new();
        let submodule = [module, &[name.to_owned()]].concat();
        if self.modules.contains_key(&submodule) {
            found.push(Target::Module(submodule));
        }
        if self.modules[module].items.contains(name) {
            found.push(self.item(module, name));
        }
        found
    }

    fn imported(&mut self, module: &[String], name: &str) -> Vec<Target> {
        let mut found = Vec::new();
        for (_, path) in self.modules[module].imports.iter().filter(|(alias, _)| alias == name) {
            let targets = self.resolve(module, path);
            found.extend(if targets.is_empty() { vec![Target::OtherCrate] } else { targets });
        }
        found
    }

    fn imported_by_glob(&mut self, module: &[String], name: &str) -> Vec<Target> {
        let mut found = Vec::new();
        for glob in &self.modules[module].globs {
            if let Some(source) = first_module(&self.resolve(module, glob)) {
                found.extend(self.look_up(&source, name));
            }
        }
        found
    }

    fn item(&self, module: &[String], name: &str) -> Target {
        Target::Item { file: self.modules[module].file.clone(), name: name.into() }
    }
}

fn first_module(targets: &[Target]) -> Option<Segments> {
    targets.iter().find_map(|target| match target {
        Target::Module(path) => Some(path.clone()),
        _ => None,
    })
}
