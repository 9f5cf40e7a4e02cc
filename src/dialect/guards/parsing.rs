//! Bounds the parser's work. It tries one reading after another at each level of a statement, which
//! can double its time with every level.

use std::any::TypeId;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{Dialect, PostgreSqlDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

use super::allowance::checkpoint;
use super::statement_size::{PARSER_DEPTH, too_complex};
use crate::pg::tokens::Tokens;
use crate::pg::{SqlError, SqlResult};

/// The questions that the parser may ask of its dialect: for any statement, and for each token.
const STEPS: usize = 1_000_000;
const STEPS_A_TOKEN: usize = 50;

/// PostgreSQL's dialect, which stops the parser at any question once it has had its steps.
#[derive(Debug)]
struct Metered {
    steps_left: Cell<usize>,
}

/// Runs `read` on a parser of `tokens`, until it ends, is interrupted or has taken too many steps.
pub(crate) fn metered<T>(
    tokens: Tokens,
    read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> SqlResult<T> {
    let dialect = Metered { steps_left: Cell::new(STEPS + STEPS_A_TOKEN * tokens.len()) };
    let parser = Parser::new(&dialect).with_recursion_limit(PARSER_DEPTH);
    let mut parser = parser.with_tokens_with_locations(tokens);
    match catch_unwind(AssertUnwindSafe(|| read(&mut parser))) {
        Ok(result) => Ok(result?),
        Err(cause) => Err(*cause.downcast().unwrap_or_else(|other| resume_unwind(other))),
    }
}

impl Metered {
    /// Most questions cannot fail, and the parser takes an error as a reason to try another
    /// reading, so only unwinding gets out of it. That runs no panic hook.
    fn step(&self) -> PostgreSqlDialect {
        let left = self.steps_left.replace(self.steps_left.get().saturating_sub(1));
        let stop: Option<SqlError> = match left {
            0 => Some(too_complex("the limit on steps to parse it", STEPS)),
            _ => checkpoint().err().map(Into::into),
        };
        match stop {
            Some(error) if cfg!(panic = "unwind") => resume_unwind(Box::new(error)),
            _ => PostgreSqlDialect {},
        }
    }
}

macro_rules! forward {
    ($($name:ident)*) => { $(forward!($name() -> bool);)* };
    ($name:ident($($arg:ident: $ty:ty)?) -> $result:ty) => {
        fn $name(&self $(, $arg: $ty)?) -> $result {
            self.step().$name($($arg)?)
        }
    };
}

/// Has each method that `PostgreSqlDialect` overrides, but for those that only the tokenizer calls.
impl Dialect for Metered {
    /// If any expression could name an argument, each argument would be parsed twice.
    fn supports_named_fn_args_with_expr_name(&self) -> bool {
        false
    }

    forward!(dialect() -> TypeId);
    forward!(get_next_precedence(parser: &Parser) -> Option<Result<u8, ParserError>>);
    forward!(identifier_quote_style(name: &str) -> Option<char>);
    forward!(is_identifier_part(letter: char) -> bool);
    forward!(is_identifier_start(letter: char) -> bool);
    forward!(is_reserved_for_identifier(keyword: Keyword) -> bool);
    forward!(prec_value(precedence: Precedence) -> u8);
    forward! {
        allow_extract_custom allow_extract_single_quotes supports_alter_column_type_using
        supports_array_typedef_with_brackets supports_bitwise_shift_operators
        supports_comma_separated_trim supports_comment_on supports_comment_optimizer_hint
        supports_create_index_with_clause supports_create_table_like_parenthesized
        supports_empty_projections supports_explain_with_utility_options
        supports_factorial_operator supports_filter_during_aggregation supports_geometric_types
        supports_group_by_expr supports_insert_table_alias supports_interval_options
        supports_listen_notify supports_load_extension supports_named_fn_args_with_colon_operator
        supports_notnull_operator supports_select_wildcard_with_alias supports_set_names
        supports_xml_expressions
    }
    // It does not override these, but they are asked in each query and each expression.
    forward!(supports_from_first_select() -> bool);
    forward!(parse_prefix(parser: &mut Parser) -> Option<Result<Expr, ParserError>>);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pg::code;
    use crate::pg::tokens::tokenize;

    fn parse(sql: &str) -> SqlResult<String> {
        metered(tokenize(sql)?, |parser| parser.parse_statement()).map(|tree| tree.to_string())
    }

    #[test]
    fn nesting_that_the_parser_would_retry_for_ever_is_refused() {
        let nests = [
            "SELECT CAST(",
            "SELECT position(",
            "((SELECT * FROM ",
            "((SELECT FROM ",
            "((DELETE FROM ",
            "(UPDATE t JOIN ",
        ];
        let work = move || {
            for nest in nests {
                let sql = match nest.strip_prefix("SELECT ") {
                    Some(call) => format!("SELECT {}", call.repeat(30)),
                    None => format!("SELECT * FROM {}", nest.repeat(30)),
                };
                assert_eq!(parse(&sql).unwrap_err().code, code::STATEMENT_TOO_COMPLEX, "{nest}");
            }
            let calls = format!("SELECT {}1{}", "abs(".repeat(100), ")".repeat(100));
            assert_eq!(parse(&calls).unwrap(), calls);
        };
        std::thread::Builder::new().stack_size(256 << 20).spawn(work).unwrap().join().unwrap();
    }
}
