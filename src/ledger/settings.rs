//! The system settings, and the one validator that every way of setting them goes through.

use std::time::Duration;

use super::Population;
use super::values::units::{self, COUNT, DAY, MINUTE, SECOND, SIZE, TIME, Units};

/// A system setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setting(u8);

struct Definition {
    name: &'static str,
    units: Units,
    default: u64,
    range: (u64, u64),
    description: &'static str,
}

/// A [`Setting`] is a place in this list.
const DEFINITIONS: [Definition; 12] = [
    Definition {
        name: "compute_lifecycle_retraction_delay",
        units: TIME,
        default: 5 * MINUTE,
        range: (0, 7 * DAY),
        description: "How long an ended user episode lingers.",
    },
    Definition {
        name: "compute_lifecycle_retraction_delay_transient",
        units: TIME,
        default: 5 * MINUTE,
        range: (0, 7 * DAY),
        description: "How long an ended transient episode lingers.",
    },
    Definition {
        name: "compute_lifecycle_memory_budget",
        units: SIZE,
        default: 32 << 20,
        range: (64 << 10, 64 << 30),
        description: "Memory for ended user episodes.",
    },
    Definition {
        name: "compute_lifecycle_memory_budget_transient",
        units: SIZE,
        default: 32 << 20,
        range: (64 << 10, 64 << 30),
        description: "Memory for ended transient episodes.",
    },
    Definition {
        name: "compute_lifecycle_slow_threshold",
        units: TIME,
        default: SECOND,
        range: (0, 7 * DAY),
        description: "An episode that hydrates slower than this is notable.",
    },
    Definition {
        name: "introspection_interval",
        units: TIME,
        default: SECOND,
        range: (10_000, MINUTE),
        description: "The tick of subscriptions and housekeeping, and the shortest delay.",
    },
    Definition {
        name: "compute_hydration_concurrency",
        units: COUNT,
        default: 4,
        range: (1, 1024),
        description: "How many exports hydrate at once on a replica of the built-in engine.",
    },
    Definition {
        name: "replica_heartbeat_timeout",
        units: TIME,
        default: 30 * SECOND,
        range: (SECOND, DAY),
        description: "How long a process that sends heartbeats may be silent.",
    },
    Definition {
        name: "hydration_history_retention_period",
        units: TIME,
        default: 30 * DAY,
        range: (SECOND, 3650 * DAY),
        description: "How long an ended episode stays in the durable history.",
    },
    Definition {
        name: "compute_lag_threshold",
        units: TIME,
        default: MINUTE,
        range: (0, 3650 * DAY),
        description: "An export that is further behind than this is `lagging`.",
    },
    Definition {
        name: "compute_worker_silence_threshold",
        units: TIME,
        default: 30 * SECOND,
        range: (0, 7 * DAY),
        description: "A worker that is silent for longer degrades its hydrated exports; 0 is off.",
    },
    Definition {
        name: "compute_lifecycle_live_budget",
        units: SIZE,
        default: 512 << 20,
        range: (64 << 10, 64 << 30),
        description: "Memory for live episodes. A replica may hold as much of it as is still free.",
    },
];

/// Why a setting's name or value was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// No setting has this name.
    #[error("unrecognized configuration parameter \"{name}\"{}", hint(*.similar))]
    Unknown {
        /// The name given.
        name: String,
        /// A setting with a similar name.
        similar: Option<&'static str>,
    },
    /// The value is unreadable or out of range.
    #[error("invalid value for parameter \"{name}\": \"{value}\"; the allowed range is {range}")]
    Invalid {
        /// The setting's name.
        name: &'static str,
        /// The value given.
        value: String,
        /// The allowed range, in words.
        range: String,
    },
}

fn hint(similar: Option<&str>) -> String {
    similar.map(|name| format!("; did you mean \"{name}\"?")).unwrap_or_default()
}

impl Setting {
    pub(crate) const HISTORY_RETENTION: Self = Self(8);

    /// Every setting.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..DEFINITIONS.len() as u8).map(Self)
    }

    /// The setting called `name`, in any letter case.
    pub fn named(name: &str) -> Result<Self, SettingError> {
        Self::all().find(|setting| setting.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let similar = crate::suggest::closest(name, Self::all().map(Self::name));
            SettingError::Unknown { name: name.into(), similar }
        })
    }

    fn definition(self) -> &'static Definition {
        &DEFINITIONS[usize::from(self.0)]
    }

    /// The name that `ALTER SYSTEM` and `SHOW` use.
    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// What the setting does, in a sentence.
    pub fn description(self) -> &'static str {
        self.definition().description
    }

    /// The allowed range, in words.
    pub fn range(self) -> String {
        let Definition { range: (low, high), units, .. } = *self.definition();
        format!("{} to {}", units::spell(low, units), units::spell(high, units))
    }
}

/// A setting together with a value in its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub(crate) setting: Setting,
    pub(crate) value: u64,
}

impl Assignment {
    /// Checks `value` for the setting called `name`.
    pub fn parse(name: &str, value: &str) -> Result<Self, SettingError> {
        let setting = Setting::named(name)?;
        let Definition { name, range: (low, high), units, .. } = *setting.definition();
        match units::parse(value, units) {
            Some(value) if (low..=high).contains(&value) => Ok(Self { setting, value }),
            _ => Err(SettingError::Invalid { name, value: value.into(), range: setting.range() }),
        }
    }
}

/// The value of every setting: what `ALTER SYSTEM` set, else what was configured at start-up,
/// else the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub(crate) configured: Vec<Assignment>,
    pub(crate) altered: Vec<Assignment>,
}

impl Settings {
    fn get(&self, setting: Setting) -> u64 {
        let mut given = self.altered.iter().chain(self.configured.iter().rev());
        given
            .find(|given| given.setting == setting)
            .map_or(setting.definition().default, |a| a.value)
    }

    fn duration(&self, index: u8) -> Duration {
        Duration::from_micros(self.get(Setting(index)))
    }

    pub(super) fn configure(&mut self, assignments: &[Assignment]) {
        self.configured = assignments.to_vec();
    }

    pub(super) fn set(&mut self, assignment: Assignment) {
        self.reset(assignment.setting);
        self.altered.push(assignment);
    }

    pub(super) fn reset(&mut self, setting: Setting) {
        self.altered.retain(|altered| altered.setting != setting);
    }

    /// The value as `SHOW` prints it.
    pub fn show(&self, setting: Setting) -> String {
        units::spell(self.get(setting), setting.definition().units)
    }

    /// How long an ended episode lingers: the retraction delay, but at least one interval.
    pub fn delay(&self, population: Population) -> Duration {
        self.duration(population as u8).max(self.interval())
    }

    /// The bytes that the population's ended episodes may hold.
    pub fn budget(&self, population: Population) -> u64 {
        self.get(Setting(2 + population as u8))
    }

    /// `compute_lifecycle_slow_threshold`.
    pub fn slow_threshold(&self) -> Duration {
        self.duration(4)
    }

    /// `introspection_interval`.
    pub fn interval(&self) -> Duration {
        self.duration(5)
    }

    /// `compute_hydration_concurrency`.
    pub fn hydration_concurrency(&self) -> usize {
        self.get(Setting(6)) as usize
    }

    /// `replica_heartbeat_timeout`.
    pub fn heartbeat_timeout(&self) -> Duration {
        self.duration(7)
    }

    /// `hydration_history_retention_period`.
    pub fn history_retention(&self) -> Duration {
        self.duration(Setting::HISTORY_RETENTION.0)
    }

    /// `compute_lag_threshold`.
    pub fn lag_threshold(&self) -> Duration {
        self.duration(9)
    }

    /// `compute_worker_silence_threshold`, unless it is off.
    pub fn worker_silence_threshold(&self) -> Option<Duration> {
        Some(self.duration(10)).filter(|threshold| !threshold.is_zero())
    }

    /// `compute_lifecycle_live_budget`.
    pub fn live_budget(&self) -> u64 {
        self.get(Setting(11))
    }
}

impl Settings {
    /// Whether the durable history is for this episode: every user one, and notable others.
    pub(crate) fn keeps_history_of(&self, episode: &super::Episode) -> bool {
        episode.population() == Population::User || episode.is_notable(self.slow_threshold())
    }
}
