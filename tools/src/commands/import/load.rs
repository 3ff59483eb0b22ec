//! One transaction's import.
//!
//! Most files fit their table, and are read once. Each kind of failure has one cure, after which the load starts over:
//! a survey of every row, a change of the table's columns, and setting rows aside.

use std::cell::Cell;
use std::collections::HashSet;

use anyhow::{Result, anyhow, bail};
use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use firndb::{
    ColumnChange, ErrorKind, Evolution, MergeOptions, Merged, Mismatch, Name, ObjectKind, TableOptions,
    Transaction, code, property,
};
use firndb_files::{FileEvolution, Matching, Progress, ReadOptions, ReadPlan, Source, Survey, find_column};

use super::{Import, rejects};
use crate::advice::{with_flags, worded};
use crate::terminal::Bar;

/// What an import did.
#[derive(Default)]
pub struct Imported {
    pub merged: Merged,
    /// The table's columns, if it is new.
    pub created: Option<Schema>,
    pub column_changes: Vec<ColumnChange>,
    pub rejected: u64,
    pub notes: Vec<String>,
}

/// Words an error that may be a file's, or a list of the ways in which the files don't fit the table.
pub fn explained(error: firndb::Error, table: &str) -> anyhow::Error {
    let in_file =
        std::error::Error::source(&error).and_then(|source| source.downcast_ref::<firndb_files::Error>());
    match (in_file, error.mismatches()) {
        (Some(error), _) => anyhow!(error.diagnostic().message(with_flags)),
        (None, []) => error.into(),
        (None, all) => anyhow!(Mismatch::list(table, all, |it| it.advice("--evolve", "--ignore-extra"))),
    }
}

pub struct Load<'a> {
    flags: &'a Import,
    sources: &'a [Source],
    table: Name,
    options: ReadOptions,
    survey: Survey,
    /// Whether the table's columns have been changed for the files, or found to need no change.
    has_evolved: bool,
    /// What the last attempt failed at.
    fault: Cell<Fault>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// The plan may have seen too few rows.
    Misled,
    /// A value or a column may not fit the table.
    Misfit,
    /// A row that was to be inserted had no value for a NOT NULL column.
    NoValue,
    /// Nothing that another attempt would mend.
    Other,
}

impl<'a> Load<'a> {
    pub fn new(flags: &'a Import, sources: &'a [Source]) -> Self {
        // NULL in a part of a key is a value like any other. A row without its only key is more likely no row at all.
        let mut options = flags.reading.to_options(if flags.key.len() == 1 { &flags.key } else { &[] });
        if flags.ignore_extra {
            options.rules.matching = Matching::Known;
        }
        let (table, fault) = (Name::from(flags.table.as_str()), Cell::new(Fault::Other));
        Self { flags, sources, table, options, survey: Survey::Start, has_evolved: false, fault }
    }

    pub fn run(mut self, transaction: &mut Transaction) -> Result<Imported> {
        let exists = self.existing(transaction)?.is_some();
        let (mut column_changes, mut has_required) = (Vec::new(), false);
        loop {
            self.fault.set(Fault::Other);
            let error = match transaction.atomically(|transaction| self.attempt(transaction)) {
                Ok(imported) => return Ok(Imported { column_changes, ..imported }),
                Err(error) => error,
            };
            let (fault, was_careful) = (self.fault.get(), self.survey == Survey::Whole);
            let lacks_value = fault == Fault::NoValue && !has_required;
            if fault == Fault::Other || (was_careful && !(exists && lacks_value)) {
                return Err(error);
            }
            (self.survey, self.options.rules.is_tolerant) = (Survey::Whole, self.flags.rejects.is_some());
            if exists {
                has_required |= lacks_value;
                column_changes.extend(self.evolve(transaction, lacks_value)?);
            } else if fault != Fault::Misled && self.flags.rejects.is_none() {
                return Err(error);
            }
        }
    }

    fn existing(&self, transaction: &Transaction) -> Result<Option<Schema>> {
        match transaction.table(&self.table) {
            Ok(info) => Ok(Some(Schema::clone(&info.schema()))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn evolution(&self) -> Evolution {
        Evolution::default().evolve(self.flags.evolve).ignore_extra(self.flags.ignore_extra)
    }

    fn evolve(&mut self, transaction: &mut Transaction, lacks_value: bool) -> Result<Vec<ColumnChange>> {
        self.has_evolved = true;
        let (table, columns) = (&self.table, &transaction.table(&self.table)?.schema());
        let inserts = lacks_value || self.flags.key.is_empty();
        let change =
            FileEvolution { table, columns, evolution: self.evolution(), inserts, wording: with_flags };
        change
            .apply(transaction, self.sources, &self.options)
            .map_err(|error| explained(error, &self.flags.table))
    }

    /// Notes what kind of fault a file's error is, and words it.
    fn file_error(&self, error: firndb_files::Error) -> anyhow::Error {
        self.fault.set(match error.kind() {
            firndb_files::ErrorKind::NeedsWholeSurvey => Fault::Misled,
            firndb_files::ErrorKind::Invalid
                if error.place().column.is_some() || self.flags.rejects.is_some() =>
            {
                Fault::Misfit
            }
            _ => Fault::Other,
        });
        worded(error)
    }

    /// The same for the engine's errors. They name columns and keys, so the file's name is added here.
    fn engine_error(&self, error: firndb::Error) -> anyhow::Error {
        let advice = match error.class() {
            Some(code::DUPLICATE_ROW) => "; --dedup first or --dedup last keeps one of them",
            Some(code::TOO_MANY_DELETES) => " in --max-delete",
            _ => "",
        };
        if error.kind() == ErrorKind::InvalidInput && advice.is_empty() {
            self.fault.set(if error.class() == Some(code::NULL_NOT_ALLOWED) {
                Fault::NoValue
            } else {
                Fault::Misfit
            });
        }
        let message = format!("{}{advice}", error.to_string().trim_end_matches('.'));
        match (error.kind(), self.sources) {
            (ErrorKind::InvalidInput, [source]) => anyhow!("{}: {message}", source.name()),
            (ErrorKind::InvalidInput, _) => anyhow!(message),
            _ => error.into(),
        }
    }

    fn attempt(&self, transaction: &mut Transaction) -> Result<Imported> {
        let existing = self.existing(transaction)?;
        let (mut plan, mut notes) = self.plan(existing.as_ref())?;
        self.refuse_blank(&plan, existing.is_some())?;
        if existing.is_some()
            && !self.has_evolved
            && plan.calls_for_evolution(transaction, &self.table, self.evolution())?
        {
            self.fault.set(Fault::Misfit);
            bail!("the table's columns must change");
        }
        let schema = plan.schema();
        let key = self.key(&schema, plan.is_blank())?;
        if existing.is_none() {
            self.create(transaction, &schema, &key)?;
        }
        self.remember(transaction)?;

        let mut merge = MergeOptions::default()
            .mirror(self.flags.mirror)
            .duplicates(self.flags.dedup.unwrap_or_default());
        if let Some(limit) = self.flags.max_delete {
            merge = merge.max_delete(limit);
        }
        let (table, progress, mut rejected) = (transaction.table(&self.table)?, Progress::default(), 0);
        let rows: Box<dyn Iterator<Item = firndb_files::Result<RecordBatch>>> = match &self.flags.rejects {
            Some(path) if self.options.rules.is_tolerant => {
                let set_aside = rejects::write(
                    path,
                    self.flags.reading.guards_formulas(),
                    plan.read_sorted(&table, &key, &Progress::default()),
                )?;
                rejected = set_aside.rows;
                notes.extend(set_aside.note(path, self.flags.mirror));
                merge = set_aside.guard(merge);
                Box::new(plan.read_sorted(&table, &key, &progress).map(|sorted| Ok(sorted?.good)))
            }
            _ => Box::new(plan.read(&progress)),
        };
        let bar = Bar::bytes("Importing", self.sources.iter().map(Source::size).sum());
        let rows = rows.map(|batch| {
            bar.set(progress.bytes());
            batch.map_err(|error| self.file_error(error))
        });
        let merged = match key.is_empty() {
            true => transaction.append(&self.table, rows).map(Merged::from),
            false => transaction.merge_with(&self.table, &key, rows, &merge),
        };
        let merged = merged.map_err(|error| self.engine_error(error))?;
        if let Some(path) = self.flags.rejects.as_ref().filter(|_| !self.options.rules.is_tolerant) {
            // Yesterday's rejects must not pass for today's.
            rejects::write(path, self.flags.reading.guards_formulas(), std::iter::empty())?;
        }
        notes.splice(0..0, plan.notes().iter().map(|note| note.message(with_flags)));
        let created = existing.is_none().then(|| schema.clone());
        Ok(Imported { merged, created, rejected, notes, ..Imported::default() })
    }

    fn refuse_blank(&self, plan: &ReadPlan, has_table: bool) -> Result<()> {
        let name = self.sources[0].name();
        if plan.is_blank() && !has_table {
            bail!("{name} is empty, so there are no columns to make a table of");
        } else if plan.is_blank() && self.flags.mirror && !plan.is_empty_document() {
            // An empty file is more often a failed dump than a table with no rows.
            bail!("{name} is empty; to mirror a table with no rows, give a file with its header");
        }
        Ok(())
    }

    /// The key's columns, as the plan spells them.
    fn key<'s>(&self, schema: &'s Schema, is_blank: bool) -> Result<Vec<&'s str>> {
        let names = || schema.fields().iter().map(|field| field.name().as_str());
        let find = |name: &String| match find_column(names(), name) {
            Some(position) => Ok(schema.field(position).name().as_str()),
            None => {
                if !is_blank {
                    // A JSON key may first appear in a later row.
                    self.fault.set(Fault::Misled);
                }
                let columns = names().collect::<Vec<_>>().join(", ");
                Err(anyhow!(
                    "the key's column {name:?}: there is no such column; the columns are {}",
                    columns.escape_debug()
                ))
            }
        };
        self.flags.key.iter().map(find).collect()
    }

    /// Every type is a guess that later files may widen, unless `--type` gave it.
    fn create(&self, transaction: &mut Transaction, schema: &Schema, key: &[&str]) -> Result<()> {
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let declared =
            self.options.types.iter().filter_map(|(name, _)| find_column(names.iter().copied(), name));
        let declared: HashSet<&str> = declared.map(|position| names[position]).collect();
        let guessed: Vec<&str> = names.iter().copied().filter(|name| !declared.contains(name)).collect();
        Ok(transaction.create_table_with(
            &self.table,
            schema,
            TableOptions::default().key(key).guessed(&guessed),
        )?)
    }

    fn remember(&self, transaction: &mut Transaction) -> Result<()> {
        let limit = self.flags.max_delete.map(|limit| (property::MAX_DELETE, limit.to_string()));
        let evolves = self.flags.evolve.then(|| (property::SCHEMA_EVOLUTION, true.to_string()));
        for (key, value) in limit.into_iter().chain(evolves).filter(|_| self.flags.remember) {
            if transaction.table(&self.table)?.properties().get(key) != Some(&value) {
                transaction.set_property(ObjectKind::Table, &self.table, key, Some(&value))?;
            }
        }
        Ok(())
    }

    /// Plans the read. The table's columns that no file has are left out for the engine to fill, with a note.
    fn plan(&self, table: Option<&Schema>) -> Result<(ReadPlan, Vec<String>)> {
        let new_plan = |table, survey| {
            ReadPlan::new(self.sources, table, &self.options, survey).map_err(|error| self.file_error(error))
        };
        let mut plan = new_plan(table, self.survey)?;
        let Some(table) = table.filter(|_| !plan.is_blank()) else { return Ok((plan, Vec::new())) };
        let split = |plan: &ReadPlan| -> (Vec<usize>, Vec<usize>) {
            let found: HashSet<_> = plan.columns_found().into_iter().collect();
            (0..table.fields().len()).partition(|position| found.contains(position))
        };
        if plan.may_have_more_columns() && !split(&plan).1.is_empty() {
            plan = new_plan(Some(table), Survey::Whole)?;
        }
        let (found, lacking) = split(&plan);
        if lacking.is_empty() {
            return Ok((plan, Vec::new()));
        }
        if found.is_empty() {
            bail!("{} has none of the table's columns", self.sources[0].name());
        }
        let names: Vec<&str> =
            lacking.iter().map(|position| table.field(*position).name().as_str()).collect();
        let names = names.join(", ").escape_debug().to_string();
        let note = format!(
            "no file has {names}: new rows get the default or NULL, and updated rows keep their value"
        );
        let found = table.project(&found)?;
        let plan = ReadPlan::new(self.sources, Some(&found), &self.options, self.survey)
            .map_err(|error| self.file_error(error))?;
        Ok((plan, vec![note]))
    }
}
