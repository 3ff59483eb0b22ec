//! PUT and GET. The client moves the bytes, through URLs that look to it like those that Google's storage signs.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use firndb_sql::{FileTransfer, Upload};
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

fn stage(url: Option<String>) -> Value {
    json!({
        "locationType": "GCS", "location": "firn/", "path": "", "region": "", "creds": {},
        "isClientSideEncrypted": false, "presignedUrl": url,
    })
}
