//! The table that a statement writes to, and the values for its columns.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use firndb::layer::NameMatch;
use firndb::{Name, ObjectKind, TableInfo, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Namespace, Relation, refuse_clauses, suggesting, unknown_column};
use firndb_query::providers::Provider;
use firndb_query::syntax::TableForm;
use firndb_query::values::{Context, Conversion, Type, Value};
use sqlparser::ast::{self, AssignmentTarget, Spanned, TableFactor};

use crate::objects::table_forms;
use crate::{Error, Result};

/// Values by the index of their column, in its type.
pub(crate) type Assigned = Vec<(usize, Expr)>;

#[derive(Clone)]
pub(crate) struct Target {
    pub name: Name,
    pub schema: SchemaRef,
    pub table: TableInfo,
}

pub(super) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

impl Target {
    pub fn of(table: &TableInfo) -> Self {
        Self { name: table.name(), schema: table.schema(), table: table.clone() }
    }

    /// The same target, unless it is an event table, from which statements only remove rows.
    pub fn taking_rows(self) -> Result<Self> {
        if table_forms::has_form(&self.table, TableForm::Event) {
            let message = format!(
                "Event table {} takes only DELETE and TRUNCATE. SYSTEM$LOG adds a message to it.",
                self.name
            );
            return Err(Error::compilation(message));
        }
        Ok(self)
    }

    /// The rows in the order of an interactive table. The plan's columns are named for the table's.
    pub fn sorted(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let given = Arc::clone(plan.schema().inner());
        table_forms::sorted(&self.table, plan, |column| given.index_of(self.field(column).name()).ok())
    }

    pub fn named(binder: &mut Binder, name: &ast::ObjectName) -> Result<Self> {
        let name = binder.name(ObjectKind::Table, name)?;
        let missing =
            || Error::new(code::NOT_FOUND, format!("Table '{name}' does not exist or not authorized."));
        let object = binder
            .environment
            .find(&binder.snapshot, ObjectKind::Table, &name)?
            .ok_or_else(|| binder.suggesting_table(missing(), &name))?;
        object.as_table().map(|table| Self::of(&table)).ok_or_else(|| {
            let message = format!("{} '{name}' can't be written to: only a table can.", object.kind());
            Error::new(code::WRITE_TO_STREAM, message)
        })
    }

    /// The table of an UPDATE, DELETE or MERGE, its rows, and the column of their IDs.
    pub fn with_rows(binder: &mut Binder, table: &TableFactor) -> Result<(Self, Relation, Expr)> {
        let TableFactor::Table { name, alias, args: None, version: None, sample: None, .. } = table else {
            return Err(Error::compilation(format!(
                "Only a table, as it is now, can be written to; {table} isn't one."
            )));
        };
        let (target, name) = (Self::named(binder, name)?, binder.name(ObjectKind::Table, name)?);
        let mut rows =
            binder.read(name.object(), Provider::table(&binder.snapshot, &target.name)?.sought())?;
        let row_id = rows.attributes.pop().map(|attribute| attribute.value.expr).unwrap_or_default();
        Ok((target, rows.named(name.parts()).aliased(alias.as_ref())?, row_id))
    }

    pub fn field(&self, column: usize) -> &Field {
        self.schema.field(column)
    }

    /// The indexes of these columns, which may be qualified; with none, of all.
    pub fn columns(&self, binder: &mut Binder, names: &[ast::ObjectName]) -> Result<Vec<usize>> {
        let mut columns = Vec::new();
        for name in names {
            let parts = binder.parts(name)?;
            let fields =
                self.schema.fields().iter().enumerate().map(|(at, field)| (field.name().as_str(), at));
            let NameMatch::One(column) = NameMatch::find(parts.last().map_or("", String::as_str), fields)
            else {
                let known = self.schema.fields().iter().map(|field| field.name().as_str());
                let error =
                    suggesting(unknown_column(&parts), parts.last().map_or("", String::as_str), known);
                return Err(error.at(name.span().start));
            };
            if columns.contains(&column) {
                let message = format!("duplicate column name '{}'", self.field(column).name());
                return Err(Error::new(code::DUPLICATE_COLUMN, message).at(name.span().start));
            }
            columns.push(column);
        }
        Ok(if names.is_empty() { (0..self.schema.fields().len()).collect() } else { columns })
    }

    pub fn check_count(columns: usize, values: usize) -> Result<()> {
        if columns == values {
            return Ok(());
        }
        let message =
            format!("Insert value list does not match column list expecting {columns} but got {values}");
        Err(Error::new(code::VALUE_COUNT, message))
    }

    pub fn assign(
        &self,
        columns: impl ExactSizeIterator<Item = usize>,
        values: Vec<Value>,
        context: &Context,
    ) -> Result<Assigned> {
        Self::check_count(columns.len(), values.len())?;
        let convert = |(column, value): (usize, Value)| {
            let (ty, name) = (Type::of(self.field(column)), self.field(column).name().clone());
            let explain = move |error: Error| error.for_column(&name);
            Ok((column, value.convert_explaining(&ty, Conversion::Assign, context, explain)?.expr))
        };
        columns.zip(values).map(convert).collect()
    }

    /// The column's DEFAULT, if it has one.
    pub fn default(&self, binder: &mut Binder, column: usize) -> Result<Option<Value>> {
        let Some(text) = self.field(column).metadata().get(firndb::column::DEFAULT) else { return Ok(None) };
        let value = binder.stored(text, Namespace::of(&self.name), |binder, source| {
            binder.standalone(&source.parser().parse_expr()?)
        })?;
        // The column may since have become a VARIANT, which a number or a date can't be assigned to.
        let (ty, context) = (Type::of(self.field(column)), &binder.context);
        let assigned = value.clone().convert(&ty, Conversion::Assign, context);
        assigned.or_else(|_| value.convert(&ty, Conversion::Cast, context)).map(Some)
    }

    /// Adds the defaults of the columns that have no value. The engine sees to identities and NULLs.
    pub fn with_defaults(&self, binder: &mut Binder, mut values: Assigned) -> Result<Assigned> {
        for column in 0..self.schema.fields().len() {
            if values.iter().all(|(given, _)| *given != column)
                && let Some(default) = self.default(binder, column)?
            {
                values.extend(self.assign(std::iter::once(column), vec![default], &binder.context)?);
            }
        }
        Ok(values)
    }

    /// One row of VALUES, over the columns in scope.
    pub fn inserted(&self, binder: &mut Binder, columns: &[usize], row: &[ast::Expr]) -> Result<Assigned> {
        Self::check_count(columns.len(), row.len())?;
        let given: Vec<_> = columns.iter().copied().zip(row).filter(|(_, expr)| !is_default(expr)).collect();
        let values =
            given.iter().map(|(_, expr)| binder.plain_value(expr, "VALUES")).collect::<Result<_>>()?;
        let values = self.assign(given.iter().map(|(column, _)| *column), values, &binder.context)?;
        self.with_defaults(binder, values)
    }

    /// A SET list, over the columns in scope.
    pub fn updated(&self, binder: &mut Binder, assignments: &[ast::Assignment]) -> Result<Assigned> {
        let mut names = Vec::new();
        for assignment in assignments {
            refuse_clauses(&[(matches!(assignment.target, AssignmentTarget::Tuple(_)), "SET (a, b) = …")])?;
            if let AssignmentTarget::ColumnName(name) = &assignment.target {
                names.push(name.clone());
            }
        }
        let columns = self.columns(binder, &names)?;
        let value = |(column, assignment): (&usize, &ast::Assignment)| match is_default(&assignment.value) {
            true => Ok(self.default(binder, *column)?.unwrap_or_else(|| Value::constant(ScalarValue::Null))),
            false => binder.plain_value(&assignment.value, "SET"),
        };
        let values = columns.iter().zip(assignments).map(value).collect::<Result<_>>()?;
        self.assign(columns.into_iter(), values, &binder.context)
    }

    /// Some columns of a batch, under the names of the table's. Each place is the table's index and the batch's.
    pub fn batch(
        &self,
        rows: &RecordBatch,
        places: impl Iterator<Item = (usize, usize)>,
    ) -> Result<RecordBatch> {
        let column = |(own, at): (usize, usize)| {
            let values = Arc::clone(rows.column(at));
            (Field::new(self.field(own).name(), values.data_type().clone(), true), values)
        };
        let (fields, columns): (Vec<_>, Vec<_>) = places.map(column).unzip();
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)?)
    }

    /// A plan whose columns have the names of the table's.
    pub fn project(&self, input: LogicalPlan, values: Assigned) -> Result<LogicalPlan> {
        let named = values.into_iter().map(|(column, value)| value.alias(self.field(column).name()));
        Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(input))?))
    }
}
