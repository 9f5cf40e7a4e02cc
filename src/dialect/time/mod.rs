//! PostgreSQL's operators and functions for times and durations.
//!
//! [`overloads`] lists them all. What is not there is refused, never left to DataFusion's guess.

mod calendar;
mod fields;
mod format;
mod overloads;

use std::collections::BTreeSet;

use datafusion::logical_expr::{ScalarUDF, Volatility};

pub(super) use self::format::is_strftime;
use self::overloads::{ALL, Overload};
use super::casts::out_of_range;
use super::computed::{self, Form, Given};
use crate::pg::{DAY, Type, Value};

/// The functions that SQL text can name.
pub(super) fn named() -> impl Iterator<Item = ScalarUDF> {
    let names = BTreeSet::from_iter(ALL.iter().map(|own| own.name));
    names.into_iter().filter(|name| name.starts_with(char::is_alphabetic)).map(function)
}

/// The function or operator called `name`.
pub(super) fn function(name: &str) -> ScalarUDF {
    let all = Vec::from_iter(ALL.iter().filter(|own| own.name == name));
    computed::function(name, Volatility::Immutable, move |given| {
        let own = nearest(all.iter().copied(), given)?;
        Some(Form::new(own.takes, &own.gives, |args| {
            (own.evaluate)(args)?.filter(|value| is_in_range(value, &own.gives)).ok_or_else(|| {
                out_of_range(if own.gives.is_instant() { &Type::Timestamp } else { &own.gives })
            })
        }))
    })
}

/// The types that the operator called `name` takes for these operands. An operand with no type is
/// first taken to have the other's.
pub(super) fn operand_types(name: &str, given: &[Option<Type>; 2]) -> Option<&'static [Type]> {
    let all = || ALL.iter().filter(|own| own.name == name);
    let alike = match given {
        [Some(ty), None] | [None, Some(ty)] => all().find(|own| own.takes.iter().all(|t| t == ty)),
        _ => None,
    };
    alike.or_else(|| nearest(all(), given)).map(|own| own.takes)
}

/// The overload that needs the least conversion, and of those the first.
fn nearest(
    all: impl Iterator<Item = &'static Overload>,
    given: &Given,
) -> Option<&'static Overload> {
    let cost = |(from, to): (&Option<Type>, &Type)| match (from, to) {
        (Some(from), to) if from == to => Some(0),
        (None | Some(Type::Text), _) => Some(1),
        (Some(from), Type::Int8) if from.is_integer() => Some(1),
        (Some(from), Type::Float8) if from.is_number() => Some(2),
        (Some(Type::Date | Type::Timestamp), Type::TimestampTz) => Some(2),
        (Some(Type::Date), Type::Timestamp) | (Some(Type::Time), Type::Interval) => Some(3),
        _ => None,
    };
    let total = |own: &'static Overload| {
        Some((given.iter().zip(own.takes).map(cost).sum::<Option<u8>>()?, own))
    };
    let fitting = all.filter(|own| own.takes.len() == given.len()).filter_map(total);
    fitting.min_by_key(|(cost, _)| *cost).map(|(_, own)| own)
}

/// From 4714 BC, as in PostgreSQL, to as late as can be printed.
fn is_in_range(value: &Value, ty: &Type) -> bool {
    const DAYS: std::ops::Range<i64> = -2_440_588..95_000_000;
    match value {
        Value::Int(days) if *ty == Type::Date => DAYS.contains(days),
        Value::Int(micros) if ty.is_instant() => DAYS.contains(&micros.div_euclid(DAY)),
        _ => true,
    }
}
