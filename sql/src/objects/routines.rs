//! Functions and procedures. One object holds all the overloads of a name, and goes with the last of them.

use firndb::layer::definitions::{self, Function, Procedure, Routine};
use firndb::{Name, ObjectInfo, ObjectKind, Snapshot, Transaction, code};
use firndb_connectors::stages::confinement::{self, Confined};
use firndb_query::Raise;
use firndb_query::binder::overloads::signature;

use super::lookup;
use crate::{Error, Result};

/// The functions or the procedures of one name, which may be none.
pub(crate) struct Overloads {
    pub kind: ObjectKind,
    /// The full name, as it is stored.
    pub name: Name,
    pub routines: Vec<Routine>,
    object: Option<ObjectInfo>,
}

impl Overloads {
    pub fn of(object: &ObjectInfo) -> Result<Self> {
        let routines = match object.kind() {
            ObjectKind::Procedure => definitions::read::<Procedure>(object)?.overloads,
            _ => definitions::read::<Function>(object)?.overloads,
        };
        Ok(Self { kind: object.kind(), name: object.name(), routines, object: Some(object.clone()) })
    }

    /// Those that a call of this full name chooses from.
    pub fn find(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Self> {
        let found = lookup::find_stored(snapshot, kind, name)?;
        found.map_or_else(|| Ok(Self::none(kind, name)), |object| Self::of(&object))
    }

    /// Those that a new routine of this name joins. A name that differs in case is another.
    pub fn spelled(snapshot: &Snapshot, kind: ObjectKind, name: &Name) -> Result<Self> {
        let found = Self::find(snapshot, kind, name)?;
        Ok(if found.name.object() == name.object() { found } else { Self::none(kind, name) })
    }

    fn none(kind: ObjectKind, name: &Name) -> Self {
        Self { kind, name: name.clone(), routines: Vec::new(), object: None }
    }

    /// Which of them has parameters of these types.
    pub fn position(&self, types: &[String]) -> Result<Option<usize>> {
        let all = self.routines.iter().map(signature).collect::<Result<Vec<_>>>()?;
        Ok(all.iter().position(|own| own == types))
    }

    /// Adds one, unless another has its types, or a call that leaves out defaults could mean either.
    pub fn add(&mut self, routine: Routine) -> Result<()> {
        let required =
            |routine: &Routine| routine.parameters.iter().filter(|it| it.default.is_none()).count();
        let (types, name) = (signature(&routine)?, &self.name);
        for other in &self.routines {
            let (own, fewest) = (signature(other)?, required(other).max(required(&routine)));
            let spelled = own.join(", ");
            if own == types {
                let message = format!("Object '{name}({spelled})' already exists.");
                return Err(Error::new(code::ALREADY_EXISTS, message));
            }
            if own.get(..fewest).is_some_and(|start| Some(start) == types.get(..fewest)) {
                return Err(Error::compilation(format!(
                    "Cannot overload {name}({spelled}): a call that leaves out defaults could mean either."
                )));
            }
        }
        self.routines.push(routine);
        Ok(())
    }

    pub fn save(self, transaction: &mut Transaction) -> Result<()> {
        let (name, overloads) = (&self.name, self.routines);
        let object = match (&self.object, self.kind) {
            (Some(_), kind) if overloads.is_empty() => return Ok(transaction.drop_object(kind, name)?),
            (Some(old), ObjectKind::Procedure) => {
                definitions::replace(transaction, old, &Procedure { overloads })
            }
            (Some(old), _) => definitions::replace(transaction, old, &Function { overloads }),
            (None, ObjectKind::Procedure) => definitions::create(transaction, name, &Procedure { overloads }),
            (None, _) => definitions::create(transaction, name, &Function { overloads }),
        }?;
        Ok(confinement::mark(transaction, &object)?)
    }

    /// Holds this thread to the places of the client that last changed them, if a client did.
    pub fn confined(&self) -> Result<Option<Confined>> {
        Ok(self.object.as_ref().map(Confined::to).transpose()?)
    }
}
