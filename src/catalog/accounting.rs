//! The relations in which the ledger accounts for itself.

use std::sync::Arc;

use super::Relations;
use crate::columns::column::Column;
use crate::columns::column::Getter::{Int, MaybeInt, Span, Text, Time};
use crate::ledger::{
    Anomaly, EndedBy, Period, Population, Retention, Run, RunTrouble, Setting, Snapshot,
};

const POPULATION: &str = "`user` or `transient`.";

type Summarized = (Option<Arc<str>>, Population, Period);

const fn bucket<const N: usize>(
    name: &'static str,
    description: &'static str,
) -> Column<Summarized> {
    Column::new(name, Int(|r| r.2.hydrations.counts[N].unsigned_abs()), description)
}

static SUMMARY: [Column<Summarized>; 16] = [
    Column::new(
        "replica",
        Text(|r| r.0.as_deref()),
        "The replica; NULL for those forgotten long ago, merged.",
    ),
    Column::new("population", Text(|r| Some(r.1.name())), POPULATION),
    Column::new(
        "minute",
        Time(|r| Some(r.2.start)),
        "The first minute that the row covers, on the ledger's clock.",
    ),
    Column::new(
        "minutes",
        Int(|r| r.2.minutes.unsigned_abs()),
        "How many minutes it covers: 1 until older rows merge.",
    ),
    Column::new("ended", Int(|r| r.2.ended.unsigned_abs()), "Episodes that ended then."),
    Column::new(
        "ended_unhydrated",
        Int(|r| r.2.ended_unhydrated.unsigned_abs()),
        "Those that had not hydrated.",
    ),
    Column::new(
        "evicted",
        Int(|r| r.2.evicted.unsigned_abs()),
        "Those that left early, over budget.",
    ),
    bucket::<0>("hydrated_1ms", "Those that hydrated in at most 1 ms."),
    bucket::<1>("hydrated_10ms", "In more than that, and at most 10 ms."),
    bucket::<2>("hydrated_100ms", "In more than that, and at most 100 ms."),
    bucket::<3>("hydrated_1s", "In more than that, and at most 1 s."),
    bucket::<4>("hydrated_10s", "In more than that, and at most 10 s."),
    bucket::<5>("hydrated_1min", "In more than that, and at most 1 min."),
    bucket::<6>("hydrated_10min", "In more than that, and at most 10 min."),
    bucket::<7>("hydrated_slower", "In more than 10 min."),
    Column::new(
        "total_hydration_time",
        Span(|r| Some(r.2.hydrations.total_micros)),
        "The sum of their hydration times.",
    ),
];

static RETENTION: [Column<(Population, Retention, u64)>; 8] = [
    Column::new("population", Text(|r| Some(r.0.name())), POPULATION),
    Column::new("live_episodes", Int(|r| r.1.live_episodes), "Episodes that have not ended."),
    Column::new(
        "lingering_episodes",
        Int(|r| r.1.lingering_episodes),
        "Ended episodes still held.",
    ),
    Column::new(
        "row_count",
        Int(|r| r.1.row_count),
        "Lifecycle rows of live and lingering episodes.",
    ),
    Column::new(
        "bytes",
        Int(|r| r.1.bytes),
        "Memory held by lingering episodes, indexes and details included.",
    ),
    Column::new("budget_bytes", Int(|r| r.2), "The most that `bytes` may be."),
    Column::new("expired", Int(|r| r.1.expired), "Episodes that left when their delay ran out."),
    Column::new("evicted", Int(|r| r.1.evicted), "Episodes that left early, over budget."),
];

static ANOMALIES: [Column<Anomaly>; 4] = [
    Column::new(
        "kind",
        Text(|a| Some(a.kind.name())),
        "`time_reversed`, `repeat`, `conflict`, `stale`, `out_of_order`, `over_limit`, `shed`, \
         `clock_skew`, `name_clash` or `unauthorized`.",
    ),
    Column::new("count", Int(|a| a.count), "How often it has happened."),
    Column::new(
        "last_seen_at",
        Time(|a| Some(a.last_seen_at)),
        "When it last did, on the ledger's clock.",
    ),
    Column::new("example", Text(|a| Some(&a.example)), "The latest case."),
];

struct RunRow {
    run: Run,
    trouble: Option<String>,
}

impl RunRow {
    fn new(run: &Run, ledger: &Snapshot) -> Self {
        let mut kinds = Vec::from_iter(ledger.troubles_of(run).iter().map(RunTrouble::kind));
        kinds.dedup();
        Self { run: run.clone(), trouble: (!kinds.is_empty()).then(|| kinds.join(",")) }
    }
}

static REPLICAS: [Column<RunRow>; 14] = [
    Column::new("replica", Text(|r| Some(&r.run.id().replica)), "The replica's name."),
    Column::new("run", Int(|r| r.run.id().run), "Which start of the replica; larger is newer."),
    Column::new(
        "workers",
        Int(|r| r.run.workers().into()),
        "How many workers it has, as far as is known.",
    ),
    Column::new(
        "status",
        Text(|r| Some(if r.run.is_live() { "live" } else { "lost" })),
        "`live`, or `lost` once it is replaced, stopped or silent.",
    ),
    Column::new(
        "last_seen_at",
        Time(|r| Some(r.run.last_seen_at())),
        "When it last spoke, on the ledger's clock.",
    ),
    Column::new(
        "ended_by",
        Text(|r| r.run.ended_by().map(EndedBy::name)),
        "NULL while it is live; `exit` if it said goodbye or was retired, `silence`, or `successor`.",
    ),
    Column::new(
        "clock_offset",
        Span(|r| r.run.clock_offset_micros()),
        "A process's clock less the ledger's, by its heartbeats, for the process furthest off.",
    ),
    Column::new(
        "first_seen_at",
        Time(|r| r.run.first_seen_at()),
        "When the ledger first heard of it.",
    ),
    Column::new(
        "all_heard_at",
        Time(|r| r.run.all_heard_at()),
        "Each of its processes has been heard at or after this time; NULL if none sends heartbeats.",
    ),
    Column::new(
        "first_worker",
        Int(|r| r.run.first_worker().into()),
        "The lowest id among its `workers`: 0, except in the ledger of one process of a cluster.",
    ),
    Column::new(
        "executable",
        Text(|r| r.run.program()?.executable.as_deref()),
        "Its executable's file name, if it has said. With several processes, this is of the first.",
    ),
    Column::new(
        "host",
        Text(|r| r.run.program()?.host.as_deref()),
        "The name of that process's machine.",
    ),
    Column::new("pid", MaybeInt(|r| r.run.program()?.pid.map(Into::into)), "Its process id."),
    Column::new(
        "trouble",
        Text(|r| r.trouble.as_deref()),
        "What is wrong with a replica's newest run as a whole, with commas between: `dead`, \
         `panicked`, `crash_loop`, `name_clash`, `refused`, `missing` or `shed`. NULL if nothing is.",
    ),
];

static SETTINGS: [Column<(Setting, String)>; 2] = [
    Column::new("name", Text(|r| Some(r.0.name())), "The setting."),
    Column::new("value", Text(|r| Some(&r.1)), "Its value, as `SHOW` gives it."),
];

pub(super) fn define(relations: &mut Relations) {
    relations.add_small(
        "episode_summary",
        "Every episode that ever ended, counted by replica, population and minute of ending. Older \
         minutes merge, so the relation stays small and its totals stay exact.",
        &SUMMARY,
        |snapshot| {
            snapshot
                .ledger
                .summary()
                .map(|(name, kind, period)| (name.clone(), kind, *period))
                .collect()
        },
    );
    relations.add_small(
        "retention",
        "What is held of each population, and what has left.",
        &RETENTION,
        |snapshot| {
            let ledger = &snapshot.ledger;
            Population::ALL
                .map(|kind| (kind, ledger.retention(kind), ledger.settings().budget(kind)))
                .into()
        },
    );
    relations.add_small("anomalies", "Odd input, counted by kind.", &ANOMALIES, |snapshot| {
        snapshot.ledger.anomalies().to_vec()
    });
    relations.add_small(
        "replicas",
        "Each run that is known to be running, still has episodes, or is its replica's last and is not retired.",
        &REPLICAS,
        |snapshot| snapshot.ledger.runs().map(|run| RunRow::new(run, &snapshot.ledger)).collect(),
    );
    relations.add_small("settings", "The system settings in force.", &SETTINGS, |snapshot| {
        Setting::all().map(|own| (own, snapshot.ledger.settings().show(own))).collect()
    });
}
