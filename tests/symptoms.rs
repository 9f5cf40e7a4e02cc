//! Each program of `docs/symptoms.md` prints what that page shows, and with `--fixed` has no fault.
//!
//! `cargo test` builds the programs. For `cargo test --test symptoms` alone, run `cargo build --examples` first.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use tempfile::TempDir;

const PAGE: &str = include_str!("../docs/symptoms.md");
const BINARY: &str = env!("CARGO_BIN_EXE_hydralog");
const PATIENCE: Duration = Duration::from_secs(180);

/// An example that runs in a folder of its own, and is killed when this is dropped.
struct Program {
    child: Child,
    folder: TempDir,
}

impl Program {
    fn start(name: &str, args: &[&str]) -> Self {
        let path = Path::new(BINARY).with_file_name("examples").join(name);
        let folder = tempfile::tempdir().unwrap();
        let output = File::create(folder.path().join("output")).unwrap();
        let mut command = Command::new(&path);
        command.args(args).current_dir(&folder).stdout(output.try_clone().unwrap()).stderr(output);
        let child = command.spawn().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        Self { child, folder }
    }

    fn printed(&self) -> String {
        fs::read_to_string(self.folder.path().join("output")).unwrap()
    }

    /// Returns how it exited, or `None` as soon as what it has printed `is_enough`.
    fn run_until(&mut self, is_enough: impl Fn(&str) -> bool) -> Option<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let status = self.child.try_wait().unwrap();
            if status.is_some() || is_enough(&self.printed()) {
                return status;
            }
            assert!(Instant::now() < deadline, "it is still running:\n{}", self.printed());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn finish(&mut self) -> ExitStatus {
        self.run_until(|_| false).unwrap()
    }

    fn why(&self, events: &str) -> String {
        let mut command = Command::new(BINARY);
        let output = command.args(["why", "--events", events]).current_dir(&self.folder).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The output that the page shows in the example's section.
fn shown(name: &str) -> Vec<&'static str> {
    let command = format!("--example {name} ");
    let section = PAGE.split("\n## ").skip(1).find(|section| section.contains(&command)).unwrap();
    let blocks = section.split("```").filter_map(|block| block.strip_prefix("console\n"));
    let lines = Vec::from_iter(blocks.flat_map(str::lines).filter(|line| !line.starts_with('$')));
    assert!(lines.iter().any(|line| line.contains(&format!("(examples/{name}.rs:"))));
    lines
}

/// The line without what changes from run to run. Addresses and lines of source stay.
fn without_figures(line: &str) -> String {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
        let stays = r"(?<stays>\.rs:\d+|\[[\d, ]+\])";
        let period = r"during hydration|in [\d.]+m?s";
        let amount = r"\d[\d,.]*(µs|ms|m \d+s|s|%| [kMG]?B)?";
        Regex::new(&[stays, period, amount].join("|")).unwrap()
    });
    Vec::from_iter(FIGURE.replace_all(line, "${stays}").split_whitespace()).join(" ")
}

/// The lines of output that the page shows, and that are not among those `printed`.
fn missing(name: &str, printed: &str) -> Vec<&'static str> {
    let printed = Vec::from_iter(printed.lines().map(without_figures));
    shown(name).into_iter().filter(|line| !printed.contains(&without_figures(line))).collect()
}

#[track_caller]
fn assert_as_shown(name: &str, printed: &str) {
    let missing = missing(name, printed);
    assert!(missing.is_empty(), "it never printed:\n{}\n\nbut:\n{printed}", missing.join("\n"));
}

/// Runs the example until it has printed what the page shows, and returns how it exited, if it has.
fn reproduce(name: &str) -> Option<ExitStatus> {
    let mut program = Program::start(name, &[]);
    let status = program.run_until(|printed| missing(name, printed).is_empty());
    assert_as_shown(name, &program.printed());
    status
}

fn run_fixed(name: &str) -> Program {
    let mut program = Program::start(name, &["--fixed"]);
    assert!(program.finish().success(), "{}", program.printed());
    program
}

#[test]
fn the_program_that_hangs_names_its_loop() {
    assert_eq!(reproduce("hangs"), None);
    assert_eq!(run_fixed("hangs").printed(), "");
}

#[test]
fn the_slow_program_names_its_join_and_the_filter_after_it() {
    reproduce("slow");
    let printed = run_fixed("slow").printed();
    assert!(printed.starts_with("same_day is ready") && !printed.contains("Finding"), "{printed}");
}

#[test]
fn the_program_that_falls_behind_names_its_map() {
    reproduce("falls_behind");
    assert_eq!(run_fixed("falls_behind").printed(), "");
}

#[test]
fn the_program_whose_memory_grows_names_its_arrangement() {
    reproduce("memory_grows");
    assert_eq!(run_fixed("memory_grows").printed(), "");
}

#[test]
fn the_killed_program_leaves_the_name_of_its_largest_holder() {
    let mut program = Program::start("killed", &[]);
    assert!(!program.finish().success());
    assert_as_shown("killed", &(program.printed() + &program.why("killed.jsonl")));
    let why = run_fixed("killed").why("killed.jsonl");
    assert!(why.starts_with("feeds ") && !why.contains("Finding"), "{why}");
}
