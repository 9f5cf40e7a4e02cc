//! What an export is installed with.

use serde_json::{Map, Value};

use crate::ledger::{Dependency, Details, Population};

/// What an export is installed with. A bare id converts into one.
///
/// ```
/// use hydralog::ExportSpec;
///
/// let spec = ExportSpec::new("u7").name("daily_totals").sink().detail("owner", "billing");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ExportSpec {
    pub(crate) id: String,
    pub(super) name: Option<String>,
    pub(crate) population: Option<Population>,
    pub(crate) suspended: bool,
    pub(super) depends_on: Vec<Dependency>,
    as_of: Option<String>,
    sink: bool,
    details: Map<String, Value>,
}

impl ExportSpec {
    /// An export with this id, which a later export may reuse.
    pub fn new(id: impl Into<String>) -> Self {
        let (name, population, depends_on, as_of, details) = Default::default();
        Self {
            id: id.into(),
            name,
            population,
            suspended: false,
            depends_on,
            as_of,
            sink: false,
            details,
        }
    }

    /// Gives it a name for people.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Puts it in `population`, whatever its id suggests.
    pub fn population(mut self, population: Population) -> Self {
        self.population = Some(population);
        self
    }

    /// Sets the `as_of` detail. The timely adapter does this by itself.
    pub fn as_of(mut self, as_of: impl Into<String>) -> Self {
        self.as_of = Some(as_of.into());
        self
    }

    /// Says that it will write its output, so that waiting for `written` waits for it.
    pub fn sink(mut self) -> Self {
        self.sink = true;
        self
    }

    /// Says that the host holds the dataflow back and reports `started` itself, so the timely
    /// adapter does not take its first scheduling for its start.
    pub fn suspended(mut self) -> Self {
        self.suspended = true;
        self
    }

    /// Says that it reads the export with this id. While that is not ready, it is what this one
    /// waits for.
    pub fn depends_on(mut self, export_id: impl Into<String>) -> Self {
        self.depends_on.push(Dependency::on(export_id));
        self
    }

    /// Adds a member to the `details` of all the episode's rows.
    pub fn detail(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.details.insert(key.into(), value.into());
        self
    }

    pub(super) fn details(&self) -> Option<Details> {
        let mut details = self.details.clone();
        details.extend(self.as_of.as_deref().map(|as_of| ("as_of".into(), as_of.into())));
        details.extend(self.sink.then(|| ("sink".into(), true.into())));
        (!details.is_empty()).then(|| Details::new(&details))
    }
}

impl From<&str> for ExportSpec {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<&String> for ExportSpec {
    fn from(id: &String) -> Self {
        Self::new(id)
    }
}

impl From<String> for ExportSpec {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}
