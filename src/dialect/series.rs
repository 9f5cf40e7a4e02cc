//! `generate_series` of instants in `FROM`. DataFusion's takes only nanoseconds, and no NULL.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::casts::convert;
use crate::columns::types::UTC;
use crate::pg::{SqlError, SqlResult, Type, Value};

/// Another name for it, where PostgreSQL's would give `integer`s.
pub(super) const NARROW_SERIES: &str = "hydralog_series_of_integers";

/// The constants to give DataFusion's function for these.
pub(super) fn arguments(args: Vec<Expr>) -> SqlResult<Vec<Expr>> {
    let constants = args.iter().map(Expr::as_literal).collect::<Option<Vec<_>>>();
    let is_fraction = |ty: DataType| ty.is_floating() || ty.is_decimal();
    if constants.iter().flatten().any(|constant| is_fraction(constant.data_type())) {
        return Err(
            SqlError::unsupported("a series of fractions").hint("Multiply a series of integers.")
        );
    }
    let Some(&[start, stop, step]) = constants.as_deref() else { return Ok(args) };
    let has = |ty| [start, stop].iter().any(|own| Type::of(&own.data_type()) == ty);
    let (ty, zone) = match () {
        () if has(Type::Timestamp) && !has(Type::TimestampTz) => (Type::Timestamp, None),
        () if has(Type::TimestampTz) || has(Type::Date) => (Type::TimestampTz, Some(UTC.clone())),
        () => return Ok(args),
    };
    let read = |constant: &ScalarValue, to: &Type| {
        let values = Value::from_array(&constant.to_array()?)?;
        convert(&values[0], &Type::of(&constant.data_type()), to)
    };
    let values = match [read(start, &ty)?, read(stop, &ty)?, read(step, &Type::Interval)?] {
        // From 1 to 0 by a positive step there is nothing.
        some if some.contains(&Value::Null) => {
            [Value::Int(1), Value::Int(0), Value::parse("1s", &Type::Interval)?]
        }
        all => all,
    };
    let instant = DataType::Timestamp(TimeUnit::Nanosecond, zone);
    let constant = |(value, to): (&Value, &DataType)| {
        let too_far = |_| SqlError::unsupported("a series outside the years 1678 to 2261");
        value.to_scalar(to).map(lit).map_err(too_far)
    };
    values.iter().zip([&instant, &instant, &Type::Interval.arrow()]).map(constant).collect()
}
