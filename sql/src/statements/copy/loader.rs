//! A COPY INTO a table, bound to the table's present columns.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use datafusion::logical_expr::Expr;
use firndb::layer::evolution::awaits_first_values;
use firndb::{Transaction, code, property};
use firndb_connectors::stages::{Anchor, Location, StagedFile, is_unread, whole_match};
use firndb_files::{Matching, Survey, Syntax};
use firndb_query::Raise;
use firndb_query::binder::settings::{self, Given};
use firndb_query::binder::{Attribute, Binder, Visibility, refuse_clauses, spelled};
use firndb_query::syntax::CopyInto;
use firndb_query::values::{Type, subquery_of};

use super::metadata::{self, Included};
use super::options::{CopyOptions, OnError};
use crate::objects::file_formats::{FileFormat, Request, columns_of, metadata_fields, positional_fields};
use crate::objects::load_records::{FileOutcome, Status};
use crate::objects::properties::is_on;
use crate::objects::stages;
use crate::statements::writing::Target;
use crate::{Error, Result};

#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "FILE_FORMAT", "FILES", "PATTERN", "MATCH_BY_COLUMN_NAME", "ON_ERROR", "FORCE", "PURGE", "VALIDATION_MODE",
    "INCLUDE_METADATA",
];

#[rustfmt::skip]
const OTHER_OPTIONS: &[(&str, &str)] = &[
    ("ENFORCE_LENGTH", "TRUE"), ("TRUNCATECOLUMNS", "FALSE"), ("RETURN_FAILED_ONLY", "FALSE"), ("SIZE_LIMIT", "NULL"),
    ("LOAD_UNCERTAIN_FILES", "FALSE"), ("LOAD_MODE", "FULL_INGEST"), ("FILE_PROCESSOR", ""), ("ENCRYPTION", ""),
    ("STORAGE_INTEGRATION", ""),
];

/// Columns of the table, each with what gives its values.
pub(super) type Outputs = Vec<(FieldRef, Expr)>;

/// A COPY's SELECT, over the files of one kind.
#[derive(Clone)]
pub(super) struct Selection {
    pub fields: Schema,
    pub outputs: Outputs,
}

/// A bound COPY.
#[derive(Clone)]
pub(super) struct Loader {
    pub target: Target,
    /// The table's columns that the files fill.
    pub columns: Schema,
    pub defaults: Outputs,
    /// The columns that INCLUDE_METADATA fills. They are not among `columns`.
    pub included: Vec<Included>,
    /// The names of the columns that widen for a file. A SELECT converts its values as an INSERT does, and has none.
    pub guessed: Vec<String>,
    /// Those of them that have had no value yet, as far as [`Self::find_vacant`] last saw.
    pub vacant: Vec<String>,
    /// Whether a file may also drop NOT NULL.
    pub evolves: bool,
    /// Whether the COPY has no list of columns, so that a file stands for the whole table.
    pub fills_table: bool,
    pub location: Location,
    pub format: FileFormat,
    pub matching: Matching,
    /// The COPY's SELECT, bound once for CSV and once for other files. Either may have failed to bind.
    pub selections: Option<[Result<Selection>; 2]>,
    pub on_error: OnError,
    pub is_pipe: bool,
    /// Whether each bad row is wanted, and not only their count.
    pub lists_bad_rows: bool,
}

impl Loader {
    pub fn new(binder: &mut Binder, copy: &CopyInto, is_pipe: bool) -> Result<Self> {
        let (given, target) = (Given(&copy.settings), Target::named(binder, &copy.table)?.taking_rows()?);
        given.check(binder, OPTIONS, OTHER_OPTIONS)?;
        given.text(binder, "PATTERN")?.as_deref().map(whole_match).transpose()?;
        let location = stages::location(binder, &copy.from)?;
        let (format, by_name) = (given.format(binder, &location)?, given.matching(binder)?);
        let included = metadata::included(binder, &target, &copy.metadata)?;
        let mut columns = target.columns(binder, &copy.columns)?;
        columns.retain(|at| included.iter().all(|own| own.column.name() != target.field(*at).name()));
        let columns = target.schema.project(&columns)?;
        let takes_documents =
            matches!(&columns.fields()[..], [only] if Type::of(only).kind().is_semi_structured());
        let matching = match by_name {
            Some(_) if copy.items.is_some() => {
                return Err(Error::compilation("MATCH_BY_COLUMN_NAME can't be used with a SELECT."));
            }
            Some(_) if format.goes_by_position() => {
                return Err(Error::compilation(
                    "MATCH_BY_COLUMN_NAME needs PARSE_HEADER = TRUE in a CSV format.",
                ));
            }
            Some(matching) => matching,
            None if copy.items.is_some() || format.goes_by_position() || takes_documents => {
                Matching::Position
            }
            None => Matching::Every,
        };
        if let Some((_, name)) = copy.metadata.first().filter(|_| matching == Matching::Position) {
            return Err(
                Error::compilation("INCLUDE_METADATA needs MATCH_BY_COLUMN_NAME.").at(name.span.start)
            );
        }
        let mut guessed = target.table.guessed_columns();
        guessed.retain(|name| copy.items.is_none() && columns.index_of(name).is_ok());
        let evolves = matching != Matching::Position && is_on(&target.table, property::SCHEMA_EVOLUTION);
        let field = |column: usize| Arc::new(target.field(column).clone());
        let defaults = target
            .with_defaults(binder, Vec::new())?
            .into_iter()
            .map(|(at, expr)| (field(at), expr))
            .collect();
        let usual = if is_pipe { OnError::SkipFileAt(1) } else { OnError::Abort };
        let on_error = given.on_error(binder)?.unwrap_or(usual);
        let mut loader = Self {
            target,
            columns,
            defaults,
            included,
            guessed,
            vacant: Vec::new(),
            evolves,
            fills_table: copy.columns.is_empty(),
            location,
            format,
            matching,
            selections: None,
            on_error,
            is_pipe,
            lists_bad_rows: false,
        };
        if let Some(items) = &copy.items {
            Target::check_count(loader.columns.fields().len(), items.len())?;
            let selections = [Syntax::Csv, Syntax::Json].map(|syntax| loader.select(binder, copy, syntax));
            match (loader.format.syntax(), &selections) {
                (None, [Err(error), Err(_)])
                | (Some(Syntax::Csv), [Err(error), _])
                | (Some(Syntax::Json | Syntax::Columnar), [_, Err(error)]) => return Err(error.clone()),
                _ => loader.selections = Some(selections),
            }
        }
        Ok(loader)
    }

    /// Rows that were recorded under another version than their own would load a second time. Firn replaces the files
    /// of an internal stage whole, so one that changed there was perhaps read as it is now.
    pub fn check_version(&self, FileOutcome { file, version, status, name, .. }: &FileOutcome) -> Result<()> {
        if *status == Status::Failed {
            return Ok(());
        }
        let now = if self.location.is_internal() { self.location.find(&file.path)? } else { None };
        let is_replaced = now.is_some_and(|now| now != *file && !self.location.has_version(&now, version));
        if is_replaced || is_unread(version) {
            let message = format!("The file '{name}' changed while it was being loaded. Load it again.");
            return Err(Error::new(code::EXECUTION, message));
        }
        Ok(())
    }

    fn select(&self, binder: &mut Binder, copy: &CopyInto, syntax: Syntax) -> Result<Selection> {
        let fields = positional_fields(syntax, copy.highest_position);
        let all = Schema::new([fields.clone(), metadata_fields()].concat());
        let attribute = |(at, (field, value)): (usize, (FieldRef, _))| Attribute {
            relation: copy.alias.iter().map(spelled).collect(),
            visibility: if at < fields.len() { Visibility::Plain } else { Visibility::Hidden },
            ..Attribute::new(field.name().clone(), value)
        };
        let attributes: Vec<_> = columns_of(&all).into_iter().enumerate().map(attribute).collect();
        let outputs = binder.with_columns(&attributes, |binder| {
            let output = |(item, field): (_, &FieldRef)| {
                let value = binder.plain_value(item, "the SELECT of a COPY")?;
                refuse_clauses(&[(has_subquery(&value.expr)?, "a subquery in the SELECT of a COPY")])?;
                Ok((Arc::clone(field), self.format.assigned(value, field)?.expr))
            };
            copy.items.iter().flatten().zip(self.columns.fields()).map(output).collect()
        })?;
        Ok(Selection { fields: Schema::new(fields), outputs })
    }

    /// The files that the statement names.
    pub fn files(&self, binder: &mut Binder, given: Given) -> Result<Vec<StagedFile>> {
        let pattern = given.text(binder, "PATTERN")?;
        let Some(names) = given.get("FILES") else {
            return Ok(self.location.list_matching(pattern.as_deref(), Anchor::Copy)?);
        };
        if pattern.is_some() {
            return Err(
                Error::new(code::BAD_OPTION_VALUE, "Give FILES or PATTERN, and not both.").at(names.place)
            );
        }
        let (files, missing) = stages::named_files(&self.location, &settings::texts(binder, names)?)?;
        for error in missing {
            if self.on_error == OnError::Abort {
                return Err(error);
            }
            binder.notice(error.to_string());
        }
        Ok(files)
    }

    /// Finds the guessed columns that are text only for want of a value.
    pub fn find_vacant(mut self, transaction: &Transaction) -> Result<Self> {
        self.vacant.clear();
        for column in &self.guessed {
            if awaits_first_values(transaction, &self.target.name, column)? {
                self.vacant.push(column.clone());
            }
        }
        Ok(self)
    }

    /// Runs `work` with what a file is asked for, if the COPY has no SELECT.
    pub fn with_request<T>(&self, survey: Survey, work: impl FnOnce(Request<'_>) -> T) -> T {
        let names: Vec<_> = self.target.schema.fields().iter().map(|field| field.name().clone()).collect();
        let supplied: Vec<_> = self.included.iter().map(|own| own.column.name().clone()).collect();
        work(Request {
            columns: Some(&self.columns),
            matching: self.matching,
            likely_names: &names,
            is_ragged: false,
            is_tolerant: self.on_error != OnError::Abort,
            survey,
            guessed: &self.guessed,
            supplied: &supplied,
            keeps_records: self.lists_bad_rows,
        })
    }

    /// Whether a file that doesn't fit might be made to.
    pub fn may_change_columns(&self) -> bool {
        self.evolves || !self.guessed.is_empty()
    }
}

fn has_subquery(expr: &Expr) -> Result<bool> {
    use datafusion::common::tree_node::TreeNode;
    Ok(expr.exists(|it| Ok(subquery_of(it).is_some()))?)
}
