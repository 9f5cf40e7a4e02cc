//! `hydralog.ontology`, which describes every relation defined before it, and itself.

use std::sync::Arc;

use super::relations::{Relation, Relations};
use crate::columns::column::{Column, Getter};
use crate::pg::Type;

pub(super) fn define(relations: &mut Relations) {
    type Row = [Option<String>; 4];
    const DESCRIPTION: &str = "What each relation and each column means.";
    static COLUMNS: [Column<Row>; 4] = [
        Column::new(
            "relation",
            Getter::Text(|r| r[0].as_deref()),
            "The relation's name, with its schema.",
        ),
        Column::new(
            "column_name",
            Getter::Text(|r| r[1].as_deref()),
            "The column; NULL in the relation's own row.",
        ),
        Column::new("type", Getter::Text(|r| r[2].as_deref()), "The column's SQL type."),
        Column::new("description", Getter::Text(|r| r[3].as_deref()), "What it means."),
    ];
    // It describes itself too, so it is added first and filled in afterwards.
    let rows = Arc::new(std::sync::OnceLock::<Vec<Row>>::new());
    let shared = rows.clone();
    relations.add_small("ontology", DESCRIPTION, &COLUMNS, move |_| {
        shared.get().cloned().unwrap_or_default()
    });
    let describe = |relation: &Relation| {
        let name = Some(format!("{}.{}", relation.schema, relation.name));
        let mut rows = vec![[name.clone(), None, None, Some(relation.description.clone())]];
        for (field, text) in
            relation.provider.schema().fields().iter().zip(&relation.column_descriptions)
        {
            let ty = Type::of(field.data_type()).to_string();
            rows.push([name.clone(), Some(field.name().clone()), Some(ty), Some(text.clone())]);
        }
        rows
    };
    rows.get_or_init(|| relations.all.iter().flat_map(describe).collect());
}
