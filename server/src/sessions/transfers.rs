//! PUT and GET. The client moves the bytes, through URLs that look to it like those that Google's storage signs.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firndb_query::syntax::{Source, Statement};
use firndb_sql::Script;
use firndb_sql::layer::served::{FileTransfer, Upload};
use hyper::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::fault::{Fault, Result};
use crate::secrets::{Digest, random_token};

/// A session's oldest URLs stop working once it has had this many more.
const MOST_TICKETS: usize = 4096;
/// Without OVERWRITE, newer drivers upload only to a URL that says it allows these headers.
const SIGNED_HEADERS: &str =
    "&X-Goog-SignedHeaders=host%3Bx-goog-if-generation-match%3Bx-goog-meta-sfc-digest";

/// No file's name has more bytes than this.
const LONGEST_NAME: usize = 1024;

/// The transfers that a session's URLs allow.
#[derive(Default)]
pub(crate) struct Tickets {
    issued: Mutex<VecDeque<(Digest, Instant, Arc<FileTransfer>)>>,
    /// The name of the last upload, if it was sent back for its true name.
    doubted: Mutex<Option<String>>,
}

impl Tickets {
    pub fn find(&self, token: &str, life: Duration) -> Option<Arc<FileTransfer>> {
        let (tickets, wanted) = (self.issued.lock(), Digest::of(token));
        let (_, issued, transfer) = tickets.iter().rfind(|(digest, ..)| *digest == wanted)?;
        (issued.elapsed() < life).then(|| Arc::clone(transfer))
    }

    /// Fails if the statement's path may not be the name of these bytes: it has a wildcard, or the driver compressed them.
    /// Under status 400, drivers repeat the PUT with the very name that they mean.
    pub fn require_name(&self, upload: &Upload, mut bytes: impl Read) -> Result<()> {
        let (name, mut start) = (upload.name(), [0; 2]);
        let is_gzip = bytes.read_exact(&mut start).is_ok() && start == [0x1f, 0x8b];
        let mut doubted = self.doubted.lock();
        let is_confirmed = doubted.take().is_some_and(|doubted| doubted == name);
        if name.contains(['*', '?'])
            || (upload.compress && is_gzip && !name.ends_with(".gz") && !is_confirmed)
        {
            *doubted = Some(name.to_owned());
            return Err(Fault::http(
                StatusCode::BAD_REQUEST,
                "Repeat the PUT with the name of this one file.",
            ));
        }
        Ok(())
    }

    /// Allows a transfer, and gives the reply that has the client make it. Its URLs start with `base`.
    pub(super) fn issue(&self, transfer: FileTransfer, base: &str) -> Result<Value> {
        let token = random_token()?;
        let url = |index: usize| format!("{base}/{index}?token={token}");
        let mut data = match &transfer {
            FileTransfer::Put(Upload { source, compress, overwrite, source_compression, .. }) => json!({
                "command": "UPLOAD", "src_locations": [source], "autoCompress": compress, "overwrite": overwrite,
                "sourceCompression": source_compression, "encryptionMaterial": null, "statementTypeId": 0x7102,
                "stageInfo": stage(Some(url(0) + SIGNED_HEADERS)),
            }),
            FileTransfer::Get(download) => {
                let paths = download.paths();
                json!({
                    "command": "DOWNLOAD", "src_locations": paths, "localLocation": download.folder,
                    "presignedUrls": (0..paths.len()).map(url).collect::<Vec<_>>(),
                    "encryptionMaterial": vec![Value::Null; paths.len()], "statementTypeId": 0x7101,
                    "stageInfo": stage(None),
                })
            }
        };
        (data["parallel"], data["threshold"]) = (4.into(), i64::MAX.into());
        let mut tickets = self.issued.lock();
        if tickets.len() == MOST_TICKETS {
            tickets.pop_front();
        }
        tickets.push_back((Digest::of(&token), Instant::now(), Arc::new(transfer)));
        Ok(data)
    }
}

/// Whether the statement starts as a PUT or a GET does.
pub(super) fn is_transfer(sql: &str) -> bool {
    Source::stored(sql).is_ok_and(|source| matches!(source.words().next().as_deref(), Some("PUT" | "GET")))
}

fn parses(sql: &str) -> bool {
    Source::stored(sql).is_ok_and(|source| source.stack.run(|| Statement::parse(&source).map(drop)).is_ok())
}

/// Drivers repeat a PUT with a file's bare name in place of the path, and neither quote nor escape it. If that
/// breaks the statement, this gives it with the name in quotes. A driver that got an error would turn to Google.
pub(super) fn with_name_quoted(sql: &str) -> Option<String> {
    let (head, rest) = sql.split_once("file://")?;
    let (head, quote) = head.strip_suffix('\'').map_or((head, ""), |head| (head, "'"));
    if !Source::stored(head).ok()?.words().eq(["PUT"])
        || Script::new(sql).next().is_some_and(|first| parses(first.text()))
    {
        return None;
    }
    let letters = rest.char_indices().take_while(|&(at, letter)| at <= LONGEST_NAME && letter != '/');
    letters.filter(|(_, letter)| letter.is_whitespace()).find_map(|(at, _)| {
        let (name, tail) = (rest[..at].strip_suffix(quote)?, &rest[at..]);
        if !tail.trim_start().starts_with(['@', '\'', '?', ':', '$']) {
            return None;
        }
        let quoted = format!("{head}'file://{}'{tail}", name.replace('\\', "\\\\").replace('\'', "''"));
        let mut statements = Script::new(quoted.as_str());
        (statements.next().is_some_and(|first| parses(first.text())) && statements.next().is_none())
            .then_some(quoted)
    })
}

fn stage(url: Option<String>) -> Value {
    json!({
        "locationType": "GCS", "location": "firn/", "path": "", "region": "", "creds": {},
        "isClientSideEncrypted": false, "presignedUrl": url,
    })
}
