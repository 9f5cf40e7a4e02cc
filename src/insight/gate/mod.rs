//! Decides whether exports are ready for traffic. It passes only on positive evidence.
//!
//! A server makes each [`Look`] from one snapshot. The waiting side keeps a [`Judge`], which knows
//! what earlier looks have shown, and a [`Stability`] if readiness must last.

mod judge;
mod look;
mod stability;

pub(crate) use self::judge::Judge;
pub use self::judge::Readiness;
pub use self::look::Goal;
pub(crate) use self::look::{Criteria, Look};
pub(crate) use self::stability::Stability;
