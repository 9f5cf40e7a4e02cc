//! Shortens a source file's path, so that it names nobody's home.

/// The most folders that are kept above a file.
const FOLDERS: usize = 5;

/// A relative path stays. An absolute one is kept from its crate's folder, or else from its own.
pub(crate) fn shorten_path(path: &str) -> String {
    let path = path.replace('\\', "/");
    let is_absolute = path.starts_with('/') || path.get(1..3) == Some(":/");
    if !is_absolute {
        return path.trim_start_matches("./").into();
    }
    let home = std::env::home_dir().map(|home| home.to_string_lossy().replace('\\', "/") + "/");
    let path = home.and_then(|home| path.strip_prefix(&home)).unwrap_or(&path);
    let names = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()));
    // It may have been built by another user, or on another machine.
    let users = names.iter().take(3).position(|name| ["home", "Users"].contains(name));
    let home_names = users.map_or(usize::from(names.first() == Some(&"root")), |at| at + 2);
    let file = names.len().saturating_sub(1);
    // Cargo keeps all downloaded crates under a `src` of its own.
    let is_source = |at: &usize| names[*at] == "src" && names[at.saturating_sub(1)] != "registry";
    let source = (file.saturating_sub(FOLDERS)..file).rfind(is_source);
    names[source.unwrap_or(file).saturating_sub(1).max(home_names).min(file)..].join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_keeps_a_home_or_its_owner() {
        for (path, short) in [
            ("crates/plan/src/join.rs:7:5", "crates/plan/src/join.rs:7:5"),
            (
                "/home/ann/.cargo/registry/src/index-19/rules-1.0.0/src/a/b.rs",
                "rules-1.0.0/src/a/b.rs",
            ),
            ("/home/ann/src/main.rs", "src/main.rs"),
            ("/var/home/ann/main.rs", "main.rs"),
            ("/root/src/main.rs", "src/main.rs"),
            ("/Users/ann/build/debug/build/shop-1f/out/rules.rs", "out/rules.rs"),
            ("C:\\Users\\ann\\src\\main.rs", "src/main.rs"),
            ("/", ""),
        ] {
            assert_eq!(shorten_path(path), short);
        }
    }
}
