//! The demo, run small.

use crate::harness::Folder;

#[test]
fn it_leaves_a_replica_that_equals_the_source() {
    let folder = Folder::new();
    let report = folder.ok("demo db --rows 2000");
    assert!(
        report.contains("The replica equals the source") && report.contains("100 changed orders"),
        "{report}"
    );
    let orders = folder.sorted("export db orders --format csv");
    assert_eq!(orders.len(), 2001);
    assert_eq!(orders.iter().filter(|row| row.contains(",C,")).count(), 60);
    assert_eq!(orders, folder.sorted("export db orders_replica --format csv"));
}

#[test]
fn it_leaves_other_folders_alone() {
    let folder = Folder::new();
    let output = folder.command("demo --rows 100").env("TMPDIR", folder.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(folder.list(), [""; 0]);

    folder.pipe("import db mine -", "a\n1\n");
    folder.refuses("demo db --rows 100", "", "already has tables");
}
