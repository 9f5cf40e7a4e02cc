//! Refuses statements that would exhaust the stack or the planner, before either is at risk.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Statement, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::sql::error::{SqlError, SqlResult, code};

/// Bytes in a statement.
pub(crate) const SQL_BYTES: usize = 1 << 20;
/// Operators on any path into an expression. The parser limits parentheses, but not `1+1+…`.
const DEPTH: usize = 500;
/// Relations and set operations, counting a `WITH` query each time it is used.
const RELATIONS: u64 = 256;
/// Nested constructs that the planner expands by repeating an operand.
const REPEATERS: usize = 8;

fn too_complex(what: &str, limit: impl std::fmt::Display) -> SqlError {
    SqlError::new(
        code::STATEMENT_TOO_COMPLEX,
        format!("the statement is too complex: {what} is {limit}"),
    )
}

pub(crate) fn check_length(bytes: usize) -> SqlResult<()> {
    if bytes <= SQL_BYTES {
        return Ok(());
    }
    let message = format!("the statement is too long: {bytes} bytes, and the limit is {SQL_BYTES}");
    Err(SqlError::new(code::PROGRAM_LIMIT_EXCEEDED, message))
}

/// Bounds the depth of the tree that `tokens` would parse to. Dropping a tree recurses too, so
/// this cannot wait for the tree.
pub(crate) fn check_tokens(tokens: &[TokenWithSpan]) -> SqlResult<()> {
    /// One level of brackets: operators since the last comma, the deepest bracket among them,
    /// and the deepest earlier item.
    #[derive(Default)]
    struct Level(usize, usize, usize);
    let (mut level, mut outer, mut combined) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                outer.push(std::mem::take(&mut level))
            }
            Token::RParen | Token::RBracket | Token::RBrace => {
                let depth = level.2.max(level.0 + level.1);
                level = outer.pop().unwrap_or_default();
                level = Level(level.0 + 1, level.1.max(depth), level.2);
            }
            Token::Comma => level = Level(0, 0, level.2.max(level.0 + level.1)),
            Token::Word(word) => match word.keyword {
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::JOIN => {
                    combined += 1
                }
                Keyword::SELECT => level = Level(0, 0, level.2.max(level.0 + level.1)),
                Keyword::NoKeyword | Keyword::WHEN | Keyword::THEN => {}
                _ => level.0 += 1,
            },
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => level.0 += 1,
        }
        if level.0 + level.1 + outer.len() > DEPTH {
            return Err(too_complex("the limit on an expression's depth", DEPTH));
        }
        if combined > RELATIONS {
            return Err(too_complex("the limit on joins and set operations", RELATIONS));
        }
    }
    Ok(())
}

/// Bounds the plan that a short statement can expand to.
pub(crate) fn check_tree(statement: &Statement) -> SqlResult<()> {
    match statement.visit(&mut Expansion { weights: vec![0], ..Expansion::default() }) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(()),
    }
}

#[derive(Default)]
struct Expansion {
    /// How many relations each open query has read so far.
    weights: Vec<u64>,
    names: HashMap<*const Query, String>,
    named: HashMap<String, u64>,
    repeaters: usize,
}

impl Expansion {
    fn add(&mut self, weight: u64) -> ControlFlow<SqlError> {
        let Some(total) = self.weights.last_mut() else { return ControlFlow::Continue(()) };
        *total += weight;
        if *total > RELATIONS {
            return ControlFlow::Break(too_complex("the limit on relations read", RELATIONS));
        }
        ControlFlow::Continue(())
    }
}

fn repeats_operand(expr: &Expr) -> bool {
    match expr {
        Expr::Function(function) => {
            let name = function.name.to_string().to_ascii_lowercase();
            ["coalesce", "nvl", "nvl2", "ifnull", "percentile_cont"].contains(&name.as_str())
        }
        _ => matches!(
            expr,
            Expr::Between { .. } | Expr::InList { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. }
        ),
    }
}

impl Visitor for Expansion {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<SqlError> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *cte.query, cte.alias.name.value.to_lowercase());
        }
        self.weights.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<SqlError> {
        let weight = self.weights.pop().unwrap_or(0).max(1);
        let Some(name) = self.names.get(&std::ptr::from_ref(query)) else {
            return self.add(weight);
        };
        let known = self.named.entry(name.clone()).or_default();
        *known = weight.max(*known);
        match self.named.len() as u64 > RELATIONS {
            true => ControlFlow::Break(too_complex("the limit on WITH queries", RELATIONS)),
            false => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<SqlError> {
        let name = name.0.last().and_then(|part| part.as_ident()).map(|i| i.value.to_lowercase());
        self.add(name.and_then(|name| self.named.get(&name).copied()).unwrap_or(1))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<SqlError> {
        self.repeaters += usize::from(repeats_operand(expr));
        match self.repeaters > REPEATERS {
            true => ControlFlow::Break(too_complex(
                "the limit on nested COALESCE, BETWEEN and IN",
                REPEATERS,
            )),
            false => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<SqlError> {
        self.repeaters -= usize::from(repeats_operand(expr));
        ControlFlow::Continue(())
    }
}
