//! `hydralog repair`.

use std::io::Write;
use std::path::Path;

use hydralog::Hydralog;
use hydralog::insight::printable;

use crate::exit::{Outcome, unusable};

pub fn run(data_dir: &Path) -> Outcome {
    let losses = Hydralog::repair_data_dir(data_dir).map_err(unusable)?;
    let mut out = std::io::stdout().lock();
    for loss in &losses {
        writeln!(out, "{}.", printable(loss))?;
    }
    let verdict =
        if losses.is_empty() { "Nothing is missing or damaged" } else { "The rest is whole" };
    Ok(writeln!(out, "{verdict}.")?)
}
