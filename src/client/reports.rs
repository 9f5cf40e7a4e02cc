//! Ready-made queries for operators, and the query behind `hydralog wait`. `sql/` holds them.

use crate::sql::template::{fill, quote};

/// A ready-made report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    name: &'static str,
    template: &'static str,
}

macro_rules! reports {
    ($($name:literal),*) => {
        [$(Report {
            name: $name,
            template: include_str!(concat!("../../sql/reports/", $name, ".sql")),
        }),*]
    };
}

impl Report {
    /// Every report; the first is the overview.
    pub const ALL: &[Self] = &reports![
        "overview",
        "durations",
        "stuck",
        "dropped",
        "reused",
        "replicas",
        "regressions",
        "check"
    ];

    /// The report called `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|report| report.name == name)
    }

    /// Its name.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// What it shows, in a line.
    pub fn description(self) -> &'static str {
        self.template.lines().next().unwrap_or_default().trim_start_matches("-- ")
    }

    /// Its one statement, which reads only public relations.
    pub fn sql(self) -> String {
        fill(self.template, &[])
    }
}

/// A statement that checks R1 to R4 on the `mz_introspection` relations alone, which other servers
/// have too. Its columns are those of the report `check`.
pub fn introspection_check_sql() -> &'static str {
    include_str!("../../sql/check_introspection.sql")
}

/// The statement that says how far each current export is, on `replica` or on all.
pub fn readiness_sql(replica: Option<&str>) -> String {
    fill(include_str!("../../sql/readiness.sql"), &[("replica", quote(replica.unwrap_or_default()))])
}
