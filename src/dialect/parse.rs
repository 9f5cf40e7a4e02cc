//! Splits a script, binds parameters and parses statements, all within the limits.

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::guards::statement_size;
use super::words::Words;
use crate::pg::tokens::{Tokens, tokenize};
use crate::pg::{SqlError, SqlResult, Type, Value, code};

/// The most parameters that the wire can carry.
const PARAMETERS: usize = u16::MAX as usize;

/// The statements of a script, without white space and comments.
pub(crate) fn split(sql: &str) -> SqlResult<Vec<Tokens>> {
    statement_size::check_length(sql.len())?;
    let tokens = tokenize(sql)?;
    let statements =
        tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    statements
        .map(|tokens| statement_size::check_tokens(tokens).map(|()| tokens.to_vec()))
        .collect()
}

/// Parses one whole statement.
pub(crate) fn statement(tokens: &[TokenWithSpan]) -> SqlResult<Statement> {
    let mut words = Words::new(tokens);
    let statement = words.read(|parser| parser.parse_statement())?;
    words.end()?;
    statement_size::check_tree(&statement)?;
    Ok(statement)
}

fn parameter_number(token: &TokenWithSpan) -> Option<usize> {
    let Token::Placeholder(name) = &token.token else { return None };
    name.strip_prefix('$')?.parse().ok()
}

/// The highest `$n`.
pub(crate) fn parameter_count(tokens: &[TokenWithSpan]) -> SqlResult<usize> {
    match tokens.iter().filter_map(parameter_number).max().unwrap_or(0) {
        count if count > PARAMETERS => Err(no_parameter(count)),
        count => Ok(count),
    }
}

fn no_parameter(number: usize) -> SqlError {
    SqlError::new(code::UNDEFINED_PARAMETER, format!("there is no parameter ${number}"))
}

/// Puts each parameter's value in its place, as one string token that is never read as SQL.
/// A parameter given as `None` keeps its placeholder.
pub(crate) fn bind(
    tokens: &[TokenWithSpan],
    values: &[Option<(Type, Value)>],
) -> SqlResult<Tokens> {
    let (mut bound, mut bytes) = (Vec::with_capacity(tokens.len()), 0);
    for token in tokens {
        let value = parameter_number(token)
            .map(|n| values.get(n.wrapping_sub(1)).ok_or_else(|| no_parameter(n)));
        let Some((ty, value)) = value.transpose()?.and_then(Option::as_ref) else {
            bound.push(token.clone());
            continue;
        };
        let text = value.to_text(ty);
        bytes += text.as_ref().map_or(0, String::len);
        statement_size::check_length(bytes / 16)?;
        let bare = *ty == Type::Text && text.is_some();
        let literal = TokenWithSpan::new(
            text.map_or(Token::make_keyword("NULL"), Token::SingleQuotedString),
            token.span,
        );
        let frame =
            if bare { vec![literal.clone()] } else { tokenize(&format!("CAST(0 AS {ty})"))? };
        bound.extend(
            frame
                .into_iter()
                .map(|t| if matches!(t.token, Token::Number(..)) { literal.clone() } else { t }),
        );
    }
    Ok(bound)
}
