//! Statements as tokens: splitting a script, binding parameters, and parsing within the limits.

use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::limits;
use super::dialect::syntax::fold;
use super::error::{SqlError, SqlResult, code};
use super::types::{Type, Value};

pub(crate) type Tokens = Vec<TokenWithSpan>;

/// The most parameters that the wire can carry.
const PARAMETERS: usize = u16::MAX as usize;

pub(crate) fn tokenize(sql: &str) -> SqlResult<Tokens> {
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize_with_location();
    let mut tokens = tokens
        .map_err(|error| SqlError::new(code::SYNTAX_ERROR, format!("syntax error: {error}")))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    Ok(tokens)
}

/// The statements of a script, without white space and comments.
pub(crate) fn split(sql: &str) -> SqlResult<Vec<Tokens>> {
    limits::check_length(sql.len())?;
    let tokens = tokenize(sql)?;
    let statements =
        tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    statements.map(|tokens| limits::check_tokens(tokens).map(|()| tokens.to_vec())).collect()
}

/// The statements of a script as written. Text that cannot be split is left whole, for a server
/// to judge.
#[cfg(feature = "testdrive")]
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

/// Parses one whole statement.
pub(crate) fn parse(tokens: &[TokenWithSpan]) -> SqlResult<Statement> {
    let mut words = Words::new(tokens);
    let statement = words.0.parse_statement()?;
    words.end()?;
    limits::check_tree(&statement)?;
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
        limits::check_length(bytes / 16)?;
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

/// Whether `tokens` start with these keywords.
pub(crate) fn starts_with(tokens: &[TokenWithSpan], phrase: &str) -> bool {
    phrase
        .split(' ')
        .enumerate()
        .all(|(at, word)| tokens.get(at).is_some_and(|token| is_word(token, word)))
}

fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    let Token::Word(own) = &token.token else { return false };
    own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word)
}

/// Reads the statements that sqlparser does not know, a word at a time.
pub(crate) struct Words(pub Parser<'static>);

impl Words {
    pub fn new(tokens: &[TokenWithSpan]) -> Self {
        Self(Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens.to_vec()))
    }

    /// Takes the keywords of `phrase` if they all come next.
    pub fn take(&mut self, phrase: &str) -> bool {
        let found = phrase
            .split(' ')
            .enumerate()
            .all(|(at, word)| is_word(self.0.peek_nth_token_ref(at), word));
        if found {
            phrase.split(' ').for_each(|_| self.0.advance_token());
        }
        found
    }

    pub fn take_token(&mut self, token: Token) -> bool {
        self.0.consume_token(&token)
    }

    pub fn unexpected(&self, expected: &str) -> SqlError {
        let found = self.0.peek_token_ref();
        let message = format!(
            "syntax error: Expected: {expected}, found: {:.100}{}",
            found.to_string(),
            found.span.start
        );
        SqlError::new(code::SYNTAX_ERROR, message)
    }

    pub fn expect(&mut self, phrase: &str) -> SqlResult<()> {
        if self.take(phrase) { Ok(()) } else { Err(self.unexpected(phrase)) }
    }

    pub fn is_done(&self) -> bool {
        self.0.peek_token_ref().token == Token::EOF
    }

    pub fn end(&self) -> SqlResult<()> {
        if self.is_done() { Ok(()) } else { Err(self.unexpected("end of statement")) }
    }

    pub fn name(&mut self) -> SqlResult<String> {
        Ok(fold(&self.0.parse_identifier()?))
    }

    /// A name with any dots in it.
    pub fn dotted_name(&mut self) -> SqlResult<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.take_token(Token::Period) {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    /// A setting's value: a string, a word, or a number with or without a unit.
    pub fn value(&mut self) -> SqlResult<String> {
        let sign = if self.take_token(Token::Minus) { "-" } else { "" };
        let value = match self.0.peek_token().token {
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::Number(text, _) => text,
            Token::Word(_) => return Ok(format!("{sign}{}", self.dotted_name()?.join("."))),
            _ => return Err(self.unexpected("a value")),
        };
        self.0.advance_token();
        Ok(format!("{sign}{value}"))
    }

    /// The tokens between the parentheses that come next.
    pub fn parenthesized(&mut self) -> SqlResult<Tokens> {
        self.0.expect_token(&Token::LParen)?;
        let (mut inner, mut depth) = (Vec::new(), 0);
        loop {
            let token = self.0.next_token();
            match token.token {
                Token::EOF => return Err(self.unexpected(")")),
                Token::RParen if depth == 0 => return Ok(inner),
                Token::RParen => depth -= 1,
                Token::LParen => depth += 1,
                _ => {}
            }
            inner.push(token);
        }
    }

    /// Reads `(item, item, …)`.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> SqlResult<T>,
    ) -> SqlResult<Vec<T>> {
        let (mut inner, mut items) = (Self::new(&self.parenthesized()?), Vec::new());
        while !inner.is_done() {
            if !items.is_empty() {
                inner.0.expect_token(&Token::Comma)?;
            }
            items.push(item(&mut inner)?);
        }
        Ok(items)
    }

    /// Reads `[=] true | false`, where nothing at all means true.
    pub fn flag(&mut self) -> SqlResult<bool> {
        self.take_token(Token::Eq);
        if self.is_done() || self.0.peek_token_ref().token == Token::Comma {
            return Ok(true);
        }
        Ok(Value::parse(&self.value()?, &Type::Bool)? == Value::Bool(true))
    }

    pub fn rest(&mut self) -> Tokens {
        std::iter::from_fn(|| Some(self.0.next_token()).filter(|token| token.token != Token::EOF))
            .collect()
    }
}
