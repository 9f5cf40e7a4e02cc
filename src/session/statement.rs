//! Tells statements apart, and reads those that are about the session itself.

use std::time::Duration;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::publisher::Options;
use crate::dialect::parse;
use crate::dialect::words::{Words, starts_with};
use crate::pg::tokens::Tokens;
use crate::pg::{Interval, SqlError, SqlResult, code};

#[derive(Debug)]
pub(crate) enum Statement {
    Query(Tokens),
    Explain(Tokens),
    /// `INSERT` or `DELETE`.
    Write(Tokens),
    /// `CREATE`, `DROP` or `ALTER`, for the engine.
    Define(Tokens),
    Subscribe {
        query: Tokens,
        options: Options,
        by_episode: bool,
    },
    Copy {
        source: Box<Statement>,
        format: CopyFormat,
        header: bool,
    },
    Begin {
        read_only: Option<bool>,
    },
    SetTransaction {
        read_only: Option<bool>,
    },
    /// Sets the default for later transactions.
    SetCharacteristics {
        read_only: Option<bool>,
    },
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    Commit,
    Rollback,
    /// No value resets it, and no name resets all.
    Set {
        name: Option<String>,
        value: Option<String>,
        local: bool,
    },
    AlterSystem {
        name: Option<String>,
        value: Option<String>,
    },
    /// Ends the live run of the replica with this name.
    Retire(String),
    Show(Option<String>),
    Declare {
        name: String,
        source: Box<Statement>,
    },
    Fetch {
        name: String,
        count: usize,
        timeout: Option<Duration>,
    },
    Close(Option<String>),
    Deallocate(Option<String>),
    DiscardAll,
    /// Accepted, with this tag, because it asks for what already holds.
    Satisfied(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyFormat {
    Text,
    Csv,
    Binary,
}

impl Statement {
    pub fn parse(tokens: &[TokenWithSpan]) -> SqlResult<Self> {
        let any = |phrases: &[&str]| phrases.iter().any(|phrase| starts_with(tokens, phrase));
        if any(&["SELECT", "WITH", "VALUES"])
            || tokens.first().is_some_and(|t| t.token == Token::LParen)
        {
            if !starts_with(tokens, "WITH MUTUALLY") {
                parse::statement(tokens)?;
            }
            return Ok(Self::Query(tokens.to_vec()));
        }
        if any(&["INSERT", "DELETE"]) {
            return parse::statement(tokens).map(|_| Self::Write(tokens.to_vec()));
        }
        if any(&["CREATE", "DROP", "ALTER"])
            && !any(&["ALTER SYSTEM SET", "ALTER SYSTEM RESET", "ALTER SYSTEM RETIRE"])
        {
            return Ok(Self::Define(tokens.to_vec()));
        }
        let mut words = Words::new(tokens);
        match Self::read(&mut words)? {
            Some(statement) => words.end().map(|()| statement),
            None => parse::statement(tokens)
                .and(Err(SqlError::unsupported(tokens[0].to_string().to_uppercase()))),
        }
    }

    fn read(words: &mut Words) -> SqlResult<Option<Self>> {
        let name_or_all =
            |words: &mut Words| (!words.take("ALL")).then(|| setting_name(words)).transpose();
        Ok(Some(if words.take("BEGIN") || words.take("START TRANSACTION") {
            let _ = words.take("WORK") || words.take("TRANSACTION");
            Self::Begin { read_only: read_only(words)? }
        } else if words.take("COMMIT") || words.take("END") {
            let _ = words.take("WORK") || words.take("TRANSACTION");
            Self::Commit
        } else if words.take("ROLLBACK") || words.take("ABORT") {
            let _ = words.take("WORK") || words.take("TRANSACTION");
            if words.take("TO") { Self::RollbackTo(savepoint(words)?) } else { Self::Rollback }
        } else if words.take("SAVEPOINT") {
            Self::Savepoint(words.name()?)
        } else if words.take("RELEASE") {
            Self::Release(savepoint(words)?)
        } else if words.take("ALTER SYSTEM SET") {
            Self::AlterSystem { name: Some(setting_name(words)?), value: assigned(words)? }
        } else if words.take("ALTER SYSTEM RESET") {
            Self::AlterSystem { name: name_or_all(words)?, value: None }
        } else if words.take("ALTER SYSTEM RETIRE") {
            words.expect("REPLICA")?;
            Self::Retire(words.value()?)
        } else if words.take("SET TRANSACTION") {
            Self::SetTransaction { read_only: read_only(words)? }
        } else if words.take("SET SESSION CHARACTERISTICS AS TRANSACTION") {
            Self::SetCharacteristics { read_only: read_only(words)? }
        } else if words.take("SET") {
            let local = !words.take("SESSION") && words.take("LOCAL");
            Self::Set { name: Some(setting_name(words)?), value: assigned(words)?, local }
        } else if words.take("RESET") {
            Self::Set { name: name_or_all(words)?, value: None, local: false }
        } else if words.take("SHOW") {
            Self::Show(name_or_all(words)?)
        } else if words.take("EXPLAIN") {
            Self::Explain(words.rest())
        } else if words.take("TABLE") {
            Self::Query(select_all(words)?.0)
        } else if words.take("SUBSCRIBE") {
            subscribe(words)?
        } else if words.take("COPY") {
            copy(words)?
        } else if words.take("DECLARE") {
            let name = words.name()?;
            words.take("NO SCROLL");
            words.expect("CURSOR")?;
            words.take("WITHOUT HOLD");
            words.expect("FOR")?;
            Self::Declare { name, source: source(&words.rest())? }
        } else if words.take("FETCH") {
            fetch(words)?
        } else if words.take("CLOSE") {
            Self::Close(name_or_all(words)?)
        } else if words.take("DEALLOCATE") {
            words.take("PREPARE");
            Self::Deallocate(name_or_all(words)?)
        } else if words.take("DISCARD ALL") {
            Self::DiscardAll
        } else if words.take("UNLISTEN") {
            let _ = words.take_token(Token::Mul) || words.name().is_ok();
            Self::Satisfied("UNLISTEN")
        } else if words.is_done() {
            return Err(words.unexpected("a statement"));
        } else {
            return Ok(None);
        }))
    }
}

fn savepoint(words: &mut Words) -> SqlResult<String> {
    words.take("SAVEPOINT");
    words.name()
}

/// Reads a transaction's modes, and says whether they make it read-only. At any level of isolation,
/// each statement reads a snapshot of its own.
fn read_only(words: &mut Words) -> SqlResult<Option<bool>> {
    const IGNORED: [&str; 8] = [
        "ISOLATION LEVEL READ UNCOMMITTED",
        "ISOLATION LEVEL READ COMMITTED",
        "ISOLATION LEVEL REPEATABLE READ",
        "ISOLATION LEVEL SERIALIZABLE",
        "ISOLATION LEVEL STRICT SERIALIZABLE",
        "ISOLATION LEVEL STRONG SESSION SERIALIZABLE",
        "DEFERRABLE",
        "NOT DEFERRABLE",
    ];
    let mut read_only = None;
    while !words.is_done() {
        if words.take("READ ONLY") {
            read_only = Some(true);
        } else if words.take("READ WRITE") {
            read_only = Some(false);
        } else if !IGNORED.iter().any(|mode| words.take(mode)) {
            return Err(words.unexpected("READ ONLY, READ WRITE or ISOLATION LEVEL"));
        }
        words.take_token(Token::Comma);
    }
    Ok(read_only)
}

fn setting_name(words: &mut Words) -> SqlResult<String> {
    let spelled_out = [
        ("TIME ZONE", "timezone"),
        ("TRANSACTION ISOLATION LEVEL", "transaction_isolation"),
        ("NAMES", "client_encoding"),
    ];
    match spelled_out.into_iter().find(|(phrase, _)| words.take(phrase)) {
        Some((_, name)) => Ok(name.into()),
        None => Ok(words.dotted_name()?.join(".")),
    }
}

/// Reads `= value`, where `DEFAULT` is none.
fn assigned(words: &mut Words) -> SqlResult<Option<String>> {
    let _ = words.take_token(Token::Eq) || words.take("TO");
    if words.take("DEFAULT") {
        return Ok(None);
    }
    let mut value = words.value()?;
    while !words.is_done() {
        value += if words.take_token(Token::Comma) { ", " } else { " " };
        value += &words.value()?;
    }
    Ok(Some(value))
}

/// What a cursor or a `COPY` reads.
fn source(tokens: &[TokenWithSpan]) -> SqlResult<Box<Statement>> {
    let nests = ["DECLARE", "COPY"].iter().any(|word| starts_with(tokens, word));
    match (!nests).then(|| Statement::parse(tokens)).transpose()? {
        Some(source @ (Statement::Query(_) | Statement::Subscribe { .. })) => Ok(Box::new(source)),
        _ => Err(SqlError::new(code::SYNTAX_ERROR, "syntax error: expected a query or SUBSCRIBE")),
    }
}

/// Reads a relation's name or a query in parentheses, and gives the query and any bare name.
fn select_all(words: &mut Words) -> SqlResult<(Tokens, Option<String>)> {
    if words.0.peek_token_ref().token == Token::LParen {
        return Ok((words.parenthesized()?, None));
    }
    let name = words.dotted_name()?;
    let quoted: Vec<_> =
        name.iter().map(|part| format!("\"{}\"", part.replace('"', "\"\""))).collect();
    Ok((
        parse::split(&format!("SELECT * FROM {}", quoted.join(".")))?.concat(),
        name.last().cloned(),
    ))
}

fn subscribe(words: &mut Words) -> SqlResult<Statement> {
    words.take("TO");
    let (query, name) = select_all(words)?;
    let mut options = Options { snapshot: true, progress: false };
    if words.take("WITH") {
        words.list(|words| {
            match words.name()?.as_str() {
                "snapshot" => options.snapshot = words.flag()?,
                "progress" => options.progress = words.flag()?,
                other => {
                    return Err(SqlError::unsupported(format!("the SUBSCRIBE option \"{other}\"")));
                }
            }
            Ok(())
        })?;
    }
    let bare = [
        "mz_compute_lifecycle_events_per_worker",
        "mz_compute_exports_per_worker",
        "episodes",
        "episode_events",
    ];
    Ok(Statement::Subscribe {
        query,
        options,
        by_episode: name.is_some_and(|name| bare.contains(&name.as_str())),
    })
}

fn copy(words: &mut Words) -> SqlResult<Statement> {
    let (mut query, name) = select_all(words)?;
    if name.is_some() && words.0.peek_token_ref().token == Token::LParen {
        query.splice(1..2, words.parenthesized()?);
    }
    let source = source(&query)?;
    if !words.take("TO STDOUT") {
        let error = SqlError::new(
            code::INSUFFICIENT_PRIVILEGE,
            "COPY can only write TO STDOUT, never use a file",
        );
        return Err(error.hint("psql's \\copy writes the result to a file on the client."));
    }
    words.take("WITH");
    let take_format = |words: &mut Words| {
        let all =
            [("TEXT", CopyFormat::Text), ("CSV", CopyFormat::Csv), ("BINARY", CopyFormat::Binary)];
        all.into_iter().find(|own| words.take(own.0)).map(|own| own.1)
    };
    let (mut format, mut header) = (take_format(words), words.take("HEADER"));
    if !words.is_done() {
        words.list(|words| {
            match words.name()?.as_str() {
                "format" => {
                    let mut name = Words::new(&parse::split(&words.value()?)?.concat());
                    let known = take_format(&mut name);
                    format = Some(known.ok_or_else(|| name.unexpected("TEXT, CSV or BINARY"))?);
                }
                "header" => header = words.flag()?,
                _ => {
                    return Err(SqlError::unsupported(
                        "a COPY option other than FORMAT and HEADER",
                    ));
                }
            }
            Ok(())
        })?;
    }
    if header && format == Some(CopyFormat::Binary) {
        return Err(SqlError::unsupported("HEADER with FORMAT BINARY"));
    }
    Ok(Statement::Copy { source, format: format.unwrap_or(CopyFormat::Text), header })
}

fn fetch(words: &mut Words) -> SqlResult<Statement> {
    let _ = words.take("FORWARD") || words.take("NEXT");
    let count = match words.0.peek_token().token {
        Token::Number(..) => usize::try_from(words.0.parse_literal_uint()?).unwrap_or(usize::MAX),
        _ if words.take("ALL") => usize::MAX,
        _ => 1,
    };
    let _ = words.take("FROM") || words.take("IN");
    let (name, mut timeout) = (words.name()?, None);
    if words.take("WITH") {
        words.list(|words| {
            words.expect("TIMEOUT")?;
            words.take_token(Token::Eq);
            let text = words.value()?;
            let micros =
                Interval::parse(&text).and_then(|interval| u64::try_from(interval.length()).ok());
            let invalid = || {
                SqlError::new(code::INVALID_PARAMETER_VALUE, format!("invalid timeout \"{text}\""))
            };
            timeout = Some(Duration::from_micros(micros.ok_or_else(invalid)?));
            Ok(())
        })?;
    }
    Ok(Statement::Fetch { name, count, timeout })
}
