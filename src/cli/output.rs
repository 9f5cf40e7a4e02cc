//! Prints a result as a table, CSV or JSON. Whatever the format, users' text stays text.

use std::io::{self, Write};

use hydralog::sql::{Table, Type, Value};
use unicode_width::UnicodeWidthStr;

use crate::args::Format;

/// `text` with the characters that would steer a terminal spelled out.
pub fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// Microseconds as people write them: `850µs`, `4ms`, `2.001s`, `5m 3s`, `2d 4h`.
pub fn human_duration(micros: i128) -> String {
    let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    let decimal = |unit: u128, places: usize| {
        format!("{:.places$}", micros as f64 / unit as f64)
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned()
    };
    let two = |(big, big_name), (small, small_name): (u128, &str)| match micros / 1_000_000 % big
        / small
    {
        0 => format!("{}{big_name}", micros / 1_000_000 / big),
        rest => format!("{}{big_name} {rest}{small_name}", micros / 1_000_000 / big),
    };
    let text = match micros / 1_000_000 {
        0 if micros == 0 => "0s".into(),
        0 if micros < 1000 => format!("{micros}µs"),
        0 => decimal(1000, 1) + "ms",
        1..60 => decimal(1_000_000, 3) + "s",
        60..3600 => two((60, "m"), (1, "s")),
        3600..86_400 => two((3600, "h"), (60, "m")),
        _ => two((86_400, "d"), (3600, "h")),
    };
    format!("{sign}{text}")
}

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int2 | Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8 | Type::Numeric)
}

/// Respells a table's durations and instants for people, and drops columns that are all NULL.
pub fn humanize(mut table: Table) -> Table {
    for (cell, (_, ty)) in table.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&table.columns))
    {
        match cell.as_deref().map(|text| (text, Value::parse(text, ty))) {
            Some((_, Ok(Value::Interval(interval)))) => {
                *cell = Some(human_duration(interval.length()))
            }
            Some((text, Ok(Value::Int(_))))
                if *ty == Type::TimestampTz && text.ends_with("+00") =>
            {
                *cell = Some(format!("{text:.19} UTC"));
            }
            Some((_, Ok(Value::Bool(value)))) => {
                *cell = Some(if value { "yes" } else { "no" }.into())
            }
            _ => {}
        }
    }
    for at in (0..table.columns.len()).rev() {
        if !table.rows.is_empty() && table.rows.iter().all(|row| row[at].is_none()) {
            table.columns.remove(at);
            table.rows.iter_mut().for_each(|row| drop(row.remove(at)));
        }
    }
    table
}

pub fn print(table: &Table, format: Format) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match format {
        Format::Table => aligned(table, &mut out),
        Format::Csv => csv(table, &mut out),
        Format::Json => json(table, &mut out),
    }?;
    out.flush()
}

fn aligned(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let names: Vec<_> = table.columns.iter().map(|(name, _)| printable(name)).collect();
    let rows: Vec<Vec<_>> = table
        .rows
        .iter()
        .map(|row| row.iter().map(|c| printable(c.as_deref().unwrap_or(""))).collect())
        .collect();
    let widths: Vec<_> = (0..names.len())
        .map(|at| rows.iter().chain([&names]).map(|row| row[at].width()).max().unwrap_or(0))
        .collect();
    let line = |cells: &[String]| {
        let cells =
            cells.iter().zip(&widths).zip(&table.columns).map(|((cell, width), (_, ty))| {
                let padding = " ".repeat(width - cell.width());
                if is_number(ty) { padding + cell } else { format!("{cell}{padding}") }
            });
        format!(" {}", cells.collect::<Vec<_>>().join(" | ")).trim_end().to_owned()
    };
    let rule: Vec<_> = widths.iter().map(|width| "-".repeat(width + 2)).collect();
    writeln!(out, "{}\n{}", line(&names), rule.join("+"))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row)))?;
    writeln!(out, "({} row{})", rows.len(), if rows.len() == 1 { "" } else { "s" })
}

fn csv(table: &Table, out: &mut impl Write) -> io::Result<()> {
    // An apostrophe keeps a spreadsheet from running text as a formula; `--events` takes it off.
    let field = |text: &str, is_text: bool| {
        let guard =
            is_text && text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r']);
        let text = format!("{}{text}", if guard { "'" } else { "" });
        if text.is_empty() || text.contains([',', '"', '\n', '\r']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    writeln!(
        out,
        "{}",
        table.columns.iter().map(|(name, _)| field(name, true)).collect::<Vec<_>>().join(",")
    )?;
    table.rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&table.columns).map(|(cell, (_, ty))| {
            cell.as_deref().map_or(String::new(), |c| field(c, *ty == Type::Text))
        });
        writeln!(out, "{}", cells.collect::<Vec<_>>().join(","))
    })
}

fn json(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let string = |text: &str| serde_json::Value::from(text).to_string();
    // A repeated name gets a number, or a reader would keep only one of its columns.
    let mut names = Vec::<String>::new();
    for (name, _) in &table.columns {
        let mut candidates =
            [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        names.extend(candidates.find(|candidate| !names.contains(candidate)));
    }
    let value = |cell: &Option<String>, ty: &Type| match cell.as_deref() {
        None => "null".into(),
        Some(text) if *ty == Type::Bool => (text == "t").to_string(),
        Some(text)
            if *ty == Type::Jsonb
                || is_number(ty) && text.ends_with(|c: char| c.is_ascii_digit()) =>
        {
            text.into()
        }
        Some(text) => string(text),
    };
    write!(out, "[")?;
    for (number, row) in table.rows.iter().enumerate() {
        let members = names
            .iter()
            .zip(row)
            .zip(&table.columns)
            .map(|((name, cell), (_, ty))| format!("{}:{}", string(name), value(cell, ty)));
        write!(
            out,
            "{}\n{{{}}}",
            if number == 0 { "" } else { "," },
            members.collect::<Vec<_>>().join(",")
        )?;
    }
    writeln!(out, "{}]", if table.rows.is_empty() { "" } else { "\n" })
}
