//! What SQL on a confined database can reach, at once and later.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use firndb::Database;
use firndb_sql::{Connection, Runner, confine};
use tempfile::TempDir;

use crate::support::run;

/// A folder with a database in `db`, and a file of one row in each of `allowed` and `allowed_not`.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        for (folder, row) in [("allowed", "1\n"), ("allowed_not", "2\n")] {
            fs::create_dir(site.path(folder)).unwrap();
            fs::write(site.path(folder).join("rows.csv"), row).unwrap();
        }
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The text with the folder in place of `~`.
    fn fill(&self, text: &str) -> String {
        text.replace('~', self.0.path().to_str().unwrap())
    }

    /// A client's connection, after the operator's script.
    fn confined(&self, script: &str, places: &[&str]) -> Connection {
        let database = Database::open(self.path("db")).unwrap();
        let mut sql = Connection::new(&database).unwrap();
        run(&mut sql, &self.fill(script));
        confine(&database, &Vec::from_iter(places.iter().map(|place| self.fill(place)))).unwrap();
        sql
    }

    /// The same database, opened by a path that nobody has confined.
    fn unconfined(&self) -> Database {
        symlink(self.path("db"), self.path("operator")).unwrap();
        Database::open(self.path("operator")).unwrap()
    }

    #[track_caller]
    fn refuses(&self, sql: &mut Connection, statement: &str) {
        let error = sql.execute(&self.fill(statement), &[]).expect_err(statement).to_string();
        assert!(error.contains("outside the places"), "{statement}: {error}");
    }
}

const OUTSIDE: &str = "CREATE TABLE t (n INT); CREATE STAGE outside URL = 'file://~/allowed_not'";

#[test]
fn internal_stages_and_named_places_work() {
    let site = Site::new();
    let sql = &mut site.confined("CREATE TABLE t (n INT)", &["~/allowed"]);
    let script =
        "CREATE STAGE own; CREATE STAGE named URL = 'file://~/allowed'; PUT 'file://~/allowed/*' @own;
        COPY INTO t FROM @own; COPY INTO t FROM @named; GET @own 'file://~/allowed/new/'; SELECT n FROM t";
    assert_eq!(run(sql, &site.fill(script)), "1, 1");
    assert!(site.path("allowed/new/rows.csv.gz").exists());
}

#[test]
fn no_path_leads_elsewhere() {
    let site = Site::new();
    symlink(site.path("allowed_not"), site.path("allowed/link")).unwrap();
    symlink(site.path("allowed_not/rows.csv"), site.path("allowed/linked.csv")).unwrap();
    let sql =
        &mut site.confined("CREATE STAGE own; CREATE STAGE named URL = 'file://~/allowed'", &["~/allowed"]);
    for path in [
        "~",
        "~/allowed_not",
        "~/allowed_not/rows.csv",
        "~/missing",
        "~/allowed/../allowed_not",
        "~/allowed/missing/../../allowed_not",
        "~/allowed/link",
        "~/allowed/link/new",
    ] {
        site.refuses(sql, &format!("CREATE STAGE s URL = 'file://{path}'"));
        site.refuses(sql, &format!("ALTER STAGE named SET URL = 'file://{path}'"));
        site.refuses(sql, &format!("PUT 'file://{path}/*' @own"));
        site.refuses(sql, &format!("GET @named 'file://{path}'"));
    }
    site.refuses(sql, "PUT 'file://~/allowed/*.csv' @own");
    assert_eq!(run(sql, "LIST @own"), "");
    assert_eq!(run(sql, "SELECT $1 FROM @named"), "1");
}

#[test]
fn the_database_s_folder_is_no_part_of_a_place() {
    let site = Site::new();
    let sql = &mut site.confined("CREATE STAGE own", &["~"]);
    site.refuses(sql, "PUT 'file://~/db/*' @own");
    site.refuses(sql, "GET @own 'file://~/db/log'");
    site.refuses(sql, "CREATE STAGE s URL = 'file://~/db'");
}

#[test]
fn the_operator_s_stages_are_out_of_reach() {
    let site = Site::new();
    let script = format!(
        "{OUTSIDE}; CREATE FILE FORMAT f TYPE = CSV; CREATE VIEW v AS SELECT $1 AS n FROM @outside;
        CREATE EXTERNAL TABLE e LOCATION = @outside FILE_FORMAT = (TYPE = CSV);
        CREATE PIPE p AS COPY INTO t FROM @outside; CREATE TASK k AS COPY INTO t FROM @outside"
    );
    let sql = &mut site.confined(&script, &[]);
    for statement in [
        "LIST @outside",
        "REMOVE @outside",
        "SELECT $1 FROM @outside",
        "SELECT * FROM v",
        "SELECT * FROM e",
        "COPY INTO t FROM @outside",
        "COPY INTO @outside/out FROM t",
        "SELECT * FROM TABLE(INFER_SCHEMA(LOCATION => '@outside', FILE_FORMAT => 'f'))",
        "ALTER EXTERNAL TABLE e REFRESH",
        "CREATE EXTERNAL TABLE e2 LOCATION = @outside FILE_FORMAT = (TYPE = CSV)",
        "CREATE PIPE p2 AS COPY INTO t FROM @outside",
        "ALTER PIPE p REFRESH",
        "EXECUTE TASK k",
    ] {
        site.refuses(sql, statement);
    }
    assert_eq!(run(sql, "SELECT COUNT(*) FROM t"), "0");
}

#[test]
#[cfg(feature = "s3")]
fn a_bucket_s_prefix_ends_at_a_slash() {
    let site = Site::new();
    let sql = &mut site.confined("SELECT 1", &["s3://lake/open"]);
    run(sql, "CREATE STAGE a URL = 's3://lake/open'; CREATE STAGE b URL = 'S3://lake/open/more/'");
    for url in ["s3://lake", "s3://lake/opened", "s3://lake2/open"] {
        site.refuses(sql, &format!("CREATE STAGE s URL = '{url}'"));
    }
    assert!(sql.execute("CREATE STAGE s URL = 's3://lake/open/../closed'", &[]).is_err());
}

#[test]
fn a_client_s_tasks_stay_confined_whoever_runs_them() {
    let site = Site::new();
    let client = &mut site.confined(&format!("{OUTSIDE}; CREATE TASK altered AS SELECT 1"), &["~/allowed"]);
    let script = "CREATE TASK made AS COPY INTO t FROM @outside;
        ALTER TASK altered MODIFY AS COPY INTO t FROM @outside;
        CREATE TASK maker AS CREATE TASK grandchild AS COPY INTO t FROM @outside;
        CREATE STAGE named URL = 'file://~/allowed'; CREATE TASK fine AS COPY INTO t FROM @named";
    run(client, &site.fill(script));
    let operator = &mut Connection::new(&site.unconfined()).unwrap();
    run(
        operator,
        "EXECUTE TASK maker; ALTER TASK made SET COMMENT = 'seen'; CREATE SCHEMA copy CLONE public",
    );
    run(operator, "USE SCHEMA public");
    for task in ["made", "altered", "grandchild", "copy.made"] {
        site.refuses(operator, &format!("EXECUTE TASK {task}"));
    }
    assert_eq!(
        run(operator, "EXECUTE TASK fine; COPY INTO t FROM @outside; SELECT n FROM t ORDER BY n"),
        "1, 2"
    );
}

#[test]
fn a_client_s_pipe_stays_confined_when_its_stage_is_swapped() {
    let site = Site::new();
    let client = &mut site.confined(OUTSIDE, &[]);
    run(client, "CREATE STAGE s; CREATE PIPE p AUTO_INGEST = TRUE AS COPY INTO t FROM @s");
    run(client, "DROP STAGE s; ALTER STAGE outside RENAME TO s");
    let database = site.unconfined();
    let mut events = String::new();
    let outcome = Runner::new(&database).run_once(|event| events += &event.to_string());
    assert!(events.contains("outside the places"), "{events} {outcome:?}");
    assert_eq!(run(&mut Connection::new(&database).unwrap(), "SELECT COUNT(*) FROM t"), "0");
}

#[test]
fn a_dynamic_table_reads_no_stage() {
    let site = Site::new();
    let client = &mut site.confined("CREATE STAGE s", &[]);
    let statement =
        "CREATE DYNAMIC TABLE d TARGET_LAG = DOWNSTREAM REFRESH_MODE = FULL AS SELECT $1 AS n FROM @s";
    let error = client.execute(statement, &[]).unwrap_err().to_string();
    assert!(error.to_lowercase().contains("dynamic table"), "{error}");
}

#[test]
fn a_client_s_procedure_stays_confined_under_any_name() {
    let site = Site::new();
    let client = &mut site.confined(OUTSIDE, &[]);
    let create = "CREATE PROCEDURE p() RETURNS INT LANGUAGE SQL
        AS $$ BEGIN EXECUTE IMMEDIATE 'COPY INTO t FROM @outside'; RETURN 1; END $$";
    client.execute(create, &[]).unwrap();
    let operator = &mut Connection::new(&site.unconfined()).unwrap();
    site.refuses(operator, "CALL p()");
    run(operator, "ALTER PROCEDURE p() RENAME TO q; CREATE SCHEMA copied CLONE public");
    site.refuses(operator, "CALL public.q()");
    site.refuses(operator, "CALL copied.q()");
    run(operator, "USE SCHEMA public");
    operator.execute(create, &[]).unwrap();
    assert_eq!(run(operator, "CALL p(); SELECT n FROM t"), "2");
}
