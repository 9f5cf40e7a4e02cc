//! A replica's size.

use crate::pg::{SqlError, SqlResult, code};

/// Worker threads in one replica.
const REPLICA_WORKERS: usize = 64;

/// A replica's size, as written and as a number of workers.
#[derive(Clone, Debug)]
pub(super) struct Size(pub String, pub usize);

impl Size {
    /// Reads `scale=S,workers=W`, or the short forms `W` and `S-W`.
    pub fn parse(text: &str) -> SqlResult<Self> {
        let factor = |part: &str| {
            let number = match part.split_once('=') {
                Some((key, number)) if ["scale", "workers"].contains(&key.trim()) => number,
                Some((key, _)) if key.trim() == "mem" => "1",
                _ => part,
            };
            number.trim().parse::<usize>().ok().filter(|factor| *factor > 0)
        };
        let mut parts = text.split(if text.contains('=') { ',' } else { '-' });
        match parts.try_fold(1usize, |workers, part| Some(workers.saturating_mul(factor(part)?))) {
            Some(workers) if workers <= REPLICA_WORKERS => Ok(Self(text.into(), workers)),
            Some(_) => Err(SqlError::new(
                code::INVALID_PARAMETER_VALUE,
                format!(
                    "size \"{text}\" is too large: a replica may have {REPLICA_WORKERS} workers"
                ),
            )),
            None => Err(SqlError::new(
                code::INVALID_PARAMETER_VALUE,
                format!("unknown cluster replica size \"{text}\""),
            )
            .hint("Write it like 'scale=1,workers=2'.")),
        }
    }
}
