//! `/metrics`, for Prometheus. No label carries an export id, so the series stay few.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, NoLabelSet,
};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::app::{App, refuse};
use crate::insight::findings::{Kind, by_replica};
use crate::insight::printable;
use crate::ledger::{
    AnomalyKind, EndedBy, ExportVitals, Health, Histogram, Population, ProcessMemory, Retention,
    RunTrouble, Snapshot, Stage, Vitals,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(State(app): State<Arc<App>>) -> Response {
    let hydralog = app.context.database.hydralog.clone();
    match tokio::task::spawn_blocking(move || encode(hydralog.snapshot().ok()?)).await {
        Ok(Some(text)) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        _ => refuse(StatusCode::SERVICE_UNAVAILABLE, crate::Error::Stopped),
    }
}

pub(super) fn encode(snapshot: Snapshot) -> Option<String> {
    let (mut registry, mut text) = (Registry::with_prefix("hydralog"), String::new());
    registry.register_collector(Box::new(Metrics(snapshot)));
    prometheus_client::encoding::text::encode(&mut text, &registry).ok().map(|()| text)
}

#[derive(Debug)]
struct Metrics(Snapshot);

type Labels<'a> = Vec<(&'static str, &'a str)>;

fn family<'a, V: EncodeGaugeValue + EncodeCounterValue>(
    encoder: &mut DescriptorEncoder,
    (name, kind, help): (&str, MetricType, &str),
    series: impl IntoIterator<Item = (Labels<'a>, V)>,
) -> fmt::Result {
    let mut encoder = encoder.encode_descriptor(name, help, None, kind)?;
    series.into_iter().try_for_each(|(labels, value)| match kind {
        Counter => {
            encoder.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        }
        _ => encoder.encode_family(&labels)?.encode_gauge(&value),
    })
}

/// The encoder writes a label's value as it is given. The format can spell no control character but
/// the line break.
fn escape(name: &str) -> String {
    let line = |line| printable(line).replace('\\', r"\\").replace('"', r#"\""#);
    Vec::from_iter(name.split('\n').map(line)).join(r"\n")
}

/// The series that alerts read. They leave with their replica.
fn encode_replicas(encoder: &mut DescriptorEncoder, snapshot: &Snapshot) -> fmt::Result {
    let all =
        Vec::from_iter(snapshot.vitals().into_iter().map(|(name, vitals)| (escape(name), vitals)));
    let replicas = || all.iter().map(|(name, vitals)| (("replica", &**name), vitals));
    let populations = || {
        replicas().flat_map(|(replica, vitals)| {
            Population::ALL.map(|p| (vec![replica, ("population", p.name())], vitals, p as usize))
        })
    };

    let by_health = populations().flat_map(|(labels, vitals, at)| {
        let label = move |health: &Health| [&labels[..], &[("health", health.name())]].concat();
        Health::ALL.iter().map(label).zip(vitals.exports[at].by_health)
    });
    family(encoder, ("replica_exports", Gauge, "Live exports, by health."), by_health)?;
    type Micros = fn(&ExportVitals) -> Option<i64>;
    let ages: [(_, _, Micros); 2] = [
        (
            "replica_not_ready_seconds",
            "The longest that a live export has not been ready.",
            |vitals| Some(vitals.not_ready_micros),
        ),
        ("replica_lag_seconds", "The largest lag or wallclock_lag.", |vitals| vitals.lag_micros),
    ];
    for (name, help, micros) in ages {
        let known = populations().filter_map(|(labels, vitals, at)| {
            Some((labels, micros(&vitals.exports[at])? as f64 / 1e6))
        });
        family(encoder, (name, Gauge, help), known)?;
    }
    type Count = fn(&Vitals) -> u64;
    let counts: [(_, Count); 3] = [
        (
            ("replica_dead", Gauge, "1 if its newest run fell silent, or exited after a panic."),
            |vitals| vitals.troubles.contains(&RunTrouble::Dead).into(),
        ),
        (("replica_runs_begun", Counter, "Runs that began."), |vitals| vitals.tally.runs_begun),
        (("replica_panics", Counter, "Workers that panicked."), |vitals| vitals.tally.panics),
    ];
    for (metric, count) in counts {
        family(
            encoder,
            metric,
            replicas().map(|(replica, vitals)| (vec![replica], count(vitals))),
        )?;
    }
    let troubles = replicas().flat_map(|(replica, vitals)| {
        RunTrouble::KINDS.map(|kind| {
            let count = vitals.troubles.iter().filter(|trouble| trouble.kind() == kind).count();
            (vec![replica, ("kind", kind)], count as u64)
        })
    });
    let help = "What is wrong with its newest run as a whole: a number of exports, or else 1.";
    family(encoder, ("replica_trouble", Gauge, help), troubles)?;
    let ended = replicas().flat_map(|(replica, vitals)| {
        let label = move |by: EndedBy| vec![replica, ("ended_by", by.name())];
        EndedBy::ALL.map(label).into_iter().zip(vitals.tally.runs_ended)
    });
    family(encoder, ("replica_runs_ended", Counter, "Runs that ended, by how."), ended)?;
    let unhydrated =
        populations().map(|(labels, vitals, at)| (labels, vitals.tally.unhydrated[at]));
    let help = "Episodes that ended before they had hydrated.";
    family(encoder, ("replica_unhydrated_episodes", Counter, help), unhydrated)
}

/// The series of each running replica's memory and findings.
fn encode_usage(encoder: &mut DescriptorEncoder, snapshot: &Snapshot) -> fmt::Result {
    let all = by_replica(snapshot).into_iter().map(|(name, usage)| (escape(name), usage));
    let all = Vec::from_iter(all);
    let replicas = || all.iter().map(|(name, usage)| (("replica", &**name), usage));
    type Bytes = fn(&ProcessMemory) -> Option<u64>;
    let sizes: [(_, _, Bytes); 3] = [
        (
            "replica_memory_bytes",
            "The resident size of the process that is nearest to its limit.",
            |process| Some(process.resident),
        ),
        ("replica_memory_limit_bytes", "The least of that process's limits.", |process| {
            process.limit
        }),
        (
            "replica_memory_counted_bytes",
            "What counts against that limit: its resident size, or its address space.",
            |process| Some(process.counted()),
        ),
    ];
    for (name, help, bytes) in sizes {
        let known = replicas().filter_map(|(replica, usage)| {
            Some((vec![replica], bytes(usage.fullest?)?.min(i64::MAX as u64)))
        });
        family(encoder, (name, Gauge, help), known)?;
    }
    let findings = replicas().flat_map(|(replica, usage)| {
        Kind::ALL.map(|kind| (vec![replica, ("kind", kind.name())], usage.findings[kind as usize]))
    });
    family(encoder, ("replica_findings", Gauge, "Findings of live exports, by kind."), findings)
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = &self.0;
        let stages =
            Stage::ALL[..6].iter().map(|stage| stage.name()).chain([Health::Degraded.name()]);
        let all =
            Population::ALL.into_iter().flat_map(|p| stages.clone().map(move |s| ((p, s), 0)));
        let mut exports: BTreeMap<_, u64> = all.collect();
        for (episode, health, _) in snapshot.statuses() {
            let stage = match health {
                Health::Degraded => health.name(),
                Health::Hydrating => Stage::Started.name(),
                _ => episode.stage().name(),
            };
            *exports.entry((episode.population(), stage)).or_default() += 1;
        }
        let exports = exports
            .into_iter()
            .map(|((p, stage), n)| (vec![("population", p.name()), ("stage", stage)], n));
        family(
            &mut encoder,
            (
                "exports",
                Gauge,
                "Live exports, by the stage that they have reached, unless degraded.",
            ),
            exports,
        )?;

        type Getter = fn(Retention) -> u64;
        let retention: [(_, Getter); 5] = [
            (("lingering_episodes", Gauge, "Ended episodes still held."), |r| r.lingering_episodes),
            (("rows", Gauge, "Lifecycle rows of live and lingering episodes."), |r| r.row_count),
            (("retention_bytes", Gauge, "Memory held by lingering episodes."), |r| r.bytes),
            (("expired_episodes", Counter, "Episodes that left when their delay ran out."), |r| {
                r.expired
            }),
            (("evicted_episodes", Counter, "Episodes that left early, over budget."), |r| {
                r.evicted
            }),
        ];
        let each = |value: &dyn Fn(Population) -> u64| {
            Population::ALL.map(|p| (vec![("population", p.name())], value(p)))
        };
        for (metric, get) in retention {
            family(&mut encoder, metric, each(&|p| get(snapshot.retention(p))))?;
        }
        let budget =
            ("retention_budget_bytes", Gauge, "The memory that lingering episodes may hold.");
        family(&mut encoder, budget, each(&|p| snapshot.settings().budget(p)))?;

        let anomalies = AnomalyKind::ALL
            .map(|kind| (vec![("kind", kind.name())], snapshot.state.anomalies.count(kind)));
        family(&mut encoder, ("anomalies", Counter, "Odd input, by kind."), anomalies)?;
        let runs = [("live", true), ("lost", false)].map(|(status, live)| {
            (
                vec![("status", status)],
                snapshot.runs().filter(|r| r.is_live() == live).count() as u64,
            )
        });
        family(&mut encoder, ("runs", Gauge, "Runs of replicas, by status."), runs)?;
        let help = "1 while the data directory takes no writes, and so no events are taken.";
        let is_failing = u64::from(snapshot.storage_failure().is_some());
        encoder
            .encode_descriptor("storage_failing", help, None, Gauge)?
            .encode_gauge(&is_failing)?;
        encode_replicas(&mut encoder, snapshot)?;
        encode_usage(&mut encoder, snapshot)?;

        let help = "Time from the first worker's start to the last worker's hydration.";
        let mut encoder =
            encoder.encode_descriptor("hydration_seconds", help, None, MetricType::Histogram)?;
        for population in Population::ALL {
            let Histogram { counts, total_micros } = snapshot.retention(population).hydrations;
            let bounds =
                Histogram::BOUNDS.into_iter().map(|micros| micros as f64 / 1e6).chain([f64::MAX]);
            let buckets: Vec<_> = bounds.zip(counts.map(i64::unsigned_abs)).collect();
            let (sum, count) =
                (total_micros as f64 / 1e6, buckets.iter().map(|bucket| bucket.1).sum());
            let labels = [("population", population.name())];
            encoder
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}
