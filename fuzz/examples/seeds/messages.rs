//! The seeds of `pieces`, `tokens` and `definitions`.

use std::time::{Duration, SystemTime};

use arrow_array::record_batch;
use firndb::{Filter, Point};
use firndb_format::Timestamp;
use firndb_format::log::{Definition, Failure};
use firndb_format::objects::{Kind, Run, RunSource, RunState, TaskProgress, released};
use firndb_fuzz::targets::definitions::{self, ENVELOPE, FAILURES, RELEASED, RELEASED_RUN, TABLE};
use firndb_fuzz::targets::{pieces, recovery};

use crate::{Outcome, save};

pub fn save_all() -> Outcome {
    // The path is part of a piece, so it is a short one that tells nothing.
    let folder = tempfile::tempdir_in("/tmp")?;
    let snapshot = recovery::open_whole(folder.path()).snapshot()?;
    let filter = Filter::ge("id", 2).and(Filter::eq("v", "b").or(Filter::is_null("n")));
    for (name, all) in [
        ("rows", snapshot.scan("t")?.with_row_ids().pieces(100)?),
        ("filtered", snapshot.scan("t")?.filter(filter)?.pieces(100)?),
        ("changes", snapshot.read_stream("s")?.pieces(100)?),
        ("feed", snapshot.feed("t", Point::version(1), None)?.pieces(100)?),
    ] {
        save("pieces", name, &[&pieces::input_of(&all[0].to_bytes())])?;
    }
    let permit = snapshot.permit("t", Duration::from_secs(60))?;
    save("pieces", "permit", &[&pieces::input_of(&permit.to_bytes())])?;
    let receipt = permit.write([record_batch!(("id", Int64, [20]), ("v", Utf8, ["d"]))?])?;
    save("pieces", "receipt", &[&pieces::input_of(&receipt.to_bytes())])?;

    let token = snapshot.read_stream("s")?.token().to_string();
    let parts: Vec<_> = token.split('-').collect();
    save("tokens", "token", &[parts[..5].join("-").as_bytes()])?;
    save("tokens", "first-form", &[b"firn1-", parts[1..4].join("-").as_bytes()])?;
    save("tokens", "statement", &[b"00000000-0300-0001-0123-456789abcdef"])?;

    if let Definition::Table(table) =
        &firndb_format::pieces::Permit::decode(&permit.to_bytes())?.table.definition
    {
        save("definitions", "table", &[&[TABLE], &table.encode()])?;
    }
    save_definitions()
}

fn save_definitions() -> Outcome {
    // Ones make each option present and give each list an item. Where no run of ones is a definition, one of zeros is.
    for (kind, name) in (0..=u8::MAX).filter_map(|kind| Some((kind, Kind(kind.into()).name()?))) {
        let fields = [1, 0].into_iter().flat_map(|byte| (0..200).map(move |length| vec![byte; length]));
        let mut inputs = fields.map(|fields| [&[ENVELOPE, kind, 1, 4], &fields[..]].concat());
        let input = inputs.find(|input| definitions::decodes(input)).ok_or(name)?;
        save("definitions", &name.replace(' ', "-"), &[&input])?;
    }
    for (name, kind, text) in [
        ("released-view", 0, "SELECT 1, 2\ncolumns=A.\"b\"\ncomment.A=first"),
        ("released-stage", 1, "\nfile_format=(FORMAT_NAME = 'D.F', SKIP_HEADER = 1 NULL_IF = ('', '\\\\N'))"),
        ("released-task", 5, r#"{"body":"SELECT 1","schedule":null,"after":[7],"timeout_ms":5}"#),
    ] {
        save("definitions", name, &[&[RELEASED, kind], text.as_bytes()])?;
    }
    let run = Run {
        state: RunState::from_code(0).ok_or("state")?,
        source: RunSource::from_code(0).ok_or("source")?,
        root: 1,
        group: 2,
        body: "SELECT 1".to_owned(),
        condition: None,
        scheduled: SystemTime::UNIX_EPOCH,
        started: Some(SystemTime::UNIX_EPOCH),
        completed: None,
        statement_id: None,
        error: None,
    };
    save("definitions", "released-run", &[&[RELEASED_RUN], released::run_text(&run).as_bytes()])?;
    let progress = TaskProgress { running: Some(run), ended: 1, failures: 0, served: None, tried: None };
    save(
        "definitions",
        "released-progress",
        &[&[RELEASED_RUN], released::progress_text(&progress).as_bytes()],
    )?;
    let failures = Failure::encode_all(&[Failure::new(Failure::CHECKPOINT, Timestamp(1), "full".to_owned())]);
    save("definitions", "failures", &[&[FAILURES], &failures[1..][..usize::from(failures[0]) - 4]])
}
