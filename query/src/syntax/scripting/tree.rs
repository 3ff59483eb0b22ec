//! The trees of blocks, and of the statements that run scripts. Names are as they are stored.

use sqlparser::ast::{DataType, Expr, ObjectName};
use sqlparser::tokenizer::Location;

use crate::syntax::Source;

pub enum Scripted {
    Block(Block),
    Call(Call),
    Immediate { text: Box<Expr>, using: Vec<Expr> },
}

pub struct Call {
    pub name: ObjectName,
    /// Each has its name, if it is given by one.
    pub arguments: Vec<(Option<String>, Expr)>,
}

pub struct Block {
    pub declarations: Vec<Step>,
    pub steps: Vec<Step>,
    pub handlers: Vec<Handler>,
}

pub struct Handler {
    /// The exceptions that it catches, which may include OTHER.
    pub names: Vec<String>,
    pub steps: Vec<Step>,
}

/// A statement or a declaration in a block.
pub struct Step {
    pub place: Location,
    pub action: Action,
}

/// An ordinary statement in a block.
pub struct Embedded {
    pub source: Source,
    /// How many of the block's `?` marks come before its own.
    pub earlier_marks: usize,
}

pub enum Action {
    Variable {
        name: String,
        data_type: Option<DataType>,
        value: Option<Box<Expr>>,
    },
    Cursor {
        name: String,
        over: RowSource,
    },
    ResultSet {
        name: String,
        query: Option<Embedded>,
    },
    Exception {
        name: String,
        code: i64,
        message: String,
    },
    Assign {
        name: String,
        value: Box<Expr>,
    },
    AssignRows {
        name: String,
        query: Embedded,
    },
    Sql {
        statement: Embedded,
        into: Vec<String>,
    },
    Block(Block),
    /// IF or CASE. With an operand, each branch has a value to compare it with.
    Choice {
        operand: Option<Box<Expr>>,
        branches: Vec<(Expr, Vec<Step>)>,
        otherwise: Vec<Step>,
    },
    Loop {
        kind: Box<Loop>,
        steps: Vec<Step>,
        label: Option<String>,
    },
    Jump {
        jump: Jump,
        label: Option<String>,
    },
    Open {
        cursor: String,
        using: Vec<Expr>,
    },
    Fetch {
        cursor: String,
        into: Vec<String>,
    },
    Close(String),
    Return(Option<Box<Expr>>),
    ReturnRows(RowSource),
    /// Without a name, it raises the exception that is being handled.
    Raise(Option<String>),
    Nothing,
}

pub enum RowSource {
    Query(Embedded),
    /// A cursor or a RESULTSET.
    Named(String),
}

pub enum Loop {
    Endless,
    While(Expr),
    Until(Expr),
    Counter { name: String, bounds: Box<[Expr; 2]>, is_reverse: bool },
    Rows { name: String, over: RowSource },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Jump {
    Break,
    Continue,
}
