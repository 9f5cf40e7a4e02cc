//! Stands in for `stacks.rs` where another thread's stack cannot be read.

#[derive(Debug)]
pub(super) struct Target;

impl Target {
    pub fn this_thread() -> Option<Self> {
        None
    }
}

pub(super) struct Sample {
    pub addresses: Vec<usize>,
    pub system_call: Option<String>,
}

#[derive(Default)]
pub(super) struct Sampler {}

impl Sampler {
    pub fn sample(&mut self, _: &Target) -> Option<Sample> {
        None
    }
}
