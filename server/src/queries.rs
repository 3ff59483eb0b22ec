//! The queries that are running, and the answers that are kept for clients to fetch.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use firndb::code;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::fault::{Fault, Result, success};
use crate::results::{Format, Spool};
use crate::secrets::{random_query_id, random_token};

/// What the answers may take together. Beyond that, those that were used longest ago are dropped.
const MOST_MEMORY: usize = 256 << 20;
const MOST_FILES: usize = 256;
/// What an answer is taken to need beyond its text.
const OVERHEAD: usize = 1024;
/// How long an answer is kept after its last use.
const LIFE: Duration = Duration::from_secs(3600);

/// What a statement gave.
pub(crate) struct Answer {
    /// The ID that SQL knows the statement by.
    pub statement_id: Option<String>,
    pub type_id: u64,
    /// The fields of the reply's `data`, without the braces and the chunks.
    fields: String,
    pub chunks: Option<Chunks>,
}

pub(crate) struct Chunks {
    pub spool: Spool,
    pub format: Format,
    /// The secret in their URLs.
    pub key: String,
    _room: Room,
}

impl Answer {
    pub fn new(statement_id: Option<String>, data: &Value, rows: Option<&str>) -> Self {
        let (type_id, data) = (data["statementTypeId"].as_u64().unwrap_or(0), data.to_string());
        let fields = [&data[1..data.len() - 1]].into_iter().chain(rows).collect::<Vec<_>>().join(",");
        Self { statement_id, type_id, fields, chunks: None }
    }

    pub fn with_chunks(self, spool: Spool, format: Format, room: Room) -> Result<Self> {
        Ok(Self { chunks: Some(Chunks { spool, format, key: random_token()?, _room: room }), ..self })
    }
}

pub(crate) struct Query {
    pub id: String,
    /// The session whose end drops the answer. An asynchronous query's answer outlives its session.
    pub owner: Option<u64>,
    /// Why the query must stop, once it must.
    pub stop: OnceLock<Fault>,
    outcome: OnceLock<Result<Arc<Answer>>>,
    finished: Notify,
}

impl Query {
    pub fn outcome(&self) -> Option<&Result<Arc<Answer>>> {
        self.outcome.get()
    }

    pub fn cancel(&self) {
        self.stop.get_or_init(|| Fault::new(code::CANCELLED, "SQL execution canceled"));
    }

    pub fn check(&self) -> Result<()> {
        self.stop.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn wait(&self, longest: Duration) {
        let finished = self.finished.notified();
        if self.outcome().is_none() {
            _ = tokio::time::timeout(longest, finished).await;
        }
    }

    /// The reply that tells a client to ask again.
    pub fn pending(&self, code: &str) -> String {
        let mut reply =
            success(json!({"queryId": self.id, "getResultUrl": format!("/queries/{}/result", self.id)}));
        (reply["code"], reply["message"]) = (code.into(), "The query is still running.".into());
        reply.to_string()
    }

    /// The reply as things stand, for a client that reaches the server at `origin`.
    pub fn reply(&self, origin: &str) -> String {
        let answer = match self.outcome() {
            None => return self.pending("333333"),
            Some(Err(fault)) => return fault.reply(Some(&self.id)).to_string(),
            Some(Ok(answer)) => answer,
        };
        let mut listed = Vec::new();
        if let Some(Chunks { spool, key, .. }) = &answer.chunks {
            listed.extend(spool.chunks.iter().enumerate().map(|(index, chunk)| {
                let (url, size) = (
                    format!("{origin}/chunks/{}/{index}?token={key}", self.id),
                    chunk.bytes.end - chunk.bytes.start,
                );
                json!({"url": url, "rowCount": chunk.rows, "uncompressedSize": size, "compressedSize": size})
            }));
        }
        let chunks = match listed.is_empty() {
            true => String::new(),
            // Without headers of the server's, drivers look for a key of S3's.
            false => format!(r#","chunkHeaders":{{"Accept":"*/*"}},"chunks":{}"#, Value::from(listed)),
        };
        let (id, fields) = (answer.statement_id.as_ref().unwrap_or(&self.id), &answer.fields);
        format!(
            r#"{{"success":true,"code":null,"message":null,"data":{{"queryId":"{id}",{fields}{chunks}}}}}"#
        )
    }

    fn answer(&self) -> Option<&Answer> {
        self.outcome()?.as_deref().ok()
    }

    /// The memory and the files that it holds.
    fn cost(&self) -> (usize, usize) {
        match self.outcome() {
            Some(Ok(answer)) => (OVERHEAD + answer.fields.len(), answer.chunks.is_some().into()),
            Some(Err(fault)) => (OVERHEAD + fault.message.len(), 0),
            None => (0, 0),
        }
    }
}

/// Bytes on disk, which are given back when it is dropped.
pub(crate) struct Room {
    used: Arc<AtomicU64>,
    bytes: u64,
}

impl Drop for Room {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Default)]
struct Kept {
    /// Each query, and when it was last used if it has finished.
    by_id: HashMap<String, (Arc<Query>, Option<Instant>)>,
    by_use: BTreeMap<(Instant, String), Arc<Query>>,
    /// The server's ID for each of SQL's, which is known only once the statement has run.
    aliases: HashMap<String, String>,
    memory: usize,
    files: usize,
}

impl Kept {
    fn touch(&mut self, id: &str) -> Option<Arc<Query>> {
        let (query, used) = self.by_id.get_mut(id)?;
        if query.outcome().is_some() {
            let now = Instant::now();
            used.replace(now).map(|before| self.by_use.remove(&(before, id.to_owned())));
            self.by_use.insert((now, id.to_owned()), Arc::clone(query));
        }
        Some(Arc::clone(query))
    }

    fn remove(&mut self, id: &str) {
        if let Some((query, Some(used))) = self.by_id.remove(id) {
            self.by_use.remove(&(used, query.id.clone()));
            let (memory, files) = query.cost();
            (self.memory, self.files) = (self.memory - memory, self.files - files);
            if let Some(alias) = query.answer().and_then(|answer| answer.statement_id.as_ref())
                && self.aliases.get(alias) == Some(&query.id)
            {
                self.aliases.remove(alias);
            }
        }
    }

    /// Drops the answer that was used longest ago of those that `is_wanted` picks, and says whether there was one.
    fn drop_oldest(&mut self, is_wanted: impl Fn(&Query) -> bool) -> bool {
        let oldest = self.by_use.values().find(|query| is_wanted(query)).cloned();
        oldest.map(|query| self.remove(&query.id)).is_some()
    }
}

pub(crate) struct Queries {
    kept: Mutex<Kept>,
    disk: Arc<AtomicU64>,
    most_disk: u64,
}

impl Queries {
    pub fn new(most_disk: u64) -> Self {
        Self { kept: Mutex::default(), disk: Arc::default(), most_disk }
    }

    pub fn start(&self, owner: Option<u64>) -> Result<Arc<Query>> {
        let (id, finished) = (random_query_id()?, Notify::new());
        let query = Arc::new(Query { id, owner, stop: OnceLock::new(), outcome: OnceLock::new(), finished });
        self.kept.lock().by_id.insert(query.id.clone(), (Arc::clone(&query), None));
        Ok(query)
    }

    /// Keeps the answer of one of a query's several statements, and gives its ID.
    pub fn keep_part(&self, whole: &Query, answer: Arc<Answer>) -> Result<String> {
        let part = self.start(whole.owner)?;
        self.finish(&part, Ok(answer));
        Ok(part.id.clone())
    }

    pub fn finish(&self, query: &Query, outcome: Result<Arc<Answer>>) {
        let mut kept = self.kept.lock();
        if query.outcome.set(outcome).is_ok() {
            let (memory, files) = query.cost();
            (kept.memory, kept.files) = (kept.memory + memory, kept.files + files);
            while kept.memory > MOST_MEMORY && kept.drop_oldest(|_| true) {}
            while kept.files > MOST_FILES && kept.drop_oldest(|query| query.cost().1 > 0) {}
            kept.touch(&query.id);
            if let Some(alias) = query.answer().and_then(|answer| answer.statement_id.clone()) {
                kept.aliases.insert(alias, query.id.clone());
            }
        }
        query.finished.notify_waiters();
    }

    pub fn find(&self, id: &str) -> Option<Arc<Query>> {
        let mut kept = self.kept.lock();
        let id = kept.aliases.get(id).map_or(id, String::as_str).to_owned();
        kept.touch(&id)
    }

    pub fn no_room_yet(&self) -> Room {
        Room { used: Arc::clone(&self.disk), bytes: 0 }
    }

    /// Takes more of the disk for a result, at the cost of older ones if need be.
    pub fn grow(&self, room: &mut Room, bytes: u64) -> Result<()> {
        room.bytes += bytes;
        self.disk.fetch_add(bytes, Relaxed);
        while self.disk.load(Relaxed) > self.most_disk {
            if room.bytes > self.most_disk || !self.kept.lock().drop_oldest(|query| query.cost().1 > 0) {
                return Err(Fault::limit(format!(
                    "The result doesn't fit in the {} bytes that the server has for results. Select less, or unload it with COPY INTO.",
                    self.most_disk
                )));
            }
        }
        Ok(())
    }

    pub fn drop_session(&self, session: u64) {
        let mut kept = self.kept.lock();
        let owned: Vec<_> =
            kept.by_use.values().filter(|query| query.owner == Some(session)).cloned().collect();
        owned.iter().for_each(|query| kept.remove(&query.id));
    }

    pub fn drop_expired(&self) {
        let mut kept = self.kept.lock();
        while kept.by_use.first_key_value().is_some_and(|((used, _), _)| used.elapsed() > LIFE) {
            kept.drop_oldest(|_| true);
        }
    }
}
