//! Random writing statements: each gives its SQL, and does the same to the oracle's copy of the table.

use std::collections::BTreeMap;

use rand::prelude::*;

use super::oracle::{Draft, Serial, Table};
use super::rows::{Row, TAG, values};

/// What a statement must return: the leading cells of its row, or an error's code.
pub type Expected = Result<Vec<u64>, &'static str>;

pub struct Writer {
    pub random: StdRng,
    /// The column that joins compare.
    pub key: &'static str,
    /// How many rows a table starts with.
    pub size: i64,
    pub serials: u64,
}

impl Writer {
    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    /// An ID near the end of the first rows, so that statements meet and some miss.
    fn id(&mut self) -> i64 {
        self.size - 10 + self.random.random_range(0..16)
    }

    /// A few rows with different IDs.
    fn source(&mut self) -> Vec<Row> {
        let count = 1 + self.below(5);
        let row = |_| (self.id(), Some(self.random.random_range(0..5)).filter(|v| *v < 4));
        (0..count).map(row).collect::<BTreeMap<_, _>>().into_iter().map(|(id, v)| Row { id, v }).collect()
    }

    fn insert(&mut self, table: &mut Table, rows: &[Row]) {
        for row in rows {
            self.serials += 1;
            table.insert(Serial(self.serials), *row);
        }
    }

    pub fn fill(&mut self, draft: &mut Draft, at: usize) -> (String, Expected) {
        let rows: Vec<_> = (0..self.size).map(|id| Row { id, v: Some(id % 4) }).collect();
        self.insert(&mut draft.tables[at], &rows);
        let ids = format!("select seq8() as id from table(generator(rowcount => {}))", self.size);
        (format!("insert into t{at} select id, {TAG}, id % 4 from ({ids})"), Ok(vec![rows.len() as u64]))
    }

    pub fn write(&mut self, draft: &mut Draft) -> (String, Expected) {
        let (at, source, key, low) = (self.below(2), self.source(), self.key, self.id());
        if draft.tables[at].rows.len() < self.size as usize / 2 && self.below(2) == 0 {
            return self.fill(draft, at);
        }
        let (t, other, listed) = (format!("t{at}"), format!("t{}", 1 - at), values(&source));
        let s = format!("(select column1 as id, column2 as tag, column3::int as v from {listed}) s");
        let in_range = |row: &Row| (low..=low + 2).contains(&row.id);
        let range = format!("id between {low} and {}", low + 2);
        let partner = |row: &Row| source.iter().find(|other| other.id == row.id).copied();
        let copied: Vec<_> = draft.tables[1 - at].rows.values().copied().filter(in_range).collect();
        let table = &mut draft.tables[at];
        let (before, old) = (table.effect.counts, table.rows.clone());
        let update = |table: &mut Table, new: &dyn Fn(&Row) -> Option<Row>| {
            old.iter()
                .filter_map(|(id, row)| Some((*id, new(row)?)))
                .for_each(|(id, row)| table.update(id, row));
        };
        let delete = |table: &mut Table, picks: &dyn Fn(&Row) -> bool| {
            old.iter().filter(|(_, row)| picks(row)).for_each(|(id, _)| table.delete(*id));
        };
        // The letters say which counts the statement returns.
        let (sql, columns) = match self.below(26) {
            0..3 => {
                self.insert(table, &source);
                (format!("insert into {t} {listed}"), "i")
            }
            3..5 => {
                self.insert(table, &copied);
                (format!("insert into {t} select * from {other} where {range}"), "i")
            }
            5 => {
                delete(table, &|_| true);
                table.effect.has_replaced = true;
                self.insert(table, &source);
                (format!("insert overwrite into {t} {listed}"), "i")
            }
            6 => {
                delete(table, &|_| true);
                table.effect.has_replaced = true;
                (format!("truncate table {t}"), "")
            }
            7..10 => {
                update(table, &|row| in_range(row).then(|| Row { v: row.v.map(|v| 3 - v), ..*row }));
                (format!("update {t} set v = 3 - v where {range}"), "u")
            }
            10..13 => {
                update(table, &partner);
                (format!("update {t} set v = s.v from {s} where {t}.{key} = s.{key}"), "u")
            }
            13 => {
                delete(table, &|row| in_range(row) && row.v.is_some_and(|v| v != 1));
                (format!("delete from {t} where {range} and v <> 1"), "d")
            }
            14..16 => {
                delete(table, &|row| partner(row).is_some());
                (format!("delete from {t} using {s} where {t}.{key} = s.{key}"), "d")
            }
            16 => {
                delete(table, &|row| partner(row).is_some());
                (format!("delete from {t} where {key} in (select {key} from {s})"), "d")
            }
            17 => return (format!("insert into {t} {listed}, (null, 'k', 0)"), Err("100072")),
            18 if old.values().any(|row| partner(row).is_some()) => {
                let twice = format!("(select * from {s} union all select * from {s}) s");
                let clauses = "when matched then update set v = s.v when not matched then insert values (s.id, s.tag, 0)";
                return (
                    format!("merge into {t} t using {twice} on t.{key} = s.{key} {clauses}"),
                    Err("100090"),
                );
            }
            kind => {
                let by_source = kind > 23;
                for (serial, row) in old.iter() {
                    match partner(row) {
                        Some(new) if new.v == Some(0) => table.delete(*serial),
                        Some(new) if row.v.zip(new.v).is_some_and(|(old, new)| old < new) => {
                            table.update(*serial, new);
                        }
                        Some(new) if new.v != Some(1) => table.update(*serial, Row { v: None, ..*row }),
                        None if by_source && row.id == low => table.delete(*serial),
                        None if by_source && in_range(row) => {
                            table.update(*serial, Row { v: Some(2), ..*row })
                        }
                        _ => {}
                    }
                }
                let is_new = |new: &&Row| new.v != Some(3) && old.values().all(|row| row.id != new.id);
                let new: Vec<_> = source.iter().filter(is_new).copied().collect();
                self.insert(table, &new);
                let total = |(inserted, updated, deleted)| inserted + updated + deleted;
                let (effect, matches) =
                    (&mut table.effect, |new: &Row| old.values().filter(|row| row.id == new.id).count());
                let joined: usize = source.iter().map(|new| matches(new).max(1)).sum();
                let changed: u64 = total(effect.counts) - total(before);
                effect.has_merged = true;
                effect.has_replaced |= by_source;
                effect.has_left_rows |= joined as u64 > changed;
                effect.sought.extend(source.iter().map(|row| row.id));
                let mut sql = format!(
                    "merge into {t} t using {s} on t.{key} = s.{key}
                     when matched and s.v = 0 then delete
                     when matched and t.v < s.v then update set t.v = s.v
                     when matched and s.v is distinct from 1 then update set v = null
                     when not matched and s.v is distinct from 3 then insert values (s.id, s.tag, s.v)"
                );
                if by_source {
                    sql += &format!(
                        " when not matched by source and t.id = {low} then delete
                         when not matched by source and t.{range} then update set v = 2"
                    );
                }
                (sql, "iud")
            }
        };
        let after = table.effect.counts;
        let counts = [('i', after.0 - before.0), ('u', after.1 - before.1), ('d', after.2 - before.2)];
        (sql, Ok(counts.iter().filter(|(letter, _)| columns.contains(*letter)).map(|(_, n)| *n).collect()))
    }
}
