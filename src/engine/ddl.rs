//! Reads and plans `CREATE`, `DROP` and `ALTER`, without changing anything.

use std::collections::BTreeSet;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::TableType;
use datafusion::sql::sqlparser::ast::ColumnOption;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::clusters::ClusterOptions;
use super::eval::nullable;
use super::lower::{Lowering, Relation};
use super::size::Size;
use crate::dialect::parse;
use crate::dialect::syntax::shown_name;
use crate::dialect::tree::fold;
use crate::dialect::words::{Words, starts_with};
use crate::pg::tokens::Tokens;
use crate::pg::{SqlError, SqlResult, code};
use crate::session::extension::Planner;

/// Bytes in a name. A replica reports under its cluster's name and its own, which must fit an id.
const NAME_BYTES: usize = 120;

pub(super) enum Change {
    /// If `unnamed`, the name is a suggestion.
    Create {
        name: String,
        unnamed: bool,
        if_not_exists: bool,
        definition: Definition,
    },
    CreateCluster(String, ClusterOptions),
    AlterCluster(String, ClusterOptions),
    CreateReplica(String, String, Size),
    Drop {
        kind: Droppable,
        names: Vec<Vec<String>>,
        if_exists: bool,
        cascade: bool,
    },
    Restart(Vec<String>),
}

pub(super) enum Definition {
    Table {
        schema: SchemaRef,
        not_null: Vec<usize>,
    },
    View(Relation),
    Materialized {
        query: Relation,
        cluster: String,
    },
    /// The query gives the keys, then the indexed relation's columns.
    Index {
        query: Relation,
        keys: usize,
        cluster: String,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Droppable {
    Cluster,
    Replica,
    /// By its name in `mz_objects.type`.
    Object(&'static str),
}

/// The change that a statement asks for, and its command tag.
pub(super) fn parse(statement: &[TokenWithSpan], planner: &Planner) -> SqlResult<(Change, String)> {
    let mut words = Words::new(statement);
    let tags = [
        "CREATE CLUSTER REPLICA",
        "CREATE CLUSTER",
        "ALTER CLUSTER",
        "CREATE TABLE",
        "CREATE VIEW",
        "CREATE MATERIALIZED VIEW",
        "CREATE DEFAULT INDEX",
        "CREATE INDEX",
        "ALTER SYSTEM RESTART CONTROLLER",
        "DROP CLUSTER REPLICA",
        "DROP CLUSTER",
        "DROP TABLE",
        "DROP VIEW",
        "DROP MATERIALIZED VIEW",
        "DROP INDEX",
    ];
    let tag = tags.into_iter().find(|tag| words.take(tag)).ok_or_else(|| {
        let opening: Vec<_> = statement.iter().take(3).map(|token| token.to_string()).collect();
        SqlError::unsupported(format!("{} ...", opening.join(" ")))
    })?;
    let words = &mut words;
    let change = match tag {
        "CREATE CLUSTER REPLICA" => {
            let [cluster, name] = words
                .dotted_name()?
                .try_into()
                .map_err(|_| words.unexpected("a name such as c.r"))?;
            Change::CreateReplica(cluster, checked(name)?, replica_size(words)?)
        }
        "CREATE CLUSTER" => Change::CreateCluster(checked(words.name()?)?, cluster_options(words)?),
        "ALTER CLUSTER" => {
            let name = words.name()?;
            words.expect("SET")?;
            Change::AlterCluster(name, cluster_options(words)?)
        }
        "ALTER SYSTEM RESTART CONTROLLER" => {
            let replace =
                |words: &mut Words| words.expect("REPLACE").and_then(|()| words.list(object_name));
            Change::Restart(if words.take("WITH") {
                words.list(replace)?.concat()
            } else {
                Vec::new()
            })
        }
        _ if tag.starts_with("CREATE") => create(tag, words, planner)?,
        _ => drop(tag, words)?,
    };
    words.end()?;
    Ok((change, tag.replace("DEFAULT ", "").replace(" RESTART CONTROLLER", "")))
}

fn checked(name: String) -> SqlResult<String> {
    let message = format!("a name must have from 1 to {NAME_BYTES} bytes");
    if (1..=NAME_BYTES).contains(&name.len()) {
        Ok(name)
    } else {
        Err(SqlError::new("42622", message))
    }
}

fn object_name(words: &mut Words) -> SqlResult<String> {
    match &words.dotted_name()?[..] {
        [.., schema, _] if schema != "public" => {
            Err(SqlError::unsupported(format!("an object in the schema \"{schema}\"")))
        }
        parts => checked(parts.last().cloned().unwrap_or_default()),
    }
}

fn cluster_options(words: &mut Words) -> SqlResult<ClusterOptions> {
    if words.0.peek_token_ref().token == Token::LParen {
        let mut inner = Words::new(&words.parenthesized()?);
        return cluster_options(&mut inner).and_then(|options| inner.end().map(|()| options));
    }
    let mut options = ClusterOptions::default();
    let value = |words: &mut Words| {
        words.take_token(Token::Eq);
        words.value()
    };
    loop {
        if words.take("SIZE") {
            options.size = Some(Size::parse(&value(words)?)?);
        } else if words.take("REPLICATION FACTOR") {
            let invalid = |_| {
                SqlError::new(
                    code::INVALID_PARAMETER_VALUE,
                    "REPLICATION FACTOR must be a whole number, 0 or more",
                )
            };
            options.replication_factor = Some(value(words)?.parse().map_err(invalid)?);
        } else if words.take("READ ONLY") {
            options.read_only = Some(words.flag()?);
        } else if words.take("REPLICAS") {
            options.replicas =
                Some(words.list(|words| Ok((checked(words.name()?)?, replica_size(words)?)))?);
        } else {
            return Err(words.unexpected("SIZE, REPLICATION FACTOR, READ ONLY or REPLICAS"));
        }
        if !words.take_token(Token::Comma) {
            return Ok(options);
        }
    }
}

fn replica_size(words: &mut Words) -> SqlResult<Size> {
    match cluster_options(words)? {
        ClusterOptions {
            size: Some(size),
            replication_factor: None,
            read_only: None,
            replicas: None,
        } => Ok(size),
        _ => Err(SqlError::new(code::SYNTAX_ERROR, "a replica takes SIZE, and nothing else")),
    }
}

fn drop(tag: &str, words: &mut Words) -> SqlResult<Change> {
    let kind = match tag {
        "DROP CLUSTER" => Droppable::Cluster,
        "DROP CLUSTER REPLICA" => Droppable::Replica,
        "DROP TABLE" => Droppable::Object("table"),
        "DROP VIEW" => Droppable::Object("view"),
        "DROP INDEX" => Droppable::Object("index"),
        _ => Droppable::Object("materialized-view"),
    };
    let (if_exists, mut names) = (words.take("IF EXISTS"), Vec::new());
    while names.is_empty() || words.take_token(Token::Comma) {
        names.push(if let Droppable::Object(_) = kind {
            vec![object_name(words)?]
        } else {
            words.dotted_name()?
        });
    }
    Ok(Change::Drop {
        kind,
        names,
        if_exists,
        cascade: !words.take("RESTRICT") && words.take("CASCADE"),
    })
}

fn create(tag: &str, words: &mut Words, planner: &Planner) -> SqlResult<Change> {
    let if_not_exists = words.take("IF NOT EXISTS");
    if tag.ends_with("INDEX") {
        return index(tag == "CREATE DEFAULT INDEX", if_not_exists, words, planner);
    }
    let name = object_name(words)?;
    let definition = if tag == "CREATE TABLE" {
        let (schema, not_null) = columns(words, planner)?;
        Definition::Table { schema, not_null }
    } else {
        let names = if words.0.peek_token_ref().token == Token::LParen {
            words.list(Words::name)?
        } else {
            Vec::new()
        };
        let cluster = (tag != "CREATE VIEW").then(|| cluster(words, planner)).transpose()?;
        words.expect("AS")?;
        let mut query = lower(&words.rest(), planner)?;
        if names.len() > query.schema.fields().len() {
            return Err(SqlError::new(
                code::SYNTAX_ERROR,
                "more column names are given than the query has columns",
            ));
        }
        let fields = query.schema.fields().iter().enumerate();
        query.schema = unique(
            fields
                .map(|(at, f)| {
                    (
                        names.get(at).map_or(shown_name(f.name()), |n| n).into(),
                        f.data_type().clone(),
                    )
                })
                .collect(),
        )?;
        match cluster {
            Some(cluster) => Definition::Materialized { query, cluster },
            None => Definition::View(query),
        }
    };
    Ok(Change::Create { name, unnamed: false, if_not_exists, definition })
}

fn cluster(words: &mut Words, planner: &Planner) -> SqlResult<String> {
    if words.take("IN CLUSTER") { words.name() } else { Ok(planner.cluster().into()) }
}

fn lower(query: &[TokenWithSpan], planner: &Planner) -> SqlResult<Relation> {
    let (plan, mut lowering) = (planner.plan(query, &[])?, Lowering::new(planner));
    let schema = plan.schema().inner().clone();
    Ok(Relation {
        schema,
        rel: lowering.lower(plan)?,
        objects: lowering.objects,
        table_type: TableType::View,
    })
}

fn unique(fields: Vec<(String, DataType)>) -> SqlResult<SchemaRef> {
    let mut seen = BTreeSet::new();
    match fields.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(SqlError::new(
            code::DUPLICATE_COLUMN,
            format!("column \"{name}\" specified more than once"),
        )),
        None => Ok(nullable(fields)),
    }
}

fn sql(text: &str) -> SqlResult<Tokens> {
    Ok(parse::split(text)?.concat())
}

/// Reads `(name type [NOT NULL], …)`, and gives the schema and its `NOT NULL` columns.
pub(super) fn columns(words: &mut Words, planner: &Planner) -> SqlResult<(SchemaRef, Vec<usize>)> {
    let (mut fields, mut not_null) = (Vec::new(), Vec::new());
    words.list(|words| {
        if let Some(constraint) = words.read(|parser| parser.parse_optional_table_constraint())? {
            return Err(SqlError::unsupported(constraint));
        }
        let column = words.read(|parser| parser.parse_column_def())?;
        for option in &column.options {
            match &option.option {
                ColumnOption::NotNull => not_null.push(fields.len()),
                ColumnOption::Null => {}
                other => return Err(SqlError::unsupported(other)),
            }
        }
        let typed =
            planner.plan(&sql(&format!("SELECT CAST(NULL AS {})", column.data_type))?, &[])?;
        fields.push((fold(&column.name), typed.schema().field(0).data_type().clone()));
        Ok(())
    })?;
    if fields.is_empty() {
        return Err(SqlError::unsupported("a relation with no columns"));
    }
    Ok((unique(fields)?, not_null))
}

fn index(
    default: bool,
    if_not_exists: bool,
    words: &mut Words,
    planner: &Planner,
) -> SqlResult<Change> {
    let ahead = [words.0.peek_token()];
    let unnamed = starts_with(&ahead, "ON") || starts_with(&ahead, "IN");
    let given = (!unnamed).then(|| object_name(words)).transpose()?;
    let cluster = cluster(words, planner)?;
    words.expect("ON")?;
    let on = object_name(words)?;
    let keys = if default { sql("*")? } else { words.parenthesized()? };
    let from = sql(&format!("FROM \"{}\"", on.replace('"', "\"\"")))?;
    let select = |list: &[Tokens]| {
        Ok::<_, SqlError>([&[sql("SELECT")?], list, std::slice::from_ref(&from)].concat().concat())
    };
    let key_schema =
        planner.plan(&select(std::slice::from_ref(&keys))?, &[])?.schema().inner().clone();
    let query =
        lower(&select(&if default { vec![keys] } else { vec![keys, sql(", *")?] })?, planner)?;
    let names = key_schema
        .fields()
        .iter()
        .map(|field| shown_name(field.name()).replace("?column?", "expr"));
    let suggested = if default { "primary".into() } else { names.collect::<Vec<_>>().join("_") };
    let name = given.unwrap_or_else(|| format!("{on}_{suggested:.100}_idx"));
    Ok(Change::Create {
        name,
        unnamed,
        if_not_exists,
        definition: Definition::Index { query, keys: key_schema.fields().len(), cluster },
    })
}
