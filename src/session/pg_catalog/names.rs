//! `regclass` and its like: OIDs that are read from names, and printed as names.
//!
//! In a plan such a value is an `oid` whose field says what it names. It becomes text only in a
//! cast to text, and in the statement's result.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, Projection, ScalarUDF, Volatility,
};

use super::model::{Model, OWNER};
use super::stock::{kind_of, named_oid};
use crate::dialect::arrays::array_of;
use crate::dialect::computed::{self, Form};
use crate::dialect::functions::Kind;
use crate::dialect::semantics::map_keeping_names;
use crate::pg::{SqlError, SqlResult, Type, Value, code};

/// The types that SQL spells otherwise than `pg_type` does.
const SPELLINGS: [(&str, &str); 15] = [
    ("bool", "boolean"),
    ("bpchar", "character"),
    ("char", "\"char\""),
    ("float4", "real"),
    ("float8", "double precision"),
    ("int2", "smallint"),
    ("int4", "integer"),
    ("int8", "bigint"),
    ("time", "time without time zone"),
    ("timestamp", "timestamp without time zone"),
    ("timestamptz", "timestamp with time zone"),
    ("timetz", "time with time zone"),
    ("varbit", "bit varying"),
    ("varchar", "character varying"),
    ("any", "\"any\""),
];

fn quote(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    match name.chars().all(is_plain) && !name.starts_with(|c: char| c.is_ascii_digit()) {
        true => name.into(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

impl Model {
    /// The name, in quotes if SQL needs them.
    pub(super) fn quote_ident(&self, name: &str) -> String {
        match name.is_empty() || self.stock.reserved_words.contains(name) {
            true => format!("\"{name}\""),
            false => quote(name),
        }
    }

    /// A type as SQL spells it.
    pub(super) fn type_name(&self, oid: u32) -> Option<String> {
        Some(match self.stock.types.get(&oid)? {
            (_, Some(item)) => self.type_name(*item)? + "[]",
            (name, None) => {
                SPELLINGS.iter().find(|own| own.0 == &**name).map_or(&**name, |own| own.1).into()
            }
        })
    }

    fn name_of(&self, kind: &str, oid: u32) -> Option<String> {
        match kind {
            _ if oid == 0 => Some("-".into()),
            "regclass" => self.relation(oid).map(|own| match self.is_visible(own) {
                true => quote(&own.name),
                false => format!("{}.{}", own.schema, quote(&own.name)),
            }),
            "regnamespace" => self.schemas.iter().find(|own| own.0 == oid).map(|own| own.1.into()),
            "regrole" => (oid == OWNER).then(|| quote(&self.show("session_authorization"))),
            "regtype" => self.type_name(oid),
            _ => self.stock.functions.get(&oid).map(|name| name.to_string()),
        }
    }

    pub(super) fn oid_of(&self, kind: &str, text: &str) -> Option<u32> {
        // The parser takes time for each level of a name, and none is this long.
        let reference = TableReference::parse_str(Some(text).filter(|own| own.len() < 2048)?);
        let name = reference.table();
        match kind {
            "regclass" => self.find(reference.schema(), name).map(|own| own.oid),
            "regnamespace" => self.schema_oid(name),
            "regrole" => (name == self.show("session_authorization")).then_some(OWNER),
            "regtype" => {
                let is_it = |(oid, own): &(&u32, &(Arc<str>, _))| {
                    &*own.0 == name
                        || self.type_name(**oid).is_some_and(|own| own.eq_ignore_ascii_case(text))
                };
                let listed = self.stock.types.iter().find(is_it).map(|own| *own.0);
                listed.or_else(|| Some(Type::named(text)?.oid()))
            }
            _ => self.stock.functions.iter().find(|own| &**own.1 == name).map(|own| *own.0),
        }
    }
}

/// Applies `one` to a value, or to each item of an array.
fn each(value: &Value, one: &impl Fn(&Value) -> SqlResult<Value>) -> SqlResult<Value> {
    match value {
        Value::Array(all) => {
            all.iter().map(|item| each(item, one)).collect::<SqlResult<_>>().map(Value::Array)
        }
        Value::Null => Ok(Value::Null),
        other => one(other),
    }
}

/// The cast to `kind`, or with `to_` before its name the function that gives NULL for no match.
pub(super) fn reader(model: Arc<Model>, name: &str, kind: &'static str) -> ScalarUDF {
    let must_exist = name == kind;
    computed::function(name, Volatility::Stable, move |given| {
        let ([ty], model) = (<[_; 1]>::try_from(computed::as_given(given)).ok()?, model.clone());
        let gives = if matches!(ty, Type::Array(_)) { array_of(Type::Oid) } else { Type::Oid };
        let read = move |value: &Value| match value {
            Value::Text(text) => match text.parse().ok().or_else(|| model.oid_of(kind, text)) {
                None if must_exist => Err(missing(kind, text)),
                oid => Ok(oid.map_or(Value::Null, |oid| Value::Int(oid.into()))),
            },
            number => Ok(number.clone()),
        };
        let form = Form::new([ty], &gives, move |args| each(args[0], &read));
        Some(form.giving(named_oid("", gives.arrow(), kind)))
    })
}

fn missing(kind: &str, name: &str) -> SqlError {
    let (code, what) = match kind {
        "regclass" => (code::UNDEFINED_TABLE, "relation"),
        "regnamespace" => (code::UNDEFINED_OBJECT, "schema"),
        "regrole" => (code::UNDEFINED_OBJECT, "role"),
        "regtype" => (code::UNDEFINED_OBJECT, "type"),
        _ => (code::UNDEFINED_FUNCTION, "function"),
    };
    SqlError::new(code, format!("{what} \"{name:.200}\" does not exist"))
}

/// `expr` as text, if it is such an OID or an array of them.
fn as_name(model: &Arc<Model>, expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let field = expr.to_field(schema).ok()?.1;
    let (kind, ty, model) =
        (kind_of(&field)?.to_owned(), Type::of(field.data_type()), model.clone());
    let gives = if matches!(ty, Type::Array(_)) { array_of(Type::Text) } else { Type::Text };
    let function = computed::function(format!("{kind}out"), Volatility::Stable, move |_| {
        let (model, kind) = (model.clone(), kind.clone());
        let name = move |value: &Value| {
            let oid = value.as_f64().unwrap_or(0.0) as u32;
            Ok(Value::Text(model.name_of(&kind, oid).unwrap_or_else(|| oid.to_string()).into()))
        };
        Some(Form::new([ty.clone()], &gives, move |args| each(args[0], &name)))
    });
    Some(function.call(vec![expr.clone()]))
}

/// Puts names in the place of such OIDs wherever a plan shows them.
pub(in crate::session) fn show_names(model: &Arc<Model>, plan: LogicalPlan) -> Result<LogicalPlan> {
    let casts = [Type::Text, array_of(Type::Text)].map(|ty| Kind::cast_name(&ty.arrow()));
    let in_casts = |node: LogicalPlan| {
        let schema = merge_schema(&node.inputs());
        let rewrite = |mut expr: Expr| {
            let arg = match &mut expr {
                Expr::ScalarFunction(call) if casts.iter().any(|own| own == call.name()) => {
                    call.args.first_mut()
                }
                Expr::Cast(cast) if *Type::of(cast.field.data_type()).scalar() == Type::Text => {
                    Some(&mut *cast.expr)
                }
                _ => None,
            };
            let changed = arg.and_then(|arg| as_name(model, arg, &schema).map(|name| *arg = name));
            Ok(Transformed::new_transformed(expr, changed.is_some()))
        };
        map_keeping_names(node, |expr| expr.transform_up(rewrite))
    };
    let plan = plan.transform_up_with_subqueries(in_casts)?.data;
    if plan.schema().fields().iter().all(|field| kind_of(field).is_none()) {
        return Ok(plan);
    }
    let shown = plan.schema().columns().into_iter().map(|column| {
        let expr = Expr::Column(column.clone());
        let name = as_name(model, &expr, plan.schema());
        name.map_or(expr, |name| name.alias_qualified(column.relation, column.name))
    });
    Projection::try_new(shown.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
