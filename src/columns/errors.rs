//! Gives the errors of Arrow and DataFusion their SQLSTATEs.

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

use crate::pg::{SqlError, code};

impl From<SqlError> for DataFusionError {
    fn from(error: SqlError) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        use DataFusionError as E;
        let root = error.find_root();
        let message = format!("{:.2000}", root.message());
        if let Some(error) = lacking(&root.message()).filter(|_| !matches!(root, E::External(_))) {
            return error;
        }
        match root {
            E::External(inner) => match inner.downcast_ref::<Self>() {
                Some(ours) => ours.clone(),
                None => Self::new(code::DATA_EXCEPTION, message),
            },
            E::SQL(inner, _) => (**inner).clone().into(),
            E::SchemaError(inner, _) => from_schema(inner),
            E::ArrowError(inner, _) => from_arrow(inner),
            E::NotImplemented(_) => Self::new(code::FEATURE_NOT_SUPPORTED, message),
            E::ResourcesExhausted(_) => Self::out_of_memory(),
            E::Plan(_) => Self::new(plan_code(&message), message),
            E::Execution(_) if message.contains("more than one row") => {
                Self::new(code::CARDINALITY_VIOLATION, message)
            }
            E::Execution(_) => Self::new(code::DATA_EXCEPTION, message),
            _ => Self::new(code::INTERNAL_ERROR, message.lines().next().unwrap_or_default()),
        }
    }
}

/// The error for types that DataFusion cannot handle. It calls some of these its own bugs.
fn lacking(message: &str) -> Option<SqlError> {
    let between = |start: &str, end: &str| message.split_once(start)?.1.split(end).next();
    let what = if let Some(call) = between("given name and argument types '", "'.") {
        format!("the function {call:.500}")
    } else if let Some(operation) = between("argument type for comparison operation ", "\n") {
        format!("the comparison {operation:.500}")
    } else if let Some(operation) = between("Cannot coerce arithmetic expression ", " to valid") {
        format!("the operation {operation:.500}")
    } else if let Some(text) =
        between("Cannot cast string ", " type").and_then(|it| it.split_once(" to value of Decimal"))
    {
        format!("{:.500} as a numeric", text.0)
    } else if let Some(types) = between("Failed to coerce types ", " in BETWEEN") {
        format!("BETWEEN with {types:.500}")
    } else if let Some(types) = between("Union: Previous inputs were of type ", " on column") {
        format!("a UNION of {:.500}", types.replace(", but got incompatible type", " and"))
    } else {
        between("to Timestamp(ns", "\n")
            .filter(|rest| rest.contains("exceeds the representable"))?;
        "a time outside the years 1678 to 2261 here".into()
    };
    Some(SqlError::unsupported(what))
}

/// DataFusion tells planning errors apart by their text alone.
fn plan_code(message: &str) -> &'static str {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let unsupported = [
        "Unsupported Value",
        "Correlated ",
        "subquery can only be used in",
        "WITH query name",
        "names given as column alias",
        "Expected LIMIT to be an integer",
        "HAVING clause references",
    ];
    if says(&unsupported) {
        code::FEATURE_NOT_SUPPORTED
    } else if says(&["GROUP BY", "ggregate functions are not allowed"]) {
        code::GROUPING_ERROR
    } else if says(&["nvalid function", "Function '", "coerce", "argument type"]) {
        code::UNDEFINED_FUNCTION
    } else if says(&["placeholder"]) {
        code::UNDEFINED_PARAMETER
    } else {
        code::SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION
    }
}

fn from_schema(error: &SchemaError) -> SqlError {
    match error {
        SchemaError::FieldNotFound { field, valid_fields }
            if field.relation.is_none()
                && valid_fields
                    .iter()
                    .flat_map(|it| &it.relation)
                    .any(|it| it.table() == field.name) =>
        {
            SqlError::unsupported("a whole row as a value").hint("Name its columns.")
        }
        SchemaError::FieldNotFound { field, valid_fields } => {
            SqlError::new(code::UNDEFINED_COLUMN, format!("column \"{field}\" does not exist"))
                .suggest(field.name(), valid_fields.iter().map(|column| column.name()))
        }
        SchemaError::AmbiguousReference { field } if field.relation.is_some() => {
            SqlError::unsupported(format!("naming \"{field}\" beside an output of that name"))
        }
        SchemaError::AmbiguousReference { field } => SqlError::new(
            code::AMBIGUOUS_COLUMN,
            format!("column reference \"{field}\" is ambiguous"),
        ),
        // DataFusion names a call without its casts.
        SchemaError::DuplicateUnqualifiedField { name } if name.ends_with(')') => {
            SqlError::unsupported(format!("two calls like {name:.100} that differ only in a cast"))
                .hint("Make the cast in a subquery.")
        }
        other => SqlError::new(code::DUPLICATE_COLUMN, other.to_string()),
    }
}

fn from_arrow(error: &ArrowError) -> SqlError {
    match error {
        ArrowError::DivideByZero => SqlError::new(code::DIVISION_BY_ZERO, "division by zero"),
        ArrowError::ArithmeticOverflow(cause) => {
            SqlError::new(code::NUMERIC_VALUE_OUT_OF_RANGE, format!("value out of range: {cause}"))
        }
        ArrowError::CastError(cause) if cause.contains("cast value") => {
            SqlError::new(code::NUMERIC_VALUE_OUT_OF_RANGE, format!("value out of range: {cause}"))
        }
        ArrowError::CastError(cause) | ArrowError::ParseError(cause) => {
            SqlError::new(code::INVALID_TEXT_REPRESENTATION, format!("{cause:.1000}"))
        }
        other => SqlError::new(code::DATA_EXCEPTION, format!("{:.1000}", other.to_string())),
    }
}
