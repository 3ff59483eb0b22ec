//! The SQL layer, through its public interface.
