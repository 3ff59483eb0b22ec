//! Which of the functions or procedures of one name a call means, and the values of its parameters.

use firndb::layer::NameMatch;
use firndb::layer::definitions::{Parameter, Routine};
use firndb::{Name, code};

use super::{Binder, Namespace};
use crate::syntax::Source;
use crate::values::{Conversion, Kind, Type, Value};
use crate::{Error, Raise, Result};

/// An argument of a call, with its name if it has one.
pub type Argument = (Option<String>, Value);

/// The type that a routine's definition spells.
pub fn stored_type(text: &str) -> Result<Type> {
    Type::declared(&Source::stored(text)?.parser().parse_data_type()?)
}

/// A type's name without its size, by which overloads are told apart.
pub fn base_name(ty: &Type) -> String {
    ty.to_string().split('(').next().unwrap_or_default().to_owned()
}

/// The [base names](base_name) of the types of a routine's parameters.
pub fn signature(routine: &Routine) -> Result<Vec<String>> {
    routine.parameters.iter().map(|parameter| Ok(base_name(&stored_type(&parameter.data_type)?))).collect()
}

/// The argument of each parameter, or none where the default stands in. Absent if the arguments don't fit.
fn assigned<'a>(parameters: &[Parameter], arguments: &'a [Argument]) -> Option<Vec<Option<&'a Value>>> {
    let mut slots = vec![None; parameters.len()];
    for (position, (name, value)) in arguments.iter().enumerate() {
        let names = parameters.iter().enumerate().map(|(at, parameter)| (parameter.name.as_str(), at));
        let at = match name.as_ref().map(|name| NameMatch::find(name, names)) {
            None => position,
            Some(NameMatch::One(at)) => at,
            Some(_) => return None,
        };
        if slots.get_mut(at)?.replace(value).is_some() {
            return None;
        }
    }
    let is_filled =
        |(slot, parameter): (&Option<_>, &Parameter)| slot.is_some() || parameter.default.is_some();
    slots.iter().zip(parameters).all(is_filled).then_some(slots)
}

/// How far an argument is from a parameter's type, if it converts without being asked.
fn distance(from: Kind, to: Kind) -> Option<usize> {
    Some(match () {
        () if from == to || from == Kind::Null || from.is_exact() && to.is_exact() => 0,
        () if !from.coerces_to(to) => return None,
        () if from.is_numeric() && to.is_numeric() || from.is_timestamp() && to.is_timestamp() => 1,
        () if from.is_temporal() && to.is_temporal() => 2,
        () if to == Kind::Variant || to == Kind::Text || to.is_exact() => 3,
        () => 4,
    })
}

impl Binder<'_> {
    /// The overload of the routine `name` that is nearest to the arguments, and a value of each parameter's type. Of
    /// two that are as near, it is the one that needs fewer defaults, and then the older.
    pub fn overload<'r>(
        &mut self,
        name: &Name,
        overloads: &'r [Routine],
        arguments: &[Argument],
    ) -> Result<(&'r Routine, Vec<Value>)> {
        let mut fitting = Vec::new();
        for routine in overloads {
            let Some(slots) = assigned(&routine.parameters, arguments) else { continue };
            let types = routine.parameters.iter().map(|parameter| stored_type(&parameter.data_type));
            let types = types.collect::<Result<Vec<_>>>()?;
            let given = slots.iter().zip(&types).filter_map(|(slot, ty)| Some((slot.as_ref()?, ty)));
            let total: Option<usize> = given.map(|(value, ty)| distance(value.ty.kind(), ty.kind())).sum();
            fitting.extend(total.map(|total| (total, routine, slots, types)));
        }
        let nearest = fitting.into_iter().min_by_key(|(total, _, slots, _)| (*total, slots.len()));
        let Some((_, routine, slots, types)) = nearest else {
            return Err(no_overload(name, overloads, arguments)?);
        };
        let mut values = Vec::new();
        for ((parameter, slot), ty) in routine.parameters.iter().zip(slots).zip(types) {
            let value = match slot {
                Some(value) => value.clone(),
                None => self.parameter_default(name, parameter)?,
            };
            values.push(value.convert(&ty, Conversion::Cast, &self.context)?);
        }
        Ok((routine, values))
    }

    /// The default of a parameter of the routine `name`, or NULL.
    pub fn parameter_default(&mut self, name: &Name, parameter: &Parameter) -> Result<Value> {
        self.stored(parameter.default.as_deref().unwrap_or("NULL"), Namespace::of(name), |binder, source| {
            binder.standalone(&source.parser().parse_expr()?)
        })
    }
}

fn no_overload(name: &Name, overloads: &[Routine], arguments: &[Argument]) -> Result<Error> {
    let spelled = |(name, value): &Argument| match name {
        Some(name) => format!("{name} => {}", value.ty),
        None => value.ty.to_string(),
    };
    let given: Vec<_> = arguments.iter().map(spelled).collect();
    let known = overloads.iter().map(|routine| Ok(format!("({})", signature(routine)?.join(", "))));
    let known = known.collect::<Result<Vec<_>>>()?.join(" or ");
    let message = format!(
        "Invalid argument types for function '{}': ({}). It takes {known}.",
        name.object(),
        given.join(", ")
    );
    Ok(Error::new(code::ARGUMENT_TYPES, message))
}
