//! Keeping SQL that others send to the folders and buckets that an operator names.
//!
//! Two things confine a statement: its database, once [`confine`] has been called, and each *marked* object on whose behalf it
//! runs. A place must be allowed by all of them. The internal stages always are.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use firndb::layer::folder;
use firndb::{Database, Error, ObjectInfo, Result, Snapshot, Transaction, code};

use super::BucketFolder;
use super::folder::real;
use super::local_path::local_path;

/// The property that holds an object's limits, as JSON. SQL can't set a key that starts with `firn.`.
const MARK: &str = "firn.places";

/// Folders without links, and buckets' URLs that end in a slash.
type Places = Vec<String>;

/// The limits of the confined databases, by the paths with which they were opened.
static DATABASES: RwLock<BTreeMap<PathBuf, Vec<Places>>> = RwLock::new(BTreeMap::new());

thread_local! {
    /// The limits of the marked objects that this thread is running.
    static RUNNING: RefCell<Vec<Places>> = const { RefCell::new(Vec::new()) };
}

/// Keeps all SQL on this database to its internal stages, and to what lies under these folders and bucket URLs.
///
/// That lasts as long as the process, and covers its other handles that were opened by the same path. A second call can only
/// narrow it. The tasks, pipes and procedures that such SQL defines or alters keep to the same places, whoever runs them.
pub fn confine(database: &Database, places: &[String]) -> Result<()> {
    let places: Places = places.iter().map(|place| plain(place)).collect::<Result<_>>()?;
    if let Some(own) = database.bucket().map(plain).transpose()?
        && let Some(place) = places.iter().find(|place| own.starts_with(*place) || place.starts_with(&own))
    {
        let message = format!(
            "Can't allow '{place}': it overlaps {own}, where the database keeps its partitions. Allow a prefix beside that."
        );
        return Err(Error::coded(code::BAD_ARGUMENT, message));
    }
    let path = folder::path(&database.snapshot()?).to_owned();
    DATABASES.write().unwrap_or_else(PoisonError::into_inner).entry(path).or_default().push(places);
    Ok(())
}

fn plain(place: &str) -> Result<String> {
    if let Some(bucket) = BucketFolder::at(place)? {
        return Ok(bucket.shown(""));
    }
    let bad = |cause: String| Error::coded(code::BAD_ARGUMENT, format!("Can't allow '{place}': {cause}"));
    let folder = real(&local_path(place)?).map_err(|error| bad(error.to_string()))?;
    folder.into_os_string().into_string().map_err(|_| bad("its path isn't UTF-8".to_owned()))
}

fn limits(snapshot: &Snapshot) -> Vec<Places> {
    let databases = DATABASES.read().unwrap_or_else(PoisonError::into_inner);
    let mut limits = RUNNING.with_borrow(Vec::clone);
    limits.extend(databases.get(folder::path(snapshot)).into_iter().flatten().cloned());
    limits.sort();
    limits.dedup();
    limits
}

/// Has an object keep to the limits of the running statement, if that has any.
pub fn mark(transaction: &mut Transaction, object: &ObjectInfo) -> Result<()> {
    let limits = limits(transaction);
    if limits.is_empty() {
        return Ok(());
    }
    let limits = serde_json::Value::from(limits).to_string();
    transaction.set_property(object.kind(), object.name(), MARK, Some(&limits))
}

/// Holds this thread to an object's limits, until it is dropped.
#[must_use]
pub struct Confined {
    outer_limits: usize,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl Confined {
    /// Adds the limits with which the object is marked, if it is.
    pub fn to(object: &ObjectInfo) -> Result<Self> {
        let limits: Option<Vec<Places>> = object
            .properties()
            .get(MARK)
            .map(|text| serde_json::from_str(text))
            .transpose()
            .map_err(|error| {
                Error::coded(code::EXECUTION, format!("Can't read the places of {}: {error}", object.name()))
            })?;
        RUNNING.with_borrow_mut(|running| {
            let outer_limits = running.len();
            running.extend(limits.into_iter().flatten());
            Ok(Self { outer_limits, _stays_on_its_thread: PhantomData })
        })
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        RUNNING.with_borrow_mut(|running| running.truncate(self.outer_limits));
    }
}

/// Fails unless the running statement may use this bucket's URL, or this path on the machine. A refusal doesn't tell whether
/// anything is there.
pub fn check(snapshot: &Snapshot, place: impl AsRef<Path>) -> Result<()> {
    let (limits, place) = (limits(snapshot), place.as_ref());
    if limits.is_empty() {
        return Ok(());
    }
    let all_allow = |holds: &dyn Fn(&String) -> bool| limits.iter().all(|places| places.iter().any(holds));
    let resolved = |path: &Path| real(&std::path::absolute(path).ok()?).ok();
    let is_allowed = match BucketFolder::at(&place.to_string_lossy())?.map(|bucket| bucket.shown("")) {
        Some(url) => all_allow(&|allowed| url.starts_with(allowed)),
        None => resolved(place).zip(resolved(folder::path(snapshot))).is_some_and(|(path, database)| {
            !path.starts_with(database) && all_allow(&|allowed| path.starts_with(allowed))
        }),
    };
    if is_allowed {
        return Ok(());
    }
    let message = format!(
        "'{}' lies outside the places that the server's clients may use. \
         Use an internal stage, or ask the operator to allow it.",
        place.display()
    );
    Err(Error::coded(code::BAD_ARGUMENT, message))
}
