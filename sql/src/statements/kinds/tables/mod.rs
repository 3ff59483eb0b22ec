//! CREATE TABLE: with columns, AS a query, LIKE another, or USING TEMPLATE.

pub(crate) mod column_changes;
pub(crate) mod constraints;
pub(crate) mod defaults;
pub(crate) mod delta_properties;
pub(crate) mod history;
pub(crate) mod indexes;
pub(crate) mod maintenance;
pub(crate) mod redefinition;
pub(crate) mod restore;
mod template;

use arrow::datatypes::{Field, Schema};
use firndb::{IndexKind, Name, ObjectKind, TableOptions, Transaction, code, column, property};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Input, Relation, spelled};
use firndb_query::syntax::{Body, ColumnDefault, ColumnDefinition, TableBody};
use firndb_query::values::{Conversion, Type};
use sqlparser::ast::Expr;

use self::constraints::Declared;
use self::indexes::NewIndex;
use crate::objects::clustering::{self, borrowed};
use crate::objects::lookup;
use crate::objects::properties::{Property, key, table_options};
use crate::objects::tables::storable;
use crate::session::Session;
use crate::statements::writing;
use crate::{Error, Result};

/// Runs a CREATE, which commits an open transaction. A table that is made from a stream is made before that commit, since
/// every statement of a transaction sees the same rows in a stream.
pub(crate) fn define<T>(
    session: &mut Session,
    input: Input,
    body: &Body,
    work: impl FnMut(&Session, &mut Transaction) -> Result<T>,
) -> Result<T> {
    if !session.in_transaction() || !reads_stream(session, input, body)? {
        return session.define(work);
    }
    session.refuse_ending_others()?;
    let outcome = session.write(work);
    session.commit_implicitly()?;
    outcome
}

fn reads_stream(session: &Session, input: Input, body: &Body) -> Result<bool> {
    let Body::Table(table) = body else { return Ok(false) };
    let Some(query) = &table.query else { return Ok(false) };
    let mut binder = Binder::new(session, &session.snapshot()?, input);
    // A query that doesn't bind fails again after the commit, and is reported then.
    Ok(binder.query(query).is_ok() && !binder.streams.is_empty())
}

/// A table about to be created. It no longer depends on any name.
pub(crate) struct NewTable {
    fields: Vec<Field>,
    /// The names of the columns whose types are guesses.
    guessed: Vec<String>,
    constraints: Vec<Declared>,
    /// Whether the constraints are to be enforced.
    is_hybrid: bool,
    indexes: Vec<NewIndex>,
    cluster_by: Option<String>,
    /// The ENABLE_SCHEMA_EVOLUTION of the table that it is LIKE.
    evolution: Option<String>,
    rows: Option<Relation>,
}

impl NewTable {
    /// Binds the definition, and consumes the streams that its query reads.
    pub fn plan(
        session: &Session,
        mut binder: Binder,
        transaction: &mut Transaction,
        name: &Name,
        body: &TableBody,
    ) -> Result<Self> {
        let (cluster_by, is_hybrid) = (body.cluster_by.clone(), body.is_hybrid);
        if let Some(model) = &body.like {
            let model = binder.name(ObjectKind::Table, model)?;
            let model = transaction
                .table(lookup::get(binder.environment, transaction, [ObjectKind::Table], &model)?.name())?;
            let mut constraints = constraints::of(&model)?;
            if !is_hybrid && constraints.iter().any(|key| key.is_enforced) {
                session.notice(format!(
                    "The keys of {name} are only declared. CREATE HYBRID TABLE … LIKE would enforce them."
                ));
            }
            constraints.iter_mut().for_each(|key| key.is_enforced = false);
            return Ok(Self {
                fields: model
                    .schema()
                    .fields()
                    .iter()
                    .map(|it| defaults::carried(it, &model.name(), name))
                    .collect(),
                guessed: model.guessed_columns(),
                constraints,
                is_hybrid,
                indexes: indexes::secondary(&model),
                evolution: model.properties().get(property::SCHEMA_EVOLUTION).cloned(),
                cluster_by: cluster_by.or_else(|| clustering::text(&model)),
                rows: None,
            });
        }
        if let Some(query) = &body.template {
            let (fields, guessed) = template::columns(session, &mut binder, query)?;
            return Ok(Self {
                fields,
                guessed,
                constraints: Vec::new(),
                is_hybrid,
                indexes: Vec::new(),
                cluster_by,
                evolution: None,
                rows: None,
            });
        }
        let rows = body.query.as_ref().map(|query| binder.query(query)).transpose()?;
        let given = rows.as_ref().map_or(&[][..], |rows| &rows.attributes);
        let mut fields: Vec<Field> = if body.columns.is_empty() {
            given.iter().map(|column| storable(&column.value.ty).field(&column.name, true)).collect()
        } else {
            if rows.is_some() {
                check_column_count(body.columns.len(), given.len())?;
            }
            let columns = body.columns.iter().enumerate().map(|(index, column)| {
                let ty = given.get(index).map(|column| storable(&column.value.ty));
                field(&binder, name, column, ty).map_err(|error| error.at(column.name.span.start))
            });
            columns.collect::<Result<_>>()?
        };
        let mut declared = Vec::new();
        let names: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
        let indexes = body.indexes.iter().map(|index| NewIndex::of(index, &names)).collect::<Result<_>>()?;
        for constraint in &body.constraints {
            if is_hybrid {
                constraints::refuse_waiver(constraint)?;
            }
            declared.push(constraints::declare(
                &mut binder,
                transaction,
                (name, &names),
                &declared,
                constraint,
            )?);
        }
        let key = constraints::primary_key(&declared);
        for field in fields.iter_mut().filter(|field| key.contains(&field.name().as_str())) {
            field.set_nullable(false);
        }
        binder.streams.iter().try_for_each(|stream| transaction.consume(stream).map(drop))?;
        Ok(Self {
            fields,
            guessed: Vec::new(),
            constraints: declared,
            is_hybrid,
            indexes,
            cluster_by,
            evolution: None,
            rows,
        })
    }

    pub fn create(
        self,
        session: &Session,
        mut binder: Binder,
        transaction: &mut Transaction,
        name: &Name,
        mut properties: Vec<Property>,
    ) -> Result<()> {
        if self.is_hybrid && constraints::primary_key(&self.constraints).is_empty() {
            return Err(Error::compilation(format!("Hybrid table {name} needs a PRIMARY KEY.")));
        }
        let schema = Schema::new(self.fields.clone());
        let sorted_by = clustering::sorted_columns(session, (name, &schema), self.cluster_by.as_deref())?;
        properties.push((key::CLUSTER_BY.to_owned(), self.cluster_by));
        if !properties.iter().any(|(key, _)| key.eq_ignore_ascii_case(property::SCHEMA_EVOLUTION)) {
            properties.push((property::SCHEMA_EVOLUTION.to_owned(), self.evolution));
        }
        let options = TableOptions::default()
            .key(&constraints::primary_key(&self.constraints))
            .guessed(&borrowed(&self.guessed))
            .cluster_by(&borrowed(&sorted_by));
        transaction.create_table_with(name, &schema, table_options(options, &properties))?;
        if self.is_hybrid {
            self.constraints.iter().try_for_each(|key| constraints::enforce(transaction, name, key))?;
        } else {
            constraints::save(transaction, name, &self.constraints)?;
        }
        for index in &self.indexes {
            transaction.create_index(name, &index.name, IndexKind::Secondary, &borrowed(&index.columns))?;
        }
        for field in &self.fields {
            if let Some(value) = defaults::value(&mut binder, field)? {
                transaction.set_default(name, field.name(), Some(value))?;
                // DESCRIBE shows the default as it was written.
                let text = field.metadata().get(column::DEFAULT).map(String::as_str);
                transaction.set_column_metadata(name, field.name(), column::DEFAULT, text)?;
            }
        }
        self.rows.map_or(Ok(()), |rows| writing::fill(session, transaction, name, rows, &[]).map(drop))
    }
}

pub(crate) fn check_column_count(listed: usize, given: usize) -> Result<()> {
    if listed == given {
        return Ok(());
    }
    let message =
        format!("Invalid column definition list: it has {listed} columns, and the query has {given}.");
    Err(Error::new(code::COLUMN_LIST, message))
}

pub(crate) fn field(
    binder: &Binder,
    table: &Name,
    column: &ColumnDefinition,
    of_query: Option<Type>,
) -> Result<Field> {
    let name = spelled(&column.name);
    let ty = column.data_type.as_ref().map(Type::declared).transpose()?.or(of_query);
    let ty =
        ty.ok_or_else(|| Error::new(code::SYNTAX, format!("syntax error: the column {name} needs a type")))?;
    let mut field = ty.field(&name, !column.not_null);
    let default = match &column.default {
        Some(ColumnDefault::Expression { expr, text }) => {
            check_default(binder, table, expr, &ty)?;
            Some((column::DEFAULT, text.clone()))
        }
        Some(ColumnDefault::Identity { step, .. }) if *step == 0 || !ty.kind().is_numeric() => {
            let message = format!("AUTOINCREMENT on {name} needs a numeric type and a step other than 0.");
            return Err(Error::compilation(message));
        }
        Some(ColumnDefault::Identity { start, step }) => Some((column::IDENTITY, format!("{start},{step}"))),
        None => None,
    };
    for (key, value) in default.into_iter().chain(column.comment.clone().map(|text| (column::COMMENT, text)))
    {
        field.metadata_mut().insert(key.to_owned(), value);
    }
    Ok(field)
}

pub(crate) fn check_default(binder: &Binder, table: &Name, expr: &Expr, ty: &Type) -> Result<()> {
    // A DEFAULT is bound again at each use, when this statement's parameters are gone.
    let mut binder = Binder::without_statement(binder.environment, &binder.snapshot);
    (binder.namespace, binder.is_stored) = (firndb_query::binder::Namespace::of(table), true);
    let value = binder.standalone(expr)?.convert(ty, Conversion::Assign, &binder.context)?;
    // Trying NEXTVAL would use up a number.
    if value.expr.is_volatile() { Ok(()) } else { binder.constant_as(expr, ty).map(drop) }
}
