//! Prepared statements: the types of their parameters and columns, found without running them.

use super::rows::{Columns, columns_of};
use super::{Session, Statement};
use crate::dialect::parse;
use crate::dialect::words::{Words, starts_with};
use crate::pg::tokens::Tokens;
use crate::pg::{SqlError, SqlResult, Type, Value, code};

/// A statement that waits for its parameters. It is planned anew each time it runs, so it
/// never holds a stale snapshot.
#[derive(Debug)]
pub(crate) struct Prepared {
    /// Empty for an empty query.
    tokens: Tokens,
    pub parameters: Vec<Type>,
}

impl Prepared {
    pub fn bind(&self, values: Vec<Value>) -> SqlResult<Option<Statement>> {
        let values: Vec<_> = self.parameters.iter().cloned().zip(values).map(Some).collect();
        (!self.tokens.is_empty())
            .then(|| Statement::parse(&parse::bind(&self.tokens, &values)?))
            .transpose()
    }

    /// The statement with a stand-in for each parameter, to learn its columns.
    pub fn sample(&self) -> SqlResult<Option<Statement>> {
        self.bind(self.parameters.iter().map(stand_in).collect())
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        256 + self
            .tokens
            .iter()
            .map(|token| size_of_val(token) + token.to_string().len())
            .sum::<usize>()
    }
}

/// Not NULL where DataFusion looks at the value while planning, as in `generate_series`.
fn stand_in(ty: &Type) -> Value {
    if ty.is_integer() { Value::Int(1) } else { Value::Null }
}

impl Session {
    /// Reads one statement. A parameter whose type is not `given` takes it from its place in the
    /// statement, or else is text.
    pub async fn prepare(
        &mut self,
        sql: &str,
        mut given: Vec<Option<Type>>,
    ) -> SqlResult<Prepared> {
        let mut statements = parse::split(sql)?;
        if statements.len() > 1 {
            return Err(SqlError::new(
                code::SYNTAX_ERROR,
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        let tokens = statements.pop().unwrap_or_default();
        given.resize(parse::parameter_count(&tokens)?.max(given.len()), None);
        if given.contains(&None) {
            let known: Vec<_> =
                given.iter().map(|ty| ty.clone().map(|ty| (ty.clone(), stand_in(&ty)))).collect();
            // If this fails, planning with text fails too, and that error is the one to show.
            let inferred = self.infer(&parse::bind(&tokens, &known)?).await.unwrap_or_default();
            for (number, ty) in (1..).zip(&mut given).filter(|(_, ty)| ty.is_none()) {
                *ty = inferred.get(&format!("${number}")).and_then(Option::as_ref).map(Type::of);
            }
        }
        let prepared = Prepared {
            tokens,
            parameters: given.into_iter().map(|ty| ty.unwrap_or(Type::Text)).collect(),
        };
        prepared.sample()?.map_or(Ok(()), |statement| self.check_not_failed(&statement))?;
        Ok(prepared)
    }

    async fn infer(&mut self, tokens: &Tokens) -> SqlResult<InferredTypes> {
        let statement = match Statement::parse(tokens)? {
            Statement::Declare { source, .. } | Statement::Copy { source, .. } => *source,
            other => other,
        };
        let (Statement::Query(query)
        | Statement::Write(query)
        | Statement::Subscribe { query, .. }) = statement
        else {
            return Ok(InferredTypes::new());
        };
        let planner = self.planner().await?;
        let plan = planner.plan_untyped(&query, &[])?.0;
        let mut types = plan.get_parameter_types()?;
        // DataFusion does not look at a cast, or at `LIMIT`.
        for (at, token) in
            query.iter().enumerate().filter(|(_, token)| token.to_string().starts_with('$'))
        {
            let counts = at > 0
                && ["LIMIT", "OFFSET"].iter().any(|word| starts_with(&query[at - 1..], word));
            let mut after = Words::new(&query[at + 1..query.len().min(at + 9)]);
            let in_cast = at > 1 && starts_with(&query[at - 2..], "CAST") && after.take("AS");
            let is_cast = in_cast
                || after.take_token(datafusion::sql::sqlparser::tokenizer::Token::DoubleColon);
            let cast = is_cast
                .then(|| after.0.parse_data_type().ok())
                .flatten()
                .and_then(|ty| Type::named(&ty.to_string()));
            if let Some(ty) = cast.or(counts.then_some(Type::Int8)) {
                types.insert(token.to_string(), Some(ty.arrow()));
            }
        }
        Ok(types)
    }

    /// The columns that the statement would give, if it gives rows.
    pub async fn describe(&mut self, statement: &Statement) -> SqlResult<Option<Columns>> {
        self.check_not_failed(statement)?;
        Ok(Some(match statement {
            Statement::Query(query) | Statement::Subscribe { query, .. } => {
                let planner = self.planner().await?;
                let plan = planner.analyze(planner.plan_untyped(query, &[])?.0)?;
                match statement {
                    Statement::Subscribe { options, .. } => options.columns(&plan),
                    _ => columns_of(plan.schema().as_arrow()),
                }
            }
            Statement::Explain(_) => vec![("QUERY PLAN".into(), Type::Text)],
            Statement::Show(name) => self.show(name.as_deref())?.columns,
            Statement::Fetch { name, .. } => self.cursor_columns(name)?,
            _ => return Ok(None),
        }))
    }
}

type InferredTypes = std::collections::HashMap<String, Option<arrow::datatypes::DataType>>;
