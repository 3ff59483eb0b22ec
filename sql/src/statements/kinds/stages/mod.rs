//! A stage's options, its REFRESH, SHOW and DESCRIBE.

pub(crate) mod staged_files;

use std::collections::BTreeMap;

use firndb::layer::definitions::{self, Stage};
use firndb::{Name, ObjectInfo, ObjectKind, Transaction};
use firndb_connectors::stages::{BucketFolder, Location, confinement, stage_url, transfer};
use firndb_query::Raise;
use firndb_query::binder::settings::{self, Given};
use firndb_query::binder::{Binder, Environment, Input};
use firndb_query::syntax::{SettingValue, Target};

use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::external_tables::ExternalTable;
use crate::objects::file_formats::{FileFormat, stored};
use crate::objects::lookup;
use crate::objects::stages::directory::{self, Registration};
use crate::session::Session;
use crate::statements::listings::entry::{Entry, OWNER};
use crate::{Error, Result};

/// The options that aren't plain properties.
pub(crate) const OPTIONS: &[&str] = &["URL", "DIRECTORY", "FILE_FORMAT"];

pub(crate) fn create(
    binder: &mut Binder,
    transaction: &mut Transaction,
    name: &Name,
    given: Given,
) -> Result<()> {
    let url = given.text(binder, "URL")?.map(|url| folder(transaction, &url)).transpose()?;
    definitions::create(transaction, name, &Stage { url, format: None })?;
    if configure(binder, transaction, name, given)? {
        let location = Location::of_stage(&transaction.object(ObjectKind::Stage, name)?, "")?;
        directory::refresh(transaction, &location)?;
    }
    Ok(())
}

pub(crate) fn alter(
    binder: &mut Binder,
    transaction: &mut Transaction,
    stage: &ObjectInfo,
    given: Given,
) -> Result<()> {
    if let Some(setting) = given.get("URL") {
        let definition: Stage = definitions::read(stage)?;
        let Some(url) = given.text(binder, "URL")?.filter(|_| definition.url.is_some()) else {
            return Err(
                Error::compilation("A stage can't gain or lose its URL: create it again.").at(setting.place)
            );
        };
        let url = Some(folder(transaction, &url)?);
        definitions::replace(transaction, stage, &Stage { url, ..definition })?;
    }
    configure(binder, transaction, &stage.name(), given).map(drop)
}

fn folder(transaction: &Transaction, url: &str) -> Result<String> {
    if let Some(bucket) = BucketFolder::at(url)? {
        confinement::check(transaction, url)?;
        return Ok(bucket.shown(""));
    }
    let folder = transfer::local_path(url)?;
    confinement::check(transaction, &folder)?;
    if folder.exists() && !folder.is_dir() {
        return Err(Error::compilation(format!("A stage's URL names a folder, and '{url}' is a file.")));
    }
    Ok(folder.to_string_lossy().into_owned())
}

/// Sets FILE_FORMAT and DIRECTORY, and says whether a new stage is to be refreshed.
fn configure(binder: &mut Binder, transaction: &mut Transaction, name: &Name, given: Given) -> Result<bool> {
    if let Some(setting) = given.get("FILE_FORMAT") {
        let stage = transaction.object(ObjectKind::Stage, name)?;
        let definition = Stage { format: stored::choice_of(binder, setting)?, ..definitions::read(&stage)? };
        FileFormat::resolve(binder, None, &definitions::replace(transaction, &stage, &definition)?)?;
    }
    let Some(setting) = given.get("DIRECTORY") else { return Ok(false) };
    let inner = match &setting.value {
        Some(SettingValue::Settings(inner)) => inner.as_slice(),
        Some(other) => return Err(settings::bad_value(setting, other, "options, such as (ENABLE = TRUE)")),
        None => &[],
    };
    let inner = Given::of(inner, "DIRECTORY", &["ENABLE", "AUTO_REFRESH", "REFRESH_ON_CREATE"])?;
    note_auto_refresh(binder, inner, "STAGE")?;
    let (stage, is_enabled) = (transaction.object(ObjectKind::Stage, name)?, inner.flag(binder, "ENABLE")?);
    let is_enabled = is_enabled.unwrap_or(setting.value.is_some() && directory::is_enabled(&stage));
    directory::set_enabled(transaction, &stage, is_enabled)?;
    Ok(inner.flag(binder, "REFRESH_ON_CREATE")?.unwrap_or(true) && is_enabled)
}

pub(crate) fn note_auto_refresh(binder: &mut Binder, given: Given, kind: &str) -> Result<()> {
    if given.flag(binder, "AUTO_REFRESH")? == Some(true) {
        let advice = format!("run ALTER {kind} … REFRESH, by hand or in a task");
        binder.notice(format!("AUTO_REFRESH has no effect here: {advice}."));
    }
    Ok(())
}

/// Refreshes a stage or an external table.
pub(crate) fn refresh(session: &mut Session, input: Input, target: &Target, path: &str) -> Result<Rows> {
    let changes = session.define(|session, transaction| {
        let name = Binder::new(session, transaction, input).name(target.kind, &target.name)?;
        if target.if_exists && session.find(transaction, target.kind, &name)?.is_none() {
            return Ok(BTreeMap::new());
        }
        let object = lookup::get(session, transaction, [target.kind], &name)?;
        match target.kind {
            ObjectKind::Stage => directory::refresh(transaction, &Location::of_stage(&object, path)?),
            _ => ExternalTable::of(&object)?.refresh(transaction, path),
        }
    })?;
    let words = |change: &Registration| match change {
        Registration::New => ("REGISTERED_NEW", "File registered successfully."),
        Registration::Changed => ("REGISTERED_UPDATE", "File registered successfully."),
        Registration::Removed => ("UNREGISTERED", "File unregistered successfully."),
    };
    Listing::of(&Vec::from_iter(changes))
        .text("file", |(path, _)| path.clone())
        .text("status", |(_, change)| words(change).0.to_owned())
        .text("description", |(_, change)| words(change).1.to_owned())
        .rows(session)
}

pub(crate) fn show(start: Listing<Entry>) -> Listing<Entry> {
    // A stage that only a later Firn can read is listed, with NULL for what its definition says.
    let stage = |entry: &Entry| definitions::read::<Stage>(&entry.object).ok();
    let kind = |entry: &Entry| {
        let kind = either(stage(entry)?.url.is_some(), "EXTERNAL", "INTERNAL");
        Some(if entry.object.is_temporary() { kind + " TEMPORARY" } else { kind })
    };
    start
        .text("database_name", Entry::database)
        .text("schema_name", Entry::schema)
        .text("url", |entry| Some(stage_url(&stage(entry)?).unwrap_or_default()))
        .same(&["has_credentials", "has_encryption_key"], "N")
        .same(&["owner"], OWNER)
        .text("comment", |entry| entry.comment().unwrap_or_default())
        .null(&["region"])
        .text("type", kind)
        .text("cloud", |entry| stage(entry)?.url?.starts_with("s3:").then(|| "AWS".to_owned()))
        .null(&["notification_channel", "storage_integration", "endpoint"])
        .same(&["owner_role_type"], "ROLE")
        .text("directory_enabled", |entry| either(directory::is_enabled(&entry.object), "Y", "N"))
}

pub(crate) fn describe(session: &Session, stage: &ObjectInfo) -> Result<Rows> {
    let (mut rows, definition) = (Vec::new(), definitions::read::<Stage>(stage)?);
    let url = stage_url(&definition).unwrap_or_default();
    if let Some(options) = definition.format.map(stored::settings_of) {
        let given = options.into_iter().filter_map(|option| Some((option.name, option.value?.to_string())));
        rows.extend(given.map(|(name, value)| ("STAGE_FILE_FORMAT", name, "String", value, "")));
    }
    rows.push(("STAGE_LOCATION", "URL".into(), "String", url, ""));
    rows.push(("DIRECTORY", "ENABLE".into(), "Boolean", directory::is_enabled(stage).to_string(), "false"));
    rows.push(("DIRECTORY", "AUTO_REFRESH".into(), "Boolean", false.to_string(), "false"));
    Listing::of(&rows)
        .text("parent_property", |row| row.0.to_owned())
        .text("property", |row| row.1.clone())
        .text("property_type", |row| row.2.to_owned())
        .text("property_value", |row| row.3.clone())
        .text("property_default", |row| row.4.to_owned())
        .rows(session)
}

/// `@DB.SCHEMA.STAGE`
pub(crate) fn reference(stage: &ObjectInfo) -> String {
    format!("@{}", stage.name())
}
