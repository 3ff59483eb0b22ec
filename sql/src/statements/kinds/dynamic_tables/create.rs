//! CREATE DYNAMIC TABLE, also OR ALTER.

use firndb::layer::definitions::{DynamicTable, RefreshMode, RefreshProgress, RefreshTrigger};
use firndb::layer::dynamic_tables;
use firndb::{Name, ObjectInfo, ObjectKind, TableOptions, Transaction, column, property};
use firndb_query::Raise;
use firndb_query::binder::settings::Given;
use firndb_query::binder::{Binder, Input, Namespace, spelled};
use firndb_query::syntax::TableBody;

use super::{check_mode, first_failure, options};
use crate::objects::clustering::{self, borrowed};
use crate::objects::dynamic_tables::Dynamic;
use crate::objects::properties::{self, Property, key, table_options};
use crate::refresh::{bind, refresh_together};
use crate::session::Session;
use crate::statements::kinds::tables::check_column_count;
use crate::{Error, Result};

/// What CREATE OR ALTER unsets, unless it gives them.
const DECLARED: [&str; 4] =
    [property::COMMENT, property::RETENTION_DAYS, property::EXTENSION_DAYS, property::FAVOUR_SIZE];

pub(crate) struct NewDynamicTable<'a> {
    pub session: &'a Session,
    pub input: Input<'a>,
    pub name: &'a Name,
    pub body: &'a TableBody,
    pub given: Given<'a>,
}

impl NewDynamicTable<'_> {
    /// Creates the table, or gives the `old` one this definition, and brings it up to date.
    pub fn create(
        &self,
        transaction: &mut Transaction,
        old: Option<&ObjectInfo>,
        mut set: Vec<Property>,
    ) -> Result<()> {
        let (session, name) = (self.session, self.name);
        let mut definition = self.definition(transaction)?;
        // The statement's own session has found every name, so what a refresh lacks is temporary.
        let query = bind(session, transaction, name, &definition).map_err(|error| match error.class() {
            firndb::code::NOT_FOUND => error.within("A dynamic table can't read a temporary object"),
            _ => error,
        })?;
        check_mode(session, &definition, &query)?;
        let cluster_by = self.body.cluster_by.as_deref();
        set.push((key::CLUSTER_BY.to_owned(), self.body.cluster_by.clone()));
        let mut progress = RefreshProgress::default();
        match old.map(Dynamic::required).transpose()? {
            Some(old) => {
                (definition.suspension, progress) = (old.definition.suspension, old.progress);
                let unset = DECLARED.map(|key| (key.to_owned(), None));
                properties::apply(transaction, ObjectKind::Table, name, &[&unset[..], &set].concat())?;
                // The new key may name columns that only the refresh will add.
                if clustering::text(&old.table).as_deref() != cluster_by {
                    transaction.cluster_by(name, &[])?;
                }
                if progress.plan.is_none() {
                    dynamic_tables::set_columns(transaction, name, &query.columns)?;
                }
            }
            None => {
                let sorted_by = clustering::sorted_columns(session, (name, &query.columns), cluster_by)?;
                let options = table_options(TableOptions::default().cluster_by(&borrowed(&sorted_by)), &set);
                dynamic_tables::create(transaction, name, &query.columns, options)?;
            }
        }
        let table = Dynamic { table: transaction.table(name)?, definition, progress };
        table.save(transaction)?;
        if !table.definition.is_filled_on_schedule || table.progress.plan.is_some() {
            let all = refresh_together(session, transaction, &[table.id()], RefreshTrigger::Creation)?;
            first_failure(session, &all, &[table.id()]).map_or(Ok(()), Err)?;
        }
        if old.is_some() {
            clustering::set(session, transaction, name, cluster_by)?;
        }
        for given in &self.body.columns {
            transaction.set_column_metadata(
                name,
                &spelled(&given.name),
                column::COMMENT,
                given.comment.as_deref(),
            )?;
        }
        Ok(())
    }

    fn definition(&self, transaction: &Transaction) -> Result<DynamicTable> {
        let mut definition = DynamicTable {
            query: self.query(transaction)?,
            statement: self.input.source.between(0, usize::MAX).to_owned(),
            columns: self.body.columns.iter().map(|column| spelled(&column.name)).collect(),
            time_zone: self.session.context().zone_name,
            lag: None,
            mode: RefreshMode::Auto,
            is_scheduled: false,
            is_filled_on_schedule: false,
            warehouse: None,
            suspension: None,
        };
        options::apply(
            &mut Binder::new(self.session, transaction, self.input),
            &mut definition,
            self.given,
            true,
        )?;
        Ok(definition)
    }

    /// The query as it is stored, which casts its columns to any types that the statement declares.
    fn query(&self, transaction: &Transaction) -> Result<String> {
        let TableBody { columns, constraints, query, query_text, .. } = self.body;
        if !constraints.is_empty() || columns.iter().any(|column| column.not_null || column.default.is_some())
        {
            return Err(Error::unsupported("a constraint or a default in CREATE DYNAMIC TABLE"));
        }
        // Bound as part of this statement, its errors have their places there. Its parameters are gone by the next refresh.
        let mut binder = Binder::new(self.session, transaction, Input { parameters: &[], ..self.input });
        (binder.namespace, binder.is_stored, binder.is_described) = (Namespace::of(self.name), true, true);
        for query in query.iter() {
            let given = binder.query(query)?.attributes.len();
            check_column_count(if columns.is_empty() { given } else { columns.len() }, given)?;
        }
        if columns.iter().all(|column| column.data_type.is_none()) {
            return Ok(query_text.clone());
        }
        let cast = |(nth, column): (usize, &firndb_query::syntax::ColumnDefinition)| match &column.data_type {
            Some(data_type) => format!("CAST(${nth} AS {data_type})"),
            None => format!("${nth}"),
        };
        Ok(format!(
            "SELECT {} FROM ({query_text}\n)",
            (1..).zip(columns).map(cast).collect::<Vec<_>>().join(", ")
        ))
    }
}
