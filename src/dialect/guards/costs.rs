//! Bounds what one call of a scalar function takes, from the sizes of its arguments.
//!
//! A function of which nothing is known may compare, or pair, each byte of one argument with each
//! of another. Only one that takes a number as a size needs a rule of its own.

use arrow::array::Array;
use arrow::datatypes::DataType;
use regex_syntax::hir::{Hir, HirKind};

use super::sizes::{self, CELL_BYTES};
use crate::pg::{SqlResult, Value};

/// Functions whose work is in proportion to their arguments, and that may well get two large ones.
const LINEAR: [&str; 19] = [
    "array_append",
    "array_concat",
    "array_prepend",
    "coalesce",
    "concat",
    "contains",
    "encode",
    "ends_with",
    "get_field",
    "greatest",
    "least",
    "make_array",
    "named_struct",
    "nullif",
    "overlay",
    "split_part",
    "starts_with",
    "strpos",
    "struct",
];

/// The steps to compile one state of a pattern.
const COMPILE_STEPS: f64 = 1000.0;

/// How a function's cost grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Growth {
    Linear,
    /// With the product of two arguments' sizes, in time alone.
    Compares,
    /// The same, in the size of its result too.
    Pairs,
    /// As `Pairs`, and it compiles its second argument, a pattern, and runs that on its first.
    Matches,
    /// It copies the argument at the first place as often as the one at the second says.
    Repeats(usize, usize),
    /// It gives the numbers from one to another.
    Counts,
}

/// At most what one row takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub bytes: f64,
    /// Each takes a nanosecond or two.
    pub steps: f64,
}

impl Growth {
    pub fn of(name: &str) -> Self {
        match name {
            _ if LINEAR.contains(&name) => Self::Linear,
            "repeat" | "array_repeat" => Self::Repeats(0, 1),
            "lpad" | "rpad" | "array_resize" => Self::Repeats(2, 1),
            "range" | "generate_series" => Self::Counts,
            "btrim" | "ltrim" | "rtrim" | "translate" => Self::Compares,
            _ if name.starts_with("regexp_") => Self::Matches,
            _ => Self::Pairs,
        }
    }

    /// The cost of any one of the rows of `args`.
    pub fn cost(self, args: &[&dyn Array], result: &DataType) -> SqlResult<Cost> {
        let mut widths = Vec::from_iter(args.iter().map(|arg| sizes::widths(*arg).1 as f64));
        let sum = widths.iter().sum::<f64>() + (CELL_BYTES * args.len()) as f64;
        let cell = if result.is_nested() { CELL_BYTES as f64 } else { 0.0 };
        let matching = match (self, args) {
            (Self::Matches, [_, patterns, ..]) => {
                // A constant is compiled once for a batch.
                let compiling = COMPILE_STEPS * patterns.len() as f64
                    / args[0].len().max(patterns.len()).max(1) as f64;
                (widths[0] + compiling) * most_states(*patterns)?
            }
            _ => 0.0,
        };
        let beyond_linear = match self {
            Self::Linear => 0.0,
            Self::Compares | Self::Pairs | Self::Matches => {
                widths.sort_by(|a, b| b.total_cmp(a));
                widths.first().unwrap_or(&0.0) * widths.iter().skip(1).sum::<f64>().max(cell)
            }
            Self::Repeats(what, count) => {
                let count = args.get(count).map_or(Ok((0.0, 0.0)), |count| extremes(*count))?.1;
                // Padding takes a character at a time.
                let width = if what > 0 && cell == 0.0 { None } else { widths.get(what).copied() };
                count.max(0.0) * (width.unwrap_or(4.0) + cell)
            }
            Self::Counts => {
                8.0 * count(&args.iter().map(|arg| extremes(*arg)).collect::<SqlResult<Vec<_>>>()?)
            }
        };
        let bytes = match self {
            _ if sizes::is_fixed(result) => 0.0,
            Self::Compares => 2.0 * sum,
            _ => beyond_linear.max(2.0 * sum),
        };
        Ok(Cost { bytes, steps: beyond_linear.max(sum).max(matching) })
    }
}

/// About the most states that any of the patterns compiles to. Only a count, as in `a{900}`, makes
/// one larger than its text.
fn most_states(patterns: &dyn Array) -> SqlResult<f64> {
    fn states(hir: &Hir) -> f64 {
        let within: f64 = hir.kind().subs().iter().map(states).sum();
        match hir.kind() {
            HirKind::Literal(text) => text.0.len() as f64,
            HirKind::Repetition(own) => within * f64::from(own.max.unwrap_or(own.min).max(1)),
            _ => within.max(1.0),
        }
    }
    let each = Value::from_array(patterns)?.into_iter().map(|pattern| match pattern {
        // A longer one already counts as more than the `regex` crate will compile.
        Value::Text(text) if text.contains('{') && text.len() < 1 << 18 => {
            regex_syntax::parse(&text).map_or(0.0, |hir| states(&hir)).max(text.len() as f64)
        }
        Value::Text(text) => text.len() as f64,
        _ => 0.0,
    });
    Ok(each.fold(0.0, f64::max))
}

/// The most values from a start to a stop by a step, given the least and the greatest of each.
fn count(args: &[(f64, f64)]) -> f64 {
    let (start, stop, step) = match *args {
        [stop] => ((0.0, 0.0), stop, (1.0, 1.0)),
        [start, stop] => (start, stop, (1.0, 1.0)),
        [start, stop, step] => (start, stop, step),
        _ => return 0.0,
    };
    match step {
        (least, _) if least > 0.0 => (stop.1 - start.0) / least,
        (_, greatest) if greatest < 0.0 => (stop.0 - start.1) / greatest,
        (least, greatest) if least < greatest => f64::INFINITY,
        _ => 0.0,
    }
    .max(0.0)
}

/// The least and the greatest number. Instants and intervals count microseconds.
fn extremes(array: &dyn Array) -> SqlResult<(f64, f64)> {
    let unit = if matches!(array.data_type(), DataType::Date32) { 86_400e6 } else { 1.0 };
    let number = |value: Value| match value {
        Value::Interval(interval) => Some(interval.length() as f64),
        other => Some(other.as_f64()? * unit),
    };
    let all = Value::from_array(array)?.into_iter().filter_map(number).map(|one| (one, one));
    Ok(all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Arc;

    use arrow::array::{RecordBatch, RecordBatchOptions};
    use arrow::datatypes::Schema;
    use datafusion::common::{DFSchema, ScalarValue};
    use datafusion::logical_expr::lit;

    use super::*;

    /// A new release of DataFusion may bring a function that needs a rule.
    #[test]
    fn no_function_gives_much_more_than_its_cost_says() {
        let list = ScalarValue::new_list_nullable(&vec![1i64.into(); 100], &DataType::Int64);
        let samples =
            [50_000i64.into(), "x".repeat(300).into(), "".into(), ScalarValue::List(list)];
        let (mut calls, mut last) = (Vec::<Vec<&ScalarValue>>::new(), vec![vec![]]);
        for _ in 0..3 {
            last = Vec::from_iter(
                last.iter().flat_map(|args| samples.iter().map(|one| [&args[..], &[one]].concat())),
            );
            calls.extend(last.clone());
        }
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one_row);
        let (row, state) = (row.unwrap(), datafusion::prelude::SessionContext::new().state());
        let (mut checked, mut faults) = (0, std::collections::BTreeSet::new());
        for (name, function) in state.scalar_functions().iter().filter(|own| own.0 == own.1.name())
        {
            for args in &calls {
                let call = function.call(args.iter().map(|arg| lit((*arg).clone())).collect());
                let Ok(Some(result)) = catch_unwind(AssertUnwindSafe(|| {
                    let call = state.create_physical_expr(call, &DFSchema::empty()).ok()?;
                    call.evaluate(&row).ok()?.into_array(1).ok()
                })) else {
                    continue;
                };
                let args = Vec::from_iter(args.iter().map(|arg| arg.to_array().unwrap()));
                let args = Vec::from_iter(args.iter().map(|arg| &**arg));
                let cost = Growth::of(name).cost(&args, result.data_type()).unwrap();
                checked += 1;
                if sizes::total(&result) as f64 > 4.0 * cost.bytes + 4096.0 {
                    faults.insert(name);
                }
            }
        }
        assert!(checked > 500 && faults.is_empty(), "{checked} calls; {faults:?}");
    }
}
