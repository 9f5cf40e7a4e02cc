//! Reads the statements that sqlparser does not know, a word at a time.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::guards::parsing;
use super::tree::fold;
use crate::pg::tokens::Tokens;
use crate::pg::{SqlError, SqlResult, Type, Value, code};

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

    /// Has sqlparser read something that may hold an expression or a query.
    pub fn read<T>(
        &mut self,
        read: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
    ) -> SqlResult<T> {
        let rest = (self.0.index()..).map(|at| self.0.token_at(at));
        let rest = Vec::from_iter(rest.take_while(|token| token.token != Token::EOF).cloned());
        let (value, taken) = parsing::metered(rest, |parser| Ok((read(parser)?, parser.index())))?;
        (0..taken).for_each(|_| self.0.advance_token());
        Ok(value)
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
        let (inner, mut depth) = (self.parenthesized()?, 0);
        if inner.is_empty() {
            return Ok(Vec::new());
        }
        let parts = inner.split(|token| {
            depth += i32::from(matches!(token.token, Token::LParen | Token::LBracket));
            depth -= i32::from(matches!(token.token, Token::RParen | Token::RBracket));
            depth == 0 && token.token == Token::Comma
        });
        let read = |part| {
            let mut words = Self::new(part);
            item(&mut words).and_then(|item| words.end().map(|()| item))
        };
        parts.map(read).collect()
    }

    /// Reads `[=] true | false`, where nothing at all means true.
    pub fn flag(&mut self) -> SqlResult<bool> {
        self.take_token(Token::Eq);
        if self.is_done() {
            return Ok(true);
        }
        Ok(Value::parse(&self.value()?, &Type::Bool)? == Value::Bool(true))
    }

    pub fn rest(&mut self) -> Tokens {
        std::iter::from_fn(|| Some(self.0.next_token()).filter(|token| token.token != Token::EOF))
            .collect()
    }
}
