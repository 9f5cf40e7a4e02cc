//! The reference pages say what the product does. `HYDRALOG_BLESS=1` rewrites their tables.

use hydralog::Hydralog;
use hydralog::ledger::{Setting, Settings};
use hydralog::sql::Database;

use crate::support::block_on;

fn check(page: &str, expected: &str) {
    let (text, [open, close]) =
        (std::fs::read_to_string(page).unwrap(), ["<!-- generated -->\n", "<!-- end -->"]);
    let (before, rest) = text.split_once(open).unwrap();
    let (actual, after) = rest.split_once(close).unwrap();
    match std::env::var_os("HYDRALOG_BLESS") {
        Some(_) => std::fs::write(page, [before, open, expected, close, after].concat()).unwrap(),
        None => {
            assert!(actual == expected, "{page} is out of date; run the test with HYDRALOG_BLESS=1")
        }
    }
}

#[test]
fn the_relations_page_is_the_ontology() {
    let ontology = block_on(
        Database::new(&Hydralog::start().unwrap()).unwrap().query("SELECT * FROM ontology"),
    )
    .unwrap();
    let describe = |row: &Vec<Option<String>>| match &row[..] {
        [Some(relation), None, None, Some(text)] => {
            format!("\n### `{relation}`\n\n{text}\n\n| column | type | meaning |\n|---|---|---|\n")
        }
        [_, Some(column), Some(ty), Some(text)] => format!("| `{column}` | {ty} | {text} |\n"),
        other => panic!("{other:?}"),
    };
    check("docs/relations.md", &ontology.rows.iter().map(describe).collect::<String>());
}

#[test]
fn the_settings_page_lists_every_setting() {
    let row = |s: Setting| {
        format!(
            "| `{}` | {} | {} | {} |\n",
            s.name(),
            Settings::default().show(s),
            s.range(),
            s.description()
        )
    };
    check(
        "docs/settings.md",
        &format!(
            "| name | default | range | meaning |\n|---|---|---|---|\n{}",
            Setting::all().map(row).collect::<String>()
        ),
    );
}
