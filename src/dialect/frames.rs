//! Windows that are ordered by a time or a duration, and frames that reach an interval far.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits, cast};

use super::operators::Operand;
use crate::pg::{SqlError, SqlResult, Type, Value};

/// DataFusion has ranges only of numbers and instants, and reads an interval in its own way.
pub(super) fn rewrite(window: &mut WindowFunctionParams, schema: &DFSchema) -> SqlResult<()> {
    let (frame, Some(key)) = (&mut window.window_frame, window.order_by.first_mut()) else {
        return Ok(());
    };
    let operand = Operand::new(&key.expr, schema).filter(|own| own.ty.is_temporal());
    let Some(operand) = operand.filter(|_| frame.units == WindowFrameUnits::Range) else {
        return Ok(());
    };
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        let (WindowFrameBound::Preceding(offset) | WindowFrameBound::Following(offset)) = bound
        else {
            continue;
        };
        let Some(text) = offset.try_as_str().flatten() else { continue };
        let value = Value::parse(text, &Type::Interval)?;
        let Value::Interval(span) = value else { continue };
        let micros = if operand.ty == Type::Time { span.micros.into() } else { span.length() };
        let micros = i64::try_from(micros).ok().filter(|micros| *micros >= 0).ok_or_else(|| {
            SqlError::new("22013", "invalid preceding or following size in window function")
        })?;
        *offset = match operand.ty {
            Type::Time | Type::Interval => micros.into(),
            _ => value.to_scalar(&Type::Interval.arrow())?,
        };
    }
    key.expr = match operand.ty {
        Type::Time | Type::Interval => cast(operand.key(&Type::Interval), DataType::Int64),
        Type::Date => operand.to(&Type::Timestamp.arrow()),
        _ => return Ok(()),
    };
    Ok(())
}
