//! Tells the program's own frames from those of std, timely, differential and hydralog.

use crate::recorder::shorten_path;

/// Those crates, the ones through which they work, and allocators.
const LIBRARIES: &str = "std core alloc test timely timely_dataflow timely_bytes timely_communication \
    timely_container timely_logging differential_dataflow hydralog backtrace bincode bytemuck \
    byteorder columnar columnation fnv foldhash hashbrown itertools libc serde serde_core smallvec \
    mimalloc tikv_jemallocator";

/// What debug information or the symbol table says of a call.
pub(super) struct Frame {
    pub function: Option<String>,
    /// With `/` between its folders.
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Frame {
    /// `file:line`, or else the function's name; `None` unless the frame is the program's own.
    /// `workspace` ends in `/`.
    pub fn own_place(&self, workspace: Option<&str>) -> Option<String> {
        // The compiler writes these, and places them at the host's `#[global_allocator]`.
        if self.function.as_ref().is_some_and(|name| name.contains("__rust_")) {
            return None;
        }
        let Some(path) = &self.file else {
            return self.function.clone().filter(|name| is_own_function(name));
        };
        let inside = workspace.and_then(|workspace| path.strip_prefix(workspace));
        // A workspace may be the root, or a home, and have downloaded crates under it.
        let inside = inside.filter(|file| workspace != Some("/") && !file.starts_with('.'));
        let file = inside.unwrap_or(path);
        if is_library_file(file) || is_hydralog(file) || is_hydralog(path) {
            return None;
        }
        let file = shorten_path(file);
        Some(self.line.map_or(file.clone(), |line| format!("{file}:{line}")))
    }
}

fn is_library(name: &str) -> bool {
    LIBRARIES.split_whitespace().any(|library| library == name)
}

/// A copy of hydralog may lie in a folder of any name. A build cache may even keep the path of another
/// copy, so the allocator's frames, which are in every site, are known by their folder alone.
fn is_hydralog(file: &str) -> bool {
    let this_file = file!().replace('\\', "/");
    let source = this_file.strip_suffix("timely/process/frames.rs");
    file.contains("src/timely/process/") || source.is_some_and(|source| file.starts_with(source))
}

fn is_library_file(file: &str) -> bool {
    let is_c =
        file.rsplit_once('.').is_some_and(|(_, end)| ["c", "h", "S", "cc", "cpp"].contains(&end));
    let is_std = file.starts_with("/rustc/")
        || file.starts_with("/rust/deps/")
        || ["std", "core", "alloc"]
            .iter()
            .any(|name| file.contains(&format!("library/{name}/src/")));
    // A crate's folder has its name, and then perhaps its version or the hash of a git checkout.
    let is_library_folder = |folder: &str| {
        let is_suffix = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_digit()) && text.contains('.')
                || text.len() == 16 && text.chars().all(|c| c.is_ascii_hexdigit())
        };
        let end =
            folder.match_indices('-').map(|(at, _)| at).find(|at| is_suffix(&folder[at + 1..]));
        let name = folder[..end.unwrap_or(folder.len())].replace('-', "_");
        // A program may well have a crate or a folder of its own called `core` or `test`.
        is_library(&name)
            && (end.is_some() || name.starts_with("timely") || name.starts_with("differential"))
    };
    let folders = file.rsplit_once("/src/").map_or("", |(folders, _)| folders);
    is_c || is_std || folders.split('/').any(is_library_folder)
}

/// A method is the program's own if its type or its trait is. A name with no path is of C.
fn is_own_function(name: &str) -> bool {
    name.splitn(if name.starts_with('<') { 2 } else { 1 }, " as ").any(|path| {
        let path = path.trim_start_matches(['<', '&', '*', '(', '[']);
        let path = ["mut ", "const ", "dyn "]
            .iter()
            .fold(path, |path, word| path.trim_start_matches(word));
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        path.split_once("::").is_some_and(|(name, _)| is_name(name) && !is_library(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_own_unless_it_is_of_a_library_and_never_shows_a_home() {
        let registry = "/home/ann/.cargo/registry/src/index-1949cf8c6b5b557f";
        let git = "/home/ann/.cargo/git/checkouts/timely-dataflow-4c0cc365061cd263/a1b2c3d";
        let cases = [
            ("/home/ann/timely/shop/plan/src/join.rs".into(), Some("plan/src/join.rs:7")),
            ("/home/ann/timely/shop/core/src/lib.rs".into(), Some("core/src/lib.rs:7")),
            ("/home/ann/timely/shop/timely-app/src/a.rs".into(), Some("timely-app/src/a.rs:7")),
            ("/home/ann/timely/shop/target/out/rules.rs".into(), Some("target/out/rules.rs:7")),
            ("/home/ann/timely/shop/vendor/timely/src/worker.rs".into(), None),
            (
                format!("{registry}/rules-0.6.0/src/ops/join.rs"),
                Some("rules-0.6.0/src/ops/join.rs:7"),
            ),
            (format!("{registry}/timely-0.32.0/examples/hello.rs"), Some("examples/hello.rs:7")),
            (format!("{registry}/timely_bytes-0.32.0/src/lib.rs"), None),
            (format!("{registry}/differential-dataflow-0.26.1-dev.1/src/lib.rs"), None),
            (format!("{git}/communication/src/lib.rs"), None),
            ("/rustc/59807616/library/std/src/thread/mod.rs".into(), None),
            ("/home/ann/.rustup/lib/rustlib/src/rust/library/core/src/ops.rs".into(), None),
            ("/cache/7ecd5f9/src/timely/process/sites.rs".into(), None),
            ("./nptl/pthread_create.c".into(), None),
        ];
        for (file, place) in cases {
            let frame = Frame { function: None, file: Some(file), line: Some(7) };
            let found = frame.own_place(Some("/home/ann/timely/shop/"));
            assert_eq!(found.as_deref(), place, "{:?}", frame.file);
            assert!(!frame.own_place(Some("/")).unwrap_or_default().contains("ann"));
        }
    }

    #[test]
    fn with_no_file_a_function_is_own_by_its_crate_its_type_or_its_trait() {
        for (name, is_own) in [
            ("shop::main::{{closure}}", true),
            ("<shop::Row as core::clone::Clone>::clone", true),
            ("<alloc::vec::Vec<T> as shop::Plan>::build", true),
            ("<&mut T as core::fmt::Debug>::fmt", false),
            ("<timely::Stream<shop::Row> as timely::Map>::map", false),
            ("core::ptr::drop_in_place<shop::Row>", false),
            ("__rustc::__rust_alloc", false),
            ("clock_nanosleep", false),
        ] {
            let frame = Frame { function: Some(name.into()), file: None, line: None };
            assert_eq!(frame.own_place(None).as_deref(), is_own.then_some(name));
        }
    }
}
