//! Functions over arrays. With `array_agg` they make the aggregates that need all of their values.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{ScalarUDF, Volatility};

use super::casts::out_of_range;
use super::computed::{self, Form, Given};
use crate::pg::{Float, SqlError, SqlResult, Type, Value, code};

/// The name of the function behind `x = ANY (array)`. It takes `x`, the array, the operator as text,
/// and whether it is `ALL`.
pub(crate) const QUANTIFIED: &str = "hydralog_quantified";

/// The name of the function around the subquery of `ARRAY(SELECT …)`. It only gives the type.
pub(crate) const ARRAY_OF_ROWS: &str = "hydralog_array";

pub(super) fn named() -> impl Iterator<Item = ScalarUDF> {
    let all: [(_, fn(&Given) -> _); 9] = [
        (ARRAY_OF_ROWS, array_of_rows),
        ("hydralog_numbered", numbered),
        (QUANTIFIED, quantified),
        ("hydralog_mode", mode),
        ("hydralog_percentile_cont", |given| percentile(given, true)),
        ("hydralog_percentile_disc", |given| percentile(given, false)),
        ("width_bucket", width_bucket),
        ("array_remove", |given| replacing(given, false)),
        ("array_replace", |given| replacing(given, true)),
    ];
    all.into_iter().map(|(name, choose)| computed::function(name, Volatility::Immutable, choose))
}

pub(crate) fn array_of(item: Type) -> Type {
    Type::Array(Box::new(item))
}

pub(crate) fn items(value: &Value) -> &[Value] {
    if let Value::Array(items) = value { items } else { &[] }
}

fn array_of_rows(given: &Given) -> Option<Form> {
    let item = computed::as_given(given).pop()?;
    let refuse = |_: &[&Value]| {
        Err(SqlError::unsupported("ARRAY(SELECT ...) here")
            .hint("Use (SELECT array_agg(...) ...)."))
    };
    Some(Form::new([item.clone()], &array_of(item), refuse).with_nulls())
}

/// DataFusion's change only the first item that is equal, and take NULL for no item.
fn replacing(given: &Given, has_new: bool) -> Option<Form> {
    let Some(array @ Type::Array(item)) = given.first()? else { return None };
    let takes =
        [array.clone(), (**item).clone()].into_iter().chain(has_new.then(|| (**item).clone()));
    let form = Form::new(Vec::from_iter(takes), array, |args| {
        let Value::Array(all) = args[0] else { return Ok(Value::Null) };
        let changed = all
            .iter()
            .filter_map(|item| if item == args[1] { args.get(2).copied() } else { Some(item) });
        Ok(Value::Array(changed.cloned().collect()))
    });
    Some(form.with_nulls())
}

/// The function behind `@>` of arrays, in which NULL equals nothing.
pub(super) fn containing() -> ScalarUDF {
    computed::function("@>", Volatility::Immutable, |given| {
        let item = |ty: &Option<Type>| ty.as_ref().map(|ty| ty.scalar().clone());
        let array = array_of(comparison_type(&item(&given[0]), &item(&given[1]).map(array_of))?);
        Some(Form::new([array.clone(), array], &Type::Bool, |args| {
            let held =
                BTreeSet::from_iter(items(args[0]).iter().filter(|item| **item != Value::Null));
            Ok(Value::Bool(items(args[1]).iter().all(|item| held.contains(item))))
        }))
    })
}

/// Each item as `x`, with its place as `n`.
fn numbered(given: &Given) -> Option<Form> {
    let [Some(array @ Type::Array(item))] = given else { return None };
    let members = vec![Field::new("x", item.arrow(), true), Field::new("n", DataType::Int32, true)];
    let form = Form::new([array.clone()], array, |args| {
        let pair =
            |(item, place): (&Value, i64)| Value::Array([item.clone(), Value::Int(place)].into());
        Ok(Value::Array(items(args[0]).iter().zip(1..).map(pair).collect()))
    });
    Some(form.giving(Field::new(
        "",
        DataType::new_list(DataType::Struct(members.into()), true),
        true,
    )))
}

/// The type in which a value and an array's items compare. Text takes the other's type.
fn comparison_type(value: &Option<Type>, array: &Option<Type>) -> Option<Type> {
    let item = match array {
        Some(Type::Array(item)) => Some(&**item),
        None | Some(Type::Text) => None,
        Some(_) => return None,
    };
    Some(match (value.as_ref(), item) {
        (None, None) => Type::Text,
        (Some(ty), None | Some(Type::Text)) | (None | Some(Type::Text), Some(ty)) => ty.clone(),
        (Some(a), Some(b)) if a == b && *a != Type::Numeric => a.clone(),
        (Some(a), Some(b)) if a.is_integer() && b.is_integer() => Type::Int8,
        (Some(a), Some(b)) if a.is_number() && b.is_number() => Type::Float8,
        (Some(a), Some(b)) if [a, b].iter().all(|ty| ty.is_instant() || **ty == Type::Date) => {
            Type::TimestampTz
        }
        _ => return None,
    })
    .map(|ty| if ty == Type::Numeric { Type::Float8 } else { ty })
}

fn quantified(given: &Given) -> Option<Form> {
    let ty = comparison_type(given.first()?, given.get(1)?)?;
    let is_jsonb = ty == Type::Jsonb;
    let evaluate = move |args: &[&Value]| {
        if is_jsonb {
            return Err(SqlError::unsupported("ANY or ALL of an array of jsonb").hint("Use IN."));
        }
        let [value, Value::Array(all), Value::Text(op), Value::Bool(is_all)] = args else {
            return Ok(Value::Null);
        };
        let holds: fn(Ordering) -> bool = match &**op {
            "=" => Ordering::is_eq,
            "<>" => Ordering::is_ne,
            "<" => Ordering::is_lt,
            "<=" => Ordering::is_le,
            ">" => Ordering::is_gt,
            ">=" => Ordering::is_ge,
            _ => return Err(SqlError::unsupported(format!("{op:.10} with ANY or ALL"))),
        };
        let mut answer = Value::Bool(*is_all);
        for item in all.iter() {
            if matches!(value, Value::Null) || matches!(item, Value::Null) {
                answer = Value::Null;
            } else if holds((*value).cmp(item)) != *is_all {
                return Ok(Value::Bool(!is_all));
            }
        }
        Ok(answer)
    };
    let takes = [ty.clone(), array_of(ty), Type::Text, Type::Bool];
    Some(Form::new(takes, &Type::Bool, evaluate).with_nulls())
}

/// The items that are not NULL, in order.
fn sorted<'a>(array: &'a Value, is_descending: &Value) -> Vec<&'a Value> {
    let mut all = Vec::from_iter(items(array).iter().filter(|item| !matches!(item, Value::Null)));
    all.sort_unstable();
    if *is_descending == Value::Bool(true) {
        all.reverse();
    }
    all
}

fn mode(given: &Given) -> Option<Form> {
    let [Some(array @ Type::Array(item)), _] = given else { return None };
    Some(Form::new([array.clone(), Type::Bool], item, |args| {
        let all = sorted(args[0], args[1]);
        let longest = all.chunk_by(PartialEq::eq).rev().max_by_key(|run| run.len());
        Ok(longest.map_or(Value::Null, |run| run[0].clone()))
    }))
}

/// Takes the values, whether they descend, and a fraction or an array of them.
fn percentile(given: &Given, interpolates: bool) -> Option<Form> {
    let [Some(Type::Array(item)), _, fractions] = given else { return None };
    let item = match &**item {
        item if !interpolates => item.clone(),
        Type::Interval | Type::Time => Type::Interval,
        item if item.is_number() => Type::Float8,
        _ => return None,
    };
    let (fractions, gives) = match fractions {
        Some(Type::Array(_)) => (array_of(Type::Float8), array_of(item.clone())),
        _ => (Type::Float8, item.clone()),
    };
    Some(Form::new([array_of(item), Type::Bool, fractions], &gives, move |args| {
        let all = sorted(args[0], args[1]);
        let one = |fraction: &Value| match fraction.as_f64() {
            Some(fraction) if !(0.0..=1.0).contains(&fraction) => {
                let message = format!("percentile value {fraction} is not between 0 and 1");
                Err(SqlError::new(code::NUMERIC_VALUE_OUT_OF_RANGE, message))
            }
            Some(fraction) if interpolates => interpolate(&all, fraction),
            Some(fraction) => {
                Ok(all[((fraction * all.len() as f64).ceil() as usize).max(1) - 1].clone())
            }
            None => Ok(Value::Null),
        };
        match args[2] {
            _ if all.is_empty() => Ok(Value::Null),
            Value::Array(each) => each.iter().map(one).collect::<SqlResult<_>>().map(Value::Array),
            fraction => one(fraction),
        }
    }))
}

fn interpolate(all: &[&Value], fraction: f64) -> SqlResult<Value> {
    let place = fraction * (all.len() - 1) as f64;
    match (all[place.floor() as usize], all[place.ceil() as usize], place.fract()) {
        (&Value::Interval(low), &Value::Interval(high), part) if part > 0.0 => {
            let between =
                || high.checked_add(low.checked_neg()?)?.scale(|own| own * part)?.checked_add(low);
            between().map(Value::Interval).ok_or_else(|| out_of_range(&Type::Interval))
        }
        (Value::Float(low), Value::Float(high), part) if part > 0.0 => {
            Ok(Value::Float(Float(low.0 + (high.0 - low.0) * part)))
        }
        (exact, ..) => Ok(exact.clone()),
    }
}

pub(super) fn no_buckets() -> SqlError {
    SqlError::new("2201G", "width_bucket needs a count above 0, and finite bounds that differ")
}

fn width_bucket(given: &Given) -> Option<Form> {
    if let [value, bounds] = given {
        let ty = comparison_type(value, bounds)?;
        return Some(Form::new([ty.clone(), array_of(ty)], &Type::Int4, |args| {
            if items(args[1]).contains(&Value::Null) {
                return Err(SqlError::new("22004", "thresholds array must not contain NULLs"));
            }
            Ok(Value::Int(items(args[1]).partition_point(|bound| bound <= args[0]) as i64))
        }));
    }
    let is_number =
        |ty: &Option<Type>| ty.as_ref().is_none_or(|ty| ty.is_number() || *ty == Type::Text);
    let takes = [Type::Float8, Type::Float8, Type::Float8, Type::Int4];
    given.iter().all(is_number).then(|| {
        Form::new(takes, &Type::Int4, |args| {
            let [value, low, high, count] = [0, 1, 2, 3].map(|at| args[at].as_f64().unwrap_or(0.0));
            if count < 1.0 || low == high || value.is_nan() || !(high - low).is_finite() {
                return Err(no_buckets());
            }
            let before = (count * (value - low) / (high - low)).floor();
            Ok(Value::Int(before.clamp(-1.0, count) as i64 + 1))
        })
    })
}
