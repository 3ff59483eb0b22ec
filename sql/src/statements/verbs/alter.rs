//! ALTER and COMMENT.

use firndb::layer::NameMatch;
use firndb::{Name, ObjectInfo, ObjectKind, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Environment, Input, Namespace, settings, spelled};
use firndb_query::syntax::{Alteration, TableForm, Target};
use sqlparser::ast::ObjectName;

use super::is_special;
use crate::execution::Rows;
use crate::objects::table_forms::{self, has_form};
use crate::objects::{clustering, lookup, properties, reserved};
use crate::session::Session;
use crate::statements::kinds::streams::view_streams;
use crate::statements::kinds::tables::{column_changes, constraints, defaults, delta_properties};
use crate::statements::kinds::{dynamic_tables, external_tables, file_formats, sequences, stages};
use crate::statements::listings::columns;
use crate::{Error, Result};

pub(crate) fn run(session: &mut Session, input: Input, target: &Target, change: &Alteration) -> Result<Rows> {
    let kind = target.kind;
    session.namespace = session.define(|session, transaction| {
        let mut binder = Binder::new(session, transaction, input);
        let name = match kind {
            ObjectKind::Account => Name::from(""),
            _ => binder.name(kind, &target.name)?,
        };
        reserved::refuse_reserved(transaction, kind, &name)?;
        if target.if_exists && session.find(transaction, kind, &name)?.is_none() {
            return Ok(session.namespace.clone());
        }
        // COMMENT ON COLUMN doesn't say whether it means a table or a view.
        let other = if matches!(change, Alteration::Columns(_)) { ObjectKind::View } else { kind };
        let object = lookup::get(session, transaction, [kind, other], &name)?;
        table_forms::require(&object, target.form)?;
        refuse_on_event_table(&object, change)?;
        apply(session, binder, transaction, &object, change)?;
        if let Some(table) = lookup::find_again(transaction, &object).and_then(|it| it.as_table())
            && has_form(&table, TableForm::Interactive)
        {
            table_forms::sort_columns(&table)?;
        }
        Ok(match change {
            Alteration::Rename(_) if lookup::is_holder(kind) => follow(session, transaction, &object),
            _ => session.namespace.clone(),
        })
    })?;
    Rows::executed()
}

/// Events are written by the table's name, and none may be refused. The engine refuses changes of the columns.
fn refuse_on_event_table(object: &ObjectInfo, change: &Alteration) -> Result<()> {
    let is_refused =
        matches!(change, Alteration::Rename(_) | Alteration::Swap(_) | Alteration::AddConstraint(_));
    if !is_refused || !has_form(object, TableForm::Event) {
        return Ok(());
    }
    Err(Error::compilation(format!(
        "Event table {} keeps its name, and takes no constraints.",
        object.name()
    )))
}

/// The session's namespace, now that a database or schema has been renamed.
fn follow(session: &Session, transaction: &Transaction, before: &ObjectInfo) -> Namespace {
    let current = [session.namespace.database.clone(), session.namespace.schema.clone()];
    let after = transaction.objects(before.kind()).into_iter().find(|object| object.id() == before.id());
    match current.strip_prefix(before.name().parts()).zip(after) {
        Some((rest, after)) => Namespace::of(&Name::from_parts(after.name().parts().iter().chain(rest))),
        None => session.namespace.clone(),
    }
}

fn apply(
    session: &Session,
    mut binder: Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    change: &Alteration,
) -> Result<()> {
    let (kind, name) = (object.kind(), object.name());
    match change {
        Alteration::Rename(new) => rename(binder, transaction, object, new),
        Alteration::Swap(other) => {
            let other = lookup::get(session, transaction, [kind], &binder.name(kind, other)?)?;
            if other.is_temporary() != object.is_temporary() {
                return Err(Error::compilation("A temporary table can't be swapped with one that isn't."));
            }
            transaction.swap(kind, &name, other.name())?;
            if kind == ObjectKind::Table {
                defaults::follow_move(transaction, &name, &other.name())?;
                defaults::follow_move(transaction, &other.name(), &name)?;
            }
            Ok(())
        }
        Alteration::Settings(given) => {
            settings::refuse_repeats(given)?;
            match kind {
                ObjectKind::Stage => stages::alter(&mut binder, transaction, object, settings::Given(given))?,
                ObjectKind::Sequence => {
                    sequences::alter(&mut binder, transaction, object, settings::Given(given))?
                }
                ObjectKind::ExternalTable => external_tables::alter(&mut binder, settings::Given(given))?,
                _ => {
                    dynamic_tables::alter(session, &mut binder, transaction, object, settings::Given(given))?
                }
            }
            let plain = given
                .iter()
                .filter(|setting| !is_special(kind, has_form(object, TableForm::Dynamic), setting));
            let (options, plain): (Vec<_>, Vec<_>) = plain.partition(|it| file_formats::is_option(kind, it));
            file_formats::alter(&mut binder, transaction, object, &options)?;
            let properties = plain.iter().map(|setting| properties::property(&mut binder, kind, setting));
            let properties = properties.collect::<Result<Vec<_>>>()?;
            properties::apply(transaction, kind, &name, &properties)?;
            view_streams::spread_tracking(session, transaction, (kind, &name), &properties)?;
            properties::limit_retention(transaction, kind, &name)
        }
        Alteration::Suspended(is_suspended) => {
            dynamic_tables::set_suspended(session, transaction, object, *is_suspended)
        }
        Alteration::ClusterBy(keys) => clustering::set(session, transaction, &name, keys.as_deref()),
        Alteration::Columns(changes) => changes
            .iter()
            .try_for_each(|change| column_changes::alter(&mut binder, transaction, object, change)),
        Alteration::AddColumns(columns) => column_changes::add(&mut binder, transaction, &name, columns),
        Alteration::DropColumns { names, if_exists } => {
            column_changes::remove(transaction, &name, names, *if_exists)
        }
        Alteration::RenameColumn(old, new) => column_changes::rename(transaction, &name, old, new),
        Alteration::Properties { properties, must_exist } => {
            delta_properties::alter(&mut binder, transaction, object, properties, *must_exist)
        }
        Alteration::AddConstraint(constraint) => {
            constraints::add(&mut binder, transaction, &name, constraint)
        }
        Alteration::DropConstraint(wanted) => {
            let wanted = spelled(wanted);
            let all = crate::objects::constraints::of(object)?;
            let named = all.iter().map(|constraint| (constraint.name.as_str(), &constraint.name));
            let found = NameMatch::first(&wanted, named, Name::same_but_for_case);
            constraints::remove(session, transaction, &name, &wanted, |constraint| {
                Some(&constraint.name) == found
            })
        }
        Alteration::DropKey(wanted, identifiers) => {
            let all = column_names(session, transaction, object)?;
            let named =
                identifiers.iter().map(|column| Ok(all[lookup::column_index(all.iter(), column)?].clone()));
            let named = named.collect::<Result<Vec<_>>>()?;
            constraints::remove(session, transaction, &name, wanted.phrase(), |constraint| {
                constraint.kind == *wanted && (named.is_empty() || constraint.columns == named)
            })
        }
    }
}

fn rename(
    mut binder: Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    new: &ObjectName,
) -> Result<()> {
    let (kind, new) = (object.kind(), binder.name(object.kind(), new)?);
    reserved::refuse_reserved(transaction, kind, &new)?;
    transaction.rename(kind, object.name(), &new).map_err(|error| match error.kind() {
        firndb::ErrorKind::AlreadyExists => {
            Error::new(code::ALREADY_EXISTS, format!("Object '{new}' already exists."))
        }
        _ => error.into(),
    })?;
    if kind == ObjectKind::Table && !object.is_temporary() {
        defaults::follow_move(transaction, &object.name(), &new)?;
    }
    Ok(())
}

fn column_names(session: &Session, transaction: &Transaction, object: &ObjectInfo) -> Result<Vec<String>> {
    Ok(columns::fields(session, transaction, object)?.iter().map(|field| field.name().clone()).collect())
}
