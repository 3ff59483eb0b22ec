"""Arrow's types as Spark's, which are fewer."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from .._errors import InputError

_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.date64(): pa.date32(),
}


def _nearest(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_decimal(kind):
        return (
            pa.decimal128(kind.precision, kind.scale)
            if kind.precision <= 38 and kind.scale >= 0
            else pa.string()
        )
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    # Spark's own type for a time of day is off by default.
    if pa.types.is_time(kind):
        return pa.string()
    if pa.types.is_struct(kind):
        return pa.struct([_field(field) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_nearest(kind.key_type), _nearest(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_nearest(kind.value_type))
    return _WIDER.get(kind, kind)


def _field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, _nearest(field.type))


def spark_schema(schema: pa.Schema) -> StructType:
    return from_arrow_schema(pa.schema(map(_field, schema)), prefer_timestamp_ntz=True)


def arrow_schema(schema: StructType) -> pa.Schema:
    return to_arrow_schema(schema, timezone="UTC")


def conformed(batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The columns that Spark expects, in its types. A value that doesn't fit is an error."""

    def column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name not in batch.schema.names:
            raise InputError(f"The table has no column {field.name} any more: load it again")
        try:
            return batch.column(field.name).cast(field.type)
        except pa.ArrowException as error:
            raise InputError(f"Column {field.name} doesn't fit Spark's type: {error}") from None

    for batch in batches:
        yield pa.record_batch([column(batch, field) for field in schema], schema=schema)
