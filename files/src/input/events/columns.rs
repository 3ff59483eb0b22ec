//! Creates the table for a file's events, or changes its columns for them.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Schema};
use firndb::{ColumnChange, ErrorKind, Evolution, Name, TableOptions, Transaction};

use super::run::{NOTATION, Run, Slot, cells, column_named, key_columns, read_runs};
use crate::error::Error;
use crate::options::ReadOptions;
use crate::source::{Progress, Source};
use crate::values::ColumnSurvey;

pub(super) struct Destination<'a> {
    pub name: &'a Name,
    pub key: &'a [String],
    pub evolution: Evolution,
}

/// What the events need of a column.
#[derive(Default)]
struct Needs {
    /// The type in the latest schema.
    declared: Option<DataType>,
    values: ColumnSurvey,
    has_null: bool,
    /// The first value that the table's guessed type doesn't hold.
    misfit: Option<firndb::Error>,
}

impl Needs {
    fn data_type(&self) -> DataType {
        self.declared.clone().unwrap_or_else(|| self.values.inferred(NOTATION).data_type())
    }
}

struct Survey<'a> {
    /// The table's columns, and then the others that the events have, whose type is `Null`.
    fields: Vec<Field>,
    needs: Vec<Needs>,
    /// How many of them are the table's.
    known: usize,
    guessed: Vec<String>,
    options: &'a ReadOptions,
}

impl Survey<'_> {
    fn add(&mut self, run: &Run<'_>) -> firndb::Result<()> {
        let (table, mut seen) = (Schema::new(self.fields[..self.known].to_vec()), HashSet::new());
        let mut added: HashSet<_> =
            self.fields[self.known..].iter().map(|field| field.name().clone()).collect();
        // The latest event that has a column gives its type, and the earliest gives its place.
        for (event, _) in &run.events {
            for (name, _) in event.after.iter().filter(|(name, _)| seen.insert(name)) {
                if column_named(&table, name).is_none() && added.insert(name.clone()) {
                    self.fields.push(Field::new(name, DataType::Null, true));
                }
            }
        }
        self.needs.resize_with(self.fields.len(), Needs::default);
        let schema = Schema::new(self.fields.clone());
        for (event, _) in run.events.iter().rev() {
            for (name, _) in event.after.iter().filter(|(name, _)| seen.remove(name)) {
                if let Some(at) = column_named(&schema, name) {
                    self.needs[at].declared = event.declared_type(name).or(self.needs[at].declared.take());
                }
            }
        }
        let lines: Vec<_> = run.events.iter().map(|(event, _)| event.line).collect();
        for (at, slots) in run.slots(&schema, |_| true, |event| &event.after)?.iter().enumerate() {
            let (field, needs) = (&self.fields[at], &mut self.needs[at]);
            needs.has_null |= slots.iter().any(|slot| matches!(slot, Slot::Given(cell) if cell.is_null()));
            let is_guessed = self.guessed.contains(field.name());
            if is_guessed && needs.misfit.is_none() {
                needs.misfit = run.array(field, slots, self.options).err();
            }
            if is_guessed || at >= self.known {
                needs.values.add(ColumnSurvey::of(&cells(slots), &lines));
            }
        }
        Ok(())
    }

    /// The columns that would hold every value, and the places of those whose type the user gave.
    fn wanted(&self) -> firndb::Result<(Schema, Vec<usize>)> {
        let fields = self.fields.iter().zip(&self.needs).enumerate().map(|(at, (field, needs))| {
            let fits = at < self.known && needs.misfit.is_none();
            let data_type = if fits { field.data_type().clone() } else { needs.data_type() };
            Field::new(field.name(), data_type, field.is_nullable() || needs.has_null)
        });
        let mut fields: Vec<_> = fields.collect();
        let (schema, mut typed) = (Schema::new(fields.clone()), Vec::new());
        for (name, data_type) in &self.options.types {
            let unknown =
                || Error::new("a type is given for it, and there is no such column").in_column(name);
            let at = column_named(&schema, name).ok_or_else(|| firndb::Error::external(unknown()))?;
            if at >= self.known {
                fields[at].set_data_type(data_type.clone());
                typed.push(at);
            }
        }
        Ok((Schema::new(fields), typed))
    }
}

impl Destination<'_> {
    /// Returns the columns of a new table, or the changes of an old one's.
    pub fn prepare(
        &self,
        transaction: &mut Transaction,
        sources: &[Source],
        options: &ReadOptions,
    ) -> firndb::Result<(Option<Schema>, Vec<ColumnChange>)> {
        let table = match transaction.table(self.name) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let fields: Vec<_> = table
            .iter()
            .flat_map(|table| table.schema().fields().to_vec())
            .map(|field| Field::clone(&field))
            .collect();
        let guessed = table.as_ref().map(|table| table.guessed_columns()).unwrap_or_default();
        let mut survey = Survey { known: fields.len(), fields, needs: Vec::new(), guessed, options };
        read_runs(sources, options, &Progress::default(), |run| survey.add(run))?;
        let (schema, typed) = survey.wanted()?;
        if table.is_some() {
            let error = match transaction.evolve_for(self.name, &schema, self.evolution) {
                Ok(changes) => return Ok((None, changes)),
                Err(error) => error,
            };
            // Unlike the engine's error, a column's misfit has the line and the value.
            let misfit = match error.mismatches() {
                [only] => schema.index_of(&only.column).ok().and_then(|at| survey.needs[at].misfit.take()),
                _ => None,
            };
            return Err(misfit.unwrap_or(error));
        }
        if schema.fields().is_empty() {
            return Err(firndb::Error::external(Error::new(
                "no event has a row, so there are no columns to make a table of",
            )));
        }
        let name = |at: usize| schema.field(at).name().as_str();
        let key: Vec<_> = key_columns(&schema, self.key)?.into_iter().map(name).collect();
        let guessed: Vec<_> = (0..schema.fields().len()).filter(|at| !typed.contains(at)).map(name).collect();
        transaction.create_table_with(
            self.name,
            &schema,
            TableOptions::default().key(&key).guessed(&guessed),
        )?;
        Ok((Some(schema), Vec::new()))
    }
}
