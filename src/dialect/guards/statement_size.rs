//! Refuses statements that would exhaust the stack or the planner, before either is at risk.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, ObjectName, OrderByKind, Query, Select, Statement, Visit, Visitor,
    visit_expressions,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::pg::{SqlError, SqlResult, code};

/// Bytes in a statement.
pub(crate) const SQL_BYTES: usize = 1 << 20;
/// Operators, calls and parentheses on any path into an expression.
const DEPTH: usize = 500;
/// The parser's own limit. It goes down more than one level for some of ours.
pub(super) const PARSER_DEPTH: usize = 2 * DEPTH;
/// Tokens on any such path. Several go to one level of the tree, which is measured once it exists.
const TOKEN_DEPTH: usize = 10 * DEPTH;
/// Queries within queries.
const QUERY_DEPTH: usize = 32;
/// Items in a select list, a `GROUP BY` or an `ORDER BY`, as in PostgreSQL.
const ITEMS: usize = 1664;
/// A select list's items times the terms in it and its `GROUP BY`. The planner takes them in pairs,
/// in one step.
const ITEM_TERMS: usize = 3_000_000;
/// Items in a `CUBE`, as in PostgreSQL, and in a `GROUP BY` with grouping sets, as in DataFusion.
const CUBE_ITEMS: usize = 12;
const GROUPING_ITEMS: usize = 64;
/// Relations and set operations, counting a `WITH` query each time it is used.
const RELATIONS: u64 = 256;
/// Nested constructs that the planner expands by repeating an operand.
const REPEATERS: usize = 8;
/// Subqueries in expressions, within one another. Planning takes twice as long for each.
const SUBQUERY_DEPTH: usize = 10;

pub(super) fn too_complex(what: &str, limit: impl std::fmt::Display) -> SqlError {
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
                Keyword::NoKeyword | Keyword::WHEN | Keyword::THEN => {}
                _ => level.0 += 1,
            },
            Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => level.0 += 1,
        }
        if level.0 + level.1 > TOKEN_DEPTH || outer.len() > DEPTH {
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
    subqueries: usize,
    depth: usize,
}

fn at_most(limit: usize, count: usize, what: &str) -> ControlFlow<SqlError> {
    match count > limit {
        true => ControlFlow::Break(too_complex(&format!("the limit on {what}"), limit)),
        false => ControlFlow::Continue(()),
    }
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

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. })
}

impl Visitor for Expansion {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<SqlError> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *cte.query, cte.alias.name.value.to_lowercase());
        }
        if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_ref().map(|it| &it.kind) {
            at_most(ITEMS, keys.len(), "items in an ORDER BY")?;
        }
        self.weights.push(0);
        at_most(QUERY_DEPTH, self.weights.len() - 1, "queries within queries")
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<SqlError> {
        at_most(ITEMS, select.projection.len(), "items in a select list")?;
        let GroupByExpr::Expressions(keys, _) = &select.group_by else {
            return ControlFlow::Continue(());
        };
        let (mut items, mut limit) = (0, ITEMS);
        for key in keys {
            items += match key {
                Expr::Cube(sets) | Expr::Rollup(sets) => sets.iter().map(Vec::len).sum(),
                _ => 1,
            };
            if let Expr::Cube(sets) = key {
                at_most(CUBE_ITEMS, sets.len(), "items in a CUBE")?;
            }
            if matches!(key, Expr::Cube(_) | Expr::Rollup(_) | Expr::GroupingSets(_)) {
                limit = GROUPING_ITEMS;
            }
        }
        at_most(limit, items, "items in this GROUP BY")
    }

    fn post_visit_select(&mut self, select: &Select) -> ControlFlow<SqlError> {
        let mut terms = 0;
        let mut count = |_: &Expr| {
            terms += 1;
            ControlFlow::<SqlError>::Continue(())
        };
        visit_expressions(&select.projection, &mut count)?;
        visit_expressions(&select.group_by, &mut count)?;
        at_most(
            ITEM_TERMS,
            select.projection.len() * terms,
            "a select list's items times its terms",
        )
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<SqlError> {
        let weight = self.weights.pop().unwrap_or(0).max(1);
        let Some(name) = self.names.get(&std::ptr::from_ref(query)) else {
            return self.add(weight);
        };
        let known = self.named.entry(name.clone()).or_default();
        *known = weight.max(*known);
        at_most(RELATIONS as usize, self.named.len(), "WITH queries")
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<SqlError> {
        let name = name.0.last().and_then(|part| part.as_ident()).map(|i| i.value.to_lowercase());
        self.add(name.and_then(|name| self.named.get(&name).copied()).unwrap_or(1))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<SqlError> {
        self.repeaters += usize::from(repeats_operand(expr));
        self.subqueries += usize::from(is_subquery(expr));
        at_most(SUBQUERY_DEPTH, self.subqueries, "nested subqueries in expressions")?;
        // The innermost expression is an operand.
        at_most(DEPTH, self.depth, "an expression's depth")?;
        self.depth += 1;
        at_most(REPEATERS, self.repeaters, "nested COALESCE, BETWEEN and IN")
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<SqlError> {
        self.repeaters -= usize::from(repeats_operand(expr));
        self.subqueries -= usize::from(is_subquery(expr));
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
