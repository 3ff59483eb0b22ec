//! A PostgreSQL server of a test's own, on a free loopback port and in a temporary folder.

#![allow(dead_code, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use postgres::{Client, NoTls};
use tempfile::TempDir;

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;
const SETTINGS: [&str; 9] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "fsync=off",
    "shared_buffers=16MB",
    "max_connections=40",
    "max_replication_slots=20",
    "max_wal_senders=20",
    // This keeps the files in the server's folder, so that a killed server leaves none behind.
    "dynamic_shared_memory_type=mmap",
];

/// Its superuser is `postgres`, who needs no password. It is stopped when dropped.
pub struct TestServer {
    programs: PathBuf,
    folder: TempDir,
    port: u16,
    settings: Vec<String>,
    process: Option<Child>,
}

impl TestServer {
    /// `None` if PostgreSQL isn't installed, and the test should be skipped.
    pub fn start() -> Option<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with more settings, each as `name=value`.
    pub fn start_with(settings: &[&str]) -> Option<Self> {
        let Some(programs) = find_programs() else {
            assert!(std::env::var_os("FIRN_NEED_SERVERS").is_none(), "PostgreSQL is not installed");
            eprintln!("skipped: PostgreSQL is not installed");
            return None;
        };
        let folder = tempfile::Builder::new().prefix("firn-postgres-").tempdir().unwrap();
        if folder.path().metadata().unwrap().uid() == 0 {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let settings = SETTINGS.iter().chain(settings).map(|setting| setting.to_string()).collect();
        let mut server = Self { programs, folder, port: 0, settings, process: None };
        server.initialize();
        // Another process may take the port between the choice and the start.
        for _ in 0..5 {
            server.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            if server.launch() {
                return Some(server);
            }
        }
        panic!("PostgreSQL did not start:\n{}", server.log());
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/{database}?sslmode=disable", self.port)
    }

    /// A session of the superuser. The database `postgres` exists from the start.
    pub fn client(&self, database: &str) -> Client {
        Client::connect(&self.url(database), NoTls).unwrap()
    }

    /// The path of one of PostgreSQL's programs, such as `pgbench`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    /// Writes a file of the data folder, such as `pg_hba.conf`, that only the server may read.
    pub fn write_file(&self, name: &str, contents: &[u8]) {
        let (path, owner) = (self.data().join(name), self.folder.path().metadata().unwrap());
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// Ends the server and its sessions with SIGKILL.
    pub fn kill(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let id = process.id();
        // A stopped server neither forks nor reaps, so the list of its children stays true.
        signal("STOP", &id.to_string());
        let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap_or_default();
        signal("KILL", &format!("{children} {id}"));
        process.wait().unwrap();
    }

    /// Kills the server if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.kill();
        // The server won't start until the last of the killed sessions is gone.
        let start = Instant::now();
        while !self.launch() {
            assert!(start.elapsed() < Duration::from_secs(30), "PostgreSQL did not restart:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// One of PostgreSQL's programs, run by the folder's owner.
    fn command(&self, name: &str) -> Command {
        let owner = self.folder.path().metadata().unwrap();
        let mut command = Command::new(self.program(name));
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        if owner.uid() == NOBODY {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Makes the data folder. `initdb` is slow, so its result is kept for each build of PostgreSQL and copied.
    fn initialize(&self) {
        static TURN: Mutex<()> = Mutex::new(());
        let program = self.program("postgres").metadata().unwrap();
        let owner = self.folder.path().metadata().unwrap().uid();
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let template = cache.join(format!("initdb-{}-{}-{owner}", program.len(), program.mtime()));
        let copy = |from: &Path, to: &Path| run(Command::new("cp").arg("-Rp").arg(from).arg(to));
        let turn = TURN.lock();
        if template.join("PG_VERSION").exists() {
            drop(turn);
            return copy(&template, &self.data());
        }
        let options = ["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C"];
        run(self.command("initdb").args(options).arg(self.data()));
        fs::create_dir_all(cache).unwrap();
        let draft = tempfile::tempdir_in(cache).unwrap();
        copy(&self.data(), &draft.path().join("data"));
        // This fails if another process was first, whose copy is as good.
        let _ = fs::rename(draft.path().join("data"), template);
    }

    /// Starts the server and waits until it accepts sessions. Returns whether it did, or ended first.
    fn launch(&mut self) -> bool {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).unwrap();
        let lock_file = self.data().join("postmaster.pid");
        let mut command = self.command("postgres");
        command.arg("-D").arg(self.data()).args(["-p", &self.port.to_string()]);
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        let process = self.process.insert(command.stdout(Stdio::null()).stderr(log).spawn().unwrap());
        let (id, start) = (process.id().to_string(), Instant::now());
        while process.try_wait().unwrap().is_none() {
            // The server's own file says when it is ready. Whoever answers on the port might be another.
            let status = fs::read_to_string(&lock_file).unwrap_or_default();
            if status.lines().next() == Some(&id) && status.lines().any(|line| line.trim() == "ready") {
                return true;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "PostgreSQL is still starting");
            std::thread::sleep(Duration::from_millis(10));
        }
        self.process = None;
        false
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            signal("QUIT", &process.id().to_string());
            let _ = process.wait();
        }
    }
}

fn signal(name: &str, ids: &str) {
    Command::new("sh").args(["-c", &format!("kill -{name} {ids}")]).stderr(Stdio::null()).status().unwrap();
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

fn find_programs() -> Option<PathBuf> {
    if let Some(chosen) = std::env::var_os("FIRN_POSTGRES_BIN") {
        return Some(chosen.into());
    }
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut versions: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    versions.sort();
    folders.extend(versions.into_iter().rev());
    folders.push(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.venv/postgres/bin"));
    folders.into_iter().find(|folder| folder.join("initdb").is_file() && folder.join("postgres").is_file())
}
