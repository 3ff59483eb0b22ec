//! CREATE, ALTER, DROP, DESCRIBE and SHOW of functions and procedures.

use std::collections::BTreeSet;

use firndb::layer::definitions::{Parameter, Routine};
use firndb::{Name, ObjectKind, Snapshot, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::overloads::{base_name, signature, stored_type};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::scripting::Block;
use firndb_query::syntax::{IfTaken, NewRoutine, RoutineCommand, Signature, Source};
use firndb_query::values::{Conversion, Type};

use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::reserved;
use crate::objects::routines::Overloads;
use crate::session::Session;
use crate::statements::listings::entry::Entry;
use crate::{Error, Result};

pub(crate) fn run(session: &mut Session, input: Input, command: &RoutineCommand) -> Result<Rows> {
    let wanted = match command {
        RoutineCommand::Create(new) => {
            return Rows::status(
                session.define(|session, transaction| create(session, transaction, input, new))?,
            );
        }
        RoutineCommand::Describe(wanted) => return describe(session, input, wanted),
        RoutineCommand::Drop(wanted)
        | RoutineCommand::Rename(wanted, _)
        | RoutineCommand::Comment(wanted, _) => wanted,
    };
    let (name, existed) = session.define(|session, transaction| {
        let (mut overloads, at) = find(session, transaction, input, wanted)?;
        let (kind, name) = (overloads.kind, overloads.name.object().to_owned());
        let Some(at) = at else { return Ok((name, false)) };
        if let RoutineCommand::Comment(_, comment) = command {
            overloads.routines[at].comment.clone_from(comment);
            return overloads.save(transaction).map(|()| (name, true));
        }
        // A routine that is renamed takes its confinement along.
        let _confined = overloads.confined()?;
        let routine = overloads.routines.remove(at);
        overloads.save(transaction)?;
        if let RoutineCommand::Rename(_, new) = command {
            let new = Binder::new(session, transaction, input).name(kind, new)?;
            reserved::refuse_reserved(transaction, kind, &new)?;
            let mut others = Overloads::spelled(transaction, kind, &new)?;
            others.add(routine)?;
            others.save(transaction)?;
        }
        Ok((name, true))
    })?;
    match command {
        RoutineCommand::Drop(_) if existed => Rows::status(format!("{name} successfully dropped.")),
        RoutineCommand::Drop(_) => {
            Rows::status(format!("Drop statement executed successfully ({name} already dropped)."))
        }
        _ => Rows::executed(),
    }
}

/// The overloads of the name, and which of them is meant, unless it is missing and may be.
fn find(
    session: &Session,
    snapshot: &Snapshot,
    input: Input,
    Signature { target, types }: &Signature,
) -> Result<(Overloads, Option<usize>)> {
    let (kind, name) = (target.kind, Binder::new(session, snapshot, input).name(target.kind, &target.name)?);
    let types = types.iter().map(|ty| Ok(base_name(&Type::declared(ty)?))).collect::<Result<Vec<_>>>()?;
    let overloads = Overloads::find(snapshot, kind, &name)?;
    let at = overloads.position(&types)?;
    if at.is_none() && !target.if_exists {
        let message = format!("{kind} '{name}({})' does not exist or not authorized.", types.join(", "));
        return Err(Error::new(code::NOT_FOUND, message));
    }
    Ok((overloads, at))
}

fn create(
    session: &Session,
    transaction: &mut Transaction,
    input: Input,
    new: &NewRoutine,
) -> Result<String> {
    let (kind, routine) = (new.kind, &new.routine);
    let name = Binder::new(session, transaction, input).name(kind, &new.name)?;
    reserved::refuse_reserved(transaction, kind, &name)?;
    check_heading(&mut Binder::without_statement(session, transaction), &name, routine)?;
    if kind == ObjectKind::Procedure {
        let checked =
            Source::stored(&routine.body).and_then(|body| body.stack.run(|| Block::parse(&body).map(drop)));
        checked.map_err(|error| error.within("In the body").at(new.body_place))?;
    }
    let mut overloads = Overloads::spelled(transaction, kind, &name)?;
    match (overloads.position(&signature(routine)?)?, new.if_taken) {
        (Some(_), IfTaken::Keep) => {
            return Ok(format!("{} already exists, statement succeeded.", name.object()));
        }
        (Some(old), IfTaken::Replace | IfTaken::Alter) => drop(overloads.routines.remove(old)),
        _ => {}
    }
    overloads.add(routine.clone())?;
    overloads.save(transaction)?;
    if kind == ObjectKind::Function {
        // It is stored by now, so that a body which comes back to it is found out.
        let checked = Binder::without_statement(session, transaction).check_function(&name, routine);
        checked.map_err(|error| error.at(new.body_place))?;
    }
    if new.is_secure {
        session.notice("SECURE has no effect here: Firn has no roles to hide a body from.");
    }
    Ok(format!("{kind} {} successfully created.", name.object()))
}

/// Checks the names, types and defaults of the parameters and of the result.
fn check_heading(binder: &mut Binder, name: &Name, routine: &Routine) -> Result<()> {
    routine.returns.as_deref().map(stored_type).transpose()?;
    for list in [&routine.parameters, &routine.columns] {
        let (mut seen, mut has_defaults) = (BTreeSet::new(), false);
        for parameter in list {
            let own = &parameter.name;
            if !seen.insert(own) {
                return Err(Error::new(code::DUPLICATE_COLUMN, format!("duplicate name '{own}' in {name}")));
            }
            if has_defaults && parameter.default.is_none() {
                let message = format!("The parameter {own} needs a DEFAULT, since one before it has one.");
                return Err(Error::compilation(message));
            }
            has_defaults = parameter.default.is_some();
            let ty = stored_type(&parameter.data_type)?;
            binder.parameter_default(name, parameter)?.convert(&ty, Conversion::Assign, &binder.context)?;
        }
    }
    Ok(())
}

/// `(A NUMBER, B VARCHAR)`
fn named_types(parameters: &[Parameter]) -> Result<String> {
    let spelled = |it: &Parameter| Ok(format!("{} {}", it.name, base_name(&stored_type(&it.data_type)?)));
    Ok(format!("({})", parameters.iter().map(spelled).collect::<Result<Vec<_>>>()?.join(", ")))
}

fn result(routine: &Routine, spell: fn(&Type) -> String) -> Result<String> {
    match &routine.returns {
        Some(ty) => Ok(spell(&stored_type(ty)?)),
        None => Ok(format!("TABLE {}", named_types(&routine.columns)?)),
    }
}

fn describe(session: &Session, input: Input, wanted: &Signature) -> Result<Rows> {
    let (overloads, at) = find(session, &session.snapshot()?, input, wanted)?;
    let mut properties = Vec::new();
    if let Some(routine) = at.map(|at| &overloads.routines[at]) {
        properties.extend([
            ("signature", named_types(&routine.parameters)?),
            ("returns", result(routine, Type::to_string)?),
            ("language", "SQL".to_owned()),
        ]);
        if overloads.kind == ObjectKind::Procedure {
            let nulls = either(routine.is_strict, "RETURNS NULL ON NULL INPUT", "CALLED ON NULL INPUT");
            properties.extend([("null handling", nulls), ("volatility", "VOLATILE".to_owned())]);
            properties.push(("execute as", either(routine.is_as_caller, "CALLER", "OWNER")));
        }
        properties.push(("body", routine.body.clone()));
    }
    Listing::of(&properties)
        .text("property", |(name, _)| (*name).to_owned())
        .text("value", |(_, value)| value.clone())
        .rows(session)
}

/// A row for each overload of the entries, which are all of this kind.
pub(crate) fn show(session: &Session, kind: ObjectKind, entries: &[Entry]) -> Result<Rows> {
    let mut rows = Vec::new();
    for entry in entries {
        for routine in Overloads::of(&entry.object)?.routines {
            let types = signature(&routine)?.into_iter().zip(&routine.parameters);
            let types: Vec<_> =
                types.map(|(ty, it)| either(it.default.is_some(), "DEFAULT ", "") + &ty).collect();
            let arguments =
                format!("{}({}) RETURN {}", entry.name(), types.join(", "), result(&routine, base_name)?);
            rows.push((entry, routine, arguments));
        }
    }
    let required = |routine: &Routine| routine.parameters.iter().filter(|it| it.default.is_none()).count();
    let description = format!("user-defined {}", kind.to_string().to_lowercase());
    Listing::of(&rows)
        .time("created_on", |(entry, ..)| entry.created())
        .text("name", |(entry, ..)| entry.name())
        .text("schema_name", |(entry, ..)| entry.schema())
        .same(&["is_builtin", "is_aggregate", "is_ansi"], "N")
        .number("min_num_arguments", |(_, routine, _)| required(routine) as u64)
        .number("max_num_arguments", |(_, routine, _)| routine.parameters.len() as u64)
        .text("arguments", |(.., arguments)| arguments.clone())
        .text("description", |(_, routine, _)| routine.comment.clone().unwrap_or_else(|| description.clone()))
        .text("catalog_name", |(entry, ..)| entry.database())
        .text("is_table_function", |(_, routine, _)| either(routine.returns.is_none(), "Y", "N"))
        .same(&["valid_for_clustering", "is_secure"], "N")
        .null(&["secrets", "external_access_integrations"])
        .when(kind == ObjectKind::Function, |listing| {
            listing
                .same(&["is_external_function"], "N")
                .same(&["language"], "SQL")
                .same(&["is_memoizable", "is_data_metric"], "N")
        })
        .rows(session)
}
