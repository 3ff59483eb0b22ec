//! A session's temporary tables and views.
//!
//! Each is an ordinary object, stored as `NAME (temporary <session>)` so that it can share its name with a
//! permanent one and with other sessions'. The engine marks it with its handle, in case the process dies.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use firndb::{Database, Name, ObjectInfo, ObjectKind, Snapshot};

use crate::Result;

const MARK: &str = " (temporary ";

pub(crate) struct Temporaries {
    suffix: String,
    /// Until the session has had one, no name needs a second look.
    is_used: AtomicBool,
}

/// The name of another object in the same schema or database.
pub(crate) fn renamed(name: &Name, object: &str) -> Name {
    let holders = name.parts().iter().take(name.parts().len().saturating_sub(1));
    Name::from_parts(holders.map(String::as_str).chain([object]))
}

/// The name by which SQL knows the object that is stored under this one.
pub(crate) fn shown_name(stored: &Name) -> Name {
    let split = stored.object().strip_suffix(')').and_then(|name| name.rsplit_once(MARK));
    match split {
        Some((plain, session)) if session.len() == 16 => renamed(stored, plain),
        _ => stored.clone(),
    }
}

/// A message that may spell stored names, with the names by which SQL knows them.
pub(crate) fn with_shown_names(message: String) -> String {
    let mut pieces = message.split(MARK);
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_session = |text: &str| text.len() == 16 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        let Some((_, mut rest)) = piece.split_once(')').filter(|(session, _)| is_session(session)) else {
            shown.extend([MARK, piece]);
            continue;
        };
        // It may have been only the mark that called for quotes.
        if let Some((after, (before, plain))) = rest.strip_prefix('"').zip(shown.rsplit_once('"'))
            && Name::from_parts([plain]).to_string() == plain
        {
            (shown, rest) = (format!("{before}{plain}"), after);
        }
        shown.push_str(rest);
    }
    shown
}

impl Temporaries {
    pub fn new(session: u64) -> Self {
        Self { suffix: format!("{MARK}{session:016x})"), is_used: AtomicBool::new(false) }
    }

    fn stored_name(&self, name: &Name) -> Name {
        renamed(name, &format!("{}{}", name.object(), self.suffix))
    }

    /// The name under which to store a new one.
    pub fn claim(&self, name: &Name) -> Name {
        self.is_used.store(true, Relaxed);
        self.stored_name(name)
    }

    /// Whether the object is permanent, or this session's.
    pub fn can_see(&self, object: &ObjectInfo) -> bool {
        !object.is_temporary() || object.name().object().ends_with(&self.suffix)
    }

    pub fn find(&self, snapshot: &Snapshot, name: &Name) -> Result<Option<ObjectInfo>> {
        self.find_by(name, |name| Ok(snapshot.find(name)?))
    }

    /// The same among other kinds of object, which `find` looks up by their stored names.
    pub fn find_by(
        &self,
        name: &Name,
        find: impl Fn(&Name) -> Result<Option<ObjectInfo>>,
    ) -> Result<Option<ObjectInfo>> {
        let permanent = find(name)?.filter(|object| self.can_see(object));
        if !self.is_used.load(Relaxed) {
            return Ok(permanent);
        }
        // An exact match comes before one regardless of case.
        let candidates = find(&self.stored_name(name))?.into_iter().chain(permanent);
        Ok(candidates.min_by_key(|object| shown_name(&object.name()).object() != name.object()))
    }

    pub fn drop_all(&self, database: &Database) -> firndb::Result<()> {
        if !self.is_used.load(Relaxed) {
            return Ok(());
        }
        database.write(|transaction| {
            let objects = [ObjectKind::Table, ObjectKind::View, ObjectKind::Stage, ObjectKind::FileFormat]
                .map(|kind| transaction.objects(kind));
            let mut own =
                objects.iter().flatten().filter(|object| object.is_temporary() && self.can_see(object));
            own.try_for_each(|object| transaction.drop_object(object.kind(), object.name()))
        })?;
        crate::stages::remove_dropped_folders(database).map_err(firndb::Error::external)
    }
}
