//! Giving a replica the columns of its source.

use std::sync::Arc;

use arrow_array::Array;
use arrow_schema::{Field, Schema};
use firndb_format::Sequence;
use firndb_format::log::{Column, TableDefinition};

use super::Transaction;
use super::evolving::{fields_of, is_metadata};
use crate::evolution::{Demands, SourceColumns, changes_between};
use crate::partitions::repeated;
use crate::property::FOLLOWED_COLUMNS;
use crate::{ColumnChange, Evolution, Name, ObjectKind, Result, column};

impl Transaction {
    /// Changes a replica's columns as those of its source changed, so that it stays equal. Call it with the schema of a
    /// stream's changes, even if they have no rows, and then [`apply_changes`](Self::apply_changes).
    ///
    /// An added column's old rows get the value that the source's have. Renames, drops and changes of type are repeated, and
    /// the replica's own other columns stay. Changes from anything but a stream on a table say less: the replica then only
    /// gains their columns, with NULL in its old rows, and widens to their types.
    pub fn follow_columns(&mut self, table: impl Into<Name>, changes: &Schema) -> Result<Vec<ColumnChange>> {
        let name = table.into();
        let before = self.target(&name)?;
        let own = changes.fields().iter().filter(|field| !is_metadata(field.name()));
        let rows = Schema::new(own.cloned().collect::<Vec<_>>());
        self.atomically(|tx| {
            if let Some(source) = SourceColumns::of(changes)? {
                tx.repeat_alterations(&name, source, &rows)?;
            }
            let mut demands = Demands::new(tx.target(&name)?, Evolution::default().evolve(true));
            demands.overrides_declared = true;
            demands.add_schema(&rows)?;
            tx.meet(&demands, false)?;
            changes_between(&fields_of(&before), tx.target(&name)?.columns())
        })
    }

    fn repeat_alterations(&mut self, name: &Name, mut source: SourceColumns, rows: &Schema) -> Result<()> {
        // A read that ends before an alteration already has today's columns, so the next read tells of it again. Doing a drop
        // or a swap of names twice would lose values.
        let prefix = format!("{:016x}:", source.table.0);
        let followed = self.target(name)?.object.properties.get(FOLLOWED_COLUMNS).cloned();
        let followed =
            followed.and_then(|text| text.strip_prefix(&prefix)?.parse().ok()).map_or(Sequence(0), Sequence);
        source.definition.alterations.retain(|alteration| alteration.commit > followed);
        self.rename_and_drop(name, &source)?;
        let earlier = source.earlier_fields();
        for column in source.definition.columns.iter().filter(|it| rows.index_of(it.field.name()).is_ok()) {
            let replica = self.target(name)?;
            match replica.column(column.field.name()) {
                Err(_) => self.add_like(name, column)?,
                Ok((_, own)) => {
                    let was_retyped =
                        earlier.get(&column.id).is_none_or(|old| old.data_type() != column.field.data_type());
                    let since =
                        column.earlier_types.iter().rposition(|earlier| earlier == own.field.data_type());
                    if own.field.data_type() != column.field.data_type() && (was_retyped || since.is_some()) {
                        // The replica's values take the same steps as the source's did, and so end up the same.
                        for next in column.earlier_types[since.map_or(0, |at| at + 1)..]
                            .iter()
                            .chain([column.field.data_type()])
                        {
                            self.convert_column(name, own.field.name(), next, None)?;
                        }
                    } else if column::max_length(&own.field)?.is_some_and(|own| {
                        column::max_length(&column.field).is_ok_and(|most| most.is_none_or(|most| own < most))
                    }) {
                        self.convert_column(
                            name,
                            own.field.name(),
                            own.field.data_type(),
                            column::max_length(&column.field)?,
                        )?;
                    }
                }
            }
        }
        match source.definition.alterations.last().filter(|last| last.commit != crate::write::OWN_COMMIT) {
            Some(last) => self.set_property(
                ObjectKind::Table,
                name,
                FOLLOWED_COLUMNS,
                Some(&format!("{prefix}{}", last.commit.0)),
            ),
            None => Ok(()),
        }
    }

    /// Drops and renames in one step, since one column may take the name that another gives up.
    fn rename_and_drop(&mut self, name: &Name, source: &SourceColumns) -> Result<()> {
        let replica = self.target(name)?;
        let mut definition = TableDefinition::clone(&replica.definition);
        let mut dropped = Vec::new();
        for (id, old) in source.earlier_fields() {
            let Ok((at, own)) = replica.column(old.name()) else { continue };
            match source.definition.columns.iter().find(|column| column.id == id) {
                None => dropped.push(own.id),
                Some(new) if new.field.name() == old.name() => {}
                Some(new) => {
                    definition.columns[at].field =
                        Arc::new(Field::clone(&own.field).with_name(new.field.name()))
                }
            }
        }
        definition.columns.retain(|column| !dropped.contains(&column.id));
        crate::conform::check_columns(&definition.columns)?;
        self.redefine(&replica, definition)
    }

    /// Adds a column whose old rows have what the source's do. It has no default, since every change brings a value.
    fn add_like(&mut self, name: &Name, source: &Column) -> Result<()> {
        let old_rows = Some(repeated(source.fill.as_deref(), source, 1)?)
            .filter(|value| value.logical_null_count() == 0);
        let field = Field::new(source.field.name(), source.field.data_type().clone(), true);
        self.add_column(name, &field, old_rows.map(Into::into))?;
        self.edit_column(name, field.name(), |column, _| {
            (column.default, column.is_guessed) = (None, source.is_guessed);
            Ok(())
        })
    }
}
