//! Pipes, tasks and their runner.

use firndb_sql::Runner;

use super::{Family, files, nothing_more, streams};
use crate::model::{Child, Pipe, Task};
use crate::world::World;

pub const FAMILY: Family = Family {
    operations: operations![
        create_pipe: 1,
        pause_or_resume_pipe: 2,
        refresh_pipe: 2,
        create_task: 2,
        suspend_or_resume_task: 2,
        execute_task: 3,
        drop_useless_pipe_or_task: 12,
        run_once: 4,
    ],
    outcomes: &[PIPE_LOADS, SCHEDULED, TRIGGERED, CHILD_RUNS, TASK_FAILS],
    check: nothing_more,
};

const PIPE_LOADS: &str = "a pipe loads a file";
const SCHEDULED: &str = "a task with a schedule delivers";
const TRIGGERED: &str = "a triggered task delivers";
const CHILD_RUNS: &str = "a child task runs";
const TASK_FAILS: &str = "a task fails";

/// Of each kind, in one schema.
const MOST: usize = 2;

fn create_pipe(world: &mut World) -> Option<()> {
    let table = world.pick_table().filter(|_| world.schema().pipes.len() < MOST)?;
    let (name, place) = (world.fresh_name("P"), files::pick_place(world));
    let (target, stage) = (world.spell(&table), world.spell(place));
    world.sql(format!("CREATE PIPE {name} AUTO_INGEST = TRUE AS COPY INTO {target} (k, v) FROM @{stage}"));
    world.schema().pipes.insert(name, Pipe { place, table, loaded: Default::default(), is_paused: false });
    Some(())
}

fn pause_or_resume_pipe(world: &mut World) -> Option<()> {
    let (name, is_paused) = (world.pick_where(|schema| &schema.pipes, |_| true)?, world.one_in(4));
    world.sql(format!("ALTER PIPE {name} SET PIPE_EXECUTION_PAUSED = {is_paused}"));
    world.schema().pipes.get_mut(&name)?.is_paused = is_paused;
    Some(())
}

/// What a pipe does to the model.
fn load(world: &mut World, name: &str) {
    let (now, schema) = (world.now(), world.model.schemas.get_mut(&world.here).unwrap());
    let Pipe { place, table, loaded, is_paused } = schema.pipes[name].clone();
    let waiting = schema.files(place, &world.landing) - &loaded;
    if let Some(table) = schema.tables.get_mut(&table).filter(|_| !is_paused && !waiting.is_empty()) {
        table.insert(now, waiting.iter().flat_map(|file| file.rows()));
        schema.pipes.get_mut(name).unwrap().loaded.extend(waiting);
        world.saw(PIPE_LOADS);
    }
}

fn refresh_pipe(world: &mut World) -> Option<()> {
    let name = world.pick_where(|schema| &schema.pipes, |_| true)?;
    let pipe = world.schema().pipes[&name].clone();
    world.schema().tables.get(&pipe.table)?;
    world.sql_if(!pipe.is_paused, format!("ALTER PIPE {name} REFRESH"));
    load(world, &name);
    Some(())
}

fn create_task(world: &mut World) -> Option<()> {
    // After initial rows, how soon a trigger fires again is up to the runner.
    let stream = world.pick_where(|schema| &schema.streams, |stream| !stream.has_initial_rows)?;
    let name = Some(world.fresh_name("TASK")).filter(|_| world.schema().tasks.len() < MOST)?;
    let (body, child) =
        (streams::consumer(world, &stream), (!world.one_in(3)).then(|| format!("{name}_CHILD")));
    let when = match child {
        Some(_) => "SCHEDULE = '60 MINUTES'".to_owned(),
        None => format!("WHEN SYSTEM$STREAM_HAS_DATA('{}')", world.spell(&stream)),
    };
    world.sql(format!("CREATE TASK {name} SUSPEND_TASK_AFTER_NUM_FAILURES = 0 {when} AS {body}"));
    if let Some(child) = &child {
        world.sql(format!(
            "CREATE TASK {child} AFTER {name} AS INSERT INTO delivered (stream) VALUES ('{child}')"
        ));
        world.sql(format!("ALTER TASK {child} RESUME"));
    }
    world.sql(format!("ALTER TASK {name} RESUME"));
    let child = child.map(|name| Child { name, is_resumed: true });
    world.schema().tasks.insert(name, Task { stream, is_resumed: true, child });
    Some(())
}

fn suspend_or_resume_task(world: &mut World) -> Option<()> {
    let root = world.pick_where(|schema| &schema.tasks, |_| true)?;
    let (resumes, takes_child) = (!world.one_in(4), world.one_in(2));
    let task = world.schema().tasks.get_mut(&root)?;
    let (name, is_resumed) = match &mut task.child {
        Some(child) if takes_child => (child.name.clone(), &mut child.is_resumed),
        _ => (root, &mut task.is_resumed),
    };
    *is_resumed = resumes;
    world.sql(format!("ALTER TASK {name} {}", if resumes { "RESUME" } else { "SUSPEND" }));
    Some(())
}

/// What a run of a root task does to the model. Gives whether it succeeds.
fn run(world: &mut World, name: &str) -> bool {
    let (now, schema) = (world.now(), world.model.schemas.get_mut(&world.here).unwrap());
    let task = schema.tasks[name].clone();
    let Some(count) = schema.deliver(&task.stream, &world.landing, now) else {
        world.saw(TASK_FAILS);
        return false;
    };
    if count > 0 {
        world.saw(if task.child.is_some() { SCHEDULED } else { TRIGGERED });
    }
    if let Some(child) = task.child.filter(|child| child.is_resumed) {
        world.schema().delivered.push(format!("{} NULL NULL NULL NULL", child.name));
        world.saw(CHILD_RUNS);
    }
    true
}

fn execute_task(world: &mut World) -> Option<()> {
    let name = world.pick_where(|schema| &schema.tasks, |task| task.child.is_some())?;
    let succeeds = run(world, &name);
    world.sql_if(succeeds, format!("EXECUTE TASK {name}"));
    Some(())
}

/// One whose table or stream is gone, to make room for others.
fn drop_useless_pipe_or_task(world: &mut World) -> Option<()> {
    let schema = world.schema().clone();
    if let Some(name) = world.pick_where(|it| &it.tasks, |task| !schema.streams.contains_key(&task.stream)) {
        world.sql(format!("DROP TASK {name}"));
        // Its child stays, and must not start to run by itself.
        world.schema().tasks.remove(&name);
        return Some(());
    }
    let name = world.pick_where(|it| &it.pipes, |pipe| !schema.tables.contains_key(&pipe.table))?;
    world.sql(format!("DROP PIPE {name}"));
    world.schema().pipes.remove(&name);
    Some(())
}

/// An hour on, every schedule is due. The pipes of all schemas load, and then their resumed tasks run.
fn run_once(world: &mut World) -> Option<()> {
    world.pass_hours(1);
    let mut events = Vec::new();
    Runner::new(world.database()).run_once(|event| events.push(event.to_string())).unwrap();
    for event in events {
        world.note(event);
    }
    for (place, schema) in world.model.schemas.clone() {
        world.here = place;
        for name in schema.pipes.keys() {
            load(world, name);
        }
        for (name, _) in schema.tasks.iter().filter(|(_, task)| task.is_resumed) {
            run(world, name);
        }
    }
    Some(())
}
