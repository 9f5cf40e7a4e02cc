//! Spells the casts that DataFusion lacks, or would ignore or round otherwise, with what it has.

use datafusion::sql::sqlparser::ast::*;

use super::tree::{call, cast, last_name, number, plain, string, take, text};
use crate::pg::{SqlError, SqlResult, Type};

/// The types that are an `oid` and print as a name. A cast to one calls the function of that name.
pub(crate) const NAMED_OIDS: [&str; 6] =
    ["regclass", "regnamespace", "regproc", "regprocedure", "regrole", "regtype"];

/// Stands for `round` of a `numeric` until the walk over the tree leaves it.
pub(super) const ROUND_NUMERIC: &str = "hydralog_round_numeric";

pub(super) fn unsupported_fields() -> SqlError {
    SqlError::unsupported("an interval type with these fields")
        .hint("Use interval, and date_trunc.")
}

/// A cast of `value` to `ty`.
pub(super) fn typed(value: &mut Expr, ty: &mut DataType) -> SqlResult<Option<Expr>> {
    let scalar = match &*ty {
        DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => item,
        scalar => scalar,
    };
    let name = match scalar {
        DataType::Custom(name, _) => last_name(name),
        DataType::Regclass => "regclass".into(),
        _ => String::new(),
    };
    if NAMED_OIDS.contains(&&*name) {
        return Ok(Some(call(&name, [take(value)])));
    }
    if let Some(length) = characters(scalar, value)? {
        if scalar != ty {
            return Err(SqlError::unsupported(format!("the type {ty}")));
        }
        return Ok(Some(call("left", [cast(take(value), DataType::Text), number(length)])));
    }
    // These keep every digit that was written, which a float would not.
    if let (
        Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }),
        DataType::Numeric(_) | DataType::Decimal(_) | DataType::Text,
    ) = (&*value, &*ty)
        && digits
            .split_once('.')
            .is_some_and(|parts| [parts.0, parts.1].iter().all(|it| it.parse::<u128>().is_ok()))
    {
        *value = text(digits);
    }
    if matches!(ty, DataType::Float(ExactNumberInfo::Precision(..=24))) {
        return Ok(Some(cast(take(value), DataType::Real)));
    }
    let digits = match ty {
        DataType::Interval { fields: Some(_), .. } => return Err(unsupported_fields()),
        DataType::Interval { precision, .. }
        | DataType::Timestamp(precision, _)
        | DataType::Time(precision, _) => precision.take(),
        _ => None,
    };
    Ok(digits.map(|digits| call("hydralog_round", [cast(take(value), ty.clone()), number(digits)])))
}

/// The most that a type of text holds, if there is a limit. Those that pad with spaces are refused,
/// but for the single letters that clients compare with `pg_catalog`.
fn characters(ty: &DataType, value: &Expr) -> SqlResult<Option<u64>> {
    use CharacterLength::IntegerLength;
    use DataType::{Char, CharVarying, Character, CharacterVarying, Custom, Varchar};
    match ty {
        Varchar(Some(IntegerLength { length, .. }))
        | CharacterVarying(Some(IntegerLength { length, .. }))
        | CharVarying(Some(IntegerLength { length, .. })) => Ok(Some(*length)),
        Custom(name, limit) if limit.is_empty() && last_name(name) != "char" => Ok(None),
        Char(None) | Character(None) | Custom(..)
            if !ty.to_string().contains('(') && string(value).is_some_and(|it| it.len() == 1) =>
        {
            Ok(Some(1))
        }
        Char(_) | Character(_) | Custom(..) => {
            Err(SqlError::unsupported(format!("the type {ty:.100}"))
                .hint("Use text, and rpad or left."))
        }
        _ => Ok(None),
    }
}

/// A half is rounded away from zero in a `numeric`, and to the even number in a float. This marks the
/// floats that would be `numeric` in PostgreSQL, and so must see the expression before its parts.
pub(super) fn round_as_numeric(expr: &mut Expr) {
    fn is_numeric(expr: &Expr) -> bool {
        match expr {
            Expr::Value(number) => {
                matches!(&number.value, Value::Number(digits, _) if digits.contains('.'))
            }
            Expr::Nested(inner) | Expr::UnaryOp { expr: inner, .. } => is_numeric(inner),
            Expr::BinaryOp { left, right, .. } => is_numeric(left) || is_numeric(right),
            Expr::Function(function) => last_name(&function.name) == "avg",
            other => matches!(other, Expr::Extract { .. }),
        }
    }
    match expr {
        Expr::Cast { expr, data_type, .. }
            if Type::named(&data_type.to_string()).is_some_and(|ty| ty.is_integer())
                && is_numeric(expr) =>
        {
            **expr = call(ROUND_NUMERIC, [take(expr)]);
        }
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if last_name(name) == "round" =>
        {
            if matches!(plain(&mut list.args).as_deref(), Some([only]) if is_numeric(only)) {
                *name = Ident::new(ROUND_NUMERIC).into();
            }
        }
        _ => {}
    }
}
