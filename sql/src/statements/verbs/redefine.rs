//! CREATE OR ALTER of an object that exists. It keeps its rows, files and streams, and what the statement leaves out goes
//! back to its default.

use firndb::layer::definitions::{self, Stage, View};
use firndb::{ObjectInfo, ObjectKind, Transaction, property};
use firndb_query::Raise;
use firndb_query::binder::settings::Given;
use firndb_query::binder::{Binder, Input, spelled};
use firndb_query::syntax::{Body, Create, Setting, ViewBody};

use crate::objects::file_formats::FileFormat;
use crate::objects::properties::{self, Property, is_on, key};
use crate::session::Session;
use crate::statements::kinds::streams::view_streams;
use crate::statements::kinds::tables::{NewTable, redefinition};
use crate::statements::kinds::{file_formats, sequences, stages};
use crate::{Error, Result};

/// Alters the object, and says whether that was possible. A view with another query must be replaced, so that its streams
/// break and don't give the changes of rows that they never delivered.
pub(super) fn run(
    session: &Session,
    transaction: &mut Transaction,
    (input, create): (Input, &Create),
    old: &ObjectInfo,
    properties: &[Property],
) -> Result<bool> {
    let (kind, name, given) = (old.kind(), old.name(), Given(&create.options.settings));
    let mut properties = properties.to_vec();
    if is_on(old, key::TRANSIENT) != properties.iter().any(|(name, _)| name == key::TRANSIENT) {
        return Err(Error::compilation(format!("CREATE OR ALTER can't change whether {name} is TRANSIENT.")));
    }
    let binder = &mut Binder::new(session, transaction, input);
    match &create.body {
        Body::Table(body) => {
            let new =
                NewTable::plan(session, Binder::new(session, transaction, input), transaction, &name, body)?;
            redefinition::run(session, binder, transaction, (old, body), new)?;
        }
        Body::View(body) => {
            if !view(transaction, input, old, body)? {
                return Ok(false);
            }
            properties.extend(body.is_secure.then(|| (key::SECURE.to_owned(), Some(true.to_string()))));
        }
        Body::Stage => stage(binder, transaction, old, given)?,
        Body::Empty if kind == ObjectKind::Sequence => sequences::redefine(binder, transaction, old, given)?,
        Body::Empty if kind == ObjectKind::FileFormat => {
            let options: Vec<_> = given.0.iter().filter(|it| file_formats::is_option(kind, it)).collect();
            definitions::replace(transaction, old, &FileFormat::of_settings(binder, &options)?.definition())?;
        }
        Body::Empty => {}
        _ => return Ok(false),
    }
    // Streams turn change tracking on, and go on needing it.
    for key in properties::keys_of(kind).filter(|key| *key != property::CHANGE_TRACKING) {
        if old.properties().contains_key(key) && properties.iter().all(|(given, _)| given != key) {
            properties.push((key.to_owned(), None));
        }
    }
    properties::apply(transaction, kind, &name, &properties)?;
    view_streams::spread_tracking(session, transaction, (kind, &name), &properties)?;
    properties::limit_retention(transaction, kind, &name).map(|()| true)
}

/// Changes the comments on a view's columns, if its query and their names stay the same.
fn view(transaction: &mut Transaction, input: Input, old: &ObjectInfo, body: &ViewBody) -> Result<bool> {
    let mut view: View = definitions::read(old)?;
    if view.query != body.text || !body.columns.iter().map(|(name, _)| spelled(name)).eq(view.columns.clone())
    {
        return Ok(false);
    }
    let comments = body.columns.iter().filter_map(|(name, comment)| Some((spelled(name), comment.clone()?)));
    view.column_comments = comments.collect();
    view.statement = Some(input.source.between(0, usize::MAX).to_owned());
    definitions::replace(transaction, old, &view)?;
    Ok(true)
}

fn stage(binder: &mut Binder, transaction: &mut Transaction, old: &ObjectInfo, given: Given) -> Result<()> {
    let has_url = definitions::read::<Stage>(old)?.url.is_some();
    let absent =
        stages::OPTIONS.iter().filter(|name| given.get(name).is_none() && (has_url || **name != "URL"));
    let place = sqlparser::tokenizer::Location::empty();
    let unset: Vec<_> = absent.map(|name| Setting { name: (*name).to_owned(), place, value: None }).collect();
    stages::alter(binder, transaction, old, given)?;
    let altered = transaction.object(ObjectKind::Stage, old.name())?;
    stages::alter(binder, transaction, &altered, Given(&unset))
}
