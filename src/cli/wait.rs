//! `hydralog wait`: the gate for a blue/green deploy. It passes only on positive evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use hydralog::client::{Client, ClientError, Target};
use hydralog::reports::readiness_sql;

use crate::args::{Goal, Wait};
use crate::{Exit, Outcome, note, output, unusable};

const POLL: Duration = Duration::from_millis(200);
/// How long one look may take, however little of the timeout is left.
const LOOK: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
/// Lines of what is missing that are shown.
const SHOWN: usize = 20;

/// A row of `sql/readiness.sql`.
struct Row(Vec<Option<String>>);

#[derive(Clone, Copy)]
enum Column {
    Replica,
    Run,
    Status,
    Workers,
    ExportId,
    Name,
    Population,
    Stage,
    Fate,
    Hydrated,
    Unwritten,
    Done,
    Dropping,
}

impl std::ops::Index<Column> for Row {
    type Output = str;

    fn index(&self, column: Column) -> &str {
        self.0.get(column as usize).and_then(Option::as_deref).unwrap_or_default()
    }
}

/// What one look showed.
#[derive(Default)]
struct Standing {
    ready: usize,
    missing: Vec<String>,
    /// Waiting longer cannot help.
    hopeless: bool,
}

struct Gate<'a> {
    args: &'a Wait,
    /// The run in which each named export was first seen, by replica and name.
    runs: BTreeMap<(String, String), String>,
}

pub async fn run(args: Wait) -> Outcome {
    let target: Target = args.url.parse().map_err(unusable)?;
    let (started, mut client, mut gate) =
        (Instant::now(), None, Gate { args: &args, runs: BTreeMap::new() });
    let (terminal, mut last_line) = (std::io::stderr().is_terminal(), String::new());
    let goal = if args.stage == Goal::Written { "written" } else { "hydrated" };
    loop {
        let patience = args.timeout.saturating_sub(started.elapsed()).clamp(LOOK.0, LOOK.1);
        let standing = match tokio::time::timeout(
            patience,
            look(&target, &mut client, args.replica.as_deref()),
        )
        .await
        {
            Ok(Ok(rows)) => gate.judge(&rows),
            // Wrong credentials, or not a hydralog server.
            Ok(Err(ClientError { code: Some(code), message, .. }))
                if code.starts_with("28") || code.starts_with("42") =>
            {
                return Err(Exit::Failed(message));
            }
            failed => {
                client = None;
                let why = failed.map_or("the server does not answer".into(), |result| {
                    result.err().unwrap_or_default().message
                });
                Standing { missing: vec![why], ..Standing::default() }
            }
        };
        let elapsed = output::human_duration(started.elapsed().as_millis() as i128 * 1000);
        if terminal {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
        let Some(first) = standing.missing.first() else {
            let _ = writeln!(
                std::io::stdout(),
                "ready: {} of {0} exports {goal}, after {elapsed}",
                standing.ready
            );
            return Ok(());
        };
        if standing.hopeless || started.elapsed() >= args.timeout {
            let more = standing
                .missing
                .len()
                .checked_sub(SHOWN + 1)
                .map(|more| format!("\n  and {} more", more + 1));
            let lines: String = standing
                .missing
                .iter()
                .take(SHOWN)
                .map(|line| format!("\n  {}", output::printable(line)))
                .collect();
            let why = if standing.hopeless { "gave up" } else { "timed out" };
            return Err(Exit::Failed(format!(
                "{why} after {elapsed}; not {goal}:{lines}{}",
                more.unwrap_or_default()
            )));
        }
        let line = output::printable(&format!(
            "{} of {} {goal}; {first}",
            standing.ready,
            standing.ready + standing.missing.len()
        ));
        if terminal {
            let _ = write!(std::io::stderr(), "[{}s] {line:.70}", started.elapsed().as_secs());
        } else if line != last_line {
            note(format!("waiting: {line}"));
        }
        last_line = line;
        tokio::time::sleep(POLL.min(args.timeout.saturating_sub(started.elapsed()))).await;
    }
}

async fn look(
    target: &Target,
    client: &mut Option<Client>,
    replica: Option<&str>,
) -> Result<Vec<Row>, ClientError> {
    let client = match client {
        Some(client) => client,
        None => client.insert(target.connect().await?),
    };
    Ok(client.query(&readiness_sql(replica)).await?.rows.into_iter().map(Row).collect())
}

impl Gate<'_> {
    fn judge(&mut self, rows: &[Row]) -> Standing {
        use Column::*;
        let mut standing = Standing::default();
        // With no replica named, one that is long lost is no reason to wait, unless it is all there
        // is.
        let watched = |row: &&Row| row[Status] == *"live" || self.args.replica.is_some();
        for name in &self.args.exports {
            let named: Vec<_> =
                rows.iter().filter(|row| row[ExportId] == **name || row[Name] == **name).collect();
            let any_live = named.iter().any(|row| row[Fate] == *"live");
            let seen = |row: &&Row| self.runs.contains_key(&(row[Replica].into(), name.clone()));
            let named: Vec<_> = named
                .into_iter()
                .filter(|row| {
                    row[Fate] == *"live"
                        || !any_live
                        || row[ExportId] == **name && (watched(row) || seen(row))
                })
                .collect();
            for ((replica, _), run) in self.runs.iter().filter(|((_, own), _)| own == name) {
                if rows.iter().any(|row| row[Replica] == **replica && row[Run] != **run) {
                    standing.hopeless = true;
                    standing.missing.push(format!(
                        "{name} on {replica}: its run was lost, and the replica has started again"
                    ));
                }
            }
            standing
                .missing
                .extend(named.is_empty().then(|| format!("{name}: not installed{}", self.place())));
            for row in named {
                self.runs
                    .entry((row[Replica].into(), name.clone()))
                    .or_insert_with(|| row[Run].into());
                standing.hopeless |= row[Fate] != *"live" || row[Dropping] == *"t";
                self.count(row, &mut standing);
            }
        }
        if self.args.exports.is_empty() {
            let is_due = |row: &&Row| {
                row[Population] == *"user" && row[Fate] == *"live" && row[Dropping] != *"t"
            };
            rows.iter().filter(is_due).for_each(|row| self.count(row, &mut standing));
            let all: BTreeSet<_> = rows.iter().map(|row| (&row[Replica], &row[Status])).collect();
            for (replica, status) in all.into_iter().filter(|_| self.args.replica.is_some()) {
                if !rows.iter().filter(is_due).any(|row| row[Replica] == *replica) {
                    standing.missing.push(format!(
                        "{replica}: the replica is {status}, with no live user exports"
                    ));
                }
            }
            if standing.ready == 0 && standing.missing.is_empty() {
                standing.missing.push(format!("no live user exports{}", self.place()));
            }
        }
        standing
    }

    fn place(&self) -> String {
        self.args.replica.as_ref().map(|replica| format!(" on {replica}")).unwrap_or_default()
    }

    fn count(&self, row: &Row, standing: &mut Standing) {
        use Column::*;
        let done: BTreeSet<_> = row[Done].trim_matches(['{', '}']).split(',').collect();
        let workers = (0..row[Workers].parse().unwrap_or(0)).map(|worker: u32| worker.to_string());
        let behind: Vec<_> = workers.filter(|worker| !done.contains(worker.as_str())).collect();
        let problem = if row[Fate] == *"lost" {
            format!("lost at stage {}", &row[Stage])
        } else if row[Fate] == *"dropped" || row[Dropping] == *"t" {
            format!("dropped at stage {}", &row[Stage])
        } else if row[Hydrated] != *"t" || !behind.is_empty() {
            format!(
                "{}, not hydrated on worker{} {}",
                &row[Stage],
                if behind.len() == 1 { "" } else { "s" },
                behind.join(", ")
            )
        } else if self.args.stage == Goal::Written
            && (row[Unwritten] == *"t" || row[Stage].starts_with("write_"))
        {
            format!("{}, not written", &row[Stage])
        } else {
            return standing.ready += 1;
        };
        let name = if row[Name].is_empty() { String::new() } else { format!(" ({})", &row[Name]) };
        standing.missing.push(format!("{}{name} on {}: {problem}", &row[ExportId], &row[Replica]));
    }
}
