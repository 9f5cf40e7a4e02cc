//! Finds the name that a mistyped one probably meant.

/// The candidate nearest to `name`, if any is near.
pub(crate) fn closest<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    // Distances cost the product of the lengths, and nobody mistypes that much.
    let name = Some(name).filter(|name| name.len() <= 256)?;
    let scored = candidates.into_iter().map(|c| (strsim::damerau_levenshtein(name, c), c));
    scored.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)).map(|(_, c)| c)
}
