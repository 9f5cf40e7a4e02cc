//! Follows a directory's writes, syncs and renames, and says what a crash could leave of it.
//!
//! A file's contents last once it is synced, and a change of name once its folder is. Until then
//! a change of name may be lost, or may reach the disk ahead of earlier ones.

use std::collections::BTreeSet;

use super::*;

/// Files by path, each as an index into [`Power::synced`].
type Names = BTreeMap<PathBuf, usize>;

/// A file's creation, renaming or removal.
#[derive(Clone)]
struct Change {
    from: Option<PathBuf>,
    to: Option<(PathBuf, usize)>,
}

impl Change {
    fn apply(&self, names: &mut Names) {
        self.from.as_ref().map(|path| names.remove(path));
        names.extend(self.to.clone());
    }

    fn folder(&self) -> Option<&Path> {
        self.to.as_ref().map(|to| &to.0).or(self.from.as_ref())?.parent()
    }
}

#[derive(Default)]
pub struct Power {
    root: PathBuf,
    synced: Vec<Vec<u8>>,
    durable: Names,
    unsynced: Vec<Change>,
    /// What a crash before any step so far could have left.
    pub earlier: BTreeSet<Image>,
}

impl Power {
    /// Starts from a directory of which all is durable.
    pub fn new(root: &Path) -> Self {
        let (paths, synced): (Vec<_>, _) = image_of(root).into_iter().unzip();
        let durable = paths.into_iter().map(|path| root.join(path)).zip(0..).collect();
        Self { root: root.into(), synced, durable, ..Self::default() }
    }

    fn names_after(&self, changes: &[Change]) -> Names {
        let mut names = self.durable.clone();
        changes.iter().for_each(|change| change.apply(&mut names));
        names
    }

    /// What a kill would leave now, and a power cut with no, any one, or all unsynced changes.
    pub fn images(&self) -> BTreeSet<Image> {
        let survivors = self.unsynced.chunks(1).chain([&[], &self.unsynced[..]]);
        let file = |(path, file): (PathBuf, usize)| {
            (path.strip_prefix(&self.root).unwrap().into(), self.synced[file].clone())
        };
        let cuts =
            survivors.map(|changes| self.names_after(changes).into_iter().map(file).collect());
        cuts.chain([image_of(&self.root)]).collect()
    }

    pub fn take(&mut self, step: Step) {
        self.earlier.extend(self.images());
        let names = self.names_after(&self.unsynced);
        match step {
            Step::Create(path) if !names.contains_key(path) => {
                self.unsynced
                    .push(Change { from: None, to: Some((path.into(), self.synced.len())) });
                self.synced.push(Vec::new());
            }
            Step::Truncate(path, length) => self.synced[names[path]].truncate(length as usize),
            Step::Sync(path) if path.is_file() => {
                self.synced[names[path]] = fs::read(path).unwrap()
            }
            Step::Sync(folder) => {
                let synced = self.unsynced.extract_if(.., |change| change.folder() == Some(folder));
                synced.for_each(|change| change.apply(&mut self.durable));
            }
            Step::Rename(from, to) => {
                let to = Some((to.into(), names[from]));
                self.unsynced.push(Change { from: Some(from.into()), to });
            }
            Step::Remove(path) => self.unsynced.push(Change { from: Some(path.into()), to: None }),
            Step::Create(_) | Step::CreateFolder | Step::Write(..) => {}
        }
    }
}
