//! The model's rows, and their way into and out of SQL.

/// The columns are `id`, `tag` and `v`. `tag` is a second key, in no order, that follows from `id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: i64,
    pub v: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Insert,
    Delete,
    BeforeUpdate,
    AfterUpdate,
}

/// The tag of the column `id`, in SQL.
pub const TAG: &str = "'k' || (id * 7919 % 10007)";

fn tag(id: i64) -> String {
    format!("k{}", id * 7919 % 10007)
}

pub fn values(rows: &[Row]) -> String {
    let one = |row: &Row| {
        format!("({}, '{}', {})", row.id, tag(row.id), row.v.map_or("null".to_owned(), |v| v.to_string()))
    };
    format!("values {}", rows.iter().map(one).collect::<Vec<_>>().join(", "))
}

impl Row {
    pub fn parse(cells: &[String]) -> Self {
        let id = cells[0].parse().unwrap();
        assert_eq!(cells[1], tag(id), "a row has another's tag");
        Self { id, v: (cells[2] != "NULL").then(|| cells[2].parse().unwrap()) }
    }
}

impl Action {
    pub fn parse(action: &str, is_update: &str) -> Self {
        match (action, is_update.to_lowercase().as_str()) {
            ("INSERT", "false") => Self::Insert,
            ("DELETE", "false") => Self::Delete,
            ("DELETE", "true") => Self::BeforeUpdate,
            ("INSERT", "true") => Self::AfterUpdate,
            other => panic!("{other:?} is no action"),
        }
    }
}
