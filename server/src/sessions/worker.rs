//! The thread of a session, which runs its queries one after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use firndb::code;
use firndb_sql::layer::served;
use firndb_sql::{Connection, ScalarValue, Script, StatementKind};
use serde_json::{Value, json};

use super::session::{Job, Order, Running, Session};
use super::settings::Settings;
use super::transfers::{is_transfer, with_name_quoted};
use crate::bindings;
use crate::fault::{Fault, Result};
use crate::queries::{Answer, Queries, Query};
use crate::results::{Format, encode};

const SELECT: u32 = 0x1000;
const SEVERAL_STATEMENTS: u32 = 0xA000;
const CALL: u32 = 0x9000;

pub(super) struct Worker {
    pub connection: Connection,
    pub format_parameter: Option<&'static str>,
    pub session: Arc<Session>,
    pub queries: Arc<Queries>,
}

/// The parameters by which drivers read values and decide what to send.
pub(super) fn parameters(connection: &Connection) -> Value {
    let timestamp = "YYYY-MM-DD HH24:MI:SS.FF3";
    let all = json!({
        "TIMEZONE": served::time_zone(connection), "AUTOCOMMIT": served::autocommits(connection),
        "DATE_OUTPUT_FORMAT": "YYYY-MM-DD", "TIME_OUTPUT_FORMAT": "HH24:MI:SS", "BINARY_OUTPUT_FORMAT": "HEX",
        "TIMESTAMP_OUTPUT_FORMAT": format!("{timestamp} TZHTZM"), "TIMESTAMP_NTZ_OUTPUT_FORMAT": timestamp,
        "TIMESTAMP_LTZ_OUTPUT_FORMAT": "", "TIMESTAMP_TZ_OUTPUT_FORMAT": "",
        "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0, "CLIENT_PREFETCH_THREADS": 4, "CLIENT_RESULT_PREFETCH_THREADS": 1,
        "CLIENT_TELEMETRY_ENABLED": false, "CLIENT_OUT_OF_BAND_TELEMETRY_ENABLED": false,
        "CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY": 900,
    });
    all.as_object().into_iter().flatten().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

impl Worker {
    /// Runs until the session ends. Dropping the connection then rolls back, and frees its temporary tables.
    pub fn run(mut self, jobs: Receiver<Job>) {
        for (query, order) in jobs {
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.answer(&query, &order))).unwrap_or_else(|_| {
                    // A panic may have left the connection in any state.
                    self.session.end();
                    Err(Fault::internal(
                        "the query met a fault of Firn's, and its session has been rolled back and closed.",
                    ))
                });
            *self.session.running.lock() = None;
            let explain = |fault: Fault| match query.stop.get() {
                Some(reason) if fault.code == code::CANCELLED.digits() => reason.clone(),
                _ => fault,
            };
            self.queries.finish(&query, outcome.map_err(explain));
        }
        self.queries.drop_session(self.session.id);
    }

    fn answer(&mut self, query: &Arc<Query>, order: &Order) -> Result<Arc<Answer>> {
        if self.session.has_ended() {
            return Err(Fault::no_session());
        }
        query.check()?;
        let settings = Settings::of(&self.connection, self.format_parameter, &order.body["parameters"])?;
        *self.session.running.lock() =
            Some(Running { query: Arc::clone(query), start: Instant::now(), timeout: settings.timeout });
        let sql = order.body["sqlText"].as_str().unwrap_or_default();
        let quoted = with_name_quoted(sql);
        let sql = quoted.as_deref().unwrap_or(sql);
        if order.body["bindStage"].is_string() {
            return Err(Fault::new(code::UNSUPPORTED, "Bind variables in a stage are not supported."));
        }
        let values = bindings::rows(&order.body["bindings"])?;
        let (count, wanted) = (Script::new(sql).count(), settings.statement_count);
        if wanted != 0 && count.max(1) != wanted {
            let message = format!(
                "Actual statement count {count} did not match the desired statement count {wanted}. Set MULTI_STATEMENT_COUNT."
            );
            return Err(Fault { code: "000008", ..Fault::new(code::UNSUPPORTED, message) });
        }
        if count <= 1 {
            return self.statement(query, order, sql, &values, settings.format);
        }
        if values != [[]] || order.body["describeOnly"] == true {
            let message = "Several statements in one request can't have bind variables or be described.";
            return Err(Fault::new(code::UNSUPPORTED, message));
        }
        if Script::new(sql).any(|statement| is_transfer(statement.text())) {
            let message =
                "PUT and GET can't be among several statements in one request. Send each by itself.";
            return Err(Fault::new(code::UNSUPPORTED, message));
        }
        let (mut ids, mut types) = (Vec::new(), Vec::new());
        for (position, statement) in Script::new(sql).enumerate() {
            query.check()?;
            let answer = self.statement(query, order, statement.text(), &values, settings.format).map_err(
                |fault| Fault {
                    message: format!("Statement {} of {count} failed: {}", position + 1, fault.message),
                    ..fault
                },
            )?;
            types.push(answer.type_id.to_string());
            ids.push(self.queries.keep_part(query, answer)?);
        }
        let extra = json!({"statementTypeId": SEVERAL_STATEMENTS, "resultIds": ids.join(","), "resultTypes": types.join(",")});
        self.line("multiple statement execution", "Multiple statements executed successfully.", extra)
    }

    fn statement(
        &mut self,
        query: &Query,
        order: &Order,
        sql: &str,
        values: &[Vec<ScalarValue>],
        format: Format,
    ) -> Result<Arc<Answer>> {
        let first = values.first().map_or(&[][..], Vec::as_slice);
        if order.body["describeOnly"] == true {
            let schema = self.connection.describe(sql, first)?;
            let kind = served::kind_of(sql)?;
            // Without this, some drivers send a batch one row at a time.
            let extra = json!({"statementTypeId": type_id(kind), "arrayBindSupported": kind == StatementKind::Insert});
            return self.encoded(None, &schema, std::iter::empty(), format, extra);
        }
        if let Some(answer) = self.kept_answer(sql) {
            return answer;
        }
        if let Some(transfer) = served::file_transfer(&mut self.connection, sql, first)? {
            let data = self
                .session
                .tickets
                .issue(transfer, &format!("{}/files/{}", order.origin, self.session.id))?;
            return Ok(Arc::new(Answer::new(None, &data, None)));
        }
        let rows = match values {
            [only] => self.connection.execute(sql, only)?,
            batch => self.connection.execute_many(sql, batch)?,
        };
        let (id, schema, type_id) = (rows.statement_id().to_owned(), rows.schema(), type_id(rows.kind()));
        // Drivers read counts and the like only from JSON.
        let format = if [SELECT, CALL].contains(&type_id) { format } else { Format::Json };
        let batches =
            rows.map(|batch| if type_id == SELECT { query.check().and(Ok(batch?)) } else { Ok(batch?) });
        self.encoded(
            Some(id).filter(|id| !id.is_empty()),
            &schema,
            batches,
            format,
            json!({"statementTypeId": type_id}),
        )
    }

    /// Drivers fetch an asynchronous query's rows by `SELECT * FROM TABLE(RESULT_SCAN('id'))`, with the server's own ID.
    fn kept_answer(&self, sql: &str) -> Option<Result<Arc<Answer>>> {
        let id = sql.strip_prefix("select * from table(result_scan('")?.strip_suffix("'))")?;
        self.queries.find(id)?.outcome().cloned()
    }

    fn line(&self, column: &str, text: &str, extra: Value) -> Result<Arc<Answer>> {
        let batch =
            RecordBatch::try_from_iter([(column, Arc::new(StringArray::from(vec![text])) as ArrayRef)])?;
        self.encoded(None, &batch.schema(), std::iter::once(Ok(batch)), Format::Json, extra)
    }

    fn encoded(
        &self,
        id: Option<String>,
        schema: &Schema,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        format: Format,
        extra: Value,
    ) -> Result<Arc<Answer>> {
        let mut room = self.queries.no_room_yet();
        let encoded = encode(schema, batches, format, |bytes| self.queries.grow(&mut room, bytes))?;
        let (mut data, (database, schema)) = (encoded.description, self.connection.namespace());
        (data["finalDatabaseName"], data["finalSchemaName"]) = (database.into(), schema.into());
        (data["parameters"], data["version"]) = (parameters(&self.connection), 1.into());
        for (key, value) in extra.as_object().into_iter().flatten() {
            data[key] = value.clone();
        }
        let answer = Answer::new(id, &data, Some(&encoded.first));
        Ok(Arc::new(match encoded.spool {
            Some(spool) => answer.with_chunks(spool, encoded.format, room)?,
            None => answer,
        }))
    }
}

fn type_id(kind: StatementKind) -> u32 {
    match kind {
        StatementKind::Select => SELECT,
        StatementKind::Insert => 0x3100,
        StatementKind::Update => 0x3200,
        StatementKind::Delete => 0x3300,
        StatementKind::Merge => 0x3400,
        StatementKind::MultiInsert => 0x3500,
        StatementKind::Copy => 0x3600,
        StatementKind::Use => 0x4300,
        StatementKind::Show => 0x4400,
        StatementKind::Describe => 0x4500,
        StatementKind::Transaction => 0x5000,
        StatementKind::Definition => 0x6000,
        StatementKind::Call => CALL,
        _ => 0x4000,
    }
}
