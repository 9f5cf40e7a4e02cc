//! What holds each process's memory, in parts that add up to it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::insight::findings::{Finding, findings};
use crate::insight::history::Answer;
use crate::insight::records::Records;
use crate::insight::text::joined;
use crate::insight::usage::{Usage, processes_by_run, size};
use crate::ledger::{Episode, Fate, OperatorActivity, OperatorName, ProcessMemory, RunId};

/// How many of a process's operators are listed, besides those that have findings.
const LISTED: usize = 10;

/// One part of a process's memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holder {
    pub run: RunId,
    /// The first of the process's workers.
    pub process: u32,
    /// Its place among the process's rows.
    pub place: usize,
    pub export_id: Option<String>,
    pub name: OperatorName,
    pub records: Option<u64>,
    pub bytes: Option<u64>,
    /// In its place, for the row that takes off what is allocated and not resident.
    pub not_resident: Option<u64>,
    pub process_memory: Option<u64>,
    pub memory_limit: Option<u64>,
    /// The kinds of its findings, with commas between, and what to do about the gravest.
    pub findings: Option<String>,
    pub advice: Option<String>,
}

/// An operator's part of one process.
struct Part<'a> {
    export_id: &'a str,
    total: OperatorActivity,
    findings: Vec<Finding>,
}

/// For each replica's newest run, and each that was lost: the largest holders first, and the rest last.
pub(crate) fn memory(records: &Records) -> Answer<Vec<Holder>> {
    let snapshot = records.snapshot;
    let mut by_run = BTreeMap::<_, Vec<&Episode>>::new();
    for episode in snapshot.episodes().filter(|episode| episode.diagnosis().is_some()) {
        let is_newest = snapshot.run(episode.run()).is_some_and(|run| snapshot.is_current(run));
        if is_newest && !episode.is_superseded() || episode.fate() == Fate::Lost {
            by_run.entry(episode.run()).or_default().push(episode);
        }
    }
    let (mut processes, mut rows) = (processes_by_run(snapshot), Vec::new());
    for (run, mut episodes) in by_run {
        let is_dropped = |episode: &&Episode| matches!(episode.fate(), Fate::Dropped { .. });
        let mut processes = processes.remove(run).unwrap_or_default();
        // Those that were dropped are shown only once all are. They are then of different times.
        if episodes.iter().all(is_dropped) {
            processes.clear();
        } else {
            episodes.retain(|episode| !is_dropped(episode));
        }
        // Exports of one dataflow share its operators. Only one of them has its process's finding.
        episodes.sort_by_key(|it| (it.processes().next().is_none(), it.export_id()));
        let mut dataflows = BTreeSet::new();
        episodes.retain(|episode| dataflows.insert(episode.dataflow_id()));
        let mut known = Vec::new();
        for episode in episodes {
            let usage = Usage::of(episode);
            records.charge(usage.bytes())?;
            known.push((episode, usage));
        }
        if processes.is_empty() {
            rows.extend(of_process(run, None, &known));
        }
        rows.extend(processes.into_iter().flat_map(|it| of_process(run, Some(it), &known)));
    }
    Ok(rows)
}

fn parts<'a>(process: &ProcessMemory, episodes: &[(&'a Episode, Usage)]) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    for (episode, usage) in episodes {
        let mut totals = Vec::from_iter(
            usage.recent.iter().flat_map(|span| span.in_process(process)).map(|it| it.total),
        );
        let mut findings = findings(usage);
        findings.retain(|it| it.worker.is_none_or(|worker| process.workers().contains(&worker)));
        for name in findings.iter().filter_map(|finding| finding.operator.as_ref()) {
            if totals.iter().all(|total| total.name.identity() != name.identity()) {
                totals.push(OperatorActivity { name: name.clone(), ..Default::default() });
            }
        }
        for total in totals {
            let is_its = |finding: &mut Finding| {
                finding.operator.as_ref().is_some_and(|it| it.identity() == total.name.identity())
            };
            let findings = findings.extract_if(.., is_its).collect();
            parts.push(Part { export_id: episode.export_id(), total, findings });
        }
    }
    parts
}

fn of_process(
    run: &RunId,
    process: Option<&ProcessMemory>,
    episodes: &[(&Episode, Usage)],
) -> Vec<Holder> {
    let mut parts = parts(process.unwrap_or(&ProcessMemory::default()), episodes);
    parts.sort_by_key(|part| Reverse(size(&part.total)));
    let row = |total: &OperatorActivity| Holder {
        run: run.clone(),
        process: process.map_or(0, |process| process.first_worker),
        name: total.name.clone(),
        records: total.records,
        bytes: total.bytes,
        process_memory: process.map(|process| process.resident),
        memory_limit: process.and_then(|process| process.limit),
        ..Holder::default()
    };
    let (mut rows, mut rest) = (Vec::new(), Vec::new());
    for Part { export_id, total, findings } in &parts {
        let is_large = rows.len() < LISTED && size(total) > (0, 0) && !total.name.is_other();
        if !is_large && findings.is_empty() {
            rest.push(total);
            continue;
        }
        let kinds = findings.iter().map(|finding| finding.kind.name());
        rows.push(Holder {
            export_id: Some((*export_id).into()),
            findings: (!findings.is_empty()).then(|| joined(kinds, ",")),
            advice: findings.first().map(|finding| finding.advice.clone()),
            ..row(total)
        });
    }
    let rest = OperatorActivity::sum(rest);
    rows.extend((size(&rest) > (0, 0)).then(|| row(&rest)));
    if let Some(process) = process {
        let held = OperatorActivity::sum(parts.iter().map(|part| &part.total)).bytes;
        let bytes = process.resident.checked_sub(held.unwrap_or(0));
        let not_resident = held.filter(|_| bytes.is_none()).map(|held| held - process.resident);
        let name = OperatorName::new(match (held, bytes) {
            (None, _) => "(unknown)",
            (_, None) => "(not resident)",
            _ => "(no operator)",
        });
        rows.push(Holder { name, bytes, not_resident, ..row(&OperatorActivity::default()) });
    }
    rows.into_iter().enumerate().map(|(place, row)| Holder { place, ..row }).collect()
}
