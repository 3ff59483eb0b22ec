//! Connections to PostgreSQL, and its types, for pulls and pushes alike.
