//! Prints a result as a table, CSV or JSON. Whatever the format, users' text stays text.

use std::io::{self, Write};

use comfy_table::{CellAlignment, TableComponent, presets};
use hydralog::insight::{human_bytes, human_duration, printable};
use hydralog::pg::{Table, Type, Value};

use crate::args::Format;

/// The reports' columns that count bytes.
const SIZES: [&str; 3] = ["bytes", "process_memory", "memory_limit"];

fn is_number(ty: &Type) -> bool {
    matches!(ty, Type::Int2 | Type::Int4 | Type::Int8 | Type::Float4 | Type::Float8 | Type::Numeric)
}

/// Respells a table's durations, instants and sizes for people, and drops columns that are all NULL.
pub fn humanize(mut table: Table) -> Table {
    for (cell, (name, ty)) in
        table.rows.iter_mut().flat_map(|row| row.iter_mut().zip(&table.columns))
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
            Some((_, Ok(Value::Int(bytes)))) if SIZES.contains(&name.as_str()) => {
                *cell = Some(human_bytes(bytes))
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

/// Prints the table as psql does.
fn aligned(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let mut grid = comfy_table::Table::new();
    grid.load_preset(presets::NOTHING)
        .set_style(TableComponent::VerticalLines, '|')
        .set_style(TableComponent::HeaderLines, '-')
        .set_style(TableComponent::MiddleHeaderIntersections, '+')
        .set_header(table.columns.iter().map(|(name, _)| printable(name)));
    for row in &table.rows {
        grid.add_row(row.iter().map(|cell| printable(cell.as_deref().unwrap_or(""))));
    }
    for (column, _) in grid.column_iter_mut().zip(&table.columns).filter(|(_, c)| is_number(&c.1)) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let rows = table.rows.len();
    writeln!(out, "{}\n({rows} row{})", grid.trim_fmt(), if rows == 1 { "" } else { "s" })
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
