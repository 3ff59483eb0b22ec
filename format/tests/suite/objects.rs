//! Definitions: what is written comes back, no bytes cause a panic, and the first release's forms give the same values.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow_schema::{DataType, Field};
use firndb_format::log::{Column, Definition, Object, TableDefinition};
use firndb_format::objects::*;
use firndb_format::testing::{Choices, drawn, for_all};
use firndb_format::{ColumnId, Error, ObjectId, Timestamp};
use rand::prelude::*;

use crate::log::{maybe, mutate, number, some, text};
use crate::seeded::for_seeds;

fn time(rng: &mut Choices) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(number(rng) >> 2)
}

fn id(rng: &mut Choices) -> ObjectId {
    ObjectId(rng.random())
}

fn options(rng: &mut Choices) -> Vec<FormatOption> {
    some(rng, |rng| FormatOption { name: text(rng), is_list: rng.random(), values: some(rng, text) })
}

fn format(rng: &mut Choices) -> FormatChoice {
    FormatChoice { name: some(rng, text), options: options(rng) }
}

fn run(rng: &mut Choices) -> Run {
    Run {
        state: RunState::from_code(rng.random_range(0..6)).unwrap(),
        source: RunSource::from_code(rng.random_range(0..3)).unwrap(),
        root: rng.random(),
        group: rng.random(),
        body: text(rng),
        condition: maybe(rng, text),
        scheduled: time(rng),
        started: maybe(rng, time),
        completed: maybe(rng, time),
        statement_id: maybe(rng, text),
        error: maybe(rng, |rng| RunError { code: text(rng), message: text(rng) }),
    }
}

fn progress(rng: &mut Choices) -> TaskProgress {
    TaskProgress {
        running: maybe(rng, run),
        ended: number(rng),
        failures: number(rng),
        served: maybe(rng, time),
        tried: maybe(rng, |rng| Backlog { digest: rng.random(), time: time(rng) }),
    }
}

fn task(rng: &mut Choices) -> Task {
    let cause = SuspensionCause::from_code(rng.random_range(0..3)).unwrap();
    Task {
        body: text(rng),
        schedule: maybe(rng, text),
        after: some(rng, id),
        condition: maybe(rng, text),
        warehouse: maybe(rng, text),
        most_failures: maybe(rng, number),
        timeout_ms: maybe(rng, number),
        trigger_seconds: maybe(rng, number),
        resumed: maybe(rng, |rng| time(rng) - Duration::from_secs(1)),
        suspended: maybe(rng, |rng| Suspension { time: time(rng), cause }),
    }
}

fn pulled_table(rng: &mut Choices) -> PulledTable {
    let column = |rng: &mut Choices| PulledColumn {
        number: number(rng),
        name: text(rng),
        type_id: number(rng),
        modifier: number(rng),
        is_key: rng.random(),
        column: ColumnId(rng.random()),
    };
    PulledTable {
        schema: text(rng),
        name: text(rng),
        relation: number(rng),
        table: id(rng),
        copied_at: number(rng),
        columns: some(rng, column),
    }
}

fn routine(rng: &mut Choices) -> Routine {
    let parameter =
        |rng: &mut Choices| Parameter { name: text(rng), data_type: text(rng), default: maybe(rng, text) };
    Routine {
        parameters: some(rng, parameter),
        returns: maybe(rng, text),
        columns: some(rng, parameter),
        body: text(rng),
        is_strict: rng.random(),
        is_as_caller: rng.random(),
        comment: maybe(rng, text),
    }
}

trait AnyDefinition: Debug {
    /// Checks that the definition comes back, and gives its envelope.
    fn sealed(&self) -> Envelope;
}

impl<T: Typed + PartialEq + Debug> AnyDefinition for T {
    fn sealed(&self) -> Envelope {
        let envelope = Envelope::of(self);
        assert_eq!(&envelope.open::<T>().unwrap(), self);
        envelope
    }
}

fn one_of_each_kind(rng: &mut Choices) -> Vec<Box<dyn AnyDefinition>> {
    let constraint = |rng: &mut Choices| Constraint {
        name: text(rng),
        kind: ConstraintKind::from_code(rng.random_range(0..3)).unwrap(),
        columns: some(rng, |rng| ColumnId(rng.random())),
        references: maybe(rng, id),
    };
    vec![
        Box::new(View {
            query: text(rng),
            statement: maybe(rng, text),
            columns: some(rng, text),
            column_comments: some(rng, |rng| (text(rng), text(rng))).into_iter().collect(),
        }),
        Box::new(Stage { url: maybe(rng, text), format: maybe(rng, format) }),
        Box::new(FileFormat { options: options(rng) }),
        Box::new(ExternalTable {
            statement: text(rng),
            stage: id(rng),
            path: text(rng),
            pattern: maybe(rng, text),
            format: maybe(rng, format),
            table_format: TableFormat::from_code(rng.random_range(0..3)),
            infers_columns: rng.random(),
        }),
        Box::new(Pipe {
            copy: text(rng),
            auto_ingest: maybe(rng, |rng| rng.random()),
            is_paused: rng.random(),
        }),
        Box::new(task(rng)),
        Box::new(Constraints { declared: some(rng, constraint) }),
        Box::new(progress(rng)),
        Box::new(DynamicTable {
            query: text(rng),
            statement: text(rng),
            columns: some(rng, text),
            time_zone: text(rng),
            lag: maybe(rng, number),
            mode: RefreshMode::from_code(rng.random_range(0..4)).unwrap(),
            is_scheduled: rng.random(),
            is_filled_on_schedule: rng.random(),
            warehouse: maybe(rng, text),
            suspension: task(rng).suspended,
        }),
        Box::new(RefreshProgress {
            plan: maybe(rng, number),
            data_time: maybe(rng, time),
            recorded: number(rng),
            ended: maybe(rng, time),
            failures: number(rng),
            error: maybe(rng, |rng| RunError { code: text(rng), message: text(rng) }),
        }),
        Box::new(Pull {
            url: text(rng),
            slot: text(rng),
            publication: text(rng),
            has_all_tables: rng.random(),
            server: maybe(rng, text),
            tables: some(rng, pulled_table),
        }),
        Box::new(Push {
            url: text(rng),
            source: id(rng),
            stream: id(rng),
            key: some(rng, text),
            is_plain: rng.random(),
        }),
        Box::new(TransferProgress {
            position: number(rng),
            data_time: maybe(rng, time),
            bytes_behind: number(rng),
            rows: number(rng),
            error: maybe(rng, |rng| RunError { code: text(rng), message: text(rng) }),
        }),
        Box::new(Procedure { overloads: some(rng, routine) }),
        Box::new(Function { overloads: some(rng, routine) }),
        Box::new(NumberSequence { next: rng.random(), step: rng.random(), is_ordered: rng.random() }),
        Box::new(TaskOptions { finalizes: maybe(rng, id), retries: number(rng), config: maybe(rng, text) }),
    ]
}

fn object(definition: Definition, properties: &[(&str, &str)]) -> Object {
    Object {
        id: ObjectId(9),
        parent: ObjectId(2),
        name: "X".to_owned(),
        created: Timestamp(0),
        dropped: None,
        properties: properties.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())).collect(),
        definition,
    }
}

fn read<T: Typed>(object: &Object) -> T {
    object.envelope().unwrap().unwrap().open().unwrap()
}

#[test]
fn every_kind_comes_back() {
    for_all(200, drawn(one_of_each_kind), |definitions| {
        let kinds: Vec<_> = definitions.iter().map(|definition| definition.sealed().kind).collect();
        assert_eq!(kinds, Vec::from_iter((0..100).map(Kind).filter(|kind| kind.name().is_some())));
    });
}

#[test]
fn mutated_definitions_decode_or_are_damage() {
    for_seeds(100, |rng| {
        for whole in one_of_each_kind(rng).iter().map(|definition| definition.sealed()) {
            for length in 0..whole.fields.len() {
                let cut = Envelope { fields: whole.fields.slice(..length), ..whole.clone() };
                assert!(matches!(cut.to_json(), Err(Error::Corrupt { .. })));
            }
            for _ in 0..20 {
                let mut fields = whole.fields.to_vec();
                mutate(rng, &mut fields);
                let mut mutated = Envelope { fields: fields.into(), ..whole.clone() };
                mutated.references.truncate(rng.random_range(0..4));
                assert!(matches!(mutated.to_json(), Ok(_) | Err(Error::Corrupt { .. })));
            }
        }
    });
}

#[test]
fn references_change_without_the_kind() {
    let mut envelope = Envelope::of(&Task { after: vec![ObjectId(5), ObjectId(6)], ..Task::default() });
    assert_eq!(envelope.references, [ObjectId(5), ObjectId(6)]);
    envelope.references[1] = ObjectId(60);
    assert_eq!(envelope.open::<Task>().unwrap().after, [ObjectId(5), ObjectId(60)]);
}

#[test]
fn a_later_kind_or_version_is_newer_and_is_never_replaced() {
    let known = Envelope::of(&Pipe::default());
    for later in [Envelope { version: 2, ..known.clone() }, Envelope { kind: Kind(99), ..known.clone() }] {
        assert!(matches!(later.to_json(), Err(Error::Newer(_))));
        let stored = object(Definition::Typed(Arc::new(later)), &[]);
        assert!(matches!(stored.with_envelope(known.clone()), Err(Error::Newer(_))));
    }
}

#[test]
fn a_released_view_moves_its_properties_into_its_definition() {
    let properties =
        [("columns", r#"A."b.""c""#), ("comment.A", "first"), ("statement", "CREATE …"), ("comment", "mine")];
    let old = object(Definition::View("SELECT 1, 2".to_owned()), &properties);
    let view = View {
        query: "SELECT 1, 2".to_owned(),
        statement: Some("CREATE …".to_owned()),
        columns: vec!["A".to_owned(), "b.\"c".to_owned()],
        column_comments: [("A".to_owned(), "first".to_owned())].into(),
    };
    assert_eq!(read::<View>(&old), view);
    let new = old.with_envelope(Envelope::of(&view)).unwrap();
    assert_eq!(
        (read::<View>(&new), Vec::from_iter(new.properties.into_keys())),
        (view, vec!["comment".into()])
    );
}

const RELEASED_OPTIONS: &str =
    r#"(FORMAT_NAME = 'D."it''s".F', SKIP_HEADER = 1, TYPE = "csv" NULL_IF = ('', '\\N', 'a, (b)'), X = ())"#;

#[test]
fn released_options_lose_their_quotes() {
    let stage: Stage = read(&object(Definition::Stage(String::new()), &[("file_format", RELEASED_OPTIONS)]));
    let option = |name: &str, is_list, values: &[&str]| FormatOption {
        name: name.to_owned(),
        is_list,
        values: values.iter().map(ToString::to_string).collect(),
    };
    let options = vec![
        option("SKIP_HEADER", false, &["1"]),
        option("TYPE", false, &["csv"]),
        option("NULL_IF", true, &["", "\\N", "a, (b)"]),
        option("X", true, &[]),
    ];
    let name = ["D", "it's", "F"].map(String::from).into();
    assert_eq!(stage, Stage { url: None, format: Some(FormatChoice { name, options }) });
}

const RELEASED_TASK: &str = r#"{"body":"SELECT 1","schedule":null,"after":[18446744073709551614],"timeout_ms":5,
    "suspended":[{"secs_since_epoch":2,"nanos_since_epoch":3000},"SUSPENDED_DUE_TO_ERRORS"]}"#;

#[test]
fn released_tasks_and_constraints_have_references() {
    let old = object(Definition::Task(RELEASED_TASK.to_owned()), &[]);
    let time = SystemTime::UNIX_EPOCH + Duration::from_micros(2_000_003);
    let expected = Task {
        body: "SELECT 1".to_owned(),
        after: vec![ObjectId(u64::MAX - 1)],
        timeout_ms: Some(5),
        suspended: Some(Suspension { time, cause: SuspensionCause::Failures }),
        ..Task::default()
    };
    assert_eq!((old.references(), read::<Task>(&old)), (expected.after.clone(), expected));

    let field = Arc::new(Field::new("a.b", DataType::Int64, true));
    let columns = vec![Column::new(ColumnId(4), field)];
    let table = TableDefinition {
        indexes: Vec::new(),
        columns,
        next_column: ColumnId(5),
        key: Vec::new(),
        metadata: [].into(),
        alterations: Vec::new(),
    };
    let properties = [("constraint.FK", r#""FOREIGN KEY".77."a.b""#), ("constraint.GONE", r#"UNIQUE."".C"#)];
    let table = object(Definition::Table(Arc::new(table)), &properties);
    let (kind, references) = (ConstraintKind::Foreign, Some(ObjectId(77)));
    let foreign = Constraint { name: "FK".to_owned(), kind, columns: vec![ColumnId(4)], references };
    assert_eq!(released::constraints(&table).unwrap().declared, [foreign]);
    assert_eq!(table.references(), [ObjectId(77)]);
}

#[test]
fn runs_come_back_from_the_released_form() {
    for_all(200, (drawn(run), drawn(progress)), |(run, progress)| {
        assert_eq!(released::run(&released::run_text(&run)).unwrap(), run);
        assert_eq!(released::progress(&released::progress_text(&progress)).unwrap(), progress);
    });
}

#[test]
fn mutated_released_text_is_read_or_refused_and_is_no_damage() {
    for_seeds(500, |rng| {
        let progress = released::progress_text(&progress(rng));
        let [options, task, progress] = [RELEASED_OPTIONS, RELEASED_TASK, &progress].map(|text| {
            let mut bytes = text.as_bytes().to_vec();
            let (at, from) = (rng.random_range(0..bytes.len()), rng.random_range(0..bytes.len()));
            bytes[at] = bytes[from];
            bytes.truncate(rng.random_range(0..bytes.len() * 4));
            String::from_utf8_lossy(&bytes).into_owned()
        });
        for definition in
            [Definition::FileFormat(options), Definition::Pipe(task.clone()), Definition::Task(task)]
        {
            assert!(matches!(object(definition, &[]).envelope(), Ok(Some(_)) | Err(Error::Invalid(_))));
        }
        assert!(matches!(released::progress(&progress), Ok(_) | Err(Error::Invalid(_))));
    });
}

#[test]
fn a_variable_in_released_options_is_not_read_as_its_name() {
    let stage = |options| object(Definition::Stage(String::new()), &[("file_format", options)]);
    assert!(stage("(NULL_IF = ($v))").envelope().is_err());
    assert!(stage("(NULL_IF = ('$v'))").envelope().is_ok());
}
