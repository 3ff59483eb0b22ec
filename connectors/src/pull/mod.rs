//! Keeping tables equal to those of a PostgreSQL database, by logical replication.
