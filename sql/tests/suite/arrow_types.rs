//! Tables made outside SQL have types that SQL never declares, and work all the same.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use firndb::Database;
use firndb_sql::Connection;

use crate::cases::spell;

/// Runs the statements on a table T whose column C has 1, 2 and NULL in this type. Gives the last one's batch.
fn run(ty: &DataType, statements: &[&str]) -> RecordBatch {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path()).unwrap();
    let numbers: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), Some(2), None]));
    let rows = RecordBatch::try_from_iter([("C", cast(&numbers, ty).unwrap())]).unwrap();
    database.write(|tx| tx.create_table("T", &rows.schema()).and_then(|_| tx.append("T", [&rows]))).unwrap();
    let mut connection = Connection::new(&database).unwrap();
    let mut batch = |sql| connection.execute(sql, &[]).and_then(|mut rows| rows.next().unwrap());
    statements
        .iter()
        .map(|sql| batch(sql).unwrap_or_else(|error| panic!("{ty}: {sql}: {error}")))
        .last()
        .unwrap()
}

fn numeric_and_text_types() -> Vec<DataType> {
    use DataType::*;
    let decimals = [Decimal32(5, 1), Decimal64(12, 2), Decimal256(50, 3)];
    [Int8, Int32, UInt16, UInt64, Float32, Utf8View, LargeUtf8].into_iter().chain(decimals).collect()
}

#[test]
fn any_numeric_or_text_type_computes_and_compares() {
    let sql = "select sum(c * 2)::int, count_if(c > 1.5), count_if(c = 2), count_if(c < -1000), min(-c)::int,
        sum(nvl(c, 0.5))::number(2,1), count_if(hash(c::int) = hash(2)), max(round(c))::int from t";
    for ty in numeric_and_text_types() {
        assert_eq!(spell(&run(&ty, &[sql])), [["6", "1", "1", "0", "-2", "3.5", "1", "2"]], "{ty}");
    }
}

#[test]
fn any_numeric_or_text_type_takes_sql_values() {
    for ty in numeric_and_text_types() {
        let statements = ["insert into t values (3), ('4')", "select sum(c)::int from t"];
        assert_eq!(spell(&run(&ty, &statements)), [["10"]], "{ty}");
    }
}

#[test]
fn any_type_passes_through_unchanged() {
    let list = DataType::List(Arc::new(Field::new_list_field(DataType::Int64, true)));
    let others =
        [list, DataType::Timestamp(TimeUnit::Nanosecond, None), DataType::Duration(TimeUnit::Second)];
    for ty in numeric_and_text_types().into_iter().chain(others) {
        let copied =
            run(&ty, &["insert into t select c from t", "select c, count(*) from t group by c order by c"]);
        assert_eq!(copied.column(0).data_type(), &ty);
        assert_eq!(copied.column(1).as_ref(), &Int64Array::from(vec![2, 2, 2]), "{ty}");
    }
}
