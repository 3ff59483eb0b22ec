//! Sources that can't be pulled from, and what the errors say to change.

use firndb::ObjectKind;

use crate::fixture::Fixture;
use crate::server::TestServer;

#[test]
fn every_wrong_setting_is_named_at_once() {
    let Some(server) =
        TestServer::start_with(&["wal_level=replica", "max_replication_slots=1", "max_wal_senders=0"])
    else {
        return;
    };
    let mut f = Fixture::on(&server, "CREATE ROLE clerk LOGIN");
    f.url = f.url.replace("postgres@", "clerk@");
    for advice in [
        "SET wal_level = logical",
        "SET max_replication_slots = 2",
        "SET max_wal_senders = 1",
        "ALTER ROLE clerk REPLICATION",
    ] {
        f.assert_fails(advice);
    }
}

#[test]
fn nothing_is_published_until_the_tables_and_the_role_are_fit() {
    let Some(mut f) = Fixture::new(
        "CREATE ROLE reader LOGIN REPLICATION; CREATE TABLE t (id int); INSERT INTO t VALUES (1);
         ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    ) else {
        return;
    };
    f.url = f.url.replace("postgres@", "reader:sesame@");
    assert!(f.try_pull(&["absent"], false).unwrap_err().to_string().contains("no table absent"));
    let grant = format!("GRANT CREATE ON DATABASE {} TO reader", f.source("SELECT current_database()")[0]);
    for advice in [
        "ALTER TABLE t REPLICA IDENTITY FULL",
        "ALTER TABLE t OWNER TO reader",
        "ALTER ROLE reader BYPASSRLS",
        &grant,
    ] {
        f.assert_fails(advice);
        assert!(f.slots().is_empty() && f.source("SELECT 1 FROM pg_publication").is_empty());
        assert!(f.db.snapshot().unwrap().objects(ObjectKind::Pull).is_empty());
        f.sql(advice);
    }
    assert_eq!(f.pull(), 1);
    assert!(!format!("{:?}", f.stored()).contains("sesame"));
    f.sql("UPDATE t SET id = 2; CREATE TABLE bare (id int); ALTER TABLE bare OWNER TO reader");
    assert!(f.try_pull(&["bare"], false).unwrap_err().to_string().contains("REPLICA IDENTITY"));
    f.sql("DELETE FROM bare");
    assert_eq!(f.pull(), 1);
}
