//! Random statements, against PostgreSQL on the same rows. Each gives its answer, or is refused.
//!
//! `HYDRALOG_TEST_SEEDS=10..60` runs other seeds.

mod statements;
mod times;

use std::ops::Range;

use hydralog::client::{Client, ClientError};
use hydralog::pg::Table;

fn seeds() -> Range<u64> {
    let seeds = std::env::var("HYDRALOG_TEST_SEEDS").unwrap_or("0..5".into());
    let (first, end) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

/// Numbers may differ in their type: PostgreSQL's `extract` gives `numeric`.
fn are_same(ours: &Table, theirs: &Table) -> bool {
    use hydralog::pg::Type::{Array, Float8, Int2, Int4, Int8, Numeric};
    let is_number = |at: usize| {
        [ours, theirs]
            .iter()
            .all(|answer| matches!(answer.columns[at].1, Int2 | Int4 | Int8 | Float8 | Numeric))
    };
    let same_cell = |at: usize, a: &Option<String>, b: &Option<String>| match [a, b]
        .map(|cell| cell.as_ref()?.parse::<f64>().ok())
    {
        [Some(a), Some(b)] if is_number(at) && b.is_finite() => (a - b).abs() <= 4e-16 * b.abs(),
        _ => a == b,
    };
    let is_array = |at: usize| {
        [ours, theirs].iter().all(
            |answer| matches!(&answer.columns[at].1, Array(item) if matches!(**item, Int4 | Int8)),
        )
    };
    let columns = || 0..theirs.columns.len();
    (ours.rows.len(), ours.columns.len()) == (theirs.rows.len(), theirs.columns.len())
        && columns()
            .all(|at| ours.columns[at].1 == theirs.columns[at].1 || is_number(at) || is_array(at))
        && ours
            .rows
            .iter()
            .zip(&theirs.rows)
            .all(|(a, b)| columns().all(|at| same_cell(at, &a[at], &b[at])))
}

#[derive(Debug, Default)]
struct Tally {
    same: usize,
    refused: usize,
    /// PostgreSQL has no answer.
    moot: usize,
    faults: Vec<String>,
}

async fn compare(ours: &Client, theirs: &Client, rows: &str, sql: &str, tally: &mut Tally) {
    let whole = format!("{rows} {sql}");
    let (actual, expected) = tokio::join!(ours.query(&whole), theirs.query(&whole));
    let code = |error: &ClientError| error.code.clone().expect("an answer");
    match (&actual, &expected) {
        (Ok(actual), Ok(expected)) if are_same(actual, expected) => tally.same += 1,
        (Err(error), Ok(_)) if code(error) == "0A000" => {
            println!("refused: {sql}: {error}");
            tally.refused += 1;
        }
        (Err(error), Err(_)) if code(error) != "XX000" => tally.moot += 1,
        // What PostgreSQL lacks or cannot type may have an answer here, unlike what it finds wrong.
        (Ok(_), Err(error)) if code(error).starts_with("42") || code(error) == "0A000" => {
            println!("beyond PostgreSQL: {sql}: {error}");
            tally.moot += 1;
        }
        _ => {
            let [actual, expected] = [actual, expected].map(|outcome| match outcome {
                Ok(table) => format!(
                    "{:?} {}",
                    Vec::from_iter(table.columns.iter().map(|column| &column.1)),
                    crate::support::text(&table)
                ),
                Err(error) => format!("{} {error}", code(&error)),
            });
            tally.faults.push(format!("{sql}\n  ours:   {actual}\n  theirs: {expected}"));
        }
    }
}
