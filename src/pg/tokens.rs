//! SQL text as tokens, and a script as its statements.

use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{SqlError, SqlResult, code};

pub(crate) type Tokens = Vec<TokenWithSpan>;

pub(crate) fn tokenize(sql: &str) -> SqlResult<Tokens> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location();
    let mut tokens = tokens
        .map_err(|error| SqlError::new(code::SYNTAX_ERROR, format!("syntax error: {error}")))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// The statements of a script as written. Text that cannot be split is left whole, for a server
/// to judge.
pub(crate) fn split_text(sql: &str) -> Vec<&str> {
    let Ok(tokens) = tokenize(sql) else { return vec![sql] };
    let lines: Vec<_> = sql.split_inclusive('\n').collect();
    let offset = |token: &TokenWithSpan| {
        let line = lines.get(token.span.start.line as usize - 1)?;
        let (column, _) = line.char_indices().nth(token.span.start.column as usize - 1)?;
        Some(line.as_ptr().addr() - sql.as_ptr().addr() + column)
    };
    let statements = tokens.split_inclusive(|token| token.token == Token::SemiColon);
    let text = |tokens: &[TokenWithSpan]| {
        let end = tokens
            .last()
            .filter(|last| last.token == Token::SemiColon)
            .map_or(Some(sql.len()), offset)?;
        sql.get(offset(tokens.first()?)?..end).filter(|text| !text.is_empty())
    };
    statements.filter_map(text).collect()
}
