//! The settings of one connection.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::catalog::snapshot::{DEFAULT_CLUSTER, ReplicaSelection};
use crate::ledger::{Setting, Settings, parse_duration};
use crate::pg::{SqlError, SqlResult, Type, Value, code};

pub(super) const READ_ONLY: &str = "transaction_read_only";
pub(super) const DEFAULT_READ_ONLY: &str = "default_transaction_read_only";

const VALUE_BYTES: usize = 2048;

/// Which values a variable takes.
enum Takes {
    Anything,
    Duration,
    Switch,
    /// Only spellings of its default, the one behaviour there is.
    Only(&'static [&'static str]),
}

/// Name, default and values. Those from `application_name` on are reported to the client.
const VARIABLES: [(&str, &str, Takes); 30] = [
    ("cluster", DEFAULT_CLUSTER, Takes::Anything),
    ("cluster_replica", "", Takes::Anything),
    ("statement_timeout", "0", Takes::Duration),
    ("database", "hydralog", Takes::Only(&[])),
    ("search_path", "public, mz_introspection, mz_catalog, hydralog", Takes::Anything),
    ("client_min_messages", "notice", Takes::Anything),
    ("extra_float_digits", "1", Takes::Anything),
    ("lock_timeout", "0", Takes::Duration),
    ("transaction_isolation", "read committed", Takes::Anything),
    ("default_transaction_isolation", "read committed", Takes::Anything),
    (READ_ONLY, "off", Takes::Switch),
    ("default_table_access_method", "heap", Takes::Only(&[])),
    ("jit", "off", Takes::Switch),
    ("max_index_keys", "32", Takes::Only(&[])),
    ("auto_route_catalog_queries", "off", Takes::Anything),
    ("bytea_output", "hex", Takes::Only(&[])),
    ("server_version_num", "150000", Takes::Only(&[])),
    ("max_identifier_length", "255", Takes::Only(&[])),
    ("application_name", "", Takes::Anything),
    ("client_encoding", "UTF8", Takes::Only(&["utf-8", "unicode", "sql_ascii", "auto"])),
    ("DateStyle", "ISO, MDY", Takes::Only(&["iso", "iso, dmy", "iso, ymd"])),
    (DEFAULT_READ_ONLY, "off", Takes::Switch),
    ("in_hot_standby", "off", Takes::Only(&[])),
    ("integer_datetimes", "on", Takes::Only(&[])),
    ("IntervalStyle", "postgres", Takes::Only(&[])),
    ("server_encoding", "UTF8", Takes::Only(&[])),
    ("server_version", "15.0", Takes::Only(&[])),
    ("session_authorization", "hydralog", Takes::Only(&[])),
    ("standard_conforming_strings", "on", Takes::Only(&["true"])),
    ("TimeZone", "UTC", Takes::Only(&["etc/utc", "gmt", "z", "+00", "+00:00", "0", "local"])),
];
const REPORTED_FROM: usize = 18;

#[derive(Clone, Debug, Default)]
pub(crate) struct Variables {
    /// What the connection started with, and `RESET` returns to.
    initial: BTreeMap<&'static str, String>,
    set: BTreeMap<&'static str, String>,
    /// Whether the login may only read.
    is_reader: bool,
    /// The number by which the client can cancel the session's statements.
    pub process_id: i32,
}

fn find(name: &str) -> SqlResult<&'static (&'static str, &'static str, Takes)> {
    VARIABLES.iter().find(|variable| variable.0.eq_ignore_ascii_case(name)).ok_or_else(|| {
        match Setting::named(name) {
            Ok(_) => SqlError::new(
                code::CANT_CHANGE_RUNTIME_PARAM,
                format!("\"{name}\" is a system setting"),
            )
            .hint(format!("Use ALTER SYSTEM SET {name}.")),
            Err(unknown) => {
                SqlError::from(unknown).suggest(name, VARIABLES.iter().map(|variable| variable.0))
            }
        }
    })
}

impl Variables {
    pub fn new(user: &str, database: &str, is_reader: bool) -> Self {
        let mut initial =
            BTreeMap::from([("session_authorization", user.into()), ("database", database.into())]);
        initial.extend(is_reader.then(|| (DEFAULT_READ_ONLY, "on".into())));
        Self { initial, is_reader, ..Self::default() }
    }

    pub fn is_reader(&self) -> bool {
        self.is_reader
    }

    /// Takes the mode for a new transaction from the session's default.
    pub fn begin_transaction(&mut self) {
        self.set.insert(READ_ONLY, self.get(DEFAULT_READ_ONLY).into());
    }

    pub fn is_read_only(&self) -> bool {
        self.get(READ_ONLY) == "on"
    }

    /// The schemas that `search_path` names.
    pub fn search_path(&self) -> impl Iterator<Item = &str> {
        self.get("search_path").split(',').map(|name| name.trim().trim_matches('"'))
    }

    /// Sets a variable, or with no value resets it.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> SqlResult<()> {
        let (name, _, takes) = find(name)?;
        let Some(value) = value else {
            self.set.remove(name);
            return Ok(());
        };
        let invalid = |allowed: &str| {
            let message = format!(
                "invalid value for parameter \"{name}\": \"{value:.100}\"; it must be {allowed}"
            );
            SqlError::new(code::INVALID_PARAMETER_VALUE, message)
        };
        let value = match takes {
            // Each savepoint keeps a copy.
            Takes::Anything if value.len() > VALUE_BYTES => {
                return Err(invalid(&format!("at most {VALUE_BYTES} bytes")));
            }
            Takes::Anything => value.into(),
            Takes::Switch => match Value::parse(value, &Type::Bool) {
                Ok(value) => if value == Value::Bool(true) { "on" } else { "off" }.into(),
                Err(_) => return Err(invalid("on or off")),
            },
            Takes::Duration => {
                let millis =
                    value.parse().ok().map(Duration::from_millis).or_else(|| parse_duration(value));
                let millis = millis
                    .and_then(|duration| i32::try_from(duration.as_micros().div_ceil(1000)).ok());
                match millis.ok_or_else(|| invalid("a duration from 0 to 24d"))? {
                    0 => "0".into(),
                    millis if millis % 60_000 == 0 => format!("{}min", millis / 60_000),
                    millis if millis % 1000 == 0 => format!("{}s", millis / 1000),
                    millis => format!("{millis}ms"),
                }
            }
            Takes::Only(others) => {
                let current = self.get(name);
                let same =
                    others.iter().chain([&current]).any(|known| known.eq_ignore_ascii_case(value));
                return if same { Ok(()) } else { Err(invalid(current)) };
            }
        };
        self.set.insert(name, value);
        Ok(())
    }

    pub fn reset_all(&mut self) {
        self.set.retain(|name, _| *name == READ_ONLY);
    }

    /// Makes the present values the ones that `RESET` returns to.
    #[cfg(feature = "server")]
    pub fn keep_as_initial(&mut self) {
        self.initial.append(&mut self.set);
    }

    fn given(&self, name: &str) -> Option<&str> {
        self.set.get(name).or(self.initial.get(name)).map(String::as_str)
    }

    fn get(&self, name: &str) -> &str {
        self.given(name).or(find(name).ok().map(|variable| variable.1)).unwrap_or_default()
    }

    /// The value of a variable or a system setting.
    pub fn show(&self, name: &str, settings: &Settings) -> SqlResult<String> {
        match Setting::named(name) {
            Ok(setting) => Ok(settings.show(setting)),
            Err(_) => Ok(self.get(find(name)?.0).into()),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&'static str, &str)> {
        VARIABLES.iter().map(|variable| (variable.0, self.get(variable.0)))
    }

    /// The variables that a client is told of when it connects.
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    pub fn reported(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.all().skip(REPORTED_FROM)
    }

    pub fn selection(&self) -> ReplicaSelection {
        let chosen = |name| self.given(name).filter(|value| !value.is_empty()).map(String::from);
        ReplicaSelection { cluster: chosen("cluster"), replica: chosen("cluster_replica") }
    }

    #[cfg(feature = "server")]
    pub fn statement_timeout(&self) -> Option<Duration> {
        parse_duration(self.get("statement_timeout")).filter(|timeout| !timeout.is_zero())
    }
}
