//! The functions that ask about the catalog or the session.

use std::sync::{Arc, Mutex};

use datafusion::logical_expr::{ScalarUDF, Volatility};
use datafusion_pg_catalog::pg_catalog::{array_bounds_udf, quote_ident_udf};

use super::model::{Model, OWNER, Relation};
use super::names;
use crate::dialect::arrays::array_of;
use crate::dialect::computed::{self, Form};
use crate::dialect::type_forms::NAMED_OIDS;
use crate::pg::{SqlResult, Type, Value};
use crate::sync::lock;

/// The calls of `set_config` that the session has yet to obey: name, value, and whether it is local.
pub(in crate::session) type Assignments = Arc<Mutex<Vec<(String, Option<String>, bool)>>>;

/// They are about what this server has none of, or cannot measure, and give NULL.
const ABSENT: [(Type, &str); 3] = [
    (
        Type::Text,
        "pg_get_constraintdef pg_get_expr pg_get_function_arguments pg_get_function_identity_arguments \
         pg_get_function_result pg_get_function_sqlbody pg_get_functiondef pg_get_indexdef \
         pg_get_partition_constraintdef pg_get_partkeydef pg_get_ruledef pg_get_serial_sequence \
         pg_get_statisticsobjdef_columns pg_get_triggerdef pg_tablespace_location shobj_description",
    ),
    (
        Type::Int8,
        "pg_database_size pg_indexes_size pg_relation_size pg_stat_get_numscans pg_table_size \
         pg_tablespace_size pg_total_relation_size",
    ),
    (Type::Oid, "pg_partition_ancestors pg_partition_root"),
];

type Evaluate = fn(&Model, &[&Value]) -> SqlResult<Value>;

fn text(text: Option<impl AsRef<str>>) -> SqlResult<Value> {
    Ok(text.map_or(Value::Null, |text| Value::Text(text.as_ref().into())))
}

/// An argument as text.
fn word(args: &[&Value], at: usize) -> String {
    args.get(at).and_then(|value| value.to_text(&Type::Text)).unwrap_or_default()
}

/// An OID may come as a number or as its digits.
fn number(args: &[&Value], at: usize) -> u32 {
    word(args, at).parse().unwrap_or(0)
}

fn relation<'a>(model: &'a Model, args: &[&Value]) -> Option<&'a Relation> {
    let name = word(args, 0);
    model.relation(name.parse().ok().or_else(|| model.oid_of("regclass", &name))?)
}

fn definition(name: &str) -> Option<(Type, Evaluate)> {
    Some(match name {
        "col_description" => (Type::Text, |model, args| {
            text(relation(model, args).and_then(|own| own.comments.get(number(args, 1) as usize)))
        }),
        "obj_description" => (Type::Text, |model, args| {
            let is_relation = args.len() < 2 || word(args, 1) == "pg_class";
            text(relation(model, args).and_then(|own| own.comments.first()).filter(|_| is_relation))
        }),
        "pg_get_viewdef" => (Type::Text, |model, args| {
            text(relation(model, args).and_then(|own| own.definition.as_ref()))
        }),
        "pg_table_is_visible" => (Type::Bool, |model, args| {
            Ok(relation(model, args).map_or(Value::Null, |own| Value::Bool(model.is_visible(own))))
        }),
        // All of these are in `pg_catalog`.
        "pg_collation_is_visible"
        | "pg_function_is_visible"
        | "pg_operator_is_visible"
        | "pg_type_is_visible" => (Type::Bool, |_, _| Ok(Value::Bool(true))),
        "pg_is_in_recovery" | "pg_is_other_temp_schema" | "pg_relation_is_publishable" => {
            (Type::Bool, |_, _| Ok(Value::Bool(false)))
        }
        "pg_my_temp_schema" => (Type::Oid, |_, _| Ok(Value::Int(0))),
        // No lock can be taken, so none is left.
        "pg_advisory_unlock_all" => (Type::Text, |_, _| text(Some(""))),
        "pg_backend_pid" => {
            (Type::Int4, |model, _| Ok(Value::Int(model.variables.process_id.into())))
        }
        "format_type" => (Type::Text, |model, args| {
            let name = model.type_name(number(args, 0)).unwrap_or("???".into());
            text(args.first().filter(|oid| ***oid != Value::Null).map(|_| name))
        }),
        "pg_get_userbyid" => (Type::Text, |model, args| {
            text(Some(match number(args, 0) {
                OWNER => model.show("session_authorization"),
                other => format!("unknown (OID={other})"),
            }))
        }),
        "pg_encoding_to_char" => {
            (Type::Text, |_, args| text(Some(if number(args, 0) == 6 { "UTF8" } else { "" })))
        }
        "pg_size_pretty" => (Type::Text, |_, args| text(word(args, 0).parse().ok().map(pretty))),
        "current_schemas" => (array_of(Type::Text), |model, args| {
            let named = model.path.iter().skip(usize::from(!word(args, 0).starts_with('t')));
            Ok(Value::Array(named.map(|name| Value::Text((*name).into())).collect()))
        }),
        "current_setting" => (Type::Text, |model, args| {
            match model.variables.show(&word(args, 0), &model.settings) {
                Err(_) if word(args, 1).starts_with('t') => Ok(Value::Null),
                shown => text(Some(shown?)),
            }
        }),
        _ if name == "pg_has_role" || name.starts_with("has_") && name.ends_with("_privilege") => {
            (Type::Bool, |model, args| {
                let asked = word(args, args.len().saturating_sub(1)).to_uppercase();
                let reads =
                    ["SELECT", "USAGE", "CONNECT", "EXECUTE"].iter().any(|own| asked.contains(own));
                Ok(Value::Bool(reads || !model.variables.is_reader()))
            })
        }
        _ => {
            let (ty, _) = ABSENT.iter().find(|own| own.1.split(' ').any(|own| own == name))?;
            (ty.clone(), |_, _| Ok(Value::Null))
        }
    })
}

/// In the largest unit of which there are at least ten.
fn pretty(bytes: i64) -> String {
    let units = ["bytes", "kB", "MB", "GB", "TB", "PB"];
    let count = |power: usize| (bytes as f64 / 1024f64.powi(power as i32)).round();
    let power = (0..units.len() - 1).find(|power| count(*power).abs() < 10_240.0);
    let power = power.unwrap_or(units.len() - 1);
    format!("{} {}", count(power), units[power])
}

/// The function called `name`, if it is one of these. Only then is `model` asked for.
pub(in crate::session) fn find(
    name: &str,
    model: &dyn Fn() -> Option<Arc<Model>>,
    assignments: &Assignments,
) -> Option<ScalarUDF> {
    if let Some(kind) =
        NAMED_OIDS.iter().find(|own| **own == name.strip_prefix("to_").unwrap_or(name))
    {
        return Some(names::reader(model()?, name, kind));
    }
    Some(match name {
        "array_lower" => array_bounds_udf::create_array_lower_udf(),
        "array_upper" => array_bounds_udf::create_array_upper_udf(),
        "parse_ident" => quote_ident_udf::create_parse_ident_udf(),
        "quote_ident" => {
            let model = model()?;
            computed::function(name, Volatility::Immutable, move |_| {
                let model = model.clone();
                Some(Form::new([Type::Text], &Type::Text, move |args| {
                    text(args[0].to_text(&Type::Text).map(|name| model.quote_ident(&name)))
                }))
            })
        }
        "pg_typeof" => type_of(model()?),
        "set_config" => set_config(model()?, assignments.clone()),
        _ => {
            let ((gives, evaluate), model) = (definition(name)?, model()?);
            computed::function(name, Volatility::Stable, move |given| {
                let (takes, model) = (computed::as_given(given), model.clone());
                Some(Form::new(takes, &gives, move |args| evaluate(&model, args)).with_nulls())
            })
        }
    })
}

fn type_of(model: Arc<Model>) -> ScalarUDF {
    computed::function("pg_typeof", Volatility::Stable, move |given| {
        let [ty] = given else { return None };
        let name = ty.as_ref().and_then(|ty| model.type_name(ty.oid())).unwrap_or("unknown".into());
        Some(
            Form::new(computed::as_given(given), &Type::Text, move |_| text(Some(&name)))
                .with_nulls(),
        )
    })
}

fn set_config(model: Arc<Model>, assignments: Assignments) -> ScalarUDF {
    computed::function("set_config", Volatility::Volatile, move |_| {
        let (model, assignments) = (model.clone(), assignments.clone());
        let evaluate = move |args: &[&Value]| {
            let (name, value) = (word(args, 0).to_lowercase(), args[1].to_text(&Type::Text));
            let mut tried = model.variables.clone();
            tried.set(&name, value.as_deref())?;
            let mut all = lock(&assignments);
            all.retain(|earlier| earlier.0 != name);
            all.push((name.clone(), value, *args[2] == Value::Bool(true)));
            text(Some(tried.show(&name, &model.settings)?))
        };
        Some(Form::new([Type::Text, Type::Text, Type::Bool], &Type::Text, evaluate).with_nulls())
    })
}
