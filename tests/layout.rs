//! Imports follow the data: each folder uses only those before it, and no files form a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;

/// What lies directly under `src/`, in the order of `docs/architecture.md`.
const ORDER: &str = "sync suggest trust ledger diagnosis insight events pg recorder destinations \
                     timely columns history dialect catalog session sql client timeline server \
                     engine testdrive cli";

/// The path of a module or an item.
type Name = Vec<String>;

#[derive(Default)]
struct File {
    /// The target of each `use`, by the name that it brings in.
    aliases: BTreeMap<String, Name>,
    /// Every path in its code. A re-export alone is not a mention.
    mentions: Vec<Name>,
}

impl File {
    fn import(&mut self, mut path: Name, tree: &syn::UseTree, is_mention: bool) {
        let (name, alias) = match tree {
            syn::UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.import(path, &step.tree, is_mention);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|t| self.import(path.clone(), t, is_mention));
            }
            syn::UseTree::Glob(_) => return self.mentions.push(path),
            syn::UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            syn::UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        path.push(name.to_string());
        self.mentions.extend(is_mention.then(|| path.clone()));
        if *alias != path[0] && alias != "self" {
            self.aliases.insert(alias.to_string(), path);
        }
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        // A leading `::` names another crate, whatever modules there are.
        if item.leading_colon.is_none() {
            self.import(Name::new(), &item.tree, matches!(item.vis, syn::Visibility::Inherited));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|step| step.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// An inline module is part of its file, and its `super` is that file.
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let (aliases, known) = (self.aliases.clone(), self.mentions.len());
        syn::visit::visit_item_mod(self, item);
        self.aliases = aliases;
        for path in self.mentions[known..].iter_mut().filter(|path| path[0] == "super") {
            path[0] = "self".into();
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

/// Reads every module under `path`. Tests may use anything, and are left out.
fn read(path: &Path, files: &mut BTreeMap<Name, File>) {
    if path.file_stem().is_some_and(|stem| stem == "tests") {
    } else if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| read(&entry.unwrap().path(), files));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let steps = path.with_extension("");
        let steps = steps.iter().skip(1).map(|step| step.to_str().unwrap().to_owned());
        let name = steps.filter(|step| !["mod", "lib", "main"].contains(&&**step)).collect();
        let syntax = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
        files.entry(name).or_default().visit_file(&syntax);
    }
}

/// The module that defines what `path` names inside `module`, or else `module` itself.
fn definer(files: &BTreeMap<Name, File>, mut module: Name, path: &[String]) -> Name {
    for (at, step) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(step)].concat();
        match (step.as_str(), files[&module].aliases.get(step)) {
            ("crate", _) => module.retain(|root| root == "cli"),
            ("super", _) => drop(module.pop()),
            ("self", _) => {}
            _ if files.contains_key(&child) && path.len() > 1 => module = child,
            (_, Some(target)) => {
                return definer(files, module, &[target, &path[at + 1..]].concat());
            }
            (_, None) => break,
        }
    }
    module
}

/// For each module, the others that it uses.
fn imports() -> BTreeMap<Name, BTreeSet<Name>> {
    let mut files = BTreeMap::new();
    read(Path::new("src"), &mut files);
    let used = |(name, file): (&Name, &File)| {
        let definers = file.mentions.iter().map(|path| definer(&files, name.clone(), path));
        (name.clone(), definers.filter(|definer| definer != name).collect())
    };
    files.iter().map(used).collect()
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let rank = |name: &Name| {
        let rank = ORDER.split(' ').position(|folder| Some(folder) == name.first().map(|f| &**f));
        rank.unwrap_or_else(|| panic!("{name:?} has no place in the order"))
    };
    let imports = imports();
    let edges = imports.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let backward = edges.clone().filter(|(from, to)| rank(to) > rank(from));
    let backward = backward.map(|(from, to)| format!("{} uses {}", from.join("/"), to.join("/")));
    assert_eq!(backward.collect::<Vec<_>>(), [""; 0]);
    assert!(edges.count() > imports.len(), "the imports were not found");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let imports = imports();
    let reaches_itself = |start: &&Name| {
        let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(&imports[*start]));
        while let Some(name) = next.pop() {
            next.extend(seen.insert(name).then(|| &imports[name]).into_iter().flatten());
        }
        seen.contains(start)
    };
    let in_circles = imports.keys().filter(reaches_itself).map(|name| name.join("/"));
    assert_eq!(in_circles.collect::<Vec<_>>(), [""; 0]);
}
