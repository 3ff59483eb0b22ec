//! key_index
