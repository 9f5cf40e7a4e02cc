//! The ways in which a run ends.

/// Why a run is not live, or an episode is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EndedBy {
    /// It said goodbye, or an operator retired it.
    Exit,
    /// Nothing more was heard of it.
    Silence,
    /// A newer one appeared.
    Successor,
}

impl EndedBy {
    pub(crate) const ALL: [Self; 3] = [Self::Exit, Self::Silence, Self::Successor];

    /// The value in the `ended_by` and `cause` columns.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exit => "exit",
            Self::Silence => "silence",
            Self::Successor => "successor",
        }
    }
}
