//! A hybrid table in each schema. A statement succeeds exactly if the model's keys hold after it.

use firndb::{ErrorKind, IndexKind, code};
use rand::Rng;

use super::Family;
use crate::model::Accounts;
use crate::world::{World, assert_same, lines};

pub const FAMILY: Family = Family {
    operations: operations![
        create_accounts: 1,
        write_accounts: 4,
        race_for_a_key: 1,
        toggle_unique_key: 1,
        reshape_accounts: 1,
    ],
    outcomes: &[REFUSED, LOST_RACE],
    check,
};

const REFUSED: &str = "a key refuses a write";
const LOST_RACE: &str = "a commit loses the race for a key";
/// Values are few, so that writes repeat them.
const VALUES: i64 = 12;

fn check(world: &mut World) {
    let snapshot = world.snapshot();
    for (place, schema) in &world.model.schemas {
        let Some(accounts) = &schema.accounts else { continue };
        let table = snapshot.table(format!("{place}.ACCOUNTS").as_str()).unwrap();
        let expected: Vec<_> = accounts.rows.iter().map(|(id, badge)| format!("{id} {badge}")).collect();
        assert_same(table.name(), &lines(table.scan()).unwrap(), &expected);
        let indexes = table.indexes().unwrap();
        let has = |kind| indexes.iter().any(|index| index.kind == kind);
        let found = (has(IndexKind::PrimaryKey), has(IndexKind::Unique));
        assert_eq!(found, (true, accounts.is_badge_unique), "the keys of {}", table.name());
    }
}

pub fn create_accounts(world: &mut World) -> Option<()> {
    world
        .sql("CREATE OR REPLACE HYBRID TABLE accounts (id INT PRIMARY KEY, badge INT UNIQUE) AS SELECT 1, 1");
    world.schema().accounts = Some(Accounts { rows: vec![(1, 1)], is_badge_unique: true });
    Some(())
}

/// Runs a statement that would leave the table as `after`.
fn attempt(world: &mut World, statement: String, after: Accounts) {
    if after.keeps_its_keys() {
        world.sql(statement);
        world.schema().accounts = Some(after);
    } else {
        assert_eq!(world.try_sql(statement).unwrap_err().class(), code::KEY_EXISTS);
        world.saw(REFUSED);
    }
}

fn write_accounts(world: &mut World) -> Option<()> {
    let mut after = world.schema().accounts.clone()?;
    let [id, badge] = [(); 2].map(|()| world.random.random_range(0..VALUES));
    let rows = &mut after.rows;
    let statement = match world.random.random_range(0..6) {
        0 => {
            rows.retain(|row| row.0 != id);
            format!("DELETE FROM accounts WHERE id = {id}")
        }
        1 => {
            rows.iter_mut().filter(|row| row.0 >= id).for_each(|row| row.0 -= 1);
            format!("UPDATE accounts SET id = id - 1 WHERE id >= {id}")
        }
        2 => {
            rows.retain(|row| row.0 != id);
            rows.push((id, badge));
            format!(
                "MERGE INTO accounts a USING (SELECT {id} id) s ON a.id = s.id \
                 WHEN MATCHED THEN UPDATE SET badge = {badge} WHEN NOT MATCHED THEN INSERT VALUES (s.id, {badge})"
            )
        }
        _ => {
            rows.push((id, badge));
            format!("INSERT INTO accounts VALUES ({id}, {badge})")
        }
    };
    attempt(world, statement, after);
    Some(())
}

/// Two clients insert new rows, which may share either key.
fn race_for_a_key(world: &mut World) -> Option<()> {
    let mut accounts = world.schema().accounts.clone()?;
    let ours = [(); 2].map(|()| 1000 * world.fresh());
    let theirs = ours.map(|value| if world.one_in(2) { value } else { 1000 * world.fresh() });
    let insert = |[id, badge]: [i64; 2]| format!("INSERT INTO accounts VALUES ({id}, {badge})");
    world.sql("BEGIN");
    world.sql(insert(ours));
    world.meanwhile(|world| {
        world.sql(insert(theirs));
        if world.one_in(2) {
            world.sql("OPTIMIZE accounts");
        }
    });
    accounts.rows.extend([theirs, ours].map(<(i64, i64)>::from));
    if accounts.keeps_its_keys() {
        world.sql("COMMIT");
    } else {
        assert_eq!(world.try_sql("COMMIT").unwrap_err().kind(), ErrorKind::Conflict);
        accounts.rows.pop();
        world.saw(LOST_RACE);
    }
    world.schema().accounts = Some(accounts);
    Some(())
}

fn toggle_unique_key(world: &mut World) -> Option<()> {
    let mut after = world.schema().accounts.clone()?;
    after.is_badge_unique = !after.is_badge_unique;
    let verb = if after.is_badge_unique { "ADD" } else { "DROP" };
    attempt(world, format!("ALTER TABLE accounts {verb} UNIQUE (badge)"), after);
    Some(())
}

/// None of these changes its rows or its keys.
fn reshape_accounts(world: &mut World) -> Option<()> {
    world.schema().accounts.as_ref()?;
    let script = world.pick(&[
        "CREATE OR REPLACE HYBRID TABLE accounts CLONE accounts",
        "DROP TABLE accounts; UNDROP TABLE accounts",
        "ALTER TABLE accounts RENAME COLUMN id TO n; ALTER TABLE accounts RENAME COLUMN n TO id",
        "ALTER TABLE accounts ALTER badge TYPE NUMBER(20, 0)",
        "ALTER TABLE accounts ALTER badge TYPE TEXT",
        "ALTER TABLE accounts CLUSTER BY (badge); OPTIMIZE accounts",
    ]);
    for statement in script.split("; ") {
        world.sql(statement);
    }
    Some(())
}
