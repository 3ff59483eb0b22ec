//! Adding, dropping, renaming and altering columns.

use arrow::datatypes::{DataType, Field};
use firndb::{Name, ObjectInfo, ObjectKind, TableInfo, Transaction, code, column};
use firndb_query::Raise;
use firndb_query::binder::{Binder, Namespace, spelled};
use firndb_query::syntax::{ColumnChange, ColumnDefault, NewColumn, Source};
use firndb_query::values::{MAX_PRECISION, Type};
use sqlparser::ast::{self, Ident};
use sqlparser::tokenizer::Token;

use super::{constraints, defaults};
use crate::objects::properties::key;
use crate::objects::{clustering, lookup};
use crate::statements::kinds::{tables, views};
use crate::statements::listings::columns;
use crate::{Error, Result};

fn find(table: &TableInfo, column: &Ident) -> Result<Field> {
    let schema = table.schema();
    Ok(schema.field(lookup::column_index(schema.fields().iter().map(|field| field.name()), column)?).clone())
}

fn refuse_taken(table: &TableInfo, column: &Ident) -> Result<()> {
    let name = spelled(column);
    // An unquoted name already finds a column in any case, which a new one would hide.
    let is_taken = table.schema().index_of(&name).is_ok()
        || (column.quote_style != Some('"') && find(table, column).is_ok());
    if !is_taken {
        return Ok(());
    }
    Err(Error::new(code::COLUMN_EXISTS, format!("column '{name}' already exists")).at(column.span.start))
}

pub(crate) fn add(
    binder: &mut Binder,
    transaction: &mut Transaction,
    name: &Name,
    columns: &[NewColumn],
) -> Result<()> {
    for NewColumn { definition, constraints, if_not_exists } in columns {
        let place = definition.name.span.start;
        match refuse_taken(&transaction.table(name)?, &definition.name) {
            Err(_) if *if_not_exists => continue,
            free => free?,
        }
        if let Some(ColumnDefault::Expression { expr, text }) = &definition.default
            && !defaults::is_constant(expr)
        {
            let message =
                format!("Invalid column default expression [{text}]: an added column's must be a constant.");
            return Err(Error::new(code::BAD_DEFAULT, message).at(place));
        }
        let field = tables::field(binder, name, definition, None).map_err(|error| error.at(place))?;
        transaction.add_column(name, &field, defaults::value(binder, &field)?)?;
        constraints.iter().try_for_each(|new| constraints::add(binder, transaction, name, new))?;
    }
    Ok(())
}

pub(crate) fn remove(
    transaction: &mut Transaction,
    name: &Name,
    columns: &[Ident],
    if_exists: bool,
) -> Result<()> {
    for column in columns {
        let table = transaction.table(name)?;
        let field = match find(&table, column) {
            Err(_) if if_exists => continue,
            found => found?,
        };
        let column = field.name();
        if renamed_clustering(&table, column, column)?.is_some() {
            return Err(Error::compilation(format!(
                "Cannot drop column '{column}' which belongs to a clustering key."
            )));
        }
        constraints::before_column_changes(transaction, &table, column)?;
        transaction.drop_column(name, column)?;
    }
    Ok(())
}

pub(crate) fn rename(transaction: &mut Transaction, name: &Name, old: &Ident, new: &Ident) -> Result<()> {
    let table = transaction.table(name)?;
    let field = find(&table, old)?;
    if !find(&table, new).is_ok_and(|namesake| namesake == field) {
        refuse_taken(&table, new)?;
    }
    let (old, new) = (field.name(), &spelled(new));
    constraints::before_column_changes(transaction, &table, old)?;
    transaction.rename_column(name, old, new)?;
    if let Some(keys) = renamed_clustering(&table, old, new)? {
        transaction.set_property(ObjectKind::Table, name, key::CLUSTER_BY, Some(&keys))?;
    }
    Ok(())
}

/// The text of the table's clustering key with a column renamed, if the key has that column.
fn renamed_clustering(table: &TableInfo, old: &str, new: &str) -> Result<Option<String>> {
    let Some(keys) = clustering::text(table) else { return Ok(None) };
    let source = Source::stored(&keys)?;
    let (parser, mut renamed, mut is_found) = (source.parser(), String::new(), false);
    for index in 0.. {
        let token = parser.token_at(index);
        match &token.token {
            Token::EOF => break,
            Token::Whitespace(_) => renamed.push(' '),
            Token::Word(word)
                if parser.token_at(index + 1).token != Token::LParen
                    && find(table, &word.clone().into_ident(token.span))
                        .is_ok_and(|field| field.name() == old) =>
            {
                is_found = true;
                renamed.push_str(&Name::from_parts([new]).to_string());
            }
            _ => renamed.push_str(source.between(index, index + 1)),
        }
    }
    Ok(is_found.then_some(renamed))
}

pub(crate) fn alter(
    binder: &mut Binder,
    transaction: &mut Transaction,
    object: &ObjectInfo,
    (column, change): &(Ident, ColumnChange),
) -> Result<()> {
    let name = object.name();
    if object.kind() == ObjectKind::View {
        let ColumnChange::Comment(text) = change else {
            return Err(Error::compilation(format!(
                "Of the columns of the view {name}, only comments can be changed."
            )));
        };
        let fields = columns::fields(binder.environment, transaction, object)?;
        let column = fields[lookup::column_index(fields.iter().map(Field::name), column)?].name();
        return views::comment_on_column(transaction, object, column, text.as_deref());
    }
    let field = find(&transaction.table(&name)?, column)?;
    match change {
        ColumnChange::Comment(text) => {
            Ok(transaction.set_column_metadata(&name, field.name(), column::COMMENT, text.as_deref())?)
        }
        ColumnChange::Nullable(nullable) => Ok(transaction.set_nullable(&name, field.name(), *nullable)?),
        ColumnChange::Type(new) if Type::declared(new).is_ok_and(|ty| !clustering::is_sortable(&ty)) => {
            let environment = binder.environment;
            let change = |transaction: &mut Transaction| change_type(binder, transaction, &name, &field, new);
            clustering::around_change(environment, transaction, &name, change)
        }
        ColumnChange::Type(new) => change_type(binder, transaction, &name, &field, new),
        ColumnChange::Default(default) => set_default(binder, transaction, &name, field, default.as_ref()),
    }
    .map_err(|error: Error| error.at(column.span.start))
}

fn change_type(
    binder: &mut Binder,
    transaction: &mut Transaction,
    table: &Name,
    field: &Field,
    new: &ast::DataType,
) -> Result<()> {
    let (column, old, mut new) = (field.name(), Type::of(field), Type::declared(new)?);
    // To Snowflake an INT is a NUMBER(38,0), and so holds any whole NUMBER.
    if new == Type::INTEGER && matches!(old.arrow, DataType::Decimal128(_, 0)) {
        new = Type::decimal(MAX_PRECISION, 0);
    }
    let refusal = |cause: &str| {
        Error::new(
            code::TYPE_CHANGE,
            format!("cannot change column {column} from type {old} to {new}: {cause}"),
        )
    };
    let length = new.length.map(|length| length as usize);
    if let Err(error) = transaction.change_column_type(table, column, &new.arrow, length) {
        if error.kind() != firndb::ErrorKind::InvalidInput {
            return Err(error.into());
        }
        // The engine's own opening names Arrow's types.
        let opening = format!("Column {column} can't change from {} to {}: ", old.arrow, new.arrow);
        let message = error.to_string();
        let cause = message.strip_prefix(&opening).unwrap_or(&message);
        return Err(refusal(&cause.replace(&format!("as {}", new.arrow), &format!("as {new}"))));
    }
    let Some(text) = field.metadata().get(column::DEFAULT) else { return Ok(()) };
    let mut field = new.field(column, true);
    field.metadata_mut().insert(column::DEFAULT.to_owned(), text.clone());
    let checked = binder.stored(text, Namespace::of(table), |binder, source| {
        binder.constant_as(&source.parser().parse_expr()?, &new)
    });
    if let Err(error) = checked {
        return Err(refusal(&format!("its DEFAULT {text} would fail, so drop that first. {error}")));
    }
    // A program's inserts must get the same value as SQL's, which work the DEFAULT out in the new type.
    transaction.set_default(table, column, defaults::value(binder, &field)?)?;
    Ok(transaction.set_column_metadata(table, column, column::DEFAULT, Some(text))?)
}

fn set_default(
    binder: &mut Binder,
    transaction: &mut Transaction,
    name: &Name,
    mut field: Field,
    default: Option<&ColumnDefault>,
) -> Result<()> {
    let refusal = || Error::unsupported("changing whether a column is AUTOINCREMENT");
    let text = match default {
        _ if field.metadata().contains_key(column::IDENTITY) => return Err(refusal()),
        Some(ColumnDefault::Identity { .. }) => return Err(refusal()),
        Some(ColumnDefault::Expression { expr, text }) => {
            tables::check_default(binder, name, expr, &Type::of(&field))?;
            field.metadata_mut().insert(column::DEFAULT.to_owned(), text.clone());
            Some(text.as_str())
        }
        None => None,
    };
    let value = if text.is_some() { defaults::value(binder, &field)? } else { None };
    transaction.set_default(name, field.name(), value)?;
    Ok(transaction.set_column_metadata(name, field.name(), column::DEFAULT, text)?)
}
