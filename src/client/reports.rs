//! Ready-made queries for operators. `sql/` holds them.

use crate::pg::template::{REPORTS, fill_report};

/// A ready-made report. Each is also a view, in the schema `reports`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    name: &'static str,
    template: &'static str,
}

/// Narrows a [`Report`]. The default covers every replica.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The one replica to report on.
    pub replica: Option<String>,
    /// For `regressions`, the replica to compare the others with.
    pub against: Option<String>,
}

impl Report {
    /// Every report; the first is the overview.
    pub const ALL: &[Self] = &{
        let (mut all, mut at) = ([Self { name: "", template: "" }; REPORTS.len()], 0);
        while at < all.len() {
            all[at] = Self { name: REPORTS[at].0, template: REPORTS[at].1 };
            at += 1;
        }
        all
    };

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

    /// Its one statement, which any session can run.
    pub fn sql_with(self, options: &ReportOptions) -> String {
        fill_report(self.template, options.replica.as_deref(), options.against.as_deref())
    }
}

/// A statement that checks R1 to R4 on the `mz_introspection` relations alone, which other servers
/// have too. Its columns are those of the report `check`.
pub fn introspection_check_sql() -> &'static str {
    include_str!("../../sql/check_introspection.sql")
}
