//! The syncs that reach the kernel, as `strace` sees them. The simulated disk takes the place of this layer, and a
//! killed process loses nothing by a missing sync.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use firndb::Database;

use super::child;
use super::ledger::Step::{Enter, Maintain};
use super::ledger::{self, FILE_SIZED};
use super::options;

#[test]
#[ignore = "the body of a child process"]
fn traced() {
    let Some((folder, _)) = child::assignment() else { return };
    // A creation that was cut short, and left a draft longer than the next one.
    fs::create_dir(folder.join("interrupted")).unwrap();
    fs::write(folder.join("interrupted/database.new"), [0; 200]).unwrap();
    drop(Database::open_with(folder.join("interrupted"), options()).unwrap());

    let db = Database::open_with(folder.join("new/db"), options()).unwrap();
    ledger::set_up(&db).unwrap();
    db.write(|tx| tx.create_table("written", &ledger::pairs(&[]).schema())).unwrap();
    let permit = db.snapshot().unwrap().permit("written", Duration::from_secs(60)).unwrap();
    let receipts = [permit.write([ledger::pairs(&[(1, 1)])]).unwrap()];
    db.write(|tx| tx.append_written("written", &receipts)).unwrap();
    let stage = folder.join("new/db/stages/1");
    fs::create_dir_all(&stage).unwrap();
    ["0.csv", "2.csv"].iter().for_each(|name| fs::write(stage.join(name), "1,1").unwrap());
    // The second backup has a segment to add, and the first one's mark and a staged file to remove.
    for (steps, first) in [(vec![Enter(FILE_SIZED), Maintain], 0), (vec![Enter(ledger::LARGE); 3], 2)] {
        steps.iter().zip(first..).for_each(|(step, id)| step.run(&db, id).unwrap());
        db.backup(folder.join("backup")).unwrap();
        fs::remove_file(stage.join(format!("{first}.csv"))).unwrap();
    }
}

/// A call that succeeded, and the paths that it names, from the test's folder down.
#[derive(Debug)]
struct Event {
    call: String,
    paths: Vec<String>,
}

impl Event {
    fn parse(line: &str, root: &str) -> Option<Self> {
        let (before, arguments) = line.split_once('(')?;
        let call = before.split_whitespace().last()?.to_owned();
        // A name that is relative to a folder's descriptor is joined to that folder's path.
        let arguments = arguments
            .replace(">, \".\"", ">")
            .replace(">, \"", "/")
            .replace(&format!("/{root}"), &format!("\"{root}"));
        let paths = arguments.split(['"', '<', '>']).filter_map(|part| part.strip_prefix(root));
        let paths: Vec<_> = paths.map(|path| path.trim_end_matches('/').to_owned()).collect();
        let is_plain_open = call.starts_with("open") && !arguments.contains("O_CREAT");
        (!paths.is_empty() && !is_plain_open).then_some(Self { call, paths })
    }

    fn is(&self, call: &str, prefix: &str) -> bool {
        self.call.contains(call) && self.paths[0].starts_with(prefix)
    }

    fn syncs(&self, path: &str) -> bool {
        self.call.contains("sync") && self.paths[0] == path
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

fn trace(root: &Path) -> Option<Vec<Event>> {
    let (output, mut strace) = (root.join("trace"), Command::new("strace"));
    strace.args(["-f", "-y", "-z", "-e", "trace=/^(f(data)?sync|rename|mkdir|unlink|open)", "-o"]);
    strace.arg(&output).arg(std::env::current_exe().unwrap());
    let run = match child::assign(&mut strace, "system_calls::traced", root, 0).output() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return None,
        run => run.unwrap(),
    };
    assert!(run.status.success(), "{run:?}");
    let lines = fs::read_to_string(output).unwrap();
    Some(lines.lines().filter_map(|line| Event::parse(line, root.to_str().unwrap())).collect())
}

#[test]
fn files_folders_and_backups_are_synced_in_the_kernel() {
    let folder = tempfile::tempdir().unwrap();
    let Some(events) = trace(&folder.path().canonicalize().unwrap()) else {
        return eprintln!("skipped: strace is not installed");
    };
    let mut renames = 0;
    for (at, event) in events.iter().enumerate() {
        let (path, later) = (event.paths[0].as_str(), &events[at + 1..]);
        let is_next = |synced| later.first().is_some_and(|next| next.syncs(synced));
        if event.is("rename", "") {
            let mut since_creation = events[..at].iter().rev().take_while(|other| !other.is("open", path));
            assert!(since_creation.any(|other| other.syncs(path)), "the content of {event:?}");
            assert!(is_next(parent(&event.paths[1])), "the name of {event:?}");
            renames += 1;
        } else if event.is("open", "/new/db/partitions/")
            || (event.is("mkdir", "/new") && !path.ends_with("leases") && !path.contains("stages"))
        {
            let mut before_commit = later.iter().take_while(|other| !other.is("sync", "/new/db/log/0"));
            assert!(before_commit.any(|other| other.syncs(parent(path))), "the name of {event:?}");
        } else if event.is("mkdir", "/backup/stages/") || event.is("unlink", "/backup/stages/") {
            let mut before_next = later.iter().take_while(|other| !other.is("rename", "/backup/head"));
            assert!(before_next.any(|other| other.syncs(parent(path))), "the name of {event:?}");
        } else if (event.is("open", "/backup/") || event.is("unlink", "/backup/"))
            && parent(path) == "/backup"
        {
            // The mark that says whose backup this is.
            let is_disposable = path.ends_with(".new") || path.ends_with(".lock");
            assert!(is_disposable || is_next("/backup"), "the name of {event:?}");
        }
    }
    assert!(renames > 10, "{events:?}");
}
