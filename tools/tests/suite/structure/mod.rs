//! The workspace keeps its shape: crates import in one direction, and so do the folders within each.

mod examples;
mod floors;
mod modules;
mod tokens;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use modules::Modules;
use serde_json::Value;

/// The folders of the crates. Each crate may depend only on those before it.
const CRATES: [&str; 13] = [
    "format",
    "engine",
    "files",
    "connectors",
    "query",
    "sql",
    "server",
    "tools",
    "python",
    "benches",
    "benches/backend",
    "examples/order_service",
    "fuzz",
];

const SQL_ENGINES: [&str; 2] = ["datafusion", "sqlparser"];
const ASYNC_RUNTIMES: [&str; 4] = ["tokio", "async-std", "smol", "futures-executor"];

struct Member {
    name: String,
    folder: PathBuf,
    /// The folders of the members that it depends on, other than for its tests.
    dependencies: Vec<PathBuf>,
}

fn cargo(arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO"));
    let output = command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn members() -> Vec<Member> {
    let metadata = cargo(&["metadata", "--frozen", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let member = |package: &Value| {
        let dependencies =
            package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"] != "dev");
        Member {
            name: package["name"].as_str().unwrap().to_owned(),
            folder: Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap().to_owned(),
            dependencies: dependencies.filter_map(|it| it["path"].as_str()).map(PathBuf::from).collect(),
        }
    };
    metadata["packages"].as_array().unwrap().iter().map(member).collect()
}

/// The Rust files of a crate, by their paths within `src/`. Each file in `bin/` is a crate of its own, and is left out.
fn sources(member: &Path) -> Vec<(String, String)> {
    let root = member.join("src");
    let (mut files, mut folders) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = folders.pop() {
        if !folder.exists() || folder == root.join("bin") {
            continue;
        }
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
                files.push((name, fs::read_to_string(path).unwrap()));
            }
        }
    }
    files.sort();
    files
}

fn modules_of(files: &[(String, String)]) -> Modules<'_> {
    Modules::of(files.iter().map(|(name, text)| (name.as_str(), text.as_str())))
}

#[test]
fn no_folder_imports_one_that_imports_it() {
    let mut report = String::new();
    for member in members() {
        for fault in floors::faults(&modules_of(&sources(&member.folder))) {
            report += &format!("\n{}: {fault}", member.name);
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_engine_lists_its_floors_from_the_ground_up() {
    let files = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine"));
    let (_, root) = files.iter().find(|(name, _)| name == "lib.rs").unwrap();
    let place = |floor: &str| root.find(&format!("mod {floor};")).unwrap();
    let imports = floors::imports(&modules_of(&files));
    assert!(imports[&vec!["database"]].contains_key(&vec!["transaction"]));
    for (floor, imported) in imports.iter().filter(|(floor, _)| floor.len() == 1) {
        for (other, cause) in imported {
            assert!(place(other[0]) < place(floor[0]), "{cause}, which lib.rs lists after {}", floor[0]);
        }
    }
}

#[test]
fn a_crate_depends_only_on_those_before_it() {
    let place = |folder: &Path| {
        let place = CRATES.iter().position(|known| folder.ends_with(known));
        assert!(place.is_some(), "{} needs a place in CRATES", folder.display());
        place
    };
    for member in members() {
        let own = place(&member.folder);
        for dependency in &member.dependencies {
            assert!(place(dependency) < own, "{} depends on {}", member.name, dependency.display());
        }
    }
}

/// Those of the `unwanted` crates, and of their parts such as `datafusion-sql`, that a package is built with.
fn built_with(package: &str, flags: &[&str], unwanted: &[&str]) -> Vec<String> {
    let tree = ["tree", "--frozen", "--edges=normal", "--prefix=none", "--package", package];
    let is_unwanted =
        |name: &&str| unwanted.iter().any(|it| name == it || name.starts_with(&format!("{it}-")));
    let listing = cargo(&[&tree, flags].concat());
    listing.lines().filter_map(|line| line.split(' ').next()).filter(is_unwanted).map(str::to_owned).collect()
}

#[test]
fn the_lower_crates_have_no_sql_engine() {
    let lower = &CRATES[..CRATES.iter().position(|folder| *folder == "query").unwrap()];
    for member in members().iter().filter(|member| lower.iter().any(|it| member.folder.ends_with(it))) {
        assert_eq!(built_with(&member.name, &["--all-features"], &SQL_ENGINES), [""; 0], "{}", member.name);
    }
    assert_ne!(built_with("firndb-sql", &[], &SQL_ENGINES), [""; 0]);
}

#[test]
fn the_format_and_the_engine_have_no_async_runtime_by_default() {
    for package in ["firndb-format", "firndb"] {
        assert_eq!(built_with(package, &[], &ASYNC_RUNTIMES), [""; 0], "{package}");
    }
    assert_ne!(built_with("firndb", &["--features=s3"], &ASYNC_RUNTIMES), [""; 0]);
}
