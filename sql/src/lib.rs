//! Snowflake's SQL for Firn.
