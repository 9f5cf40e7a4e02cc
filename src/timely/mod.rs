//! The adapter for timely dataflow. One source serves two releases of timely, each as `td`.

mod attach;
mod diagnose;
mod frontier;
mod handle;
mod process;
#[cfg(test)]
mod tests;
mod wallclock;
mod watch;

#[cfg(feature = "timely")]
pub(crate) use ::timely as td;
#[cfg(not(feature = "timely"))]
pub(crate) use ::timely_0_31 as td;
pub use diagnose::Nested;
pub use process::Tracking;
pub use watch::Watched;
