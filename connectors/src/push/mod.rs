//! Keeping a table elsewhere equal to a table or a view.
