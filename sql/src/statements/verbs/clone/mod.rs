//! CREATE … CLONE.

mod copies;

use firndb::layer::temporary::sibling;
use firndb::layer::{definitions, dynamic_tables};
use firndb::{Name, ObjectKind, Transaction, code, property};
use firndb_query::Raise;
use firndb_query::binder::Binder;
use firndb_query::syntax::{Lifetime, TableForm};
use sqlparser::ast::{ObjectName, TableVersion};

use self::copies::Copies;
use crate::objects::properties::{self, is_on, key};
use crate::objects::{lookup, table_forms};
use crate::{Error, Result};

/// Makes the clone beside `name`, and gives the name that it has for now: its source may be what it is to replace.
pub(crate) fn draft(
    mut binder: Binder,
    transaction: &mut Transaction,
    ((kind, form), name, lifetime): ((ObjectKind, Option<TableForm>), &Name, Lifetime),
    source: &ObjectName,
    at: Option<&TableVersion>,
) -> Result<Name> {
    let source = binder.name(kind, source)?;
    let source = lookup::get(binder.environment, transaction, [kind], &source)?;
    table_forms::require(&source, form)?;
    if kind == ObjectKind::Table
        && lifetime == Lifetime::Permanent
        && (source.is_temporary() || is_on(&source, key::TRANSIENT))
    {
        let what = if source.is_temporary() { "Temporary" } else { "Transient" };
        let message = format!("{what} table {} cannot be cloned to a permanent table.", source.name());
        return Err(Error::new(code::PERMANENT_CLONE, message));
    }
    let draft = sibling(name, &format!("clone {:016x}", rand::random::<u64>()));
    let at = at.map(|at| binder.point(at)).transpose()?;
    definitions::clone_with(transaction, &source, &draft, at, |transaction, pairs| {
        let target = sibling(&transaction.object(kind, &draft)?.name(), name.object());
        Ok(Copies::new(transaction, source.name(), target, pairs).adapt_all(transaction)?)
    })?;
    // The plain word TABLE makes a plain table, with the rows that its source had.
    if kind == ObjectKind::Table && form.is_none() {
        if table_forms::has_form(&source, TableForm::Dynamic) {
            dynamic_tables::make_clone_plain(transaction, &draft)?;
        }
        let flags = [key::EVENT, key::INTERACTIVE].into_iter().filter(|flag| is_on(&source, flag));
        properties::apply(
            transaction,
            kind,
            &draft,
            &Vec::from_iter(flags.map(|flag| (flag.to_owned(), None))),
        )?;
    }
    match lifetime {
        Lifetime::Permanent => {}
        Lifetime::Transient => {
            let stored = transaction.object(kind, &draft)?.name();
            make_transient(transaction, &stored)?;
        }
        Lifetime::Temporary => {
            let inherited = [key::TRANSIENT, property::RETENTION_DAYS].map(|key| (key.to_owned(), None));
            properties::apply(transaction, kind, &draft, &inherited)?;
        }
    }
    Ok(draft)
}

/// Makes a clone and all in it transient, which cuts any longer retention that came with them to a day.
fn make_transient(transaction: &mut Transaction, clone: &Name) -> Result<()> {
    for kind in [ObjectKind::Database, ObjectKind::Schema, ObjectKind::Table] {
        let names = transaction.objects(kind).into_iter().map(|object| object.name());
        for name in names.filter(|name| name.parts().starts_with(clone.parts())) {
            transaction.set_property(kind, &name, key::TRANSIENT, Some("true"))?;
            if transaction.object(kind, &name)?.retention_days() > 1 {
                transaction.set_property(kind, &name, property::RETENTION_DAYS, Some("1"))?;
            }
        }
    }
    Ok(())
}
