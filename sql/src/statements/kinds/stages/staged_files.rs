//! LIST, REMOVE, PUT and GET.

use chrono::{DateTime, Utc};
use firndb_connectors::stages::{Location, transfer};
use firndb_query::Raise;
use firndb_query::binder::settings::{self, Given};
use firndb_query::binder::{Binder, Input};
use firndb_query::syntax::{FileCommand, FileVerb, GivenPath, StagePath};
use sqlparser::ast::Spanned;

use crate::execution::Rows;
use crate::execution::listing::{Listing, either};
use crate::objects::stages;
use crate::session::Session;
use crate::{Error, Result};

pub(crate) fn location(binder: &mut Binder, command: &FileCommand) -> Result<Location> {
    let path = match &command.path {
        GivenPath::Typed(path) => path.clone(),
        GivenPath::Bound(mark) => StagePath::parse(&binder.text(mark)?, mark.span().start)?,
    };
    stages::location(binder, &path)
}

pub(crate) fn run(session: &Session, input: Input, command: &FileCommand) -> Result<Rows> {
    let binder = &mut Binder::new(session, &session.snapshot()?, input);
    let location = location(binder, command)?;
    let given = options(binder, command)?;
    let pattern = given.text(binder, "PATTERN")?;
    let files = || location.list(pattern.as_deref());
    match &command.verb {
        FileVerb::List => {
            let mut listed = Vec::new();
            for file in files()? {
                listed.extend(location.md5(&file)?.map(|md5| (file, md5)));
            }
            Listing::of(&listed)
                .text("name", |(file, _)| location.shown(&file.path))
                .number("size", |(file, _)| file.size)
                .text("md5", |(_, md5)| md5.clone())
                .text("last_modified", |(file, _)| {
                    DateTime::<Utc>::from(file.modified).format("%a, %-d %b %Y %T GMT").to_string()
                })
                .rows(session)
        }
        FileVerb::Remove => {
            let files = files()?;
            location.remove(&files)?;
            Listing::of(&files)
                .text("name", |file| location.shown(&file.path))
                .same(&["result"], "removed")
                .rows(session)
        }
        FileVerb::Get(folder) => {
            let files = files()?;
            transfer::get(&location, &files, &transfer::local_path(folder)?)?;
            Listing::of(&files)
                .text("file", |file| file.path.clone())
                .number("size", |file| file.size)
                .same(&["status"], "DOWNLOADED")
                .same(&["message"], "")
                .rows(session)
        }
        FileVerb::Put(files) => put(binder, &location, files, given),
    }
}

/// The command's options, once they are checked.
pub(crate) fn options<'a>(binder: &mut Binder, command: &'a FileCommand) -> Result<Given<'a>> {
    let (statement, known): (_, &[&str]) = match command.verb {
        FileVerb::List => ("LIST", &["PATTERN"]),
        FileVerb::Remove => ("REMOVE", &["PATTERN"]),
        FileVerb::Get(_) => ("GET", &["PATTERN", "PARALLEL"]),
        FileVerb::Put(_) => ("PUT", &["AUTO_COMPRESS", "OVERWRITE", "PARALLEL", "SOURCE_COMPRESSION"]),
    };
    let given = Given::of(&command.settings, statement, known)?;
    if let Some((setting, threads)) = given.get("PARALLEL").zip(given.text(binder, "PARALLEL")?)
        && !matches!(threads.parse(), Ok(1..=99_u8))
    {
        return Err(settings::bad_value(setting, threads, "from 1 to 99"));
    }
    Ok(given)
}

fn put(binder: &mut Binder, location: &Location, files: &str, given: Given) -> Result<Rows> {
    if let Some(stated) = given.text(binder, "SOURCE_COMPRESSION")?
        && !stated.eq_ignore_ascii_case("AUTO_DETECT")
    {
        return Err(Error::unsupported("SOURCE_COMPRESSION other than AUTO_DETECT"));
    }
    let compress = given.flag(binder, "AUTO_COMPRESS")?.unwrap_or(true);
    let overwrite = given.flag(binder, "OVERWRITE")?.unwrap_or(false);
    Listing::of(&transfer::put(location, &transfer::local_path(files)?, compress, overwrite)?)
        .text("source", |upload| upload.source.clone())
        .text("target", |upload| upload.target.clone())
        .number("source_size", |upload| upload.source_size)
        .number("target_size", |upload| upload.target_size.unwrap_or(0))
        .text("source_compression", |upload| upload.source_compression.to_owned())
        .text("target_compression", |upload| upload.target_compression.to_owned())
        .text("status", |upload| either(upload.target_size.is_some(), "UPLOADED", "SKIPPED"))
        .text("message", |upload| {
            either(upload.target_size.is_some(), "", "The stage has a file of this name.")
        })
        .rows(binder.environment)
}
