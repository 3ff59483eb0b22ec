//! The calls that a disk counts, and the faults that can strike one.

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Open,
    Create,
    List,
    Read,
    Map,
    Write,
    Sync,
    SyncFolder,
    Rename,
    Remove,
    Lock,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub op: Op,
    pub name: String,
}

#[doc(hidden)]
impl Call {
    pub fn is(&self, op: Op, prefix: &str) -> bool {
        self.op == op && self.name.starts_with(prefix)
    }
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The call fails for want of space.
    Full,
    /// The call fails with an I/O error.
    Io,
    /// The process dies, and the system lives: no call has any effect until the disk is revived.
    Death,
}
