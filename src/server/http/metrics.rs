//! `/metrics`, for Prometheus. No label carries an export id, so the series stay few.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use super::{App, refuse};
use crate::ledger::{Histogram, Population, Retention, Snapshot, Stage};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(State(app): State<Arc<App>>) -> Response {
    let hydralog = app.context.database.hydralog.clone();
    let encode = move || {
        let (mut registry, mut text) = (Registry::with_prefix("hydralog"), String::new());
        registry.register_collector(Box::new(Metrics(hydralog.snapshot().ok()?)));
        prometheus_client::encoding::text::encode(&mut text, &registry).ok().map(|()| text)
    };
    match tokio::task::spawn_blocking(encode).await {
        Ok(Some(text)) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        _ => refuse(StatusCode::SERVICE_UNAVAILABLE, crate::Error::Stopped),
    }
}

#[derive(Debug)]
struct Metrics(Snapshot);

type Labels = Vec<(&'static str, &'static str)>;

fn family(
    encoder: &mut DescriptorEncoder,
    (name, kind, help): (&str, MetricType, &str),
    series: impl IntoIterator<Item = (Labels, u64)>,
) -> fmt::Result {
    let mut encoder = encoder.encode_descriptor(name, help, None, kind)?;
    series.into_iter().try_for_each(|(labels, value)| match kind {
        Counter => {
            encoder.encode_family(&labels)?.encode_counter::<NoLabelSet, _, u64>(&value, None)
        }
        _ => encoder.encode_family(&labels)?.encode_gauge(&value),
    })
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = &self.0;
        let stages = Population::ALL
            .into_iter()
            .flat_map(|p| Stage::ALL[..6].iter().map(move |s| ((p, *s), 0)));
        let mut exports: BTreeMap<_, u64> = stages.collect();
        for episode in snapshot.episodes().filter(|e| e.ended_at().is_none() && !e.is_superseded())
        {
            *exports.entry((episode.population(), episode.stage())).or_default() += 1;
        }
        let exports = exports
            .into_iter()
            .map(|((p, s), n)| (vec![("population", p.name()), ("stage", s.name())], n));
        family(
            &mut encoder,
            ("exports", Gauge, "Live exports, by the stage that they have reached."),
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

        let anomalies =
            snapshot.anomalies().iter().map(|a| (vec![("kind", a.kind.name())], a.count));
        family(&mut encoder, ("anomalies", Counter, "Odd input, by kind."), anomalies)?;
        let runs = [("live", true), ("lost", false)].map(|(status, live)| {
            (
                vec![("status", status)],
                snapshot.runs().filter(|r| r.is_live() == live).count() as u64,
            )
        });
        family(&mut encoder, ("runs", Gauge, "Runs of replicas, by status."), runs)?;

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
