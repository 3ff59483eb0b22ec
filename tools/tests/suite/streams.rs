//! Reading and consuming streams.

use std::io::{BufRead, BufReader};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::Folder;

/// Table `t` has had an update, a delete and an insert since stream `s` was created.
fn changed() -> Folder {
    let folder = Folder::new();
    folder.pipe("import db t - --key id", "id,v\n1,a\n2,b\n3,c\n");
    folder.ok("stream create db s t");
    folder.pipe("import db t - --key id --mirror", "id,v\n1,a\n2,B\n4,d\n");
    folder
}

fn rows(json: &str) -> Vec<Value> {
    json.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn two_dumps_give_their_difference_until_it_is_consumed() {
    let folder = changed();
    let lines = folder.sorted("stream read db s --format csv");
    let (changes, ids): (Vec<_>, Vec<_>) = lines.iter().map(|line| line.rsplit_once(',').unwrap()).unzip();
    let header = "id,v,METADATA$ACTION,METADATA$ISUPDATE";
    assert_eq!(
        changes,
        ["2,B,INSERT,true", "2,b,DELETE,true", "3,c,DELETE,false", "4,d,INSERT,false", header]
    );
    assert!(ids[..4].iter().all(|id| id.len() == 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit())));
    assert!(ids[0] == ids[1] && ids[1] != ids[2]);

    folder.ok("stream read db s --consume -o out.csv");
    assert_eq!(folder.read("out.csv").lines().count(), 5);
    assert_eq!(folder.ok("stream read db s --format json"), "");
}

#[test]
fn debezium_has_one_line_for_an_update() {
    let mut events = rows(&changed().ok("stream read db s --format debezium"));
    events.sort_by_key(|event| event["op"].to_string());
    let (source, time) = (events[0]["source"].clone(), events[0]["ts_ms"].clone());
    assert_eq!(
        source,
        json!({"connector": "firn", "name": "s", "position": source["position"], "ts_ms": time})
    );
    assert!(source["position"].as_str().unwrap().parse::<firndb::Token>().is_ok());
    assert!(time.as_u64().unwrap() > 1_700_000_000_000);
    let expected = [
        json!({"before": null, "after": {"id": 4, "v": "d"}, "op": "c", "source": source, "ts_ms": time}),
        json!({"before": {"id": 3, "v": "c"}, "after": null, "op": "d", "source": source, "ts_ms": time}),
        json!({"before": {"id": 2, "v": "b"}, "after": {"id": 2, "v": "B"}, "op": "u", "source": source, "ts_ms": time}),
    ];
    assert_eq!(events, expected);
}

#[test]
fn streams_are_created_listed_and_dropped() {
    let folder = changed();
    folder.ok("stream create db appended t --append-only");
    folder.ok("stream create db whole t --initial-rows");
    folder.refuses("stream create db s t", "", "exists");
    folder.pipe("import db t - --key id", "id,v\n1,A\n");
    assert_eq!(folder.ok("stream read db appended --format json"), "");
    assert_eq!(rows(&folder.ok("stream read db whole --format json")).len(), 3);

    folder.ok("stream drop db whole");
    folder.refuses("stream read db whole", "", "whole");
    let listed = rows(&folder.ok("stream list db --format json"));
    let listed: Vec<_> = listed.iter().map(|row| json!([row["mode"], row["has_data"]])).collect();
    assert_eq!(listed, [json!(["append-only", false]), json!(["standard", true])]);
}

#[test]
fn a_failed_write_leaves_the_offset() {
    let folder = changed();
    let waiting = folder.ok("stream read db s");
    for format in ["table", "csv", "json", "debezium", "parquet", "arrow"] {
        let line = format!("stream read db s --consume --format {format}");
        let (_, closed) = std::io::pipe().unwrap();
        assert!(!folder.command(&line).stdout(closed).output().unwrap().status.success(), "{format}");
        folder.refuses(&format!("{line} -o absent/out"), "", "the changes stay in stream s");
        if cfg!(target_os = "linux") {
            folder.refuses(&format!("{line} -o /dev/full"), "", "No space left");
        }
    }
    assert_eq!(folder.ok("stream read db s"), waiting);
}

/// A running `--follow`, stopped when dropped.
struct Follower(Child, Receiver<String>);

impl Follower {
    fn start(folder: &Folder, line: &str) -> Self {
        let mut child = folder.command(line).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self(child, lines)
    }

    fn line(&self) -> String {
        self.1.recv_timeout(Duration::from_secs(60)).unwrap()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn follow_writes_each_change_once() {
    for consume in ["", "--consume"] {
        let folder = changed();
        let follower = Follower::start(&folder, &format!("stream read db s --follow --format csv {consume}"));
        assert!(follower.line().starts_with("id,v,"));
        (0..4).for_each(|_| _ = follower.line());
        for id in [5, 6] {
            folder.pipe("import db t -", format!("id,v\n{id},new\n"));
            assert!(follower.line().starts_with(&format!("{id},new,INSERT,false,")), "{consume}");
        }
        drop(follower);
        // The last change may have been written and not yet consumed.
        let left = folder.ok("stream read db s --format json").lines().count();
        assert!(if consume.is_empty() { left == 6 } else { left <= 1 }, "{consume}: {left}");
    }
}

#[test]
fn follow_never_writes_new_columns_under_an_old_header() {
    let folder = changed();
    let line = "stream read db s --follow --consume -o out.csv";
    let follower = folder.command(line).spawn().unwrap();
    while !folder.ok("stream read db s --format json").is_empty() {
        std::thread::sleep(Duration::from_millis(20));
    }
    folder.pipe("import db t - --evolve", "id,extra\n7,x\n");
    let message = String::from_utf8(follower.wait_with_output().unwrap().stderr).unwrap();
    assert!(message.contains("column \"extra\" was added") && message.contains("--format json"), "{message}");
    folder.refuses(line, "", "out.csv has changes with other columns");
    assert_eq!(folder.read("out.csv").lines().count(), 5);
    assert_eq!(folder.ok("stream read db s --format json").lines().count(), 1);
}

/// Runs SQL from standard input.
fn sql(folder: &Folder, script: &str) {
    folder.pipe("sql db", script);
}

#[test]
fn a_stream_on_a_view_is_created_read_and_consumed() {
    let folder = changed();
    sql(&folder, "create view w as select a.id, b.v from t a join t b on a.id = b.id;");
    folder.ok("stream create db ws w");
    sql(&folder, "insert into t select seq8() + 10, 'x' from table(generator(rowcount => 5000));");
    assert_eq!(rows(&folder.ok("stream read db ws --consume --format json")).len(), 5000);
    // The lone DELETE puts some update's rows on either side of a batch's end.
    sql(&folder, "update t set v = 'y' where id >= 10; delete from t where id = 1;");
    for consume in ["", "--consume"] {
        let events = rows(&folder.ok(&format!("stream read db ws --format debezium {consume}")));
        assert_eq!((events.len(), events.iter().filter(|event| event["op"] == "u").count()), (5001, 5000));
    }
    assert_eq!(folder.ok("stream read db ws --format json"), "");
}

#[test]
fn follow_writes_each_change_of_a_view_once() {
    for consume in ["", "--consume"] {
        let folder = changed();
        sql(&folder, "create view w as select id from t where id > 3;");
        folder.ok("stream create db ws w --initial-rows");
        folder.pipe("import db t -", "id,v\n5,new\n");
        let follower =
            Follower::start(&folder, &format!("stream read db ws --follow --format csv {consume}"));
        assert!(follower.line().to_lowercase().starts_with("id,"));
        for id in 4..8 {
            assert!(follower.line().starts_with(&format!("{id},INSERT,false,")), "{id} {consume}");
            if id > 4 {
                folder.pipe("import db t -", format!("id,v\n{},new\n0,unseen\n", id + 1));
            }
        }
    }
}

#[test]
fn follow_works_out_a_view_in_the_zone_of_its_stream() {
    let folder = Folder::new();
    sql(
        &folder,
        "create table t (happened timestamp_ltz); create view w as select happened::date as day from t;
         alter session set timezone = 'Asia/Tokyo'; create stream ws on view w;
         insert into t values ('2026-01-01 23:30:00 +00:00');",
    );
    let follower = Follower::start(&folder, "stream read db ws --follow --format csv");
    assert!(follower.line().starts_with("DAY,"));
    assert!(follower.line().starts_with("2026-01-02,INSERT,"));
    sql(&folder, "delete from t;");
    assert!(follower.line().starts_with("2026-01-02,DELETE,"));
}

#[test]
fn follow_adds_to_its_file() {
    let folder = changed();
    folder.refuses("stream read db s --follow -o out.parquet", "", "--follow never ends");
    folder.write("out.csv", "earlier\ncut sh");
    let _follower = Follower::start(&folder, "stream read db s --follow --consume -o out.csv");
    let is_written = |_| {
        std::thread::sleep(Duration::from_millis(20));
        folder.read("out.csv").lines().count() == 6
    };
    assert!((0..3000).any(is_written));
    assert!(folder.read("out.csv").starts_with("earlier\ncut sh\n"));
}
