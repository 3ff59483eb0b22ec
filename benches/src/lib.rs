//! Firn's benchmarks.
