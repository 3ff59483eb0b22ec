//! `firn inspect`, `log`, `stream explain`, `verify`, `salvage` and `backup`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::Folder;

/// `T` has 3,000 rows in a file, of which the stream `S` has yet to tell that one is deleted.
fn sample() -> Folder {
    let folder = Folder::new();
    let rows: String = (0..3000).map(|id| format!("{},name {:030}\n", id * 7919 % 3000, id * id)).collect();
    folder.pipe("import db t - --key id", format!("id,v\n{rows}"));
    folder.ok("stream create db s t");
    folder.pipe("sql db", "delete from t where id = 7; insert into t values (-1, 'new');");
    folder
}

fn report(folder: &Folder, line: &str) -> Value {
    let output = folder.run(&format!("{line} --format json"), "");
    let first = output.stdout.lines().next().unwrap_or_else(|| Ok(String::from_utf8(output.stderr).unwrap()));
    serde_json::from_str(&first.unwrap()).unwrap()
}

/// Every file and folder under `path`, with its bytes.
fn content(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::from([(path.to_owned(), fs::read(path).unwrap_or_default())]);
    all.extend(fs::read_dir(path).into_iter().flatten().flat_map(|entry| content(&entry.unwrap().path())));
    all
}

fn partition(folder: &Folder) -> String {
    let entry = fs::read_dir(folder.path("db/partitions")).unwrap().next().unwrap().unwrap();
    format!("db/partitions/{}", entry.file_name().display())
}

fn flip(folder: &Folder, file: &str, offset: usize) {
    let mut bytes = fs::read(folder.path(file)).unwrap();
    bytes[offset] ^= 1;
    folder.write(file, bytes);
}

#[test]
fn a_folder_and_its_partition_are_described() {
    let folder = sample();
    let whole = report(&folder, "inspect db");
    assert_eq!(
        [&whole["tables"][0]["rows"], &whole["streams"][0]["pending_rows"], &whole["disk"][0]["files"]],
        [3000, 2, 1]
    );
    let file = partition(&folder);
    let id = &report(&folder, &format!("inspect {file}"))["columns"][0];
    assert_eq!([&id["min"], &id["max"], &id["layout"][1]["name"]], ["0", "2999", "packed"]);
    assert_eq!(id["layout"][1]["bytes"], 3000 * 12 / 8);
    assert_eq!(folder.ok(&format!("inspect {file} --rows --format json")).lines().count(), 3001);
    assert!(
        folder.ok("inspect db/log/0000000000000002.log --rows --format json").contains(r#""column 2":"new""#)
    );
    folder.refuses("inspect db --hex", "", "is a folder");
    folder.refuses("inspect db/head --rows", "", "holds no rows");
    folder.refuses("inspect db/write.lock", "", "neither its first bytes nor its name");
}

#[test]
fn hex_names_every_byte_of_every_kind_of_file() {
    let folder = sample();
    let database = firndb::Database::open(folder.path("db")).unwrap();
    database.maintain().unwrap();
    let (_lease, mut kinds) = (database.snapshot().unwrap(), Vec::new());
    let mut files = content(&folder.path("db"));
    // The spare segment and the locks are only room and names, so they have no bytes or only zeros.
    files.retain(|_, bytes| bytes.iter().any(|byte| *byte != 0));
    for (path, bytes) in files {
        let line = format!("inspect {} --hex --full", path.display());
        assert!(folder.ok(&line).contains("prefix: magic number"));
        let (file, mut hex) = (report(&folder, &line), String::new());
        for range in file["ranges"].as_array().unwrap() {
            assert!(range["start"] == hex.len() / 2 && range["name"] != "unreadable", "{path:?}: {range}");
            hex += range["hex"].as_str().unwrap();
        }
        assert!(hex == bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), "{path:?}");
        kinds.push(file["kind"].as_str().unwrap().to_owned());
    }
    kinds.dedup();
    assert_eq!(
        kinds,
        [
            "checkpoint",
            "database identity file",
            "log head",
            "key index",
            "lease",
            "log segment",
            "partition"
        ]
    );
}

#[test]
fn damage_is_shown_found_and_salvaged() {
    let folder = sample();
    let file = partition(&folder);
    flip(&folder, &file, 600);
    folder.refuses(&format!("inspect {file}"), "", "damaged at byte 512");
    let rows = folder.run(&format!("inspect {file} --rows --format json"), "").stdout.lines().count() - 1;
    assert_eq!(rows, 3000 - 1024, "all but the first block");
    folder.refuses("verify db", "", "has 1 fault");
    let damage = &report(&folder, "verify db")["damage"][0];
    assert_eq!(
        (&damage["file"], &damage["byte"], &damage["affected"][0]["last_version"]),
        (&json!(file), &json!(512), &json!(2))
    );
    folder.refuses("salvage db first", "", "but not everything");
    let done = report(&folder, "salvage db out");
    // Bytes 512 to 1,023 hold 341 or 342 whole IDs of 12 bits, and parts of up to two more.
    let lost = done["losses"][0]["rows"].as_u64().unwrap();
    assert!((341..=343).contains(&lost), "{done}");
    assert_eq!(folder.ok("export out t --format json").lines().count() as u64, 3000 - lost);
}

#[test]
fn a_damaged_segment_shows_its_other_records() {
    let (folder, file) = (sample(), "db/log/0000000000000002.log");
    flip(&folder, file, 40);
    let segment = report(&folder, &format!("inspect {file}"));
    let commits: Vec<_> = segment["records"].as_array().unwrap().iter().map(|it| &it["commit"]).collect();
    assert_eq!(commits, [2, 3, 4]);
    folder.refuses(&format!("inspect {file}"), "", "damaged at byte 32");
}

#[test]
fn the_log_lists_and_follows_a_tables_commits() {
    let folder = sample();
    assert_eq!(folder.ok("log db --format json").lines().count(), 4);
    let mut child = folder.command("log db --table t --follow").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    // Creating the stream set a property of the table.
    let inserted = lines.nth(3).unwrap();
    folder.pipe("sql db", "create table u (a int); update t set v = 'x' where id = 1;");
    let updated = lines.next().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(inserted.ends_with(".t: insert (version 2, 1 inserted)"), "{inserted}");
    assert!(updated.ends_with(".t: update (version 3, 1 updated)"), "{updated}");
    folder.refuses("log db --table none", "", "'MAIN.PUBLIC.none' does not exist");
}

#[test]
fn the_log_and_inspect_show_definitions() {
    let folder = sample();
    folder.pipe("sql db", "create view v (n) as select 1; comment on view v is 'one';");
    let log = folder.ok("log db --format json");
    let commits = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let shown: Vec<_> =
        commits.skip(4).map(|commit| commit["actions"][0]["definition"]["columns"].to_string()).collect();
    assert_eq!(shown, [r#"["N"]"#, "null"]);
    assert!(folder.ok("log db").contains(r#"view MAIN.PUBLIC.V: create {"query":"select 1","#));
    let segment = report(&folder, "inspect db/log/0000000000000002.log").to_string();
    assert!(segment.contains("put view V as") && segment.contains(r#"\"query\":\"select 1\""#), "{segment}");
}

#[test]
fn a_stream_is_explained_for_each_of_its_tables() {
    let folder = sample();
    // So many rows are read from their file. The old image of the one that the sample deleted is in the log.
    folder.pipe("sql db", "delete from t where id >= 2000");
    let table = &report(&folder, "stream explain db s")["tables"][0];
    assert_eq!(
        [&table["offset_version"], &table["version"], &table["retention_days"], &table["extension_days"]],
        [0, 3, 1, 14]
    );
    let partitions = table["partitions"].as_array().unwrap();
    let (in_log, files): (Vec<_>, Vec<_>) = partitions.iter().partition(|it| it["file"].is_null());
    assert_eq!(in_log.iter().map(|it| it["old_images"].as_u64().unwrap()).sum::<u64>(), 1);
    let [file] = files[..] else { panic!("{files:?}") };
    assert_eq!((&file["file"], &file["old_images"]), (&json!(partition(&folder)[3..]), &json!(1000)));
    let drawn = folder.ok("stream explain db s");
    assert!(
        ["●", "█", "░", "▲", "after version 0", "opens 1 file"].iter().all(|it| drawn.contains(it)),
        "{drawn}"
    );
    folder.pipe("sql db", "create table u (a int); create view w as select a, v from u join t on a = id; create stream sw on view w; insert into u values (1);");
    let view = report(&folder, "stream explain db sw");
    let mut read: Vec<_> = view["tables"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["partitions"].as_array().unwrap().len())
        .collect();
    read.sort_unstable();
    assert_eq!(read, [0, 1]);
}

#[test]
fn staged_files_go_with_a_copy() {
    let folder = sample();
    folder.pipe("sql db", "create stage files;");
    let snapshot = firndb::Database::open(folder.path("db")).unwrap().snapshot().unwrap();
    let stage = format!("stages/{:016x}", snapshot.object(firndb::ObjectKind::Stage, "files").unwrap().id());
    fs::create_dir_all(folder.path("db").join(&stage)).unwrap();
    folder.write(&format!("db/{stage}/a.csv"), "5");
    for copy in ["backup", "salvage"] {
        folder.ok(&format!("{copy} db {copy}"));
        let copied = firndb::Database::open(folder.path(copy)).unwrap().snapshot().unwrap();
        let id = copied.object(firndb::ObjectKind::Stage, "files").unwrap().id();
        assert_eq!(folder.read(&format!("{copy}/stages/{id:016x}/a.csv")), "5");
    }
}

#[test]
fn nothing_changes_the_source_and_it_may_be_read_only() {
    let folder = sample();
    let set_mode = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    let (before, inspect_file) =
        (content(&folder.path("db")), format!("inspect {} --rows --hex", partition(&folder)));
    let is_root = fs::metadata(folder.path("db")).unwrap().uid() == 0;
    set_mode(&folder.path(""), 0o777);
    for (round, is_read_only) in [false, true].into_iter().enumerate() {
        before.keys().for_each(|path| set_mode(path, if is_read_only { 0o555 } else { 0o755 }));
        let copies = ["backup", "salvage"].map(|copy| format!("{copy} db {copy}{round}"));
        for line in [
            "inspect db",
            &inspect_file,
            "log db",
            "stream explain db s",
            "verify db",
            &copies[0],
            &copies[1],
        ] {
            let mut command = folder.command(line);
            // Permissions don't bind root.
            if is_root && is_read_only {
                command.uid(65534);
            }
            let output = match command.output() {
                // The binary lies where only root can run it.
                Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => folder.run(line, ""),
                output => output.unwrap(),
            };
            assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
            assert!(content(&folder.path("db")) == before, "{line} changed the source");
        }
        let pending = |db: &str| folder.sorted(&format!("stream read {db} s --format csv"));
        assert_eq!(pending(&format!("backup{round}")), pending("db"));
    }
    before.keys().for_each(|path| set_mode(path, 0o755));
}
