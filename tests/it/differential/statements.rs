//! Subqueries, NULLs, rows, patterns, `jsonb`, casts and names, drawn from `grammar.txt`.

use std::collections::BTreeMap;

use fastrand::Rng;
use regex::{Captures, Regex};

use super::{Tally, compare, seeds};
use crate::outside::postgres;
use crate::support::{block_on, connect, serve};

/// For a section of the grammar, the statements in which each of its choices is tried.
const SHAPES: [(&str, &[&str]); 3] = [
    (
        "condition",
        &[
            "SELECT id, § FROM t ORDER BY 1",
            "SELECT id FROM t WHERE § ORDER BY 1",
            "SELECT id FROM t WHERE NOT (§) OR id = 9 ORDER BY 1",
        ],
    ),
    ("expression", &["SELECT id, § FROM t ORDER BY 1"]),
    ("query", &["§"]),
];

struct Grammar {
    sections: BTreeMap<&'static str, Vec<&'static str>>,
    hole: Regex,
}

impl Grammar {
    fn read() -> Self {
        let sections = include_str!("grammar.txt").split("\n[").skip(1).map(|section| {
            let (name, choices) = section.split_once("]\n").unwrap();
            (
                name,
                choices.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect(),
            )
        });
        let sections = BTreeMap::from_iter(sections);
        let names = Vec::from_iter(sections.keys().copied()).join("|");
        Self { sections, hole: Regex::new(&format!("@({names})@")).unwrap() }
    }

    fn fill(&self, template: &str, random: &mut Rng) -> String {
        let choose =
            |hole: &Captures| self.fill(random.choice(&self.sections[&hole[1]]).unwrap(), random);
        self.hole.replace_all(template, choose).into()
    }

    fn tables(&self, random: &mut Rng) -> String {
        let shared = "@int cell@::int, @int cell@::int, @text cell@::text";
        let more =
            ", @float cell@::float8, @json cell@::jsonb, @bool cell@::bool, @array cell@::int[]";
        let [t, u] = [(12, more), (6, "")].map(|(count, more)| {
            Vec::from_iter((1..=count).map(|id| format!("({id}, {shared}{more})"))).join(", ")
        });
        let tables = format!(
            "WITH t (id, a, b, s, f, j, p, r) AS (VALUES {t}), u (id, b, c, s) AS (VALUES {u})"
        );
        self.fill(&tables, random)
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn whatever_parses_gives_postgresqls_answer_or_none() {
    let (grammar, server, mut tally) = (Grammar::read(), serve(&[]), Tally::default());
    block_on(async {
        let (ours, theirs) = (connect(&server.url).await, connect(&postgres()).await);
        for seed in seeds() {
            let random = &mut Rng::with_seed(seed);
            let tables = grammar.tables(random);
            for (section, shapes) in SHAPES {
                for choice in &grammar.sections[section] {
                    let filled = grammar.fill(choice, random);
                    for shape in shapes {
                        compare(&ours, &theirs, &tables, &shape.replace('§', &filled), &mut tally)
                            .await;
                    }
                }
            }
        }
    });
    let Tally { same, refused, moot, faults } = tally;
    println!("{same} the same, {refused} not supported, {moot} with no answer in PostgreSQL");
    assert!(faults.is_empty(), "{} faults:\n{}", faults.len(), faults.join("\n"));
    assert!(same > 2 * (refused + moot), "too few were answered");
}
