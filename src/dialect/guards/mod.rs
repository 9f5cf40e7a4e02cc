//! Keeps a statement from outliving its client, or exhausting the stack or the memory of the process.
//!
//! A thread cannot be killed and a failed allocation ends the process, so all work is cut into
//! short, small steps, with a [`checkpoint`](allowance::checkpoint) between them: each optimizer
//! rule, each batch between two operators, each function call, each chunk of a join and each row of
//! a window. What cannot be cut that small is refused before it starts.

pub(crate) mod allowance;
pub(crate) mod calls;
mod costs;
mod edges;
pub(crate) mod operators;
pub(crate) mod parsing;
mod patterns;
pub(crate) mod planning;
mod sizes;
pub(crate) mod statement_size;
mod windows;
