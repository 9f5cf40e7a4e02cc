//! Random statements, against PostgreSQL on the same rows.

mod times;
