//! PostgreSQL's types and values.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::interval::Interval;

/// The type of a column or parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Type {
    /// `boolean`.
    Bool,
    /// `smallint`.
    Int2,
    /// `integer`.
    Int4,
    /// `bigint`.
    Int8,
    /// `real`.
    Float4,
    /// `double precision`.
    Float8,
    /// `numeric`.
    Numeric,
    /// `text`.
    Text,
    /// `jsonb`.
    Jsonb,
    /// `bytea`.
    Bytea,
    /// `date`.
    Date,
    /// `time`.
    Time,
    /// `timestamp`.
    Timestamp,
    /// `timestamptz`.
    TimestampTz,
    /// `interval`.
    Interval,
    /// An array.
    Array(Box<Type>),
    /// `oid`, the number of something in `pg_catalog`.
    Oid,
}

/// Each scalar type with its name, its OID and its array's OID.
const SCALARS: [(Type, &str, u32, u32); 16] = [
    (Type::Text, "text", 25, 1009),
    (Type::Bool, "boolean", 16, 1000),
    (Type::Int2, "smallint", 21, 1005),
    (Type::Int4, "integer", 23, 1007),
    (Type::Int8, "bigint", 20, 1016),
    (Type::Float4, "real", 700, 1021),
    (Type::Float8, "double precision", 701, 1022),
    (Type::Numeric, "numeric", 1700, 1231),
    (Type::Jsonb, "jsonb", 3802, 3807),
    (Type::Bytea, "bytea", 17, 1001),
    (Type::Date, "date", 1082, 1182),
    (Type::Time, "time", 1083, 1183),
    (Type::Timestamp, "timestamp", 1114, 1115),
    (Type::TimestampTz, "timestamptz", 1184, 1185),
    (Type::Interval, "interval", 1186, 1187),
    (Type::Oid, "oid", 26, 1028),
];

impl Type {
    /// The type itself, or what its innermost elements are.
    pub(crate) fn scalar(&self) -> &Self {
        if let Self::Array(item) = self { item.scalar() } else { self }
    }

    fn entry(&self) -> (&'static str, u32, u32) {
        let found = SCALARS.into_iter().find(|(scalar, ..)| scalar == self.scalar());
        found.map_or(("text", 25, 1009), |(_, name, oid, array)| (name, oid, array))
    }

    /// PostgreSQL's number for the type.
    pub fn oid(&self) -> u32 {
        if let Self::Array(_) = self { self.entry().2 } else { self.entry().1 }
    }

    /// The type with this OID, or one that holds the same values.
    pub fn from_oid(oid: u32) -> Option<Self> {
        let oid = match oid {
            18 | 19 | 1042 | 1043 => 25,
            1002 | 1003 | 1014 | 1015 => 1009,
            114 => 3802,
            other => other,
        };
        let (scalar, _, own, _) =
            SCALARS.into_iter().find(|entry| oid == entry.2 || oid == entry.3)?;
        Some(if oid == own { scalar } else { Self::Array(Box::new(scalar)) })
    }

    /// The type that SQL calls `name`, ignoring any precision.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let name = name.trim_start_matches("pg_catalog.");
        if let Some(item) = name.strip_suffix("[]") {
            return Some(Self::Array(Box::new(Self::named(item)?)));
        }
        let name = match name.split('(').next()? {
            "bool" => "boolean",
            "int2" => "smallint",
            "int" | "int4" => "integer",
            "int8" => "bigint",
            "float4" => "real",
            "float" | "float8" | "double" => "double precision",
            "decimal" => "numeric",
            "varchar" | "character varying" | "string" | "name" | "bpchar" | "\"char\"" => "text",
            "json" => "jsonb",
            "timestamp with time zone" => "timestamptz",
            "timestamp without time zone" => "timestamp",
            "time without time zone" => "time",
            other => other,
        };
        SCALARS.into_iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub(crate) fn is_integer(&self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8 | Self::Oid)
    }

    pub(crate) fn is_number(&self) -> bool {
        self.is_integer() || matches!(self, Self::Float4 | Self::Float8 | Self::Numeric)
    }

    /// Whether it is a point in time, a time of day or a duration.
    pub(crate) fn is_temporal(&self) -> bool {
        self.is_instant() || matches!(self, Self::Date | Self::Time | Self::Interval)
    }

    pub(crate) fn is_instant(&self) -> bool {
        matches!(self, Self::Timestamp | Self::TimestampTz)
    }
}

/// The type's name in SQL.
impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Array(item) => write!(f, "{item}[]"),
            _ => f.write_str(self.entry().0),
        }
    }
}

/// A float ordered as PostgreSQL orders them: NaN is largest, and the zeros are equal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Float(pub f64);

impl Float {
    fn canonical(self) -> f64 {
        if self.0.is_nan() { f64::NAN } else { self.0 + 0.0 }
    }
}

impl Ord for Float {
    fn cmp(&self, other: &Self) -> Ordering {
        self.canonical().total_cmp(&other.canonical())
    }
}

impl PartialOrd for Float {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Float {}

impl std::hash::Hash for Float {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.canonical().to_bits().hash(state);
    }
}

/// One cell. Values of one column are ordered as in SQL; its [`Type`] says how they are spelled.
///
/// It is serializable so that timely can exchange it between workers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// NULL.
    Null,
    /// A `boolean`.
    Bool(bool),
    /// An integer; also a `date` in days, and a `time` or an instant in microseconds, from 1970.
    Int(i64),
    /// A float.
    Float(Float),
    /// A `numeric`: its digits, and how many of them follow the point.
    Numeric(i128, i8),
    /// `text` or `jsonb`.
    Text(Arc<str>),
    /// `bytea`.
    Bytes(Arc<[u8]>),
    /// An `interval`.
    Interval(Interval),
    /// An array.
    Array(Arc<[Value]>),
}

impl Value {
    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::Array(items) => items.iter().map(Self::bytes).sum(),
                _ => 0,
            }
    }

    /// The value of any kind of number.
    pub(crate) fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Float(number) => Some(number.0),
            Self::Numeric(digits, scale) => Some(*digits as f64 / 10f64.powi((*scale).into())),
            _ => None,
        }
    }
}
