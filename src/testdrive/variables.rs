//! Replaces `${name}` in statements, bodies and arguments.

use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(super) struct Variables(pub BTreeMap<String, String>);

impl Variables {
    pub fn value(&self, name: &str) -> Result<String, String> {
        let from_environment = || std::env::var(name.strip_prefix("env.")?).ok();
        self.0.get(name).cloned().or_else(from_environment).ok_or_else(|| {
            let similar = crate::suggest::closest(name, self.0.keys().map(String::as_str));
            let hint = similar.map(|similar| format!("\nhint: did you mean \"{similar}\"?"));
            format!("unknown variable \"{name}\"{}", hint.unwrap_or_default())
        })
    }

    pub fn expand(&self, text: &str) -> Result<String, String> {
        self.expand_with(text, str::to_owned)
    }

    /// Passes each value through `escape`. A value is not itself expanded.
    pub fn expand_with(
        &self,
        mut text: &str,
        escape: fn(&str) -> String,
    ) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            expanded.extend([before, &escape(&self.value(name)?)]);
            text = after;
        }
        Ok(expanded + text)
    }
}
