//! What FROM can name: tables, streams, views and table functions.

use firndb::layer::definitions::{self, View};
use firndb::{Name, ObjectInfo, ObjectKind, StreamInfo, code};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, TableVersion};

use super::{Binder, FileSource, Namespace, Relation, Visibility, parts_of_text, spelled};
use crate::providers::Provider;
use crate::{Error, Raise, Result};

/// A call's arguments, each with its name if it has one.
pub fn arguments_of(arguments: &[FunctionArg]) -> Result<Vec<(Option<String>, &ast::Expr)>> {
    let argument = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Ok((None, expr)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. }
        | FunctionArg::ExprNamed {
            name: ast::Expr::Identifier(name),
            arg: FunctionArgExpr::Expr(expr),
            ..
        } => Ok((Some(name.value.to_uppercase()), expr)),
        other => Err(Error::new(code::BAD_ARGUMENT, format!("{other} can't be an argument here"))),
    };
    arguments.iter().map(argument).collect()
}

impl Binder<'_> {
    pub(super) fn table(
        &mut self,
        name: &ast::ObjectName,
        version: Option<&TableVersion>,
    ) -> Result<Relation> {
        let parts = self.parts(name)?;
        self.named_table(parts, version).map_err(|error| {
            if error.class() == code::NOT_FOUND { error.at(name.span().start) } else { error }
        })
    }

    fn named_table(&mut self, parts: Vec<String>, version: Option<&TableVersion>) -> Result<Relation> {
        let without_past = |what: &str| match version {
            Some(_) => Err(Error::unsupported(format!("time travel on {what}"))),
            None => Ok(()),
        };
        if let [only] = parts.as_slice()
            && let Some(relation) = self.cte(only)?
        {
            without_past("a CTE")?;
            return Ok(relation);
        }
        let (is_dual, may_be_frame) = (parts == ["DUAL"], parts.len() == 1 && !self.is_stored);
        let name = self.namespace.qualify(ObjectKind::Table, parts);
        if let Some(rows) = self.environment.system_view(&self.snapshot, &name)? {
            without_past("a system view")?;
            self.require_present("a system view")?;
            return Ok(self.in_memory(name.object(), &rows.schema(), vec![rows])?.named(name.parts()));
        }
        let object = match self.object(&name) {
            Err(_) if is_dual && version.is_none() => return Relation::one_row(),
            Err(error) if may_be_frame && error.class() == code::NOT_FOUND => {
                let (schema, batches) = self
                    .environment
                    .frame(name.object())?
                    .ok_or_else(|| self.suggesting_table(error, &name))?;
                without_past("a data frame")?;
                return Ok(self
                    .in_memory(name.object(), &schema, batches)?
                    .named(&[name.object().to_owned()]));
            }
            object => object.map_err(|error| self.suggesting_table(error, &name))?,
        };
        if version.is_some() {
            self.require_trackable("AT, BEFORE or CHANGES")?;
        }
        let relation = match (object.kind(), version) {
            (_, Some(TableVersion::Changes { changes, at, end })) => {
                self.changes(&object, changes, at, end.as_ref())?
            }
            (ObjectKind::View, None) => self.view(&object)?,
            (ObjectKind::View, Some(version)) => self.view_at(&object, version)?,
            (ObjectKind::ExternalTable, _) => {
                without_past("an external table")?;
                self.require_present("an external table")?;
                self.environment.files(self, FileSource::ExternalTable(&object))?
            }
            (ObjectKind::Stream, _) => {
                without_past("a stream")?;
                self.require_present("a stream")?;
                self.stream(&self.snapshot.stream(object.name())?)?
            }
            _ => {
                self.require_filled(&object)?;
                let provider = match version.map(|version| self.point(version)).transpose()?.or(self.past) {
                    Some(point) => Provider::of_table(&self.snapshot.table_at(object.name(), point)?),
                    None => Provider::table(&self.snapshot, &object.name())?,
                };
                self.read(name.object(), provider)?
            }
        };
        self.track(&object, &relation)?;
        Ok(relation.named(name.parts()))
    }

    /// The rows of a stream on any source. The stream joins [`streams`](Self::streams).
    pub fn stream(&mut self, stream: &StreamInfo) -> Result<Relation> {
        match stream.source() {
            Some(source) if source.kind() == ObjectKind::View => self.view_stream(stream, &source),
            Some(source) if source.kind() != ObjectKind::Table => {
                self.environment.files(self, FileSource::Stream(stream, &source))
            }
            _ => {
                self.streams.push(stream.name());
                self.read(stream.name().object(), Provider::stream(stream)?)
            }
        }
    }

    /// Today's query of a view, over its tables as they were.
    fn view_at(&mut self, view: &ObjectInfo, version: &TableVersion) -> Result<Relation> {
        let point = self.point_for(view, version)?;
        let outer = self.past.replace(point);
        let relation = self.view(view);
        self.past = outer;
        relation
    }

    /// Refuses what has no past, inside a view that is read AT a point or for its changes.
    pub fn require_present(&self, what: &str) -> Result<()> {
        self.require_trackable(what)?;
        if self.past.is_some() {
            return Err(Error::unsupported(format!("time travel on a view that reads {what}")));
        }
        Ok(())
    }

    /// The table, stream or view with this full name.
    pub fn object(&self, name: &Name) -> Result<ObjectInfo> {
        let missing =
            || Error::new(code::NOT_FOUND, format!("Object '{name}' does not exist or not authorized."));
        let found = match self.environment.find(&self.snapshot, ObjectKind::Table, name)? {
            Some(object) if self.is_unfollowed_temporary(&object) => self.snapshot.find(name)?,
            found => found,
        };
        found.ok_or_else(missing)
    }

    /// Binds a stored view.
    pub fn view(&mut self, view: &ObjectInfo) -> Result<Relation> {
        let bind = |binder: &mut Binder, source: &crate::syntax::Source| {
            binder.query(&*source.parser().parse_query()?)
        };
        let View { query, columns, .. } = definitions::read(view)?;
        let relation = self.stored(&query, Namespace::of(&view.name()), bind);
        let relation = relation.map_err(|error| error.in_view(&view.name()))?;
        if columns.is_empty() { Ok(relation) } else { relation.renamed(&columns) }
    }

    /// What stands in `TABLE(…)`: a call, or a table's name as text.
    pub(super) fn table_expression(&mut self, expr: &ast::Expr) -> Result<Relation> {
        match expr {
            ast::Expr::Function(ast::Function { name, args: FunctionArguments::List(list), .. }) => {
                self.table_function(name, &list.args)
            }
            text => {
                let parts = parts_of_text(&self.text(text)?)?;
                self.named_table(parts, None)
            }
        }
    }

    pub(super) fn table_function(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[FunctionArg],
    ) -> Result<Relation> {
        let function = name.0.last().and_then(|part| part.as_ident()).map(spelled).unwrap_or_default();
        let (given, arguments) = (arguments, arguments_of(arguments)?);
        let relation = match (function.as_str(), arguments.as_slice()) {
            ("GENERATOR", [(Some(option), rows)]) if option == "ROWCOUNT" => {
                let rows = self.count(rows)?.unwrap_or(0);
                let mut relation = self.read("GENERATOR", Provider::numbers(rows))?;
                for attribute in &mut relation.attributes {
                    attribute.visibility = Visibility::Hidden;
                }
                Ok(relation)
            }
            ("GENERATOR", _) => Err(Error::unsupported("GENERATOR with anything but ROWCOUNT => n")),
            ("TABLE_CHANGES", arguments) => self.table_changes(arguments),
            (_, arguments) => self.environment.table_function(self, &function, arguments).and_then(|found| {
                let found = if found.is_some() { found } else { self.stored_table_call(name, given)? };
                found.ok_or_else(|| {
                    Error::new(code::UNKNOWN_FUNCTION, format!("Unknown table function {function}"))
                })
            }),
        };
        relation.map_err(|error| error.at(name.span().start))
    }
}
