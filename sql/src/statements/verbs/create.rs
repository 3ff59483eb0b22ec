//! CREATE: what all kinds of object share.

use std::collections::BTreeSet;

use firndb::{Name, ObjectInfo, ObjectKind, Transaction, code};
use firndb_query::Raise;
use firndb_query::binder::settings::{self, Given};
use firndb_query::binder::{Binder, Environment, Input};
use firndb_query::syntax::{Body, Create, IfTaken, Lifetime, Options, TableForm};

use super::{clone, is_special, redefine};
use crate::execution::Rows;
use crate::objects::dynamic_tables::Dynamic;
use crate::objects::properties::{self, is_on, key};
use crate::objects::{lookup, pulls, reserved, stream_sources, table_forms};
use crate::session::Session;
use crate::statements::kinds::dynamic_tables::{self, NewDynamicTable};
use crate::statements::kinds::streams::{self, NewStream, view_streams};
use crate::statements::kinds::tables::{self, NewTable, delta_properties};
use crate::statements::kinds::{event_tables, external_tables, file_formats, sequences, stages, views};
use crate::statements::session_settings::namespace;
use crate::{Error, Result};

pub(crate) fn run(session: &mut Session, input: Input, create: &Create) -> Result<Rows> {
    let kind = create.kind;
    let (name, is_new) = tables::define(session, input, &create.body, |session, transaction| {
        let name = Binder::new(session, transaction, input).name(kind, &create.name)?;
        let stored = match create.lifetime {
            Lifetime::Temporary => session.temporary_name(&name),
            _ => name,
        };
        let mut creation = Creation { session, transaction, input, create, name: stored };
        let is_new = creation.run()?;
        let name =
            if is_new { creation.transaction.object(kind, &creation.name)?.name() } else { creation.name };
        Ok((name, is_new))
    })?;
    if !is_new {
        return Rows::status(format!("{} already exists, statement succeeded.", name.object()));
    }
    if lookup::is_holder(kind) {
        namespace::enter(session, &name);
    }
    let kind = lasting_form(create).map_or_else(
        || kind.to_string(),
        |form| {
            let (first, rest) = form.phrase().split_at(1);
            first.to_owned() + &rest.to_lowercase()
        },
    );
    let outcome = if create.if_taken == IfTaken::Alter { "created or altered" } else { "created" };
    Rows::status(format!("{kind} {} successfully {outcome}.", name.object()))
}

/// The form that the new object has for life. Any plain table is hybrid for as long as it has an enforced key.
fn lasting_form(create: &Create) -> Option<TableForm> {
    create.form.filter(|form| *form != TableForm::Hybrid)
}

struct Creation<'a> {
    session: &'a Session,
    transaction: &'a mut Transaction,
    input: Input<'a>,
    create: &'a Create,
    /// The new object's full name.
    name: Name,
}

impl<'a> Creation<'a> {
    fn binder(&self) -> Binder<'a> {
        Binder::new(self.session, self.transaction, self.input)
    }

    /// Creates the object, and says whether it did.
    fn run(&mut self) -> Result<bool> {
        let Create {
            kind,
            form,
            if_taken,
            lifetime,
            options: Options { settings, properties: given },
            body,
            ..
        } = self.create;
        if *if_taken == IfTaken::Keep && reserved::holder(self.transaction, *kind, &self.name)?.is_some() {
            return Ok(false);
        }
        reserved::refuse_reserved(self.transaction, *kind, &self.name)?;
        settings::refuse_repeats(settings)?;
        let special = Given(settings);
        let is_dynamic = matches!(
            (body, form),
            (Body::Dynamic(_), _) | (Body::Clone { .. }, Some(TableForm::Dynamic | TableForm::Interactive))
        );
        let settings = settings.iter().filter(|setting| !is_special(*kind, is_dynamic, setting));
        let (flags, settings): (Vec<_>, Vec<_>) = settings.partition(|setting| {
            matches!(body, Body::Stream { .. }) && streams::FLAGS.contains(&setting.name.as_str())
                || file_formats::is_option(*kind, setting)
        });
        let mut binder = self.binder();
        let properties = settings.iter().map(|setting| properties::property(&mut binder, *kind, setting));
        let mut properties = properties.collect::<Result<Vec<_>>>()?;
        properties.extend(delta_properties::checked(&mut binder, given)?);
        if self.is_transient() {
            properties.push((key::TRANSIENT.to_owned(), Some(true.to_string())));
        }
        if *form == Some(TableForm::Interactive) {
            properties.push((key::INTERACTIVE.to_owned(), Some(true.to_string())));
        }
        let old = self.namesake()?;
        if old.is_some() && *if_taken == IfTaken::Keep {
            return Ok(false);
        }
        if let Some(old) = old.as_ref().filter(|_| *if_taken == IfTaken::Alter && !is_dynamic)
            && redefine::run(self.session, self.transaction, (self.input, self.create), old, &properties)?
        {
            return Ok(true);
        }
        match body {
            Body::Table(table) => {
                // What it is made from may be the table that it replaces, or a stream on that.
                let table = NewTable::plan(self.session, binder, self.transaction, &self.name, table)?;
                self.replace(old)?;
                table.create(
                    self.session,
                    self.binder(),
                    self.transaction,
                    &self.name,
                    std::mem::take(&mut properties),
                )?;
            }
            Body::Dynamic(body) => {
                let altered = old.clone().filter(|_| *if_taken == IfTaken::Alter);
                self.replace(old.filter(|_| altered.is_none()))?;
                let table = NewDynamicTable {
                    session: self.session,
                    input: self.input,
                    name: &self.name,
                    body,
                    given: special,
                };
                table.create(self.transaction, altered.as_ref(), std::mem::take(&mut properties))?;
            }
            Body::EventTable => {
                self.replace(old)?;
                event_tables::create(self.transaction, &self.name, &std::mem::take(&mut properties))?;
            }
            Body::View(body) => {
                self.replace(old)?;
                properties.extend(views::create(
                    self.session,
                    self.transaction,
                    self.input,
                    &self.name,
                    body,
                )?);
            }
            Body::Stream { source, start } => {
                // A new stream may start at the offset of the stream that it replaces.
                let stream = NewStream::plan(&mut binder, self.transaction, source, start.as_ref(), &flags)?;
                self.replace(old)?;
                stream.create(binder, self.transaction, &self.name)?;
            }
            Body::Stage => {
                self.replace(old)?;
                stages::create(&mut binder, self.transaction, &self.name, special)?;
            }
            Body::ExternalTable(body) => {
                self.replace(old)?;
                let new = (&self.name, self.input.source.between(0, usize::MAX));
                external_tables::create(&mut binder, self.transaction, new, body, special)?;
            }
            Body::Clone { source, at } => {
                let is_transient = *lifetime == Lifetime::Permanent && self.is_transient();
                let new =
                    ((*kind, *form), &self.name, if is_transient { Lifetime::Transient } else { *lifetime });
                let draft = clone::draft(binder, self.transaction, new, source, at.as_ref())?;
                self.replace(old)?;
                self.transaction.rename(*kind, draft, &self.name)?;
                if special.0.iter().any(|setting| is_dynamic && dynamic_tables::is_option(setting)) {
                    let clone = self.transaction.object(*kind, &self.name)?;
                    Dynamic::required(&clone)?;
                    dynamic_tables::alter(
                        self.session,
                        &mut self.binder(),
                        self.transaction,
                        &clone,
                        special,
                    )?;
                }
            }
            Body::Empty if *kind == ObjectKind::FileFormat => {
                self.replace(old)?;
                file_formats::create(&mut binder, self.transaction, &self.name, &flags)?;
            }
            Body::Empty if *kind == ObjectKind::Sequence => {
                self.replace(old)?;
                sequences::create(&mut binder, self.transaction, &self.name, special)?;
            }
            Body::Empty => {
                self.replace(old)?;
                self.holder()?;
            }
        }
        if *lifetime == Lifetime::Temporary {
            self.transaction.make_temporary(*kind, &self.name)?;
        }
        properties::apply(self.transaction, *kind, &self.name, &properties)?;
        view_streams::spread_tracking(self.session, self.transaction, (*kind, &self.name), &properties)?;
        properties::limit_retention(self.transaction, *kind, &self.name)?;
        Ok(true)
    }

    /// What a transient database or schema holds is transient too.
    fn is_transient(&self) -> bool {
        let holder_kind = match self.create.kind {
            ObjectKind::Table => ObjectKind::Schema,
            ObjectKind::Schema => ObjectKind::Database,
            _ => return self.create.lifetime == Lifetime::Transient,
        };
        let holder = Name::from_parts(self.name.parts().split_last().map_or(&[][..], |(_, holder)| holder));
        self.create.lifetime == Lifetime::Transient
            || self.transaction.object(holder_kind, holder).is_ok_and(|holder| is_on(&holder, key::TRANSIENT))
    }

    /// The object that has the name, if the statement may keep or replace it.
    fn namesake(&self) -> Result<Option<ObjectInfo>> {
        let Create { kind, if_taken, .. } = *self.create;
        let found = match lookup::is_holder(kind) {
            true => self.session.find(self.transaction, kind, &self.name)?,
            false if lookup::has_own_names(kind) => lookup::find_stored(self.transaction, kind, &self.name)?,
            false => self.transaction.find(&self.name)?,
        };
        let Some(old) = found else { return Ok(None) };
        let (taken, wanted) = (old.name(), &self.name);
        // An unquoted name finds an object in any case, but nothing is replaced on so loose a match.
        let is_kept = if_taken == IfTaken::Keep && wanted.object() == wanted.object().to_uppercase();
        if taken.object() != wanted.object() && !is_kept {
            self.session.notice(format!("{taken} also exists, with a name that differs only in case."));
            return Ok(None);
        }
        if old.kind() != kind || table_forms::form_of(&old) != lasting_form(self.create) {
            let message = format!("Object '{taken}' already exists as {}", table_forms::phrase(&old));
            return Err(Error::new(code::EXISTS_AS_OTHER_KIND, message));
        }
        if if_taken == IfTaken::Fail {
            return Err(Error::new(code::ALREADY_EXISTS, format!("Object '{taken}' already exists.")));
        }
        Ok(Some(old))
    }

    /// Drops the old object, and says which streams that breaks.
    fn replace(&mut self, old: Option<ObjectInfo>) -> Result<()> {
        let Some(old) = old else { return Ok(()) };
        let broken = |transaction: &Transaction| -> BTreeSet<Name> {
            transaction
                .streams()
                .iter()
                .filter(|stream| stream_sources::has_lost_source(stream))
                .map(|s| s.name())
                .collect()
        };
        let before = broken(self.transaction);
        self.transaction.drop_object(old.kind(), old.name())?;
        for notice in pulls::notices_of_drop(&old) {
            self.session.notice(notice);
        }
        let names: Vec<_> = broken(self.transaction).difference(&before).map(Name::to_string).collect();
        if !names.is_empty() {
            let (streams, them) = if names.len() == 1 { ("stream", "it") } else { ("streams", "them") };
            let (old, names) = (old.name(), names.join(", "));
            self.session.notice(format!("Replacing {old} broke the {streams} {names}: create {them} again."));
        }
        Ok(())
    }

    fn holder(&mut self) -> Result<()> {
        if self.create.kind == ObjectKind::Schema {
            return Ok(self.transaction.create_schema(&self.name)?);
        }
        self.transaction.create_database(&self.name)?;
        let public = Name::from_parts([self.name.object(), Name::DEFAULT_SCHEMA]);
        let transient = self.is_transient().then_some("true");
        Ok(self.transaction.set_property(ObjectKind::Schema, public, key::TRANSIENT, transient)?)
    }
}
